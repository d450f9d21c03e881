// Selects and orders the earliest arrivals of a race, in time linear in their number.
//
// Each time carries its own exponential noise, so whatever the weights, times are spread smoothly
// within a power of two. A first counting sort into buckets therefore leaves each bucket near
// uniform, and a second one within a bucket leaves it almost sorted.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/common/sampling/multinomial/race.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/simd.h"
#include "kernels/cpu/runtime/threads.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

// The high words of the earliest and the latest arrival, leaving out those that never come.
struct ArrivalRange {
  int32_t earliest = INT32_MAX;
  int32_t latest = INT32_MIN;

  void include(std::span<const int64_t> arrivals) {
    int32_t low = earliest;
    int32_t high = latest;
    for (const int64_t arrival : arrivals) {
      const auto word = static_cast<int32_t>(arrival >> 32);
      low = lesser(low, word);
      // The increment wraps the word of kNeverArrives round to the lowest value.
      high = greater(high, static_cast<int32_t>(static_cast<uint32_t>(word) + 1));
    }
    earliest = low;
    latest = high;
  }

  void include(const ArrivalRange& other) {
    earliest = lesser(earliest, other.earliest);
    latest = greater(latest, other.latest);
  }

  [[nodiscard]] bool is_good() const { return earliest != INT32_MIN && earliest != INT32_MAX; }
};

class ArrivalSorter {
 public:
  // The arrivals are divided among threads as `parts` equal ranges.
  ArrivalSorter(int64_t size, int parts)
      : size_(size),
        parts_(parts),
        index_bits_(bit_width(size)),
        bucket_bits_(std::clamp((bit_width(size) / 2) - 1, 1, 12)),
        buckets_(1 << bucket_bits_),
        cursors_(static_cast<size_t>(parts) * cursor_stride()),
        starts_(buckets_ + 1),
        items_(make_scratch<uint64_t>(size + kItemsPerLine)),
        workspaces_(parts) {}

  [[nodiscard]] int64_t part_begin(int64_t part) const {
    return lesser(size_, part * kChunk * ceil_div(size_, int64_t{parts_} * kChunk));
  }

  // Writes the indices of the first `wanted` arrivals. Returns false if there are not so many.
  bool sort(const int64_t* arrivals, ArrivalRange range, int64_t wanted, int64_t* out,
            const Threads& threads) {
    if (size_ <= kMaxRanked) {
      return sort_by_rank(arrivals, static_cast<int>(wanted), out);
    }
    arrivals_ = arrivals;
    origin_ = static_cast<uint64_t>(range.earliest) << 32;
    const uint64_t span = (static_cast<uint64_t>(range.latest) << 32) - origin_ - 1;
    shift_ = bit_width(span) - bucket_bits_;

    for_each_part(threads, [&](int part) { count(part); });
    const int buckets = place_buckets(wanted);
    if (starts_[buckets] < wanted) {
      return false;
    }
    for_each_part(threads, [&](int part) { scatter(part, buckets); });
    const int64_t per_part = ceil_div(starts_[buckets], parts_);
    for_each_part(threads, [&](int part) {
      for (int bucket = 0; bucket < buckets; ++bucket) {
        const int64_t start = starts_[bucket];
        if (start >= part * per_part && start < (part + 1) * per_part &&
            start < starts_[bucket + 1]) {
          sort_bucket(std::span(items_.get() + start, items_.get() + starts_[bucket + 1]),
                      wanted - start, out + start, workspaces_[part]);
        }
      }
    });
    return true;
  }

  template <class Task>
  void for_each_part(const Threads& threads, const Task& task) const {
    parallel_for(threads, parts_, 1, [&](int64_t begin, int64_t end) {
      for (auto part = static_cast<int>(begin); part < end; ++part) {
        task(part);
      }
    });
  }

  static constexpr int kChunk = 256;

 private:
  static constexpr int kMaxRanked = 32;
  static constexpr int kItemsPerLine = kCacheLine / sizeof(uint64_t);

  struct Workspace {
    std::vector<size_t> slots;
    std::vector<uint64_t> sorted;
  };

  // Quadratic, but free of branches.
  bool sort_by_rank(const int64_t* arrivals, int wanted, int64_t* out) const {
    using Integers = Vector<int64_t>;
    constexpr int kStep = kLanes<int64_t>;
    const auto size = static_cast<int>(size_);
    int64_t padded[kMaxRanked]{};
    std::copy_n(arrivals, size, padded);
    auto indices = lane_indices<Integers>();
    int64_t order[kMaxRanked];
    for (int first = 0; first < size; first += kStep, indices += kStep) {
      const auto own = load<Integers>(padded + first);
      Integers ranks{};
      for (int64_t other = 0; other < size; ++other) {
        // A true comparison is -1, which lets the lower index win a tie.
        ranks -= padded[other] + (other < indices) < own;
      }
      for (int lane = 0; lane < lesser(kStep, size - first); ++lane) {
        order[ranks[lane]] = first + lane;
      }
    }
    std::copy_n(order, wanted, out);
    return arrivals[order[wanted - 1]] != kNeverArrives;
  }

  // One more bucket takes what never arrives, and a gap keeps threads off each other's lines.
  [[nodiscard]] size_t cursor_stride() const { return buckets_ + 1 + kItemsPerLine; }

  int64_t* cursors(int part) { return cursors_.data() + (part * cursor_stride()); }

