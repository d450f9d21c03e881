"""How a .pdmodel spells each operator."""

from typing import NamedTuple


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


_ALIKE = """abs acos acosh angle as_complex as_real asin asinh assign atan atanh bernoulli
    bitwise_not ceil celu channel_shuffle cholesky conj cos cosh cumprod digamma eigvals elu erf
    erfinv exp expm1 flip floor frame fused_softmax_mask_upper_triangle gelu gumbel_softmax imag
    is_empty lgamma log log10 log1p log2 log_softmax logcumsumexp logical_not logit logsigmoid
    logsumexp matrix_power matrix_rank maxout overlap_add p_norm pixel_shuffle pixel_unshuffle
    poisson real reciprocal relu relu6 renorm round rrelu rsqrt selu shard_index share_data sigmoid
    sign silu sin sinh softmax softplus softsign sqrt square stanh swish tan tanh tanh_shrink
    temporal_shift thresholded_relu trunc fft_c2c fft_c2r fft_r2c"""
_ALIKE_OF_TWO = """bitwise_and bitwise_or bitwise_xor bmm cholesky_solve complex dist dot equal
    equal_all fill_diagonal_tensor greater_equal greater_than kron less_equal less_than logical_and
    logical_or logical_xor not_equal solve triangular_solve"""
# Those that came with Paddle 2.5 and later have slots in lower case.
_LOWER = "gammaln i0 i0e i1 i1e polygamma standard_gamma std var"
_LOWER_OF_TWO = """bitwise_left_shift bitwise_right_shift copysign gammaincc nextafter swiglu
    trunc_divide"""
_ELEMENTWISE = {
    "add": "add",
    "div": "divide",
    "floordiv": "floor_divide",
    "fmax": "fmax",
    "fmin": "fmin",
    "heaviside": "heaviside",
    "max": "maximum",
    "min": "minimum",
    "mod": "remainder",
    "mul": "multiply",
    "pow": "elementwise_pow",
    "sub": "subtract",
}
_BOUNDS = "StartsTensor|*StartsTensorList|starts EndsTensor|*EndsTensorList|ends"
_STEPS = "*StepsTensorList|steps"
_SHAPE = "ShapeTensor|*ShapeTensorList|shape"
_ADDED_PRODUCTS = ("addmm", "baddbmm")
_EIGEN = "Eigenvalues Eigenvectors"
_QUANTIZERS = "quantize", "quantize_dequantize"

