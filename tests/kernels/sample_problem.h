#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/common/sampling/logits/pick_token.h"
#include "tests/kernels/backends.h"
#include "tests/kernels/inputs.h"

namespace torch_paddle::kernels::testing {

template <class T>
T add_by_halves(std::vector<T> values) {
  for (size_t half = values.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) {
      values[i] = values[i] + values[i + half];
    }
  }
  return values[0];
}

// A Row that takes no short cut: it sorts, and scores every token.
template <class Real>
class PlainRow {
 public:
  static constexpr bool kRejects = false;

  explicit PlainRow(std::vector<Real> values) : values_(std::move(values)), sorted_(values_) {
    std::ranges::replace_if(sorted_, [](Real x) { return std::isnan(x); }, kInfinity<Real>);
    std::ranges::sort(sorted_, std::greater{});
  }

  [[nodiscard]] Real top() const { return sorted_[0]; }
  [[nodiscard]] Real value(int token) const { return values_[token]; }
  [[nodiscard]] Real kth_largest(int k) const { return greater(sorted_[k - 1], -kLargest<Real>); }

  [[nodiscard]] int largest_token(const GivenTokens& given, int64_t index) const {
    return given.largest(index, static_cast<int>(values_.size()));
  }

  [[nodiscard]] int find(Real value, int skip) const {
    return std::ranges::find_if(values_, [&](Real x) { return x == value && skip-- == 0; }) -
           values_.begin();
  }

  [[nodiscard]] uint64_t mass_from(const Quantizer<Real>& quantizer, Real floor) const {
    uint64_t mass = 0;
    for (const Real x : values_) {
      mass += x >= floor ? quantizer(x) : 0;
    }
    return mass;
  }

  [[nodiscard]] Normalizer normalize(double temperature, Real floor, bool with_entropy) const {
    std::vector<Moments<double>> lanes(kSpanLanes);
    for (size_t first = 0; first < values_.size(); first += kSpanTokens) {
      const auto span =
          std::span(values_).subspan(first, lesser<size_t>(kSpanTokens, values_.size() - first));
      if (const Real own_top = std::ranges::max(span); own_top >= floor) {
        const auto scale = span_scale(logit_scale(own_top, temperature));
        std::vector<Moments<Real>> columns(kSpanColumns);
        for (size_t i = 0; i < span.size(); ++i) {
          add_token(columns[i % kSpanColumns], scale, span[i] >= floor ? span[i] : -kInfinity<Real>,
                    with_entropy);
        }
        Moments<double>& lane = lanes[first / kSpanTokens % kSpanLanes];
        lane =
            lane + rescale(span_sums(own_top, scale, add_by_halves(columns)), top(), temperature);
      }
    }
    return to_normalizer(top(), add_by_halves(lanes), with_entropy);
  }

  [[nodiscard]] Cut<Real> find_cut(const Quantizer<Real>& quantizer,
                                   const Nucleus<Real>& nucleus) const {
    uint64_t mass = 0;
    const Real value = *std::ranges::find_if(
        sorted_, [&](Real x) { return (mass += quantizer(x)) >= nucleus.target; });
    return {value, mass_from(quantizer, next_up(value))};
  }

  void mark(Real floor, uint32_t* words) const {
    std::fill_n(words, count_groups(std::ssize(values_)), 0);
    for (unsigned token = 0; token < values_.size(); ++token) {
      words[token / 32] |= values_[token] >= floor ? 1U << (token % 32) : 0;
    }
  }

  int top_tokens(int n, Real* values, int64_t* tokens) const {
    std::vector<int> order(values_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int token) { return values_[token]; });
    int found = 0;
    for (; found < lesser<int64_t>(n, std::ssize(order)) && is_finite(sorted_[found]); ++found) {
      values[found] = values_[order[found]];
      tokens[found] = order[found];
    }
    return found;
  }

  template <class Work>
  static void for_each(int count, const Work& work) {
    for (int i = 0; i < count; ++i) {
      work(i);
    }
  }

  [[nodiscard]] int draw(const GumbelMax<Real>& gumbel, Real floor) const {
    const auto word = [&](int token) {
      return unit_at<uint32_t>(second_stream(gumbel.stream), token);
    };
    ArgMax best;
    for (int token = 0; token < std::ssize(values_); ++token) {
      if (values_[token] >= floor) {
        const auto group_word = unit_at<uint32_t>(gumbel.stream, token / kGroupTokens);
        const int leader = (token / kGroupTokens * kGroupTokens) + leader_of(group_word);
        const double noise = token_noise(
            standard_exponential(reduce_uniform(leader_bits(group_word, word(leader)))),
            standard_exponential(reduce_uniform(follower_bits(word(token)))), token == leader);
        best.update(token, token_score(gumbel.exact(double{values_[token]}), noise));
      }
    }
    return best.token;
  }

 private:
  std::vector<Real> values_;
  std::vector<Real> sorted_;
};

// The bytes of every result, in two arrays that each job uses in its own way.
struct Results {
  std::vector<int64_t> tokens;
  std::vector<uint8_t> bytes;
  bool all_good;

  bool operator==(const Results&) const = default;
};

