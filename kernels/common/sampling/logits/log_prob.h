// A row's log-probabilities, its entropy and their gradient, on any device.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/sampling/logits/filters.h"

namespace torch_paddle::kernels {

// The Quantizer for the Moments of a row of up to kShareTokens tokens.
template <class Real>
TORCH_PADDLE_INLINE Quantizer<Real> scoring_quantizer(int categories, Scale<Real> scale) {
  // float64 weights have digits for finer shares. At kLeastExponent both Moments must still be
  // zero.
  const int bits =
      std::is_same_v<Real, double> ? lesser(63 - bit_width(categories), kMantissaBits) : kShareBits;
  return {scale, true, static_cast<float>(power_of_two(bits))};
}

TORCH_PADDLE_INLINE Normalizer to_normalizer(double top, Moments sums, float unit) {
  const auto mass = static_cast<double>(sums.mass);
  // Adding zero clears the sign of a zero, which depends on the order in which the row was read.
  return {.top = top + 0.0,
          .weight = mass * (1.0 / unit),
          .surprise = sums.moment == 0 ? 0 : static_cast<double>(sums.moment) / mass};
}

// Over the tokens from `floor` on. `mass` is the sum of their shares, or zero if it is not known.
template <class Row, class Real>
TORCH_PADDLE_ROW_STEP Normalizer normalize(Row& row, int categories, double temperature, Real floor,
                                           bool with_entropy, uint64_t mass = 0) {
  const auto scale = logit_scale(row.top(), temperature);
  const bool is_long = categories > kShareTokens;
  const auto quantizer = is_long ? make_quantizer(row, categories, scale, true, floor)
                                 : scoring_quantizer(categories, scale);
  const bool is_known = mass != 0 && !is_long && std::is_same_v<Real, float>;
  return to_normalizer(row.top(),
                       is_known ? Moments{mass, 0} : row.moments(quantizer, floor, with_entropy),
                       quantizer.unit);
}

TORCH_PADDLE_INLINE double log_probability(const Normalizer& row, double temperature,
                                           double logit) {
  return (logit_scale(row.top, temperature)(logit) * kLn2) - natural_log(row.weight);
}

TORCH_PADDLE_INLINE double entropy_of(const Normalizer& row) {
  return (row.surprise * kLn2) + natural_log(row.weight);
}

template <class Real>
TORCH_PADDLE_INLINE void write_log_prob(const LogProbArgs& args, int64_t index,
                                        const Normalizer& normalizer, double logprob,
                                        double entropy) {
  args.normalizers[index] = normalizer;
  static_cast<Real*>(args.logprobs)[index] = static_cast<Real>(logprob);
  if (args.entropies != nullptr) {
    static_cast<Real*>(args.entropies)[index] = static_cast<Real>(entropy);
  }
}

// Each finish_row writes a row's results, and returns whether the row is good.
// This one does not look at a row that is padding.
template <class Row>
TORCH_PADDLE_ROW_STEP bool finish_row(Row& row, const LogProbArgs& args, int64_t index) {
  using Real = decltype(row.top());
  const int categories = args.rows.categories;
  const double token = setting_at(args.tokens, index);
  const double temperature = setting_at(args.temperature, index);
  const bool is_good =
      token < 0 || (token < categories && is_finite(row.top()) && temperature >= 0);
  Normalizer normalizer{.top = 0, .weight = 1, .surprise = 0};
  double logprob = 0;
  double entropy = 0;
  if (!is_good) {
    normalizer.weight = logprob = entropy = quiet_nan<double>();
  } else if (token >= 0 && temperature == 0) {
    logprob = row.find(row.top(), 0) == token ? 0 : -kInfinity<double>;
  } else if (token >= 0) {
    normalizer =
        normalize(row, categories, temperature, -kLargest<Real>, args.entropies != nullptr);
    logprob = log_probability(normalizer, temperature, row.value(static_cast<int>(token)));
    entropy = entropy_of(normalizer);
  }
  row.for_each(1, [&](int) { write_log_prob<Real>(args, index, normalizer, logprob, entropy); });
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
  Normalizer normalizer{};
  if (is_good) {
    // The output serves as scratch memory for the logits.
    found = row.top_tokens(temperature == 0 ? 1 : args.n, logprobs, tokens);
  }
  if (is_good && temperature > 0) {
    normalizer = normalize(row, categories, temperature, -kLargest<Real>, false);
  }
  row.for_each(args.n, [&](int i) {
    if (i < found) {
      logprobs[i] = static_cast<Real>(
          temperature == 0 ? 0 : log_probability(normalizer, temperature, logprobs[i]));
    } else {
      logprobs[i] = is_good ? -kInfinity<Real> : quiet_nan<Real>();
      tokens[i] = is_good ? -1 : categories;
    }
  });
  return is_good;
}

// With z the base-2 logarithm of a token's weight w, its gradient is w * (constant + slope * z).
// The given token has a further term, which nearly cancels where that token is nearly certain.
template <class Real>
struct RowGradient {
  Scale<Real> scale;
  Real constant;
  Real slope;
  Real at_token;  // unless it is blocked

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

// All that a row's gradient depends on.
struct GradientInputs {
  Normalizer normalizer;
  double temperature;
  double of_logprob;
  double of_entropy;
  double logit;  // the given token's
};

// Without branches, so that loops over this vectorise.
template <class Real>
TORCH_PADDLE_INLINE RowGradient<Real> coefficients_of(const GradientInputs& row) {
  const auto [top, weight, surprise] = row.normalizer;
  const double of_entropy = row.of_entropy * kLn2;
  const auto rate = lesser<double>(1 / (weight * row.temperature), kLargest<double>);
  const auto scale = logit_scale(static_cast<Real>(top), row.temperature);
  const auto exponent = greater<Real>(scale(static_cast<Real>(row.logit)), kLeastExponent);
  const double own = exponent > kLeastExponent ? two_to_the(exponent) : 0;
  const double at_token =
      (row.of_logprob * (weight - own)) - (of_entropy * own * (exponent + surprise));
  // An infinite slope would give NaN at the top, whose exponent is zero.
  const auto slope =
      lesser<double>(greater<double>(-of_entropy * rate, -kLargest<Real>), kLargest<Real>);
  return {.scale = scale,
          .constant = static_cast<Real>(-(row.of_logprob + (of_entropy * surprise)) * rate),
          .slope = static_cast<Real>(slope),
          .at_token = static_cast<Real>(at_token * rate)};
}

// The given token, or -1 if the row is padding, greedy or bad.
TORCH_PADDLE_INLINE int live_token(double token, double weight, double temperature,
                                   int categories) {
  const bool is_live = weight > 0 && token >= 0 && token < categories && temperature > 0;
  return static_cast<int>(is_live ? token : -1);
}

// The gradient of every token of such a row.
template <class Real>
TORCH_PADDLE_INLINE Real idle_gradient(double weight) {
  return weight > 0 ? 0 : quiet_nan<Real>();
}

}  // namespace torch_paddle::kernels
