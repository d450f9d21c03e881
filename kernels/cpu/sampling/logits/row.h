// The CPU's Row, which kernels/common/sampling/logits/filters.h describes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/common/sampling/logits/pick_token.h"
#include "kernels/cpu/sampling/logits/logsumexp.h"
#include "kernels/cpu/sampling/logits/select.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

template <class Real>
class TokenRow : public TokenGroups<Real> {
 public:
  static constexpr bool kRejects = true;

  TokenRow(const TokenRows& rows, const Threads& threads)
      : TokenGroups<Real>(rows, threads),
        bounds_(make_scratch<float>(int64_t{this->spans()} * kSpanGroups)) {}

  // With a positive `temperature`, the pass that finds the maxima also takes the whole row's
  // logsumexp, which is then the only one that can be asked for.
  void open(int64_t index, double temperature, bool with_entropy) {
    is_summed_ = temperature > 0;
    TokenGroups<Real>::open(index, [&](int begin, int end) {
      return is_summed_
                 ? logsumexp_.fill_and_sum({temperature, -kLargest<Real>, with_entropy}, begin, end)
                 : this->fill_spans(begin, end);
    });
  }

  template <class Work>
  static void for_each(int count, const Work& work) {
    for (int i = 0; i < count; ++i) {
      work(i);
    }
  }

  [[nodiscard]] int largest_token(const GivenTokens& given, int64_t index) const {
    return given.largest(index, this->categories());
  }

  [[nodiscard]] int find(Real value, int skip) const {
    int found = 0;
    for (int span = 0; skip >= 0 && span < this->spans(); ++span) {
      this->visit_span(span, value, [&](int index, const Group<Real>& group) {
        for_each_bit(
            group.where([&](Vector<Real> values) { return values == value; }),
            [&](int lane) { found = skip-- == 0 ? (index * kGroupTokens) + lane : found; });
      });
    }
    return found;
  }

  [[nodiscard]] Real kth_largest(int k) {
    // Only the values above the floor need to be looked at, which spares its ties.
    const Real floor = floor_below_kth(*this, k, candidates());
    const int count = collect_from(*this, next_up(floor), candidates());
    const auto cut = select_cut(candidates(), count, CountTokens{}, k);
    return cut ? cut->value : floor;
  }

  [[nodiscard]] Masses weigh(const Quantizer<Real>& quantizer, Real floor, Real pivot) const {
    const auto sums = sum_spans(*this, pivot, [&](int begin, int end) {
      return weigh_spans<true, true>(*this, quantizer, floor, pivot, begin, end);
    });
    return {.from_pivot = sums[0], .from_floor = sums[1]};
  }

  [[nodiscard]] uint64_t mass_from(const Quantizer<Real>& quantizer, Real floor) const {
    return sum_spans(*this, floor, [&](int begin, int end) {
      if (!quantizer.exponential) {
        return weigh_spans<false, false>(*this, quantizer, floor, floor, begin, end);
      }
      if constexpr (std::is_same_v<Real, float>) {
        return std::array<uint64_t, 2>{sum_shares(*this, quantizer, floor, begin, end)};
      } else {
        return weigh_spans<true, false>(*this, quantizer, floor, floor, begin, end);
      }
    })[0];
  }

  [[nodiscard]] [[gnu::noinline]] Normalizer normalize(double temperature, Real floor,
                                                       bool with_entropy) {
    const typename Logsumexp<Real>::Settings settings{temperature, floor, with_entropy};
    if (!is_summed_) {
      for_spans(*this, floor, [&](int begin, int end) { logsumexp_.sum(settings, begin, end); });
    }
    return logsumexp_.normalizer(settings);
  }

  [[nodiscard]] Cut<Real> find_cut(const Quantizer<Real>& quantizer, const Nucleus<Real>& nucleus) {
    const Real floor = below_cut(quantizer, nucleus, this->categories(), this->top());
    int reaching = 0;
    for (int span = 0; span < this->spans(); ++span) {
      reaching += std::popcount(this->span(span).at_least(floor));
    }
    constexpr int kWorthAGuess = 512;
    Bracket<Real> guess;
    if (reaching > kWorthAGuess) {
      guess = guess_cut(*this, quantizer, nucleus, candidates());
    }
    const auto select_from = [&](Real low) {
      const int count = collect_from(*this, low, candidates());
      return select_cut(candidates(), count, quantizer, nucleus.target, guess.high);
    };
    const auto cut = select_from(greater(floor, guess.low));
    // From the floor that is certain, it fails only if another thread has changed the row.
    return cut ? *cut : select_from(floor).value_or(Cut<Real>{.value = this->top()});
  }

  [[gnu::noinline]] void mark(Real floor, uint32_t* words) const {
    std::fill_n(words, count_groups(this->categories()), 0);
    for (int span = 0; span < this->spans(); ++span) {
      this->visit_span(span, floor, [&](int index, const Group<Real>& group) {
        words[index] = group.at_least(floor);
      });
    }
  }

