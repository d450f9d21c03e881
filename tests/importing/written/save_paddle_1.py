"""Saves programs with Paddle 1.8.5, and keeps their results.

Run it as a script, on Python 3.7, with OMP_NUM_THREADS=1: threads reorder the ratios of boxes.
"""

import tempfile
from pathlib import Path

import numpy as np
from archive import pack
from paddle import fluid
from paddle.fluid import layers

RANDOM = np.random.RandomState(0)


def normal(*shape):
    return RANDOM.randn(*shape).astype("float32")


def save(shapes, *trials, program="__model__", weights=None, name=None):
    """Each trial has an array for each of the function's inputs, whose `shapes` may have None."""

    def run(function):
        main, start, names = fluid.Program(), fluid.Program(), function.__code__.co_varnames
        with fluid.program_guard(main, start), fluid.unique_name.guard():
            inputs = [fluid.data(n, s, x.dtype) for n, s, x in zip(names, shapes, trials[0])]  # noqa: B905
            results, names = function(*inputs), [x.name for x in inputs]
        runner, files = fluid.Executor(fluid.CPUPlace()), (program, weights)
        with fluid.scope_guard(fluid.Scope()), tempfile.TemporaryDirectory() as folder:
            runner.run(start)
            for weight in main.all_parameters():
                values = normal(*weight.shape) if weight.trainable else RANDOM.rand(*weight.shape)
                tensor = fluid.global_scope().find_var(weight.name).get_tensor()
                tensor.set(values.astype("float32"), fluid.CPUPlace())
            fluid.io.save_inference_model(folder, names, results, runner, main, *files)
            saved, _, fetched = fluid.io.load_inference_model(folder, runner, *files)
            feeds = [dict(zip(names, trial)) for trial in trials]  # noqa: B905
            found = [runner.run(saved, feed, fetched, return_numpy=False) for feed in feeds]
            pack(name or function.__name__, Path(folder), list(zip(trials, found)))  # noqa: B905

    return run


