// Many short rows, as a policy's actions are, with a row in each lane.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cpu/sampling/logits/fixed_point.h"
#include "kernels/cpu/sampling/logits/logsumexp.h"
#include "kernels/cpu/sampling/logits/row_pack.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kMostShortLogits = 128;
static_assert(kMostShortLogits <= kSpanColumns);

// Bit i is set if `test`, which takes vectors, is true of row i.
template <class T, class Test>
TORCH_PADDLE_INLINE uint32_t rows_where(const ForEachRow<T>& values, const Test& test) {
  uint32_t rows = 0;
  unroll<kPackRows / kLanes<T>>([&](int i) {
    rows |= true_lanes(test(load<Vector<T>>(&values[i * kLanes<T>]))) << (i * kLanes<T>);
  });
  return rows;
}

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
    const uint32_t bad = ~rows_where(values, good);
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
    ForEachRow<Real> rates;
    ForEachRow<Real> least_gaps;
    for (int row = 0; row < kRows; ++row) {
      const SpanScale<Real> own = span_scale(scale(row));
      rates[row] = own.rate;
      least_gaps[row] = own.least;
    }
    ForEachRow<Real> masses;
    ForEachRow<Real> moments;
    for (int first = 0; first < kRows; first += kLanes<Real>) {
      const auto part = [&](const Real* all) { return load<Vector<Real>>(all + first); };
      const SpanScale<Vector<Real>> own{part(stretches_.data()), part(origins_.data()),
                                        part(rates.data()), part(least_gaps.data())};
      // Each token is a column by itself.
      Moments<Vector<Real>> columns[kMostShortLogits];
      for (int token = 0; token < categories_; ++token) {
        const auto gap = own.template gap<VectorMath>(part(logits_[token]) * own.stretch);
        columns[token].mass = weight_of<Real, VectorMath>(gap, own.rate);
        columns[token].moment = with_entropy ? columns[token].mass * gap : Vector<Real>{};
      }
      for (int count = categories_; count > 1;) {
        const auto half = static_cast<int>(std::bit_floor(count - 1U));
        for (int column = half; column < count; ++column) {
          columns[column - half] = columns[column - half] + columns[column];
        }
        count = half;
      }
      store(&masses[first], columns[0].mass);
      store(&moments[first], columns[0].moment * own.rate);
    }
    ForEachRow<Normalizer> normalizers;
    for (int row = 0; row < kRows; ++row) {
      normalizers[row] = to_normalizer(tops_[row], {masses[row], moments[row]}, with_entropy);
    }
    return normalizers;
  }

  // `tokens` are within the rows.
  [[nodiscard]] ForEachRow<Real> gather(const ForEachRow<int32_t>& tokens) const {
    ForEachRow<Real> logits;
    for (int row = 0; row < kRows; ++row) {
      logits[row] = logits_[tokens[row]][row];
    }
    return logits;
  }

  // Each row's first maximum.
  [[nodiscard]] [[gnu::noinline]] ForEachRow<int32_t> first_maxima() const {
    // The tokens are kept as Real, so that every vector has the same lanes.
    auto largest = Group<Real>::at(logits_[0]);
    Group<Real> found = largest;
    unroll<Group<Real>::kVectors>([&](int i) { found.vectors[i] = Vector<Real>{}; });
    Vector<Real> own{};
    for (int token = 1; token < categories_; ++token) {
      const auto logits = Group<Real>::at(logits_[token]);
      own += 1;
      unroll<Group<Real>::kVectors>([&](int i) {
        found.vectors[i] = logits.vectors[i] > largest.vectors[i] ? own : found.vectors[i];
        largest.vectors[i] = larger_lanes(logits.vectors[i], largest.vectors[i]);
      });
    }
    ForEachRow<Real> numbers;
    found.write(numbers.data());
    ForEachRow<int32_t> tokens;
    std::ranges::transform(numbers, tokens.begin(), [](Real n) { return static_cast<int>(n); });
    return tokens;
  }

  void block(const ForEachRow<int32_t>& tokens) {
    for (int row = 0; row < kRows; ++row) {
      logits_[tokens[row]][row] = -kInfinity<Real>;
    }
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

// A LogSoftmax for each row of a pack.
class PackLogSoftmax {
 public:
  PackLogSoftmax() = default;

  [[gnu::noinline]] PackLogSoftmax(const ForEachRow<Normalizer>& normalizers,
                                   const ForEachRow<double>& temperatures) {
    for (int row = 0; row < kPackRows; ++row) {
      const LogSoftmax own = log_softmax(normalizers[row], temperatures[row]);
      stretches_[row] = own.scale.stretch;
      origins_[row] = own.scale.origin;
      rates_[row] = own.scale.rate;
      log_weights_[row] = own.log_weight;
    }
  }

  [[nodiscard]] double log_weight(int row) const { return log_weights_[row]; }

  template <class Real>
  ForEachRow<Real> operator()(ForEachRow<Real> values) const {
    for (int row = 0; row < kPackRows; ++row) {
      const LogSoftmax own{{stretches_[row], origins_[row], rates_[row]}, log_weights_[row]};
      values[row] = static_cast<Real>(own(values[row]));
    }
    return values;
  }

 private:
  ForEachRow<double> stretches_, origins_, rates_, log_weights_;
};

// Each run_pack writes results for all of the pack's rows, and returns those to be done again.
template <class Real>
[[gnu::noinline]] uint32_t run_pack(ShortLogits<Real>& pack, const LogProbArgs& args) {
  pack.set_temperatures(pack.read(args.temperature));
  const bool with_entropy = args.entropies != nullptr;
  const auto normalizers =
      with_entropy ? pack.template normalize<true>() : pack.template normalize<false>();
  const PackLogSoftmax score(normalizers, pack.temperatures());
  const int count = args.tokens.count;
  ForEachRow<int32_t> largest{};
  for (int place = 0; place < count; ++place) {
    const auto given = pack.read(args.tokens, place, pack.categories());
    ForEachRow<int32_t> tokens;
    for (int row = 0; row < kPackRows; ++row) {
      largest[row] = place == 0 ? given[row] : greater(largest[row], given[row]);
      tokens[row] = lesser(greater(given[row], 0), pack.categories() - 1);
    }
    const auto logprobs = score(pack.gather(tokens));
    Real* out = static_cast<Real*>(args.logprobs) + (pack.index(0) * count) + place;
    for (int row = 0; row < pack.count(); ++row) {
      out[int64_t{row} * count] = given[row] < 0 ? 0 : logprobs[row];
    }
  }
  pack.leave(
      rows_where(largest, [&](auto token) { return (token < 0) | (token >= pack.categories()); }));
  std::copy_n(normalizers.begin(), pack.count(), args.normalizers + pack.index(0));
  for (int row = 0; with_entropy && row < pack.count(); ++row) {
    static_cast<Real*>(args.entropies)[pack.index(0) + row] =
        static_cast<Real>(entropy_of(normalizers[row].surprise, score.log_weight(row)));
  }
  return pack.left();
}

// A selection sort, which takes a pass for each token that is wanted.
template <class Real>
[[gnu::noinline]] uint32_t run_pack(ShortLogits<Real>& pack, const TopLogprobsArgs& args) {
  pack.set_temperatures(pack.read(args.temperature));
  const PackLogSoftmax score(pack.template normalize<false>(), pack.temperatures());
  Real* logprobs = static_cast<Real*>(args.logprobs) + (pack.index(0) * args.n);
  int64_t* tokens = args.tokens + (pack.index(0) * args.n);
  const int wanted = lesser(args.n, pack.categories());
  for (int place = 0; place < wanted; ++place) {
    const auto found = pack.first_maxima();
    const auto logits = pack.gather(found);
    pack.block(found);
    const auto scores = score(logits);
    for (int row = 0; row < pack.count(); ++row) {
      const int64_t at = (int64_t{row} * args.n) + place;
      logprobs[at] = scores[row];
      tokens[at] = logits[row] > -kInfinity<Real> ? found[row] : -1;
    }
  }
  for (int row = 0; wanted < args.n && row < pack.count(); ++row) {
    const int64_t at = (int64_t{row} * args.n) + wanted;
    std::fill_n(logprobs + at, args.n - wanted, -kInfinity<Real>);
    std::fill_n(tokens + at, args.n - wanted, -1);
  }
  return pack.left();
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
