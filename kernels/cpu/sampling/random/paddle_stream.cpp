#include "kernels/cpu/sampling/random/paddle_stream.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "kernels/cpu/runtime/scratch.h"

namespace torch_paddle::kernels::cpu {
namespace {

// Returns whether the weights are valid, with at least `needed` positive ones.
template <class Real>
bool fill_cdf(const Real* weights, int64_t categories, int64_t needed, Real* cdf) {
  Real total = 0;
  int64_t positive = 0;
  bool valid = true;
  for (int64_t i = 0; i < categories; ++i) {
    cdf[i] = total += weights[i];
    positive += weights[i] > 0 ? 1 : 0;
    valid &= weights[i] >= 0 && is_below_infinity(weights[i]);
  }
  for (int64_t i = 0; i < categories; ++i) {
    cdf[i] /= total;
  }
  return valid && positive >= needed;
}

// Rounding can leave the CDF out of order or NaN, so the sequence of probes matters.
template <class Real>
int64_t bisect(const Real* cdf, int64_t categories, Real target) {
  int64_t low = 0;
  for (int64_t high = categories; low < high;) {
    const int64_t middle = low + ((high - low) / 2);
    const bool is_below = cdf[middle] < target;
    low = is_below ? middle + 1 : low;
    high = is_below ? high : middle;
  }
  return low;
}

template <class Real>
void remove_category(Real* cdf, int64_t categories, int64_t drawn) {
  const Real probability = cdf[drawn] - (drawn == 0 ? 0 : cdf[drawn - 1]);
  // In double even for floats, as in Paddle.
  const auto rest = static_cast<Real>(1.0 - probability);
  for (int64_t i = 0; i < drawn; ++i) {
    cdf[i] /= rest;
  }
  for (int64_t i = drawn; i < categories; ++i) {
    cdf[i] = (cdf[i] - probability) / rest;
  }
}

}  // namespace

PaddleStream::PaddleStream(uint64_t seed) {
  // The C++ standard fixes what seed_seq generates.
  std::array<uint32_t, size_t{2} * kWords> halves{};
  std::seed_seq{static_cast<uint32_t>(seed)}.generate(halves.begin(), halves.end());
  for (size_t i = 0; i < kWords; ++i) {
    state_.words[i] = join_words(halves[2 * i], halves[(2 * i) + 1]);
  }
  state_.used = kWords;
}

void PaddleStream::twist() {
  constexpr int kHalf = kWords / 2;
  auto& words = state_.words;
  const auto mix = [](uint64_t word, uint64_t following, uint64_t distant) {
    constexpr uint64_t kLowBits = 0x7FFFFFFF;
    const uint64_t joined = (word & ~kLowBits) | (following & kLowBits);
    return distant ^ (joined >> 1) ^ ((0 - (joined & 1)) & 0xB5026F5AA96619E9U);
  };
  for (int i = 0; i < kHalf; ++i) {
    words[i] = mix(words[i], words[i + 1], words[i + kHalf]);
  }
  for (int i = kHalf; i < kWords - 1; ++i) {
    words[i] = mix(words[i], words[i + 1], words[i - kHalf]);
  }
  words.back() = mix(words.back(), words.front(), words[kHalf - 1]);
  state_.used = 0;
}

inline uint64_t PaddleStream::next() {
  if (state_.used == kWords) [[unlikely]] {
    twist();
  }
  uint64_t bits = state_.words[state_.used++];
  bits ^= (bits >> 29) & 0x5555555555555555U;
  bits ^= (bits << 17) & 0x71D67FFFEDA60000U;
  bits ^= (bits << 37) & 0xFFF7EEE000000000U;
  return bits ^ (bits >> 43);
}

// One output over 2^64, rounded to nearest but never up to 1.
template <class Real>
inline Real PaddleStream::unit() {
  const uint64_t bits = next();
  if (bits >> 55 == 0) [[unlikely]] {
    return static_cast<Real>(static_cast<int64_t>(bits)) * Real{0x1p-64};
  }
  // Halved, with the lost bit kept for rounding: converting an unsigned word takes a random branch.
  const auto half = static_cast<Real>(static_cast<int64_t>((bits >> 1) | (bits & 1)));
  return lesser(half * Real{0x1p-63}, 1 - (std::numeric_limits<Real>::epsilon() / 2));
}

// Lemire's method.
uint64_t PaddleStream::below(uint64_t range) {
  uint64_t bits = next();
  while (bits * range < range && bits * range < (0 - range) % range) {
    bits = next();
  }
  return multiply_high(bits, range);
}

template <class Real>
void PaddleStream::uniform(Real* out, int64_t count, Real low, Real high) {
  std::generate_n(out, count, [&] { return (unit<Real>() * (high - low)) + low; });
}

// Marsaglia's polar method. A second value that the call has no room for is dropped.
template <class Real>
void PaddleStream::normal(Real* out, int64_t count, Real mean, Real deviation) {
  struct Point {
    Real x;
    Real y;
  };
  constexpr int64_t kBatch = 128;
  for (int64_t done = 0; done < count; done += 2 * kBatch) {
    // Points are gathered first, so that rejecting one takes no branch.
    const int64_t wanted = lesser(kBatch, ceil_div(count - done, 2));
    Point points[kBatch];
    for (int64_t found = 0; found < wanted;) {
      const Real x = (2 * unit<Real>()) - 1;
      const Real y = (2 * unit<Real>()) - 1;
      points[found] = {x, y};
      const Real square = (x * x) + (y * y);
      found += int{square <= 1} & int{square > 0};
    }
    for (int64_t i = 0; i < wanted; ++i) {
      const auto [x, y] = points[i];
      const Real square = (x * x) + (y * y);
      const Real factor = std::sqrt(-2 * std::log(square) / square);
      const int64_t place = done + (2 * i);
      out[place] = (y * factor * deviation) + mean;
      if (place + 1 < count) {
        out[place + 1] = (x * factor * deviation) + mean;
      }
    }
  }
}

template <class Real>
void PaddleStream::exponential(Real* out, int64_t count, Real rate) {
  std::generate_n(out, count, [&] { return -1 / rate * std::log(1 - unit<Real>()); });
}

void PaddleStream::poisson(double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const double limit = std::exp(-values[i]);
    auto product = unit<double>();
    for (values[i] = 0; product > limit; ++values[i]) {
      product *= unit<double>();
    }
  }
}

