"""Gives the operators of a .pdmodel the names, operands and attributes that they have in PIR."""

import re
from typing import Any

from torch_paddle._programs.program import MAX_NESTING, Operand, Operation, Variable
from torch_paddle._programs.readers import schema
from torch_paddle._programs.readers.forms import FORMS, Form

# These choose a kernel or a place, or tell how to train, and do not change a result. The scales
# and limits are only read by fused and quantised kernels, whose own flags are refused.
_HINTS = re.compile(
    r"op_(role|role_var|namescope|callstack|device)|with_quant_attr|use_(cudnn|mkldnn|onednn|addto)"
    r"|workspace_size_MB|exhaustive_search|force_(cpu|fp32_output)|place_type|[xy]_data_format"
    r"|Scale_\w+|fuse_(alpha|beta|brelu_threshold)|in_dtype|is_distributed"
    r"|remote_prefetch|trainer_id|slot|epmap|table_names|height_sections|grad_inplace"
    r"|scale_(x|y|out)|(out|[A-Z]\w*\d)_threshold|skip_quant|quantization_type"
    r"|(activation|weight)_bits"
)
_QUANTIZERS = re.compile(r"\w*quantize\w+|moving_average_abs_max_scale")
_FLAGS = re.compile(r"fused?_\w+|use_quantizer|allow_out_of_range")
_NEUTRAL: dict[str, dict[str, object]] = {
    "": {"mkldnn_data_type": "float32", "onednn_data_type": "", "out_dtype": -1},
    "hard_swish": {"threshold": 6, "scale": 6, "offset": 3},
    "matmul": {"alpha": 1, "head_number": 1},
    "mul": {"y_num_col_dims": 1},
    "one_hot": {"dtype": 5},
    "one_hot_v2": {"dtype": 5},
    "relu6": {"threshold": 6},
    "swish": {"beta": 1},
    "uniform_random": {"diag_num": 0, "diag_step": 0, "diag_val": 1},
    "unpool": {"unpooling_type": "max"},
    "unpool3d": {"unpooling_type": "max"},
}
# What an operator means without an attribute that its form needs.
_IMPLIED: dict[str, dict[str, object]] = {"fill_zeros_like": {"value": 0}, "mean": {"dim": []}}
_MAY_GIVE_SCALARS = """all allclose amax amin any argmax argmin det dist dot equal_all
    frobenius_norm gather gather_nd is_empty kthvalue logsumexp matmul matrix_rank matrix_rank_tol
    max mean min mode nanmedian numel p_norm prod slice squeeze strided_slice sum trace"""
_TYPED_VALUES = ["bool_values", "int32_values", "int64_values", "fp32_values", "fp64_values"]

_Slots = dict[str, list[Any]]


def translate(
    name: str, inputs: _Slots, outputs: _Slots, attributes: dict[str, Any], depth: int
) -> list[Operation]:
    """What has no place in PIR stays among the attributes, where it is refused by name."""
    if name not in FORMS:
        return [Operation(f"{name} (.pdmodel)", [*inputs.values()], [*outputs.values()])]
    neutral = _NEUTRAL[""] | _NEUTRAL.get(name, {})
    attributes = {
        key: value
        for key, value in (_IMPLIED.get(name, {}) | attributes).items()
        if not _HINTS.fullmatch(key)
        and not (_FLAGS.fullmatch(key) and not value)
        and not (key in neutral and neutral[key] == value)
    }
    form = _respell(FORMS[name], inputs, outputs, attributes)
    operands = [_take(sources, inputs, attributes) for sources in form.inputs.split()]
    results = [_take(slot, outputs, {}) for slot in form.outputs.split()]
    attributes |= dict.fromkeys(inputs, "a tensor")
    axis = attributes.pop("axis", -1) if form.inputs == "X Y" else -1
    for old, new in (rename.split(":") for rename in form.renames.split()):
        if old in attributes:
            attributes[new] = attributes.pop(old)
    for key in attributes.keys() & {"dtype", "out_dtype"}:
        attributes[key] = schema.DTYPES.get(attributes[key])
    # Reading one of these is refused. A batch norm names its statistics here, without writing them.
    kept = operands if form.name == "batch_norm" and attributes.get("is_test") else []
    written = (v for slot in outputs.values() for v in slot if v not in kept)
    unused = [v for v in written if not getattr(v, "weight", None)]
    operation = Operation(form.name, operands, [*results, *unused], attributes)
    if axis != -1 and all(isinstance(each, Variable) for each in operands):
        return [*_align(operands, axis, depth), operation]
    return [operation]


