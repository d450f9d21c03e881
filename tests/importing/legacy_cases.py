"""Saves .pdmodel programs in the given folder. It needs FLAGS_enable_pir_api=0.

Many of Paddle's functions no longer work under that flag, so their operators are added by name.
Paddle then fills in the default attributes, and infers the shapes.
"""

import itertools
import sys
from pathlib import Path

import paddle
import torch
from paddle.base.layer_helper import LayerHelper

from importing import cases
from importing.cases.quantized import quantizer_inputs

EXPORTABLE = [
    "shape_arithmetic",
    "slicing",
    "assignment",
    "convolutions",
    "pooling",
    "normalisation",
    "resizing",
]


def op(kind, outputs="Out", dtype_of=None, **arguments):
    """Tensors are inputs, and the rest attributes. An output with a question mark is dropped."""
    inputs = {
        k: v
        for k, v in arguments.items()
        if any(hasattr(x, "block") for x in paddle.utils.flatten(v))
    }
    helper, slots, made = LayerHelper(kind), {}, []
    for slot in outputs.split():
        made.append(helper.create_variable_for_type_inference(dtype_of or "float32"))
        slots.setdefault(slot.rstrip("?"), []).append(made[-1])
    attributes = {k: v for k, v in arguments.items() if k not in inputs}
    helper.append_op(type=kind, inputs=inputs, outputs=slots, attrs=attributes)
    wanted = [v for v, slot in zip(made, outputs.split(), strict=True) if not slot.endswith("?")]
    return wanted if wanted[1:] else wanted[0]


@cases.case
def named_arithmetic(r):
    def forward(x, y, i):
        positive, yes, no = op("abs", X=x), x > 0, x < 1
        unary = """abs ceil cos elu erf exp floor gelu hard_sigmoid hard_swish leaky_relu
            log_softmax mish reciprocal relu relu6 sigmoid sign silu sin softmax softplus square
            swish tanh"""
        comparisons = "equal not_equal less_than less_equal greater_than greater_equal"
        logic = itertools.product(["logical", "bitwise"], ["and", "or", "xor"])
        reductions = itertools.product(["sum", "mean", "max", "min", "prod"], [False, True])
        axis, keep = r.randrange(-3, 3), r.random() < 0.5
        return [
            *(op(kind, X=x) for kind in unary.split()),
            *(op(kind, X=positive) for kind in ("log", "sqrt", "rsqrt")),
            *(
                op(f"elementwise_{kind}", X=positive, Y=y, axis=1)
                for kind in ["add", "sub", "mul", "div", "max", "min", "mod", "pow"]
            ),
            op("elementwise_sub", X=y, Y=x, axis=1),
            op("elementwise_floordiv", X=i, Y=i * 2 + 1),
            *(op(kind, X=x, Y=x[:1]) for kind in comparisons.split()),
            *(op(f"{family}_{kind}", X=yes, Y=no) for family, kind in logic),
            op("logical_not", X=yes),
            op("bitwise_not", X=i),
            *(
                op(f"reduce_{kind}", X=x, dim=[axis], keep_dim=keep, reduce_all=flag)
                for kind, flag in reductions
            ),
            *(op(f"reduce_{kind}", X=yes, dim=[axis], keep_dim=keep) for kind in ("all", "any")),
            *(op(kind, X=x, axis=axis, keepdims=keep, dtype=2) for kind in ("arg_max", "arg_min")),
            op("argsort", "Out Indices", X=x, axis=axis, descending=keep),
            op("top_k_v2", "Out Indices", X=x, k=2, axis=axis, largest=keep),
            op("cumsum", X=x, axis=axis, exclusive=keep, reverse=True),
            op("clip", X=x, min=-0.5, max=0.7),
            op("pow", X=positive, factor=1.5),
            op("leaky_relu", X=x, alpha=0.3),
            op("sum", X=[x, positive]),
            op("where", Condition=yes, X=x, Y=positive),
            op("matmul", X=x, Y=x, transpose_X=True),
            op("matmul_v2", X=x, Y=x, trans_y=True),
            op("bmm", X=x, Y=x.transpose([0, 2, 1])),
            op("multi_dot", X=[x[0], x[1].transpose([1, 0]), x[0]]),
            op("matrix_rank", X=x, use_default_tol=False, tol=0.9),
            op("bernoulli", X=yes.astype("float32")),
            op("multinomial", X=op("one_hot_v2", X=op("abs", X=i[0]), depth=5)),
        ]

    shape = cases.sizes(r, 3)
    inputs = [torch.randn(shape), torch.randn(shape[1]), torch.randint(-3, 3, (4, 2))]
    return cases.Case([forward], inputs)


