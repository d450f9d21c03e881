// Times the C++ door beside ATen, on two threads.
#include <ATen/Parallel.h>
#include <ATen/ops/rand.h>
#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "ops/bernoulli.h"
#include "ops/multinomial.h"

namespace {

// `prepare()` makes the input that both implementations take.
template <class Prepare, class Ours, class Theirs>
void compare(const std::string& job, Prepare prepare, Ours ours, Theirs theirs) {
  const auto add = [&](const std::string& name, auto call) {
    benchmark::RegisterBenchmark((job + "/" + name).c_str(),
                                 [=](benchmark::State& state) {
                                   const auto input = prepare();
                                   while (state.KeepRunning()) {
                                     benchmark::DoNotOptimize(call(input));
                                   }
                                 })
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  };
  add("torch_paddle", ours);
  add("ATen", theirs);
}

void compare_multinomial(const std::vector<int64_t>& shape, int64_t samples, bool replacement) {
  compare(
      c10::str("multinomial/", at::IntArrayRef(shape), "/", samples, replacement ? "/with" : ""),
      [=] { return at::rand(shape).clamp_min(1e-4); },
      [=](const at::Tensor& x) { return torch_paddle::multinomial(x, samples, replacement); },
      [=](const at::Tensor& x) { return x.multinomial(samples, replacement); });
}

void add_samplers() {
  compare_multinomial({64, 128256}, 1, false);
  compare_multinomial({1, 128256}, 1, false);
  compare_multinomial({4096, 32}, 1, false);
  compare_multinomial({3, 4}, 100000, true);
  compare_multinomial({1000000}, 1000000, true);
  compare_multinomial({1000}, 100, false);
  compare_multinomial({256, 32000}, 8, false);
  compare_multinomial({1000000}, 1024, false);
  compare_multinomial({1024, 10000}, 5000, false);
  compare_multinomial({1000000}, 1000000, false);
  compare(
      "bernoulli/2^20", [] { return at::rand({1 << 20}); },
      [](const at::Tensor& x) { return torch_paddle::bernoulli(x); },
      [](const at::Tensor& x) { return x.bernoulli(); });
}

}  // namespace

int main(int argc, char** argv) {
  at::set_num_threads(2);
  add_samplers();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
