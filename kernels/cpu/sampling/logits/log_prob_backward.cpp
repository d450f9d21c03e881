#include <algorithm>

#include "kernels/common/sampling/logits/log_prob.h"
#include "kernels/cpu/sampling/logits/fixed_point.h"
#include "kernels/cpu/sampling/logits/launch.h"
#include "kernels/cpu/sampling/logits/row_pack.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

// Threads divide rows into pieces of this many tokens.
constexpr int kPiece = 16384;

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

// Writes the gradient of a row's tokens in [begin, end), apart from the given token's own term.
template <class T, class Real = Wide<T>>
TORCH_PADDLE_INLINE void write_tokens(const RowGradient<Real>& gradient, const T* logits,
                                      const RowMask& mask, int begin, int end, T* out) {
  int first = begin;
  for (; first + kGroupTokens <= end; first += kGroupTokens) {
    prefetch_ahead(logits + first);
    auto group = Group<Real>::at(logits + first);
    if (mask.kind != MaskKind::kNone) {
      group.keep(mask_word(mask, first / kGroupTokens));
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

// Writes the pieces in [begin, end), of which a row has `pieces`. The coefficients of a pack of
// rows are found together, because they are most of a short row's work.
template <class T, class Real = Wide<T>>
void write_pieces(const LogProbBackwardArgs& args, int64_t pieces, int64_t begin, int64_t end) {
  const TokenRows& rows = args.rows;
  for (int64_t first = begin / pieces; first * pieces < end; first += kPackRows) {
    const RowPack pack(first, ceil_div(end, pieces) - first);
    const auto temperatures = pack.read(args.temperature);
    const auto of_logprob = pack.read(args.logprob_grads);
    const auto of_entropy = pack.read(args.entropy_grads);
    const auto given = pack.read(args.tokens);
    ForEachRow<int> tokens;
    ForEachRow<double> tops;
    ForEachRow<double> weights;
    ForEachRow<double> surprises;
    ForEachRow<double> logits;
    for (int row = 0; row < kPackRows; ++row) {
      const Normalizer& own = args.normalizers[pack.index(row)];
      tops[row] = own.top;
      weights[row] = own.weight;
      surprises[row] = own.surprise;
      tokens[row] = live_token(given[row], own.weight, temperatures[row], rows.categories);
      logits[row] = widen(row_values<T>(rows, pack.index(row))[greater(tokens[row], 0)]);
    }
    ForEachRow<Real> parts[6];
    for (int row = 0; row < kPackRows; ++row) {
      const auto own = coefficients_of<Real>({{tops[row], weights[row], surprises[row]},
                                              temperatures[row],
                                              of_logprob[row],
                                              of_entropy[row],
                                              logits[row]});
      parts[0][row] = own.scale.stretch;
      parts[1][row] = own.scale.origin;
      parts[2][row] = own.scale.rate;
      parts[3][row] = own.constant;
      parts[4][row] = own.slope;
      parts[5][row] = own.at_token;
    }
    for (int row = 0; row < pack.count(); ++row) {
      const int64_t index = first + row;
      const auto from = static_cast<int>(greater<int64_t>(begin - (index * pieces), 0) * kPiece);
      const auto to =
          static_cast<int>(lesser<int64_t>((end - (index * pieces)) * kPiece, rows.categories));
      T* out = static_cast<T*>(args.gradient) + (index * rows.categories);
      if (tokens[row] < 0) {
        std::fill(out + from, out + to, narrow<T>(idle_gradient<Real>(weights[row])));
        continue;
      }
      const RowGradient<Real> gradient{{parts[0][row], parts[1][row], parts[2][row]},
                                       parts[3][row],
                                       parts[4][row],
                                       parts[5][row]};
      const RowMask mask = row_mask(rows, index);
      write_tokens(gradient, row_values<T>(rows, index), mask, from, to, out);
      if (tokens[row] >= from && tokens[row] < to && mask.allows(tokens[row])) {
        out[tokens[row]] = narrow<T>(gradient.at_token);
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
  const int64_t grain = kPiece / lesser(kPiece, kRowCost + categories);
  parallel_for(threads, args.rows.count * pieces, grain,
               [&](int64_t begin, int64_t end) { write(args, pieces, begin, end); });
}

}  // namespace torch_paddle::kernels::cpu
