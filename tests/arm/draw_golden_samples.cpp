// Makes the calls of tests/sampling/test_golden.py on the kernels alone, for where torch cannot
// run. Each digest's samples go into a file of its name, as int64.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "kernels/common/sampling/random/fold_in.h"
#include "tests/kernels/backends.h"
#include "tests/kernels/multinomial_problem.h"

namespace torch_paddle::kernels::testing {
namespace {

constexpr int64_t kRows = 3;
constexpr int64_t kRowKeys[2 * kRows] = {0, 9, 1, 9, 2, 9};
constexpr KeySource kKeys[] = {
    {.base = {.seed = (uint64_t{1} << 63) + 5, .step = static_cast<uint64_t>(-3)}},
    {.seed = kRowKeys, .step = kRowKeys + 1, .row_stride = 2, .per_row = true}};

constexpr Shape kRegimes[] = {
    {kRows, 20, 1, false},        {kRows, 200, 3, true},      {kRows, 5, 300, true},
    {kRows, 100, 300, true},      {kRows, 3001, 1, false},    {kRows, 30001, 100, true},
    {kRows, 3001, 2000, true},    {kRows, 40, 6, false},      {kRows, 3001, 200, false},
    {kRows, 20, 11, false},       {kRows, 3001, 1000, false}, {kRows, 8, 2, false},
    {kRows, 7, 2, false},         {kRows, 1003, 250, false},  {kRows, 1003, 251, false},
    {kRows, 5000, 256, false},    {kRows, 5000, 257, false},  {kRows, 300000, 2343, false},
    {kRows, 300000, 2344, false}, {kRows, 300000, 1, false},  {kRows, 300000, 50000, true}};

constexpr Filters filters(double temperature, double top_k, double top_p, double min_p) {
  return {{.constant = temperature}, {.constant = top_k}, {.constant = top_p}, {.constant = min_p}};
}

constexpr Filters kSettings[] = {filters(1, 0, 1, 0),      filters(0, 5, 0.5, 0.1),
                                 filters(0.7, 50, 1, 0),   filters(1.3, 0, 0.9, 0),
                                 filters(1, 0, 0.2, 0),    filters(0.8, 7, 0.8, 0),
                                 filters(1.5, 0, 1, 0.05), filters(2, 3000, 0.95, 0.01)};

template <class T>
std::vector<T> fixed_weights(int64_t categories, double scale = 1, double shift = 0) {
  std::vector<T> values(kRows * categories);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const auto mixed = static_cast<int>(((i * 2654435761) + 12345) % 1000003);
    const double weight = std::ldexp(((mixed % 997) + 24) / 1021.0, -(mixed % 9));
    values[i] = narrow<T>(static_cast<Wide<T>>((weight * scale) + shift));
  }
  return values;
}

template <class T>
std::vector<T> fixed_logits(int64_t categories) {
  return fixed_weights<T>(categories, 24, -12);
}

template <class T>
TokenRows rows_of(const std::vector<T>& values) {
  const int64_t categories = std::ssize(values) / kRows;
  return {.type = Format<T>::kType,
          .values = values.data(),
          .count = kRows,
          .batch = {.dims = 1, .sizes = {kRows}, .strides = {categories}},
          .categories = static_cast<int>(categories)};
}

class GoldenWriter {
 public:
  GoldenWriter(Backend backend, std::filesystem::path folder)
      : backend_(std::move(backend)), folder_(std::move(folder)) {}

  void write_all() {
    std::filesystem::remove_all(folder_);
    std::filesystem::create_directories(folder_);
    write_for<Half>(" torch.float16");
    write_for<BFloat16>(" torch.bfloat16");
    write_for<float>(" torch.float32");
    write_for<double>(" torch.float64");
    write_folded_keys();
    sample(fixed_logits<float>((1 << 20) + 1), kKeys[0], filters(1, 0, 0.3, 0));
    write("sample of 2^20 + 1");
  }

 private:
  template <class T>
  void write_for(const std::string& dtype) {
    for (const Shape& regime : kRegimes) {
      write_multinomial<T>(regime, dtype);
    }
    write_trials<T>(dtype);
    for (const int categories : {18, 1000, 70001}) {
      write_tokens<T>(categories, " of " + std::to_string(categories) + dtype);
    }
  }

