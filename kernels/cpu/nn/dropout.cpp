#include "kernels/cpu/nn/dropout.h"

#include "kernels/cpu/runtime/simd.h"
#include "kernels/cpu/sampling/random/chunks.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

template <class T>
void drop_chunk(const DropoutArgs& args, int64_t row, Stream stream, int64_t first) {
  const auto count = static_cast<int>(lesser<int64_t>(kChunk, args.row_length - first));
  const int64_t offset = (row * args.row_length) + first;
  const T* x = static_cast<const T*>(args.x) + offset;
  T* __restrict out = static_cast<T*>(args.out) + offset;
  // Prefetch the chunk while Philox runs.
  for (int i = 0; i < count; i += kCacheLine / sizeof(T)) {
    __builtin_prefetch(x + i);
    __builtin_prefetch(out + i, 1);
  }
  RandomUnits<uint16_t, kChunk> bits;
  bits.fill(stream, first, count);
  Wide<T> buffer[kChunk];
  const Wide<T>* values = view_wide(x, count, buffer);
  const auto scale = static_cast<Wide<T>>(args.scale);
  const uint16_t deciding = deciding_bits(args.p);
  uint16_t unsettled = 0;
  for (int i = 0; i < count; ++i) {
    const Wide<T> scaled = values[i] * scale;
    out[i] = narrow<T>(bits[i] < deciding ? 0 : scaled);
    unsettled |= bits[i] == deciding ? 1 : 0;
  }
  for (int i = 0; unsettled != 0 && i < count; ++i) {
    if (bits[i] == deciding && drops_on_deciding_bits(args.p, stream, first + i)) {
      out[i] = T{};
    }
  }
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
void dropout<Isa::TORCH_PADDLE_ISA>(const DropoutArgs& args, const Threads& threads) {
  const IeeeMode mode;
  auto* drop =
      visit_float_type(args.type, []<class T> { return &TORCH_PADDLE_ISA::drop_chunk<T>; });
  TORCH_PADDLE_ISA::for_each_chunk(args, Domain::kDropout, threads, [&] {
    return [&](int64_t row, Stream stream, int64_t first) { drop(args, row, stream, first); };
  });
}

}  // namespace torch_paddle::kernels::cpu
