"""Computes once what does not depend on the inputs."""

import operator

import torch
from torch import fx, nn

from torch_paddle import _torch_private
from torch_paddle._optimizing.draft import Draft
from torch_paddle._programs import modules
from torch_paddle._programs.modules import quantization

_OPERATORS = "add eq getitem mul ne neg pow sub truediv"
_METHODS = """abs amax clamp contiguous detach exp flatten index_select permute reshape rsqrt size
    sqrt squeeze sum to transpose unsqueeze"""
# None of these draws random numbers, or ties its result to a device.
_PURE = {
    *(getattr(operator, name) for name in _OPERATORS.split()),
    *_METHODS.split(),
    *(torch.cat, torch.matmul, torch.promote_types, torch.sqrt, torch.stack),
    *(modules.Unrounded, quantization.Dequantize, quantization.Quantize),
}


def fold_constants(draft: Draft) -> None:
    known = draft.constants
    for node in draft.graph.nodes:
        kind = draft.kind(node)
        if kind in (nn.Dropout, nn.Identity):
            draft.bypass(node, node.args[0])
        elif kind and all(each in known for each in node.all_input_nodes):
            args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
            if kind is _torch_private.traceable_assert and args[0]:
                draft.graph.erase_node(node)
            elif kind in _PURE or (kind is getattr and args[1] == "dtype"):
                if node.op == "call_method":
                    function = getattr(type(args[0]), kind)
                else:
                    function = draft.layer(node) if node.op == "call_module" else kind
                known[node] = function(*args, **kwargs)
