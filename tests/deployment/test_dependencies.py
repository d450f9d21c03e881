"""Imports and includes point one way, between files and between folders."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest
from support import ROOT

# A file may include those of its own layer and of later ones.
LAYERS = [
    "autograd/",
    "ops/(?!core/|include/)",
    "ops/core/",
    "kernels/c(pu|uda)/",
    "kernels/common/",
]


def imports(root):
    """Pairs of a module's path and one that it imports, also inside a function."""
    for path in (root / "torch_paddle").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
                    if target := module_of(root, Path(*name.split("."))):
                        yield path.relative_to(root), target


def module_of(root, name):
    """The file of the module `name`, or of the one that has it as an attribute."""
    for module in [name, name.parent]:
        for path in [Path(f"{module}.py"), module / "__init__.py"]:
            if (root / path).exists():
                return path
    return None


def includes(root):
    for folder in ["autograd", "kernels", "ops"]:
        for path in (root / folder).rglob("*.[ch]*"):
            for name in re.findall(r'#include "(.*)"', path.read_text()):
                places = [root / name, root / "ops/include" / name, path.parent / name]
                yield path.relative_to(root), next(filter(Path.exists, places)).relative_to(root)


def check_one_way(pairs):
    """A pair counts for the two files or folders at which its paths part."""
    graph = collections.defaultdict(set)
    for source, target in pairs:
        for depth, (own, other) in enumerate(zip(source.parts, target.parts, strict=False), 1):
            if own != other:
                graph["/".join(source.parts[:depth])].add("/".join(target.parts[:depth]))
                break
    graphlib.TopologicalSorter(graph).prepare()
    return graph


def test_imports_point_one_way():
    assert "torch_paddle/_ops" in check_one_way(imports(ROOT))["torch_paddle/_replay"]


def test_includes_point_one_way():
    def layer(path):
        return next((i for i, each in enumerate(LAYERS) if re.match(each, str(path))), None)

    pairs = list(includes(ROOT))
    assert "kernels" in check_one_way(pairs)["ops"]
    layered = [pair for pair in pairs if None not in map(layer, pair)]
    assert [(source, target) for source, target in layered if layer(source) > layer(target)] == []


def test_folders_that_import_each_other_are_found(tmp_path):
    files = {
        "a/first.py": "from torch_paddle.b.leaf import name",
        "a/leaf.py": "",
        "b/leaf.py": "",
        "b/second.py": "def later():\n    from torch_paddle.a import leaf",
    }
    for name, text in files.items():
        path = tmp_path / "torch_paddle" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with pytest.raises(graphlib.CycleError, match="torch_paddle/a"):
        check_one_way(imports(tmp_path))
