// Rows with few distinct keys are tallied in hash tables. The others are sorted.
#include "kernels/cpu/tensor/unique/unique.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/tensor/unique/key_sort.h"
#include "kernels/cpu/tensor/unique/key_tally.h"
#include "kernels/cpu/tensor/unique/row_keys.h"

namespace torch_paddle::kernels::cpu {
namespace {

// The rows, cut into one part for each thread that is worth waking.
class Parts {
 public:
  Parts(int64_t rows, const Threads& threads)
      : rows_(rows),
        count_(lesser<int64_t>(threads.count, ceil_div(rows, 8192))),
        threads_(threads) {}

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t begin(int64_t part) const { return rows_ * part / count_; }
  [[nodiscard]] int64_t end(int64_t part) const { return begin(part + 1); }

  template <class Task>
  void for_each(const Task& task) const {
    parallel_for(threads_, count_, 1, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) {
        task(part);
      }
    });
  }

 private:
  int64_t rows_;
  int64_t count_;
  Threads threads_;
};

// Called for each row or entry from the last to the first, so that the first one's values stay.
template <class T>
void describe(const DistinctRows<T>& distinct, int64_t id, const TypedRowKeys<T>& keys,
              uint64_t key, int64_t row, int64_t count) {
  if (distinct.values != nullptr) {
    distinct.values[id] = keys.value(key, row);
  }
  if (distinct.first != nullptr) {
    distinct.first[id] = row;
  }
  if (distinct.counts != nullptr) {
    distinct.counts[id] = count;
  }
}

// Returns false, having allocated nothing, if some part's tally gave up.
template <class T>
bool deduplicate_by_tally(const TypedRowKeys<T>& keys, const UniqueArgs<T>& args,
                          const Parts& parts) {
  std::vector<std::vector<KeyTally::Entry>> tallies(parts.count());
  const auto numbers = make_scratch<uint16_t>(args.rows);
  std::atomic<bool> complete = true;
  parts.for_each([&](int64_t part) {
    KeyTally tally;
    if (tally.run(keys, parts.begin(part), parts.end(part), numbers.get())) {
      tallies[part] = tally.entries();
    } else {
      complete = false;
    }
  });
  if (!complete) {
    return false;
  }

  std::vector<KeyTally::Entry> entries;
  std::vector<int64_t> first_entries;
  for (const auto& tally : tallies) {
    first_entries.push_back(std::ssize(entries));
    entries.insert(entries.end(), tally.begin(), tally.end());
  }
  const int64_t count = std::ssize(entries);
  const auto items = make_scratch<KeyedIndex>(2 * count);
  for (int64_t i = 0; i < count; ++i) {
    items[i] = {entries[i].key, i};
  }
  sort_by_key(items.get(), items.get() + count, count);
  std::vector<int64_t> id_of(count);
  int64_t last_id = -1;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = items[i].key;
    last_id += i == 0 || key != items[i - 1].key || keys.stands_for_nan(key) ? 1 : 0;
    id_of[items[i].index] = last_id;
  }

  const DistinctRows<T> distinct = args.allocate(last_id + 1);
  std::vector<int64_t> totals(last_id + 1);
  for (int64_t i = count - 1; i >= 0; --i) {
    totals[id_of[i]] += entries[i].count;
    describe(distinct, id_of[i], keys, entries[i].key, entries[i].first, totals[id_of[i]]);
  }
  if (args.inverse != nullptr) {
    parts.for_each([&](int64_t part) {
      const int64_t* renumbered = id_of.data() + first_entries[part];
      for_each_number(numbers.get(), parts.begin(part), parts.end(part),
                      [renumbered, inverse = args.inverse](int64_t row, int number) {
                        inverse[row] = renumbered[number];
                      });
    });
  }
  return true;
}

// A range that holds nearly all keys. Their true extremes would let a few outliers crowd all the
// other keys into one bucket, which one thread would then sort.
std::pair<uint64_t, uint64_t> typical_range(const RowKeys& keys, int64_t rows) {
  std::vector<uint64_t> sample(lesser<int64_t>(256, ceil_div(rows, 16)));
  for (uint64_t i = 0; i < sample.size(); ++i) {
    // Steps of the golden ratio spread evenly, and fall in with no period of the data.
    keys.load(static_cast<int64_t>(multiply_high(i * kGoldenRatio, static_cast<uint64_t>(rows))), 1,
              &sample[i]);
  }
  std::ranges::sort(sample);
  const size_t margin = sample.size() / 128;
  return {sample[margin], sample[sample.size() - 1 - margin]};
}

