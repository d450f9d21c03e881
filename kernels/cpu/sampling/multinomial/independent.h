// Method::kIndependent. The samplers differ only in how much they prepare: their samples are equal.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/sampling/multinomial/multinomial.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/cpu/sampling/multinomial/block.h"
#include "kernels/cpu/sampling/multinomial/row_blocks.h"
#include "kernels/cpu/sampling/random/philox.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// Calls `locate(bits, count, out)` for batches that cover `samples` draws.
template <class Locate>
void draw_in_batches(Stream stream, int64_t blocks, int64_t samples, int64_t* out,
                     const Threads& threads, int64_t grain, const Locate& locate) {
  constexpr int64_t kBatch = DrawBits::kCapacity;
  parallel_for(threads, ceil_div(samples, kBatch), grain / kBatch, [&](int64_t begin, int64_t end) {
    DrawBits bits;
    for (int64_t first = begin * kBatch; first < end * kBatch; first += kBatch) {
      const auto count = static_cast<int>(lesser(kBatch, samples - first));
      bits.fill(stream, blocks, first, count);
      locate(bits, count, out + first);
    }
  });
}

// Fewer draws than blocks: each draw builds the table of the block that it lands in.
template <class T>
class SparseSampler {
 public:
  explicit SparseSampler(const MultinomialArgs& args)
      : categories_(args.categories), samples_(args.samples), blocks_(args.categories) {}

  bool operator()(const T* weights, Stream stream, int64_t* out, const Threads& threads) {
    if (!blocks_.assign(weights, threads)) {
      return false;
    }
    draw_in_batches(stream, blocks_.count(), samples_, out, threads, DrawBits::kCapacity,
                    [&](const DrawBits& bits, int count, int64_t* batch) {
                      locate(weights, bits, count, batch);
                    });
    return true;
  }

 private:
  void locate(const T* weights, const DrawBits& bits, int count, int64_t* out) const {
    for (int i = 0; i < count; ++i) {
      out[i] = blocks_.find(bits.of_block()[i]);
    }
    ShareTable table;
    for (int i = 0; i < count; ++i) {
      prefetch_block(weights + (out[lesser(i + 2, count - 1)] * kBlockSize));
      const int64_t block = out[i];
      table.assign(weights, categories_, block, blocks_.mass(block));
      out[i] = (block * kBlockSize) + table.find(bits.in_block()[i]);
    }
  }

  int64_t categories_;
  int64_t samples_;
  RowBlocks blocks_;
};

// Many draws from several blocks: every table is built once.
template <class T>
class DenseSampler {
 public:
  explicit DenseSampler(const MultinomialArgs& args)
      : categories_(args.categories),
        samples_(args.samples),
        blocks_(args.categories),
        guide_(blocks_.count()),
        tables_(make_scratch<ShareTable>(blocks_.count())) {}

  bool operator()(const T* weights, Stream stream, int64_t* out, const Threads& threads) {
    if (!blocks_.assign(weights, threads)) {
      return false;
    }
    guide_.assign(blocks_);
    parallel_for(threads, blocks_.count(), 64, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        if (blocks_.has_share(block)) {
          tables_[block].assign(weights, categories_, block, blocks_.mass(block));
        }
      }
    });
    draw_in_batches(
        stream, blocks_.count(), samples_, out, threads, 1024,
        [&](const DrawBits& bits, int count, int64_t* batch) { locate(bits, count, batch); });
    return true;
  }

 private:
  // In three sweeps, each of which prefetches the cache line that the next one reads.
  void locate(const DrawBits& bits, int count, int64_t* __restrict out) const {
    const ShareTable* tables = tables_.get();
    uint32_t blocks[DrawBits::kCapacity];
    int32_t targets[DrawBits::kCapacity];
    const int32_t* segments[DrawBits::kCapacity];
    for (int i = 0; i < count; ++i) {
      blocks[i] = guide_.find(bits.of_block()[i]);
      __builtin_prefetch(tables + blocks[i]);
    }
    for (int i = 0; i < count; ++i) {
      const ShareTable& table = tables[blocks[i]];
      targets[i] = share_target(bits.in_block()[i], table.total());
      const unsigned segment = table.find_segment(targets[i]);
      segments[i] = table.sums() + segment;
      __builtin_prefetch(segments[i]);
      out[i] = (int64_t{blocks[i]} * kBlockSize) + segment;
    }
    for (int i = 0; i < count; ++i) {
      out[i] += count_in_segment(segments[i], targets[i]);
    }
  }

  int64_t categories_;
  int64_t samples_;
  RowBlocks blocks_;
  BlockGuide guide_;
  Scratch<ShareTable> tables_;
};

// Many draws from a row of one block.
template <class T>
class SingleBlockSampler {
 public:
  explicit SingleBlockSampler(const MultinomialArgs& args)
      : categories_(static_cast<int>(args.categories)), samples_(args.samples) {}

  bool operator()(const T* weights, Stream stream, int64_t* out, const Threads& threads) {
    PaddedBlock<Wide<T>> block;
    block.assign(weights, categories_);
    const Mass mass = block.mass();
    if (!can_draw_from(mass)) {
      return false;
    }
    table_.assign(block, mass);
    draw_in_batches(stream, 1, samples_, out, threads, 4096,
                    [&](const DrawBits& bits, int count, int64_t* batch) {
                      locate(bits.in_block(), count, batch);
                    });
    return true;
  }

 private:
  void locate(const uint32_t* bits, int count, int64_t* __restrict out) const {
    constexpr int kStep = kLanes<int32_t>;
    int done = 0;
    // With few categories it is quicker to compare a vector of draws with each of them.
    if (categories_ <= 3 * kStep) {
      const int32_t total = table_.total();
      int32_t found[DrawBits::kCapacity];
      for (int i = 0; i < count; ++i) {
        found[i] = share_target(bits[i], total);
      }
      for (; done + kStep <= count; done += kStep) {
        const auto targets = load<Vector<int32_t>>(found + done);
        Vector<int32_t> category = Vector<int32_t>{} + (categories_ - 1);
        for (int i = 0; i < categories_ - 1; ++i) {
          category += table_.sums()[i] > targets;
        }
        store(found + done, category);
      }
      std::copy_n(found, done, out);
    }
    for (; done < count; ++done) {
      out[done] = table_.find(bits[done]);
    }
  }

  int categories_;
  int64_t samples_;
  ShareTable table_;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
