// Method::kSkipRepeats, with one CTA for each row. Its teams make consecutive draws at once, and
// keep those up to the point where drawing one at a time would have retired the drawn weights.
#include "kernels/cuda/sampling/multinomial/methods.h"
#include "kernels/cuda/sampling/multinomial/row_blocks.cuh"

namespace torch_paddle::kernels::cuda {
namespace {

static_assert(kMaxRowTeams <= 64, "a step's draws are tracked in one 64-bit mask");

// One bit for each category.
struct Marks {
  uint32_t* drawn;
  uint32_t* retired;
};

__device__ __forceinline__ void set_mark(uint32_t* marks, int64_t category) {
  atomicOr(marks + (category / 32), 1U << (category % 32));
}

__device__ __forceinline__ uint64_t lowest_bits(int count) {
  return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// Bit i is set if team i's `category` is neither drawn already nor a lower team's as well.
__device__ __forceinline__ uint64_t find_new(int64_t category, const uint32_t* drawn) {
  __shared__ int64_t categories[kMaxRowTeams];
  const auto team = static_cast<int>(threadIdx.x / kTeamSize);
  if (team_lane() == 0) {
    categories[team] = category;
  }
  __syncthreads();
  bool repeated = ((drawn[category / 32] >> (category % 32)) & 1U) != 0;
  for (int other = team_lane(); other < team; other += kTeamSize) {
    repeated |= categories[other] == category;
  }
  const uint64_t bit = team_count(repeated) == 0 ? uint64_t{1} << team : 0;
  return cta_reduce(bit, [](uint64_t a, uint64_t b) { return a | b; });
}

// How many of `draws` draws come before the next retirement, after `repeats` repeats in a row.
__device__ __forceinline__ int count_usable(uint64_t is_new, int draws, int repeats) {
  uint64_t earlier = ~is_new & lowest_bits(draws);
  uint64_t ends_run = earlier;
#pragma unroll
  for (int back = 1; back < kMaxRepeats; ++back) {
    earlier = (earlier << 1) | (repeats >= back ? 1U : 0U);
    ends_run &= earlier;
  }
  return ends_run == 0 ? draws : bit_width(ends_run & (0 - ends_run));
}

// Zeroes the weights of `count` categories, and updates the masses of their blocks.
template <class T>
__device__ __forceinline__ void retire(const T* weights, int64_t categories, RowBlocks blocks,
                                       uint32_t* retired, const int64_t* drawn, int64_t count) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
    set_mark(retired, drawn[i]);
  }
  __syncthreads();
  for_each_team_item(threadIdx.x, blockDim.x, count, [&](int64_t i, bool is_real) {
    const int64_t block = drawn[i] / kBlockSize;
    const Mass mass = block_mass<1>(block_of(weights, categories, block, retired));
    // Teams that share a block store the same mass.
    if (is_real && team_lane() == 0) {
      blocks.masses[block] = mass;
    }
  });
  __syncthreads();
}

// Returns false if the row is bad or its weights run out.
template <class T>
__device__ __forceinline__ bool sample_row(const MultinomialArgs& args, int64_t row,
                                           RowBlocks blocks, Marks marks) {
  const T* weights = row_weights<T>(args, row);
  const Stream stream = row_stream(args.keys, Domain::kMultinomial, row);
  int64_t* out = args.out + (row * args.samples);
  const auto team = static_cast<int>(threadIdx.x / kTeamSize);
  const auto teams = static_cast<int>(blockDim.x / kTeamSize);
  int64_t next_draw = 0;
  int64_t drawn = 0;
  while (accumulate(blocks)) {
    const int64_t retired = drawn;
    for (int repeats = 0; repeats < kMaxRepeats;) {
      const int64_t category =
          team_draw(weights, args.categories, blocks, stream, next_draw + team, marks.retired);
      uint64_t is_new = find_new(category, marks.drawn);
      const int usable = count_usable(is_new, teams, repeats);
      is_new &= lowest_bits(usable);
      const int64_t place = drawn + __popcll(is_new & lowest_bits(team));
      if (team_lane() == 0 && ((is_new >> team) & 1U) != 0 && place < args.samples) {
        out[place] = category;
        set_mark(marks.drawn, category);
      }
      next_draw += usable;
      drawn += __popcll(is_new);
      repeats = is_new == 0 ? repeats + usable : usable - bit_width(is_new);
      if (drawn >= args.samples) {
        return true;
      }
    }
    __syncthreads();
    retire(weights, args.categories, blocks, marks.retired, out + retired, drawn - retired);
  }
  return false;
}

// A block of doubles needs more registers than a thread of a full CTA can have.
template <class T>
constexpr int kThreadLimit = std::is_same_v<T, double> ? kMaxRowThreads / 2 : kMaxRowThreads;

template <class T>
__global__ void __launch_bounds__(kThreadLimit<T>, 1)
    skip_repeats_kernel(MultinomialArgs args, RowBlocks blocks, uint32_t* marks, int* fault) {
  const int64_t words = blocks.count * kTeamSize;
  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    uint32_t* drawn = marks + (2 * row * words);
    if (!sample_row<T>(args, row, blocks.of_row(row), {.drawn = drawn, .retired = drawn + words})) {
      mark_bad_row(args, row, args.samples, fault);
    }
  }
}

}  // namespace

void sample_skipping_repeats(const MultinomialArgs& args, const Context& context) {
  const RowBlocks blocks = measure_blocks(args, context);
  const int64_t words = 2 * args.rows * blocks.count * kTeamSize;
  auto* marks = context.scratch<uint32_t>(words);
  context.check(cudaMemsetAsync(marks, 0, words * sizeof(uint32_t), context.stream));
  // A few spare teams usually make up for the repeats within one step.
  const int threads = row_threads(blocks, args.samples + kMaxRepeats);
  visit_float_type(args.type, [&]<class T> {
    launch_ctas(context, args.rows, lesser(threads, kThreadLimit<T>), skip_repeats_kernel<T>, args,
                blocks, marks, context.fault);
  });
}

}  // namespace torch_paddle::kernels::cuda
