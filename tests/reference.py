"""The networks in plain Flax layers, in the papers' own order, to check the fast ones against."""

import flax.linen as nn
import jax
import jax.numpy as jnp


def convolve(images, kernel, stride=1):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), ((1, 1), (1, 1)), dimension_numbers=layout
    )


def pool(values):
    return nn.max_pool(values, (2, 2), (2, 2))


def response_norm(values):
    squares = jnp.pad(values**2, ((0, 0), (0, 0), (0, 0), (4, 4)))
    total = sum(squares[..., start : start + values.shape[-1]] for start in range(9))
    return values / (1 + 0.001 / 9 * total) ** 0.75


def dense(layer, values):
    return values @ layer["kernel"] + layer["bias"]


def pooled_network(params, images, normalised):
    values = images
    for name in sorted(name for name in params if name.startswith("conv")):
        values = pool(jnp.tanh(convolve(values, params[name]["kernel"]) + params[name]["bias"]))
        values = response_norm(values) if normalised else values
    values = values.reshape(len(values), -1)
    for name in sorted(name for name in params if name.startswith("dense")):
        values = jnp.tanh(dense(params[name], values))
    return dense(params["output"], values)


def per_sample(values, epsilon=1e-5):
    axes = tuple(range(1, values.ndim))
    centred = values - values.mean(axes, keepdims=True)
    return centred / jnp.sqrt(values.var(axes, keepdims=True) + epsilon)


def compact_network(params, images):
    def block(name, values, stride):
        layer = params[name]
        return nn.relu(per_sample(convolve(values, layer["kernel"], stride)) + layer["bias"])

    stem = {**params["stem"], "kernel": params["stem"]["kernel"].reshape(4, 4, 1, -1)}
    cells = nn.Conv(len(stem["bias"]), (4, 4), strides=4, padding="VALID")
    values = nn.relu(cells.apply({"params": stem}, per_sample(images, 4e-3)))
    for stage in (1, 2, 3):
        values = block(f"down{stage}", values, 2) if stage > 1 else values
        for name in sorted(name for name in params if name.startswith(f"conv{stage}")):
            values = values + block(name, values, 1)
    hidden = per_sample(values.reshape(len(values), -1) @ params["dense1"]["kernel"])
    return dense(params["output"], nn.relu(hidden + params["dense1"]["bias"]))
