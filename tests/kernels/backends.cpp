#include "tests/kernels/backends.h"

#include <thread>

#include "kernels/cpu/bernoulli.h"
#include "kernels/cpu/multinomial.h"
#include "kernels/cuda/bernoulli.h"
#include "kernels/cuda/multinomial.h"
#include "tests/kernels/cuda_shim/host_device.h"
#include "tests/kernels/cuda_shim/shim.h"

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
          .bernoulli = [=](const auto& args) { return cpu::bernoulli<isa>(args, threads); }};
}

template <Isa isa>
void add_cpu_backends(std::vector<Backend>& backends, const std::string& name) {
  backends.push_back(cpu_backend<isa>(name));
  backends.push_back(cpu_backend<isa>(name, {.count = kThreadCount, .run = run_on_threads}));
}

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

Backend cuda_backend(const std::string& name, cuda_shim::Order order, int64_t max_grid) {
  return {.name = name,
          .multinomial = on_shim(cuda::multinomial, order, max_grid),
          .bernoulli = on_shim(cuda::bernoulli, order, max_grid)};
}

}  // namespace

Backend reference_backend() {
  return cpu_backend<Isa::kBaseline>("baseline");
}

std::vector<Backend> cpu_backends() {
  std::vector<Backend> backends;
  add_cpu_backends<Isa::kBaseline>(backends, "baseline");
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    add_cpu_backends<Isa::kAvx2>(backends, "AVX2");
  }
#endif
#ifdef __SANITIZE_ADDRESS__
  add_cpu_backends<Isa::kPortable512>(backends, "portable 512-bit vectors");
#elif defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw")) {
    add_cpu_backends<Isa::kAvx512>(backends, "AVX-512");
  }
#endif
  return backends;
}

std::vector<Backend> cuda_backends() {
  return {cuda_backend("CUDA, forward", cuda_shim::Order::kForward, 1000),
          cuda_backend("CUDA, reverse", cuda_shim::Order::kReverse, 2)};
}

}  // namespace torch_paddle::kernels::testing
