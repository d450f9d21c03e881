// `sample` for many short rows without filters, as a policy's actions are. Each lane has a row.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/pick_token.h"
#include "kernels/cpu/sampling/random.h"
#include "kernels/cpu/sampling/token_mass.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kMostShortLogits = 64;
constexpr int kShortRowBlock = 32;

inline bool has_short_plain_rows(const SampleArgs& args) {
  const auto is = [](const Setting& setting, double off) {
    return setting.values == nullptr && setting.constant == off;
  };
  return args.rows.categories <= kMostShortLogits && args.rows.count >= kShortRowBlock / 2 &&
         is(args.top_k, 0) && is(args.top_p, 1) && is(args.min_p, 0);
}

// In two short loops: the processor overlaps far fewer iterations of one long one.
template <int count>
TORCH_PADDLE_INLINE void fill_exponentials(const uint64_t (&bits)[count], double (&out)[count]) {
  double doublings[count];
  for (int i = 0; i < count; ++i) {
    const ReducedUniform uniform = reduce_uniform(bits[i]);
    out[i] = uniform.s;
    doublings[i] = uniform.doublings;
  }
  for (int i = 0; i < count; ++i) {
    out[i] = standard_exponential({.doublings = doublings[i], .s = out[i]});
  }
}

template <class Real>
class ShortLogits {
 public:
  explicit ShortLogits(const SampleArgs& args) : args_(args), categories_(args.rows.categories) {}

  // Serves `count` <= kShortRowBlock rows. Bit i of the result is set if row `first` + i is still
  // to be done, because it is bad or greedy.
  [[gnu::noinline]] uint32_t run(int64_t first, int count) {
    visit_float_type(args_.rows.type, [&]<class T> {
      if constexpr (std::is_same_v<Wide<T>, Real>) {
        read_rows<T>(first, count);
      }
    });
    const uint32_t left = find_tops();
    run_philox_on(keys_, low_, high_);
    std::ranges::copy(low_, keys_);
    std::ranges::copy(high_, prefixes_);
    draw();
    double scores[kRows];
    if (args_.logprobs != Logprobs::kNone) {
      find_logprobs(scores);
    }
    for (int row = 0; row < count; ++row) {
      write_pick<Real>(args_.rows, first + row,
                       {.token = static_cast<int>(winners_[row]),
                        .score = args_.logprobs == Logprobs::kNone ? 0 : scores[row]});
    }
    return left & (~0U >> (kRows - count));
  }

 private:
  static constexpr int kRows = kShortRowBlock;

  template <class T>
  void read_rows(int64_t first, int count) {
    for (int row = 0; row < kRows; ++row) {
      const int64_t index = first + lesser(row, count - 1);
      const T* values = row_values<T>(args_.rows, index);
      for (int token = 0; token < categories_; ++token) {
        logits_[token][row] = widen(values[token]);
      }
      temperatures_[row] = setting_at(args_.temperature, index);
      const StreamOrigin origin = stream_origin(args_.rows.keys, Domain::kSample, index);
      keys_[row] = origin.key;
      low_[row] = origin.counter.low;
      high_[row] = origin.counter.high;
    }
  }

  // Returns the rows that cannot be served, and makes their numbers harmless.
  uint32_t find_tops() {
    std::ranges::fill(tops_, -kInfinity<Real>);
    for (int token = 0; token < categories_; ++token) {
#pragma GCC unroll 1
      for (int row = 0; row < kRows; ++row) {
        const Real logit = logits_[token][row];
        tops_[row] = greater(tops_[row], is_below_infinity(logit) ? logit : kInfinity<Real>);
      }
    }
    uint32_t left = 0;
    for (int row = 0; row < kRows; ++row) {
      if (!is_finite(tops_[row]) || !(temperatures_[row] > 0)) {
        left |= 1U << row;
        temperatures_[row] = 1;
        tops_[row] = 0;
        std::for_each_n(logits_, categories_, [&](Real* logits) { logits[row] = 0; });
      }
    }
    return left;
  }

  // Leaves in low_ and high_ the bits at counter(row) of each row's first or second stream.
  template <class Counter>
  TORCH_PADDLE_INLINE void read_streams(int stream, const Counter& counter) {
    for (int row = 0; row < kRows; ++row) {
      low_[row] = counter(row);
      high_[row] = prefixes_[row] + stream;
    }
    run_philox_on(keys_, low_, high_);
  }

