"""Traces a compiled step, and shares its time out among the layers."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path

import jax

from hpe_jax.benchmarks.cases import Program

Span = tuple[float, float, str]  # start and end in nanoseconds, and an operation's name
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%(\S+) = (.*)$", re.MULTILINE)
_COMPUTATION = re.compile(r"^%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_SCOPE = re.compile(r'op_name="([^"]*\blayer_\w[^"]*)"')
_CONTAINER = re.compile(r" (while|call|conditional)\(")


def profile(program: Program, steps: int, folder: Path) -> dict[str, dict[str, float]]:
    """Milliseconds a step, by layer and then by pass. The trace is left in `folder`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options):
        program.on_device(steps)
    owners = _owners(program.compiled.as_text() or "")
    spans = [span for span in _spans(next(folder.rglob("*.xplane.pb"))) if span[2] in owners]
    layers: dict[str, dict[str, float]] = {}
    for name, nanoseconds in share_time(spans).items():
        layer, direction = owners[name]
        passes = layers.setdefault(layer, {"forward": 0.0, "backward": 0.0})
        passes[direction] += nanoseconds / 1e6 / steps
    return layers


def _owners(hlo: str) -> dict[str, tuple[str, str]]:
    """Each operation's layer and pass, from the `jax.named_scope("layer_NAME")` around it."""
    bodies, owners = dict(_COMPUTATION.findall(hlo)), {}
    for name, text in _INSTRUCTION.findall(hlo):
        if _CONTAINER.search(text):
            continue
        # A fusion may have no name of its own, and then takes that of the last operation in it.
        inside = "".join(bodies.get(called, "") for called in re.findall(r"calls=%([\w.-]+)", text))
        scope = (_SCOPE.findall(inside + text) or ["layer_other"])[-1]
        direction = "backward" if "transpose(" in scope else "forward"
        owners[name] = re.findall(r"\blayer_(\w+)", scope)[-1], direction
    return owners


def _spans(path: Path) -> list[Span]:
    """On a CPU, an operation that hands work to other threads ends at a later `end:` event."""
    planes = jax.profiler.ProfileData.from_file(str(path)).planes
    events = [event for plane in planes for line in plane.lines for event in line.events]
    spans: list[Span] = []
    latest: dict[str, int] = {}
    for event in sorted(events, key=lambda event: event.start_ns):
        name = str(dict(event.stats).get("hlo_op", event.name))
        if not event.name.startswith("end: "):
            latest[name] = len(spans)
            spans.append((event.start_ns, event.end_ns, name))
        elif (place := latest.get(event.name.removeprefix("end: "))) is not None:
            spans[place] = spans[place][0], event.end_ns, spans[place][2]
    return spans


def share_time(spans: Iterable[Span]) -> dict[str, float]:
    """Splits each moment evenly among the operations under way, so overlaps count once."""
    changes = sorted(c for start, end, name in spans for c in ((start, 1, name), (end, -1, name)))
    totals: dict[str, float] = collections.defaultdict(float)
    running: dict[str, int] = {}
    last = 0.0
    for moment, change, name in changes:
        for each in running:
            totals[each] += (moment - last) / len(running)
        last, running[name] = moment, running.get(name, 0) + change
        if not running[name]:
            del running[name]
    return dict(totals)
