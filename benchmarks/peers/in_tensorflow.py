"""The networks in TensorFlow, with the product's own shortcuts where they carry over."""

import itertools
from typing import Any

import tensorflow as tf
from worker import Built, Case, band, orthogonalise, uses_muon

VERSION = f"TensorFlow {tf.__version__}"


def variants(case: Case) -> list[dict[str, str]]:
    norms = ["own-norm", "banded-norm"] if case.response_norm else ["plain"]
    return [
        {"mode": mode, "precision": precision, "norm": norm}
        for mode, precision, norm in itertools.product(["graph", "xla"], case.precisions, norms)
        if mode == "graph" or norm != "own-norm"
    ]


def standardise(values: tf.Tensor, epsilon: float = 1e-5) -> tf.Tensor:
    mean, variance = tf.nn.moments(values, range(1, len(values.shape)), keepdims=True)
    return (values - mean) * tf.math.rsqrt(variance + epsilon)


def flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, (values.shape[0], -1))


def response_norm(values: tf.Tensor, norm: str) -> tf.Tensor:
    if norm == "own-norm":
        exact = tf.cast(values, tf.float32)
        return tf.cast(tf.nn.lrn(exact, 4, 1.0, 0.001 / 9, 0.75), values.dtype)
    sums = tf.tensordot(tf.square(values), tf.constant(band(values.shape[-1]), values.dtype), 1)
    root = tf.math.rsqrt(1 + sums)
    return values * root * tf.sqrt(root)


def pooled(case: Case, layers: dict[str, Any], values: tf.Tensor, rate: float, norm: str) -> Any:
    for name, (kernel, bias) in list(layers.items())[:-1]:
        if name.startswith("conv"):
            values = tf.nn.bias_add(tf.nn.conv2d(values, kernel, 1, "SAME"), bias)
            values = tf.tanh(tf.nn.max_pool2d(values, 2, 2, "VALID"))
            if case.response_norm:
                values = response_norm(values, norm)
        else:
            values = tf.tanh(tf.nn.bias_add(flat(values) @ kernel, bias))
        values = tf.nn.dropout(values, rate)
    return values


def residual(layers: dict[str, Any], images: tf.Tensor) -> tf.Tensor:
    (kernel, bias), *_, (dense, dense_bias), _ = layers.values()
    values = tf.nn.conv2d(standardise(images, 4e-3), tf.reshape(kernel, (4, 4, 1, -1)), 4, "VALID")
    values = tf.nn.relu(tf.nn.bias_add(values, bias))
    for name, (kernel, bias) in list(layers.items())[1:-2]:
        stride = 2 if name.startswith("down") else 1
        new = tf.nn.conv2d(values, kernel, stride, [[0, 0], [1, 1], [1, 1], [0, 0]])
        new = tf.nn.relu(tf.nn.bias_add(standardise(new), bias))
        values = new if stride == 2 else values + new
    return tf.nn.relu(standardise(flat(values) @ dense) + dense_bias)


def build(case: Case, mode: str, precision: str, norm: str) -> Built:
    # XLA gains from constant weights. Graph mode is many times slower with them on one face.
    hold = tf.constant if mode == "xla" and not case.training else tf.Variable
    layers = {name: [hold(array) for array in pair] for name, pair in case.layers.items()}
    images, compiled = tf.constant(case.images), tf.function(jit_compile=mode == "xla")

    def network(values: tf.Tensor, rate: float = 0.0) -> tf.Tensor:
        if case.mirror_average and not case.training:
            values = tf.concat([values, values[:, :, ::-1]], 0)
        cast, values = tf.nest.map_structure(lambda x: tf.cast(x, precision), (layers, values))
        values = residual(cast, values) if case.residual else pooled(case, cast, values, rate, norm)
        kernel, bias = cast["output"]
        return tf.cast(values @ kernel + bias, tf.float32)

    if not case.training:
        predict = compiled(network).get_concrete_function(images)
        return Built(predict(images).numpy(), lambda n: [predict(images).numpy() for _ in range(n)])

    by_muon = [kernel for name, (kernel, _) in layers.items() if uses_muon(case, name)]
    by_adam = [v for v in tf.nest.flatten(layers) if not any(v is kernel for kernel in by_muon)]
    moments = [[tf.Variable(tf.zeros_like(v)) for _ in range(2)] for v in by_adam + by_muon]

    @compiled
    def step(images: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(network(images, case.dropout) - 1))
        gradients = tape.gradient(loss, by_adam + by_muon)
        for value, gradient, (mean, square) in zip(
            by_adam + by_muon, gradients, moments, strict=True
        ):
            if any(value is kernel for kernel in by_muon):
                mean.assign(0.95 * mean + 0.05 * gradient)
                matrix = tf.reshape(0.95 * mean + 0.05 * gradient, (-1, value.shape[-1]))
                matrix = orthogonalise(tf.transpose(tf.math.l2_normalize(matrix)), tf.transpose)
                value.assign_sub(1e-4 * (value + tf.reshape(tf.transpose(matrix), value.shape)))
            else:  # the fused kernel, which Keras's Adam does not use
                gradient += case.l2 * value if case.l2 else 0
                handles = value.handle, mean.handle, square.handle
                names = "var m v beta1_power beta2_power lr beta1 beta2 epsilon grad".split()  # noqa: SIM905
                settings = *handles, 0.0, 0.0, 1e-4, 0.9, 0.999, 1e-8, gradient
                tf.raw_ops.ResourceApplyAdam(**dict(zip(names, settings, strict=True)))
        return loss

    return Built(network(images).numpy(), lambda n: [step(images) for _ in range(n)][-1].numpy())
