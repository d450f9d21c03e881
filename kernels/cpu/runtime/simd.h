// Vectors of the width of the instruction set that TORCH_PADDLE_ISA names.
//
// Files that include this are compiled once per instruction set, and keep their code in a namespace
// of that name so that the linker never merges two of the copies. Arithmetic uses the compiler's
// portable vectors; the intrinsics are for the few operations that those translate badly.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/common/floats.h"
#include "kernels/cpu/runtime/isa.h"

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA {

static_assert(std::endian::native == std::endian::little);

constexpr Isa kIsa = Isa::TORCH_PADDLE_ISA;
constexpr int kVectorBytes = TORCH_PADDLE_VECTOR_BYTES;
constexpr int kCacheLine = 64;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int lanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(lanes * sizeof(T))));
};

template <class T, int lanes = kLanes<T>>
using Vector = VectorOf<T, lanes>::Type;

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(std::declval<V>()[0]);

template <class V>
TORCH_PADDLE_INLINE V load(const void* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
TORCH_PADDLE_INLINE void store(void* to, V vector) {
  std::memcpy(to, &vector, sizeof(V));
}

template <class V, class LaneValue>
TORCH_PADDLE_INLINE V generate(const LaneValue& value) {
  using Element = std::remove_cvref_t<decltype(V{}[0])>;
  return [&]<int... lane>(std::integer_sequence<int, lane...>) {
    return V{static_cast<Element>(value(lane))...};
  }(std::make_integer_sequence<int, kLanesOf<V>>{});
}

template <class V>
TORCH_PADDLE_INLINE V lane_indices() {
  return generate<V>([](int lane) { return lane; });
}

// Lane i of the result is lane `source(i)` of `a` followed by `b`.
template <int lanes, auto source, class V>
TORCH_PADDLE_INLINE auto shuffle(V a, V b) {
  return [&]<int... lane>(std::integer_sequence<int, lane...>) {
    return __builtin_shufflevector(a, b, source(lane)...);
  }(std::make_integer_sequence<int, lanes>{});
}

// v[i] += v[i + n] for n = lanes / 2, ..., 1.
template <class V>
TORCH_PADDLE_INLINE auto sum_by_halves(V v) {
  constexpr int kHalf = kLanesOf<V> / 2;
  if constexpr (kHalf == 1) {
    return v[0] + v[1];
  } else {
    return sum_by_halves(shuffle<kHalf, [](int i) { return i; }>(v, v) +
                         shuffle<kHalf, [](int i) { return i + kHalf; }>(v, v));
  }
}

// Inclusive running sums. Shifts stay inside each four lanes first, as x86's fast ones do.
template <int step = 1, class V>
TORCH_PADDLE_INLINE V running_sums(V v) {
  constexpr int kCount = kLanesOf<V>;
  if constexpr (step >= kCount) {
    return v;
  } else if constexpr (step < 4) {
    constexpr auto kShift = [](int i) {
      return i % 4 >= step ? kCount + i - step : i + lesser(4, kCount) - step;
    };
    return running_sums<2 * step>(v + shuffle<kCount, kShift>(V{}, v));
  } else {
    constexpr auto kCarry = [](int i) {
      return (i & step) != 0 ? kCount + (i / step * step) - 1 : i;
    };
    return running_sums<2 * step>(v + shuffle<kCount, kCarry>(V{}, v));
  }
}

template <class V>
TORCH_PADDLE_INLINE V broadcast_last(V v) {
  return shuffle<kLanesOf<V>, [](int) { return kLanesOf<V> - 1; }>(v, v);
}

// The products of the low 32 bits of each lane.
TORCH_PADDLE_INLINE Vector<uint64_t> multiply_low_words(Vector<uint64_t> a, uint32_t b) {
  [[maybe_unused]] const Vector<uint64_t> factor = Vector<uint64_t>{} + b;
#ifdef __AVX512F__
  return bit_cast<Vector<uint64_t>>(
      _mm512_mul_epu32(bit_cast<__m512i>(a), bit_cast<__m512i>(factor)));
#elif defined(__AVX2__)
  return bit_cast<Vector<uint64_t>>(
      _mm256_mul_epu32(bit_cast<__m256i>(a), bit_cast<__m256i>(factor)));
#elif defined(__SSE2__) && TORCH_PADDLE_VECTOR_BYTES == 16
  return bit_cast<Vector<uint64_t>>(_mm_mul_epu32(bit_cast<__m128i>(a), bit_cast<__m128i>(factor)));
#elif defined(__aarch64__)
  return bit_cast<Vector<uint64_t>>(vmull_n_u32(vmovn_u64(bit_cast<uint64x2_t>(a)), b));
#else
  return (a & 0xffffffffU) * factor;
#endif
}

template <class T>
TORCH_PADDLE_INLINE Vector<Wide<T>> load_wide(const T* from) {
  using Result = Vector<Wide<T>>;
  if constexpr (std::is_same_v<T, Wide<T>>) {
    return load<Result>(from);
  } else {
#ifdef __AVX512F__
    const auto narrow = load<__m256i>(from);
    return std::is_same_v<T, Half>
               ? bit_cast<Result>(_mm512_cvtph_ps(narrow))
               : bit_cast<Result>(bit_cast<Vector<uint32_t>>(_mm512_cvtepu16_epi32(narrow)) << 16);
#elif defined(__AVX2__)
    const auto narrow = load<__m128i>(from);
    return std::is_same_v<T, Half>
               ? bit_cast<Result>(_mm256_cvtph_ps(narrow))
               : bit_cast<Result>(bit_cast<Vector<uint32_t>>(_mm256_cvtepu16_epi32(narrow)) << 16);
#elif defined(__aarch64__)
    const auto narrow = load<uint16x4_t>(from);
    return std::is_same_v<T, Half> ? bit_cast<Result>(vcvt_f32_f16(vreinterpret_f16_u16(narrow)))
                                   : bit_cast<Result>(vshll_n_u16(narrow, 16));
#else
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto narrow = load<Vector<uint16_t, kLanes<float>>>(from);
      return bit_cast<Result>(__builtin_convertvector(narrow, Vector<uint32_t>) << 16);
    }
    float lanes[kLanes<float>];
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      lanes[lane] = widen(from[lane]);
    }
    return load<Result>(lanes);
#endif
  }
}

