"""Every private name of torch that the package uses.

Each is looked up on first use. If a torch lacks one, only the feature that needs it fails, and says
why. tests/deployment/test_torch_private.py tries each, and keeps them out of the other modules.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

if TYPE_CHECKING:
    OpOverload: TypeAlias = torch._ops.OpOverload[..., Any]
else:
    OpOverload = Any

_VMAP = "a sampler under vmap"
_LOADERS = "a DataLoader under replay"
_ONNX = "export to ONNX"
_OPTIMIZING = "optimize_for_inference"

# Where each is, and what needs it. They are attributes of this module.
NAMES = {
    "VmapInterpreter": ("torch._functorch.pyfunctorch:VmapInterpreter", _VMAP),
    "peek_interpreter_stack": ("torch:_C._functorch.peek_interpreter_stack", _VMAP),
    "unwrap_batched": ("torch:_C._functorch._unwrap_batched", _VMAP),
    "add_batch_dim": ("torch:_C._functorch._add_batch_dim", _VMAP),
    "ExcludeDispatchKeyGuard": ("torch:_C._ExcludeDispatchKeyGuard", _VMAP),
    "traceable_assert": ("torch:_assert", "jit.load"),
    "standard_gamma": ("torch:_standard_gamma", "an imported standard_gamma"),
    "preserved_attributes": ("torch.fx.graph_module:_USER_PRESERVED_ATTRIBUTES_KEY", "jit.load"),
    "check": ("torch:_check", "unique in a graph"),
    "dtensor_handlers": (
        "torch.distributed.tensor:DTensor._op_dispatcher._custom_op_handlers",
        "an operator on a DTensor",
    ),
    "TorchDispatchMode": ("torch.utils._python_dispatch:TorchDispatchMode", "replay"),
    "top_saved_tensors_hooks": (
        "torch:_C._autograd._top_saved_tensors_default_hooks",
        "activation checkpointing under replay",
    ),
    "safe_softmax": ("torch:ops.aten._safe_softmax", "attention's dropout under replay"),
    "OptimizedModule": ("torch._dynamo.eval_frame:OptimizedModule", "a compiled module's weights"),
    "WeightNorm": ("torch.nn.utils.parametrizations:_WeightNorm", "a parametrized weight"),
    "shape_settings": ("torch.fx.experimental._config:", "jit.export"),
    "detect_fake_mode": ("torch._guards:detect_fake_mode", "jit.export"),
    "pack_convolution": ("torch:ops.mkldnn._reorder_convolution_weight.default", _OPTIMIZING),
    "convolve": ("torch:ops.mkldnn._convolution_pointwise.default", _OPTIMIZING),
    "to_copy": ("torch:ops.aten._to_copy.default", _ONNX),
    "upsample_bilinear2d_aa": ("torch:ops.aten._upsample_bilinear2d_aa.default", _ONNX),
    "upsample_bicubic2d_aa": ("torch:ops.aten._upsample_bicubic2d_aa.default", _ONNX),
}

COMPILER = "torch._dynamo"
# The attribute by which a state_dict() of torch can be told from any other mapping.
STATE_DICT_MARK = "_metadata"

# Before 2.14.1, this module tells random operators by a list of names, and not by their tag.
COMPILE_UTILS = "torch._functorch.compile_utils"
if torch.__version__ < "2.14.1":
    NAMES["random_operators"] = (f"{COMPILE_UTILS}:rand_ops", "a compiled sampler")

# These are tagged as random, but draw nothing.
FALSELY_RANDOM = {"aten::_fused_sdp_choice", "aten::_nested_tensor_softmax_with_shape"}
# A DataLoader opens a profiler range for each batch, and gives no other sign of it.
PROFILER_RANGE = "profiler::_record_function_enter_new"


def _missing(name: str, feature: str) -> NotImplementedError:
    return NotImplementedError(
        f"torch_paddle: {feature} needs torch's private {name}, which torch {torch.__version__} "
        "lacks"
    )


def __getattr__(name: str) -> Any:  # noqa: ANN401
    if name not in NAMES:
        raise AttributeError(name)
    return _resolve(name)


@functools.cache
def _resolve(name: str) -> object:
    path, feature = NAMES[name]
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise _missing(path.replace(":", "."), feature) from error


def _convert_through(module: torch.nn.Module, filter_: Any, fn: Any, recurse: bool = True) -> Any:  # noqa: ANN401
    return type(module)._apply(module, functools.partial(filter_, fn), recurse)  # type: ignore[no-untyped-call]


def filter_conversions(module: torch.nn.Module, filter_: Callable[..., torch.Tensor]) -> None:
    """Has ``.to()`` and its kin call ``filter_(convert, tensor)``. Pickles name the above."""
    vars(module)["_apply"] = functools.partial(_convert_through, module, filter_)


def _attribute(name: str, feature: str) -> Callable[[Any], Any]:
    def read(owner: object) -> object:
        if not hasattr(owner, name):
            raise _missing(f"{type(owner).__name__}.{name}", feature)
        return getattr(owner, name)

    return read


# Each of these reads one private attribute of its argument.
schema = _attribute("_schema", "an operator under vmap, DTensor, replay or ONNX")
call_kernel = _attribute("_op_dk", "multi_dot or stack on a DTensor")
is_view = _attribute("_is_view", "out=")
generator_address = _attribute("_cdata", "a generator under replay")
materialize_bias = _attribute("_materialize", "a CausalBias under replay")
worker_count = _attribute("_num_workers", _LOADERS)
workers = _attribute("_workers", _LOADERS)
guards_code = _attribute("_guards_code", "a .pt2 file from jit.export")
parameter_table = _attribute("_parameters", "assert_model_parity")
buffer_table = _attribute("_buffers", "assert_model_parity")
version = _attribute("_version", f"Categorical or {_OPTIMIZING}")
forward_hooks = _attribute("_forward_hooks", _OPTIMIZING)
forward_pre_hooks = _attribute("_forward_pre_hooks", _OPTIMIZING)
