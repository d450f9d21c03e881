"""PaddlePaddle's operators as native PyTorch operators."""

from torch_paddle import _vmap, linalg  # noqa: F401
from torch_paddle._random import bernoulli, key, multinomial
from torch_paddle.linalg import matrix_rank, multi_dot

__all__ = ["bernoulli", "key", "linalg", "matrix_rank", "multi_dot", "multinomial"]
