#include "ops/core/checks.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/GradMode.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

namespace torch_paddle::detail {
namespace {

std::vector<int64_t> unravel(at::IntArrayRef sizes, int64_t flat_index) {
  std::vector<int64_t> index(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0;) {
    index[dim] = flat_index % sizes[dim];
    flat_index /= sizes[dim];
  }
  return index;
}

std::string subject(const char* op, const char* name, std::optional<size_t> position) {
  return c10::str(op, ": ", name, position ? c10::str("[", *position, "]") : "");
}

// Tracers, transforms and other devices have tensors whose values are not in their storage.
bool has_lost_storage(const at::Tensor& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kWithoutValues{
      DispatchKey::Python,           DispatchKey::Functionalize, DispatchKey::FuncTorchGradWrapper,
      DispatchKey::FuncTorchBatched, DispatchKey::Batched,       DispatchKey::ZeroTensor};
  if (!(tensor.is_cpu() || tensor.is_cuda()) || tensor.key_set().has_any(kWithoutValues) ||
      !tensor.has_storage() || tensor.is_nested() || tensor.numel() == 0) {
    return false;
  }
  return tensor.storage().nbytes() <
         at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                          tensor.storage_offset());
}

}  // namespace

void check_storage(const char* op, const char* name, const at::Tensor& tensor,
                   std::optional<size_t> position) {
  TORCH_CHECK(!has_lost_storage(tensor), subject(op, name, position), " has shape ", tensor.sizes(),
              ", but its storage holds only ", tensor.storage().nbytes(),
              " bytes; it was freed or resized");
}

void check_readable(const char* op, const char* name, const at::Tensor& tensor,
                    std::optional<size_t> position) {
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.is_nested(), subject(op, name, position),
                              " is a nested tensor; pad it, or pass its parts one by one");
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == at::kStrided, subject(op, name, position),
                              " must be a dense tensor, but its layout is ", tensor.layout(),
                              "; call to_dense()");
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.is_quantized(), subject(op, name, position),
                              " is quantized; call dequantize()");
  check_storage(op, name, tensor, position);
}

bool has_shape(const at::Tensor& tensor, c10::SymIntArrayRef shape) {
  return std::ranges::equal(tensor.sym_sizes(), shape, [](const auto& size, const auto& wanted) {
    return expect_true(size.sym_eq(wanted));
  });
}

std::string dtype_name(at::ScalarType type) {
  return std::string(c10::getDtypeNames(type).first);
}

std::string format_number(double value, at::ScalarType type) {
  if (std::isnan(value)) {
    return "nan";
  }
  std::array<char, 32> text{};
  const auto result = type == at::kDouble
                          ? std::to_chars(text.begin(), text.end(), value)
                          : std::to_chars(text.begin(), text.end(), static_cast<float>(value));
  return {text.data(), result.ptr};
}

void check_floating(const char* op, const at::Tensor& x, const char* name) {
  constexpr std::array kTypes{at::kFloat, at::kDouble, at::kHalf, at::kBFloat16};
  TORCH_CHECK(std::ranges::find(kTypes, x.scalar_type()) != kTypes.end(), op, ": ", name,
              " must be float16, bfloat16, float32 or float64, but it is ",
              dtype_name(x.scalar_type()));
}

kernels::FloatType kernel_type(const at::Tensor& x) {
  switch (x.scalar_type()) {
    case at::kHalf:
      return kernels::FloatType::kHalf;
    case at::kBFloat16:
      return kernels::FloatType::kBFloat16;
    case at::kFloat:
      return kernels::FloatType::kFloat;
    default:
      return kernels::FloatType::kDouble;
  }
}

void check_float_or_complex(const char* op, const at::Tensor& x) {
  constexpr std::array kTypes{at::kFloat,    at::kDouble,       at::kHalf,
                              at::kBFloat16, at::kComplexFloat, at::kComplexDouble};
  TORCH_CHECK(
      std::ranges::find(kTypes, x.scalar_type()) != kTypes.end(), op,
      ": x must be float16, bfloat16, float32, float64, complex64 or complex128, but it is ",
      dtype_name(x.scalar_type()));
}

