"""Registers with DTensor once someone imports it. Importing it here would take a second."""

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_DTENSOR, _RULES = "torch.distributed.tensor", "torch_paddle._integrations.dtensor"


class _Finder(importlib.abc.MetaPathFinder):
    """Leaves the finding to the others, and adds our rules to the loading."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != _DTENSOR:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        path = sys.modules["torch.distributed"].__path__
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)))
        assert spec.loader is not None
        execute = spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            execute(module)
            importlib.import_module(_RULES)

        spec.loader.exec_module = execute_then_register  # type: ignore[method-assign]
        return spec


if _DTENSOR in sys.modules:
    importlib.import_module(_RULES)
else:
    sys.meta_path.insert(0, _Finder())
