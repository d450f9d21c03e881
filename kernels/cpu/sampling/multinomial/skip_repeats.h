// Method::kSkipRepeats: draw with replacement and keep what is new. After kMaxRepeats repeats in a
// row, the categories drawn so far are retired: their weights count as zero from then on.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/cpu/sampling/multinomial/block.h"
#include "kernels/cpu/sampling/multinomial/row_blocks.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

template <class T>
class SkipRepeatsSampler {
 public:
  explicit SkipRepeatsSampler(const MultinomialArgs& args)
      : categories_(args.categories),
        samples_(args.samples),
        blocks_(args.categories),
        marks_(blocks_.count()),
        tables_(make_scratch<ShareTable>(lesser<int64_t>(kCachedTables, blocks_.count()))) {}

  bool operator()(const T* weights, Stream stream, int64_t* out, const Threads& threads) {
    if (!blocks_.assign(weights, threads)) {
      return false;
    }
    weights_ = weights;
    cached_blocks_.fill(-1);
    const int64_t drawn = draw(stream, out);
    for (const int64_t category : std::span(out, drawn)) {
      marks_[category / kBlockSize] = {};
    }
    return drawn == samples_;
  }

 private:
  static constexpr int kCachedTables = 32;
  // Blocks are looked up this many draws early, to overlap the searches and to prefetch.
  static constexpr int kLookahead = 8;

  using BlockBitmap = std::array<uint64_t, kBlockSize / 64>;
  struct Marks {
    BlockBitmap drawn;
    BlockBitmap retired;
  };

  // Returns how many samples it found before the weights ran out.
  int64_t draw(Stream stream, int64_t* out) {
    int64_t drawn = 0;
    int64_t retired = 0;
    int repeats = 0;
    DrawBits bits;
    for (int64_t first = 0;;) {
      const auto count = static_cast<int>(
          lesser<int64_t>(DrawBits::kCapacity, ceil_div(samples_ - drawn + 2, 4) * 4));
      bits.fill(stream, blocks_.count(), first, count);
      first += count;
      for (int next = 0; next < count;) {
        const auto ahead =
            static_cast<int>(lesser<int64_t>(lesser(kLookahead, count - next), samples_ - drawn));
        int64_t blocks[kLookahead];
        find_blocks(bits.of_block() + next, ahead, blocks);
        for (int i = 0; i < ahead && repeats < kMaxRepeats; ++i) {
          const unsigned offset = table(blocks[i]).find(bits.in_block()[next++]);
          const bool is_new = mark_drawn(blocks[i], offset);
          out[drawn] = (blocks[i] * kBlockSize) + offset;
          drawn += is_new ? 1 : 0;
          repeats = is_new ? 0 : repeats + 1;
        }
        if (drawn == samples_) {
          return drawn;
        }
        if (repeats == kMaxRepeats) {
          if (!retire(std::span(out + retired, out + drawn))) {
            return drawn;
          }
          retired = drawn;
          repeats = 0;
        }
      }
    }
  }

  void find_blocks(const uint64_t* bits, int count, int64_t* blocks) const {
    if (blocks_.count() == 1) {
      std::fill_n(blocks, kLookahead, 0);
      return;
    }
    for (int i = 0; i < count; ++i) {
      blocks[i] = blocks_.find(bits[i]);
    }
    if (blocks_.count() > kCachedTables) {
      for (int i = 0; i < count; ++i) {
        prefetch_block(weights_ + (blocks[i] * kBlockSize));
        __builtin_prefetch(&marks_[blocks[i]]);
      }
    }
  }

  bool mark_drawn(int64_t block, unsigned offset) {
    uint64_t& word = marks_[block].drawn[offset / 64];
    const uint64_t bit = uint64_t{1} << (offset % 64);
    const bool is_new = (word & bit) == 0;
    word |= bit;
    return is_new;
  }

  TORCH_PADDLE_INLINE const ShareTable& table(uint64_t block) {
    const uint64_t slot = block % kCachedTables;
    if (cached_blocks_[slot] != static_cast<int64_t>(block)) {
      cached_blocks_[slot] = static_cast<int64_t>(block);
      build_table(static_cast<int64_t>(block), tables_[slot]);
    }
    return tables_[slot];
  }

  void build_table(int64_t block, ShareTable& table) const {
    if (std::ranges::all_of(marks_[block].retired, [](uint64_t word) { return word == 0; })) {
      table.assign(weights_, categories_, block, blocks_.mass(block));
    } else {
      PaddedBlock<Wide<T>> remaining;
      load_remaining(block, remaining);
      table.assign(remaining, blocks_.mass(block));
    }
  }

  void load_remaining(int64_t block, PaddedBlock<Wide<T>>& remaining) const {
    remaining.assign(weights_ + (block * kBlockSize), block_length(categories_, block));
    int first = 0;
    for (uint64_t word : marks_[block].retired) {
      for (; word != 0; word &= word - 1) {
        remaining.erase(first + std::countr_zero(word));
      }
      first += 64;
    }
  }

  // Returns false if no weight is left.
  bool retire(std::span<const int64_t> categories) {
    for (const int64_t category : categories) {
      const int64_t block = category / kBlockSize;
      Marks& marks = marks_[block];
      if (marks.retired != marks.drawn) {
        marks.retired = marks.drawn;
        PaddedBlock<Wide<T>> remaining;
        load_remaining(block, remaining);
        blocks_.set_mass(block, remaining.mass());
        cached_blocks_[block % kCachedTables] = -1;
      }
    }
    return blocks_.accumulate();
  }

  int64_t categories_;
  int64_t samples_;
  const T* weights_ = nullptr;
  RowBlocks blocks_;
  std::vector<Marks> marks_;
  Scratch<ShareTable> tables_;
  std::array<int64_t, kCachedTables> cached_blocks_{};
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