@cases.case
def named_tensors(r):
    table, lstm = (
        paddle.nn.Embedding(5, 3, 1),
        paddle.nn.ParameterList(paddle.nn.LSTMCell(4, 2).parameters()),
    )

    def forward(x, i):
        size, rows = paddle.shape(x)[:1], op("abs", X=i)
        state = [x[:1, :, :2], x[1:2, :, :2]]
        return [
            op("broadcast_tensors", "Out Out", X=[x[:, :1], x[0]]),
            op("meshgrid", "Out Out", X=[x[0, 0], x[0, :, 0]]),
            op("unbind", "Out Out Out", X=x, axis=0),
            op("split", "Out Out", X=x, sections=[1, -1], axis=2),
            op("split", "Out Out", X=x, num=2, axis=2),
            op("expand_v2", X=x[:1], shape=[2, 2, -1, -1]),
            op("expand_as_v2", X=x[:1], target_shape=list(x.shape)),
            op("squeeze2", "Out XShape?", X=x[:1], axes=[0]),
            op("stack", "Y", X=[x, x * 2], axis=1),
            op("tile", X=x, repeat_times=[2, 1]),
            op("flip", X=x, axis=[0, 2]),
            op("roll", X=x, shifts=[2], axis=[1]),
            *(op("tril_triu", X=x, diagonal=1, lower=flag) for flag in (False, True)),
            op("gather", X=x, Index=rows[0], axis=1),
            op("gather_nd", X=x, Index=i),
            op("index_select", X=x, Index=i[0], dim=2),
            op("take_along_axis", "Result", Input=x, Index=(x > 0).astype("int64"), Axis=1),
            op("index_put", "out", x=x, indices=[i[:, 0]], value=x[0], accumulate=True),
            op("range", Start=size * 0, End=size * 3, Step=size),
            op("fill_any_like", X=x, value=2.5, dtype=3),
            paddle.full([size, 2], float("inf")),
            paddle.full([2], 2**40, "int64"),
            paddle.assign(torch.randn(2, 2).numpy()),
            op("share_data", X=x * 2),
            op("pad", X=x, paddings=[0, 1, 2, 0, 1, 1], pad_value=0.5),
            op("pad3d", X=x.unsqueeze([0, 1]), paddings=[1, 2, 0, 1, 0, 0], value=0.5),
            op("grid_sampler", "Output", X=x.unsqueeze(0), Grid=x[:, :, :2].unsqueeze(0)),
            op(
                "unique",
                "Out Indices Index Counts",
                X=i,
                dtype=3,
                is_sorted=True,
                return_index=True,
                return_inverse=True,
                return_counts=True,
            ),
            table(rows),
            op(
                "rnn",
                "Out State State Reserve? DropoutState?",
                Input=x,
                PreState=state,
                WeightList=list(lstm),
                mode="LSTM",
                input_size=4,
                hidden_size=2,
                is_test=True,
            ),
        ]

    inputs = [torch.randn(3, r.randint(3, 5), 4), torch.randint(-2, 3, (4, 2))]
    return cases.Case([forward], inputs, (), [table, lstm])