// The reverse of load_wide.
template <class T>
TORCH_PADDLE_INLINE void store_narrow(T* to, Vector<Wide<T>> values) {
  if constexpr (std::is_same_v<T, Wide<T>>) {
    store(to, values);
    return;
  } else if constexpr (std::is_same_v<T, Half>) {
#ifdef __AVX512F__
    store(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    return;
#elif defined(__AVX2__)
    store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    return;
#endif
  } else {
    const auto bits = bit_cast<Vector<uint32_t>>(values);
    const auto rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    store(to, __builtin_convertvector((bits << 1) <= 0xff000000U ? rounded : 0x7fff,
                                      Vector<uint16_t, kLanes<float>>));
    return;
  }
  for (int lane = 0; lane < kLanes<Wide<T>>; ++lane) {
    to[lane] = narrow<T>(values[lane]);
  }
}

// Like load_wide, but Real may also be double for a narrower T.
template <class Real, class T>
TORCH_PADDLE_INLINE Vector<Real> load_as(const T* from) {
  if constexpr (std::is_same_v<Real, Wide<T>>) {
    return load_wide(from);
  } else {
    using Narrow = Vector<float, kLanes<Real>>;
    if constexpr (std::is_same_v<T, float>) {
      return __builtin_convertvector(load<Narrow>(from), Vector<Real>);
    } else {
      float lanes[kLanes<Real>];
      for (int lane = 0; lane < kLanes<Real>; ++lane) {
        lanes[lane] = widen(from[lane]);
      }
      return __builtin_convertvector(load<Narrow>(lanes), Vector<Real>);
    }
  }
}

// Each round swaps one bit of the row's index with that bit of the lane's.
template <int bit = 1, class V, int size>
TORCH_PADDLE_INLINE void transpose(V (&rows)[size]) {
  static_assert(size == kLanesOf<V>);
  if constexpr (bit < size) {
#pragma GCC unroll 16
    for (int row = 0; row < size; ++row) {
      if ((row & bit) == 0) {
        const V a = rows[row];
        const V b = rows[row + bit];
        rows[row] = shuffle<size, [](int i) { return (i & bit) == 0 ? i : size + i - bit; }>(a, b);
        rows[row + bit] =
            shuffle<size, [](int i) { return (i & bit) == 0 ? i + bit : size + i; }>(a, b);
      }
    }
    transpose<2 * bit>(rows);
  }
}

template <class T>
TORCH_PADDLE_INLINE void copy_wide(const T* from, int count, Wide<T>* to) {
  constexpr int kStep = kLanes<Wide<T>>;
  if (count < kStep) {
    for (int i = 0; i < count % kStep; ++i) {
      to[i] = widen(from[i]);
    }
    return;
  }
  // The last vector overlaps the one before it.
  for (int i = 0; i < count; i += kStep) {
    const int at = lesser(i, count - kStep);
    store(to + at, load_wide(from + at));
  }
}

// The `count` elements at `from` as Wide<T>, through `buffer` only if they need converting.
template <class T>
TORCH_PADDLE_INLINE const Wide<T>* view_wide(const T* from, int count, Wide<T>* buffer) {
  if constexpr (std::is_same_v<T, Wide<T>>) {
    return from;
  } else {
    copy_wide(from, count, buffer);
    return buffer;
  }
}

// Whether any lane has its top bit set.
template <class V>
TORCH_PADDLE_INLINE bool any_sign(V v) {
  constexpr uint64_t kSigns = sizeof(v[0]) == 8 ? 0x8000000000000000U : 0x8000000080000000U;
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_testz_si256(bit_cast<__m256i>(v), _mm256_set1_epi64x(kSigns)) == 0;
#else
  return sum_by_halves((bit_cast<Vector<uint64_t>>(v) & kSigns) >> 31) != 0;
#endif
}

// Bit i is set if lane i of a comparison's result is true.
template <class V>
TORCH_PADDLE_INLINE unsigned true_lanes(V v) {
  [[maybe_unused]] constexpr bool kWide = sizeof(v[0]) == 8;
#ifdef __AVX512F__
  return kWide ? _mm512_movepi64_mask(bit_cast<__m512i>(v))
               : _mm512_movepi32_mask(bit_cast<__m512i>(v));
#elif defined(__AVX2__)
  return kWide ? _mm256_movemask_pd(bit_cast<__m256d>(v)) : _mm256_movemask_ps(bit_cast<__m256>(v));
#elif defined(__SSE2__) && TORCH_PADDLE_VECTOR_BYTES == 16
  return kWide ? _mm_movemask_pd(bit_cast<__m128d>(v)) : _mm_movemask_ps(bit_cast<__m128>(v));
#elif defined(__aarch64__)
  const uint32x4_t bits = kWide ? uint32x4_t{1, 0, 2, 0} : uint32x4_t{1, 2, 4, 8};
  return vaddvq_u32(bit_cast<uint32x4_t>(v) & bits);
#else
  return sum_by_halves(v & generate<V>([](int lane) { return 1 << lane; }));
#endif
}

// Bit i is set if byte i of 32 is not zero.
TORCH_PADDLE_INLINE uint32_t nonzero_bytes(const uint8_t* bytes) {
#ifdef __AVX2__
  return ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(load<__m256i>(bytes), _mm256_setzero_si256()));
#else
  uint32_t bits = 0;
  for (int i = 0; i < 32; i += 8) {
    bits |= kernels::nonzero_bytes(load<uint64_t>(bytes + i)) << i;
  }
  return bits;
#endif
}

