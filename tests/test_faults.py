"""Kills, full disks, damage and rivals. Each ends as an unbroken run does.

`--kills=N` kills each command at N random moments.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hpe_jax import cli

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
# The command, with checkpoints so frequent that kills land in them. A file may be limited in size.
PROGRAM = """
import os, resource, signal
from hpe_jax import cli
from hpe_jax.training import loop
loop.CHECKPOINT_SECONDS, loop._DISPATCH_SECONDS = 0, 0.02
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
if room := int(os.environ["ROOM"]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
cli.main()
"""


def start(line, room=0):
    command, settings = [sys.executable, "-c", PROGRAM, *line], os.environ | {"ROOM": str(room)}
    return subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def results(folder):
    """Every file's content, but for those that hold a clock's readings or plots."""
    clocked = "timing", "events", "sweep.json"
    paths = (p for p in folder.rglob("[!.]*") if p.is_file() and not p.name.startswith(clocked))
    return {p.relative_to(folder): p.suffix == ".html" or p.read_bytes() for p in paths}


def models(folder):
    whole = (path for path in folder.rglob("model/model.json") if ".partial" not in str(path))
    return {path: path.stat().st_mtime_ns for path in whole}


@pytest.fixture(scope="module")
def lines(mock_prima, plugin):
    data = ["--dataset=prima", f"--source={mock_prima}"]
    small = [*data, f"--plugin={plugin}", "--model=mlp", "--angles=yaw", "--batch_size=8"]
    return {
        "train": ["train", *small, "--optimizer=adam", "--protocol=series", "--steps=1000"],
        "sweep": ["sweep", *small, "--optimizer=adam", "--seed=0,1", "--steps=1000"],
        "prepare": ["evaluate", *data, "--weights=prima"],
    }


@pytest.fixture(scope="module")
def unbroken(lines, tmp_path_factory):
    """Each command's results."""
    found = {}
    for name, line in lines.items():
        folder = tmp_path_factory.mktemp(name)
        assert cli.run([*line, f"--out={folder}"]) == 0
        found[name] = results(folder)
    return found


def empty_cache(monkeypatch, folder):
    """But for compilations, which are not what is tested."""
    folder.mkdir()
    (folder / "compiled").symlink_to(Path(os.environ["HPE_JAX_CACHE"], "compiled").resolve())
    monkeypatch.setenv("HPE_JAX_CACHE", str(folder))


@pytest.mark.parametrize(("name", "seconds"), [("train", 4), ("sweep", 5), ("prepare", 2)])
def test_a_kill_loses_nothing(name, seconds, lines, unbroken, tmp_path, monkeypatch, request):
    moments, killed = random.Random(1), 0
    while killed < request.config.option.kills:
        out, cache = tmp_path / "out", tmp_path / f"cache{moments.random()}"
        shutil.rmtree(out, ignore_errors=True)
        if name == "prepare":
            empty_cache(monkeypatch, cache)
        with start(line := [*lines[name], f"--out={out}"]) as process:
            wait_until((cache / "datasets" if name == "prepare" else out).exists, process)
            time.sleep(moments.uniform(0, seconds))
            process.kill()
        killed += process.returncode == -signal.SIGKILL  # or it had ended
        finished = models(out)
        assert cli.run(line) == 0
        assert results(out) == unbroken[name] and finished.items() <= models(out).items()
        assert not list(tmp_path.rglob("*.partial/*"))


def test_a_stopped_and_damaged_run_goes_back_a_checkpoint(lines, unbroken, tmp_path, caplog):
    line, checkpoints = [*lines["train"], f"--out={tmp_path}"], "fold_0?/checkpoints/joint/step_*"
    with start(line) as process:
        wait_until(lambda: len(list(tmp_path.glob(checkpoints))) >= 4, process)
        process.send_signal(signal.SIGTERM)
        assert "The same command resumes" in process.stderr.read() and process.wait() == 130
    older, first, _, second = sorted(tmp_path.glob(checkpoints))
    content = (first / "state.msgpack").read_bytes()
    (first / "state.msgpack").write_bytes(content[:5000] + bytes(8) + content[5008:])
    progress = json.loads((second / "progress.json").read_text())
    progress["curves"]["loss"].append([1, 0.5])
    (second / "progress.json").write_text(json.dumps(progress))
    caplog.set_level("INFO", "hpe_jax")
    assert cli.run(line) == 0 and results(tmp_path) == unbroken["train"]
    assert f"{first} is damaged" in caplog.text and f"{second} is damaged" in caplog.text
    assert f"Resuming fold 1 from step {int(older.name[5:])}." in caplog.text


@pytest.mark.parametrize(("name", "room"), [("train", 10**5), ("prepare", 3 * 10**6)])
def test_a_failed_write_is_named_and_resumed(name, room, lines, unbroken, tmp_path, monkeypatch):
    if name == "prepare":
        empty_cache(monkeypatch, tmp_path / "cache")
    with start(line := [*lines[name], f"--out={tmp_path}/out"], room) as process:
        messages = process.stderr.read()
    assert process.returncode == 1 and "Traceback" not in messages
    assert f"hpe-jax: {tmp_path}" in messages and "could not be written" in messages
    assert cli.run(line) == 0 and results(tmp_path / "out") == unbroken[name]


def test_two_commands_share_a_cache_and_mend_it(lines, unbroken, tmp_path, monkeypatch, caplog):
    empty_cache(monkeypatch, tmp_path / "cache")
    with start([*lines["prepare"], f"--out={tmp_path}/a"]) as rival:
        wait_until(lambda: any(tmp_path.glob("cache/datasets/*.partial")), rival)
        caplog.set_level("INFO", "hpe_jax")
        assert cli.run([*lines["prepare"], f"--out={tmp_path}/b"]) == 0 == rival.wait()
    assert "Preparing" not in caplog.text
    os.truncate(next(tmp_path.glob("cache/datasets/*/patch.npy")), 10**6)
    assert cli.run([*lines["prepare"], f"--out={tmp_path}/c"]) == 0
    assert [results(tmp_path / name) for name in "abc"] == [unbroken["prepare"]] * 3


def test_a_cut_off_compilation_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_JAX_CACHE", str(tmp_path))
    program = """
import jax, os, sys
from hpe_jax import cache, compiling
compiling.keep_compilations()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
double = jax.jit(lambda x: 2 * x)
double(1)
(entry,) = cache.cache_folder().glob("compiled/*")
os.truncate(entry, 50)
jax.clear_caches()
sys.exit(bool(double(1) != 2 or entry.stat().st_size == 50))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