  [[nodiscard]] TORCH_PADDLE_INLINE uint32_t word(int row, uint64_t position) const {
    return static_cast<uint32_t>(((position & 2) == 0 ? low_[row] : high_[row]) >>
                                 (position % 2 * 32));
  }

  void draw() {
    double stretches[kRows];
    double origins[kRows];
    double rates[kRows];
    double best[kRows];
    for (int row = 0; row < kRows; ++row) {
      const auto scale = logit_scale<double>(tops_[row], temperatures_[row]);
      stretches[row] = scale.stretch;
      origins[row] = scale.origin;
      rates[row] = scale.rate;
      best[row] = -kInfinity<double>;
      winners_[row] = 0;
    }
    uint64_t bits[kRows];
    uint64_t leaders[kRows];
    double leads[kRows];
    double noises[kRows];
    for (int token = 0; token < categories_; ++token) {
      if (token % kGroupTokens == 0) {
        const int group = token / kGroupTokens;
        read_streams(0, [&](int) { return group / 4; });
        for (int row = 0; row < kRows; ++row) {
          bits[row] = word(row, group);
          leaders[row] = token + leader_of(bits[row]);
        }
        read_streams(1, [&](int row) { return leaders[row] / 4; });
        for (int row = 0; row < kRows; ++row) {
          bits[row] = leader_bits(bits[row], word(row, leaders[row]));
        }
        fill_exponentials(bits, leads);
      }
      if (token % 4 == 0) {
        read_streams(1, [&](int) { return token / 4; });
      }
      const uint64_t* words = (token & 2) == 0 ? low_ : high_;
      for (int row = 0; row < kRows; ++row) {
        bits[row] = follower_bits(words[row] >> (token % 2 * 32));
      }
      fill_exponentials(bits, noises);
      for (int row = 0; row < kRows; ++row) {
        const Scale<double> scale{stretches[row], origins[row], rates[row]};
        const bool is_leader = leaders[row] == static_cast<uint64_t>(token);
        const double score = token_score(scale(double{logits_[token][row]}),
                                         token_noise(leads[row], noises[row], is_leader));
        winners_[row] = score > best[row] ? token : winners_[row];
        best[row] = greater(best[row], score);
      }
    }
  }

  void find_logprobs(double (&scores)[kRows]) {
    if (args_.logprobs == Logprobs::kRaw) {
      std::ranges::fill(temperatures_, 1);
    }
    constexpr auto kUnit = static_cast<float>(uint64_t{1} << kShareBits);
    double weights[kRows];
    for (int first = 0; first < kRows; first += kLanes<Real>) {
      Real parts[3][kLanes<Real>];
      for (int lane = 0; lane < kLanes<Real>; ++lane) {
        const auto scale = logit_scale(tops_[first + lane], temperatures_[first + lane]);
        parts[0][lane] = scale.stretch;
        parts[1][lane] = scale.origin;
        parts[2][lane] = scale.rate;
      }
      const auto scale = bit_cast<Scale<Vector<Real>>>(parts);
      Shares<Real> sum;
      for (int token = 0; token < categories_; ++token) {
        const auto logits = load<Vector<Real>>(logits_[token] + first);
        sum.add_where(Shares<Real>::template of<true>(scale(logits), kUnit),
                      logits >= -kLargest<Real>);
      }
      for (int lane = 0; lane < kLanes<Real>; ++lane) {
        weights[first + lane] = small_integer_to_double(sum.lane(lane)) / kUnit;
      }
    }
    for (int row = 0; row < kRows; ++row) {
      scores[row] = logits_[winners_[row]][row];
    }
    for (int row = 0; row < kRows; ++row) {
      const auto scale = logit_scale<double>(tops_[row], temperatures_[row]);
      scores[row] = log_probability(scale(scores[row]), weights[row]);
    }
  }

  const SampleArgs& args_;
  int categories_;
  alignas(kCacheLine) Real logits_[kMostShortLogits][kRows];
  Real tops_[kRows];
  double temperatures_[kRows];
  int64_t winners_[kRows];
  uint64_t keys_[kRows];
  uint64_t prefixes_[kRows];
  uint64_t low_[kRows];
  uint64_t high_[kRows];
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
