#include <algorithm>
#include <vector>

#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cpu/sampling/logits/fixed_point.h"
#include "kernels/cpu/sampling/logits/launch.h"
#include "kernels/cpu/sampling/logits/logsumexp.h"
#include "kernels/cpu/sampling/logits/row_pack.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

// Threads divide rows into pieces of this many tokens.
constexpr int kPiece = 16384;

TORCH_PADDLE_INLINE Vector<float> weights_of(Vector<float> exponents) {
  Vector<float> weights[] = {exponents};
  raise_two_to<Vector<uint32_t>>(weights);
  return weights[0];
}

TORCH_PADDLE_INLINE Vector<double> weights_of(Vector<double> exponents) {
  return precise_two_to_the<VectorMath>(exponents);
}

template <class Real>
TORCH_PADDLE_INLINE Group<Real> weights_of(const Group<Real>& exponents) {
  Group<Real> weights;
#pragma GCC unroll 16
  for (int i = 0; i < Group<Real>::kVectors; ++i) {
    weights.vectors[i] = exponents.vectors[i];
  }
  if constexpr (std::is_same_v<Real, float>) {
    raise_two_to<Vector<uint32_t>>(weights.vectors);
  } else {
    for (Vector<double>& each : weights.vectors) {
      each = weights_of(each);
    }
  }
  return weights;
}

template <class T, class Real = Wide<T>>
TORCH_PADDLE_INLINE void write_group(const RowGradient<Real>& gradient, const Group<Real>& logits,
                                     T* out) {
  const Group<Real> exponents = exponents_of(logits, [&](int) { return gradient.scale; });
  const Group<Real> weights = weights_of(exponents);
#pragma GCC unroll 16
  for (int i = 0; i < Group<Real>::kVectors; ++i) {
    store_narrow(out + (i * kLanes<Real>), gradient(exponents.vectors[i], weights.vectors[i]));
  }
}

// Writes the gradient of a row's tokens in [begin, end), apart from the given tokens' own terms.
template <class T, class Real = Wide<T>>
TORCH_PADDLE_INLINE void write_tokens(const RowGradient<Real>& gradient, const T* logits,
                                      const RowMask& mask, int begin, int end, T* out) {
  int first = begin;
  for (; first + kGroupTokens <= end; first += kGroupTokens) {
    prefetch_ahead(logits + first);
    auto group = Group<Real>::at(logits + first);
    if (mask.kind != MaskKind::kNone) {
      const uint32_t word = mask_word(mask, first / kGroupTokens);
      group.keep(&word);
    }
    write_group(gradient, group, out + first);
  }
  // The last vector overlaps the one before it.
  const int rest = first;
  for (; first < end && end - begin >= kLanes<Real>; first += kLanes<Real>) {
    const int at = lesser(first, end - kLanes<Real>);
    const auto exponents =
        larger_lanes(gradient.scale(load_wide(logits + at)), Vector<Real>{} + Real{kLeastExponent});
    store_narrow(out + at, gradient(exponents, weights_of(exponents)));
  }
  for (; first < end; ++first) {
    out[first] = narrow<T>(gradient(widen(logits[first])));
  }
  for (int token = greater(begin, rest - kLanes<Real>); mask.kind != MaskKind::kNone && token < end;
       ++token) {
    out[token] = mask.allows(token) ? out[token] : T{};
  }
}

// The sum over a row's tokens that GradientInputs needs.
[[gnu::noinline]] double sum_gradients(const LogProbBackwardArgs& args, int64_t row) {
  double lanes[kGradientLanes] = {};
  for (int lane = 0; lane < lesser(args.tokens.count, kGradientLanes); ++lane) {
    lanes[lane] = lane_gradient(args, row, lane);
  }
  return add_by_halves(lanes);
}

// Writes the gradients of rows' given tokens, one piece at a time.
class GivenGradients {
 public:
  explicit GivenGradients(const LogProbBackwardArgs& args)
      : args_(args),
        room_(args.tokens.count > 1 ? lesser(args.rows.categories, kPiece) : 0),
        slots_(room_, -1),
        tokens_(make_scratch<int>(room_)),
        sums_(make_scratch<double>(room_)) {}

  // Overwrites those of a live row, in the piece from `begin` on.
  template <class T, class Real = Wide<T>>
  [[gnu::noinline]] void write(GradientInputs inputs, Scale<Real> scale, int64_t row, int begin) {
    const TokenRows& rows = args_.rows;
    const int count = collect(row, begin);
    const T* logits = row_values<T>(rows, row);
    const RowMask mask = row_mask(rows, row);
    T* out = static_cast<T*>(args_.gradient) + (row * rows.categories);
    for (int slot = 0; slot < count; ++slot) {
      const int token = tokens_[slot];
      slots_[token - begin] = -1;
      if (mask.allows(token)) {
        out[token] = narrow<T>(inputs.of_given(scale, widen(logits[token]), sums_[slot]));
      }
    }
  }

 private:
  // Gives each distinct token of the piece a slot, with the sum of its gradients. Returns how many.
  int collect(int64_t row, int begin) {
    const GivenTokens given = args_.tokens;
    const Setting grads = args_.logprob_grads;
    const int categories = args_.rows.categories;
    const int end = lesser(begin + kPiece, categories);
    int count = 0;
    for (int place = 0; place < given.count; ++place) {
      const int token = given.at(row, place, categories);
      // One comparison, since most tokens are in other pieces.
      if (static_cast<unsigned>(token - begin) < static_cast<unsigned>(end - begin)) {
        int& slot = slots_[token - begin];
        if (slot < 0) {
          slot = count++;
          tokens_[slot] = token;
          sums_[slot] = 0;
        }
        sums_[slot] += setting_at(grads, (row * given.count) + place);
      }
    }
    return count;
  }