// Misaligned rows that end exactly where their allocation does, so that an overrun is caught.
template <class T>
class SampleProblem {
 public:
  SampleProblem(int rows, int categories, Spread spread, int seed)
      : rows_(rows),
        categories_(categories),
        values_(random_values<T>(spread, 1 + (int64_t{rows} * categories), seed)),
        engine_(seed) {}

  std::span<T> row(int index) {
    return std::span(values_).subspan(1 + (index * categories_), categories_);
  }

  // Makes logits of them: some are negative, and some are masked.
  void vary_signs() {
    for (T& value : values_) {
      const uint64_t choice = engine_() % 8;
      value = choice < 4 ? value : negated(choice < 7 ? value : from_bits<T>(Format<T>::kInfinity));
    }
  }

  // Each row takes `width` of `choices`.
  Setting choose(std::initializer_list<double> choices, int width = 1) {
    auto& values = settings_.emplace_back(rows_ * width);
    std::ranges::generate(values, [&] { return choices.begin()[engine_() % choices.size()]; });
    return {.values = values.data(), .stride = 1};
  }

  // Blocks some tokens, whose values become NaN, and with bits also the last word's.
  void add_mask(MaskKind kind, int one_in) {
    const int words = greater(count_groups(categories_) - 1, 1);
    const int width = kind == MaskKind::kBits ? 4 * words : categories_;
    const int tokens = kind == MaskKind::kBits ? lesser(32 * words, categories_) : categories_;
    mask_bytes_.assign(int64_t{rows_} * width, 0);
    mask_ = {.kind = kind,
             .bytes = mask_bytes_.data(),
             .batch = {.dims = 1, .sizes = {rows_}, .strides = {width}},
             .tokens = tokens};
    for (int index = 0; index < rows_; ++index) {
      uint8_t* bytes = mask_bytes_.data() + (int64_t{index} * width);
      for (int token = 0; token < greater(categories_, kind == MaskKind::kBits ? 8 * width : 0);
           ++token) {
        const bool is_allowed = engine_() % one_in == 0;
        if (is_allowed && kind == MaskKind::kBytes) {
          bytes[token] = 1 + (token % 255);
        } else if (is_allowed && token < 8 * width) {
          bytes[token / 8] |= 1U << (token % 8);
        } else if (token < categories_) {
          row(index)[token] = quiet_nan<T>();
        }
      }
    }
  }

  [[nodiscard]] TokenRows rows() const {
    return {.type = Format<T>::kType,
            .values = values_.data() + 1,
            .count = rows_,
            .batch = {.dims = 1, .sizes = {rows_}, .strides = {categories_}},
            .categories = categories_,
            .mask = mask_};
  }

  template <class Args, class Kernel>
  [[nodiscard]] Results run(Args args, const Kernel& kernel) const {
    Results results;
    const auto tokens = [&](int width) {
      results.tokens.assign(int64_t{rows_} * width, -7);
      return results.tokens.data();
    };
    const auto bytes = [&](size_t width) {
      results.bytes.assign(rows_ * width, 0xa5);
      return results.bytes.data();
    };
    args.rows = rows();
    if constexpr (std::is_same_v<Args, KeptMaskArgs>) {
      args.words = reinterpret_cast<uint32_t*>(bytes(4 * count_groups(categories_)));
    } else if constexpr (std::is_same_v<Args, LogProbArgs>) {
      args.normalizers = reinterpret_cast<Normalizer*>(tokens(3));
      args.logprobs = bytes((args.tokens.count + 1) * sizeof(Wide<T>));
      // Any pointer asks for them.
      args.entropies = args.entropies == nullptr
                           ? nullptr
                           : static_cast<Wide<T>*>(args.logprobs) + (rows_ * args.tokens.count);
    } else if constexpr (std::is_same_v<Args, TopLogprobsArgs>) {
      args.tokens = tokens(args.n);
      args.logprobs = bytes(args.n * sizeof(Wide<T>));
    } else {
      args.draws = {.keys = {.base = {.seed = values_.size(), .step = settings_.size()}},
                    .tokens = tokens(1),
                    .scores = bytes(sizeof(Wide<T>))};
    }
    results.all_good = kernel(args);
    return results;
  }

  // A row as the kernels must see it.
  [[nodiscard]] std::vector<Wide<T>> wide_row(int index, bool probabilities = false) const {
    std::vector<Wide<T>> wide(categories_, -kInfinity<Wide<T>>);
    for (int token = 0; token < categories_; ++token) {
      if (row_mask(rows(), index).allows(token)) {
        const auto value = widen(row_values<T>(rows(), index)[token]);
        wide[token] = probabilities && value < 0 ? quiet_nan<Wide<T>>() : value;
      }
    }
    return wide;
  }

  template <class Args>
  [[nodiscard]] Results expected(const Args& args) const {
    return run(args, [&](const Args& bound) {
      bool all_good = true;
      for (int index = 0; index < rows_; ++index) {
        PlainRow plain(wide_row(index, kHoldsProbabilities<Args>));
        all_good &= finish_row(plain, bound, index);
      }
      return all_good;
    });
  }

 private:
  int rows_;
  int categories_;
  std::vector<T> values_;
  std::vector<std::vector<double>> settings_;
  std::vector<uint8_t> mask_bytes_;
  TokenMask mask_;
  std::mt19937_64 engine_;
};

}  // namespace torch_paddle::kernels::testing
