// A row of logits or probabilities as groups of tokens, each with its maximum.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/logsumexp.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/simd.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// Fewer spans than this are not worth a thread.
constexpr int kSpanGrain = 32;

// Infinity in the lanes whose bit is set, and minus infinity in the others.
template <class Real>
TORCH_PADDLE_INLINE Vector<Real> lane_limits(uint32_t bits) {
  constexpr int kCount = kLanes<Real>;
  if constexpr (kIsa == Isa::kAvx512) {
    using Bits = Vector<Ordinal<Real>>;
    const Bits own = generate<Bits>([](int lane) { return 1 << lane; });
    return (own & static_cast<int32_t>(bits)) != 0 ? Vector<Real>{} + kInfinity<Real>
                                                   : Vector<Real>{} - kInfinity<Real>;
  } else {
    // Without mask registers, a table spares the vector units three instructions.
    alignas(kCacheLine) static constexpr auto kLimits = [] {
      std::array<Real, kCount << kCount> limits{};
      for (int i = 0; i < std::ssize(limits); ++i) {
        limits[i] = ((i / kCount >> (i % kCount)) & 1) != 0 ? kInfinity<Real> : -kInfinity<Real>;
      }
      return limits;
    }();
    return load<Vector<Real>>(&kLimits[size_t{bits % (1U << kCount)} * kCount]);
  }
}

// Lane i becomes minus infinity unless bit `first` + i of `bits` is set. A NaN that stays becomes
// infinity, which makes a row just as bad.
template <class Real>
TORCH_PADDLE_INLINE Vector<Real> keep_lanes(Vector<Real> values, const void* bits, size_t first) {
  using Piece = std::conditional_t<(kLanes<Real> > 8), uint16_t, uint8_t>;
  const auto piece = load<Piece>(static_cast<const uint8_t*>(bits) + (first / 8));
  return smaller_lanes(values, lane_limits<Real>(piece >> (first % 8)));
}

// 32 values in registers: the tokens of a group, or the maxima of a span.
template <class Real>
struct Group {
  static constexpr int kVectors = kGroupTokens / kLanes<Real>;
  Vector<Real> vectors[kVectors];

  template <class T>
  TORCH_PADDLE_INLINE static Group at(const T* from) {
    Group group;
    group.read</*in_order=*/true>(from);
    return group;
  }

  // These work in place, because GCC copies a group through memory where two branches meet.
  // Widening every other bfloat16 takes no shuffle, but changes the tokens' order.
  template <bool in_order, class T>
  TORCH_PADDLE_INLINE void read(const T* from) {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (!in_order && std::is_same_v<T, BFloat16>) {
        const auto pairs = load<Vector<uint32_t>>(from + (i / 2 * 2 * kLanes<Real>));
        vectors[i] = bit_cast<Vector<Real>>(i % 2 == 0 ? pairs << 16 : pairs & 0xffff0000U);
      } else {
        vectors[i] = load_wide(from + (i * kLanes<Real>));
      }
    }
  }

  // Token i becomes minus infinity unless bit i of the word is set.
  TORCH_PADDLE_INLINE void keep(const uint32_t* word) {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      vectors[i] = keep_lanes<Real>(vectors[i], word, i * kLanes<Real>);
    }
  }

  // Writes minus infinity for the values below `floor`.
  TORCH_PADDLE_INLINE void write(Real* to, Real floor = -kInfinity<Real>) const {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      store(to + (i * kLanes<Real>),
            vectors[i] < floor ? Vector<Real>{} - kInfinity<Real> : vectors[i]);
    }
  }

  // Bit i is set if `test` is true of value i.
  template <class Test>
  [[nodiscard]] TORCH_PADDLE_INLINE uint32_t where(const Test& test) const {
    uint32_t bits = 0;
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      bits |= true_lanes(test(vectors[i])) << (i * kLanes<Real>);
    }
    return bits;
  }

  [[nodiscard]] TORCH_PADDLE_INLINE uint32_t at_least(Real floor) const {
    return where([&](Vector<Real> values) { return values >= floor; });
  }

  [[nodiscard]] TORCH_PADDLE_INLINE Vector<Real> largest() const {
    Vector<Real> result = vectors[0];
#pragma GCC unroll 16
    for (int i = 1; i < kVectors; ++i) {
      result = larger_lanes(result, vectors[i]);
    }
    return result;
  }
};

