"""A valid call of each schema, for the tests that walk the table of operators."""

import torch

from support import fixed_weights
from torch_paddle._ops.table import OPERATORS


def _calls():
    x, words = fixed_weights(4, 4), torch.arange(4)
    keys = torch.stack([words, words + 7], -1)
    bits, history = torch.tensor([[7], [13], [-1], [11]], dtype=torch.int32), keys % 4
    scored = (x, words, 0.7, None, bits)
    normalizers = torch.ops.torch_paddle._log_prob(*scored, True)[0]
    return {
        "kept_mask": (x, 0.5, 3, 0.9, 0.01, bits),
        "kept_mask.Tensor": (x, x[0], words, x[1], None, x > 0),
        "log_prob": (x, words, 0.7, bits | 15, True),
        "log_prob.Tensor": (x, history - 1, x[0, 0] + 0.5),
        "_log_prob": (x, words - 1, 0.7, None, bits | 15, True),
        "_log_prob_backward": (*scored, normalizers, x[0], x[1]),
        "top_logprobs": (x, 2, 0.7, bits),
        "top_logprobs.Tensor": (x, 5, x[0]),
        **dict.fromkeys(["penalize_", "_penalize"], (x, history, 1.5, 0.25, 0.5, keys[0] % 4)),
        **{
            f"{name}.Tensor": (x, history, x[0] + 1, None, x[1] + 0)
            for name in ["penalize_", "_penalize"]
        },
        "sample": (x, 0.5, 3, 0.9, 0.01, "raw", keys, bits),
        "sample.Tensor": (x, x[0], words, x[1], None, "processed", keys),
        "_top_p_draw": (x, x[0], None, True, keys),
        "top_p_sampling": (x, x[0], x[:, :1], words, -1, 2, "non-truncated", True),
        "fold_in": (keys, 3),
        "fold_in.Tensor": (keys, words[:, None]),
        "dropout": (x, 0.5, None, True, "upscale_in_train", keys),
        "dropout.Tensor": (x, x[0, 0] / 2, None, True, "upscale_in_train", keys),
        "_dropout_noise": (x, 0.5),
        "_keyed_dropout.Tensor": (x, keys, x[0, 0] / 2, x[0, 1] + 1),
        "bernoulli.Tensor": (x, x[1, 1] / 2, keys),
        "interpolate.uniform": (x[None, None], None, 1.5, "bicubic"),
        "_keyed_dropout": (x, keys, 0.5, 2.0),
        "batch_norm": (x, x[0] + 0, x[1] + 0, x[2] + 0, x[3] + 0, True, 1.0),
        "interpolate": (x[None, None], [3, 7], None, "bilinear", False, 1),
        "_depthwise_conv2d": (
            x.reshape(1, 16, 1, 1) + 0,
            fixed_weights(16, 3).reshape(16, 1, 1, 3),
            x.flatten() + 0,
            x.flatten() + 1,
            [1, 1],
            [0, 1],
            "hardswish",
        ),
        "multinomial": (x, 3, True, keys),
        "bernoulli": (x, None, keys),
        "key": (5, 6),
        "key.Tensor": (words, words[:, None]),
        "key.Tensor_int": (words, 6),
        "key.int_Tensor": (5, words),
        "paddle_generator": (5,),
        "matrix_rank": (x, 0.01),
        "matrix_rank.Tensor": (x, x[0]),
        "multi_dot": ([x, x + 1, x[:, :2]],),
        "_multi_dot_backward": (x, [x + 1, x + 2], [0, 1]),
        "_multi_dot_order": ([2, 3, 4, 5],),
        "cast": (x, torch.float64),
        **{
            f"{name}{overload}": (x, y)
            for name in ["less_than", "less_equal", "greater_than", "greater_equal"]
            for overload, y in [("", x[0]), (".Scalar", 0.1)]
        },
        **{
            f"{name}{overload}": (words, y)
            for name in ["equal", "not_equal"]
            for overload, y in [("", words[:, None]), (".Scalar", 2)]
        },
        "unsqueeze": (x, [0, 2]),
        "squeeze": (x[None], [0]),
        "stack": ([x, x + 1], 1),
        "unique": (words // 2, True, True, True),
        "multiclass_nms3": (x.sort().values[None], x[None] + 0, None, 0.01, -1, 5),
        "_nms_select": (
            x.sort().values.expand(4, 4, 4),
            x,
            words.clamp(max=2) - words // 3,
            0.01,
            3,
            -1,
        ),
        "_unique_shapes": (words[:0],),
    }


def label(op):
    return op.name().removeprefix("torch_paddle::")


def example(op):
    """Fresh positional arguments for `op`. A sampler's have a key."""
    return _calls()[label(OPERATORS[op].op)]


def without_key(op, args):
    names = [argument.name for argument in op._schema.arguments]
    return args[: next((i for i, n in enumerate(names) if n in ("key", "topp_seed")), None)]


def is_differentiable(op):
    name = op.__name__.partition(".")[0].removeprefix("_keyed_").removesuffix("_unchecked")
    return name in [
        *["dropout", "batch_norm", "interpolate", "multi_dot", "_multi_dot_backward"],
        *["cast", "unsqueeze", "squeeze", "stack", "log_prob", "_log_prob"],
        "_depthwise_conv2d",
    ]


def draws(op):
    return torch.Tag.nondeterministic_seeded in op.tags
