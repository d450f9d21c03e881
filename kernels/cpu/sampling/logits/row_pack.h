// A pack: neighbouring rows whose numbers are worked out together, with a row in each lane.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/sampling/logits/args.h"
#include "kernels/common/sampling/logits/gumbel_max.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

constexpr int kPackRows = kGroupTokens;  // so that a Group holds one token of each row

template <class T>
using ForEachRow = std::array<T, kPackRows>;

class RowPack {
 public:
  // It takes as many of the `count` rows as fit. Any other lanes repeat the last row.
  RowPack(int64_t first, int64_t count)
      : first_(first), count_(static_cast<int>(lesser<int64_t>(count, kPackRows))) {}

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int64_t index(int row) const { return first_ + lesser(row, count_ - 1); }

  // The number at `place` in each row, where the setting has `width` of them for each.
  [[nodiscard]] [[gnu::noinline]] ForEachRow<double> read(const Setting& setting, int place = 0,
                                                          int width = 1) const {
    ForEachRow<double> values;
    const auto read_as = [&](NumberType type) __attribute__((always_inline)) {
      const Setting known{.values = setting.values, .type = type, .stride = setting.stride};
      for (int row = 0; row < kPackRows; ++row) {
        values[row] = setting_at(known, (index(row) * width) + place);
      }
    };
    // The usual types of tokens and gradients get loops without a choice inside.
    if (setting.values == nullptr) {
      values.fill(setting.constant);
    } else if (setting.type == NumberType::kLong) {
      read_as(NumberType::kLong);
    } else if (setting.type == NumberType::kFloat) {
      read_as(NumberType::kFloat);
    } else {
      read_as(setting.type);
    }
    return values;
  }

  // GivenTokens::at, for each row.
  [[nodiscard]] ForEachRow<int32_t> read(const GivenTokens& given, int place,
                                         int categories) const {
    const auto numbers = read(given.all, place, given.count);
    ForEachRow<int32_t> tokens;
    for (int row = 0; row < kPackRows; ++row) {
      tokens[row] = GivenTokens::clamp_token(numbers[row], categories);
    }
    return tokens;
  }

 private:
  int64_t first_;
  int count_;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