@save(
    [[None, 4]] * 3,
    [
        np.array([[-7, 7, -7, 7], [-8, 0, 1, -1], [19999999, -19999999, 3, 5]]),
        np.array([[2, -2, -2, 2], [2, 5, -3, 3], [1000, 1000, 3, 9]]),
        np.sin(np.arange(12, dtype="float32")).reshape(3, 4),
    ],
    program="model.pdmodel",
    weights="model.pdiparams",
)
def basics(i, j, x):
    rows = layers.shape(x)[0]
    return [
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


def by_name(kind, x, **attributes):
    """For operators that 1.8.5 still runs, but that only earlier releases wrote."""
    helper = fluid.layer_helper.LayerHelper(kind)
    out = helper.create_variable_for_type_inference(x.dtype)
    helper.append_op(type=kind, inputs={"X": x}, outputs={"Out": out}, attrs=attributes)
    return out


@save([[None, 3, 8, 8]], [normal(1, 3, 8, 8)], [normal(3, 3, 8, 8)])
def classifier(image):
    """It has a file for each weight."""
    x = layers.batch_norm(layers.conv2d(image, 4, 3, padding=1), act="relu")
    scale, bias = (layers.create_parameter([4], "float32", name) for name in ("a.s", "a.b"))
    x = layers.shuffle_channel(layers.lrn(layers.affine_channel(x, scale, bias), 3, alpha=0.3), 2)
    x = layers.pool2d(layers.conv2d(x, 4, 3, groups=4, use_cudnn=False), 2, "avg", 2)
    x = layers.conv2d_transpose(layers.prelu(layers.relu6(x), "channel"), 2, None, 2, stride=2)
    x = layers.softmax(layers.fc(layers.dropout(layers.hard_swish(x), 0.25), 5, act="tanh"))
    return [x, *layers.topk(x, 2), layers.mean(x)]


@save(
    [[None, None, 1], [None, None, 4]],
    *([RANDOM.randint(6, size=(*s, 1)), normal(*s, 4)] for s in [(2, 3), (3, 5)]),
    program="model",
    weights="params",
)
def encoder(ids, x):
    x = layers.layer_norm(x + layers.embedding(ids, [6, 4], padding_idx=0), begin_norm_axis=2)
    heads = layers.transpose(layers.reshape(layers.fc(x, 6, 2), [0, 0, 2, 3]), [0, 2, 1, 3])
    return [
        layers.softmax(layers.matmul(heads, heads, transpose_y=True, alpha=0.3)),
        layers.one_hot(ids, 6),
        layers.softmax_with_cross_entropy(x, ids % 4, return_softmax=True)[1],
        layers.expand(x, [1, 2, 3]),
        layers.expand_as(x[:, :1], x),
        layers.l2_normalize(x, -1, 0.1),
        layers.reverse(x, [0, 2]),
        layers.zeros_like(x),
        layers.fill_constant_batch_size_like(x, [-1, 2], "float32", 1.5),
        layers.stack([layers.gelu(x), layers.swish(x), layers.leaky_relu(x, 2.0)], 1),
        layers.squeeze(layers.unsqueeze(x, [1]), [1]),
        *(layers.flatten(x, axis) for axis in range(4)),
        by_name("flatten", x, axis=2),
        by_name("reshape", x, shape=[0, -1]),
        by_name("transpose", x, axis=[2, 0, 1]),
        by_name("squeeze", by_name("unsqueeze", x, axes=[0]), axes=[0]),
    ]


@save([[None, 2, None, None]], [normal(1, 2, 5, 7)], [normal(2, 2, 6, 4)])
def resizing(x):
    last, size = layers.transpose(x, [0, 2, 3, 1]), layers.shape(x)[2:] + 3
    results = [
        layers.image_resize(x, resample=mode, align_corners=corners, align_mode=align, **amount)
        for mode in ("NEAREST", "BILINEAR")
        for corners, align in [(True, 1), (False, 1), (False, 0)]
        for amount in [{"scale": 2}, {"scale": 0.7}, {"scale": 1.5}, {"out_shape": [1, 9]}]
    ]
    return [
        *results,
        layers.resize_bilinear(last, size, data_format="NHWC"),
        layers.resize_nearest(x, [size[0], 4]),
        layers.resize_trilinear(layers.unsqueeze(x, [2]), [2, 3, 4]),
        *(layers.pad2d(x, [1, 0, 2, 3], mode, 0.5) for mode in ("constant", "reflect", "edge")),
        layers.pad2d(last, [1, 0, 2, 3], data_format="NHWC"),
    ]


@save(
    [[None, 21, 3, 3], [None, 3, 40, 56], [None, 2]],
    *(
        [
            normal(n, 21, 3, 3) + shift,
            np.zeros((n, 3, 40, 56), "float32"),
            np.full((n, 2), 99, "int32"),
        ]
        for n, shift in [(1, 0), (2, 0), (1, -20)]
    ),
    weights="__params__",
)
def detector(x, image, size):
    """The last trial finds nothing."""
    boxes, scores = layers.yolo_box(x, size, [10, 13, 16, 30, 33, 23], 2, 0.3, 16)
    scores = layers.transpose(scores, [0, 2, 1])
    settings = 0.2, 20, 15, 0.4, False, 1.0, -1
    priors, spreads = layers.density_prior_box(
        x, image, [2, 1], [8.0, 20.0], [1.0, 2.0], flatten_to_2d=True
    )
    deltas = layers.reshape(x[:, :20], [0, -1, 4])
    offsets = layers.conv2d(x, 8, 2)
    return [
        layers.multiclass_nms(boxes, scores, *settings),
        *fluid.contrib.layers.multiclass_nms2(boxes, scores + 1, *settings, return_index=True),
        layers.box_coder(priors[:45], spreads[:45], deltas, "decode_center_size"),
        *layers.density_prior_box(x, image, [3], [9.0], [0.5], clip=True, steps=[7.0, 12.0]),
        *layers.prior_box(x, image, [8.0], [20.0], [2.0], flip=True),
        layers.deformable_conv(x, offsets, None, 2, 2, im2col_step=1, modulated=False),
    ]


@save(
    [[None, 3, 4], [None, 3, 1]],
    [normal(2, 3, 4), np.ones((2, 3, 1), "int64")],
    weights="__params__",
    name="../refused",
)
def refused(x, labels):
    """Only its trunk loads, so it lies apart from the others."""
    x = layers.tanh(x)
    return [
        layers.rnn(layers.GRUCell(4), x)[0],
        layers.softmax_with_cross_entropy(x, labels),
        layers.pool2d(layers.unsqueeze(x, [1]), 2, "avg", 2, ceil_mode=True, exclusive=False),
    ]
