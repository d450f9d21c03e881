// Random arrivals almost never tie, so these plant the ties.
#include "kernels/cpu/sampling/multinomial/arrival_sort.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace torch_paddle::kernels::testing {
namespace {

using cpu::TORCH_PADDLE_ISA::ArrivalRange;
using cpu::TORCH_PADDLE_ISA::ArrivalSorter;

// Only the bits in `mask` vary.
std::vector<int64_t> random_arrivals(int64_t size, uint64_t mask) {
  std::mt19937_64 engine(size);
  std::vector<int64_t> arrivals(size);
  for (int64_t& arrival : arrivals) {
    const int64_t time =
        (static_cast<int64_t>(engine() & mask) / 4 * 3) + static_cast<int64_t>(engine() % 3);
    arrival = engine() % 5 == 0 ? kNeverArrives : time;
  }
  arrivals[0] = 0;
  return arrivals;
}

TEST(ArrivalSorter, MatchesAStableSortWhenTimesTieOrNearlyTie) {
  for (const int64_t size : {2, 31, 32, 33, 700, 5000}) {
    for (const uint64_t mask : {uint64_t{0}, uint64_t{0xff}, uint64_t{0xf} << 60, UINT64_MAX}) {
      const auto arrivals = random_arrivals(size, mask);
      std::vector<int64_t> expected(size);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, {}, [&](int64_t index) { return arrivals[index]; });
      const int64_t arriving = size - std::ranges::count(arrivals, kNeverArrives);
      ArrivalRange range;
      range.include(arrivals);
      for (const int64_t wanted : {int64_t{1}, ceil_div(arriving, 2), arriving, size}) {
        SCOPED_TRACE(::testing::Message() << wanted << " of " << size << ", mask " << mask);
        std::vector<int64_t> out(wanted);
        ArrivalSorter sorter(size, 3);
        ASSERT_EQ(sorter.sort(arrivals.data(), range, wanted, out.data(), {}), wanted <= arriving);
        ASSERT_TRUE(wanted > arriving || std::equal(out.begin(), out.end(), expected.begin()));
      }
    }
  }
}

}  // namespace
}  // namespace torch_paddle::kernels::testing