@cases.case
def named_since_paddle_3(r):
    keep = r.random() < 0.5
    window = {"kernel_size": [2, 3], "strides": [1, 2], "paddings": [0, 1], "norm_type": 3.0}
    shift = {"random_u": r.uniform(0.1, 0.9)}

    def through_an_array(x, index):
        return paddle.tensor.array_read(paddle.tensor.array_write(x, index), index)

    def flipped(x):
        return x[0, :, :3].transpose([0, 2, 1])

    def pivots(i):
        return i[:3, 0].astype("int32") * 0 + 3

    calls = [
        lambda x, p, i: [op(kind, "out", x=x, y=1 - x) for kind in ("copysign", "swiglu")],
        lambda x, p, i: op("bitwise_left_shift", "out", x=i, y=i * i, is_arithmetic=keep),
        lambda x, p, i: op("bitwise_right_shift", "out", x=i, y=i * i, is_arithmetic=keep),
        lambda x, p, i: op("gammaln", "out", x=p),
        lambda x, p, i: op("gammaincc", "out", x=p, y=p * 2),
        lambda x, p, i: op("lp_pool2d", "out", x=p, pooling_type="lp", **window),
        lambda x, p, i: op("reduce_as", "out", x=x, target=x[0, :1]),
        lambda x, p, i: op("binomial", "out", count=p * 0 + 3, prob=p * 0 + 1),
        lambda x, p, i: op("increment", X=x[0, 0, 0, :1], step=2.0),
        lambda x, p, i: through_an_array(x, paddle.zeros([1], "int64")),
        lambda x, p, i: op("trunc_divide", "out", x=x, y=p),
        lambda x, p, i: op("var", "out", x=x, axis=[1], keepdim=keep),
        lambda x, p, i: op("std", "out", x=x, axis=[1], keepdim=keep),
        lambda x, p, i: op("baddbmm", Input=x[0, :, :3, :3], X=x[0, :, :3], Y=flipped(p), Beta=0.5),
        lambda x, p, i: op("fractional_max_pool2d", "out mask", x=x, output_size=[2, 2], **shift),
        lambda x, p, i: op(
            "fractional_max_pool3d", "out mask", x=x.unsqueeze(0), output_size=[2] * 3, **shift
        ),
        lambda x, p, i: op("exponential", X=x, **{"lambda": 2.0}) > 0,
        lambda x, p, i: op(
            "lu_solve", "out", b=x[0, 0, :3], lu=p[0, 0, :3, :3] + 1, pivots=pivots(i), trans="N"
        ),
        lambda x, p, i: op("masked_fill", "out", x=x, mask=p > 0.5, value=x[0, 0, 0, :1]),
        lambda x, p, i: op("matrix_rank_atol_rtol", "out", x=x, atol=p[0, 0, 0, :1] + 0.5),
        lambda x, p, i: op("median", "out medians", x=x, axis=[1], keepdim=keep, mode="min"),
        lambda x, p, i: op("memcpy", X=x, dst_place_type=0),
        lambda x, p, i: op("nansum", "out", x=op("sqrt", X=x), axis=[1], keepdim=keep),
        lambda x, p, i: op(
            "range_v2", Start=p[0, 0, 0, :1], End=p[0, 0, 1, :1] + 5, Step=p[0, 0, 2, :1] + 1
        ),
        lambda x, p, i: op("slogdet_v2", "sign logdet", x=x[:, :, :3, :3]),
        lambda x, p, i: op("svdvals", "s", x=x[0]),
        lambda x, p, i: op("standard_gamma", "out", x=p + 1) > 0,
    ]
    shape = cases.sizes(r, 4, 3)
    return cases.Case(calls, [torch.randn(shape), torch.rand(shape), torch.randint(-9, 9, (4, 2))])


@cases.case
def named_detection(r):
    def forward(x, image_size, image):
        boxes, scores = paddle.vision.ops.yolo_box(
            x, image_size, cases.sizes(r, 6, 5, 60), 2, 0.3, 16
        )
        settings = {
            "score_threshold": 0.2,
            "nms_top_k": 20,
            "keep_top_k": 15,
            "background_label": -1,
        }
        return [
            op(
                "multiclass_nms3",
                "Out Index NmsRoisNum",
                "int32",
                BBoxes=boxes,
                Scores=scores.transpose([0, 2, 1]),
                **settings,
            ),
            paddle.vision.ops.prior_box(x, image, [8.0], [20.0], [2.0], flip=True),
        ]

    image_size = torch.randint(50, 200, (2, 2), dtype=torch.int32)
    return cases.Case([forward], [torch.randn(2, 21, 3, 3), image_size, torch.randn(2, 3, 40, 56)])


