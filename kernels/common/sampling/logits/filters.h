// Which of a row's tokens the filters keep, on any device.
//
// Each device has a Row, which knows the maximum of each group of tokens and reads only the groups
// that matter. Every filter is a floor: it keeps the tokens whose value is at least that.
//
//   top()                               the largest value; not finite if the row is bad
//   value(token)
//   find(value, skip)                   the first token with that value, after `skip` others
//   kth_largest(k)                      a floor that keeps the k largest values and their ties
//   mass_from(quantizer, floor)         the sum of the kept tokens' shares
//   normalize(temperature, floor, with_entropy)    their Normalizer, as logsumexp.h defines it
//   find_cut(quantizer, nucleus)        its Cut
//   draw(gumbel, floor)                 the kept token with the highest score; the first of equals
//   mark(floor, words)                  writes a bit for each token
//   top_tokens(n, values, tokens)       writes up to n in order, and returns how many are allowed
//   largest_token(given, index)         what GivenTokens::largest gives
//   for_each(count, work)               calls `work` once for each number below `count`
//
// If kRejects, the Row draws from a nucleus by rejection sampling, and also has
//
//   weigh(quantizer, floor, pivot)      Masses; pivot >= floor
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/fixed_point.h"
#include "kernels/common/sampling/logits/logarithm.h"

#ifdef __CUDACC__
#define TORCH_PADDLE_ROW_STEP __device__ __forceinline__
#else
#define TORCH_PADDLE_ROW_STEP TORCH_PADDLE_INLINE
#endif

namespace torch_paddle::kernels {

struct Masses {
  uint64_t from_pivot;
  // Too low: of a group that lies wholly below the pivot, only the maximum is counted.
  uint64_t from_floor;
};

// The fewest top tokens that weigh `target`, among those from `floor` on, which weigh `total`.
template <class Real>
struct Nucleus {
  Real floor;
  uint64_t total;
  uint64_t target;
};

// The least value in a nucleus.
template <class Real>
struct Cut {
  Real value;
  uint64_t above;  // the weight of the larger values
};

TORCH_PADDLE_INLINE bool is_fraction(double value) {
  return value >= 0 && value <= 1;
}

struct RowFilters {
  double temperature;
  int top_k;  // zero if it is off
  double top_p;
  double min_p;

  [[nodiscard]] TORCH_PADDLE_INLINE bool are_valid() const {
    return temperature >= 0 && is_fraction(top_p) && is_fraction(min_p);
  }

  [[nodiscard]] TORCH_PADDLE_INLINE bool has_min_p() const {
    return min_p >= kSmallestNormal<double>;
  }
};

TORCH_PADDLE_INLINE RowFilters filters_at(const Filters& filters, int categories, int64_t row) {
  const double top_k = setting_at(filters.top_k, row);
  return {.temperature = setting_at(filters.temperature, row),
          .top_k = top_k > 0 && top_k < categories ? static_cast<int>(top_k) : 0,
          .top_p = setting_at(filters.top_p, row),
          .min_p = setting_at(filters.min_p, row)};
}

// A very long row's tokens from `floor` on are weighed once, to find how fine their shares can be
// without overflowing.
template <class Row, class Real>
TORCH_PADDLE_ROW_STEP Quantizer<Real> make_quantizer(Row& row, int categories, Scale<Real> scale,
                                                     bool exponential, Real floor) {
  const auto with_bits = [&](int bits) {
    return Quantizer<Real>{scale, exponential, static_cast<float>(power_of_two(bits))};
  };
  if (categories <= kShareTokens) {
    return with_bits(kShareBits);
  }
  const int coarse = 62 - bit_width(categories);
  const uint64_t total = row.mass_from(with_bits(coarse), floor);
  return with_bits(lesser(coarse + 63 - bit_width(total + categories), kMostShareBits));
}

// The least value that `scale` takes to `level` or above, but at most `top`.
template <class Real>
TORCH_PADDLE_INLINE Real least_reaching(const Scale<double>& scale, double level, Real top) {
  const double exact = (scale.origin + (level / scale.rate)) / scale.stretch;
  const auto near = static_cast<Real>(lesser<double>(greater<double>(exact, -kLargest<Real>), top));
  return near < top && scale(double{near}) < level ? next_up(near) : near;
}

// A value that the cut is not below: all lighter tokens together do not make up what is left over.
template <class Real>
TORCH_PADDLE_INLINE Real below_cut(const Quantizer<Real>& quantizer, const Nucleus<Real>& nucleus,
                                   int categories, Real top) {
  const double light =
      static_cast<double>(nucleus.total - nucleus.target) / (2.0 * categories * quantizer.unit);
  if (light == 0) {
    return nucleus.floor;
  }
  const auto [stretch, origin, rate] = quantizer.scale;
  const double level = quantizer.exponential ? natural_log(light) * kLog2E : light;
  return greater(nucleus.floor, least_reaching({stretch, origin, rate}, level, top));
}

TORCH_PADDLE_INLINE uint64_t nucleus_mass(uint64_t total, double top_p) {
  const auto wanted = static_cast<uint64_t>(static_cast<double>(total) * top_p);
  return greater<uint64_t>(lesser(wanted, total), 1);
}

template <class Real>
TORCH_PADDLE_INLINE Real min_p_floor(const RowFilters& filters, Real top) {
  if (!filters.has_min_p()) {
    return -kLargest<Real>;
  }
  return least_reaching(logit_scale<double>(top, filters.temperature),
                        natural_log(filters.min_p) * kLog2E, top);
}

template <class Real>
struct Floors {
  Real top_k;
  Real all;
};

// For a good row with a positive temperature. Top-p is left out unless `with_top_p`.
template <class Row>
TORCH_PADDLE_ROW_STEP auto find_floors(Row& row, int categories, const RowFilters& filters,
                                       bool with_top_p) {
  using Real = decltype(row.top());
  const Real top = row.top();
  Floors<Real> floors{.top_k =
                          filters.top_k > 0 ? row.kth_largest(filters.top_k) : -kLargest<Real>};
  floors.all = filters.top_p == 0 ? top : greater(floors.top_k, min_p_floor(filters, top));
  if (with_top_p && filters.top_p < 1 && floors.all < top) {
    const auto quantizer = make_quantizer(row, categories, logit_scale(top, filters.temperature),
                                          true, -kLargest<Real>);
    const uint64_t total = row.mass_from(quantizer, floors.top_k);
    const Cut<Real> cut =
        row.find_cut(quantizer, {floors.top_k, total, nucleus_mass(total, filters.top_p)});
    floors.all = greater(floors.all, cut.value);
  }
  return floors;
}

}  // namespace torch_paddle::kernels
