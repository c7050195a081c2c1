import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import Future

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hpe_jax import HeadPoseEstimator
from hpe_jax.evaluation.ranking import rank, steps_to
from hpe_jax.experiments import progress
from hpe_jax.reports import sweep_plots
from hpe_jax.reports.sweep_tables import as_latex


@pytest.fixture(scope="module")
def quick(mock_prima, plugin):
    data = "--dataset=prima", f"--source={mock_prima}", "--angles=yaw", "--batch_size=8"
    return [*data, f"--plugin={plugin}", "--model=mlp", "--steps=20"]


def record_of(folder):
    return json.loads((folder / "sweep.json").read_text())


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_sweep_is_a_product_that_survives_failures_and_grows(command, quick, tmp_path, caplog):
    caplog.set_level("INFO", "hpe_jax")
    flags = "sweep", *quick, f"--out={tmp_path}", "--learning_rate=0.001,1e37"
    status, output, _ = command(*flags, "--optimizer=lion,broken")
    assert (
        status == 1
        and "Trials: 4. Still to train: 4" in caplog.text
        and "noise is unknown" in output
    )
    rows = rows_of(tmp_path / "trials.csv")
    assert sorted(row["status"] for row in rows) == ["crashed", "crashed", "diverged", "finished"]
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text()
    trial = tmp_path / "trials" / rows[0]["folder"]
    written = (trial / "metrics.json").stat().st_mtime_ns

    assert command(*flags, "--optimizer=lion", "--seed=0,1")[0] == 0
    assert "Trials: 4. Still to train: 2" in caplog.text and "That is about" in caplog.text
    assert (trial / "metrics.json").stat().st_mtime_ns == written
    best, failed = record_of(tmp_path)["groups"]
    assert best["interval"] > 0 and failed["error"] is None
    assert r"$\pm$" in (tmp_path / "ranking.tex").read_text()

    # A trial is an ordinary run, which TensorBoard and the estimator open.
    alone = *quick, "--optimizer=lion", "--learning_rate=0.001", f"--out={trial}"
    assert command("train", *alone)[0] == 0 and "already trained" in caplog.text
    events = EventAccumulator(str(trial / "tensorboard/joint")).Reload()
    assert [event.step for event in events.Scalars("test/mae/yaw")] == list(range(2, 21, 2))
    estimator, image = HeadPoseEstimator(trial / "model", "none"), np.zeros((50, 50), np.uint8)
    assert np.isfinite(estimator(image, [[0, 0, 9, 9]] * 3).yaw).all()


def test_the_expected_time_counts_folds_and_checkpoints(command, quick, tmp_path, caplog):
    caplog.set_level("INFO", "hpe_jax")
    flags = "sweep", *quick, "--optimizer=lion", "--protocol=series", "--workers=3"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe_jax.experiments.trials.step_seconds", lambda _: 30)
        patch.setattr("hpe_jax.experiments.folds.save_model", None)  # which leaves the checkpoints
        assert command(*flags, f"--out={tmp_path}")[0] == 1
    assert "with 40 steps" in caplog.text and "about 10 min, 2 at a time" in caplog.text
    shutil.rmtree(next(tmp_path.glob("trials/*/fold_02")))
    assert command(*flags, f"--out={tmp_path}")[0] == 0 and "with 20 steps" in caplog.text


def test_the_bar_follows_a_fold_before_it_ends(monkeypatch):
    monkeypatch.setattr(progress, "CHECKPOINT_SECONDS", 0)
    fold, answers, shown = Future(), [100, 70, 100, 20], []

    def steps_left():
        if len(answers) < 4:
            shown.append(watcher._bar.n)
        if len(answers) == 1:
            fold.set_result(None)
        return answers.pop(0)

    watcher = progress.WorkersProgress({fold: steps_left})
    assert watcher.wait([fold]) == {fold} and [*shown, watcher._bar.n] == [0, 30, 30, 100]
    watcher.close()


