"""Compares torch code with its Paddle twin."""

from torch_paddle._porting.model_parity import assert_model_parity
from torch_paddle._porting.parity import assert_parity

__all__ = ["assert_model_parity", "assert_parity"]
