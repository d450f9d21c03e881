#pragma once

#include <cstdint>

#include "kernels/common/floats.h"
#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

enum class NumberType : uint8_t { kHalf, kBFloat16, kFloat, kDouble, kInt, kLong };

// One number for each row, or `constant` for all. Any dtype is read in place, to save a launch.
struct Setting {
  const void* values = nullptr;
  NumberType type = NumberType::kDouble;
  int64_t stride = 0;
  double constant = 0;
};

TORCH_PADDLE_INLINE double setting_at(const Setting& setting, int64_t row) {
  if (setting.values == nullptr) {
    return setting.constant;
  }
  const int64_t index = row * setting.stride;
  switch (setting.type) {
    case NumberType::kHalf:
      return widen(static_cast<const Half*>(setting.values)[index]);
    case NumberType::kBFloat16:
      return widen(static_cast<const BFloat16*>(setting.values)[index]);
    case NumberType::kFloat:
      return static_cast<const float*>(setting.values)[index];
    case NumberType::kInt:
      return static_cast<const int32_t*>(setting.values)[index];
    case NumberType::kLong:
      return static_cast<double>(static_cast<const int64_t*>(setting.values)[index]);
    case NumberType::kDouble:
      break;
  }
  return static_cast<const double*>(setting.values)[index];
}

}  // namespace torch_paddle::kernels
