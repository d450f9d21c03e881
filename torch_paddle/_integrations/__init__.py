"""Rules for the parts of torch that only Python can extend. Importing this registers them."""

from torch_paddle._ops.library import is_loaded

if is_loaded:
    from torch_paddle._integrations import (  # noqa: F401
        fake,
        import_hook,
        python_state,
        vmap,
        vmap_samplers,
    )
