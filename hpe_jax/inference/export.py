"""A model as one ONNX graph, from patches to answers. The estimator runs this very graph."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import onnx

from hpe_jax.errors import HpeError
from hpe_jax.files import write_file
from hpe_jax.geometry.angles import CONVENTION
from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE
from hpe_jax.geometry.crop import SIDE, normalise, sample_planes
from hpe_jax.geometry.directions import CLASS_NAMES
from hpe_jax.inference.tracing import BATCH, Graph, Value
from hpe_jax.models.architectures import ARCHITECTURES, Custom, Pooled, Residual, kernel_shapes
from hpe_jax.models.outputs import model_answers
from hpe_jax.models.saved import load_model
from hpe_jax.models.spec import Model, Params

INPUT = "patches"


def _convolve(values: Value, kernel: np.ndarray, *bias: np.ndarray, stride: int = 1) -> Value:
    """Values have their channels first here, as ONNX wants."""
    count, _, side, _ = values.shape
    shape, pads = (count, kernel.shape[3], *[side // stride] * 2), [len(kernel) % 2] * 4
    inputs = values, kernel.transpose(3, 2, 0, 1), *bias
    return values.graph.node("Conv", *inputs, shape=shape, strides=[stride] * 2, pads=pads)


def _standardise(values: Value, bias: np.ndarray, epsilon: float = 1e-5) -> Value:
    shape = values.shape[1:]
    bias = np.broadcast_to(bias.reshape(-1, *[1] * (len(shape) - 1)), shape)
    inputs = values, np.ones(shape), bias
    return values.graph.node("LayerNormalization", *inputs, axis=1, epsilon=epsilon)


def _dense(values: Value, kernel: np.ndarray) -> Value:
    if values.ndim == 4:  # the kernel's rows have their channels last
        _, channels, side, _ = values.shape
        kernel = kernel.reshape(side, side, channels, -1).transpose(2, 0, 1, 3)
        values = values.reshape(-1, channels * side * side)
    return values @ kernel.reshape(values.shape[1], -1)


def _pooled(
    layout: Pooled, values: Value, name: str, kernel: np.ndarray, bias: np.ndarray
) -> Value:
    node = values.graph.node
    if name.startswith("dense"):
        return node("Tanh", _dense(values, kernel) + bias)
    values = _convolve(values, kernel, bias)
    shape = (*values.shape[:2], *[values.shape[2] // 2] * 2)
    values = node("Tanh", node("MaxPool", values, shape=shape, kernel_shape=[2, 2], strides=[2, 2]))
    return node("LRN", values, size=9, alpha=0.001, beta=0.75) if layout.response_norm else values


def _residual(_: Residual, values: Value, name: str, kernel: np.ndarray, bias: np.ndarray) -> Value:
    node = values.graph.node
    if name == "stem":
        images, cells = _standardise(values, np.zeros(1), 4e-3), kernel.reshape(4, 4, -1, len(bias))
        return node("Relu", _convolve(images, cells, bias, stride=4))
    if name.startswith("dense"):
        return node("Relu", _standardise(_dense(values, kernel), bias))
    stride = 2 if name.startswith("down") else 1
    new = node("Relu", _standardise(_convolve(values, kernel, stride=stride), bias))
    return new if stride == 2 else values + new


def _network(layout: Pooled | Residual, params: Params, values: Value) -> Value:
    for name in list(kernel_shapes(layout, SIDE, values.shape[1], 0))[:-1]:
        layer = values, name, params[name]["kernel"], params[name]["bias"]
        values = (
            _pooled(layout, *layer) if isinstance(layout, Pooled) else _residual(layout, *layer)
        )
    return _dense(values, params["output"]["kernel"]) + params["output"]["bias"]


def build_graph(model: Model) -> onnx.ModelProto:
    spec, graph = model.spec, Graph()
    patches = Value(graph, INPUT, (BATCH, PATCH_SIDE, PATCH_SIDE, spec.crop.channels))
    pixels = graph.node("Cast", patches.transpose(0, 3, 1, 2), to=onnx.TensorProto.FLOAT)
    images = normalise(sample_planes(pixels, spec.crop), spec.crop)
    if spec.mirror_average:
        mirrored = graph.node("Slice", images, [-1], [-SIDE - 1], [3], [-1])
        images = graph.concat([images, mirrored], 1).reshape(-1, *images.shape[1:])
    if isinstance(layout := ARCHITECTURES[spec.network], Custom):
        raise HpeError(
            f"{spec.network} is a plugin's network, and only built-in ones are exported."
        )
    raw = {name: _network(layout, params, images) for name, params in model.params.items()}
    return graph.finish(patches, model_answers(spec, raw))


def export(weights: str | Path, out: Path) -> str:
    """Writes the graph, with how to use it in its metadata. Gives its terms."""
    if out.suffix.lower() != ".onnx":
        raise HpeError(f"{out} does not end in .onnx. Give --out such a name.")
    model, trained_on, sha256, _ = load_model(weights)
    spec, graph = model.spec, build_graph(model)
    colours = "grey (0.299 R + 0.587 G + 0.114 B)" if spec.crop.colour == "grey" else "BGR"
    box = {
        "standard": "the face's box, from brows to chin",
        "box": f"a box like those of {trained_on['dataset']}",
        "centre": "the image's central square",
    }[spec.crop.framing]
    metadata = {
        "preprocessing": f"Take the square of {PATCH_SIDE // BOX_SIDE} times the longer side of "
        f"{box}, about its centre, repeating the image's edge. Resize it by area, and give "
        f"uint8 {colours} pixels [faces, {PATCH_SIDE}, {PATCH_SIDE}, {spec.crop.channels}].",
        "crop": json.dumps(dataclasses.asdict(spec.crop)),
        "convention": CONVENTION[spec.answer_order],
        "euler_order": spec.answer_order,
        "angles": ",".join(spec.angles),
        "terms": trained_on["terms"],
        "weights_sha256": sha256,
    }
    if spec.gives_classes:
        metadata["classes"] = json.dumps({angle: CLASS_NAMES[angle] for angle in spec.angles})
    if spec.gives_pose:
        metadata["box"] = "x and y of the top left corner, and the side, in the patch's pixels."
        metadata["uncertainty"] = "The degrees of rotation that hold the truth nine times in ten."
    onnx.helper.set_model_props(graph, metadata)
    graph.producer_name = "hpe-jax"
    write_file(out, graph.SerializeToString())
    return trained_on["terms"]
