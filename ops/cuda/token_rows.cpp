#include <ATen/cuda/EmptyTensor.h>
#include <torch/library.h>

#include "kernels/cuda/sampling/logits/launch.h"
#include "ops/cuda/call.h"
#include "ops/cuda/random.h"
#include "ops/sampling/token_forms.h"

namespace torch_paddle {
namespace {

class CudaDevice final : public detail::TokenDevice {
 public:
  CudaDevice(const detail::TokenCall& call, bool checked)
      : cuda_(call.op, call.x.device(), checked) {}

  at::Tensor result(at::IntArrayRef sizes, at::ScalarType type) override {
    return at::detail::empty_cuda(sizes, type, cuda_.device(), std::nullopt);
  }

  at::Tensor local(const char* name, const at::Tensor& tensor) override {
    return cuda_.on_device(name, tensor);
  }

  kernels::KeySource keys(const detail::TokenCall& call,
                          const std::optional<at::Tensor>& key) override {
    return detail::cuda_keys(call.op, cuda_, key, call.generator);
  }

  bool run(const kernels::RowJob& job) override {
    kernels::cuda::run_row_job(job, cuda_.context());
    return !cuda_.found_fault();
  }

  bool run(const kernels::PenalizeArgs& args) override {
    kernels::cuda::penalize(args, cuda_.context());
    return true;
  }

  void run(const kernels::LogProbBackwardArgs& args) override {
    kernels::cuda::log_prob_backward(args, cuda_.context());
  }

 private:
  detail::CudaCall cuda_;
};

void with_cuda_device(const detail::TokenCall& call, bool checked,
                      c10::function_ref<void(detail::TokenDevice&)> work) {
  CudaDevice device(call, checked);
  work(device);
}

}  // namespace

TORCH_LIBRARY_IMPL(torch_paddle, CUDA, m) {
  detail::implement_sample(m, with_cuda_device);
  detail::implement_top_p_draw(m, with_cuda_device);
  detail::implement_kept_mask(m, with_cuda_device);
  detail::implement_log_prob(m, with_cuda_device);
  detail::implement_top_logprobs(m, with_cuda_device);
  detail::implement_penalize(m, with_cuda_device);
}

}  // namespace torch_paddle
