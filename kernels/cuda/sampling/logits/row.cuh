// CUDA's Row, which kernels/common/sampling/logits/filters.h describes. One CTA has the row, and
// all its threads make every call and get the same result.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/sampling/logits/pick_token.h"
#include "kernels/cuda/sampling/logits/group_maxima.cuh"
#include "kernels/cuda/sampling/logits/select.cuh"

namespace torch_paddle::kernels::cuda {

static_assert(kGroupTokens == kWarpSize);

// More than a level holds of 128,000 normally distributed logits.
constexpr int kMostCandidates = 3072;

template <class Real>
class TokenRow : public TokenGroups<Real> {
 public:
  // The unluckiest row would set a batch's time, and the grid's histogram makes the cut cheap.
  static constexpr bool kRejects = false;

  // `candidates` is shared. `levels` and `span_sums` are the row's own, or null where the grid
  // has not summed them.
  __device__ __forceinline__ TokenRow(const TokenGroups<Real>& groups, RowCta& cta,
                                      Real* candidates, const uint64_t* levels,
                                      const SpanSums<Real>* span_sums)
      : TokenGroups<Real>(groups),
        cta_(cta),
        candidates_(candidates),
        levels_(levels),
        span_sums_(span_sums),
        own_top_(groups.largest_own_maximum()),
        top_(cta.largest(own_top_)) {}

  [[nodiscard]] __device__ __forceinline__ Real top() const { return top_; }

  template <class Work>
  __device__ __forceinline__ static void for_each(int count, const Work& work) {
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) {
      work(i);
    }
  }

  [[nodiscard]] __device__ __forceinline__ int largest_token(const GivenTokens& given,
                                                             int64_t index) {
    if (given.count <= 1) {
      return given.largest(index, this->categories());
    }
    return cta_.largest(given.largest(index, this->categories(), static_cast<int>(threadIdx.x),
                                      static_cast<int>(blockDim.x)));
  }

  [[nodiscard]] __device__ __forceinline__ int find(Real wanted, int skip) {
    if (skip == 0) {
      int first = this->categories() - 1;
      this->for_each_between(wanted, wanted,
                             [&](int token, Real) { first = lesser(first, token); });
      return -cta_.largest(-first);
    }
    // The tokens are selected as if they were values, which fall as the index rises.
    CutSearch<Real> search{from_ordinal<Real>(1 - this->categories()), 0, skip + uint64_t{1}};
    do {
      search.narrow(cta_, CountTokens{}, [&](const auto& add) {
        this->for_each_between(wanted, wanted, [&](int token, Real) {
          if (const Real key = from_ordinal<Real>(-token);
              key >= search.low && key <= search.high) {
            add(key);
          }
        });
      });
    } while (!search.is_done());
    return static_cast<int>(-to_ordinal(search.low));
  }

  // The threads' own maxima, or for a large k the groups', give a floor that leaves few candidates.
  [[nodiscard]] __device__ __forceinline__ Real kth_largest(int k) {
    CutSearch<Real> search{-kLargest<Real>, top_, static_cast<uint64_t>(k)};
    const bool is_small = k <= static_cast<int>(blockDim.x / 4);
    // Few maxima beyond the k-th make few needless candidates.
    const auto is_close = [&] { return search.mass - search.missing <= static_cast<uint64_t>(k); };
    do {
      search.narrow(cta_, CountTokens{}, [&](const auto& add) {
        const auto add_covered = [&](int, Real value) {
          if (value >= search.low && value <= search.high) {
            add(value);
          }
        };
        if (is_small) {
          add_covered(0, own_top_);
        } else {
          this->for_each_maximum(add_covered);
        }
      });
    } while (!search.is_done() && !is_close());
    const Real floor = search.low;
    if (floor == top_) {
      return floor;
    }
    // Only the values above the floor need to be looked at, which spares its ties.
    search = {next_up(floor), top_, static_cast<uint64_t>(k)};
    do {
      narrow_among_tokens(search, CountTokens{});
    } while (!search.is_done() && search.mass != search.missing);
    return search.mass == 0 ? floor : search.low;
  }

  [[nodiscard]] __device__ __forceinline__ uint64_t mass_from(const Quantizer<Real>& quantizer,
                                                              Real floor) {
    uint64_t mass = 0;
    if (levels_ != nullptr && floor <= quantizer.lowest()) {
      for_each(kLevels, [&](int level) { mass += levels_[level]; });
    } else {
      for_each_value(floor, top_, [&](Real value) { mass += quantizer(value); });
    }
    return cta_.sum(mass);
  }

