"""The order of the rewrites."""

import itertools

import torch
from torch import fx

from torch_paddle._optimizing import constants, fusion, layers, memory
from torch_paddle._optimizing.draft import Draft
from torch_paddle._programs import copying, inputs
from torch_paddle._programs.modules.quantization import Quantize


def is_optimized(model: fx.GraphModule) -> bool:
    return any(isinstance(layer, layers.Guard) for layer in model.children())


def optimize(model: fx.GraphModule) -> fx.GraphModule:
    copying.refuse_patched("jit.optimize_for_inference", model)
    if is_optimized(model):
        return copying.copied(model, {})
    draft = Draft(model)
    constants.fold_constants(draft)
    # Rounding to a level would turn the least change in a sum into a whole step.
    if not any(draft.kind(n) is Quantize and n not in draft.constants for n in draft.graph.nodes):
        fusion.fuse(draft)
    new = memory.reuse_memory(draft)
    _guard(draft, model)
    end = draft.graph.output_node()
    end.args = fx.map_arg(
        end.args, lambda x: draft.call(layers.Result(x not in new), x, before=end, name="result")
    )
    optimized = draft.finish()
    if (spec := inputs.spec_of(model)) is not None:
        inputs.describe(optimized, dict(spec), list(getattr(model, "output_names", [])))
    return optimized


def _guard(draft: Draft, model: fx.GraphModule) -> None:
    tensors = itertools.chain(model.parameters(), model.buffers(), [torch.empty(0)])
    guard = layers.Guard(next(x for x in tensors if x.is_floating_point()).detach())
    start = next(node for node in draft.graph.nodes if node.op != "placeholder")
    for x in draft.graph.find_nodes(op="placeholder"):
        guarded = draft.call(guard, x, before=start, name="guard")
        x.replace_all_uses_with(guarded, lambda user, guarded=guarded: user is not guarded)
