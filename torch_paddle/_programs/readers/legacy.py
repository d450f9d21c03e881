"""Gives the operators of a .pdmodel the names, operands and attributes that they have in PIR."""

import re
from typing import Any, NamedTuple

from torch_paddle._programs.program import MAX_NESTING, Operand, Operation, Variable
from torch_paddle._programs.readers import schema


class Form(NamedTuple):
    """How to spell one operator in PIR.

    Attributes:
        inputs: For each operand, its sources between bars, of which the first that is given counts.
            A capital starts a slot, a star a slot that is a list, and anything else an attribute.
        outputs: The slots of the results.
        renames: As ``old:new``.
    """

    name: str
    inputs: str = "X"
    outputs: str = "Out"
    renames: str = ""


_ALIKE = """abs assign bernoulli bitwise_not ceil cos cumsum elu erf exp floor gelu log log_softmax
    logical_not reciprocal relu relu6 rsqrt sigmoid sign silu sin softmax softplus sqrt square swish
    tanh"""
_ALIKE_OF_TWO = """bitwise_and bitwise_or bitwise_xor bmm equal greater_equal greater_than
    less_equal less_than logical_and logical_or logical_xor not_equal"""
_ELEMENTWISE = {
    "add": "add",
    "div": "divide",
    "floordiv": "floor_divide",
    "max": "maximum",
    "min": "minimum",
    "mod": "remainder",
    "mul": "multiply",
    "pow": "elementwise_pow",
    "sub": "subtract",
}
_BOUNDS = "StartsTensor|*StartsTensorList|starts EndsTensor|*EndsTensorList|ends"
_STEPS = "*StepsTensorList|steps"
_NMS = "Out Index NmsRoisNum"

