"""Opens ONNX graphs in ONNX Runtime, with its telemetry off."""

import functools
import os
from pathlib import Path

import numpy as np

from hpe_jax.errors import HpeError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from onnxruntime import InferenceSession, SessionOptions

LARGEST_GRAPH = 2**28  # bytes


def open_session(content: bytes, name: str | Path, threads: int = 0) -> InferenceSession:
    """With no count of threads, ONNX Runtime takes every core."""
    options = SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between calls
    try:
        return InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise HpeError(f"{name} is damaged or is not an ONNX file.") from error


class Runner:
    """A graph that shares a lone call among the cores, and gives each of many calls a core."""

    def __init__(self, content: bytes, name: str | Path) -> None:
        self._open = functools.cache(functools.partial(open_session, content, name))
        session = self._open(1)
        self.input = session.get_inputs()[0].name
        self.outputs = [each.name for each in session.get_outputs()]

    def __call__(self, batch: np.ndarray, threads: int) -> dict[str, np.ndarray]:
        results = self._open(threads).run(self.outputs, {self.input: batch})
        return dict(zip(self.outputs, results, strict=True))
