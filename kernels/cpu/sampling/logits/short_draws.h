// `sample` for many short rows, with a row in each lane.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "kernels/common/sampling/logits/pick_token.h"
#include "kernels/cpu/sampling/logits/short_logits.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// The exponential of follower_bits(word), to a relative 1e-6: reduce_uniform's steps, in float.
TORCH_PADDLE_INLINE float rough_exponential(uint32_t word) {
  const float coarse = static_cast<float>(static_cast<int32_t>(word >> 8) + 1) * 0x1p-24F;
  const float fine = (static_cast<float>(static_cast<int32_t>(~word & 0xffU)) + 0.5F) * 0x1p-32F;
  const int32_t doublings =
      (bit_cast<int32_t>(0x1.6a09e6p0F) - bit_cast<int32_t>(coarse - fine)) >> 23;
  const auto power = bit_cast<float>((doublings + 127) << 23);
  const float offset = ((coarse * power) - 1) - (fine * power);
  const float s = offset / (2 + offset);
  const float s2 = s * s;
  const float logarithm =
      s * ((2 + (s2 * (2.0F / 3))) + ((s2 * s2) * ((2.0F / 5) + (s2 * (2.0F / 7)))));
  return (static_cast<float>(doublings) * static_cast<float>(kLn2)) - logarithm;
}

// Draws in float arithmetic, which leaves some rows' winners uncertain.
class ShortDraws {
 public:
  static constexpr int kRows = kPackRows;

  template <class Real>
  ShortDraws(const ShortLogits<Real>& pack, const KeySource& keys) {
    for (int row = 0; row < kRows; ++row) {
      const StreamOrigin origin = stream_origin(keys, Domain::kSample, pack.index(row));
      keys_[row] = origin.key;
      low_[row] = origin.counter.low;
      high_[row] = origin.counter.high;
    }
    run_philox_on(keys_, low_, high_);
    std::ranges::copy(low_, keys_);
    std::ranges::copy(high_, prefixes_);
  }

  // Returns the rows that have a near tie.
  template <class Real>
  [[gnu::noinline]] uint32_t draw(const ShortLogits<Real>& pack, ForEachRow<int32_t>& tokens) {
    // The score is Gumbel-max's, exponentiated: a token's weight over its noise.
    float best[kRows] = {};
    float second[kRows] = {};
    int32_t winners[kRows] = {};
    int32_t leaders[kRows];
    uint32_t words[kRows];
    float leads[kRows];
    float scores[kRows];
    uint32_t unsure = 0;
    for (int token = 0; token < pack.categories(); ++token) {
      if (token % kGroupTokens == 0) {
        const int group = token / kGroupTokens;
        read_streams(0, [&](int) { return group / 4; });
        for (int row = 0; row < kRows; ++row) {
          words[row] = word(row, group);
          leaders[row] = token + leader_of(words[row]);
        }
        read_streams(1, [&](int row) { return leaders[row] / 4; });
        for (int row = 0; row < kRows; ++row) {
          words[row] = leader_bits(words[row], word(row, leaders[row])) >> 32;
          leads[row] = rough_exponential(words[row]);
        }
        // At either end, the bits that were dropped would matter.
        unsure |= Group<float>::at(leads).where([](auto e) { return (e < 0x1p-16F) | (e > 11); });
      }
      if (token % 4 == 0) {
        read_streams(1, [&](int) { return token / 4; });
      }
      // In short loops: the processor overlaps far fewer iterations of one long one.
      const uint64_t* pairs = (token & 2) == 0 ? low_ : high_;
      for (int row = 0; row < kRows; ++row) {
        const float own = rough_exponential(pairs[row] >> (token % 2 * 32));
        scores[row] = (leads[row] * (1.0F / kGroupTokens)) + (leaders[row] == token ? 0 : own);
      }
      for (int row = 0; row < kRows; ++row) {
        const Real exponent =
            greater<Real>(pack.scale(row)(pack.logits(token)[row]), kLeastExponent);
        scores[row] = two_to_the(static_cast<float>(exponent)) / scores[row];
      }
      for (int row = 0; row < kRows; ++row) {
        winners[row] = greater(winners[row], scores[row] > best[row] ? token : 0);
        second[row] = greater(second[row], lesser(best[row], scores[row]));
        best[row] = greater(best[row], scores[row]);
      }
    }
    std::ranges::copy(winners, tokens.begin());
    // A token's score has a relative error below 2e-5, so a larger lead is certain.
    constexpr float kClose = 1 - 0x1p-12F;
    std::ranges::transform(second, best, second, std::divides{});
    return unsure | Group<float>::at(second).at_least(kClose);
  }