  [[gnu::noinline]] int top_tokens(int n, Real* values, int64_t* tokens) {
    const Real floor = n < this->categories() ? kth_largest(n) : -kLargest<Real>;
    ranking_.clear();
    // Tokens come in order, so that only the first n of those at the floor can be needed.
    int ties = 0;
    for (int span = 0; span < this->spans(); ++span) {
      this->visit_span(span, ties < n ? floor : next_up(floor),
                       [&](int index, const Group<Real>& group) {
                         for_each_bit(group.at_least(floor), [&](int lane) {
                           const int token = (index * kGroupTokens) + lane;
                           ranking_.emplace_back(-this->value(token), token);
                           ties += this->value(token) == floor ? 1 : 0;
                         });
                       });
    }
    std::ranges::sort(ranking_);
    const int found = lesser(n, static_cast<int>(ranking_.size()));
    for (int i = 0; i < found; ++i) {
      values[i] = -ranking_[i].first;
      tokens[i] = ranking_[i].second;
    }
    return found;
  }

  // The group with the highest bound goes first, and its best score rules out most others.
  [[gnu::noinline]] int draw(const GumbelMax<Real>& gumbel, Real floor) {
    const float highest = fill_bounds(gumbel, floor);
    ArgMax best;
    const auto score_groups_from = [&](const auto& threshold) {
      for (int span = 0; span < this->spans(); ++span) {
        float* bounds = bounds_.get() + (int64_t{span} * kSpanGroups);
        for_each_bit(Group<float>::at(bounds).at_least(threshold()), [&](int position) {
          if (std::exchange(bounds[position], -kInfinity<float>) >= best.score) {
            score_group(gumbel, floor, (span * kSpanGroups) + position, best);
          }
        });
      }
    };
    score_groups_from([&] { return highest; });
    score_groups_from([&] { return static_cast<float>(best.score); });
    return best.token;
  }

 private:
  // Returns the highest.
  float fill_bounds(GumbelMax<Real> gumbel, Real floor) {
    Vector<float> highest = Vector<float>{} - kInfinity<float>;
    for (int span = 0; span < this->spans(); ++span) {
      const int first = span * kSpanGroups;
      float* __restrict bounds = bounds_.get() + first;
      const uint32_t kept = this->span(span).at_least(floor);
      if (kept == 0) {
        std::fill_n(bounds, kSpanGroups, -kInfinity<float>);
        continue;
      }
      words_.fill(gumbel.stream, first, static_cast<int>(std::bit_width(kept)));
      const Real* maxima = this->maxima() + first;
#pragma GCC unroll 1
      for (int i = 0; i < kSpanGroups; ++i) {
        const float bound = gumbel.bound(maxima[i], least_noise(words_[i]));
        bounds[i] = maxima[i] >= floor ? bound : -kInfinity<float>;
      }
      highest = larger_lanes(highest, Group<float>::at(bounds).largest());
    }
    return largest_lane(highest);
  }

  [[gnu::noinline]] void score_group(const GumbelMax<Real>& gumbel, Real floor, int group,
                                     ArgMax& best) {
    const int first = group * kGroupTokens;
    const auto group_word = unit_at<uint32_t>(gumbel.stream, group);
    words_.fill(second_stream(gumbel.stream), first, kGroupTokens);
    const int leader = leader_of(group_word);
    const double lead =
        standard_exponential(reduce_uniform(leader_bits(group_word, words_[leader])));

    // -log(u) >= 1 - u, which bounds the scores without a logarithm.
    Real values[kGroupTokens];
    this->group(group).write(values);
    float bounds[kGroupTokens];
    const auto least = static_cast<float>(token_noise(lead, 0, true));
#pragma GCC unroll 1
    for (int i = 0; i < kGroupTokens; ++i) {
      const auto excess = static_cast<float>(static_cast<int32_t>(~words_[i] >> 1)) * 0x1p-31F;
      const float bound = gumbel.bound(values[i], least + (i == leader ? 0 : excess));
      bounds[i] = values[i] >= floor ? bound : -kInfinity<float>;
    }
    const auto score_tokens_from = [&](float threshold) {
      for_each_bit(Group<float>::at(bounds).at_least(threshold), [&](int i) {
        if (std::exchange(bounds[i], -kInfinity<float>) < best.score) {
          return;
        }
        const double own = standard_exponential(reduce_uniform(follower_bits(words_[i])));
        best.update(first + i, token_score(gumbel.exact(double{values[i]}),
                                           token_noise(lead, own, i == leader)));
      });
    };
    score_tokens_from(largest_lane(Group<float>::at(bounds).largest()));
    score_tokens_from(static_cast<float>(best.score));
  }

  // Room for every token. Only the pages that a search fills are ever touched.
  Real* candidates() {
    if (!candidates_) {
      candidates_ = std::make_unique_for_overwrite<Real[]>(
          (count_groups(this->categories()) * kGroupTokens) + kCandidatePadding);
    }
    return candidates_.get();
  }

  Logsumexp<Real> logsumexp_{*this};
  bool is_summed_ = false;
  Scratch<Real> candidates_;
  std::vector<std::pair<Real, int>> ranking_;
  Scratch<float> bounds_;
  RandomUnits<uint32_t, greater(kGroupTokens, 4 * kPhiloxBatch)> words_{};
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
