// Ranks of a batch, with one matrix in each vector lane.
#include "kernels/cpu/linalg/matrix_rank.h"

#include <atomic>
#include <cmath>

#include "kernels/common/linalg/numerical_rank.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

template <class R>
struct VectorLanes {
  using Real = R;
  using Value = Vector<Real>;
  using Bits = decltype(Value{} < 0);

  TORCH_PADDLE_INLINE static Value square_root(Value v) {
    Value roots;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      roots[lane] = std::sqrt(v[lane]);
    }
    return roots;
  }

  TORCH_PADDLE_INLINE static bool any(Bits condition) { return any_sign(condition); }
};

// A pack is one vector of matrices. Lanes past the batch's end repeat its last matrix.
template <class T, class Real>
class PackRanks {
 public:
  static constexpr int kSize = kLanes<Real>;

  explicit PackRanks(const MatrixRankArgs& args)
      : args_(args),
        // Columns a power of two apart would compete for the same few cache sets.
        column_stride_(args.rows | 1),
        area_(column_stride_ * args.columns),
        together_(greater(1, lesser(kMaxTogether, kTogetherBytes / (area_ * kVectorBytes)))),
        storage_(make_scratch<Line>(together_ * area_)) {}

  // Returns whether every matrix was finite.
  bool run(int64_t begin, int64_t end) {
    bool all_finite = true;
    for (int64_t first = begin; first < end; first += together_) {
      const auto count = static_cast<int>(lesser<int64_t>(together_, end - first));
      Rank packs[kMaxTogether];
      for (int i = 0; i < count; ++i) {
        packs[i] = start(first + i, &storage_[i * area_].value);
      }
      for (int column = 0; column < args_.columns; ++column) {
        for (int i = 0; i < count; ++i) {
          packs[i].reduce(column);
        }
      }
      for (int i = 0; i < count; ++i) {
        all_finite &= finish(first + i, packs[i]);
      }
    }
    return all_finite;
  }

 private:
  using Value = Vector<Real>;
  using Rank = NumericalRank<VectorLanes<Real>>;

  // A tiny matrix mostly waits for roots and quotients, so several packs take each step in turn.
  static constexpr int kMaxTogether = 8;
  static constexpr int kTogetherBytes = 24 * 1024;

  // A template argument would lose the vector's alignment.
  struct alignas(kVectorBytes) Line {
    Value value;
  };

  // One of a matrix's two dimensions.
  struct Axis {
    int size;
    int64_t source_stride;
    int stride;
  };

  [[nodiscard]] int64_t index(int64_t pack, int lane) const {
    return lesser((pack * kSize) + lane, args_.count - 1);
  }

  Rank start(int64_t pack, Value* storage) const {
    const T* sources[kSize];
    const auto* matrices = static_cast<const T*>(args_.matrices);
    for (int lane = 0; lane < kSize; ++lane) {
      sources[lane] = matrices + batch_offset(args_.batch, index(pack, lane));
    }
    interleave(sources, storage);
    return {{storage, args_.rows, args_.columns, 1, column_stride_}, args_.hermitian};
  }

  [[nodiscard]] bool finish(int64_t pack, const Rank& reduced) const {
    using Doubles = Vector<double, kSize>;
    const auto scaled = [&](Tolerance tolerance, Value scale) {
      Doubles values = Doubles{} + tolerance.constant;
      for (int lane = 0; tolerance.values != nullptr && lane < kSize; ++lane) {
        values[lane] = tolerance.values[index(pack, lane)];
      }
      return __builtin_convertvector(values * __builtin_convertvector(scale, Doubles), Value);
    };
    const Value ranks =
        reduced.rank(scaled(args_.absolute, reduced.scale()), scaled(args_.relative, Value{} + 1));
    const auto integers = __builtin_convertvector(ranks, Vector<int32_t, kSize>);
    const auto count = lesser<int64_t>(kSize, args_.count - (pack * kSize));
    for (int lane = 0; lane < count; ++lane) {
      args_.out[(pack * kSize) + lane] = integers[lane];
    }
    return !any_sign(ranks);
  }

  void interleave(const T* const (&sources)[kSize], Value* storage) const {
    Axis inner{args_.columns, args_.column_stride, column_stride_};
    Axis outer{args_.rows, args_.row_stride, 1};
    if (inner.size == 1 || outer.source_stride == 1) {
      std::swap(inner, outer);
    }
    const bool dense =
        inner.source_stride == 1 && (outer.size == 1 || outer.source_stride == inner.size);
    if (dense && inner.size * outer.size >= kSize) {
      interleave_run(sources, 0, inner.size * outer.size, inner, outer.stride, storage);
      return;
    }
    for (int i = 0; i < outer.size; ++i) {
      Value* line = storage + (i * outer.stride);
      const int64_t start = i * outer.source_stride;
      if (inner.source_stride == 1 && inner.size >= kSize) {
        interleave_run(sources, start, inner.size, inner, 0, line);
        continue;
      }
      for (int j = 0; j < inner.size; ++j) {
        line[j * inner.stride] = generate<Value>(
            [&](int lane) { return widen(sources[lane][start + (j * inner.source_stride)]); });
      }
    }
  }

  // For `length` >= kSize adjacent elements, which may cover several lines of `inner`.
  static void interleave_run(const T* const (&sources)[kSize], int64_t start, int length,
                             Axis inner, int outer_stride, Value* line) {
    int position = 0;
    for (int done = 0; done < length; done += kSize) {
      // The last tile overlaps the one before it.
      const int first = lesser(done, length - kSize);
      Value tile[kSize];
      for (int lane = 0; lane < kSize; ++lane) {
        tile[lane] = load_as<Real>(sources[lane] + start + first);
      }
      transpose(tile);
      for (int i = done - first; i < kSize; ++i) {
        line[position * inner.stride] = tile[i];
        if (++position == inner.size) {
          position = 0;
          line += outer_stride;
        }
      }
    }
  }

  const MatrixRankArgs& args_;
  int column_stride_;
  int area_;
  int together_;
  Scratch<Line> storage_;
};

template <class T, class Real>
bool rank_batch(const MatrixRankArgs& args, const Threads& threads) {
  using Pack = PackRanks<T, Real>;
  // In vector operations. Waking a thread costs some ten thousand.
  const int64_t pack_cost = 500 + (int64_t{2} * args.rows * args.columns * (args.columns + 4));
  std::atomic<bool> all_finite = true;
  parallel_for(threads, ceil_div(args.count, Pack::kSize), 20000 / pack_cost,
               [&](int64_t begin, int64_t end) {
                 if (!Pack(args).run(begin, end)) {
                   all_finite.store(false, std::memory_order_relaxed);
                 }
               });
  return all_finite.load(std::memory_order_relaxed);
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
bool matrix_rank<Isa::TORCH_PADDLE_ISA>(const MatrixRankArgs& args, const Threads& threads) {
  const IeeeMode mode;
  return visit_rank_types(args, [&]<class T, class Real> {
    return TORCH_PADDLE_ISA::rank_batch<T, Real>(args, threads);
  });
}

}  // namespace torch_paddle::kernels::cpu