// Stores the lanes whose bits are set, one after another, and returns their end. It may write a
// whole vector.
template <class T>
TORCH_PADDLE_INLINE T* append_lanes(T* out, std::type_identity_t<Vector<T>> values, unsigned bits) {
  if constexpr (sizeof(T) == 4) {
#ifdef __AVX512F__
    store(out, _mm512_maskz_compress_epi32(bits, bit_cast<__m512i>(values)));
    return out + __builtin_popcount(bits);
#elif defined(__AVX2__)
    static constexpr auto kSources = [] {
      std::array<uint64_t, 256> sources{};
      for (unsigned each = 0; each < 256; ++each) {
        for (int lane = 7; lane >= 0; --lane) {
          sources[each] = ((each >> lane) & 1) != 0 ? (sources[each] << 8) | lane : sources[each];
        }
      }
      return sources;
    }();
    const __m256i order = _mm256_cvtepu8_epi32(_mm_loadu_si64(&kSources[bits]));
    store(out, _mm256_permutevar8x32_epi32(bit_cast<__m256i>(values), order));
    return out + __builtin_popcount(bits);
#endif
  }
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    *out = values[lane];
    out += (bits >> lane) & 1;
  }
  return out;
}

template <class V>
TORCH_PADDLE_INLINE V larger_lanes(V a, V b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would compare and blend if `b` is a constant.
  if constexpr (std::is_same_v<V, Vector<float>>) {
    return _mm256_max_ps(a, b);
  }
#endif
  return a > b ? a : b;
}

