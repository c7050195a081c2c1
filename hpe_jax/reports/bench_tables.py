"""The tables of a benchmark, as text cells."""

from typing import Any

from hpe_jax.reports.tables import Table

_KEY = ("model", "mode", "batch_size", "precision", "device")
_KEY_TITLES = ["model", "mode", "batch", "precision", "device"]


def _key(case: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(case[name]) for name in _KEY)


def _ms(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def describe_machine(record: dict[str, Any]) -> str:
    machine = record["machine"]
    rates = {
        f"{case['device']} {case['precision']} {case['matmul_gflops']:,.0f}": None
        for case in record["cases"]
        if "error" not in case
    }
    return (
        f"{machine['processor']}, {machine['cores']} cores. "
        f"Devices: {', '.join(machine['devices'])}. "
        f"Python {machine['python']}, jax {machine['jax']}, hpe-jax {machine['hpe-jax']}. "
        f"Matmul GFLOP/s: {', '.join(rates)}."
    )


def speed_table(record: dict[str, Any]) -> Table:
    titles = ["frames/s", "ms", "spread", "p95 ms", "with host ms", "compile s", "MiB", "matmul %"]
    rows = []
    for case in record["cases"]:
        if "error" in case:
            rows.append([*_key(case), *["-"] * (len(titles) - 1), case["error"]])
            continue
        times = case["on_device"]
        cells = [
            f"{case['frames_per_second']:,.0f}",
            _ms(times["median_ms"]),
            f"{(max(times['repeats_ms']) - min(times['repeats_ms'])) / times['median_ms']:.0%}",
            _ms(times["p95_ms"]),
            _ms(case["from_host"]["median_ms"]),
            f"{case['compile_seconds']:.1f}",
            f"{case['peak_mib']:,.0f}",
            f"{100 * case['matmul_share']:.0f}",
        ]
        rows.append([*_key(case), *cells])
    return [_KEY_TITLES + titles, *rows]


def layer_tables(record: dict[str, Any]) -> list[Table]:
    """For each profiled case, its layers from the slowest down."""
    tables = []
    for case in record["cases"]:
        if layers := case.get("layers"):
            total = sum(sum(passes.values()) for passes in layers.values())
            rows = [
                [
                    name,
                    *(_ms(ms) if ms else "" for ms in passes.values()),
                    f"{sum(passes.values()) / total:.0%}",
                ]
                for name, passes in sorted(layers.items(), key=lambda item: -sum(item[1].values()))
            ]
            tables.append([[" ".join(_key(case)), "forward ms", "backward ms", "share"], *rows])
    return tables


def comparison_table(before: dict[str, Any], after: dict[str, Any]) -> Table:
    """The cases that both timed. A change is within noise if their repeats' ranges overlap."""
    old, new = (
        {_key(case): case["on_device"] for case in record["cases"] if "error" not in case}
        for record in (before, after)
    )
    rows = []
    for key in filter(new.__contains__, old):
        first, second = old[key]["repeats_ms"], new[key]["repeats_ms"]
        verdict = "faster" if max(second) < min(first) else "slower"
        if min(first) <= max(second) and min(second) <= max(first):
            verdict = "within noise"
        if min(len(first), len(second)) < 2:
            verdict = "one repeat: noise unknown"
        was, now = old[key]["median_ms"], new[key]["median_ms"]
        rows.append([*key, _ms(was), _ms(now), f"{was / now:.2f}x", verdict])
    return [[*_KEY_TITLES, "first ms", "second ms", "speed-up", "second is"], *rows] if rows else []