template <class Visit>
TORCH_PADDLE_INLINE void for_each_bit(uint32_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) {
    visit(std::countr_zero(bits));
  }
}

// Bit i says whether the group's token i is allowed.
TORCH_PADDLE_INLINE uint32_t mask_word(const RowMask& mask, int group) {
  const int first = group * kGroupTokens;
  if (first + kGroupTokens <= mask.tokens) {
    return mask.kind == MaskKind::kBits ? load<uint32_t>(mask.bytes + (first / 8))
                                        : nonzero_bytes(mask.bytes + first);
  }
  uint32_t word = 0;
  for (int bit = 0; first + bit < mask.tokens; bit += 8) {
    word |= mask.eight_from(first + bit) << bit;
  }
  return word;
}

// Prefetches the group that lies `bytes` after the one at `from`. The default suits a pass that
// reads on: the hardware's own prefetch stops at each page.
template <int locality = 3, class T>
TORCH_PADDLE_INLINE void prefetch_ahead(const T* from, uintptr_t bytes = 2048) {
  for (uintptr_t line = 0; line < kGroupTokens * sizeof(T); line += kCacheLine) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(from) + bytes + line;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the array
    __builtin_prefetch(reinterpret_cast<void*>(address), /*rw=*/0, locality);
  }
}

// Pairs are first formed within 16 bytes, and then of 16 bytes each, as x86 shuffles fastest.
template <class Real, int count, int member>
constexpr int pair_member(int lane) {
  constexpr int kInnerLanes = 16 / sizeof(Real);
  constexpr int kUnit = count <= kInnerLanes ? 1 : kInnerLanes;
  constexpr int kWidth = count <= kInnerLanes ? kInnerLanes : kLanes<Real>;
  constexpr int kPairs = kWidth / kUnit / 2;
  const int pair = lane % kWidth / kUnit;
  return (pair / kPairs * kLanes<Real>)+(lane / kWidth * kWidth) +
         (((2 * (pair % kPairs)) + member) * kUnit) + (lane % kUnit);
}

// Divides the lanes among the maxima of `count` groups from `first` on. When there are as many
// groups as lanes, lane i holds that of group `first` + i. That of group i is in some lane of
// `fold(i)`.
template <int count, class Real, class Fold>
TORCH_PADDLE_INLINE Vector<Real> merge_maxima(const Fold& fold, int64_t first) {
  if constexpr (count == 1) {
    return fold(first);
  } else {
    const Vector<Real> a = merge_maxima<count / 2, Real>(fold, first);
    const Vector<Real> b = merge_maxima<count / 2, Real>(fold, first + (count / 2));
    return larger_lanes(shuffle<kLanes<Real>, pair_member<Real, count, 0>>(a, b),
                        shuffle<kLanes<Real>, pair_member<Real, count, 1>>(a, b));
  }
}

// Reads a group, in any order, for a pass that reads on. If `masked`, `words` has one for each.
template <bool masked, class T>
TORCH_PADDLE_INLINE Group<Wide<T>> read_ahead(const T* values, const uint32_t* words,
                                              int64_t index) {
  prefetch_ahead(values + (index * kGroupTokens));
  Group<Wide<T>> group;
  group.template read</*in_order=*/masked>(values + (index * kGroupTokens));
  if constexpr (masked) {
    group.keep(words + index);
  }
  return group;
}

