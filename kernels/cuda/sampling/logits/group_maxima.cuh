// How the CTA that has a row reads it. A thread keeps nothing of the row between calls.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/sampling/logits/logsumexp.cuh"
#include "kernels/cuda/sampling/logits/row_cta.cuh"

namespace torch_paddle::kernels::cuda {

// Up to this many groups, a row's CTA finds the maxima itself, which saves a launch.
constexpr int kMostOwnGroups = 256;

// The element type is chosen at run time, because the code that uses the values is long.
template <class Real>
class TokenGroups {
 public:
  // A warp looks at this many maxima for each lane before it reads any group.
  static constexpr int kBatch = 8;

  struct Shared {
    Real maxima[kMostOwnGroups];
    uint8_t wanted[kMostRowWarps][kBatch * kWarpSize];
  };

  // `maxima` is null if the CTA is to find them. Since its last use of `shared`, the CTA must have
  // passed a barrier.
  __device__ __forceinline__ TokenGroups(const TokenRows& rows, int64_t index, const Real* maxima,
                                         bool probabilities, Shared& shared)
      : rows_(rows),
        mask_(row_mask(rows, index)),
        maxima_(maxima != nullptr ? maxima : shared.maxima),
        wanted_(shared.wanted[threadIdx.x / kWarpSize]) {
    with_element_type([&]<class T> { values_ = row_values<T>(rows, index); });
    if (maxima != nullptr) {
      return;
    }
    for (auto run = static_cast<int>(threadIdx.x); run - warp_lane() < groups() * kRunsPerGroup;
         run += static_cast<int>(blockDim.x)) {
      Real values[kTokenRun];
      request(run * kTokenRun, values);
      unpack(run * kTokenRun, values);
      const Real largest = group_maximum(values, run * kTokenRun, categories(), probabilities);
      if (run % kRunsPerGroup == 0 && run < groups() * kRunsPerGroup) {
        shared.maxima[run / kRunsPerGroup] = largest;
      }
    }
    __syncthreads();
  }

  [[nodiscard]] __device__ __forceinline__ int categories() const { return rows_.categories; }
  [[nodiscard]] __device__ __forceinline__ int groups() const { return count_groups(categories()); }

  [[nodiscard]] __device__ __forceinline__ Real value(int token) const {
    Real value = -kInfinity<Real>;
    if (mask_.allows(token)) {
      with_element_type([&]<class T> { value = widen(static_cast<const T*>(values_)[token]); });
    }
    return value;
  }

