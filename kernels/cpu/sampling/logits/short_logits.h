// Many short rows, as a policy's actions are, with a row in each lane.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cpu/sampling/logits/fixed_point.h"
#include "kernels/cpu/sampling/logits/row_pack.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kMostShortLogits = 128;

// Rows that it cannot serve are left to a TokenRow, and their numbers here are made harmless.
template <class Real>
class ShortLogits : public RowPack {
 public:
  static constexpr int kRows = kPackRows;

  [[gnu::noinline]] ShortLogits(const TokenRows& rows, int64_t first, int64_t count)
      : RowPack(first, count), categories_(rows.categories) {
    visit_float_type(rows.type, [&]<class T> {
      if constexpr (std::is_same_v<Wide<T>, Real>) {
        read_rows<T>(rows);
      }
    });
    if (rows.mask.kind != MaskKind::kNone) {
      apply_mask(rows);
    }
    find_tops();
  }

  [[nodiscard]] int categories() const { return categories_; }
  [[nodiscard]] const Real* logits(int token) const { return logits_[token]; }
  [[nodiscard]] Real top(int row) const { return tops_[row]; }

  [[nodiscard]] TORCH_PADDLE_INLINE Scale<Real> scale(int row) const {
    return {stretches_[row], origins_[row], rates_[row]};
  }

  // The Scale for each vector of a Group.
  [[nodiscard]] TORCH_PADDLE_INLINE auto scales() const {
    return [this](int i) {
      const auto part = [&](const ForEachRow<Real>& all) {
        return load<Vector<Real>>(&all[i * kLanes<Real>]);
      };
      return Scale<Vector<Real>>{part(stretches_), part(origins_), part(rates_)};
    };
  }

  // Bit i is set if row i is still to be done.
  [[nodiscard]] uint32_t left() const { return left_ & (~0U >> (kRows - count())); }
  void leave(uint32_t rows) { left_ |= rows; }

  // Leaves the rows whose value is not `good`, a test on vectors, and gives them `harmless` in its
  // place.
  template <class Good>
  void require(ForEachRow<double>& values, double harmless, const Good& good) {
    const uint32_t bad = ~Group<double>::at(values.data()).where(good);
    leave(bad);
    for_each_bit(bad, [&](int row) { values[row] = harmless; });
  }

  [[gnu::noinline]] void set_temperatures(ForEachRow<double> temperatures) {
    require(temperatures, 1, [](auto each) { return each > 0; });
    temperatures_ = temperatures;
    for (int row = 0; row < kRows; ++row) {
      const auto scale = logit_scale(tops_[row], temperatures_[row]);
      stretches_[row] = scale.stretch;
      origins_[row] = scale.origin;
      rates_[row] = scale.rate;
    }
  }

  [[nodiscard]] const ForEachRow<double>& temperatures() const { return temperatures_; }

  void keep_from(const ForEachRow<Real>& floors) {
    for (int token = 0; token < categories_; ++token) {
      for (int row = 0; row < kRows; ++row) {
        Real& logit = logits_[token][row];
        logit = logit >= floors[row] ? logit : -kInfinity<Real>;
      }
    }
  }

  template <bool with_entropy>
  [[nodiscard]] [[gnu::noinline]] ForEachRow<Normalizer> normalize() const {
    const float unit = scoring_quantizer(categories_, Scale<Real>{}).unit;
    MomentShares<Real> masses[Group<Real>::kVectors] = {};
    MomentShares<Real> moments[Group<Real>::kVectors] = {};
    for (int token = 0; token < categories_; ++token) {
      add_moments(Group<Real>::at(logits_[token]), scales(), unit,
                  [&](int i, const auto& mass, const auto& moment) {
                    masses[i].add(mass);
                    moments[i].add(with_entropy ? moment : MomentShares<Real>{});
                  });
    }
    ForEachRow<Normalizer> normalizers;
    for (unsigned row = 0; row < kRows; ++row) {
      const unsigned i = row / kLanes<Real>;
      const unsigned lane = row % kLanes<Real>;
      normalizers[row] = to_normalizer(
          tops_[row], {masses[i].lane(lane), with_entropy ? moments[i].lane(lane) : 0}, unit);
    }
    return normalizers;
  }

