// Philox on vectors: many counters of one stream, or the first counter of many rows.
#pragma once

#include <cstdint>

#include "kernels/common/sampling/random/stream.h"
#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

using Lanes = Vector<uint64_t>;

// One Philox round is a short chain of slow multiplications, so several run side by side.
constexpr int kPhiloxChains = 2;
constexpr int kPhiloxBatch = kPhiloxChains * kLanes<uint64_t>;

// One input or output for each lane. An output replaces the counter.
struct PhiloxLanes {
  Lanes key;
  Lanes low;
  Lanes high;
};

struct MultiplyLanes {
  TORCH_PADDLE_INLINE Product<Lanes> operator()(Lanes a, uint32_t b) const {
    const Lanes product = multiply_low_words(a, b);
    return {.low = product, .high = product >> 32};
  }
};

TORCH_PADDLE_INLINE void run_philox(PhiloxLanes (&chains)[kPhiloxChains]) {
  PhiloxState<Lanes> states[kPhiloxChains];
  for (int i = 0; i < kPhiloxChains; ++i) {
    const auto [key, low, high] = chains[i];
    states[i] = {.words = {low, low >> 32, high, high >> 32}, .key = {key, key >> 32}};
  }
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
    for (auto& state : states) {
      philox_round(state, MultiplyLanes{});
    }
  }
  for (int i = 0; i < kPhiloxChains; ++i) {
    const Lanes* words = states[i].words;
    chains[i].low = (words[0] & 0xffffffffU) | (words[1] << 32);
    chains[i].high = (words[2] & 0xffffffffU) | (words[3] << 32);
  }
}

// Each counter, in its two halves, is replaced by its output.
template <int count>
[[gnu::noinline]] void run_philox_on(const uint64_t (&keys)[count], uint64_t (&low)[count],
                                     uint64_t (&high)[count]) {
  static_assert(count % kPhiloxBatch == 0);
  for (int first = 0; first < count; first += kPhiloxBatch) {
    PhiloxLanes chains[kPhiloxChains];
    for (int i = 0, at = first; i < kPhiloxChains; ++i, at += kLanes<uint64_t>) {
      chains[i] = {load<Lanes>(keys + at), load<Lanes>(low + at), load<Lanes>(high + at)};
    }
    run_philox(chains);
    for (int i = 0, at = first; i < kPhiloxChains; ++i, at += kLanes<uint64_t>) {
      store(low + at, chains[i].low);
      store(high + at, chains[i].high);
    }
  }
}

// Lanes take counters in the order that lets store_outputs interleave within 128 bits.
constexpr int counter_of_lane(int lane) {
  return (lane / 2) + (lane % 2 * (kLanes<uint64_t> / 2));
}

TORCH_PADDLE_INLINE void store_outputs(const PhiloxLanes (&chains)[kPhiloxChains], void* out) {
  constexpr int kCount = kLanes<uint64_t>;
  auto* bytes = static_cast<char*>(out);
  for (const auto& [key, low, high] : chains) {
    store(bytes, shuffle<kCount, [](int i) { return i % 2 == 0 ? i : kCount + i - 1; }>(low, high));
    bytes += kVectorBytes;
    store(bytes, shuffle<kCount, [](int i) { return i % 2 == 0 ? i + 1 : kCount + i; }>(low, high));
    bytes += kVectorBytes;
  }
}

// Writes `count` outputs, and may write more up to the next multiple of kPhiloxBatch.
[[gnu::noinline]] inline void fill_counters(Stream stream, int64_t first, int count, void* out) {
  auto* outputs = static_cast<Bits128*>(out);
  if (count == 1) {
    store(outputs, bits_at(stream, first));
    return;
  }
  Lanes counters = generate<Lanes>([](int lane) { return counter_of_lane(lane); }) +
                   static_cast<uint64_t>(first);
  for (int done = 0; done < count; done += kPhiloxBatch) {
    PhiloxLanes chains[kPhiloxChains];
    for (auto& chain : chains) {
      chain = {.key = Lanes{} + stream.key, .low = counters, .high = Lanes{} + stream.prefix};
      counters += kLanes<uint64_t>;
    }
    run_philox(chains);
    store_outputs(chains, outputs + done);
  }
}

// A window of up to `capacity` consecutive units of a stream.
template <class Unit, int capacity>
class RandomUnits {
 public:
  // `first` must be a multiple of kUnitsPerCounter<Unit>.
  void fill(Stream stream, int64_t first, int count) {
    constexpr int kPerCounter = kUnitsPerCounter<Unit>;
    fill_counters(stream, first / kPerCounter, (count + kPerCounter - 1) / kPerCounter, units_);
  }

  [[nodiscard]] const Unit* data() const { return units_; }
  Unit operator[](int index) const { return units_[index]; }

 private:
  static_assert(capacity % (kUnitsPerCounter<Unit> * kPhiloxBatch) == 0);
  alignas(kCacheLine) Unit units_[capacity];
};

// out[i] = bits_at(row_stream(first_row + i), 0), with room in `out` as for fill_counters.
inline void fill_first_counters(const KeySource& keys, Domain domain, int64_t first_row, int rows,
                                Bits128* out) {
  for (int done = 0; done < rows; done += kPhiloxBatch) {
    PhiloxLanes chains[kPhiloxChains];
    for (int i = 0; i < kPhiloxChains; ++i) {
      const auto origin = [&](int lane) {
        const int row = lesser(done + (i * kLanes<uint64_t>)+counter_of_lane(lane), rows - 1);
        return stream_origin(keys, domain, first_row + row);
      };
      chains[i] = {.key = generate<Lanes>([&](int lane) { return origin(lane).key; }),
                   .low = generate<Lanes>([&](int lane) { return origin(lane).counter.low; }),
                   .high = generate<Lanes>([&](int lane) { return origin(lane).counter.high; })};
    }
    run_philox(chains);
    for (auto& chain : chains) {
      chain = {.key = chain.low, .low = Lanes{}, .high = chain.high};
    }
    run_philox(chains);
    store_outputs(chains, out + done);
  }
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