// The first level of the sort, shared among threads. Returns where each bucket starts, and the end.
std::vector<int64_t> scatter_into_buckets(const RowKeys& keys, const Parts& parts, int64_t rows,
                                          KeyedIndex* items) {
  const auto for_each_key = [&](int64_t part, auto visit) {
    keys.all_of(parts.begin(part), parts.end(part), [&](int64_t row, uint64_t key) {
      visit(row, key);
      return true;
    });
  };
  const auto [lowest, highest] = typical_range(keys, rows);
  // Buckets of some 500 items, which one more level finishes within the first-level cache.
  const Digits digits(lowest, highest, std::clamp(bit_width(rows) - 9, 1, Digits::kMaxBits));
  const auto digit_of = [digits, low = lowest, high = highest](uint64_t key) {
    return digits.of(lesser(greater(key, low), high));
  };

  std::vector<std::vector<int64_t>> places(parts.count());
  parts.for_each([&](int64_t part) {
    places[part].resize(digits.count());
    for_each_key(part, [=, counts = places[part].data()](int64_t /*row*/, uint64_t key) {
      ++counts[digit_of(key)];
    });
  });
  std::vector<int64_t> starts(digits.count() + 1);
  for (int digit = 0; digit < digits.count(); ++digit) {
    starts[digit + 1] = starts[digit];
    for (auto& of_part : places) {
      starts[digit + 1] += std::exchange(of_part[digit], starts[digit + 1]);
    }
  }
  parts.for_each([&](int64_t part) {
    for_each_key(part, [=, next = places[part].data()](int64_t row, uint64_t key) {
      const int64_t place = next[digit_of(key)]++;
      __builtin_prefetch(items + lesser(place + 4, rows - 1), 1);
      items[place] = {key, row};
    });
  });
  return starts;
}

// Orders the rows that their keys could not tell apart.
void break_ties(const RowKeys& keys, std::span<KeyedIndex> items) {
  const auto precedes = [&](KeyedIndex a, KeyedIndex b) { return keys.precedes(a.index, b.index); };
  for (auto run = items.begin(); run != items.end();) {
    const auto end =
        std::find_if(run, items.end(), [&](KeyedIndex item) { return item.key != run->key; });
    if (!std::is_sorted(run, end, precedes)) {
      std::sort(run, end, precedes);
    }
    run = end;
  }
}

// Sorts a bucket, then doubles each index and adds 1 if its row is a new one. Returns how many
// do.
int64_t mark_new_rows(const RowKeys& keys, std::span<KeyedIndex> items, KeyedIndex* spare) {
  sort_by_key(items.data(), spare, std::ssize(items));
  if (!keys.are_whole()) {
    break_ties(keys, items);
  }
  int64_t distinct = 0;
  for (int64_t i = std::ssize(items) - 1; i >= 0; --i) {
    bool starts = i == 0 || items[i].key != items[i - 1].key;
    if (!keys.are_whole() || keys.stands_for_nan(items[i].key)) {
      starts = starts || !keys.equal(items[i - 1].index, items[i].index);
    }
    items[i].index = (2 * items[i].index) + (starts ? 1 : 0);
    distinct += starts ? 1 : 0;
  }
  return distinct;
}

template <class T>
void deduplicate_by_sort(const TypedRowKeys<T>& keys, const UniqueArgs<T>& args,
                         const Parts& parts) {
  const auto items = make_scratch<KeyedIndex>(args.rows);
  const std::vector<int64_t> starts = scatter_into_buckets(keys, parts, args.rows, items.get());
  // From here on, a part is the buckets that start within its range of the items.
  const auto first_bucket = [&](int64_t part) {
    return std::ranges::lower_bound(starts, parts.begin(part));
  };
  std::vector<int64_t> first_ids(parts.count() + 1);
  parts.for_each([&](int64_t part) {
    const std::span bounds(first_bucket(part), first_bucket(part + 1) + 1);
    int64_t largest = 0;
    for (size_t i = 1; i < bounds.size(); ++i) {
      largest = greater(largest, bounds[i] - bounds[i - 1]);
    }
    const auto spare = make_scratch<KeyedIndex>(largest);
    int64_t distinct = 0;
    for (size_t i = 1; i < bounds.size(); ++i) {
      distinct +=
          mark_new_rows(keys, {items.get() + bounds[i - 1], items.get() + bounds[i]}, spare.get());
    }
    first_ids[part + 1] = distinct;
  });
  std::partial_sum(first_ids.begin(), first_ids.end(), first_ids.begin());

  const DistinctRows<T> distinct = args.allocate(first_ids.back());
  parts.for_each([&](int64_t part) {
    int64_t id = first_ids[part + 1] - 1;
    int64_t count = 0;
    const int64_t begin = *first_bucket(part);
    for (int64_t i = *first_bucket(part + 1) - 1; i >= begin; --i) {
      const int64_t row = items[i].index >> 1;
      const int64_t is_new = items[i].index & 1;
      describe(distinct, id, keys, items[i].key, row, ++count);
      if (args.inverse != nullptr) {
        __builtin_prefetch(args.inverse + (items[greater(begin, i - 32)].index >> 1), 1);
        args.inverse[row] = id;
      }
      id -= is_new;
      count &= is_new - 1;
    }
  });
}

}  // namespace

template <class T>
void unique(const UniqueArgs<T>& args, const Threads& threads) {
  const IeeeMode mode;
  const TypedRowKeys<T> keys(args.data, args.rows, args.width);
  const Parts parts(args.rows, threads);
  if (!keys.are_whole() || !deduplicate_by_tally(keys, args, parts)) {
    deduplicate_by_sort(keys, args, parts);
  }
}

template void unique(const UniqueArgs<float>&, const Threads&);
template void unique(const UniqueArgs<double>&, const Threads&);
template void unique(const UniqueArgs<uint8_t>&, const Threads&);
template void unique(const UniqueArgs<int32_t>&, const Threads&);
template void unique(const UniqueArgs<int64_t>&, const Threads&);

}  // namespace torch_paddle::kernels::cpu
