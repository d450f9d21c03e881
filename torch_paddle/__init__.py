"""PaddlePaddle's operators as native PyTorch operators."""

from torch_paddle._random import bernoulli, key, multinomial

__all__ = ["bernoulli", "key", "multinomial"]
