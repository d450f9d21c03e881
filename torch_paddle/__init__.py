"""PaddlePaddle's operators as native PyTorch operators."""

from torch_paddle._command import arguments as _arguments  # noqa: F401

# isort: split
from torch_paddle import (
    _integrations,  # noqa: F401
    distributions,
    jit,
    linalg,
    nn,
    onnx,
    testing,
    transformers,
)
from torch_paddle._checkpoints.reader import load
from torch_paddle._checkpoints.state_dict import load_state_dict
from torch_paddle._integrations import torchscript as _torchscript
from torch_paddle._ops.compare import (
    equal,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    not_equal,
)
from torch_paddle._ops.keys import fold_in, key
from torch_paddle._ops.library import cmake_prefix_path
from torch_paddle._ops.logits import kept_mask, sample, top_p_sampling
from torch_paddle._ops.manipulation import cast, squeeze, stack, unique, unsqueeze
from torch_paddle._ops.scores import log_prob, penalize_, top_logprobs
from torch_paddle._ops.vision import multiclass_nms3
from torch_paddle._ops.weights import bernoulli, multinomial
from torch_paddle._random import paddle_generator
from torch_paddle._replay.blocks import pause_replay, replay
from torch_paddle.linalg import matrix_rank, multi_dot

__version__ = "0.3.0"

__all__ = [
    "bernoulli",
    "cast",
    "cmake_prefix_path",
    "distributions",
    "equal",
    "fold_in",
    "greater_equal",
    "greater_than",
    "jit",
    "kept_mask",
    "key",
    "less_equal",
    "less_than",
    "linalg",
    "load",
    "load_state_dict",
    "log_prob",
    "matrix_rank",
    "multi_dot",
    "multiclass_nms3",
    "multinomial",
    "nn",
    "not_equal",
    "onnx",
    "paddle_generator",
    "pause_replay",
    "penalize_",
    "replay",
    "sample",
    "squeeze",
    "stack",
    "testing",
    "top_logprobs",
    "top_p_sampling",
    "transformers",
    "unique",
    "unsqueeze",
]

_torchscript.explain_refusal(globals() | vars(nn.functional))
