"""The paper's training step in TensorFlow, as a worker for train_step.py.

It runs in an environment of its own. Each line on standard input is a number of steps to time, and
each line that it prints is JSON.
"""

import json
import sys
import time

import numpy as np
import tensorflow as tf


def main(case_file: str, mode: str) -> None:
    case = np.load(case_file)
    names = [str(name) for name in case["layers"]]
    layers = {n: (tf.Variable(case[f"{n}/kernel"]), tf.Variable(case[f"{n}/bias"])) for n in names}
    variables = [variable for layer in layers.values() for variable in layer]
    images, targets = tf.constant(case["images"]), tf.constant(case["targets"])
    optimizer = tf.keras.optimizers.Adam(0.001, epsilon=1e-8)
    optimizer.build(variables)

    def network(values: tf.Tensor, rate: float) -> tf.Tensor:
        for name, (kernel, bias) in layers.items():
            if name.startswith("conv"):
                values = tf.tanh(tf.nn.bias_add(tf.nn.conv2d(values, kernel, 1, "SAME"), bias))
                values = tf.nn.max_pool2d(values, 2, 2, "SAME")
                values = tf.nn.local_response_normalization(values, 4, 1.0, 0.001 / 9, 0.75)
            else:
                values = tf.nn.bias_add(tf.reshape(values, (-1, kernel.shape[0])) @ kernel, bias)
                if name == "output":
                    break
                values = tf.tanh(values)
            values = tf.nn.dropout(values, rate)
        return tf.sigmoid(values)

    @tf.function(jit_compile=mode == "xla")
    def step(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            penalty = tf.add_n([tf.nn.l2_loss(kernel) for kernel, _ in layers.values()])
            loss = tf.nn.l2_loss(network(images, 0.5) - targets) + 5e-4 * penalty
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    outputs = network(images, 0.0).numpy().ravel().tolist()
    print(json.dumps({"version": tf.__version__, "outputs": outputs}), flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        for _ in range(int(line)):
            loss = step(images, targets)
        loss.numpy()
        print(json.dumps((time.perf_counter() - started) / int(line)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
