"""What the benchmark records and how it counts. No test here judges a speed."""

import gzip
import json
from datetime import datetime
from types import SimpleNamespace

import pytest

from hpe_jax import cli
from hpe_jax.benchmarks import cases
from hpe_jax.benchmarks.machine import describe_machine
from hpe_jax.benchmarks.profile import share_time
from hpe_jax.benchmarks.timing import latency, time_in_turns
from hpe_jax.models.backend import find_device
from hpe_jax.reports.bench_tables import comparison_table

QUICK = ["bench", "--model=A_tiny", "--device=cpu", "--repeats=2", "--seconds=0"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    assert cli.run([*QUICK, "--batch_size=4", "--profile", f"--out={folder}"]) == 0
    return folder


def test_a_result(result):
    record = json.loads((result / "bench.json").read_text())
    assert [case["mode"] for case in record["cases"]] == ["train", "inference"]
    for case in record["cases"]:
        assert case["frames_per_second"] == pytest.approx(4000 / case["on_device"]["median_ms"])
        assert len(case["on_device"]["repeats_ms"]) == len(case["from_host"]["repeats_ms"]) == 2
        assert case["peak_mib"] * 2**20 > 4 * 529_505  # at least the weights
    assert 'src="data:image/png' in (result / "report.html").read_text(encoding="utf-8")


def test_a_pinned_process_records_only_its_own_cores(monkeypatch):
    monkeypatch.setattr("cpuinfo.get_cpu_info", dict)
    monkeypatch.setattr("psutil.cpu_count", lambda logical=True: 64)
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda _: [4, 5, 6], raising=False)
    assert describe_machine([])["cores"] == 3


def test_a_profile_tells_layers_and_passes_apart(result):
    training, inference = (
        c["layers"] for c in json.loads((result / "bench.json").read_text())["cases"]
    )
    assert all(min(training[layer].values()) > 0 for layer in ("conv1", "conv2", "dense1"))
    assert inference["conv2"]["forward"] > 0 == inference["conv2"]["backward"]
    assert "optimiser" in training.keys() - inference.keys()
    traces = list(result.glob("traces/*/**/perfetto_trace.json.gz"))
    assert [bool(json.loads(gzip.decompress(t.read_bytes()))["traceEvents"]) for t in traces] == [
        True
    ] * 2


def test_a_result_is_compared_and_never_overwritten(command, result):
    _, output, _ = command("bench", f"--compare={result},{result}/bench.json")
    assert output.count("1.00x") == output.count("within noise") == 2
    assert "not empty" in command(*QUICK, f"--out={result}")[2]


def test_runs_that_start_in_one_second_keep_a_result_each(command, tmp_path, monkeypatch):
    moments = (datetime(2030, 1, 1, microsecond=part) for part in (1, 2))
    monkeypatch.setattr("hpe_jax.benchmarks.suite.datetime", SimpleNamespace(now=moments.__next__))
    monkeypatch.chdir(tmp_path)
    assert [command(*QUICK, "--mode=inference", "--batch_size=1")[0] for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("runs/bench-*/bench.json"))) == 2


def test_a_batch_too_large_is_a_row(command, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "free_bytes", lambda device: 16 * 2**20)
    status, output, _ = command(
        *QUICK, "--mode=inference", "--batch_size=1,512", f"--out={tmp_path}"
    )
    one, many = output.splitlines()[1:3]
    assert status == 0 and "Too large for memory" in many and "memory" not in one


def test_operations_are_those_of_plain_convolutions():
    # A 3x3 window with padding meets (3 * side - 2) ** 2 pixels in all.
    by_hand = 2 * (190**2 * 3 * 64 + 94**2 * 64 * 128 + 32768 * 128)
    case = cases.Case("A", "inference", 2, "float32", find_device("cpu"))
    assert 1 < cases.nominal_operations(case) / (2 * by_hand) < 1.03  # the rest is pooling


def test_cases_take_turns():
    order = []
    work = {name: (lambda name=name: order.append(name), 1) for name in "ab"}
    samples = time_in_turns(work, repeats=3, seconds=0)
    assert order == list("ababab")
    assert [len(turn) for turn in samples["a"]] == [1, 1, 1]


def test_latency():
    summary = latency([[0.001, 0.002, 0.003], [0.004, 0.1]])
    assert summary == {
        "median_ms": 3,
        "p95_ms": 100,
        "repeats_ms": [2, pytest.approx(52)],
        "calls": 5,
    }


def test_overlapping_operations_share_their_time():
    assert share_time([(0, 10, "a"), (6, 14, "b"), (20, 21, "a")]) == {"a": 9, "b": 6}


@pytest.mark.parametrize(
    ("repeats", "verdict"),
    [([4, 5, 6], "faster"), ([8, 10, 12], "within noise"), ([12, 20, 21], "slower")],
)
def test_a_change_must_clear_the_noise(repeats, verdict):
    def record(times):
        case = dict.fromkeys(("model", "mode", "batch_size", "precision", "device"), "x")
        return {"cases": [case | {"on_device": {"median_ms": times[1], "repeats_ms": times}}]}

    _, row = comparison_table(record([9, 10, 11]), record(repeats))
    assert row[-2:] == [f"{10 / repeats[1]:.2f}x", verdict]
