"""A call of each public function, as source. Any release of Paddle from 2.6 on can list them."""

import inspect
import re

import paddle
import torch

MODULES = {
    "": paddle,
    "linalg.": paddle.linalg,
    "fft.": paddle.fft,
    "signal.": paddle.signal,
    "F.": paddle.nn.functional,
    "vision.ops.": paddle.vision.ops,
}

# Losses are out of scope, and what is empty holds any values. The rest hold no computation, or act
# on the process.
_LEFT_OUT = re.compile(
    r".*_|.*(loss|cross_entropy).*|kl_div|square_error_cost|class_center_sample"
    r"|(get|set|enable|disable|from|to)_(?!tensor).*|.*seed|.*autocast.*|in_dynamic_mode|[fi]info"
    r"|empty.*|batch|broadcast_shapes?|check_shape|flops|grad|load|save|summary|tolist|create_parameter"
    r"|decode_jpeg|read_file|is_(complex|floating_point|grad_enabled|integer|tensor)"
)

# The arguments of what does not take x, or x and y. A line gives them for several functions.
_ARGUMENTS = """
acos asin atanh erfinv logit log log10 log1p log2 sqrt rsqrt digamma lgamma gammaln: p
bernoulli multinomial poisson standard_gamma label_smooth: p
acosh: p + 1
gammainc gammaincc pow: p, p + 1
multigammaln: p + 2, 2
polygamma: p, 1
bitwise_not bitwise_invert: i
bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm isin: i, i + 1
binomial: i, p
ldexp: x, i
all any where: x > 0
as_real view_as_real real imag conj angle: complex(x, y)
as_complex view_as_complex: x[:, :2]
add_n block_diag broadcast_tensors cat column_stack concat concatenate dstack hstack: [x, y]
row_stack stack vstack: [x, y]
cartesian_prod meshgrid: [v, v * 2]
multiplex: [x, y], i[:, :1].astype("int32") % 2
bincount: i.flatten()
combinations vander unique_consecutive: v
addmm: x, y, m[0]
baddbmm: m, m, m
bmm: m, m
matmul mm: x, m[0]
mv: x, v
cross: x[:, :3], y[:, :3], 1
einsum: "ij,kj->ik", x, y
lerp: x, y, 0.3
polar: p, x
arange range: 1, 9, 2
linspace logspace: 0, 2, 5
eye randperm fftfreq rfftfreq tril_indices triu_indices: 4, 4
randperm fftfreq rfftfreq: 4
ones zeros rand randn standard_normal uniform: [2, 3]
normal log_normal: 1.0, 2.0, [2, 3]
randint: 0, 5, [2, 3]
randint_like: i, 0, 5
full: [2, 3], 1.5
full_like: x, 1.5
as_tensor asarray to_tensor: [1.5, 2.0]
cast: x, "int32"
clip clamp: x, -0.5, 0.5
as_strided: x, [2, 2], [1, 2]
broadcast_to expand: x, [2, 3, 4]
reshape view: x, [2, 6]
reduce_as: x, v
tile: x, [2, 1]
crop: x, [2, 2], [1, 1]
chunk split: x, 2, 1
hsplit tensor_split: x, 2
complex: x, y
dsplit vsplit: m, 2
flip reverse: x, [1]
permute transpose: x, [1, 0]
moveaxis swapaxes swapdims: x, 0, 1
cumprod kthvalue roll softmax topk unsqueeze: x, 1
repeat_interleave: x, 2
quantile nanquantile: x, 0.3, 1
renorm: x, 2.0, 0, 1.0
narrow: x, 1, 1, 2
unflatten: x, 1, [2, 2]
unfold: x, 1, 2, 1
slice: x, [1], [1], [3]
strided_slice: x, [1], [0], [4], [2]
slice_scatter: x, y[:, :2], [1], [0], [4], [2]
select_scatter: x, v, 0, 1
diagonal_scatter: x, v[:3]
increment: x[0, :1] * 2
bucketize: x, v.sort()
searchsorted: v.sort(), x
gather index_select: x, i[0]
gather_nd: x, i[:, :2]
index_sample take: x, i
take_along_axis take_along_dim: x, i, 1
put_along_axis: x, i, y, 1
scatter_add: x, 1, i, y
scatter_reduce: x, 1, i, y, "amax"
index_add: x, i[:, 0], 0, y
index_fill: x, i[0], 1, 2.0
index_put: x, (i[0, :1],), v
scatter: x, i[:, 0], y
scatter_nd: i[:, :1], y, [3, 4]
scatter_nd_add: x, i[:, :1], y
masked_fill: x, y > 0, 2.0
masked_scatter: x, y > 0, y
masked_select: x, y > 0
shard_index: i[:, :1], 4, 2, 0
cholesky cholesky_inverse cond det eig eigh eigvals eigvalsh inv lu matrix_exp slogdet: m[0]
lstsq solve triangular_solve: m[0], x.t()
cholesky_solve: x.t(), m[0]
matrix_power: m, 3
multi_dot: [x, m[0], y.t()]
householder_product: x.t(), v[:3]
ormqr: m[0], v, m[1]
lu_unpack: *linalg.lu(m)
lu_solve: m, *linalg.lu(m)
pca_lowrank svd_lowrank: x, 2
stft: signal_[0], 4, 2
istft: signal.stft(signal_[0], 4, 2), 4, 2
adaptive_avg_pool1d adaptive_max_pool1d avg_pool1d max_pool1d: signal_, 2
adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d max_pool2d: image, 2
adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d max_pool3d: video, 2
channel_shuffle F.unfold group_norm maxout pixel_shuffle pixel_unshuffle temporal_shift: image, 2
lp_pool1d: signal_, 2, 2
lp_pool2d: image, 2, 2
fractional_max_pool2d: image, 3, None, 0.3
fractional_max_pool3d: video, 3, None, 0.3
max_unpool1d: *F.max_pool1d(signal_, 2, return_mask=True), 2
max_unpool2d: *F.max_pool2d(image, 2, return_mask=True), 2
max_unpool3d: *F.max_pool3d(video[..., :4], 2, return_mask=True), 2
conv1d: signal_, signal_[:, :, :3]
conv2d: image, image[:, :, :3, :3]
conv3d: video, video[:, :, :3, :3, :3]
conv1d_transpose: signal_[:, :2], signal_[:, :, :3]
conv2d_transpose: image[:, :2], image[:, :, :3, :3]
conv3d_transpose: video[:, :2], video[:, :, :3, :3, :3]
affine_grid: m[:, :2, :3], [2, 1, 3, 4]
grid_sample: image, image[:, :, :, :2]
interpolate upsample: image, [7, 9]
fold: signal_[:, :, :9], [4, 4], 2
pad zeropad2d: image, [1, 0, 2, 1]
local_response_norm: image, 3
batch_norm: image, v, v * v, v, v
instance_norm: image
layer_norm rms_norm: x, [4]
prelu: image, v
dropout alpha_dropout feature_alpha_dropout rrelu: x, training=False
dropout1d: signal_, training=False
dropout2d: image, training=False
dropout3d: video, training=False
linear: x, m[0], v
bilinear: x, y, m
embedding: i, x
one_hot sequence_mask: i, 5
gather_tree: i.unsqueeze(1), i.unsqueeze(1)
scaled_dot_product_attention: image, image, image
box_coder: boxes, [0.1, 0.1, 0.2, 0.2], boxes + 0.5
deform_conv2d: image, image[:, :2], image[:, :, :1, :1]
distribute_fpn_proposals: boxes * 50, 2, 5, 4, 224, False, to_tensor([3], "int32")
generate_proposals: image[:, :1], image, p[:2, :2] + 40, *[anchors] * 2, return_rois_num=True
matrix_nms: boxes.unsqueeze(0), p[:2, :3].unsqueeze(0), 0.1, 0.1, 9, 9
nms: boxes, 0.2
prior_box: image, image, [2.0]
psroi_pool roi_align roi_pool: image.tile([1, 2, 1, 1]), boxes, to_tensor([2, 1], "int32"), 2
yolo_box: image.tile([1, 3, 1, 1]), i[:2, :2].astype("int32") + 9, [3, 4, 5, 6], 1, 0.1, 8
"""