  [[nodiscard]] __device__ __forceinline__ Normalizer normalize(double temperature, Real floor,
                                                                bool with_entropy) {
    const int spans = count_spans(this->categories());
    Moments<double> own{};
    if (span_sums_ != nullptr) {
      for (int span = warp_lane(); span < spans; span += kSpanLanes) {
        own = own + rescale(span_sums_[span], top_, temperature);
      }
    } else {
      // The number of warps divides kSpanLanes, so all of a lane's spans fall to one warp.
      const auto warps = static_cast<int>(blockDim.x / kWarpSize);
      for (auto span = static_cast<int>(threadIdx.x / kWarpSize); span < spans; span += warps) {
        const SpanSums<Real> sums = this->sum_span(span, temperature, floor, with_entropy);
        if (warp_lane() == span % kSpanLanes && sums.mass > 0) {
          own = own + rescale(sums, top_, temperature);
        }
      }
      own.mass = cta_.gather_lanes(own.mass);
      own.moment = with_entropy ? cta_.gather_lanes(own.moment) : 0;
    }
    return to_normalizer(top_, {add_lanes(own.mass), add_lanes(own.moment)}, with_entropy);
  }

  [[nodiscard]] __device__ __forceinline__ Cut<Real> find_cut(const Quantizer<Real>& quantizer,
                                                              const Nucleus<Real>& nucleus) {
    CutSearch<Real> search{below_cut(quantizer, nucleus, this->categories(), top_), top_,
                           nucleus.target};
    if (levels_ != nullptr) {
      search.enter_level(cta_, quantizer, levels_);
    }
    do {
      narrow_among_tokens(search, quantizer);
    } while (!search.is_done());
    return {.value = search.low, .above = nucleus.target - search.missing};
  }

  // Each warp first scores the group with its highest bound. The best of those scores rules out
  // most other groups.
  [[nodiscard]] __device__ __forceinline__ int draw(const GumbelMax<Real>& gumbel, Real floor) {
    const auto bound = [&](int group, Real maximum) {
      return maximum >= floor
                 ? gumbel.bound(maximum, least_noise(unit_at<uint32_t>(gumbel.stream, group)))
                 : -kInfinity<float>;
    };
    float highest = -kInfinity<float>;
    int favourite = -1;
    this->for_each_maximum([&](int group, Real maximum) {
      const float own = bound(group, maximum);
      favourite = own > highest ? group : favourite;
      highest = greater(highest, own);
    });
    const float warp_highest = warp_largest(highest);
    unsigned holders = __ballot_sync(kWholeWarp, highest == warp_highest);
    favourite = __shfl_sync(kWholeWarp, favourite, pop_lowest(holders));

    ArgMax best;
    if (favourite >= 0) {
      score_group(gumbel, floor, favourite, best);
    }
    const double threshold = cta_.largest(best.score);
    this->for_each_maximum([&](int group, Real maximum) {
      const bool is_rival =
          highest >= threshold && group != favourite && bound(group, maximum) >= threshold;
      for (unsigned rivals = __ballot_sync(kWholeWarp, is_rival); rivals != 0;) {
        score_group(gumbel, floor, group - warp_lane() + pop_lowest(rivals), best);
      }
    });
    const bool is_best = best.score == cta_.largest(best.score);
    return -cta_.largest(is_best ? -best.token : -this->categories());
  }

  __device__ __forceinline__ void mark(Real floor, uint32_t* words) const {
    this->for_each_maximum([&](int group, Real maximum) {
      if (maximum < floor && group < this->groups()) {
        words[group] = 0;
      }
    });
    this->for_each_run(floor, [&](int first, const Real(&values)[kTokenRun]) {
      unsigned bits = 0;
#pragma unroll
      for (int i = 0; i < kTokenRun; ++i) {
        bits |= values[i] >= floor ? 1U << i : 0;
      }
      reinterpret_cast<uint8_t*>(words)[first / kTokenRun] = bits;
    });
    // The next row may overwrite the maxima.
    __syncthreads();
  }

