#include "kernels/cpu/linalg/chain_order.h"

#include <algorithm>
#include <limits>

namespace torch_paddle::kernels::cpu {
namespace {

// Costs are doubles, which cannot overflow and are exact for any chain that could be computed.
class ChainCosts {
 public:
  explicit ChainCosts(std::span<const int64_t> extents)
      : length_(std::ssize(extents) - 1),
        table_((length_ * length_) + length_ + 1, std::numeric_limits<double>::infinity()) {
    // An empty product still has a result to allocate and zero.
    std::ranges::transform(extents, row(length_), [](int64_t extent) {
      return static_cast<double>(std::max<int64_t>(extent, 1));
    });
    const double* extent = row(length_);
    for (int64_t first = length_ - 1; first >= 0; --first) {
      double* from_first = row(first);
      from_first[first] = 0;
      // With `last` innermost the loop is elementwise along two rows, and so vectorises.
      for (int64_t split = first + 1; split < length_; ++split) {
        const double left = from_first[split - 1];
        const double left_size = extent[first] * extent[split];
        const double* from_split = row(split);
        for (int64_t last = split; last < length_; ++last) {
          from_first[last] =
              std::min(left + from_split[last] + (left_size * extent[last + 1]), from_first[last]);
        }
      }
    }
  }

  // The first operand of the right-hand factor of operands `first` to `last`.
  int best_split(int first, int last) {
    const double* extent = row(length_);
    const auto cost = [&](int split) {
      return row(first)[split - 1] + row(split)[last] +
             (extent[first] * extent[split] * extent[last + 1]);
    };
    int split = first + 1;
    while (split < last && cost(split) > row(first)[last]) {
      ++split;
    }
    return split;
  }

 private:
  // Element `last` is the cost of operands `first` to `last`. One more row holds the extents.
  double* row(int64_t first) { return table_.data() + (first * length_); }

  int64_t length_;
  std::vector<double> table_;
};

}  // namespace

ChainOrder cheapest_order(std::span<const int64_t> extents) {
  const auto length = static_cast<int>(extents.size()) - 1;
  ChainCosts costs(extents);
  // Operands `first` to `last` take last - first products. Numbering them as a range, with the left
  // factor's first and their own last, needs no recursion: parents are filled in before children.
  struct Span {
    int first;
    int last;
  };
  ChainOrder order(length - 1);
  std::vector<Span> spans(length - 1);
  spans.back() = {0, length - 1};
  const auto node = [&](Span span, int product) {
    if (span.first == span.last) {
      return span.first;
    }
    spans[product] = span;
    return length + product;
  };
  for (int product = length - 2; product >= 0; --product) {
    const auto [first, last] = spans[product];
    const int split = costs.best_split(first, last);
    order[product] = {.left = node({first, split - 1}, product - 1 - (last - split)),
                      .right = node({split, last}, product - 1)};
  }
  return order;
}

}  // namespace torch_paddle::kernels::cpu