  const LogProbBackwardArgs& args_;
  int room_;
  std::vector<int> slots_;  // for each token of a piece; -1 between writes
  Scratch<int> tokens_;
  Scratch<double> sums_;
};

// The coefficients of a pack of rows are found together, because they are most of a short row's
// work. So is the gradient of a row's given token, where it has only one.
template <class T, class Real = Wide<T>>
class GradientPack : public RowPack {
 public:
  GradientPack(const LogProbBackwardArgs& args, int64_t first, int64_t count)
      : RowPack(first, count),
        args_(args),
        temperatures_(read(args.temperature)),
        of_entropy_(read(args.entropy_grads)) {
    const TokenRows& rows = args.rows;
    if (args.tokens.count == 1) {
      largest_ = read(args.tokens, 0, rows.categories);
      of_logprobs_ = read(args.logprob_grads);
    } else {
      for (int row = 0; row < this->count(); ++row) {
        largest_[row] = args.tokens.largest(index(row), rows.categories);
        of_logprobs_[row] = sum_gradients(args, index(row));
      }
    }
    ForEachRow<Real> logits;
    for (int row = 0; row < kPackRows; ++row) {
      const Normalizer& own = args.normalizers[index(row)];
      tops_[row] = own.top;
      weights_[row] = own.weight;
      surprises_[row] = own.surprise;
      const int token = std::clamp(largest_[row], 0, rows.categories - 1);
      logits[row] = widen(row_values<T>(rows, index(row))[token]);
    }
    for (int row = 0; row < kPackRows; ++row) {
      // A sum starts from zero, which clears the sign of a zero.
      of_logprobs_[row] += 0.0;
      const GradientInputs own = inputs(row);
      const auto gradient = own.coefficients<Real>();
      stretches_[row] = gradient.scale.stretch;
      origins_[row] = gradient.scale.origin;
      rates_[row] = gradient.scale.rate;
      constants_[row] = gradient.constant;
      slopes_[row] = gradient.slope;
      of_only_token_[row] = own.of_given(gradient.scale, logits[row], own.of_logprobs);
    }
  }

  // Writes the piece from `begin` on.
  TORCH_PADDLE_INLINE void write(int row, int begin, GivenGradients& given) const {
    const TokenRows& rows = args_.rows;
    const int end = lesser(begin + kPiece, rows.categories);
    T* out = static_cast<T*>(args_.gradient) + (index(row) * rows.categories);
    const int token = largest_[row];
    if (!inputs(row).is_live(token, rows.categories)) {
      std::fill(out + begin, out + end, narrow<T>(idle_gradient<Real>(weights_[row])));
      return;
    }
    const RowGradient<Real> gradient{
        {stretches_[row], origins_[row], rates_[row]}, constants_[row], slopes_[row]};
    const RowMask mask = row_mask(rows, index(row));
    write_tokens(gradient, row_values<T>(rows, index(row)), mask, begin, end, out);
    if (args_.tokens.count > 1) {
      given.write<T>(inputs(row), gradient.scale, index(row), begin);
    } else if (args_.tokens.count == 1 && token >= begin && token < end && mask.allows(token)) {
      out[token] = narrow<T>(of_only_token_[row]);
    }
  }

 private:
  [[nodiscard]] TORCH_PADDLE_INLINE GradientInputs inputs(int row) const {
    return {{tops_[row], weights_[row], surprises_[row]},
            temperatures_[row],
            of_logprobs_[row],
            of_entropy_[row]};
  }

  const LogProbBackwardArgs& args_;
  ForEachRow<double> temperatures_, of_entropy_, of_logprobs_{}, tops_, weights_, surprises_;
  ForEachRow<int32_t> largest_{};
  ForEachRow<Real> stretches_, origins_, rates_, constants_, slopes_, of_only_token_;
};

// Writes the pieces in [begin, end), of which a row has `pieces`.
template <class T>
void write_pieces(const LogProbBackwardArgs& args, int64_t pieces, int64_t begin, int64_t end) {
  GivenGradients given(args);
  for (int64_t first = begin / pieces; first * pieces < end; first += kPackRows) {
    const GradientPack<T> pack(args, first, ceil_div(end, pieces) - first);
    for (int row = 0; row < pack.count(); ++row) {
      const int64_t start = (first + row) * pieces;
      for (int64_t piece = greater(begin, start); piece < lesser(end, start + pieces); ++piece) {
        pack.write(row, static_cast<int>(piece - start) * kPiece, given);
      }
    }
  }
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
void log_prob_backward<Isa::TORCH_PADDLE_ISA>(const LogProbBackwardArgs& args,
                                              const Threads& threads) {
  using TORCH_PADDLE_ISA::kPiece;
  const IeeeMode mode;
  const int categories = args.rows.categories;
  const int64_t pieces = ceil_div(categories, kPiece);
  auto* write =
      visit_float_type(args.rows.type, []<class T> { return &TORCH_PADDLE_ISA::write_pieces<T>; });
  // Starting a row costs about as much as this many tokens.
  constexpr int kRowCost = 64;
  // And a given token about this many.
  constexpr int kGivenCost = 16;
  const int64_t grain =
      kPiece / lesser(kPiece, kRowCost + categories + (kGivenCost * args.tokens.count));
  parallel_for(threads, args.rows.count * pieces, grain,
               [&](int64_t begin, int64_t end) { write(args, pieces, begin, end); });
}

}  // namespace torch_paddle::kernels::cpu