 private:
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

  uint64_t keys_[kRows];
  uint64_t prefixes_[kRows];
  uint64_t low_[kRows];
  uint64_t high_[kRows];
};

// Batcher's odd-even merge sort, into falling order. Its steps are the same for every lane.
template <class Real>
[[gnu::noinline]] void sort_lanes(Group<Real>* values, int count) {
  for (int run = 1; run < count; run *= 2) {
    for (int distance = run; distance > 0; distance /= 2) {
      for (int first = distance % run; first + distance < count; first += 2 * distance) {
        const int stop = (first ^ (first + distance)) < 2 * run ? first + distance : first;
        for (int at = first; at < lesser(stop, count - distance); ++at) {
#pragma GCC unroll 16
          for (int i = 0; i < Group<Real>::kVectors; ++i) {
            const Vector<Real> a = values[at].vectors[i];
            const Vector<Real> b = values[at + distance].vectors[i];
            values[at].vectors[i] = larger_lanes(a, b);
            values[at + distance].vectors[i] = a < b ? a : b;
          }
        }
      }
    }
  }
}

// Raises each floor to its row's nucleus, among the tokens from that floor on.
template <class Real>
[[gnu::noinline]] void raise_to_nucleus(const ShortLogits<Real>& pack, const Group<Real>* sorted,
                                        const ForEachRow<double>& top_p, ForEachRow<Real>& floors) {
  using Sums = Shares<kLanes<Real>>;
  constexpr int kVectors = Group<Real>::kVectors;
  Sums before[kMostShortLogits + 1][kVectors];
  std::ranges::fill(before[0], Sums{});
  const auto least = Group<Real>::at(floors.data());
  for (int place = 0; place < pack.categories(); ++place) {
    const auto shares = weigh_group<true>(sorted[place], pack.scales(),
                                          static_cast<float>(power_of_two(kShareBits)));
    for (int i = 0; i < kVectors; ++i) {
      Sums sums = before[place][i];
      sums.add_where(shares[i], sorted[place].vectors[i] >= least.vectors[i]);
      before[place + 1][i] = sums;
    }
  }
  for (unsigned row = 0; row < kPackRows; ++row) {
    const unsigned i = row / kLanes<Real>;
    const unsigned lane = row % kLanes<Real>;
    const uint64_t target = nucleus_mass(before[pack.categories()][i].lane(lane), top_p[row]);
    // A binary search for the last token that has less than the target before it.
    int place = 0;
    for (int size = pack.categories(); size > 1; size -= size / 2) {
      place += before[place + (size / 2)][i].lane(lane) < target ? size / 2 : 0;
    }
    floors[row] = top_p[row] < 1 ? sorted[place].vectors[i][lane] : floors[row];
  }
}