  void count(int part) {
    int64_t* counts = cursors(part);
    std::fill_n(counts, buckets_ + 1, 0);
    const uint64_t origin = origin_;
    const int shift = shift_;
    const uint64_t never = buckets_;
    const int64_t end = part_begin(part + 1);
    for (int64_t first = part_begin(part); first < end; first += kChunk) {
      const auto length = static_cast<int>(lesser<int64_t>(kChunk, end - first));
      const int64_t* arrivals = arrivals_ + first;
      uint64_t buckets[kChunk];
      for (int i = 0; i < length; ++i) {
        const uint64_t bucket = (static_cast<uint64_t>(arrivals[i]) - origin) >> shift;
        buckets[i] = arrivals[i] == kNeverArrives ? never : bucket;
      }
      for (int i = 0; i < length; ++i) {
        ++counts[buckets[i]];
      }
    }
  }

  // Turns counts into positions, for as many buckets as hold `wanted` items. Returns how many.
  int place_buckets(int64_t wanted) {
    int64_t position = 0;
    int bucket = 0;
    for (; bucket < buckets_ && position < wanted; ++bucket) {
      starts_[bucket] = position;
      for (int part = 0; part < parts_; ++part) {
        position += std::exchange(cursors(part)[bucket], position);
      }
    }
    starts_[bucket] = position;
    return bucket;
  }

  // An item is the top bits of an arrival's offset in its bucket, above the arrival's index.
  void scatter(int part, int buckets) {
    int64_t* next = cursors(part);
    uint64_t* items = items_.get();
    const uint64_t origin = origin_;
    const int shift = shift_;
    const uint64_t time_mask = ~uint64_t{0} << index_bits_;
    const uint64_t last_offset =
        lesser((static_cast<uint64_t>(buckets) << shift) - 1, kNeverArrives - 1 - origin);
    const int64_t end = part_begin(part + 1);
    for (int64_t first = part_begin(part); first < end; first += kChunk) {
      const auto length = static_cast<int>(lesser<int64_t>(kChunk, end - first));
      const int64_t* arrivals = arrivals_ + first;
      uint32_t kept[kChunk];
      size_t count = 0;
      for (int i = 0; i < length; ++i) {
        kept[count] = i;
        count += static_cast<uint64_t>(arrivals[i]) - origin <= last_offset ? 1 : 0;
      }
      for (const uint32_t i : std::span(kept, count)) {
        const uint64_t offset = static_cast<uint64_t>(arrivals[i]) - origin;
        uint64_t* item = items + next[offset >> shift]++;
        *item = ((offset << (64 - shift)) & time_mask) | (first + i);
        // There are too many buckets for the hardware prefetcher to follow.
        __builtin_prefetch(item + kItemsPerLine, 1);
      }
    }
  }

  void sort_bucket(std::span<const uint64_t> items, int64_t wanted, int64_t* out,
                   Workspace& workspace) const {
    const int slot_bits = lesser(bit_width(items.size()), 64 - index_bits_);
    workspace.slots.assign(size_t{1} << slot_bits, 0);
    // The first element is a sentinel for the insertion sort.
    workspace.sorted.resize(greater(workspace.sorted.size(), items.size() + 1));
    size_t* slots = workspace.slots.data();
    const std::span sorted(workspace.sorted.data() + 1, items.size());

    const int shift = 64 - slot_bits;
    for (const uint64_t item : items) {
      ++slots[item >> shift];
    }
    size_t position = 0;
    for (size_t& slot : workspace.slots) {
      position += std::exchange(slot, position);
    }
    for (const uint64_t item : items) {
      sorted[slots[item >> shift]++] = item;
    }
    finish_sorting(sorted);
    break_ties(sorted);

    const uint64_t index_mask = (uint64_t{1} << index_bits_) - 1;
    const int64_t count = lesser(wanted, static_cast<int64_t>(items.size()));
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<int64_t>(sorted[i] & index_mask);
    }
  }

  static void finish_sorting(std::span<uint64_t> items) {
    // Most disorder is between neighbours: a pass without branches removes it first.
    uint64_t carried = items[0];
    for (size_t i = 1; i < items.size(); ++i) {
      const uint64_t item = items[i];
      items[i - 1] = lesser(carried, item);
      carried = greater(carried, item);
    }
    items.back() = carried;
    for (uint64_t* next = items.data() + 1; next < items.data() + items.size(); ++next) {
      const uint64_t item = *next;
      if (item < next[-1]) [[unlikely]] {
        uint64_t* hole = next;
        for (; item < hole[-1]; --hole) {
          *hole = hole[-1];
        }
        *hole = item;
      }
    }
  }

  // Items hold only part of a time. Where those parts are equal, the whole times decide.
  void break_ties(std::span<uint64_t> items) const {
    const uint64_t index_mask = (uint64_t{1} << index_bits_) - 1;
    uint64_t any_tie = 0;
    for (size_t i = 1; i < items.size(); ++i) {
      any_tie |= ((items[i] ^ items[i - 1]) & ~index_mask) == 0 ? 1 : 0;
    }
    for (auto run = items.begin(); any_tie != 0 && run != items.end();) {
      const auto end =
          std::find_if(run, items.end(), [&](uint64_t item) { return (item ^ *run) > index_mask; });
      std::sort(run, end, [&](uint64_t a, uint64_t b) {
        return std::pair(arrivals_[a & index_mask], a) < std::pair(arrivals_[b & index_mask], b);
      });
      run = end;
    }
  }

  int64_t size_;
  int parts_;
  int index_bits_;
  int bucket_bits_;
  int buckets_;
  std::vector<int64_t> cursors_;
  std::vector<int64_t> starts_;
  Scratch<uint64_t> items_;
  std::vector<Workspace> workspaces_;

  const int64_t* arrivals_ = nullptr;
  uint64_t origin_ = 0;
  int shift_ = 0;
};

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
