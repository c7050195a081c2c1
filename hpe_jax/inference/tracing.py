"""Arrays that record what is done to them as ONNX nodes.

They have as much of the array API as the geometry and the outputs use, so that code is written once
and serves JAX, NumPy and the exported graph.
"""

import math
from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, _IR_VERSION = 18, 8
BATCH = 101  # stands for the free batch size: no other length is a multiple of it


def _function(kind: str) -> Callable[..., "Value"]:
    return lambda graph, *inputs: graph.node(kind, *inputs)


class Graph:
    """Also the array namespace of its values."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self.linalg = self

    def node(self, kind: str, *inputs: Any, shape: Any = None, **attributes: Any) -> "Value":
        """By default its shape is that of its inputs, broadcast."""
        if shape is None:
            shape = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in inputs))
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [*map(self._name, inputs)], [name], **attributes))
        return Value(self, name, tuple(shape))

    def _name(self, value: Any) -> str:
        """Lists become integer constants, and other numbers float32 ones."""
        if isinstance(value, Value):
            return value.name
        kind = np.int64 if isinstance(value, list) else np.float32
        array = np.asarray(value, bool if np.asarray(value).dtype == bool else kind)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def finish(self, pixels: "Value", outputs: dict[str, "Value"]) -> onnx.ModelProto:
        """With one uint8 input, and without the nodes that no output needs."""
        nodes = [helper.make_node("Identity", [v.name], [name]) for name, v in outputs.items()]
        needed = {value.name for value in outputs.values()}
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)

        def describe(name: str, kind: int, value: Value) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, kind, ["faces", *value.shape[1:]])

        graph = helper.make_graph(
            nodes[::-1],
            "head pose",
            [describe(pixels.name, onnx.TensorProto.UINT8, pixels)],
            [describe(name, onnx.TensorProto.FLOAT, value) for name, value in outputs.items()],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    abs, exp, log, sqrt = map(_function, ("Abs", "Exp", "Log", "Sqrt"))
    sin, cos, tanh, where, clip = map(_function, ("Sin", "Cos", "Tanh", "Where", "Clip"))

    def _reduce(self, kind: str, value: "Value", axis: int, keepdims: bool = False) -> "Value":
        shape = _blank(value).sum(axis=axis, keepdims=keepdims).shape
        return self.node(kind, value, [axis], shape=shape, keepdims=int(keepdims))

    sum, max = partialmethod(_reduce, "ReduceSum"), partialmethod(_reduce, "ReduceMax")

    def cumulative_sum(self, value: "Value", axis: int) -> "Value":
        return self.node("CumSum", value, [axis])

    def concat(self, values: list["Value"], axis: int) -> "Value":
        shape = np.concatenate([_blank(value) for value in values], axis).shape
        return self.node("Concat", *values, shape=shape, axis=axis)

    def stack(self, values: list["Value"], axis: int) -> "Value":
        shape = np.expand_dims(_blank(values[0]), axis).shape
        return self.concat([value.reshape(*shape) for value in values], axis)

    def full_like(self, value: "Value", number: float) -> "Value":
        return value * 0 + float(number)

    def hypot(self, x: "Value", y: "Value") -> "Value":
        return self.node("Sqrt", x * x + y * y)

    def logaddexp(self, x: "Value", y: "Value") -> "Value":
        return self.node("ReduceLogSumExp", self.stack([x, y], -1), [-1], shape=x.shape, keepdims=0)

    def atan2(self, y: "Value", x: "Value") -> "Value":
        angle = self.node("Atan", y / (x + 1e-30))
        return self.node(
            "Where", x < 0, angle + self.node("Where", y < 0, -math.pi, math.pi), angle
        )

    def cross(self, a: "Value", b: "Value") -> "Value":
        after = ..., np.array([1, 2, 0])
        return (a * b[after] - a[after] * b)[after]


def _blank(value: Any) -> Any:
    return np.broadcast_to(np.float32(0), value.shape)


def _operator(kind: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda value, other: value.graph.node(kind, *(value, other)[:: -1 if swapped else 1])


class Value:
    __array_ufunc__ = None  # so NumPy leaves mixed arithmetic to us

    def __init__(self, graph: Graph, name: str, shape: tuple[int, ...]) -> None:
        self.graph, self.name, self.shape, self.ndim = graph, name, shape, len(shape)

    def __array_namespace__(self) -> Any:
        return self.graph

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __lt__, __gt__ = _operator("Div"), _operator("Less"), _operator("Greater")

    def __neg__(self) -> "Value":
        return self.graph.node("Neg", self)

    def __mod__(self, divisor: float) -> "Value":
        return self - self.graph.node("Floor", self / divisor) * divisor

    def __matmul__(self, other: Any) -> "Value":
        shape = self.shape[:-1] + (other.shape[-1:] if other.ndim > 1 else ())
        return self.graph.node("MatMul", self, other, shape=shape)

    def __rmatmul__(self, matrix: np.ndarray) -> "Value":
        shape = (*self.shape[:-2], len(matrix), self.shape[-1])
        return self.graph.node("MatMul", matrix, self, shape=shape)

    def reshape(self, *shape: int) -> "Value":
        shape = _blank(self).reshape(shape).shape
        return self.graph.node(
            "Reshape", self, [n if n % BATCH else -1 for n in shape], shape=shape
        )

    def transpose(self, *axes: int) -> "Value":
        return self.graph.node("Transpose", self, shape=[self.shape[a] for a in axes], perm=axes)

    def __getitem__(self, index: Any) -> "Value":
        """Steps through the batch, or picks among each face's own values with one Gather."""
        shape = _blank(self)[index].shape
        if isinstance(index, slice):
            bounds = [index.start or 0], [2**62], [0], [index.step]
            return self.graph.node("Slice", self, *bounds, shape=shape)
        size = math.prod(self.shape[1:])
        places = np.arange(size).reshape(1, *self.shape[1:])[index][0]
        if np.array_equal(places.ravel(), np.arange(size)):
            return self.reshape(*shape)
        flat = self if self.ndim == 2 else self.reshape(-1, size)
        if places.ndim == 0:
            return self.graph.node("Gather", flat, [int(places)], shape=shape, axis=1).reshape(
                *shape
            )
        return self.graph.node("Gather", flat, places.tolist(), shape=shape, axis=1)
