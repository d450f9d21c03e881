#include <algorithm>
#include <vector>

#include "kernels/cuda/linalg/matrix_rank.h"
#include "kernels/cuda/nn/dropout.h"
#include "kernels/cuda/sampling/bernoulli/bernoulli.h"
#include "kernels/cuda/sampling/logits/launch.h"
#include "kernels/cuda/sampling/multinomial/multinomial.h"
#include "kernels/cuda/vision/nms.h"
#include "tests/kernels/backends.h"
#include "tests/kernels/cuda_shim/host_device.h"
#include "tests/kernels/cuda_shim/shim.h"

namespace torch_paddle::kernels::testing {
namespace {

template <class Args>
std::function<bool(const Args&)> on_shim(void (*kernel)(const Args&, const cuda::Context&),
                                         cuda_shim::Order order, int64_t max_grid) {
  return [=](const Args& args) {
    cuda_shim::settings().order = order;
    const cuda_shim::HostDevice device(max_grid);
    kernel(args, device.context());
    return !device.found_fault();
  };
}

// It sorts and compacts as ops/cuda does. The scores are whole numbers, and keep_top_k is off.
cpu::Detections nms_on_shim(const NmsArgs<float>& args, const cuda::Context& context) {
  const int64_t rows = args.images * args.classes;
  std::vector<int64_t> keys(rows * args.count);
  std::transform(args.scores, args.scores + keys.size(), keys.begin(),
                 [](float score) { return -static_cast<int64_t>(score); });
  const int64_t* order = context.sort(keys.data(), rows, args.count).indices;
  const auto length = static_cast<int>(std::min<uint64_t>(args.settings.nms_top_k, args.count));
  std::vector<int64_t> boxes;
  for (int64_t row = 0; row < rows; ++row) {
    boxes.insert(boxes.end(), order + (row * args.count), order + (row * args.count) + length);
  }
  bool* is_kept = context.scratch<bool>(rows * length);
  cuda::nms(args, {boxes.data(), length, is_kept}, context);
  cpu::Detections detections(args.images);
  for (int64_t i = 0; i < rows * length; ++i) {
    if (const int64_t row = i / length; is_kept[i]) {
      detections[row / args.classes].push_back(
          static_cast<int32_t>((row % args.classes * args.count) + boxes[i]));
    }
  }
  return detections;
}

Backend cuda_backend(const std::string& name, cuda_shim::Order order, int64_t max_grid) {
  return {.name = name,
          .multinomial = on_shim(cuda::multinomial, order, max_grid),
          .bernoulli = on_shim(cuda::bernoulli, order, max_grid),
          .matrix_rank = on_shim(cuda::matrix_rank, order, max_grid),
          .dropout = on_shim(cuda::dropout, order, max_grid),
          .run_row_job = on_shim(cuda::run_row_job, order, max_grid),
          .log_prob_backward = on_shim(cuda::log_prob_backward, order, max_grid),
          .penalize = on_shim(cuda::penalize, order, max_grid),
          .nms = [=](const auto& args) {
            cuda_shim::settings().order = order;
            return nms_on_shim(args, cuda_shim::HostDevice(max_grid).context());
          }};
}

}  // namespace

// Here its kernels are built from portable code.
bool can_run_avx512() {
  return true;
}

std::vector<Backend> cuda_backends() {
  return {cuda_backend("CUDA, forward", cuda_shim::Order::kForward, 1000),
          cuda_backend("CUDA, reverse", cuda_shim::Order::kReverse, 2)};
}

}  // namespace torch_paddle::kernels::testing