// Gives `b` where either is NaN.
template <class V>
TORCH_PADDLE_INLINE V smaller_lanes(V a, V b) {
  return a < b ? a : b;
}

// a * b + c, rounded once.
TORCH_PADDLE_INLINE Vector<float> fused_multiply_add(Vector<float> a, Vector<float> b,
                                                     Vector<float> c) {
#ifdef __AVX512F__
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
#if defined(__SSE2__) && TORCH_PADDLE_VECTOR_BYTES == 16
  // The product is exact in float64. Rounding the sum twice can only go wrong if it lands halfway
  // between two floats or among the subnormal ones, and those few vectors are left to libm.
  const auto upper = [](__m128 v) { return _mm_cvtps_pd(_mm_movehl_ps(v, v)); };
  const __m128d low = (_mm_cvtps_pd(a) * _mm_cvtps_pd(b)) + _mm_cvtps_pd(c);
  const __m128d high = (upper(a) * upper(b)) + upper(c);
  const Vector<float> result = _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
  using Words = Vector<uint32_t>;
  const Words last_bits =
      shuffle<4, [](int i) { return 2 * i; }>(bit_cast<Words>(low), bit_cast<Words>(high));
  const auto magnitude = bit_cast<Vector<int32_t>>(result) & INT32_MAX;
  const auto is_subnormal = (magnitude > 0) & (magnitude <= 1 << 23);
  if (true_lanes((last_bits << 3 == 1U << 31) | is_subnormal) == 0) [[likely]] {
    return result;
  }
#endif
  return generate<Vector<float>>([&](int i) { return __builtin_fmaf(a[i], b[i], c[i]); });
#endif
}

// True in the lanes where neither is NaN.
template <class V>
TORCH_PADDLE_INLINE auto ordered_lanes(V a, V b) {
  using Flags = decltype(a < b);
  if constexpr (std::is_same_v<V, Vector<float>>) {
#ifdef __AVX512F__
    return bit_cast<Flags>(_mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_ORD_Q)));
#elif defined(__AVX2__)
    return bit_cast<Flags>(_mm256_cmp_ps(a, b, _CMP_ORD_Q));
#endif
  }
  return Flags{(a < b) | (a >= b)};
}

template <class V>
TORCH_PADDLE_INLINE auto largest_lane(V v) {
  constexpr int kHalf = kLanesOf<V> / 2;
  if constexpr (kHalf == 1) {
    return greater(v[0], v[1]);
  } else {
    return largest_lane(larger_lanes(shuffle<kHalf, [](int i) { return i; }>(v, v),
                                     shuffle<kHalf, [](int i) { return i + kHalf; }>(v, v)));
  }
}

constexpr int kSegmentSize = 16;

// How many of kSegmentSize values are at most `target`.
TORCH_PADDLE_INLINE unsigned count_in_segment(const int32_t* values, int32_t target) {
#ifdef __AVX512F__
  return __builtin_popcount(
      _mm512_cmple_epi32_mask(load<__m512i>(values), _mm512_set1_epi32(target)));
#elif defined(__AVX2__)
  const __m256i limit = _mm256_set1_epi32(target);
  const __m256i above = _mm256_packs_epi32(_mm256_cmpgt_epi32(load<__m256i>(values), limit),
                                           _mm256_cmpgt_epi32(load<__m256i>(values + 8), limit));
  return std::popcount(~static_cast<unsigned>(_mm256_movemask_epi8(above))) / 2U;
#else
  Vector<int32_t> minus_above{};
  for (int i = 0; i < kSegmentSize; i += kLanes<int32_t>) {
    minus_above += load<Vector<int32_t>>(values + i) > target;
  }
  return kSegmentSize + sum_by_halves(minus_above);
#endif
}

}  // namespace torch_paddle::kernels::cpu::TORCH_PADDLE_ISA
