// Method::kIndependent for a few draws from each of many rows of one block. A row is one long chain
// of dependent steps, so each step is taken for a batch of rows before the next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cpu/sampling/multinomial/block.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kMaxShortRowSamples = kUnitsPerCounter<uint32_t>;
constexpr int kShortRowBatch = 16;
static_assert(kShortRowBatch % kPhiloxBatch == 0);

// `weights` holds `rows` rows from `first` on, `stride` apart and padded with zeros to `length`.
template <int length, class Real>
[[gnu::noinline]] bool sample_short_batch(const MultinomialArgs& args, const Real* weights,
                                          int64_t stride, int64_t first, int rows) {
  Mass masses[kShortRowBatch];
  for (int row = 0; row < rows; ++row) {
    masses[row] = block_mass<length>(weights + (row * stride));
  }
  ShareScale<Real> scales[kShortRowBatch];
  for (int row = 0; row < rows; ++row) {
    scales[row] = share_scale<Real>(can_draw_from(masses[row]) ? masses[row] : to_mass(1));
  }
  alignas(kCacheLine) int32_t sums[kShortRowBatch][length];
  for (int row = 0; row < rows; ++row) {
    Vector<int32_t, kLanes<Real>> total{};
    for (int i = 0; can_draw_from(masses[row]) && i < length; i += kSegmentSize) {
      sum_segment(weights + (row * stride) + i, scales[row], total, sums[row] + i);
    }
  }
  Bits128 bits[kShortRowBatch];
  fill_first_counters(args.keys, Domain::kMultinomial, first, rows, bits);

  const auto samples = static_cast<int>(args.samples);
  int64_t* out = args.out + (first * samples);
  bool all_good = true;
  for (int row = 0; row < rows; ++row, out += samples) {
    if (!can_draw_from(masses[row])) [[unlikely]] {
      std::fill_n(out, samples, args.categories);
      all_good = false;
      continue;
    }
    for (int sample = 0; sample < kMaxShortRowSamples && sample < samples; ++sample) {
      const int32_t target =
          share_target(unit_of<uint32_t>(bits[row], sample), sums[row][length - 1]);
      unsigned category = 0;
      for (int i = 0; i < length; i += kSegmentSize) {
        category += count_in_segment(sums[row] + i, target);
      }
      out[sample] = category;
    }
  }
  return all_good;
}

template <class T>
bool sample_short_rows(const MultinomialArgs& args, int64_t begin, int64_t end) {
  const auto categories = static_cast<int>(args.categories);
  const int length = padded_length(categories);
  const auto sample_batch =
      visit_padded_length(length, []<int padded> { return &sample_short_batch<padded, Wide<T>>; });
  const bool in_place = std::is_same_v<T, Wide<T>> && categories == length;
  alignas(kCacheLine) Wide<T> copies[kShortRowBatch * kBlockSize];
  std::fill_n(copies, in_place ? 0 : lesser<int64_t>(kShortRowBatch, end - begin) * length, 0);
  bool all_good = true;
  for (int64_t first = begin; first < end; first += kShortRowBatch) {
    const auto rows = static_cast<int>(lesser<int64_t>(kShortRowBatch, end - first));
    if (in_place) {
      all_good &=
          sample_batch(args, row_weights<Wide<T>>(args, first), args.row_stride, first, rows);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        copy_wide(row_weights<T>(args, first + row), categories, copies + (row * length));
      }
      all_good &= sample_batch(args, copies, length, first, rows);
    }
  }
  return all_good;
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
