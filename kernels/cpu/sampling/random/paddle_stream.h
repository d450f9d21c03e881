// Paddle's CPU random stream: a 64-bit Mersenne Twister under the distributions of GCC's C++
// library. Those differ between libraries, so they are spelled out here. See
// docs/reference/porting.md.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "kernels/common/sampling/multinomial/multinomial.h"

namespace torch_paddle::kernels::cpu {

// Real is float or double throughout.
class PaddleStream {
 public:
  static constexpr int kWords = 312;

  struct State {
    std::array<uint64_t, kWords> words;
    uint64_t used;  // how many of them have been output, at most kWords
  };

  // Only the low 32 bits of `seed` count.
  explicit PaddleStream(uint64_t seed);
  explicit PaddleStream(const State& state) : state_(state) {}

  [[nodiscard]] const State& state() const { return state_; }

  template <class Real>
  void uniform(Real* out, int64_t count, Real low, Real high);

  template <class Real>
  void normal(Real* out, int64_t count, Real mean, Real deviation);

  template <class Real>
  void exponential(Real* out, int64_t count, Real rate);

  // Replaces each rate, which must be below kMaxPoissonRate, with its sample.
  void poisson(double* values, int64_t count);

  // `range` is the number of possible values, and is not zero.
  void integers(int64_t* out, int64_t count, int64_t low, uint64_t range);

  // `count` is at most kMaxPermutation.
  void permutation(int64_t* out, int64_t count);

  // A bad row takes no draws. Returns whether every row was good; `stop_at_bad_row` leaves the rows
  // after it unwritten. The keys in `args` are not used.
  template <class Real>
  bool multinomial(const MultinomialArgs& args, bool stop_at_bad_row);

  // From here on Paddle uses a rejection sampler.
  static constexpr double kMaxPoissonRate = 12;
  // Paddle draws two positions at once, and their product has to fit a word.
  static constexpr int64_t kMaxPermutation = std::numeric_limits<uint32_t>::max();

 private:
  uint64_t next();
  void twist();
  uint64_t below(uint64_t range);

  template <class Real>
  Real unit();

  State state_{};
};

}  // namespace torch_paddle::kernels::cpu