void PaddleStream::integers(int64_t* out, int64_t count, int64_t low, uint64_t range) {
  std::generate_n(out, count, [&] { return static_cast<int64_t>(low + below(range)); });
}

void PaddleStream::permutation(int64_t* out, int64_t count) {
  std::iota(out, out + count, int64_t{0});
  int64_t i = 1;
  if (count > 0 && count % 2 == 0) {
    std::swap(out[i++], out[below(2)]);
  }
  for (; i < count; i += 2) {
    const auto choices = static_cast<uint64_t>(i) + 2;
    const uint64_t both = below((choices - 1) * choices);
    std::swap(out[i], out[both / choices]);
    std::swap(out[i + 1], out[both % choices]);
  }
}

template <class Real>
bool PaddleStream::multinomial(const MultinomialArgs& args, bool stop_at_bad_row) {
  const int64_t categories = args.categories;
  const auto cdf = make_scratch<Real>(categories);
  bool all_good = true;
  for (int64_t row = 0; row < args.rows && (all_good || !stop_at_bad_row); ++row) {
    int64_t* out = args.out + (row * args.samples);
    if (!fill_cdf(row_weights<Real>(args, row), categories, args.replacement ? 1 : args.samples,
                  cdf.get())) {
      std::fill_n(out, args.samples, categories);
      all_good = false;
      continue;
    }
    for (int64_t sample = 0; sample < args.samples; ++sample) {
      cdf[categories - 1] = 1;
      out[sample] = bisect(cdf.get(), categories, unit<Real>());
      if (!args.replacement && sample + 1 < args.samples) {
        remove_category(cdf.get(), categories, out[sample]);
      }
    }
  }
  return all_good;
}

template void PaddleStream::uniform(float*, int64_t, float, float);
template void PaddleStream::uniform(double*, int64_t, double, double);
template void PaddleStream::normal(float*, int64_t, float, float);
template void PaddleStream::normal(double*, int64_t, double, double);
template void PaddleStream::exponential(float*, int64_t, float);
template void PaddleStream::exponential(double*, int64_t, double);
template bool PaddleStream::multinomial<float>(const MultinomialArgs&, bool);
template bool PaddleStream::multinomial<double>(const MultinomialArgs&, bool);

}  // namespace torch_paddle::kernels::cpu
