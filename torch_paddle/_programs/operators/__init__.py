"""The translations, by subject. Importing them fills the registry."""

from torch_paddle._programs.operators import (  # noqa: F401
    attention,
    convolution,
    creation,
    detection,
    division,
    elementwise,
    indexing,
    layers,
    manipulation,
    native,
    pooling,
    reduction,
    resampling,
)
