#include "tests/kernels/backends.h"

#include <thread>

#include "kernels/cpu/linalg/matrix_rank.h"
#include "kernels/cpu/nn/dropout.h"
#include "kernels/cpu/sampling/bernoulli/bernoulli.h"
#include "kernels/cpu/sampling/logits/launch.h"
#include "kernels/cpu/sampling/multinomial/multinomial.h"

namespace torch_paddle::kernels::testing {
namespace {

using cpu::Isa;

constexpr int kThreadCount = 3;

void run_on_threads(int64_t size, int64_t grain, const cpu::RangeTask& task) {
  const int64_t share = ceil_div(size, lesser<int64_t>(kThreadCount, ceil_div(size, grain)));
  std::vector<std::jthread> threads;
  for (int64_t begin = 0; begin < size; begin += share) {
    threads.emplace_back(task, begin, lesser(size, begin + share));
  }
}

template <Isa isa>
Backend cpu_backend(const std::string& name, cpu::Threads threads = {}) {
  return {.name = name + " on " + std::to_string(threads.count) + " threads",
          .multinomial = [=](const auto& args) { return cpu::multinomial<isa>(args, threads); },
          .bernoulli = [=](const auto& args) { return cpu::bernoulli<isa>(args, threads); },
          .matrix_rank = [=](const auto& args) { return cpu::matrix_rank<isa>(args, threads); },
          .dropout =
              [=](const auto& args) {
                cpu::dropout<isa>(args, threads);
                return true;
              },
          .run_row_job = [=](const auto& job) { return cpu::run_row_job<isa>(job, threads); },
          .log_prob_backward =
              [=](const auto& args) {
                cpu::log_prob_backward<isa>(args, threads);
                return true;
              },
          .penalize = [=](const auto& args) { return cpu::penalize(args, threads); },
          .nms = [=](const auto& args) { return cpu::nms<isa>(args, threads); }};
}

}  // namespace

cpu::Threads several_threads() {
  return {.count = kThreadCount, .run = run_on_threads};
}

Backend reference_backend() {
  return cpu_backend<Isa::kBaseline>("baseline");
}

std::vector<Backend> cpu_backends() {
  std::vector<Backend> backends;
  for_each_isa([&]<Isa isa>(const char* name) {
    backends.push_back(cpu_backend<isa>(name));
    backends.push_back(cpu_backend<isa>(name, several_threads()));
  });
  return backends;
}

}  // namespace torch_paddle::kernels::testing