// Where no row `draws`, the filters only need to be valid.
template <class Real>
[[gnu::noinline]] void apply_filters(ShortLogits<Real>& pack, const Filters& filters, bool draws) {
  const int categories = pack.categories();
  const auto top_k = pack.read(filters.top_k);
  auto top_p = pack.read(filters.top_p);
  auto min_p = pack.read(filters.min_p);
  const auto are_fractions = [](auto values) { return (values >= 0) & (values <= 1); };
  pack.require(top_p, 1, are_fractions);
  pack.require(min_p, 0, are_fractions);
  if (!draws) {
    return;
  }
  const auto is_top_k = [&](double k) { return k > 0 && k < categories; };
  const bool has_top_p = std::ranges::any_of(top_p, [](double p) { return p < 1; });
  ForEachRow<Real> floors;
  floors.fill(-kLargest<Real>);
  if (has_top_p || std::ranges::any_of(top_k, is_top_k)) {
    Group<Real> sorted[kMostShortLogits];
    for (int token = 0; token < categories; ++token) {
      sorted[token] = Group<Real>::at(pack.logits(token));
    }
    sort_lanes(sorted, categories);
    for (unsigned row = 0; row < kPackRows; ++row) {
      if (is_top_k(top_k[row])) {
        const Group<Real>& kth = sorted[static_cast<int>(top_k[row]) - 1];
        floors[row] = kth.vectors[row / kLanes<Real>][row % kLanes<Real>];
      }
    }
    if (has_top_p) {
      raise_to_nucleus(pack, sorted, top_p, floors);
    }
  }
  if (std::ranges::any_of(min_p, [](double p) { return p > 0; })) {
    for (int row = 0; row < kPackRows; ++row) {
      const RowFilters own{.temperature = pack.temperatures()[row], .min_p = min_p[row]};
      floors[row] = greater(floors[row], min_p_floor(own, pack.top(row)));
    }
  }
  pack.keep_from(floors);
}

// It leaves the rows that are bad, or have a near tie.
template <class Real>
[[gnu::noinline]] uint32_t run_pack(ShortLogits<Real>& pack, const SampleArgs& args) {
  PackLogSoftmax score;
  const auto normalize = [&] { score = {pack.template normalize<false>(), pack.temperatures()}; };
  if (args.logprobs == Logprobs::kRaw) {
    pack.set_temperatures(pack.read({.constant = 1}));
    normalize();
  }
  const auto is = [](const Setting& setting, double off) {
    return setting.values == nullptr && setting.constant == off;
  };
  const auto& [temperature, top_k, top_p, min_p] = args.filters;
  auto temperatures = pack.read(temperature);
  const uint32_t greedy = rows_where(temperatures, [](auto each) { return each == 0; });
  const bool draws = greedy != ~0U;
  if (draws && (args.logprobs != Logprobs::kRaw || !is(temperature, 1))) {
    for_each_bit(greedy, [&](int row) { temperatures[row] = 1; });
    pack.set_temperatures(temperatures);
  }
  if (!is(top_k, 0) || !is(top_p, 1) || !is(min_p, 0)) {
    apply_filters(pack, args.filters, draws);
  }
  ForEachRow<int32_t> tokens{};
  if (draws) {
    pack.leave(ShortDraws(pack, args.draws.keys).draw(pack, tokens));
  }
  if (greedy != 0) {
    // Every filter keeps the maxima.
    const auto maxima = pack.first_maxima();
    for (int row = 0; row < kPackRows; ++row) {
      tokens[row] = ((greedy >> row) & 1) != 0 ? maxima[row] : tokens[row];
    }
  }
  ForEachRow<Real> scores{};
  if (args.logprobs == Logprobs::kRaw) {
    scores = score(pack.gather(tokens));
  } else if (args.logprobs == Logprobs::kProcessed && draws) {
    normalize();
    scores = score(pack.gather(tokens));
    for_each_bit(greedy, [&](int row) { scores[row] = 0; });
  }
  std::copy_n(tokens.begin(), pack.count(), args.draws.tokens + pack.index(0));
  if (args.draws.scores != nullptr) {
    std::copy_n(scores.begin(), pack.count(),
                static_cast<Real*>(args.draws.scores) + pack.index(0));
  }
  return pack.left();
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