FORMS = {
    **{name: Form(name) for name in _ALIKE.split()},
    **{name: Form(name, "X Y") for name in _ALIKE_OF_TWO.split()},
    **{f"elementwise_{old}": Form(new, "X Y") for old, new in _ELEMENTWISE.items()},
    **{
        f"reduce_{name}": Form(name, "X dim", renames="keep_dim:keepdim")
        for name in ("max", "mean", "min", "prod")
    },
    **{
        f"reduce_{name}": Form(name, renames="keep_dim:keepdim dim:axis") for name in ("all", "any")
    },
    **{
        f"{mode}_interp_v2": Form(
            f"{mode}_interp", "X OutSize *SizeTensor Scale", renames="data_layout:data_format"
        )
        for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    **{name: Form(name, "Input Filter", "Output") for name in ("conv2d", "depthwise_conv2d")},
    **{
        name: Form(name, "Input Filter output_size", "Output")
        for name in ("conv2d_transpose", "depthwise_conv2d_transpose")
    },
    "arg_max": Form("argmax", "X axis"),
    "arg_min": Form("argmin", "X axis"),
    "argsort": Form("argsort", outputs="Out Indices"),
    "assign_value": Form("assign_value", ""),
    "batch_norm": Form("batch_norm", "X Mean Variance Scale Bias", "Y", "data_layout:data_format"),
    "brelu": Form("hardtanh"),
    "broadcast_tensors": Form("broadcast_tensors", "*X", "*Out"),
    "cast": Form("cast", renames="out_dtype:dtype"),
    "clip": Form("clip", "X Min|min Max|max"),
    "concat": Form("concat", "*X AxisTensor|axis"),
    "cumsum": Form("cumsum", "X axis"),
    "dropout": Form("dropout", "X Seed dropout_prob", renames="dropout_implementation:mode"),
    "expand_as_v2": Form("expand_as", "X Y"),
    "expand_v2": Form("expand", "X Shape|*expand_shapes_tensor|shape"),
    "fill_any_like": Form("full_like", "X value"),
    "fill_constant": Form(
        "full_with_tensor", "ValueTensor|value ShapeTensor|*ShapeTensorList|shape"
    ),
    "fill_constant_batch_size_like": Form("full_batch_size_like", "Input"),
    "flash_attn": Form("flash_attn", "q k v fixed_seed_offset attn_mask", "out softmax"),
    "flatten_contiguous_range": Form("flatten"),
    "flip": Form("flip"),
    "fused_softmax_mask_upper_triangle": Form("fused_softmax_mask_upper_triangle"),
    "gather": Form("gather", "X Index Axis|axis"),
    "gather_nd": Form("gather_nd", "X Index"),
    "grid_sampler": Form("grid_sample", "X Grid", "Output"),
    "group_norm": Form("group_norm", "X Scale Bias", "Y", "data_layout:data_format"),
    "hard_sigmoid": Form("hardsigmoid"),
    "hard_swish": Form("hardswish"),
    "index_put": Form("index_put", "x *indices value", "out"),
    "index_select": Form("index_select", "X Index", renames="dim:axis"),
    "instance_norm": Form("instance_norm", "X Scale Bias", "Y"),
    "isnan_v2": Form("isnan"),
    "layer_norm": Form("layer_norm", "X Scale Bias", "Y"),
    "leaky_relu": Form("leaky_relu", renames="alpha:negative_slope"),
    "lookup_table_v2": Form("embedding", "Ids W", renames="is_sparse:sparse"),
    "matmul": Form("matmul", "X Y", renames="transpose_X:transpose_x transpose_Y:transpose_y"),
    "matmul_v2": Form("matmul", "X Y", renames="trans_x:transpose_x trans_y:transpose_y"),
    "matrix_rank": Form("matrix_rank"),
    "max_pool2d_with_index": Form("max_pool2d_with_index", "X", "Out Mask", "ksize:kernel_size"),
    "memory_efficient_attention": Form(
        "memory_efficient_attention",
        "query key value bias cu_seqlens_q cu_seqlens_k causal_diagonal seqlen_k",
        "output",
    ),
    "meshgrid": Form("meshgrid", "*X", "*Out"),
    "mish": Form("mish", renames="threshold:lambda"),
    "multi_dot": Form("multi_dot", "*X"),
    "multiclass_nms3": Form("multiclass_nms3", "BBoxes Scores RoisNum", _NMS),
    "multinomial": Form("multinomial", "X num_samples"),
    "one_hot_v2": Form("one_hot", "X depth_tensor|depth"),
    "p_norm": Form("p_norm"),
    "pad": Form("pad", "X pad_value"),
    "pad3d": Form("pad3d", "X Paddings|paddings", renames="value:pad_value"),
    "pixel_shuffle": Form("pixel_shuffle"),
    "pool2d": Form("pool2d", "X ksize"),
    "pow": Form("pow", renames="factor:y"),
    "prelu": Form("prelu", "X Alpha"),
    "prior_box": Form("prior_box", "Input Image", "Boxes Variances"),
    "range": Form("arange", "Start End Step"),
    "reduce_sum": Form("sum", "X dim", renames="keep_dim:keepdim out_dtype:dtype"),
    "reshape2": Form("reshape", "X *ShapeTensor|Shape|shape"),
    "rnn": Form("rnn", "Input *PreState *WeightList SequenceLength -", "Out - *State"),
    "roll": Form("roll", "X ShiftsTensor|shifts"),
    "scale": Form("scale", "X ScaleTensor|scale"),
    "set_value": Form("set_value", f"Input {_BOUNDS} {_STEPS}"),
    "shape": Form("shape", "Input"),
    "share_data": Form("share_data"),
    "size": Form("numel", "Input"),
    "slice": Form("slice", f"Input {_BOUNDS}"),
    "split": Form("split", "X *SectionsTensorList|sections AxisTensor|axis", "*Out"),
    "squeeze2": Form("squeeze", "X axes"),
    "stack": Form("stack", "*X", "Y"),
    "strided_slice": Form(
        "strided_slice", f"Input {_BOUNDS} StridesTensor|*StridesTensorList|strides"
    ),
    "sum": Form("add_n", "*X"),
    "take_along_axis": Form("take_along_axis", "Input Index", "Result", "Axis:axis"),
    "tile": Form("tile", "X RepeatTimes|*repeat_times_tensor|repeat_times"),
    "top_k_v2": Form("topk", "X K|k", "Out Indices"),
    "top_p_sampling": Form("top_p_sampling", "x ps threshold topp_seed", "out ids"),
    "transpose2": Form("transpose", renames="axis:perm"),
    "tril_triu": Form("triu"),
    "unbind": Form("unbind", outputs="*Out"),
    "unique": Form("unique", outputs="Out Indices Index Counts"),
    "unsqueeze2": Form("unsqueeze", "X *AxesTensorList|AxesTensor|axes"),
    "where": Form("where", "Condition X Y"),
    "yolo_box": Form("yolo_box", "X ImgSize", "Boxes Scores"),
}

# These choose a kernel or a place, or tell how to train, and do not change a result. The scales
# and limits are only read by fused and quantised kernels, whose own flags are refused.
_HINTS = re.compile(
    r"op_(role|role_var|namescope|callstack|device)|with_quant_attr|use_(cudnn|mkldnn|onednn|addto)"
    r"|workspace_size_MB|exhaustive_search|force_(cpu|fp32_output)|place_type|[xy]_data_format"
    r"|Scale_\w+|fuse_(alpha|beta|brelu_threshold)|in_dtype|overwrite|is_distributed"
    r"|remote_prefetch|trainer_id|slot|epmap|table_names|height_sections|use_stack"
)
_FLAGS = re.compile(r"fused?_\w+|use_quantizer|allow_out_of_range")
_NEUTRAL: dict[str, dict[str, object]] = {
    "": {"mkldnn_data_type": "float32", "onednn_data_type": "", "out_dtype": -1},
    "hard_swish": {"threshold": 6, "scale": 6, "offset": 3},
    "matmul": {"alpha": 1, "head_number": 1},
    "one_hot_v2": {"dtype": 5},
    "relu6": {"threshold": 6},
    "swish": {"beta": 1},
}
_MAY_GIVE_SCALARS = """all any argmax argmin gather gather_nd matmul matrix_rank matrix_rank_tol max
    mean min numel p_norm prod slice squeeze strided_slice sum"""
_TYPED_VALUES = ["bool_values", "int32_values", "int64_values", "fp32_values", "fp64_values"]

_Slots = dict[str, list[Any]]


def translate(
    name: str, inputs: _Slots, outputs: _Slots, attributes: dict[str, Any], depth: int
) -> list[Operation]:
    """What has no place in PIR stays among the attributes, where it is refused by name."""
    if name not in FORMS:
        return [Operation(f"{name} (.pdmodel)", [], [*outputs.values()])]
    neutral = _NEUTRAL[""] | _NEUTRAL.get(name, {})
    attributes = {
        key: value
        for key, value in attributes.items()
        if not _HINTS.fullmatch(key)
        and not (_FLAGS.fullmatch(key) and not value)
        and not (key in neutral and neutral[key] == value)
    }
    form = _respell(FORMS[name], inputs, attributes)
    operands = [_take(sources, inputs, attributes) for sources in form.inputs.split()]
    results = [_take(slot, outputs, {}) for slot in form.outputs.split()]
    attributes |= dict.fromkeys(inputs, "a tensor")
    for old, new in (rename.split(":") for rename in form.renames.split()):
        if old in attributes:
            attributes[new] = attributes.pop(old)
    if "dtype" in attributes:
        attributes["dtype"] = schema.DTYPES.get(attributes["dtype"])
    # Reading one of these is refused. A batch norm names its statistics here, without writing them.
    unused = [v for slot in outputs.values() for v in slot if not getattr(v, "weight", None)]
    operation = Operation(form.name, operands, [*results, *unused], attributes)
    axis = attributes.pop("axis", -1) if form.inputs == "X Y" else -1
    if axis != -1 and all(isinstance(each, Variable) for each in operands):
        return [*_align(operands, axis, depth), operation]
    return [operation]


def keep_one_dimension(operation: Operation) -> list[Operation]:
    """Until Paddle had tensors without dimensions, it gave them the shape [1]."""
    match operation:
        case Operation(name, _, [Variable(shape=(1,)) as out, *_]):
            if name in _MAY_GIVE_SCALARS.split():
                operation.outputs[0] = inner = Variable(out.dtype, out.shape, MAX_NESTING + 1)
                return [Operation("flatten", [inner], [out], {"start_axis": 0, "stop_axis": -1})]
    return []


def _respell(form: Form, inputs: _Slots, attributes: dict[str, Any]) -> Form:
    """Handles what the table cannot say."""
    if form.name not in ("batch_norm", "dropout", "rnn"):
        attributes.pop("is_test", None)
    if attributes.pop("reduce_all", False):
        attributes["dim"] = []
    for key in _TYPED_VALUES:
        if values := attributes.pop(key, None):
            attributes["values"] = values
    match form.name:
        case "full_with_tensor" | "full_batch_size_like":
            if text := attributes.pop("str_value", ""):
                attributes["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
        case "gather":
            attributes.setdefault("axis", 0)
        case "matrix_rank" if "TolTensor" in inputs:
            attributes.pop("tol", None)
            return Form("matrix_rank_tol", "X TolTensor")
        case "set_value" if "ValueTensor" in inputs:
            for key in ("dtype", "shape", "values"):
                attributes.pop(key, None)
            return Form("set_value_with_tensor", f"Input ValueTensor {_BOUNDS} {_STEPS}")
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
