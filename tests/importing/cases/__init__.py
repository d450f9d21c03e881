"""Programs with generated attributes and shapes, which together have every supported operator.

Older releases of Paddle save them too, so they need only Paddle, torch and `support.programs`.
"""

from importing.cases import (  # noqa: F401
    algebra,
    arithmetic,
    builds,
    corners,
    decoders,
    detectors,
    functions,
    layers,
    quantized,
    selection,
    signals,
    tensors,
)
from importing.cases.case import CASES, Case, build, case, sizes, write

__all__ = ["CASES", "Case", "build", "case", "sizes", "write"]
