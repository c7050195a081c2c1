"""A plot of angles over time, from a bounded sample of the frames."""

import collections
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hpe_jax.errors import require_choice
from hpe_jax.files import atomic
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.inference.poses import Poses

_MOST_POINTS, _MOST_LINES = 40_000, 10


class Timeline:
    def __init__(self, path: Path) -> None:
        require_choice("kind of plot", path.suffix.lower(), (".png", ".svg", ".pdf"))
        self._path, self._stride = path, 1
        self._points: list[tuple[str, int, int, list[float]]] = []  # source, face, frame, values

    def add(self, source: str, poses: Poses) -> None:
        if poses.frame % self._stride == 0:
            rows = np.column_stack(
                [np.full(len(poses), poses.time), poses.angles, poses.raw_angles]
            )
            for face, row in zip(poses.face.tolist(), rows.tolist(), strict=True):
                self._points.append((source, face, poses.frame, row))
        if len(self._points) > _MOST_POINTS:
            self._stride *= 2
            self._points = [point for point in self._points if point[2] % self._stride == 0]

    def write(self) -> None:
        lines = collections.defaultdict(list)
        for source, face, frame, row in self._points:
            lines[source, face].append([frame, *row])
        longest = sorted(sorted(lines, key=lambda key: -len(lines[key]))[:_MOST_LINES])
        figure = Figure(figsize=(10, 6), layout="constrained")
        panels = figure.subplots(3, sharex=True)
        for number, (source, face) in enumerate(longest):
            rows = np.array(lines[source, face])
            gaps = np.flatnonzero(np.diff(rows[:, 0]) > self._stride) + 1
            _, time, *angles = np.insert(rows, gaps, np.nan, axis=0).T
            label = f"face {face} of {Path(source).name}".replace("$", r"\$")
            for axes, smoothed, raw in zip(panels, angles[:3], angles[3:], strict=True):
                axes.plot(time, raw, color=f"C{number}", alpha=0.3, linewidth=0.8)
                axes.plot(time, smoothed, color=f"C{number}", label=label)
        for axes, angle in zip(panels, ANGLES, strict=True):
            axes.set_ylabel(f"{angle}, degrees")
            axes.grid(alpha=0.25)
        shown = f" of the {len(longest)} faces seen longest" * (len(lines) > len(longest))
        panels[0].set_title(f"Angles{shown}; faint lines are before smoothing")
        panels[-1].set_xlabel("seconds")
        if longest:
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
        with atomic(self._path) as draft:
            figure.savefig(draft, dpi=130)
