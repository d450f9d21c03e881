"""Makes Python names of a file's text. No other name from a file reaches generated code."""

import builtins
import collections
import keyword
import re
from collections.abc import Collection

from torch import Tensor, fx, nn

_MAX_DEPTH, _MAX_LENGTH = 32, 100
# Generated code relies on these.
_RESERVED = {"self", "torch", "slice", "getattr", "Ellipsis", "inf", "nan", "device"}
# What ends a layer's first tensor: conv.weight, conv2d_0.w_0, conv1_weights, rnn.0.cell.weight_ih.
_LEAF = re.compile(
    r"(^|\.)((\d+\.)?cell\w*\.)?(_?weight(_ih\w*)?|scale|_mean|w_\d+)$|_(weights|scale)$"
)


def _word(text: str) -> str:
    word = re.sub(r"^_+", "_", re.sub(r"\W", "_", text[:_MAX_LENGTH], flags=re.ASCII)) or "_"
    return f"{word}_" if keyword.iskeyword(word) else word


def layer_name(weight_name: str) -> str:
    return _LEAF.sub("", weight_name[: _MAX_DEPTH * _MAX_LENGTH])


def node_name(name: str) -> str:
    word = _word(name[-_MAX_LENGTH:])
    return f"{word}_" if word in _RESERVED else word


def add_inputs(graph: fx.Graph, names: list[str]) -> list[fx.Node]:
    """An input keeps its name where Python allows, so that it can be passed by keyword."""
    words = [_word(name) for name in names]
    taken = set(_RESERVED)
    for index, word in enumerate(words):
        while word in taken or word[0].isdigit():
            word = f"input_{index}_{word}"
        taken.add(word)
        words[index] = word
    return [
        graph.create_node("placeholder", word, name=input_node_name(word, taken), type_expr=Tensor)
        for word in words
    ]


def input_node_name(word: str, words: Collection[str]) -> str:
    """fx would number a name such as `input` itself, and could hide another input by it."""
    name = word
    while name in vars(builtins) or (name != word and name in words):
        name += "_tensor"
    return name


def would_collide(words: list[str]) -> bool:
    """Whether fx's own names for these inputs would hide one of them."""
    graph = fx.Graph()
    names, taken = [graph.placeholder(word).name for word in words], set(words)
    return any(name != word and name in taken for name, word in zip(names, words, strict=True))


class Tree:
    """A module whose members have the wanted paths, or the nearest that are free."""

    def __init__(self) -> None:
        # It has every attribute that the finished module will need for itself.
        self.root = fx.GraphModule(nn.Module(), fx.Graph())
        vars(self.root).update(input_spec={}, output_names=[])
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, wanted: str, member: nn.Module | Tensor) -> str:
        # Unpickling names a node after its member, and this one would hide the module.
        wanted = "self_" if wanted == "self" else wanted
        *parents, leaf = map(_word, wanted.split(".", _MAX_DEPTH))
        owner: nn.Module = self.root
        for index, word in enumerate(parents):
            while hasattr(owner, word) and not isinstance(getattr(owner, word), nn.Module):
                word += "_"
            if not hasattr(owner, word):
                owner.add_module(word, nn.Module())
            parents[index], owner = word, getattr(owner, word)
        word, path = leaf, ".".join([*parents, leaf])
        while hasattr(owner, word):
            self._counts[path] += 1
            word = f"{leaf}_{self._counts[path]}"
        if isinstance(member, nn.Module | nn.Parameter):
            setattr(owner, word, member)
        else:
            owner.register_buffer(word, member)
        return ".".join([*parents, word])