def test_a_fair_search_chooses_on_validation_and_tests_once(command, quick, tmp_path):
    flags = "--optimizer=lion", "--search=fair", "--trials=3", "--seed=0,1", "--target=1000"
    assert command("sweep", *quick, *flags, "--nomirror", f"--out={tmp_path}")[0] == 0
    (group,) = record_of(tmp_path)["groups"]
    assert [row["rate"] for row in group["tuning"]] == [0.001, 0.03, 0.00548]
    chosen = min(group["tuning"], key=lambda row: row["error"])["rate"]
    assert [(row["rate"], row["seed"]) for row in group["trials"]] == [(chosen, 0), (chosen, 1)]
    assert group["steps_to_target"] == 2 and group["seconds_to_target"] > 0
    for row in group["tuning"] + group["trials"]:
        folder = tmp_path / "trials" / row["folder"]
        assert {line["group"] for line in rows_of(folder / "predictions.csv")} == {"02"}
        assert json.loads((folder / "model/model.json").read_text())["trained_on"]["faces"] == 24
        assert (folder / "test.json").exists() == (row in group["trials"])
    assert row["error"] == json.loads((folder / "test.json").read_text())["mae"]["yaw"]


def test_the_papers_search_keeps_the_fastest_rate(command, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("hpe_jax.experiments.searches._HALVINGS", 1)
    command("sweep", *quick, "--optimizer=lion", "--search=paper", f"--out={tmp_path}")
    (group,) = record_of(tmp_path)["groups"]
    losses = {row["rate"]: np.mean(row["curves"]["loss"], 0)[1] for row in group["tuning"]}
    assert list(losses) == [0.1, 0.05] and group["trials"][0]["rate"] == min(losses, key=losses.get)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--optimizer=adam,adan"], "choose from"),
        (["--mirror=true,maybe"], "true or false"),
        (["--dropout=0.5,2"], "dropout is 2"),
        (["--search=fair", "--learning_rate=1"], "Leave out"),
        (["--plugin=nowhere.py"], "no Python file"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(command, mock_prima, flags, cause, tmp_path):
    data = "--dataset=prima", f"--source={mock_prima}", f"--out={tmp_path}/sweep"
    status, _, message = command("sweep", *data, *flags)
    assert status == 1 and cause in message and not (tmp_path / "sweep").exists()


def test_ranking_pairs_seeds_and_counts_a_miss_as_never():
    def group(*errors):
        rows = [{"status": "finished", "seed": n, "error": e} for n, e in enumerate(errors)]
        return {"trials": rows, "tuning": []}

    ranked = rank([group(5.1, 7.1, 9.11), group(5, 7, 9), group(9, 5, 8)], None)
    assert [group["ties"] for group in ranked] == [[3], [3], [1, 2]]
    assert ranked[0]["interval"] == pytest.approx(4.303 * 2 / 3**0.5, rel=1e-3)
    assert steps_to(5, [[10, 8], [20, 4]]) == 17.5 and steps_to(3, [[10, 8], [20, 4]]) == np.inf
    assert r"a\_b \& \textbackslash{}input" in as_latex([["a_b & \\input", "x"]])


@pytest.mark.parametrize("ends", [(17, 7), (22, 12), (10, 0.3), (900, 0.01)])
def test_a_curves_axis_is_labelled_in_both_halves(ends, monkeypatch):
    monkeypatch.setattr(sweep_plots, "picture", lambda axes: axes)
    curves = {kind: list(enumerate(ends)) for kind in ("held_out", "train", "loss")}
    group = {"settings": {}, "error": 1, "trials": [{"status": "finished", "curves": curves}]}
    axes = sweep_plots.curve_plots({"groups": [group], "target": None})[0]
    ticks = [t.get_position() for t in axes.get_yticklabels(which="both") if t.get_text()]
    heights = (axes.transData + axes.transAxes.inverted()).transform(ticks)[:, 1]
    assert np.histogram(heights, [0, 0.5, 1])[0].all()


def test_reproduce_states_its_budget_and_what_data_it_lacks(command, mock_prima, tmp_path, caplog):
    flags = f"--source={mock_prima.parent}", f"--out={tmp_path}", "--steps=2", "--batch_size=4"
    smaller = "--folds=1", "--angles=yaw", "--model=A_tiny"
    status, output, _ = command("reproduce", "sizes_known", "Table4", *flags, *smaller)
    assert "not the paper's protocol. It has 2 of its 20,000 steps; 1 of its 2 folds" in output
    assert rows_of(tmp_path / "sizes_known/ranking.csv")[0]["paper's yaw MAE"] == "7.23"
    assert status == 1 and "table4: This needs AFLW" in caplog.text


def test_reproduce_takes_a_plugin(command, mock_prima, plugin, tmp_path):
    flags = f"--source={mock_prima}", f"--out={tmp_path}", "--steps=2", "--folds=1", "--angles=yaw"
    status, output, _ = command("reproduce", "table2", *flags, f"--plugin={plugin}", "--model=mlp")
    assert status == 0 and "model mlp" in output
    assert "paper's yaw MAE" not in rows_of(tmp_path / "table2/ranking.csv")[0]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def launch():
    started = []

    def start(*arguments):
        started.append(subprocess.Popen([sys.executable, "-m", *map(str, arguments)]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_sweep_on_dask_survives_a_killed_worker(command, quick, tmp_path, launch):
    flags = "sweep", *quick, "--optimizer=lion", "--steps=800", "--protocol=series", "--seed=0,1"
    file, local = tmp_path / "scheduler.json", ("--host=127.0.0.1", "--no-dashboard")
    local += ("--dashboard-address=127.0.0.1:0",)
    launch("dask", "scheduler", *local, "--port=0", f"--scheduler-file={file}")
    address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
    workers = [
        launch("dask", "worker", address, *local, "--no-nanny", "--nthreads=1") for _ in "ab"
    ]
    client = launch("hpe_jax", *flags, f"--scheduler={address}", f"--out={tmp_path}/dask")
    victim = psutil.Process(workers[0].pid)
    wait_for(lambda: any("tfevents" in file.path for file in victim.open_files()))  # in mid-trial
    victim.kill()
    assert client.wait(120) == 0
    command(*flags, f"--out={tmp_path}/threads")
    assert rows_of(tmp_path / "dask/trials.csv") == rows_of(tmp_path / "threads/trials.csv")
    hashes = [
        [json.loads(path.read_text())["sha256"] for path in sorted(folder.rglob("model.json"))]
        for folder in (tmp_path / "dask", tmp_path / "threads")
    ]
    assert len(set(hashes[0])) == 4 and hashes[0] == hashes[1]

    trial = next((tmp_path / "dask/trials").glob("*"))  # and so do the folds of one run
    seed = json.loads((trial / "config.json").read_text())["recipe"]["seed"]
    expected = (trial / "metrics.json").read_text()
    shutil.rmtree(trial / "fold_02")
    again = *flags[1:-1], f"--seed={seed}", f"--scheduler={address}", f"--out={trial}"
    assert command("train", *again)[0] == 0 and (trial / "metrics.json").read_text() == expected


def test_two_processes_train_what_one_does(command, mock_prima, tmp_path, launch, unused_port):
    flags = "train", "--dataset=prima", f"--source={mock_prima}", "--batch_size=16", "--steps=10"
    flags += "--optimizer=momentum", "--learning_rate=0.003", "--model=A_tiny", "--angles=yaw"
    flags += "--dropout=0", "--pixel_scale=0.01"
    assert command(*flags, f"--out={tmp_path}/one")[0] == 0
    team = f"--coordinator=127.0.0.1:{unused_port}", "--processes=2", f"--out={tmp_path}/two"
    processes = [launch("hpe_jax", *flags, *team, f"--process_id={n}") for n in (0, 1)]
    assert [process.wait(120) for process in processes] == [0, 0]
    one, two = (json.loads((tmp_path / n / "curves.json").read_text())[0] for n in ("one", "two"))
    np.testing.assert_allclose(one["loss"], two["loss"], rtol=1e-3)
    one, two = (
        [float(r["yaw"]) for r in rows_of(tmp_path / n / "predictions.csv")] for n in ("one", "two")
    )
    np.testing.assert_allclose(one, two, atol=0.2)