@cases.case
def named_regions(r):
    """Paddle's own function leaves the counts out of a .pdmodel."""
    settings = {"pooled_height": 2, "pooled_width": 1, "output_channels": 2, "spatial_scale": 0.5}

    def forward(x, boxes, counts):
        return op("psroi_pool", X=x, ROIs=boxes, RoisNum=counts, **settings)

    boxes = torch.rand(3, 4).cumsum(1) * 4
    return cases.Case([forward], [torch.randn(2, 4, 6, 6), boxes, torch.tensor([1, 2]).int()])


@cases.case
def named_quantization(r):
    bits, rounding, axis = r.choice([4, 8]), r.randrange(2), r.randrange(2)
    inputs = quantizer_inputs(r)
    scales = paddle.nn.Linear(1, inputs[0].shape[axis])
    scales.bias.stop_gradient = True

    def forward(x, halves):
        one, many = paddle.full([1], 127.0), scales.bias
        settings = {"bit_length": bits, "round_type": rounding}
        stored = {"X": halves, "InScale": one, "is_test": True, **settings}
        linear = {"X": x, "Scale": many, "ZeroPoint": many, "quant_axis": axis, "is_test": True}
        by_channel = {"X": x, "quant_axis": axis, **settings}
        helper = LayerHelper("by_stored_scales")
        levels = helper.create_variable_for_type_inference("float32")
        helper.append_op(
            type="fake_channel_wise_quantize_abs_max",
            inputs={"X": x},
            outputs={"Out": levels, "OutScale": helper.main_program.global_block().var(many.name)},
            attrs={"quant_axis": axis, "is_test": True, **settings},
        )
        return [
            op("quantize_linear", "Y", **linear, **settings),
            op("quantize_linear", "Y", **linear, only_observer=True),
            op("dequantize_linear", "Y", **linear),
            op("fake_quantize_abs_max", "Out OutScale", X=x, **settings),
            op("fake_quantize_dequantize_abs_max", "Out OutScale?", X=x, **settings),
            op("fake_channel_wise_quantize_dequantize_abs_max", "Out OutScale?", **by_channel),
            levels,
            op("fake_quantize_range_abs_max", "Out OutScale?", **stored),
            op("fake_quantize_moving_average_abs_max", "Out OutScale?", **stored),
            op("fake_quantize_dequantize_moving_average_abs_max", "Out OutScale?", **stored),
            op("fake_dequantize_max_abs", X=x, Scale=one, max_range=7.0),
            op("fake_channel_wise_dequantize_max_abs", X=x, Scales=[many], quant_axis=axis),
            op("moving_average_abs_max_scale", "Out OutScale?", X=x, is_test=True),
            op("relu", X=x, out_threshold=1.5, X0_threshold=2.0, skip_quant=True, bit_length=8),
        ]

    return cases.Case([forward], inputs, (2,), [scales])


class Looping(paddle.nn.Layer):
    """Paddle cannot write a branch under the flag. The trained table model has one."""

    def __init__(self):
        super().__init__()
        self.step = paddle.nn.Linear(3, 3)

    def forward(self, x):
        i = paddle.zeros([], "int64")
        while i < 4:
            x = self.step(x)
            i += 1
        return x, i


@cases.case
def named_control_flow(r):
    return cases.Case([], [torch.randn(r.randint(1, 4), 3)], (0,), model=Looping())


if __name__ == "__main__":
    names = EXPORTABLE + [name for name in cases.CASES if name.startswith("named_")]
    for name, seed in itertools.product(names, range(2)):
        built = cases.build(name, seed)
        cases.write(built, Path(sys.argv[1]) / f"{name}-{seed}")
