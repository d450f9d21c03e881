// Every backend drops the elements whose trials hit.
#include <gtest/gtest.h>

#include <vector>

#include "tests/kernels/backends.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {
namespace {

template <class T>
class DropoutTest : public ::testing::Test {};
TYPED_TEST_SUITE(DropoutTest, FloatTypes);

TYPED_TEST(DropoutTest, BackendsAgree) {
  using T = TypeParam;
  constexpr int64_t kRows = 3;
  const int64_t words[2 * kRows] = {1, 2, 3, 4, 5, 6};
  const KeySource keys{.seed = words, .step = words + 1, .row_stride = 2, .per_row = true};
  for (const int64_t length : {1, 7, 8, 513, 20001}) {
    const std::vector<T> x = random_values<T>(Spread::kAnything, kRows * length, length);
    // So that the coarse bits leave the last element of the first row unsettled.
    const auto last_bits = unit_at<uint16_t>(row_stream(keys, Domain::kDropout, 0), length - 1);
    for (const double p : {(last_bits + 0.001) * kCoarseStep, (last_bits + 0.999) * kCoarseStep}) {
      std::vector<T> expected(x.size());
      for (int64_t i = 0; i < kRows * length; ++i) {
        const Stream stream = row_stream(keys, Domain::kDropout, i / length);
        const auto fine = static_cast<double>(unit_at<uint64_t>(second_stream(stream), i % length));
        const double uniform =
            (unit_at<uint16_t>(stream, i % length) + (fine * 0x1p-64)) * kCoarseStep;
        expected[i] = uniform < p ? T{} : narrow<T>(widen(x[i]) * Wide<T>{1.5});
      }
      for (const auto& backends : {cpu_backends(), cuda_backends()}) {
        for (const Backend& backend : backends) {
          std::vector<T> out(x.size(), one<T>());
          backend.dropout({Format<T>::kType, x.data(), p, 1.5, kRows, length, keys, out.data()});
          ASSERT_EQ(out, expected) << backend.name << ", rows of " << length;
        }
      }
    }
  }
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
