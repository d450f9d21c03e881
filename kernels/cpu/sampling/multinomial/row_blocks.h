// The blocks of one row: their masses, and the map from 64 random bits to one of them.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/multinomial/shares.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/cpu/sampling/multinomial/block.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// Waking a thread costs about as much as summing this many weights.
constexpr int64_t kSumGrain = int64_t{1} << 16;

class RowBlocks {
 public:
  explicit RowBlocks(int64_t categories)
      : categories_(categories),
        count_(count_blocks(categories)),
        masses_(make_scratch<Mass>(count_)),
        sums_(make_scratch<uint64_t>(count_)) {}

  // The one pass over all weights. Returns false if the row is bad.
  template <class T>
  bool assign(const T* weights, const Threads& threads) {
    const int64_t whole = categories_ / kBlockSize;
    parallel_for(threads, whole, kSumGrain / kBlockSize, [&](int64_t begin, int64_t end) {
      // Reading two distant halves in turn keeps more cache lines in flight.
      constexpr int64_t kLookAhead = 4096 / (kBlockSize * sizeof(T));
      const int64_t half = ceil_div(end - begin, 2);
      Mass* masses = masses_.get();
      for (int64_t first = begin; first < begin + half; ++first) {
        for (int64_t block = first; block < end; block += half) {
          prefetch_block(weights + (lesser(block + kLookAhead, end - 1) * kBlockSize));
          masses[block] = block_mass<kBlockSize>(weights + (block * kBlockSize));
        }
      }
    });
    if (whole < count_) {
      PaddedBlock<Wide<T>> last;
      last.assign(weights + (whole * kBlockSize), block_length(categories_, whole));
      masses_[whole] = last.mass();
    }
    return accumulate();
  }

  // Takes effect at the next accumulate().
  void set_mass(int64_t block, Mass mass) { masses_[block] = mass; }

  // Returns false if there is nothing to draw.
  bool accumulate() {
    const int64_t count = count_;
    const Mass* masses = masses_.get();
    uint64_t* sums = sums_.get();
    // The high words hold the exponents, and every instruction set can compare those quickly.
    uint32_t high_word = 0;
    for (int64_t block = 0; block < count; ++block) {
      high_word = greater(high_word, static_cast<uint32_t>(masses[block] >> 32));
    }
    const Mass heaviest = join_words(high_word, high_word);
    if (!can_draw_from(heaviest)) {
      return false;
    }
    const int safe = safe_top(heaviest, count);
    uint64_t total = 0;
    for (int64_t block = 0; block < count; ++block) {
      total += block_share(masses[block], safe);
    }
    const int top = tight_top(safe, total, count);
    for (int64_t block = 0; block < count; ++block) {
      sums[block] = block_share(masses[block], top);
    }
    total = 0;
    for (int64_t block = 0; block < count; ++block) {
      sums[block] = total += sums[block];
    }
    return true;
  }

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] Mass mass(int64_t block) const { return masses_[block]; }
  [[nodiscard]] const uint64_t* sums() const { return sums_.get(); }

  [[nodiscard]] bool has_share(int64_t block) const {
    return sums_[block] != (block == 0 ? 0 : sums_[block - 1]);
  }

  [[nodiscard]] int64_t find(uint64_t bits) const { return find_block(sums_.get(), count_, bits); }

 private:
  int64_t categories_;
  int64_t count_;
  Scratch<Mass> masses_;
  Scratch<uint64_t> sums_;
};

// RowBlocks::find in constant expected time, for rows that are drawn from many times.
class BlockGuide {
 public:
  explicit BlockGuide(int64_t blocks)
      : index_bits_(bit_width(blocks) + 1), starts_(make_scratch<uint32_t>(size())) {}

  void assign(const RowBlocks& blocks) {
    sums_ = blocks.sums();
    total_ = sums_[blocks.count() - 1];
    uint32_t block = 0;
    for (int64_t index = 0; index < size(); ++index) {
      const uint64_t lowest_bits = static_cast<uint64_t>(index) << (64 - index_bits_);
      starts_[index] = block = advance(block, multiply_high(lowest_bits, total_));
    }
  }

  [[nodiscard]] uint32_t find(uint64_t bits) const {
    return advance(starts_[bits >> (64 - index_bits_)], multiply_high(bits, total_));
  }

 private:
  [[nodiscard]] int64_t size() const { return int64_t{1} << index_bits_; }

  [[nodiscard]] uint32_t advance(uint32_t block, uint64_t target) const {
    // One step is common and unpredictable; a second is rare.
    block += static_cast<uint32_t>(sums_[block] <= target);
    while (sums_[block] <= target) [[unlikely]] {
      ++block;
    }
    return block;
  }

  int index_bits_;
  Scratch<uint32_t> starts_;
  const uint64_t* sums_ = nullptr;
  uint64_t total_ = 0;
};

// The random bits of consecutive draws. A row of one block needs none to choose its block.
class DrawBits {
 public:
  static constexpr int kCapacity = 128;

  // `first` must be a multiple of four.
  void fill(Stream stream, int64_t blocks, int64_t first, int count) {
    in_block_.fill(stream, first, count);
    if (blocks > 1) {
      of_block_.fill(second_stream(stream), first, count);
    }
  }

  [[nodiscard]] const uint64_t* of_block() const { return of_block_.data(); }
  [[nodiscard]] const uint32_t* in_block() const { return in_block_.data(); }

 private:
  RandomUnits<uint64_t, kCapacity> of_block_;
  RandomUnits<uint32_t, kCapacity> in_block_;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
