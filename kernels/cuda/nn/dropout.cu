#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/nn/dropout.h"
#include "kernels/cuda/sampling/random/runs.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kGridThreads)
    dropout_kernel(DropoutArgs args, Wide<T> scale, uint16_t deciding) {
  for_each_run(args, Domain::kDropout, [&](Stream stream, int64_t run, int64_t offset) {
    const auto count = static_cast<int>(lesser<int64_t>(kRun, args.row_length - (run * kRun)));
    Wide<T> values[kRun];
    load_run(static_cast<const T*>(args.x) + offset, 0, count, values);
    const Bits128 bits = bits_at(stream, run);
    T results[kRun];
    int unsettled = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const auto own = unit_of<uint16_t>(bits, i);
      results[i] = own < deciding ? T{} : narrow<T>(values[i] * scale);
      unsettled |= int{own == deciding} << i;
    }
    T* out = static_cast<T*>(args.out) + offset;
    store_run(out, 0, count, results);
#pragma unroll 1
    for (int i = 0; (unsettled >> i) != 0 && i < count; ++i) {
      if (((unsettled >> i) & 1) != 0 && drops_on_deciding_bits(args.p, stream, (run * kRun) + i)) {
        out[i] = T{};
      }
    }
  });
}

}  // namespace

void dropout(const DropoutArgs& args, const Context& context) {
  visit_float_type(args.type, [&]<class T> {
    launch(context, args.rows * ceil_div(args.row_length, kRun), dropout_kernel<T>, args,
           static_cast<Wide<T>>(args.scale), deciding_bits(args.p));
  });
}

}  // namespace torch_paddle::kernels::cuda