def _arguments():
    rows = (line.partition(": ") for line in _ARGUMENTS.strip().splitlines())
    return {name: arguments for names, _, arguments in rows for name in names.split()}


def _plain(function):
    try:
        return "x, y" if {"y", "other", "x2"} & set(_required(function)[1:2]) else "x"
    except ValueError:  # It is written in C++.
        return "x"


def _required(function):
    return [p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty]


def public_calls():
    arguments, calls = _arguments(), []
    for prefix, module in MODULES.items():
        for name in sorted(set(module.__all__)):
            function = getattr(module, name, None)
            if inspect.isroutine(function) and not _LEFT_OUT.fullmatch(name):
                given = arguments.get(prefix + name) or arguments.get(name) or _plain(function)
                calls.append(f"{prefix}{name}({given})")
    return calls


def inputs():
    """What the calls may name. The matrices `m` are positive definite."""
    torch.manual_seed(0)
    root = torch.randn(2, 4, 4)
    return {
        "x": torch.randn(3, 4),
        "y": torch.randn(3, 4),
        "p": torch.rand(3, 4) * 0.9 + 0.05,
        "i": torch.randint(3, (3, 4)),
        "v": torch.randn(4),
        "m": root @ root.mT + torch.eye(4),
        "boxes": torch.rand(3, 4) * 2 + torch.tensor([0, 0, 3, 3]),
        "anchors": torch.rand(6, 8, 1, 4) + torch.tensor([0, 0, 3, 3]),
        "signal_": torch.randn(2, 4, 12),
        "image": torch.randn(2, 4, 6, 8),
        "video": torch.randn(2, 4, 4, 6, 5),
    }


def variants(given):
    """Other values for the same program: ties and zeros, NaN and infinities, an empty batch."""

    def odd(x):
        values = torch.tensor([torch.nan, torch.inf, -torch.inf])
        return torch.where(torch.rand(x.shape) < 0.2, values[torch.randint(3, x.shape)], x)

    floats = {"ties": torch.round, "nan": odd}
    found = {k: [f(x) if x.is_floating_point() else x for x in given] for k, f in floats.items()}
    return found | {"empty": [x[:0] if x.ndim > 1 else x for x in given]}