  // Of the groups that for_each_maximum gives this thread.
  [[nodiscard]] __device__ __forceinline__ Real largest_own_maximum() const {
    const auto width = static_cast<int>(blockDim.x);
    Real largest = -kInfinity<Real>;
    for (auto first = static_cast<int>(threadIdx.x); first < groups(); first += kBatch * width) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        largest =
            greater(largest, maxima_[first + (i * width) < groups() ? first + (i * width) : first]);
      }
    }
    return largest;
  }

  // Calls `visit(group, maximum)` with adjacent groups in the lanes of a warp, which stays whole.
  template <class Visit>
  __device__ __forceinline__ void for_each_maximum(const Visit& visit) const {
    for (auto group = static_cast<int>(threadIdx.x); group - warp_lane() < groups();
         group += static_cast<int>(blockDim.x)) {
      visit(group, maximum(group));
    }
  }

  // Calls `visit(first_token, values)`, in some thread, for each run of the groups that have a
  // value from `floor` on. A warp lists those groups first, so that its loads are full.
  template <class Visit>
  __device__ __forceinline__ void for_each_run(Real floor, const Visit& visit) const {
    const auto width = static_cast<int>(blockDim.x);
    for (int base = static_cast<int>(threadIdx.x) - warp_lane(); base < groups();
         base += kBatch * width) {
      const int count = list_groups(base, floor);
      const auto first_token = [&](int place) {
        const int group =
            base + (wanted_[place] / kWarpSize * width) + (wanted_[place] % kWarpSize);
        return (group * kGroupTokens) + (warp_lane() % kRunsPerGroup * kTokenRun);
      };
      // Each run is requested before the one ahead of it is used.
      constexpr int kStep = kWarpSize / kRunsPerGroup;
      Real next[kTokenRun] = {};
      for (int place = (warp_lane() / kRunsPerGroup) - kStep; place < count; place += kStep) {
        Real values[kTokenRun];
#pragma unroll
        for (int i = 0; i < kTokenRun; ++i) {
          values[i] = next[i];
        }
        if (place + kStep < count) {
          request(first_token(place + kStep), next);
        }
        if (place >= 0) {
          unpack(first_token(place), values);
          visit(first_token(place), values);
        }
      }
      __syncwarp();
    }
  }

  // Calls `visit(token, value)`, in some thread, for each value from `low` to `high`.
  template <class Visit>
  __device__ __forceinline__ void for_each_between(Real low, Real high, const Visit& visit) const {
    for_each_run(low, [&](int first, const Real(&values)[kTokenRun]) {
#pragma unroll
      for (int i = 0; i < kTokenRun; ++i) {
        if (values[i] >= low && values[i] <= high) {
          visit(first + i, values[i]);
        }
      }
    });
  }

  // Over the tokens from `floor` on. One whole warp makes the call.
  [[nodiscard]] __device__ __forceinline__ SpanSums<Real> sum_span(int index, double temperature,
                                                                   Real floor,
                                                                   bool with_entropy) const {
    const Real own = maximum((index * kSpanGroups) + warp_lane());
    const unsigned live = __ballot_sync(kWholeWarp, own >= floor);
    if (live == 0) {
      return {.top = -kInfinity<Real>};
    }
    WarpSpan<Real> span(warp_largest(own), temperature, with_entropy);
#pragma unroll 1
    for (int place = warp_lane() * kTokenRun; place < kSpanTokens; place += kSpanColumns) {
      if (((live >> (place / kGroupTokens)) & 1) != 0) {
        Real values[kTokenRun];
        request((index * kSpanTokens) + place, values);
        unpack((index * kSpanTokens) + place, values);
#pragma unroll
        for (Real& value : values) {
          value = value >= floor ? value : -kInfinity<Real>;
        }
        span.add(values);
      }
    }
    return span.sums();
  }

 private:
  template <class Visitor>
  __device__ __forceinline__ void with_element_type(const Visitor& visitor) const {
    if constexpr (std::is_same_v<Real, double>) {
      visitor.template operator()<double>();
    } else if (rows_.type == FloatType::kBFloat16) {
      visitor.template operator()<BFloat16>();
    } else if (rows_.type == FloatType::kHalf) {
      visitor.template operator()<Half>();
    } else {
      visitor.template operator()<float>();
    }
  }

  // Loads a run without waiting for it. 16-bit values stay in pairs, in the first half of `run`.
  __device__ __forceinline__ void request(int first, Real (&run)[kTokenRun]) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (rows_.type != FloatType::kFloat) {
        const auto pairs = load_pairs(static_cast<const uint16_t*>(values_), first, categories());
#pragma unroll
        for (int i = 0; i < kTokenRun; ++i) {
          run[i] = i < kTokenRun / 2 ? bit_cast<float>(pairs.elements[i]) : 0;
        }
        return;
      }
    }
    load_run(static_cast<const Real*>(values_), first, categories(), run);
  }

  __device__ __forceinline__ void unpack(int first, Real (&run)[kTokenRun]) const {
    with_element_type([&]<class T> {
      if constexpr (sizeof(T) == 2) {
#pragma unroll
        for (int i = kTokenRun - 1; i >= 0; --i) {
          const auto bits = static_cast<uint16_t>(bit_cast<uint32_t>(run[i / 2]) >> (i % 2 * 16));
          run[i] = widen(T{bits});
        }
      }
    });
    apply_mask<0>(mask_, first, run);
  }

  [[nodiscard]] __device__ __forceinline__ Real maximum(int group) const {
    return group < groups() ? maxima_[group] : -kInfinity<Real>;
  }

  // Returns how many of the warp's next groups reach `floor`.
  [[nodiscard]] __device__ __forceinline__ int list_groups(int base, Real floor) const {
    Real maxima[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      maxima[i] = maximum(base + (i * static_cast<int>(blockDim.x)) + warp_lane());
    }
    int count = 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const unsigned lanes = __ballot_sync(kWholeWarp, maxima[i] >= floor);
      if (maxima[i] >= floor) {
        wanted_[count + __popc(lanes & ((1U << warp_lane()) - 1))] = (i * kWarpSize) + warp_lane();
      }
      count += __popc(lanes);
    }
    __syncwarp();
    return count;
  }

  const TokenRows& rows_;
  RowMask mask_;
  const void* values_ = nullptr;
  const Real* maxima_;
  uint8_t* wanted_;
};

}  // namespace torch_paddle::kernels::cuda
