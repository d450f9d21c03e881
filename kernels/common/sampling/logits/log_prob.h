// A row's log-probabilities, its entropy and their gradient, on any device.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/filters.h"
#include "kernels/common/sampling/logits/logsumexp.h"

namespace torch_paddle::kernels {

// Maps a row's logits to their log-probabilities.
struct LogSoftmax {
  Scale<double> scale;
  double log_weight;

  TORCH_PADDLE_INLINE double operator()(double logit) const {
    return (scale(logit) * kLn2) - log_weight;
  }
};

TORCH_PADDLE_INLINE LogSoftmax log_softmax(const Normalizer& row, double temperature) {
  return {.scale = logit_scale(row.top, temperature), .log_weight = natural_log(row.weight)};
}

TORCH_PADDLE_INLINE double entropy_of(double surprise, double log_weight) {
  return (surprise * kLn2) + log_weight;
}

// Each finish_row writes a row's results, and returns whether the row is good.
// This one does not look at a row that is padding.
template <class Row>
TORCH_PADDLE_ROW_STEP bool finish_row(Row& row, const LogProbArgs& args, int64_t index) {
  using Real = decltype(row.top());
  const int categories = args.rows.categories;
  const int largest = row.largest_token(args.tokens, index);
  const double temperature = setting_at(args.temperature, index);
  const bool is_good =
      largest < 0 || (largest < categories && is_finite(row.top()) && temperature >= 0);
  const bool is_live = is_good && largest >= 0;
  Normalizer normalizer{.top = 0, .weight = is_good ? 1 : quiet_nan<double>(), .surprise = 0};
  LogSoftmax score{.log_weight = is_good ? 0 : quiet_nan<double>()};
  int greedy = -1;
  if (is_live && temperature == 0) {
    greedy = row.find(row.top(), 0);
  } else if (is_live) {
    normalizer = row.normalize(temperature, -kLargest<Real>, args.entropies != nullptr);
    score = log_softmax(normalizer, temperature);
  }
  row.for_each(args.tokens.count, [&](int place) {
    const int token = args.tokens.at(index, place, categories);
    double logprob = token < 0 || token == greedy ? 0 : -kInfinity<double>;
    if (token >= 0 && greedy < 0) {
      logprob = is_good ? score(row.value(token)) : quiet_nan<double>();
    }
    static_cast<Real*>(args.logprobs)[(index * args.tokens.count) + place] =
        static_cast<Real>(logprob);
  });
  row.for_each(1, [&](int) {
    args.normalizers[index] = normalizer;
    if (args.entropies != nullptr) {
      static_cast<Real*>(args.entropies)[index] =
          static_cast<Real>(entropy_of(normalizer.surprise, score.log_weight));
    }
  });
  return is_good;
}

template <class Row>
TORCH_PADDLE_ROW_STEP bool finish_row(Row& row, const TopLogprobsArgs& args, int64_t index) {
  using Real = decltype(row.top());
  const int categories = args.rows.categories;
  const double temperature = setting_at(args.temperature, index);
  Real* logprobs = static_cast<Real*>(args.logprobs) + (index * args.n);
  int64_t* tokens = args.tokens + (index * args.n);
  const bool is_good = is_finite(row.top()) && temperature >= 0;
  int found = 0;
  LogSoftmax score{};
  if (is_good) {
    // The output serves as scratch memory for the logits.
    found = row.top_tokens(temperature == 0 ? 1 : args.n, logprobs, tokens);
  }
  if (is_good && temperature > 0) {
    score = log_softmax(row.normalize(temperature, -kLargest<Real>, false), temperature);
  }
  row.for_each(args.n, [&](int i) {
    if (i < found) {
      logprobs[i] = static_cast<Real>(temperature == 0 ? 0 : score(logprobs[i]));
    } else {
      logprobs[i] = is_good ? -kInfinity<Real> : quiet_nan<Real>();
      tokens[i] = is_good ? -1 : categories;
    }
  });
  return is_good;
}

// With z the base-2 logarithm of a token's weight w, its gradient is w * (constant + slope * z).
// A given token has a further term.
template <class Real>
struct RowGradient {
  Scale<Real> scale;
  Real constant;
  Real slope;

  // `Values` is Real, or a vector of it.
  template <class Values>
  TORCH_PADDLE_INLINE Values operator()(Values exponent, Values weight) const {
    return exponent > Real{kLeastExponent} ? weight * (constant + (slope * exponent)) : Values{};
  }

  TORCH_PADDLE_INLINE Real operator()(Real logit) const {
    const Real exponent = greater<Real>(scale(logit), kLeastExponent);
    return (*this)(exponent, two_to_the(exponent));
  }
};

// Lane j of so many adds the gradients of a row's log-probabilities j, j + kGradientLanes, ... in
// order, and the lanes are added by halves.
constexpr int kGradientLanes = 32;

TORCH_PADDLE_INLINE double lane_gradient(const LogProbBackwardArgs& args, int64_t row, int lane) {
  const GivenTokens& tokens = args.tokens;
  double sum = 0;
  for (int place = lane; place < tokens.count; place += kGradientLanes) {
    const double own = setting_at(args.logprob_grads, (row * tokens.count) + place);
    sum += tokens.at(row, place, args.rows.categories) >= 0 ? own : 0;
  }
  return sum;
}

// All that a row's gradient depends on. There are no branches, so that loops over rows vectorise.
struct GradientInputs {
  Normalizer normalizer;
  double temperature;
  double of_logprobs;  // the sum over the row's tokens, without padding
  double of_entropy;

  template <class Real>
  [[nodiscard]] TORCH_PADDLE_INLINE RowGradient<Real> coefficients() const {
    const double of_bits = of_entropy * kLn2;
    // An infinite slope would give NaN at the top, whose exponent is zero.
    const auto slope =
        lesser<double>(greater<double>(-of_bits * rate(), -kLargest<Real>), kLargest<Real>);
    return {
        .scale = logit_scale(static_cast<Real>(normalizer.top), temperature),
        .constant = static_cast<Real>(-(of_logprobs + (of_bits * normalizer.surprise)) * rate()),
        .slope = static_cast<Real>(slope)};
  }

  // The whole gradient of a given token that is not blocked. `of_own` is its part of `of_logprobs`,
  // added in order. Its terms nearly cancel where the token is nearly certain, so it takes float64.
  template <class Real>
  [[nodiscard]] TORCH_PADDLE_INLINE Real of_given(const Scale<Real>& scale, Real logit,
                                                  double of_own) const {
    const auto exponent = greater<Real>(scale(logit), kLeastExponent);
    const double weight = exponent > kLeastExponent ? two_to_the(exponent) : 0;
    const double of_others =
        (of_logprobs - of_own) + (of_entropy * kLn2 * (exponent + normalizer.surprise));
    return static_cast<Real>(((of_own * (normalizer.weight - weight)) - (of_others * weight)) *
                             rate());
  }

  // False if the row is padding, greedy or bad.
  [[nodiscard]] TORCH_PADDLE_INLINE bool is_live(int largest_token, int categories) const {
    return normalizer.weight > 0 && largest_token >= 0 && largest_token < categories &&
           temperature > 0;
  }

  [[nodiscard]] TORCH_PADDLE_INLINE double rate() const {
    return lesser<double>(1 / (normalizer.weight * temperature), kLargest<double>);
  }
};

// The gradient of every token of a row that is not live.
template <class Real>
TORCH_PADDLE_INLINE Real idle_gradient(double weight) {
  return weight > 0 ? 0 : quiet_nan<Real>();
}

}  // namespace torch_paddle::kernels