def takes_one_item(operation: Operation) -> bool:
    """With FLAGS_set_to_1d, which older models need, Paddle 2.6 still gives it one dimension."""
    match operation:
        case Operation("slice", [Variable(shape=shape), *_], _, {"decrease_axis": list(axes)}):
            return len(axes) == len(shape)
    return False


def keep_one_dimension(operation: Operation) -> list[Operation]:
    """Until Paddle had tensors without dimensions, it gave them the shape [1]."""
    match operation:
        case Operation(name, _, [Variable(shape=(1,)) as out, *_]):
            if name in _MAY_GIVE_SCALARS.split():
                operation.outputs[0] = inner = Variable(out.dtype, out.shape, MAX_NESTING + 1)
                return [Operation("flatten", [inner], [out], {"start_axis": 0, "stop_axis": -1})]
    return []


def _respell(form: Form, inputs: _Slots, outputs: _Slots, attributes: dict[str, Any]) -> Form:
    """Handles what the table cannot say."""
    if not _QUANTIZERS.fullmatch(form.name):
        attributes.pop("bit_length", None)
        if form.name not in ("batch_norm", "dropout", "rnn", "rrelu"):
            attributes.pop("is_test", None)
    if attributes.pop("reduce_all", False):
        attributes["axis" if form.name == "logsumexp" else "dim"] = []
    for key in _TYPED_VALUES:
        if values := attributes.pop(key, None):
            attributes["values"] = values
    match form.name:
        case "array_write":
            inputs["Array"] = outputs["Out"]
        case "fake_channel_wise_quantize_abs_max" if attributes.get("is_test"):
            if getattr(outputs["OutScale"][0], "weight", None):
                inputs["Scale"] = outputs.pop("OutScale")
                return Form(form.name, "X Scale")
        case "slice" if getattr(inputs["Input"][0], "is_array", False):
            del attributes["axes"]
            attributes.pop("infer_flags", None)
            if not attributes.pop("decrease_axis", None):
                return form._replace(name="slice_array")
            _, starts, ends = form.inputs.split()
            _take(ends, inputs, attributes)
            return Form("slice_array_dense", f"Input {starts}")
        case "full_with_tensor" | "full_batch_size_like":
            if text := attributes.pop("str_value", ""):
                attributes["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
        case "gather":
            attributes.setdefault("axis", 0)
            attributes.pop("overwrite", None)
        case "allclose" | "isclose":
            attributes |= {k: float(attributes[k]) for k in attributes.keys() & {"rtol", "atol"}}
        case "repeat_interleave" if "RepeatsTensor" in inputs:
            attributes.pop("Repeats", None)
            return Form(f"{form.name}_with_tensor_index", "X RepeatsTensor", renames="dim:axis")
        case "matrix_rank" if "TolTensor" in inputs:
            attributes.pop("tol", None)
            return Form("matrix_rank_tol", "X TolTensor")
        case "set_value" if "ValueTensor" in inputs:
            for key in ("dtype", "shape", "values"):
                attributes.pop(key, None)
            sources = form.inputs.replace("Input", "Input ValueTensor")
            return Form("set_value_with_tensor", sources)
        case "set_value":
            attributes.pop("dtype", None)
        case "softmax" | "transpose":
            attributes.pop("data_format", None)
        case "split":
            if number := attributes.pop("num", 0):
                attributes.pop("sections", None)
                attributes["num"] = number
                return Form("split_with_num", "X AxisTensor|axis", "*Out")
        case "strided_slice":
            attributes.pop("infer_flags", None)
        case "triu" if attributes.pop("lower"):
            return Form("tril")
    return form


def _take(sources: str, slots: _Slots, attributes: dict[str, Any]) -> Operand:
    found = []
    for source in sources.split("|"):
        if given := slots.pop(source.lstrip("*"), None):
            found.append(given if source.startswith("*") or len(given) > 1 else given[0])
        if source in attributes:
            found.append(attributes.pop(source))
    return found[0] if found else None


def _align(operands: list[Variable], axis: int, depth: int) -> list[Operation]:
    """The dimensions of the operand of lower rank start at `axis` of the other's."""
    side = int(len(operands[0].shape) >= len(operands[1].shape))
    narrow, wide = operands[side], operands[1 - side]
    if axis < 0:
        raise ValueError(f"an elementwise operator has the axis {axis}")
    added = len(wide.shape) - len(narrow.shape) - axis
    if added <= 0:
        return []
    operands[side] = Variable(narrow.dtype, narrow.shape + (1,) * added, depth)
    return [Operation("unsqueeze", [narrow, [-1] * added], [operands[side]])]
