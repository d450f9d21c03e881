// How a row's token is chosen, on any device. See docs/internals/keyed-samples.md.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/logits/filters.h"
#include "kernels/common/sampling/logits/gumbel_max.h"
#include "kernels/common/sampling/logits/log_prob.h"

namespace torch_paddle::kernels {

struct Pick {
  int token;
  double score;
};

// Draws among the tokens that `floors` keeps, within the nucleus of those that top-k keeps.
// This is rejection sampling, which needs no top-p threshold: a draw inside the nucleus is
// accepted, and one outside raises the floor. The masses of the groups' maxima mostly settle which
// it is.
template <class Row, class Real>
TORCH_PADDLE_ROW_STEP int draw_in_nucleus(Row& row, int categories, const GumbelMax<Real>& gumbel,
                                          const Floors<Real>& floors, double top_p) {
  Quantizer<Real> quantizer{};
  Real floor = floors.all;
  uint64_t total = 0;
  while (true) {
    const int token = row.draw(gumbel, floor);
    if (top_p == 1 || row.value(token) == row.top()) {
      return token;
    }
    if (total == 0) {
      quantizer = make_quantizer(row, categories, gumbel.rough, true, -kLargest<Real>);
    }
    floor = next_up(row.value(token));
    const Masses masses = row.weigh(quantizer, floors.top_k, floor);
    if (total == 0 && masses.from_pivot >= nucleus_mass(masses.from_floor, top_p)) {
      total = row.mass_from(quantizer, floors.top_k);
    }
    if (total == 0 || masses.from_pivot < nucleus_mass(total, top_p)) {
      return token;
    }
  }
}

template <class Row>
TORCH_PADDLE_ROW_STEP Pick pick_token(Row& row, const SampleArgs& args, int64_t index) {
  using Real = decltype(row.top());
  const int categories = args.rows.categories;
  const Real top = row.top();
  const RowFilters filters = filters_at(args.filters, categories, index);
  if (!is_finite(top) || !filters.are_valid()) {
    return {.token = categories, .score = quiet_nan<double>()};
  }

  const bool processed = args.logprobs == Logprobs::kProcessed;
  Floors<Real> floors{};
  int token = 0;
  if (filters.temperature == 0) {
    token = row.find(top, 0);
  } else {
    floors = find_floors(row, categories, filters, processed || !Row::kRejects);
    const GumbelMax<Real> gumbel{.rough = logit_scale(top, filters.temperature),
                                 .exact = logit_scale<double>(top, filters.temperature),
                                 .stream = row_stream(args.draws.keys, Domain::kSample, index)};
    if constexpr (Row::kRejects) {
      token = draw_in_nucleus(row, categories, gumbel, floors, processed ? 1 : filters.top_p);
    } else {
      token = row.draw(gumbel, floors.all);
    }
  }
  if (args.logprobs == Logprobs::kNone || (processed && filters.temperature == 0)) {
    return {.token = token, .score = 0};
  }

  const double temperature = processed ? filters.temperature : 1;
  const Normalizer normalizer =
      row.normalize(temperature, processed ? floors.all : -kLargest<Real>, false);
  return {.token = token, .score = log_softmax(normalizer, temperature)(row.value(token))};
}

// Paddle's top_p_sampling, which walks the tokens by falling probability and rising index.
template <class Row>
TORCH_PADDLE_ROW_STEP Pick pick_token(Row& row, const TopPArgs& args, int64_t index) {
  using Real = decltype(row.top());
  const int categories = args.rows.categories;
  const Real top = row.top();
  const double ps = setting_at(args.ps, index);
  const double threshold = setting_at(args.threshold, index);
  if (!is_finite(top) || !(top > 0) || !(ps >= 0) || threshold != threshold) {
    return {.token = categories, .score = quiet_nan<double>()};
  }
  Real value = top;
  uint64_t ties_before = 0;
  if (top >= threshold && ps > 0) {
    const Real floor = least_reaching({1, 0, 1}, greater(threshold, 0.0), top);
    const auto quantizer = make_quantizer(row, categories, probability_scale(top), false, Real{0});
    const uint64_t total = row.mass_from(quantizer, floor);
    const double wanted = ps * quantizer.scale.stretch * quantizer.scale.rate * quantizer.unit;
    uint64_t limit = wanted < static_cast<double>(total) ? static_cast<uint64_t>(wanted) : total;
    limit = greater<uint64_t>(lesser(limit, total), 1);
    const auto uniform = unit_at<uint64_t>(row_stream(args.draws.keys, Domain::kTopP, index), 0);
    // A first walk, if there is one, moves the limit to the end of the token that crosses it.
    for (int walks = args.truncated ? 1 : 2; walks > 0; --walks) {
      const uint64_t target = walks == 1 ? multiply_high(uniform, limit) + 1 : limit;
      const Cut<Real> cut = row.find_cut(quantizer, {floor, total, target});
      value = cut.value;
      ties_before = (target - cut.above - 1) / quantizer(value);
      limit = cut.above + ((ties_before + 1) * quantizer(value));
    }
  }
  const int token = row.find(value, static_cast<int>(ties_before));
  return {.token = token, .score = row.value(token)};
}

template <class Row, class Args>
  requires requires(Args args) { args.draws; }
TORCH_PADDLE_ROW_STEP bool finish_row(Row& row, const Args& args, int64_t index) {
  const Pick pick = pick_token(row, args, index);
  row.for_each(1, [&](int) {
    using Real = decltype(row.top());
    args.draws.tokens[index] = pick.token;
    if (args.draws.scores != nullptr) {
      static_cast<Real*>(args.draws.scores)[index] = static_cast<Real>(pick.score);
    }
  });
  return pick.token != args.rows.categories;
}

template <class Row>
TORCH_PADDLE_ROW_STEP bool finish_row(Row& row, const KeptMaskArgs& args, int64_t index) {
  const int categories = args.rows.categories;
  const RowFilters filters = filters_at(args.filters, categories, index);
  const bool is_good = is_finite(row.top()) && filters.are_valid();
  uint32_t* words = args.words + (index * count_groups(categories));
  if (is_good && filters.temperature > 0) {
    row.mark(find_floors(row, categories, filters, true).all, words);
    return true;
  }
  const int token = is_good ? row.find(row.top(), 0) : 0;
  row.for_each(count_groups(categories), [&](int group) {
    words[group] = is_good && group == token / kGroupTokens ? 1U << (token % kGroupTokens) : 0;
  });
  return is_good;
}

}  // namespace torch_paddle::kernels
