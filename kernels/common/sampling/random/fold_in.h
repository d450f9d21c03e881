#pragma once

#include <cstdint>

#include "kernels/common/portable.h"
#include "kernels/common/sampling/random/stream.h"

namespace torch_paddle::kernels {

struct FoldInArgs {
  int64_t count;
  KeySource keys;  // with `per_row` set, so that a result does not depend on its position
  const int64_t* data;
  int64_t data_stride;
  int64_t* out;  // contiguous [count, 2]
};

TORCH_PADDLE_INLINE void fold_in_one(const FoldInArgs& args, int64_t index) {
  const int64_t data = args.data[index * args.data_stride];
  const Bits128 bits = bits_at(row_stream(args.keys, Domain::kFoldIn, index), data);
  args.out[2 * index] = static_cast<int64_t>(bits.low);
  args.out[(2 * index) + 1] = static_cast<int64_t>(bits.high);
}

}  // namespace torch_paddle::kernels