FORMS = {
    **{name: Form(name) for name in _ALIKE.split()},
    **{name: Form(name, "X Y") for name in _ALIKE_OF_TWO.split()},
    **{f"elementwise_{old}": Form(new, "X Y") for old, new in _ELEMENTWISE.items()},
    **{
        f"reduce_{name}": Form(name, "X dim", renames="keep_dim:keepdim")
        for name in ("max", "mean", "min", "prod")
    },
    **{
        f"reduce_{name}": Form(name, renames="keep_dim:keepdim dim:axis")
        for name in ("all", "amax", "amin", "any")
    },
    **{
        f"{mode}_interp_v2": Form(
            f"{mode}_interp", "X OutSize *SizeTensor Scale", renames="data_layout:data_format"
        )
        for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    **{
        name: Form(name, "Input Filter", "Output")
        for name in ("conv2d", "conv3d", "depthwise_conv2d")
    },
    **{
        name: Form(name, "Input Filter output_size", "Output")
        for name in ("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
    },
    **{name: Form(name, "x", "out") for name in _LOWER.split()},
    **{name: Form(name, "x y", "out") for name in _LOWER_OF_TWO.split()},
    **{name: Form(name, "x", "out indices") for name in ("cummax", "cummin")},
    **{name: Form(name, "Input") for name in ("diag_embed", "diagonal", "trace")},
    **{name: Form(name, "Input Other Rtol|rtol Atol|atol") for name in ("allclose", "isclose")},
    **{name: Form(name, "", "out") for name in ("tril_indices", "triu_indices")},
    **{name: Form(name, "X ksize") for name in ("pool2d", "pool3d")},
    **{name: Form(name, outputs="Y") for name in ("fold", "unfold")},
    **{name: Form(name, outputs="Out Indices") for name in ("kthvalue", "mode")},
    **{name: Form(name, outputs=_EIGEN) for name in ("eig", "eigh")},
    **{f"{name}_v2": Form(name) for name in ("diag", "isfinite", "isinf", "isnan")},
    **{
        name: Form(name, "X", "Out Mask", "ksize:kernel_size")
        for name in ("max_pool2d_with_index", "max_pool3d_with_index")
    },
    **{name: Form(name, "Input X Y", renames="Alpha:alpha Beta:beta") for name in _ADDED_PRODUCTS},
    **{f"fractional_max_pool{n}d": Form(f"fractional_max_pool{n}d", "x", "out mask") for n in "23"},
    "affine_grid": Form("affine_grid", "Theta OutputShape|output_shape", "Output"),
    "arg_max": Form("argmax", "X axis"),
    "arg_min": Form("argmin", "X axis"),
    "argsort": Form("argsort", outputs="Out Indices"),
    "assign_value": Form("assign_value", ""),
    "atan2": Form("atan2", "X1 X2"),
    "batch_norm": Form("batch_norm", "X Mean Variance Scale Bias", "Y", "data_layout:data_format"),
    "bilinear_tensor_product": Form("bilinear", "X Y Weight Bias"),
    "bincount": Form("bincount", "X Weights minlength"),
    "binomial": Form("binomial", "count prob", "out"),
    "brelu": Form("hardtanh"),
    "broadcast_tensors": Form("broadcast_tensors", "*X", "*Out"),
    "cast": Form("cast", renames="out_dtype:dtype"),
    "clip": Form("clip", "X Min|min Max|max"),
    "concat": Form("concat", "*X AxisTensor|axis"),
    "crop_tensor": Form("crop", "X Shape|*ShapeTensor|shape Offsets|*OffsetsTensor|offsets"),
    "cross": Form("cross", "X Y", renames="dim:axis"),
    "cumsum": Form("cumsum", "X axis"),
    "determinant": Form("det", "Input"),
    "dropout": Form("dropout", "X Seed dropout_prob", renames="dropout_implementation:mode"),
    "eigvalsh": Form("eigvalsh", outputs=_EIGEN, renames="UPLO:uplo"),
    "einsum": Form("einsum", "*Operands"),
    "empty": Form("empty", _SHAPE),
    "expand_as_v2": Form("expand_as", "X Y"),
    "expand_v2": Form("expand", "X Shape|*expand_shapes_tensor|shape"),
    "exponential": Form("exponential", renames="lambda:lam"),
    "eye": Form("eye", "num_rows num_columns"),
    "fill_any_like": Form("full_like", "X value"),
    "fill_constant": Form("full_with_tensor", f"ValueTensor|value {_SHAPE}"),
    "fill_constant_batch_size_like": Form("full_batch_size_like", "Input"),
    "flash_attn": Form("flash_attn", "q k v fixed_seed_offset attn_mask", "out softmax"),
    "flatten_contiguous_range": Form("flatten"),
    "frobenius_norm": Form("frobenius_norm", "X dim"),
    "gather": Form("gather", "X Index Axis|axis"),
    "gather_nd": Form("gather_nd", "X Index"),
    "gaussian_random": Form("gaussian", _SHAPE),
    "grid_sampler": Form("grid_sample", "X Grid", "Output"),
    "group_norm": Form("group_norm", "X Scale Bias", "Y", "data_layout:data_format"),
    "hard_shrink": Form("hardshrink"),
    "hard_sigmoid": Form("hardsigmoid"),
    "hard_swish": Form("hardswish"),
    "histogram": Form("histogram", "X Weight"),
    "index_add": Form("index_add", "X Index AddValue"),
    "index_put": Form("index_put", "x *indices value", "out"),
    "index_sample": Form("index_sample", "X Index"),
    "index_select": Form("index_select", "X Index", renames="dim:axis"),
    "instance_norm": Form("instance_norm", "X Scale Bias", "Y"),
    "inverse": Form("inverse", "Input", "Output"),
    "label_smooth": Form("label_smooth", "X PriorDist"),
    "layer_norm": Form("layer_norm", "X Scale Bias", "Y"),
    "leaky_relu": Form("leaky_relu", renames="alpha:negative_slope"),
    "lerp": Form("lerp", "X Y Weight"),
    "linspace": Form("linspace", "Start Stop Num"),
    "logspace": Form("logspace", "Start Stop Num Base"),
    "lookup_table_v2": Form("embedding", "Ids W", renames="is_sparse:sparse"),
    "lp_pool2d": Form("lp_pool2d", "x", "out"),
    "lstsq": Form("lstsq", "X Y rcond", "Solution Residuals Rank SingularValues"),
    "lu": Form("lu", "X", "Out Pivots Infos", "pivots:pivot"),
    "lu_solve": Form("lu_solve", "b lu pivots", "out"),
    "lu_unpack": Form("lu_unpack", "X Pivots", "Pmat L U"),
    "masked_fill": Form("masked_fill", "x mask value", "out"),
    "masked_select": Form("masked_select", "X Mask", "Y"),
    "matmul": Form("matmul", "X Y", renames="transpose_X:transpose_x transpose_Y:transpose_y"),
    "matmul_v2": Form("matmul", "X Y", renames="trans_x:transpose_x trans_y:transpose_y"),
    "matrix_rank_atol_rtol": Form("matrix_rank_atol_rtol", "x atol rtol", "out"),
    "median": Form("median", "x", "out medians"),
    "memcpy": Form("memcpy"),
    "memory_efficient_attention": Form(
        "memory_efficient_attention",
        "query key value bias cu_seqlens_q cu_seqlens_k causal_diagonal seqlen_k",
        "output",
    ),
    "meshgrid": Form("meshgrid", "*X", "*Out"),
    "mish": Form("mish", renames="threshold:lambda"),
    "multi_dot": Form("multi_dot", "*X"),
    "multinomial": Form("multinomial", "X num_samples"),
    "multiplex": Form("multiplex", "*X Ids"),
    "mv": Form("mv", "X Vec"),
    "nanmedian": Form("nanmedian", outputs="Out MedianIndex"),
    "nansum": Form("nansum", "x", "out"),
    "one_hot_v2": Form("one_hot", "X depth_tensor|depth"),
    "pad": Form("pad", "X pad_value"),
    "pad3d": Form("pad3d", "X Paddings|paddings", renames="value:pad_value"),
    "pow": Form("pow", renames="factor:y"),
    "prelu": Form("prelu", "X Alpha"),
    "put_along_axis": Form(
        "put_along_axis",
        "Input Index Value",
        "Result",
        "Axis:axis Reduce:reduce Include_self:include_self",
    ),
    "qr": Form("qr", outputs="Q R"),
    "randint": Form("randint", _SHAPE),
    "randperm": Form("randperm", ""),
    "range": Form("arange", "Start End Step"),
    "range_v2": Form("range_v2", "Start End Step"),
    "reduce_as": Form("reduce_as", "x target", "out"),
    "reduce_sum": Form("sum", "X dim", renames="keep_dim:keepdim out_dtype:dtype"),
    "repeat_interleave": Form("repeat_interleave", renames="Repeats:repeats dim:axis"),
    "reshape2": Form("reshape", "X *ShapeTensor|Shape|shape"),
    "rnn": Form("rnn", "Input *PreState *WeightList SequenceLength -", "Out - *State"),
    "roll": Form("roll", "X ShiftsTensor|shifts"),
    "scale": Form("scale", "X ScaleTensor|scale"),
    "scatter": Form("scatter", "X Ids Updates"),
    "scatter_nd_add": Form("scatter_nd_add", "X Index Updates"),
    "searchsorted": Form("searchsorted", "SortedSequence Values"),
    "sequence_mask": Form("sequence_mask", "X MaxLenTensor|maxlen", "Y"),
    "set_value": Form("set_value", f"Input {_BOUNDS} {_STEPS}"),
    "shape": Form("shape", "Input"),
    "size": Form("numel", "Input"),
    "slice": Form("slice", f"Input {_BOUNDS}"),
    "slogdet_v2": Form("slogdet_v2", "x", "sign logdet"),
    "slogdeterminant": Form("slogdet", "Input"),
    "softshrink": Form("softshrink", renames="lambda:threshold"),
    "split": Form("split", "X *SectionsTensorList|sections AxisTensor|axis", "*Out"),
    "squeeze2": Form("squeeze", "X axes"),
    "stack": Form("stack", "*X", "Y"),
    "strided_slice": Form(
        "strided_slice", f"Input {_BOUNDS} StridesTensor|*StridesTensorList|strides"
    ),
    "sum": Form("add_n", "*X"),
    "svd": Form("svd", outputs="U S VH"),
    "svdvals": Form("svdvals", "x", "s"),
    "take_along_axis": Form("take_along_axis", "Input Index", "Result", "Axis:axis"),
    "tile": Form("tile", "X RepeatTimes|*repeat_times_tensor|repeat_times"),
    "top_k_v2": Form("topk", "X K|k", "Out Indices"),
    "top_p_sampling": Form("top_p_sampling", "x ps threshold topp_seed", "out ids"),
    "transpose2": Form("transpose", renames="axis:perm"),
    "tril_triu": Form("triu"),
    "unbind": Form("unbind", outputs="*Out"),
    "uniform_random": Form("uniform", f"{_SHAPE} min max"),
    "unique": Form("unique", outputs="Out Indices Index Counts"),
    "unique_consecutive": Form("unique_consecutive", outputs="Out Index Counts"),
    "unpool": Form("unpool", "X Indices output_size", renames="paddings:padding"),
    "unpool3d": Form("unpool3d", "X Indices"),
    "unsqueeze2": Form("unsqueeze", "X *AxesTensorList|AxesTensor|axes"),
    "unstack": Form("unstack", outputs="*Y"),
    "where": Form("where", "Condition X Y"),
    "where_index": Form("nonzero", "Condition"),
}

# Tensor arrays and decoders.
FORMS |= {
    "gather_tree": Form("gather_tree", "Ids Parents"),
    "increment": Form("increment", renames="step:value"),
    "lod_array_length": Form("array_length"),
    "read_from_array": Form("array_read", "X I"),
    "tensor_array_to_tensor": Form("array_to_tensor", "X", "Out OutIndex"),
    "viterbi_decode": Form("viterbi_decode", "Input Transition Length", "Scores Path"),
    "write_to_array": Form("array_write", "Array X I"),
}

# Detectors.
FORMS |= {
    **{name: Form(name, "X ROIs RoisNum") for name in ("psroi_pool", "roi_align", "roi_pool")},
    **{
        name: Form(name, "Input Image", "Boxes Variances")
        for name in ("density_prior_box", "prior_box")
    },
    **{
        f"deformable_conv{suffix}": Form("deformable_conv", "Input Offset Filter Mask", "Output")
        for suffix in ("", "_v1")
    },
    **{
        f"multiclass_nms{suffix}": Form(
            "multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"
        )
        for suffix in ("", "2", "3")
    },
    "box_coder": Form("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"),
    "distribute_fpn_proposals": Form(
        "distribute_fpn_proposals",
        "FpnRois RoisNum",
        "*MultiFpnRois *MultiLevelRoIsNum RestoreIndex",
    ),
    "generate_proposals_v2": Form(
        "generate_proposals",
        "Scores BboxDeltas ImShape Anchors Variances",
        "RpnRois RpnRoiProbs RpnRoisNum",
        "pre_nms_topN:pre_nms_top_n post_nms_topN:post_nms_top_n",
    ),
    "matrix_nms": Form("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
    "nms": Form("nms", "Boxes", "KeepBoxesIdxs", "iou_threshold:threshold"),
    "yolo_box": Form("yolo_box", "X ImgSize", "Boxes Scores"),
}

# Quantised programs. A scale that is an operand is also named as a result, but is not written.
FORMS |= {
    **{
        name: Form(name, "X Scale ZeroPoint InAccum InState", "Y")
        for name in ("quantize_linear", "dequantize_linear")
    },
    **{
        name: Form(name, outputs="Out OutScale")
        for verb in _QUANTIZERS
        for name in (f"fake_{verb}_abs_max", f"fake_channel_wise_{verb}_abs_max")
    },
    **{
        name: Form(name, "X InScale InAccum InState")
        for name in (f"fake_{verb}_moving_average_abs_max" for verb in _QUANTIZERS)
    },
    "fake_quantize_range_abs_max": Form("fake_quantize_range_abs_max", "X InScale Iter"),
    "fake_dequantize_max_abs": Form("fake_dequantize_max_abs", "X Scale"),
    "fake_channel_wise_dequantize_max_abs": Form(
        "fake_channel_wise_dequantize_max_abs", "X *Scales"
    ),
    "moving_average_abs_max_scale": Form("moving_average_abs_max_scale", "X InAccum InState"),
}

# Paddle 1. compounds.py completes some of these.
FORMS |= {
    **{name: FORMS[f"{name}2"] for name in ("reshape", "squeeze", "transpose", "unsqueeze")},
    **{name: FORMS[f"{name}_v2"] for name in ("lookup_table", "one_hot")},
    **{name: Form("flatten2") for name in ("flatten", "flatten2")},
    **{
        f"{mode}_interp": Form("interp_v1", "X OutSize *SizeTensor Scale|scale")
        for mode in ("nearest", "bilinear", "trilinear")
    },
    "affine_channel": Form("affine_channel", "X Scale Bias"),
    "expand": Form("tile", "X ExpandTimes|*expand_times_tensor|expand_times"),
    "expand_as": Form("tile_as", "X target_tensor"),
    "fill_zeros_like": Form("full_like", "X value"),
    "lrn": Form("lrn"),
    "mean": Form("mean", "X dim"),
    "mul": Form("matmul", "X Y"),
    "norm": Form("norm"),
    "pad2d": Form("pad2d", "X Paddings|paddings"),
    "reverse": Form("flip"),
    "shuffle_channel": Form("channel_shuffle", renames="group:groups"),
    "softmax_with_cross_entropy": Form(
        "cross_entropy_with_softmax", "Logits Label", "Softmax Loss"
    ),
    "top_k": Form("topk", "X K|k", "Out Indices"),
}
