#include "kernels/cpu/tensor/stack.h"

#include <cstring>

#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

constexpr int64_t kGrainBytes = int64_t{1} << 17;

// With `count` known, the compiler turns this into vector loads, shuffles and stores.
template <class Word, int count>
void interleave_few(const StackArgs& args, int64_t begin, int64_t end, std::byte* __restrict out) {
  const std::byte* inputs[count];
  for (int i = 0; i < count; ++i) {
    inputs[i] = args.inputs[i];
  }
  for (int64_t row = begin; row < end; ++row) {
    for (int i = 0; i < count; ++i) {
      store(out + (((row * count) + i) * sizeof(Word)),
            load<Word>(inputs[i] + (row * sizeof(Word))));
    }
  }
}

// A transposition, in tiles that use whole cache lines on both sides.
template <class Word>
void interleave_many(const StackArgs& args, int64_t begin, int64_t end, std::byte* __restrict out) {
  constexpr int64_t kTile = 16;
  const int64_t count = std::ssize(args.inputs);
  for (int64_t top = begin; top < end; top += 4 * kTile) {
    for (int64_t left = 0; left < count; left += kTile) {
      for (int64_t row = top; row < lesser(end, top + (4 * kTile)); ++row) {
        for (int64_t i = left; i < lesser(count, left + kTile); ++i) {
          store(out + (((row * count) + i) * sizeof(Word)),
                load<Word>(args.inputs[i] + (row * sizeof(Word))));
        }
      }
    }
  }
}

template <class Word>
void interleave(const StackArgs& args, const Threads& threads) {
  const int64_t count = std::ssize(args.inputs);
  constexpr decltype(&interleave_many<Word>) kFew[] = {
      interleave_few<Word, 2>, interleave_few<Word, 3>, interleave_few<Word, 4>};
  const auto loop = count <= 4 ? kFew[count - 2] : interleave_many<Word>;
  parallel_for(threads, args.rows, kGrainBytes / (count * args.run_bytes),
               [&](int64_t begin, int64_t end) { loop(args, begin, end, args.out); });
}

// Plain vector moves, as in ATen's stack, which memcpy trails on long runs on some processors.
TORCH_PADDLE_INLINE void copy(std::byte* to, const std::byte* from, int64_t bytes) {
  using Bytes = Vector<uint8_t>;
  if (bytes < kVectorBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  // The last vector overlaps the one before it.
  for (int64_t i = 0; i < bytes; i += kVectorBytes) {
    const int64_t at = lesser(i, bytes - kVectorBytes);
    store(to + at, load<Bytes>(from + at));
  }
}

// Threads divide the bytes rather than the runs, which may be few and long.
void copy_runs(const StackArgs& args, const Threads& threads) {
  const int64_t count = std::ssize(args.inputs);
  const int64_t run_bytes = args.run_bytes;
  parallel_for(threads, args.rows * count * run_bytes, kGrainBytes,
               [&](int64_t begin, int64_t end) {
                 int64_t input = begin / run_bytes % count;
                 int64_t row_start = begin / run_bytes / count * run_bytes;
                 int64_t skipped = begin % run_bytes;
                 while (begin < end) {
                   const int64_t bytes = lesser(run_bytes - skipped, end - begin);
                   copy(args.out + begin, args.inputs[input] + row_start + skipped, bytes);
                   begin += bytes;
                   skipped = 0;
                   if (++input == count) {
                     input = 0;
                     row_start += run_bytes;
                   }
                 }
               });
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
void stack<Isa::TORCH_PADDLE_ISA>(const StackArgs& args, const Threads& threads) {
  using TORCH_PADDLE_ISA::copy_runs;
  using TORCH_PADDLE_ISA::interleave;
  if (args.inputs.size() == 1) {
    copy_runs({args.inputs, 1, args.rows * args.run_bytes, args.out}, threads);
    return;
  }
  switch (args.run_bytes) {
    case 1:
      interleave<uint8_t>(args, threads);
      break;
    case 2:
      interleave<uint16_t>(args, threads);
      break;
    case 4:
      interleave<uint32_t>(args, threads);
      break;
    case 8:
      interleave<uint64_t>(args, threads);
      break;
    default:
      copy_runs(args, threads);
  }
}

}  // namespace torch_paddle::kernels::cpu
