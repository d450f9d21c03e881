// One block of weights: its mass, and the table that turns 32 random bits into a category.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/sampling/multinomial/shares.h"
#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// How much of a zero-padded block has to be read: further zeros change neither mass nor shares.
TORCH_PADDLE_INLINE int padded_length(int length) {
  return length <= kSegmentSize ? kSegmentSize : 1 << bit_width(length - 1);
}

// The vertical levels of the mass's summation tree, over the vectors at multiples of `stride`.
template <int length, int stride, class T, class Signs>
TORCH_PADDLE_INLINE Vector<Wide<T>> sum_vectors(const T* weights, Signs& signs) {
  if constexpr (stride == length) {
    const Vector<Wide<T>> vector = load_wide(weights);
    signs |= bit_cast<Signs>(vector);
    return vector;
  } else {
    const auto even = sum_vectors<length, 2 * stride>(weights, signs);
    return even + sum_vectors<length, 2 * stride>(weights + stride, signs);
  }
}

// For a block that holds a sign bit, which may be a harmless -0, or whose `sum` is not finite.
template <class T>
[[gnu::noinline]] Mass suspect_mass(const T* weights, int length, Wide<T> sum) {
  using Real = Wide<T>;
  decltype(Vector<Real>{} < 0) negative{};
  for (int i = 0; i < length; i += kLanes<Real>) {
    negative |= load_wide(weights + i) < 0;
  }
  if (any_sign(negative)) {
    return kBadMass;
  }
  if (is_below_infinity(sum)) {
    return to_mass(sum);
  }
  Real scaled[kBlockSize]{};
  for (int i = 0; i < length; i += kLanes<Real>) {
    store(scaled + i, load_wide(weights + i) * Real{kOverflowScale});
  }
  decltype(negative) signs{};
  return overflowed_mass(sum_by_halves(sum_vectors<kBlockSize, kLanes<Real>>(scaled, signs)));
}

template <int length, class T>
TORCH_PADDLE_INLINE Mass block_mass(const T* weights) {
  using Real = Wide<T>;
  decltype(Vector<Real>{} < 0) signs{};
  const Real sum = sum_by_halves(sum_vectors<length, kLanes<Real>>(weights, signs));
  if (any_sign(signs) || !is_below_infinity(sum)) [[unlikely]] {
    return suspect_mass(weights, length, sum);
  }
  return to_mass(sum);
}

// Calls `visitor.operator()<length>()`, for a `length` that padded_length gave.
template <int longest = kBlockSize, class Visitor>
auto visit_padded_length(int length, const Visitor& visitor) {
  if constexpr (longest > kSegmentSize) {
    if (length < longest) {
      return visit_padded_length<longest / 2>(length, visitor);
    }
  }
  return visitor.template operator()<longest>();
}

// Writes the running sums of kSegmentSize shares, continuing from `total`, which it advances.
template <class T, class Shares>
TORCH_PADDLE_INLINE void sum_segment(const T* weights, ShareScale<Wide<T>> scale, Shares& total,
                                     int32_t* sums) {
  for (int i = 0; i < kSegmentSize; i += kLanesOf<Shares>) {
    const Shares running = running_sums(
        __builtin_convertvector(untruncated_share(load_wide(weights + i), scale), Shares));
    store(sums + i, total + running);
    total += broadcast_last(running);
  }
}

// A copy of a block that is shorter than kBlockSize, or that is about to be edited.
template <class Real>
class PaddedBlock {
 public:
  template <class T>
  void assign(const T* weights, int length) {
    length_ = padded_length(length);
    for (int i = length / kSegmentSize * kSegmentSize; i < length_; i += kSegmentSize) {
      std::fill_n(weights_ + i, kSegmentSize, Real{0});
    }
    copy_wide(weights, length, weights_);
  }

  void erase(int index) { weights_[index] = 0; }

  [[nodiscard]] const Real* weights() const { return weights_; }
  [[nodiscard]] int length() const { return length_; }

  [[nodiscard]] Mass mass() const {
    return visit_padded_length(length_, [&]<int length> { return block_mass<length>(weights_); });
  }

 private:
  alignas(kCacheLine) Real weights_[kBlockSize];
  int length_;
};

// The running sums of a block's shares, with an index that makes a search read two cache lines.
class alignas(kCacheLine) ShareTable {
 public:
  // `length` is a multiple of kSegmentSize.
  template <class T>
  TORCH_PADDLE_INLINE void assign(const T* weights, int length, ShareScale<Wide<T>> scale) {
    if (length < kBlockSize) {
      std::fill_n(segment_sums_, kSegmentSize, INT32_MAX);
    }
    Vector<int32_t, kLanes<Wide<T>>> total{};
    for (int64_t segment = 0; segment < length / kSegmentSize; ++segment) {
      sum_segment(weights + (segment * kSegmentSize), scale, total,
                  sums_ + (segment * kSegmentSize));
      segment_sums_[segment] = total[0];
    }
    segment_sums_[kSegmentSize - 1] = total[0];
  }

  template <class Real>
  void assign(const PaddedBlock<Real>& block, Mass mass) {
    assign(block.weights(), block.length(), share_scale<Real>(mass));
  }

  // Block `block` of a row, whose mass is known.
  template <class T>
  void assign(const T* row, int64_t categories, int64_t block, Mass mass) {
    const T* weights = row + (block * kBlockSize);
    const int length = block_length(categories, block);
    if (length % kSegmentSize == 0) {
      assign(weights, length, share_scale<Wide<T>>(mass));
    } else {
      PaddedBlock<Wide<T>> padded;
      padded.assign(weights, length);
      assign(padded, mass);
    }
  }

  [[nodiscard]] const int32_t* sums() const { return sums_; }
  [[nodiscard]] int32_t total() const { return segment_sums_[kSegmentSize - 1]; }

  // The first category of the segment in which `target` falls.
  [[nodiscard]] unsigned find_segment(int32_t target) const {
    return kSegmentSize * count_in_segment(segment_sums_, target);
  }

  [[nodiscard]] unsigned find(uint32_t bits) const {
    const int32_t target = share_target(bits, total());
    const unsigned segment = find_segment(target);
    return segment + count_in_segment(sums_ + segment, target);
  }

 private:
  static_assert(kBlockSize == kSegmentSize * kSegmentSize);
  int32_t segment_sums_[kSegmentSize];  // the last is the total, however short the block
  int32_t sums_[kBlockSize];
};

template <class T>
TORCH_PADDLE_INLINE void prefetch_block(const T* weights) {
  for (int i = 0; i < kBlockSize; i += kCacheLine / sizeof(T)) {
    __builtin_prefetch(weights + i);
  }
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
