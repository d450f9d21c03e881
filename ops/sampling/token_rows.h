// What the operators on rows of logits or probabilities share, on every device.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <span>
#include <vector>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/penalties.h"

namespace torch_paddle::detail {

struct RowSetting {
  const char* name;
  const at::Tensor* tensor;  // or null, for `number`
  double number;
  bool integers = false;
  // If not null, the setting has a number for each element of this, and not for each row.
  const at::Tensor* per_token = nullptr;
};

// It refers to the operator's arguments.
struct TokenCall {
  const char* op;
  const char* name;  // of `x`
  const at::Tensor& x;
  std::span<const RowSetting> settings;
  const at::Tensor* mask = nullptr;
  // For a draw.
  std::optional<at::Tensor> key = std::nullopt;
  std::optional<at::Generator> generator = std::nullopt;
};

// What a device that has the kernels provides for one call.
class TokenDevice {
 public:
  TokenDevice() = default;
  TokenDevice(const TokenDevice&) = delete;
  TokenDevice& operator=(const TokenDevice&) = delete;
  virtual ~TokenDevice() = default;

  virtual at::Tensor result(at::IntArrayRef sizes, at::ScalarType type) = 0;
  // `tensor` where the kernels can read it.
  virtual at::Tensor local(const char* name, const at::Tensor& tensor) = 0;
  virtual kernels::KeySource keys(const TokenCall& call, const std::optional<at::Tensor>& key) = 0;
  // These two return false if a row is known to be bad.
  virtual bool run(const kernels::RowJob& job) = 0;
  virtual bool run(const kernels::PenalizeArgs& args) = 0;
  virtual void run(const kernels::LogProbBackwardArgs& args) = 0;
};

// Calls `work` with the device of `call.x`.
using WithTokenDevice = void (*)(const TokenCall& call, bool checked,
                                 c10::function_ref<void(TokenDevice&)> work);

void with_cpu_device(const TokenCall& call, bool checked,
                     c10::function_ref<void(TokenDevice&)> work);

// A call's arguments as a kernel takes them, with the tensors that they point into.
class KernelInputs {
 public:
  KernelInputs(const TokenCall& call, TokenDevice& device, at::TensorList results)
      : call_(call),
        device_(device),
        results_(results),
        shape_(call.x.sizes().slice(0, call.x.dim() - 1)) {}

  kernels::TokenRows rows();
  kernels::Setting setting(size_t position);
  // From the first four settings.
  kernels::Filters filters() { return {setting(0), setting(1), setting(2), setting(3)}; }
  // Into the first result, and the second if there is one.
  kernels::Draws draws();
  // Where each row of `tensor`, which is [..., length], starts once it is contiguous on the device.
  std::pair<at::Tensor, kernels::BatchLayout> by_row(const char* name, const at::Tensor& tensor);

  [[nodiscard]] const at::Tensor& result(size_t position) const { return results_[position]; }
  // Null if there is no such result.
  template <class T = void>
  [[nodiscard]] T* out(size_t position) const {
    return position < results_.size() ? static_cast<T*>(results_[position].mutable_data_ptr())
                                      : nullptr;
  }

 private:
  at::Tensor keep(at::Tensor tensor) { return kept_.emplace_back(std::move(tensor)); }

  const TokenCall& call_;
  TokenDevice& device_;
  at::TensorList results_;
  at::IntArrayRef shape_;
  c10::SmallVector<at::Tensor, 6> kept_;
};

// A result has an element for each row, or `width` of them.
struct RowResult {
  at::ScalarType type;
  std::optional<c10::SymInt> width = std::nullopt;
};

// The dtype of scores and log-probabilities.
inline at::ScalarType wide_type(const at::Tensor& x) {
  return x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

// Checks everything but the values, and returns the shape of the rows.
c10::SymIntArrayRef check_token_call(const TokenCall& call);

// One form of an operator on one device. Without a device, results have only their shapes.
struct TokenKernel {
  WithTokenDevice with_device;
  bool checked;

  // Gives results that `fill` fills in. `call` has been checked.
  [[nodiscard]] std::vector<at::Tensor> run(
      const TokenCall& call, c10::ArrayRef<RowResult> results,
      c10::function_ref<void(TokenDevice&, KernelInputs&)> fill) const;
};

}  // namespace torch_paddle::detail
