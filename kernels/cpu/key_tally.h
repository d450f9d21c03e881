#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/cpu/row_keys.h"

namespace torch_paddle::kernels::cpu {

// As a fraction of 2^64.
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;

// Counts rows by key in a hash table. It gives up rather than get slow: when the keys are too many
// for the cache, or collide too often.
class KeyTally {
 public:
  struct Entry {
    uint64_t key;
    int64_t first;
    int64_t count;
  };

  // Writes each row's entry to `numbers`. Returns false if it gave up.
  bool run(const RowKeys& keys, int64_t begin, int64_t end, uint16_t* numbers) {
    begin_ = begin;
    max_entries_ = lesser(kMaxSlots / 2, (end - begin) / 4);
    spare_probes_ = 2 * (end - begin);
    const bool complete =
        resize(kMinSlots) && keys.all_of(begin, end, [&](int64_t row, uint64_t key) {
          const Slot& home = slots_[home_of(key)];
          int64_t number = home.number;
          if (home.key != key || number == kNone) [[unlikely]] {
            number = find_or_add(key, row, keys.stands_for_nan(key));
            if (number == kNone) {
              return false;
            }
          }
          numbers[row] = static_cast<uint16_t>(number);
          return true;
        });
    if (complete) {
      count(numbers + begin, end - begin);
    }
    return complete;
  }

  // In the order of their first rows.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  static constexpr int64_t kNone = -1;
  static constexpr int64_t kTrialEntries = 2048;
  static constexpr int64_t kMinSlots = 128;
  // Half full, that is as many entries as 16 bits can number.
  static constexpr int64_t kMaxSlots = int64_t{1} << 17;

  struct Slot {
    uint64_t key = 0;
    int64_t number = kNone;
  };

  [[nodiscard]] uint64_t home_of(uint64_t key) const { return (key * kGoldenRatio) >> shift_; }

  // Apart from the lookups, and reading ahead: where a processor may not speculate past a store,
  // each load would wait for the address of the count before it.
  void count(const uint16_t* numbers, int64_t size) {
    constexpr int kAhead = 8;
    int64_t i = 0;
    for (; i + kAhead <= size; i += kAhead) {
      uint64_t words[2];
      std::memcpy(words, numbers + i, sizeof(words));
#pragma GCC unroll 8
      for (int j = 0; j < kAhead; ++j) {
        ++entries_[static_cast<uint16_t>(words[j / 4] >> (16 * (j % 4)))].count;
      }
    }
    for (; i < size; ++i) {
      ++entries_[numbers[i]].count;
    }
  }

  // The slot that holds `key` or else is free for it, or null once probes have run out.
  Slot* probe(uint64_t key) {
    uint64_t index = home_of(key);
    for (; slots_[index].number != kNone && slots_[index].key != key; --spare_probes_) {
      index = (index + 1) & (slots_.size() - 1);
    }
    return spare_probes_ < 0 ? nullptr : &slots_[index];
  }

  int64_t find_or_add(uint64_t key, int64_t row, bool equals_nothing) {
    Slot* slot = probe(key);
    if (slot == nullptr || slot->number != kNone) {
      return slot == nullptr ? kNone : slot->number;
    }
    const int64_t number = std::ssize(entries_);
    // So few repeats this far in mean more keys than will fit.
    const bool hopeless =
        number == kTrialEntries && row - begin_ < kTrialEntries + (kTrialEntries / 64);
    if (hopeless || number == max_entries_) {
      return kNone;
    }
    entries_.push_back({key, row, 0});
    if (!equals_nothing) {
      *slot = {key, number};
    }
    // A sparse table keeps nearly every key at home, where finding it takes no mispredicted branch.
    const bool crowded = 16 * number > std::ssize(slots_) && std::ssize(slots_) < kMaxSlots;
    return !crowded || resize(4 * std::ssize(slots_)) ? number : kNone;
  }

  bool resize(int64_t size) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size));
    shift_ = 64 - std::countr_zero(slots_.size());
    return std::ranges::all_of(old, [&](const Slot& moved) {
      if (moved.number == kNone) {
        return true;
      }
      Slot* slot = probe(moved.key);
      if (slot != nullptr) {
        *slot = moved;
      }
      return slot != nullptr;
    });
  }

  std::vector<Slot> slots_;
  std::vector<Entry> entries_;
  int shift_ = 0;
  int64_t begin_ = 0;
  int64_t max_entries_ = 0;
  int64_t spare_probes_ = 0;
};

}  // namespace torch_paddle::kernels::cpu
