#include "torch_paddle/dropout.h"

#include <ATen/Context.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/randint.h>
#include <torch/library.h>

#include <string>
#include <utility>

#include "kernels/cpu/nn/dropout.h"
#include "ops/core/capture.h"
#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/other_devices.h"
#include "ops/core/python_state.h"
#include "ops/core/random.h"
#include "ops/core/registration.h"
#include "ops/nn/dropout.h"

namespace torch_paddle {
namespace detail {
namespace {

constexpr const char* kDropoutRule = "dropout: p must be between 0 and 1";

void check_dropout_p(double p) {
  TORCH_CHECK_VALUE(p >= 0 && p <= 1, kDropoutRule, ", but it is ", format_number(p));
}

at::Tensor check_and_drop(DropoutBackend backend, const at::Tensor& x, const at::Tensor& key,
                          double p, double scale) {
  check_readable("dropout", "x", x);
  check_floating("dropout", x);
  check_dropout_p(p);
  check_randomness("dropout", x, x.dim() > 0 ? std::optional(x.sym_size(0)) : std::nullopt, key,
                   std::nullopt);
  return p == 1 ? x.new_zeros_symint(x.sym_sizes()) : backend(x, key, p, scale);
}

double read_rate(const at::Tensor& rate) {
  refuse_capture("dropout", "a tensor p is read back to the host", rate.device());
  return rate.item<double>();
}

}  // namespace

at::Tensor keyed_dropout(const at::Tensor& x, const at::Tensor& key, double p, double scale) {
  static const auto op =
      find_operator<std::remove_pointer_t<DropoutBackend>>("torch_paddle::_keyed_dropout");
  return op.call(x, key, p, scale);
}

at::Tensor keyed_dropout(const at::Tensor& x, const at::Tensor& key, const at::Tensor& p,
                         const at::Tensor& scale) {
  using Tensor = const at::Tensor&;
  static const auto op = find_operator<at::Tensor(Tensor, Tensor, Tensor, Tensor)>(
      "torch_paddle::_keyed_dropout", "Tensor");
  return op.call(x, key, p, scale);
}

void implement_keyed_dropout(torch::Library& library, DropoutBackend backend) {
  using Tensor = const at::Tensor&;
  library.impl("_keyed_dropout", [backend](Tensor x, Tensor key, double p, double scale) {
    return check_and_drop(backend, x, key, p, scale);
  });
  library.impl("_keyed_dropout.Tensor", [backend](Tensor x, Tensor key, Tensor p, Tensor scale) {
    check_one_number("dropout", "p", p, x);
    check_one_number("dropout", "scale", scale, x);
    return x.is_meta() ? check_and_drop(backend, x, key, 0, 1)
                       : check_and_drop(backend, x, key, read_rate(p), read_rate(scale));
  });
}

kernels::DropoutArgs dropout_args(const at::Tensor& x, double p, double scale,
                                  const kernels::KeySource& keys, const at::Tensor& out) {
  const int64_t rows = keys.per_row ? out.size(0) : 1;
  return {.type = kernel_type(x),
          .x = x.const_data_ptr(),
          .p = p,
          .scale = scale,
          .rows = rows,
          .row_length = out.numel() / rows,
          .keys = keys,
          .out = out.mutable_data_ptr()};
}

}  // namespace detail

namespace {

using Generator = std::optional<at::Generator>;

at::Tensor keyed_dropout_cpu(const at::Tensor& x, const at::Tensor& key, double p, double scale) {
  at::Tensor out = detail::cpu_result(x.sizes(), x.scalar_type());
  if (out.numel() > 0) {
    const at::Tensor dense = x.contiguous();
    const auto args = detail::dropout_args(dense, p, scale, detail::keys_in(key), out);
    kernels::cpu::visit_isa(detail::cpu_isa(), [&]<kernels::cpu::Isa isa> {
      kernels::cpu::dropout<isa>(args, detail::cpu_threads());
    });
  }
  return out;
}

at::Tensor keyed_dropout_meta(const at::Tensor& x, const at::Tensor& /*key*/, double /*p*/,
                              double /*scale*/) {
  return x.new_empty_symint(x.sym_sizes());
}

// Exported models hold the schema, with its unused `p`.
at::Tensor draw_key(const at::Tensor& like, double /*p*/, Generator generator) {
  detail::check_readable("dropout", "like", like);
  detail::refuse_paddle_generator("dropout", generator);
  return at::randint(int64_t{1} << 62, {2}, std::move(generator), like.options().dtype(at::kLong));
}

// Returns whether training scales up.
bool parse_dropout_mode(std::string_view mode) {
  const bool upscale = mode == "upscale_in_train";
  TORCH_CHECK_VALUE(upscale || mode == "downscale_in_infer",
                    "dropout: mode must be 'upscale_in_train' or 'downscale_in_infer', but it is '",
                    mode, "'");
  return upscale;
}

// A tensor of the mask's shape.
at::Tensor mask_ones(const at::Tensor& x, at::IntArrayRef axes) {
  TORCH_CHECK_VALUE(!axes.empty(), "dropout: axis must not be empty");
  c10::SymDimVector shape(x.dim(), 1);
  for (const int64_t axis : axes) {
    const int64_t dim = detail::wrap_axis("dropout", axis, x.dim(), x);
    shape[dim] = x.sym_size(dim);
  }
  return x.new_ones_symint(shape);
}

bool draws_from_paddles_stream(const std::optional<at::Tensor>& key, const Generator& generator) {
  if (detail::given(key) != nullptr || detail::is_paddle_generator(generator)) {
    return detail::given(key) == nullptr;
  }
  return detail::is_replaying() &&
         (!generator || *generator == at::globalContext().defaultGenerator(generator->device()));
}

// Paddle draws a float32 for each element of the mask. With an axis it then multiplies, and without
// one it divides in float32.
at::Tensor drop_as_paddle(const at::Tensor& x, double p, at::OptionalIntArrayRef axis, bool upscale,
                          Generator generator) {
  const at::Tensor draws = x.new_empty((axis ? mask_ones(x, *axis) : x).sizes(), at::kFloat);
  const at::Tensor dropped = draws.uniform_(0, 1, std::move(generator)).lt(p);
  if (axis) {
    return x.mul(upscale ? 1 / (1 - p) : 1).mul(dropped.logical_not());
  }
  // The divisor is a tensor, because CUDA would multiply by the reciprocal of a number.
  const at::Tensor kept = x.new_full({}, upscale ? 1 - static_cast<float>(p) : 1);
  return x.div(kept).masked_fill_(dropped, 0);
}

// A Number is a double or a 0-D tensor.
template <class Number>
at::Tensor drop_by_key(const at::Tensor& x, const Number& p, const Number& scale,
                       at::OptionalIntArrayRef axis, const std::optional<at::Tensor>& given_key,
                       Generator generator) {
  static const auto draw =
      detail::find_operator<decltype(draw_key)>("torch_paddle::_dropout_noise");
  const at::Tensor masked = axis ? mask_ones(x, *axis) : x;
  const at::Tensor* given = detail::given(given_key);
  const at::Tensor key = given != nullptr ? *given : draw.call(masked, 0, std::move(generator));
  TORCH_CHECK_VALUE(
      key.dim() != 2 || !axis || detail::expect_true(masked.sym_size(0).sym_eq(x.sym_size(0))),
      "dropout: a key for each row needs axis 0 among the axes");
  const at::Tensor result = detail::keyed_dropout(masked, key, p, scale);
  return axis ? x.mul(result) : result;
}

at::Tensor dropout_by_number(const at::Tensor& x, double p, at::OptionalIntArrayRef axis,
                             bool training, std::string_view mode,
                             const std::optional<at::Tensor>& key, Generator generator) {
  detail::check_readable("dropout", "x", x);
  detail::check_dropout_p(p);
  const bool upscale = parse_dropout_mode(mode);
  if (p == 0) {
    return x;
  }
  detail::check_floating("dropout", x);
  detail::check_source("dropout", x, key, generator);
  if (!training) {
    return upscale ? x : x.mul(1 - p);
  }
  if (p == 1) {
    return axis ? x.mul(0) : x.masked_fill(x.new_ones({}, at::kBool), 0);
  }
  return draws_from_paddles_stream(key, generator)
             ? drop_as_paddle(x, p, axis, upscale, std::move(generator))
             : drop_by_key(x, p, upscale ? 1 / (1 - p) : 1, axis, key, std::move(generator));
}

// A graph that holds `p` in a tensor serves all its values.
at::Tensor dropout_by_tensor(const at::Tensor& x, const at::Tensor& p, at::OptionalIntArrayRef axis,
                             bool training, std::string_view mode,
                             const std::optional<at::Tensor>& key, Generator generator) {
  detail::check_readable("dropout", "x", x);
  detail::check_one_number("dropout", "p", p, x);
  const bool upscale = parse_dropout_mode(mode);
  if (training || !upscale) {
    detail::check_no_gradient("dropout", "p", p);
  }
  if (!at::isTensorSubclassLike(p) || draws_from_paddles_stream(key, generator)) {
    return dropout_by_number(x, detail::read_rate(p), axis, training, mode, key,
                             std::move(generator));
  }
  detail::check_floating("dropout", x);
  detail::check_source("dropout", x, key, generator);
  // Backward keeps the copy, so the caller may change `p` in place.
  const at::Tensor rate =
      p.detach().reshape({}).to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
  const at::Tensor kept = rate.neg().add(1);
  if (training) {
    const at::Tensor scale = upscale ? kept.reciprocal() : at::ones_like(kept);
    return drop_by_key(x, rate, scale, axis, key, std::move(generator));
  }
  at::_assert_async(rate.ge(0).logical_and(rate.le(1)), detail::kDropoutRule);
  return upscale ? x : x.mul(kept.to(at::toOpMathType(x.scalar_type()))).to(x.scalar_type());
}

}  // namespace

at::Tensor dropout(const at::Tensor& x, double p, at::OptionalIntArrayRef axis, bool training,
                   std::string_view mode, const std::optional<at::Tensor>& key,
                   Generator generator) {
  static const auto op =
      detail::find_operator<decltype(dropout_by_number)>("torch_paddle::dropout");
  return op.call(x, p, axis, training, mode, key, std::move(generator));
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  using c10::DispatchKey;
  const std::string rest =
      "int[1]? axis=None, bool training=True, str mode='upscale_in_train', Tensor? key=None, *, "
      "Generator? generator=None) -> Tensor";
  detail::define_random_schema(m, "dropout.Tensor(Tensor x, Tensor p, " + rest);
  detail::implement_composite(m, "dropout.Tensor", dropout_by_tensor);
  detail::define_random_schema(m, "dropout(Tensor x, float p=0.5, " + rest);
  detail::implement_composite(m, "dropout", dropout_by_number);

  detail::define_random_schema(
      m, "_dropout_noise(Tensor like, float p, *, Generator? generator=None) -> Tensor");
  detail::refuse_nested(m, "_dropout_noise");
  detail::fall_through(m, "_dropout_noise", {DispatchKey::Autograd});
  for (const auto key : {DispatchKey::CPU, DispatchKey::CUDA,
                         DispatchKey::CompositeExplicitAutograd, DispatchKey::FuncTorchVmapMode}) {
    m.impl("_dropout_noise", key, TORCH_FN(draw_key));
  }

  // The host reads `p`, so a CUDA graph would hold its first value.
  m.def("_keyed_dropout.Tensor(Tensor x, Tensor key, Tensor p, Tensor scale) -> Tensor",
        {at::Tag::pt2_compliant_tag, at::Tag::cudagraph_unsafe});
  m.def("_keyed_dropout(Tensor x, Tensor key, float p, float scale) -> Tensor",
        {at::Tag::pt2_compliant_tag});
  for (const char* name : {"_keyed_dropout", "_keyed_dropout.Tensor"}) {
    detail::refuse_nested(m, name);
    m.impl(name, DispatchKey::CompositeExplicitAutograd,
           torch::CppFunction::makeFromBoxedFunction<detail::run_via_cpu>());
  }
}

TORCH_LIBRARY_IMPL(torch_paddle, CPU, m) {
  detail::implement_keyed_dropout(m, keyed_dropout_cpu);
}

TORCH_LIBRARY_IMPL(torch_paddle, Meta, m) {
  detail::implement_keyed_dropout(m, keyed_dropout_meta);
}

}  // namespace torch_paddle