// Returns whether it found NaN.
template <bool masked, class T, class Real>
[[gnu::noinline]] bool fill_maxima(const T* values, const uint32_t* words, int begin, int end,
                                   Real* maxima) {
  auto ordered = ~Vector<Ordinal<Real>>{};
  const auto fold = [&](int64_t index) __attribute__((always_inline)) {
    const Group<Real> group = read_ahead<masked>(values, words, index);
    // A mask leaves no NaN.
#pragma GCC unroll 16
    for (int i = 0; i < (masked ? 0 : Group<Real>::kVectors); i += 2) {
      ordered &= ordered_lanes(group.vectors[i], group.vectors[i + 1]);
    }
    return group.largest();
  };
  int index = begin;
  for (; index + kLanes<Real> <= end; index += kLanes<Real>) {
    // A grammar often blocks nearly everything, and those logits are not even read.
    if (masked &&
        std::reduce(words + index, words + index + kLanes<Real>, 0U, std::bit_or{}) == 0) {
      store(maxima + index, Vector<Real>{} - kInfinity<Real>);
    } else {
      store(maxima + index, merge_maxima<kLanes<Real>, Real>(fold, index));
    }
  }
  for (; index < end; ++index) {
    maxima[index] = largest_lane(fold(index));
  }
  return true_lanes(~ordered) != 0;
}

// Only the passes that read every token are compiled for each element type.
template <class Real>
class TokenGroups {
 public:
  TokenGroups(const TokenRows& rows, const Threads& threads)
      : rows_(rows),
        threads_(threads),
        whole_groups_(rows.categories / kGroupTokens),
        spans_(count_spans(rows.categories)),
        maxima_(make_scratch<Real>(int64_t{spans_} * kSpanGroups)),
        words_(make_scratch<uint32_t>(rows.mask.kind == MaskKind::kNone ? 0 : whole_groups_ + 1)) {
    std::fill_n(maxima_.get(), spans_ * kSpanGroups, -kInfinity<Real>);
    std::ranges::fill(tail_, -kInfinity<Real>);
  }

  // Starts on a row. `pass(begin, end)` is called for ranges of spans. It must find their maxima,
  // and return whether it found NaN, as fill_spans does.
  template <class Pass>
  void open(int64_t row, const Pass& pass) {
    start_row(row);
    std::atomic<bool> found_nan = false;
    parallel_for(threads_, spans_, kSpanGrain, [&](int begin, int end) {
      if (pass(begin, end)) {
        found_nan = true;
      }
    });
    Vector<Real> largest = span(0).largest();
    for (int index = 1; index < spans_; ++index) {
      largest = larger_lanes(largest, span(index).largest());
    }
    top_ = found_nan ? quiet_nan<Real>() : largest_lane(largest);
  }

  TORCH_PADDLE_INLINE bool fill_spans(int begin, int end) {
    const bool found_nan = with_element_type([&]<class T> {
      auto* fill = words_ ? fill_maxima<true, T, Real> : fill_maxima<false, T, Real>;
      return fill(static_cast<const T*>(values_), words_.get(), begin * kSpanGroups,
                  lesser(end * kSpanGroups, whole_groups_), maxima_.get());
    });
    const bool has_tail = end == spans_ && rows_.categories % kGroupTokens != 0;
    return (has_tail && fill_maxima<false>(tail_, nullptr, 0, 1, maxima_.get() + whole_groups_)) ||
           found_nan;
  }

  // Makes the open row bad if it has a negative value.
  void refuse_negatives() {
    std::atomic<bool> found = std::any_of(tail_, tail_ + (rows_.categories % kGroupTokens),
                                          [](Real value) { return value < 0; });
    parallel_for(threads_, whole_groups_, kSpanGrain * kSpanGroups, [&](int begin, int end) {
      Vector<Ordinal<Real>> negative{};
      for (int index = begin; index < end; ++index) {
        for (const Vector<Real>& values : group</*in_order=*/false>(index).vectors) {
          negative |= values < 0;
        }
      }
      if (true_lanes(negative) != 0) {
        found = true;
      }
    });
    top_ = found ? quiet_nan<Real>() : top_;
  }

  [[nodiscard]] Real top() const { return top_; }
  [[nodiscard]] int categories() const { return rows_.categories; }
  [[nodiscard]] int spans() const { return spans_; }
  [[nodiscard]] const Threads& threads() const { return threads_; }
  // Padded with minus infinity to whole spans.
  [[nodiscard]] const Real* maxima() const { return maxima_.get(); }
  [[nodiscard]] Real* maxima() { return maxima_.get(); }

  [[nodiscard]] TORCH_PADDLE_INLINE Group<Real> span(int index) const {
    return Group<Real>::at(maxima() + (index * kSpanGroups));
  }

