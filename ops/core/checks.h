// Pieces of argument checks and of their messages.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "kernels/common/floats.h"

namespace torch_paddle::detail {

// For a symbolic condition, this adds an assertion to the graph rather than a guard.
inline bool expect_true(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

// Null if the argument is absent, which C++ callers can also spell as an undefined tensor.
inline const at::Tensor* given(const std::optional<at::Tensor>& tensor) {
  return tensor.has_value() && tensor->defined() ? &*tensor : nullptr;
}

inline std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

bool has_shape(const at::Tensor& tensor, c10::SymIntArrayRef shape);

// As Python spells it, such as "int64".
std::string dtype_name(at::ScalarType type);

// The shortest text that reads back as `value` in `type`.
std::string format_number(double value, at::ScalarType type = at::kDouble);

// Throws RuntimeError if the storage is too small for `tensor`, as it is once freed. `position` is
// the tensor's in a list.
void check_storage(const char* op, const char* name, const at::Tensor& tensor,
                   std::optional<size_t> position = std::nullopt);

// The same, and if `tensor` is sparse, nested or quantized. Every check starts with this.
void check_readable(const char* op, const char* name, const at::Tensor& tensor,
                    std::optional<size_t> position = std::nullopt);

// For an operator that is made of ATen calls, which do take some sparse, nested or quantized
// tensors: such an argument is reported only if `run` fails. `check_all(check)` applies `check`,
// which is one of the two above, to each argument.
template <class CheckAll, class Run>
auto with_argument_errors(const CheckAll& check_all, const Run& run) {
  check_all(check_storage);
  try {
    return run();
  } catch (...) {
    check_all(check_readable);
    throw;
  }
}

template <class Run>
auto with_argument_errors(const char* op, const at::Tensor& x, const Run& run) {
  return with_argument_errors([&](auto check) { check(op, "x", x, std::nullopt); }, run);
}

template <class Run>
auto with_argument_errors(const char* op, at::TensorList x, const Run& run) {
  const auto check_all = [&](auto check) {
    for (size_t i = 0; i < x.size(); ++i) {
      check(op, "x", x[i], i);
    }
  };
  return with_argument_errors(check_all, run);
}

// Throws RuntimeError, as Paddle does, unless `x` is of one of the four floating-point types.
void check_floating(const char* op, const at::Tensor& x, const char* name = "x");

// The same, but complex64 and complex128 pass too.
void check_float_or_complex(const char* op, const at::Tensor& x);

// The dtype of `x`, which has passed check_floating, as kernels name it.
kernels::FloatType kernel_type(const at::Tensor& x);

// Also checks that `tensor` is readable.
void check_on_cpu_or_with_x(const char* op, const char* name, const at::Tensor& tensor,
                            const at::Tensor& x);

// For a tensor that stands in for a number. It must hold one real element, on the CPU or with `x`.
void check_one_number(const char* op, const char* name, const at::Tensor& tensor,
                      const at::Tensor& x);

// Whether autograd is tracking `tensor`, in either mode.
bool needs_gradient(const at::Tensor& tensor);

// For a setting that a differentiable result depends on, but that would get no gradient.
void check_no_gradient(const char* op, const char* name, const at::Tensor& tensor);

// Throws ValueError unless the two shapes broadcast.
void check_broadcast(const char* op, const char* a_name, c10::SymIntArrayRef a, const char* b_name,
                     c10::SymIntArrayRef b);

// Throws ValueError unless `sizes` broadcasts to `rows`. `tensor` is for the message.
void check_one_for_each_row(const char* op, const char* name, const at::Tensor& tensor,
                            c10::SymIntArrayRef sizes, c10::SymIntArrayRef rows);

// Throws TypeError for bool too, and checks that it is readable.
void check_integers(const char* op, const char* name, const at::Tensor& tensor);

// `axis` counted from the front, among `count` places. `x` is for the message.
int64_t wrap_axis(const char* op, int64_t axis, int64_t count, const at::Tensor& x);

// The flat index of the first true element of `mask`, or 0 if there is none.
int64_t first_true(const at::Tensor& mask);

// Indexes the first dimensions of `tensor`, which have the given `sizes`.
at::Tensor element_at(const at::Tensor& tensor, at::IntArrayRef sizes, int64_t flat_index);

// Such as "x[3, 17]".
std::string element_name(const char* name, at::IntArrayRef sizes, int64_t flat_index);

// Such as "x[3, 17] is -0.25".
std::string describe_element(const char* name, const at::Tensor& tensor, int64_t flat_index);

}  // namespace torch_paddle::detail