  template <class T>
  void write_multinomial(const Shape& regime, const std::string& dtype) {
    const auto [rows, categories, count, replacement] = regime;
    std::vector<T> x = fixed_weights<T>(categories);
    for (int64_t i = categories + 3; i < 2 * categories; ++i) {
      x[i] = narrow<T>(widen(x[i]) / 16);
    }
    for (const KeySource& keys : kKeys) {
      backend_.multinomial({Format<T>::kType, x.data(), rows, categories, categories, count,
                            replacement, keys, room_for(rows * count)});
    }
    write(std::to_string(count) + "-of-" + std::to_string(categories) +
          (replacement ? "-with" : "-without") + dtype);
  }

  template <class T>
  void write_trials(const std::string& dtype) {
    const std::vector<T> x = fixed_weights<T>(100001);
    std::vector<T> out(x.size());
    const auto keep_hits = [&] {
      std::ranges::transform(out, room_for(std::ssize(out)), [](T v) { return widen(v) > 0; });
    };
    for (const KeySource& keys : kKeys) {
      const int64_t rows = keys.per_row ? kRows : 1;
      for (const T* probabilities : {x.data(), static_cast<const T*>(nullptr)}) {
        backend_.bernoulli(
            {Format<T>::kType, probabilities, 0.3, rows, std::ssize(x) / rows, keys, out.data()});
        keep_hits();
      }
    }
    write("bernoulli" + dtype);
    for (const KeySource& keys : kKeys) {
      const int64_t rows = keys.per_row ? kRows : 1;
      backend_.dropout(
          {Format<T>::kType, x.data(), 0.3, 1 / 0.7, rows, std::ssize(x) / rows, keys, out.data()});
      keep_hits();
    }
    write("dropout" + dtype);
  }

  template <class T>
  void write_tokens(int categories, const std::string& suffix) {
    const std::vector<T> logits = fixed_logits<T>(categories);
    for (const KeySource& keys : kKeys) {
      for (const Filters& settings : kSettings) {
        sample(logits, keys, settings);
      }
    }
    write("sample" + suffix);
    const std::vector<T> weights = fixed_weights<T>(categories);
    Wide<T> scores[kRows];
    for (const bool truncated : {true, false}) {
      backend_.run_row_job(TopPArgs{.rows = rows_of(weights),
                                    .draws = {{.base = {.seed = 5}}, room_for(kRows), scores},
                                    .ps = {.constant = categories / 20.0},
                                    .truncated = truncated});
    }
    write("top_p_sampling" + suffix);
  }

  void write_folded_keys() {
    for (const int64_t data : {int64_t{0}, int64_t{-1}, int64_t{1} << 40}) {
      const FoldInArgs args{kRows, kKeys[1], &data, 0, room_for(2 * kRows)};
      for (int64_t row = 0; row < kRows; ++row) {
        fold_in_one(args, row);
      }
    }
    write("fold_in");
  }

  template <class T>
  void sample(const std::vector<T>& logits, const KeySource& keys, const Filters& settings) {
    backend_.run_row_job(
        SampleArgs{rows_of(logits), {keys, room_for(kRows), nullptr}, settings, Logprobs::kNone});
  }

  int64_t* room_for(int64_t count) {
    samples_.resize(samples_.size() + count);
    return samples_.data() + samples_.size() - count;
  }

  void write(const std::string& name) {
    std::ofstream(folder_ / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(samples_.data()),
               static_cast<std::streamsize>(samples_.size() * sizeof(int64_t)));
    samples_.clear();
  }

  Backend backend_;
  std::filesystem::path folder_;
  std::vector<int64_t> samples_;
};

}  // namespace
}  // namespace torch_paddle::kernels::testing

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test
int main(int argc, char** argv) {
  namespace testing = torch_paddle::kernels::testing;
  if (argc != 2) {
    std::cerr << "usage: draw_golden_samples FOLDER\n";
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  const std::vector<testing::Backend> backends = testing::cpu_backends();
  testing::GoldenWriter(backends.front(), folder / "one_thread").write_all();
  testing::GoldenWriter(backends.back(), folder / "several_threads").write_all();
}