void check_on_cpu_or_with_x(const char* op, const char* name, const at::Tensor& tensor,
                            const at::Tensor& x) {
  check_readable(op, name, tensor);
  TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.device() == x.device(), op, ": ", name,
                    " must be on the CPU or on x's device, ", x.device(), ", but it is on ",
                    tensor.device());
}

void check_one_number(const char* op, const char* name, const at::Tensor& tensor,
                      const at::Tensor& x) {
  check_on_cpu_or_with_x(op, name, tensor, x);
  TORCH_CHECK_VALUE(expect_true(tensor.sym_numel().sym_eq(1)), op, ": ", name,
                    " must have one element, but it has shape ", tensor.sym_sizes());
  TORCH_CHECK_TYPE(!tensor.is_complex(), op, ": ", name, " must be real, but it is ",
                   dtype_name(tensor.scalar_type()));
}

bool needs_gradient(const at::Tensor& tensor) {
  return (tensor.requires_grad() && c10::GradMode::is_enabled()) ||
         tensor._fw_grad(/*level=*/0).defined();
}

void check_no_gradient(const char* op, const char* name, const at::Tensor& tensor) {
  TORCH_CHECK(!needs_gradient(tensor), op, ": it has no gradient for ", name,
              ", which needs one; pass ", name, ".detach()");
}

void check_broadcast(const char* op, const char* a_name, c10::SymIntArrayRef a, const char* b_name,
                     c10::SymIntArrayRef b) {
  for (auto i = a.rbegin(), j = b.rbegin(); i != a.rend() && j != b.rend(); ++i, ++j) {
    TORCH_CHECK_VALUE(expect_true(i->sym_eq(*j) | i->sym_eq(1) | j->sym_eq(1)), op, ": ", a_name,
                      " of shape ", a, " and ", b_name, " of shape ", b, " do not broadcast");
  }
}

void check_one_for_each_row(const char* op, const char* name, const at::Tensor& tensor,
                            c10::SymIntArrayRef sizes, c10::SymIntArrayRef rows) {
  const bool fits = sizes.size() <= rows.size() &&
                    std::equal(sizes.rbegin(), sizes.rend(), rows.rbegin(),
                               [](const c10::SymInt& size, const c10::SymInt& wanted) {
                                 return expect_true(size.sym_eq(wanted) | size.sym_eq(1));
                               });
  TORCH_CHECK_VALUE(fits, op, ": ", name, " of shape ", tensor.sym_sizes(),
                    " does not broadcast to the rows, which have shape ", rows);
}

void check_integers(const char* op, const char* name, const at::Tensor& tensor) {
  check_readable(op, name, tensor);
  TORCH_CHECK_TYPE(at::isIntegralType(tensor.scalar_type(), /*includeBool=*/false), op, ": ", name,
                   " must hold integers, but it is ", dtype_name(tensor.scalar_type()));
}

int64_t wrap_axis(const char* op, int64_t axis, int64_t count, const at::Tensor& x) {
  TORCH_CHECK_VALUE(axis >= -count && axis < count, op, ": for shape ", x.sym_sizes(),
                    " an axis must be between ", -count, " and ", count - 1, ", but it is ", axis);
  return axis < 0 ? axis + count : axis;
}

int64_t first_true(const at::Tensor& mask) {
  return mask.view(at::kByte).argmax().item<int64_t>();
}

at::Tensor element_at(const at::Tensor& tensor, at::IntArrayRef sizes, int64_t flat_index) {
  at::Tensor element = tensor;
  for (const int64_t index : unravel(sizes, flat_index)) {
    element = element.select(0, index);
  }
  return element;
}

std::string element_name(const char* name, at::IntArrayRef sizes, int64_t flat_index) {
  return sizes.empty() ? name : c10::str(name, at::IntArrayRef(unravel(sizes, flat_index)));
}

std::string describe_element(const char* name, const at::Tensor& tensor, int64_t flat_index) {
  const auto value = element_at(tensor, tensor.sizes(), flat_index).item<c10::complex<double>>();
  const at::ScalarType type = c10::toRealValueType(tensor.scalar_type());
  const std::string real = format_number(value.real(), type);
  return c10::str(element_name(name, tensor.sizes(), flat_index), " is ",
                  tensor.is_complex()
                      ? c10::str("complex(", real, ", ", format_number(value.imag(), type), ")")
                      : real);
}

}  // namespace torch_paddle::detail
