"""A network's curves as TensorBoard's events, while it trains."""

import contextlib
import shutil
import time
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from hpe_jax.files import writing


class Board:
    def __init__(self, folder: Path, curves: dict[str, Any]) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # it may have run ahead of the checkpoint
        with writing(folder):
            folder.mkdir(parents=True)
            self._file = RecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))
        self._written = 0  # the last step
        self.update(curves)

    def update(self, curves: dict[str, Any]) -> None:
        points = [{"step": step, "loss": loss} for step, loss in curves["loss"]] + curves["scores"]
        if not (new := [point for point in points if point["step"] > self._written]):
            return
        with writing(self._file.path):
            for point in sorted(new, key=lambda point: point["step"]):
                scalars = flatten_dict(point, sep="/")
                self._written = scalars.pop("step")
                values = [Summary.Value(tag=tag, simple_value=v) for tag, v in scalars.items()]
                event = Event(
                    wall_time=time.time(), step=self._written, summary=Summary(value=values)
                )
                self._file.write(event.SerializeToString())
            self._file.flush()

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError, OSError):  # a full disk has been reported
            self._file.close()
