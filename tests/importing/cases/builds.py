"""What a CUDA build of Paddle, or a flag, saves for the usual layers and functions."""

import paddle
import torch
from paddle import _C_ops, nn

from importing.cases.case import Case, case, sizes


@case
def cuda_build(r):
    plain, flagged, compat, shared = (nn.Linear(4, 4) for _ in range(4))
    single = nn.Linear(4, 1)
    calls = [
        lambda x: _C_ops.linear_v2(x, plain.weight, plain.bias, False),
        lambda x: _C_ops.linear_v2(x, single.weight, single.bias, False),
        lambda x: _C_ops.linear_v2(x, flagged.weight.T.contiguous(), flagged.bias, True),
        lambda x: _C_ops.linear_v2(x, compat.weight, compat.bias, True),
        lambda x: _C_ops.linear_v2(x, shared.weight * 2, shared.bias, False),
        lambda x: _C_ops.linear_v2(x[0, 0], shared.weight, shared.bias * 2, False),
        lambda x: _C_ops.linear_v2(x, shared.weight, single.bias, False),
    ]
    for axes in ([], [r.randrange(3)], [-1, 0]):
        keep, correction = r.random() < 0.5, r.choice([0.0, 1.0, 1.5])
        calls += [
            lambda x, o=(axes, keep, correction > 0, correction): _C_ops.var(x, *o),
            lambda x, o=(axes, keep, False, correction): _C_ops.std(x, *o),
            lambda x, a=axes, k=keep: _C_ops.nansum(x.sqrt(), a, None, k),
            lambda x, a=axes, k=keep: paddle.nansum(x.sqrt(), a, keepdim=k),
        ]
    calls.append(lambda x: _C_ops.nansum((x * 9).astype("int32"), [0], None, False))
    layers = [plain, flagged, compat, shared, single]
    return Case(calls, [torch.randn(*sizes(r, 2), 4)], (0, 1), layers)