  template <bool in_order = true>
  [[nodiscard]] TORCH_PADDLE_INLINE Group<Real> group(int index) const {
    Group<Real> group;
    if (index == whole_groups_) {
      group.template read<true>(tail_);
      return group;
    }
    with_element_type([&]<class T>() __attribute__((always_inline)) {
      const T* values = static_cast<const T*>(values_) + (index * kGroupTokens);
      if (words_) {
        group.template read</*in_order=*/true>(values);
        group.keep(&words_[index]);
      } else {
        group.template read<in_order>(values);
      }
    });
    return group;
  }

  [[nodiscard]] TORCH_PADDLE_INLINE Real value(int token) const {
    if (words_ && ((words_[token / kGroupTokens] >> (token % kGroupTokens)) & 1) == 0) {
      return -kInfinity<Real>;
    }
    return with_element_type([&]<class T> { return widen(static_cast<const T*>(values_)[token]); });
  }

  // Calls `visit(index, group)`, in order, for the span's groups that have a value from `floor` on.
  template <bool in_order = true, class Visit>
  TORCH_PADDLE_INLINE void visit_span(int number, Real floor, const Visit& visit) const {
    for (uint32_t bits = span(number).at_least(floor); bits != 0; bits &= bits - 1) {
      const int index = (number * kSpanGroups) + std::countr_zero(bits);
      visit(index, group<in_order>(index));
    }
  }

  [[nodiscard]] int whole_spans() const { return whole_groups_ / kSpanGroups; }
  // The mask's word for each group, or null.
  [[nodiscard]] const uint32_t* words() const { return words_.get(); }

  // The groups that can be read where they lie: all but a ragged one, or none if there is a mask.
  [[nodiscard]] int plain_groups() const { return words_ ? 0 : whole_groups_; }

  // Calls `visitor(values, next_values)` with this row and the one to prefetch.
  template <class Visitor>
  TORCH_PADDLE_INLINE void with_values(const Visitor& visitor) const {
    with_element_type([&]<class T> {
      visitor(static_cast<const T*>(values_), static_cast<const T*>(next_values_));
    });
  }

 private:
  template <class Visitor>
  [[nodiscard]] TORCH_PADDLE_INLINE auto with_element_type(const Visitor& visitor) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (rows_.type == FloatType::kBFloat16) {
        return visitor.template operator()<BFloat16>();
      }
      if (rows_.type == FloatType::kHalf) {
        return visitor.template operator()<Half>();
      }
    }
    return visitor.template operator()<Real>();
  }

  void fill_words(RowMask mask) {
    if (mask.bytes == std::exchange(mask_bytes_, mask.bytes) && mask.tokens > 0) {
      return;
    }
    const int whole = mask.kind == MaskKind::kBits ? mask.tokens / kGroupTokens : 0;
    std::copy_n(mask.bytes, whole * sizeof(uint32_t), reinterpret_cast<uint8_t*>(words_.get()));
    for (int index = whole; index <= whole_groups_; ++index) {
      words_[index] = mask_word(mask, index);
    }
  }

  void start_row(int64_t row) {
    if (words_) {
      fill_words(row_mask(rows_, row));
    }
    with_element_type([&]<class T> {
      const T* values = row_values<T>(rows_, row);
      values_ = values;
      next_values_ = row_values<T>(rows_, lesser(row + 1, rows_.count - 1));
      copy_wide(values + (whole_groups_ * kGroupTokens), rows_.categories % kGroupTokens, tail_);
    });
    if (words_) {
      auto last = Group<Real>::at(tail_);
      last.keep(&words_[whole_groups_]);
      last.write(tail_);
    }
  }

  const TokenRows& rows_;
  Threads threads_;
  int whole_groups_;
  int spans_;
  Scratch<Real> maxima_;
  // The open row's mask, with a word for each group, and where it was read from. Null without one.
  Scratch<uint32_t> words_;
  const uint8_t* mask_bytes_ = nullptr;
  const void* values_ = nullptr;
  const void* next_values_ = nullptr;
  Real top_ = 0;
  Real tail_[kGroupTokens];
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
