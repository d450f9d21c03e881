"""Rules for the parts of torch that only Python can extend. Importing this registers them."""

from torch_paddle._integrations import dtensor_hook, fake, vmap, vmap_samplers  # noqa: F401