  [[nodiscard]] __device__ __forceinline__ int top_tokens(int n, Real* values, int64_t* tokens) {
    const Real floor = n < this->categories() ? kth_largest(n) : -kLargest<Real>;
    // All tokens are taken at first. If they are too many, the last ones at the floor are left out.
    int last = this->categories();
    while (true) {
      int above = 0;
      this->for_each_between(floor, top_, [&](int token, Real value) {
        above += value > floor ? 1 : 0;
        if (const int place = value > floor || token <= last ? cta_.take_tickets(1) : n;
            place < n) {
          values[place] = value;
          tokens[place] = token;
        }
      });
      const int count = cta_.count_tickets();
      if (count <= n || last < this->categories()) {
        sort(lesser(count, n), values, tokens);
        return lesser(count, n);
      }
      last = find(floor, n - 1 - static_cast<int>(cta_.sum(above)));
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool has_candidates(Real low, Real high) const {
    return low >= candidates_low_ && high <= candidates_high_;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_value(Real low, Real high, const Visit& visit) const {
    if (!has_candidates(low, high)) {
      this->for_each_between(low, high, [&](int, Real value) { visit(value); });
      return;
    }
    for_each(candidate_count_, [&](int i) {
      if (const Real value = candidates_[i]; value >= low && value <= high) {
        visit(value);
      }
    });
  }

  // The scan does no arithmetic, because some lane of a warp would have to at nearly every token.
  __device__ __forceinline__ void gather_candidates(Real low, Real high) {
    this->for_each_run(low, [&](int, const Real(&values)[kTokenRun]) {
      const auto is_inside = [&](Real value) { return value >= low && value <= high; };
      unsigned count = 0;
#pragma unroll
      for (const Real value : values) {
        count += is_inside(value) ? 1 : 0;
      }
      if (count == 0) {
        return;
      }
      int place = cta_.take_tickets(count);
#pragma unroll
      for (const Real value : values) {
        if (is_inside(value) && place < kMostCandidates) {
          candidates_[place++] = value;
        }
      }
    });
    candidate_count_ = cta_.count_tickets();
    candidates_low_ = candidate_count_ <= kMostCandidates ? low : kInfinity<Real>;
    candidates_high_ = high;
  }

  template <class AnyQuantizer>
  __device__ __forceinline__ void narrow_among_tokens(CutSearch<Real>& search,
                                                      const AnyQuantizer& quantizer) {
    if (!has_candidates(search.low, search.high)) {
      gather_candidates(search.low, search.high);
    }
    search.narrow(cta_, quantizer,
                  [&](const auto& add) { for_each_value(search.low, search.high, add); });
  }

  // A bitonic sort by falling value and rising token. Every step sorts in the same direction, so
  // the count need not be a power of two.
  __device__ __forceinline__ static void sort(int count, Real* values, int64_t* tokens) {
    for (int half = 1; half < count; half *= 2) {
      for (int distance = half; distance > 0; distance /= 2) {
        for_each(count, [&](int i) {
          const int j = i ^ (distance == half ? (2 * half) - 1 : distance);
          if (j > i && j < count) {
            const Real value = values[i];
            const int64_t token = tokens[i];
            if (values[j] > value || (values[j] == value && tokens[j] < token)) {
              values[i] = values[j];
              tokens[i] = tokens[j];
              values[j] = value;
              tokens[j] = token;
            }
          }
        });
        __syncthreads();
      }
    }
  }

  __device__ __forceinline__ void score_group(const GumbelMax<Real>& gumbel, Real floor, int group,
                                              ArgMax& best) const {
    const int token = (group * kGroupTokens) + warp_lane();
    const Real logit = this->value(token);
    const auto group_word = unit_at<uint32_t>(gumbel.stream, group);
    const auto word = unit_at<uint32_t>(second_stream(gumbel.stream), token);
    const bool is_leader = warp_lane() == leader_of(group_word);
    const double own = standard_exponential(
        reduce_uniform(is_leader ? leader_bits(group_word, word) : follower_bits(word)));
    const double lead = __shfl_sync(kWholeWarp, own, leader_of(group_word));
    if (logit >= floor) {
      best.update(token,
                  token_score(gumbel.exact(double{logit}), token_noise(lead, own, is_leader)));
    }
  }

  RowCta& cta_;
  // Every value from candidates_low_ to candidates_high_.
  Real* candidates_;
  int candidate_count_ = 0;
  Real candidates_low_ = kInfinity<Real>;
  Real candidates_high_ = 0;
  const uint64_t* levels_;
  const SpanSums<Real>* span_sums_;
  Real own_top_;
  Real top_;
};

}  // namespace torch_paddle::kernels::cuda