  [[nodiscard]] [[gnu::noinline]] ForEachRow<double> log_probabilities(
      const ForEachRow<Normalizer>& normalizers, const ForEachRow<double>& temperatures,
      const ForEachRow<int32_t>& tokens) const {
    ForEachRow<double> results;
    for (int row = 0; row < kRows; ++row) {
      results[row] = logits_[tokens[row]][row];
    }
    for (int row = 0; row < kRows; ++row) {
      results[row] = log_probability(normalizers[row], temperatures[row], results[row]);
    }
    return results;
  }

 private:
  template <class T>
  void read_rows(const TokenRows& rows) {
    constexpr int kTile = kLanes<Real>;
    for (int first = 0; first < kRows; first += kTile) {
      const T* values[kTile];
      for (int i = 0; i < kTile; ++i) {
        values[i] = row_values<T>(rows, index(first + i));
      }
      int token = 0;
      for (; token + kTile <= rows.categories; token += kTile) {
        Vector<Real> tile[kTile];
#pragma GCC unroll 16
        for (int i = 0; i < kTile; ++i) {
          tile[i] = load_wide(values[i] + token);
        }
        transpose(tile);
#pragma GCC unroll 16
        for (int i = 0; i < kTile; ++i) {
          store(&logits_[token + i][first], tile[i]);
        }
      }
      for (; token < rows.categories; ++token) {
        store(&logits_[token][first],
              generate<Vector<Real>>([&](int i) { return widen(values[i][token]); }));
      }
    }
  }

  void apply_mask(const TokenRows& rows) {
    for (int first = 0; first < categories_; first += kGroupTokens) {
      uint32_t words[kRows];
      for (int row = 0; row < kRows; ++row) {
        words[row] = mask_word(row_mask(rows, index(row)), first / kGroupTokens);
      }
      for (int bit = 0; bit < lesser(kGroupTokens, categories_ - first); ++bit) {
        for (int row = 0; row < kRows; ++row) {
          Real& logit = logits_[first + bit][row];
          logit = (words[row] & (1U << bit)) != 0 ? logit : -kInfinity<Real>;
        }
      }
    }
  }

  void find_tops() {
    auto tops = Group<Real>::at(logits_[0]);
    for (int token = 0; token < categories_; ++token) {
      const auto logits = Group<Real>::at(logits_[token]);
#pragma GCC unroll 16
      for (int i = 0; i < Group<Real>::kVectors; ++i) {
        // NaN counts as infinite.
        const auto capped = Vector<Real>{} + kInfinity<Real>;
        tops.vectors[i] =
            larger_lanes(tops.vectors[i], logits.vectors[i] < capped ? logits.vectors[i] : capped);
      }
    }
    tops.write(tops_.data());
    const uint32_t bad =
        ~tops.where([](auto top) { return (top >= -kLargest<Real>)&(top <= kLargest<Real>); });
    leave(bad);
    for_each_bit(bad, [&](int row) {
      tops_[row] = 0;
      std::for_each_n(logits_, categories_, [&](Real* logits) { logits[row] = 0; });
    });
  }

  alignas(kCacheLine) Real logits_[kMostShortLogits][kRows];
  ForEachRow<Real> tops_;
  ForEachRow<Real> stretches_;
  ForEachRow<Real> origins_;
  ForEachRow<Real> rates_;
  ForEachRow<double> temperatures_;
  int categories_;
  uint32_t left_ = 0;
};

// Each run_pack writes results for all of the pack's rows, and returns those to be done again.
template <class Real>
[[gnu::noinline]] uint32_t run_pack(ShortLogits<Real>& pack, const LogProbArgs& args) {
  auto given = pack.read(args.tokens);
  pack.require(given, 0, [end = static_cast<double>(pack.categories())](auto token) {
    return (token >= 0) & (token < end);
  });
  ForEachRow<int32_t> tokens;
  std::ranges::transform(given, tokens.begin(), [](double each) { return static_cast<int>(each); });
  pack.set_temperatures(pack.read(args.temperature));
  const bool with_entropy = args.entropies != nullptr;
  const auto normalizers =
      with_entropy ? pack.template normalize<true>() : pack.template normalize<false>();
  const auto logprobs = pack.log_probabilities(normalizers, pack.temperatures(), tokens);
  ForEachRow<double> entropies{};
  if (with_entropy) {
    std::ranges::transform(normalizers, entropies.begin(),
                           [](auto each) { return entropy_of(each); });
  }
  for (int row = 0; row < pack.count(); ++row) {
    write_log_prob<Real>(args, pack.index(row), normalizers[row], logprobs[row], entropies[row]);
  }
  return pack.left();
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
