"""PaddlePaddle's operators as native PyTorch operators."""

from torch_paddle import _integrations, linalg, onnx, testing  # noqa: F401
from torch_paddle._compare import (
    equal,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    not_equal,
)
from torch_paddle._library import cmake_prefix_path
from torch_paddle._manipulation import cast, squeeze, stack, unique, unsqueeze
from torch_paddle._porting.replay import replay
from torch_paddle._random import bernoulli, key, multinomial, paddle_generator
from torch_paddle.linalg import matrix_rank, multi_dot

__all__ = [
    "bernoulli",
    "cast",
    "cmake_prefix_path",
    "equal",
    "greater_equal",
    "greater_than",
    "key",
    "less_equal",
    "less_than",
    "linalg",
    "matrix_rank",
    "multi_dot",
    "multinomial",
    "not_equal",
    "onnx",
    "paddle_generator",
    "replay",
    "squeeze",
    "stack",
    "testing",
    "unique",
    "unsqueeze",
]
