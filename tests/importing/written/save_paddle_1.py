"""Saves a program with Paddle 1.8.5, and keeps its results. Run it as a script, on Python 3.7."""

import tempfile
from pathlib import Path

import numpy as np
from archive import pack
from paddle import fluid
from paddle.fluid import layers

i, j = (fluid.data(name, [None, 4], "int64") for name in "ij")
x = fluid.data("x", [None, 4], "float32")
rows = layers.shape(x)[0]
results = [
    layers.elementwise_floordiv(i, j),
    layers.elementwise_mod(i, j),
    layers.elementwise_mod(x * 9, x[:1] + 2),
    layers.elementwise_div(i, j),
    layers.elementwise_floordiv(rows - 10, layers.fill_constant([1], "int32", 4)),
    # Each of these has the shape [1], where later releases give no dimensions.
    layers.concat([layers.reduce_sum(x), layers.reduce_max(x), layers.reduce_mean(x[0], 0)]),
    layers.argmax(x[0]),
    x[0, 1],
    rows,
    layers.strided_slice(x, [1], [-1], [-1], [-1]),
    layers.softmax(layers.matmul(x, layers.create_parameter([4, 2], "float32"))),
]
runner = fluid.Executor(fluid.CPUPlace())
runner.run(fluid.default_startup_program())
inputs = [
    np.array([[-7, 7, -7, 7], [-8, 0, 1, -1], [19999999, -19999999, 3, 5]]),
    np.array([[2, -2, -2, 2], [2, 5, -3, 3], [1000, 1000, 3, 9]]),
    np.sin(np.arange(12, dtype="float32")).reshape(3, 4),
]
with tempfile.TemporaryDirectory() as folder:
    names = {"model_filename": "model.pdmodel", "params_filename": "model.pdiparams"}
    fluid.io.save_inference_model(folder, [*"ijx"], results, runner, **names)
    program, _, fetched = fluid.io.load_inference_model(folder, runner, **names)
    feed = {"i": inputs[0], "j": inputs[1], "x": inputs[2]}
    pack("basics", Path(folder), [(inputs, runner.run(program, feed, fetched))])
