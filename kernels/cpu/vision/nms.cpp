// All classes are walked together by falling score, so the walk can stop at keep_top_k, and only
// the candidates that it nearly reaches are gathered and sorted.
#include "kernels/cpu/vision/nms.h"

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "kernels/cpu/runtime/simd.h"

namespace torch_paddle::kernels::cpu {
namespace TORCH_PADDLE_ISA {
namespace {

template <class Real>
struct Candidate {
  Real score;
  int32_t position;

  // Of equal scores, the lower class comes first, and then the earlier box.
  bool operator<(const Candidate& other) const {
    return score > other.score || (score == other.score && position < other.position);
  }
};

// A run is this many scores of one class, or what is left of them.
constexpr int kRun = 128;
constexpr int64_t kScoresPerTask = 1 << 16;

// A run's largest score. It is the threshold if there is no larger one.
template <class Real>
struct Peak {
  Real score;
};

template <class Real>
Real peak_of(const Real* scores, int count, Real threshold) {
  Vector<Real> peaks = Vector<Real>{} + threshold;
  int i = 0;
  for (; i + kLanes<Real> <= count; i += kLanes<Real>) {
    peaks = larger_lanes(load<Vector<Real>>(scores + i), peaks);
  }
  Real peak = largest_lane(peaks);
  for (; i < count; ++i) {
    peak = scores[i] > peak ? scores[i] : peak;
  }
  return peak;
}

// Adds the scores that are above `low`, and at most `high`.
template <class Real>
void gather_band(const Real* scores, int first, int end, Real low, Real high,
                 std::vector<Candidate<Real>>& found) {
  const auto consider = [&](int position) {
    if (scores[position] > low && scores[position] <= high) {
      found.push_back({scores[position], position});
    }
  };
  constexpr int kBits = 32;
  for (; first <= end - kBits; first += kBits) {
    uint32_t above = 0;
    for (int i = 0; i < kBits; i += kLanes<Real>) {
      above |= true_lanes(load<Vector<Real>>(scores + first + i) > low) << i;
    }
    for (; above != 0; above &= above - 1) {
      consider(first + std::countr_zero(above));
    }
  }
  for (; first < end; ++first) {
    consider(first);
  }
}

// One image's candidates by falling score. They are gathered a band of scores at a time, and the
// runs' peaks tell how low a band must reach to hold enough of them.
template <class Real>
class Ranking {
 public:
  Ranking(const NmsArgs<Real>& args, const Real* scores, std::span<const Peak<Real>> peaks)
      : scores_(scores),
        peaks_(peaks),
        count_(args.count),
        threshold_(static_cast<Real>(args.settings.score_threshold)),
        step_(args.settings.keep_top_k < 0
                  ? std::ssize(peaks) * kRun
                  : lesser<int64_t>(args.settings.keep_top_k, 1 << 30) * 9 / 8),
        levels_(peaks.size()) {
    size_t used = 0;
    for (const Peak<Real>& peak : peaks) {
      levels_[used] = peak;
      used += peak.score > threshold_ ? 1 : 0;
    }
    levels_.resize(used);
  }

  // The next candidate's position, or -1 after the last.
  int32_t next() {
    while (taken_ == std::ssize(band_)) {
      if (is_last_band_) {
        return -1;
      }
      gather_next_band();
    }
    if (taken_ == sorted_) {
      sorted_ = lesser<int64_t>(std::ssize(band_), (4 * sorted_) + step_);
      std::nth_element(band_.begin() + taken_, band_.begin() + sorted_ - 1, band_.end());
      std::sort(band_.begin() + taken_, band_.begin() + sorted_);
    }
    return band_[taken_++].position;
  }

 private:
  void gather_next_band() {
    const Real high = low_;
    rank_ = (4 * rank_) + step_;
    is_last_band_ = rank_ >= std::ssize(levels_);
    low_ = threshold_;
    if (!is_last_band_) {
      std::nth_element(levels_.begin(), levels_.begin() + rank_, levels_.end(),
                       [](Peak<Real> a, Peak<Real> b) { return a.score > b.score; });
      low_ = levels_[rank_].score;
    }
    band_.clear();
    taken_ = sorted_ = 0;
    const Peak<Real>* peak = peaks_.data();
    for (int64_t row = 0; peak != peaks_.data() + peaks_.size(); row += count_) {
      for (int64_t box = 0; box < count_; box += kRun, ++peak) {
        if (peak->score > low_) {
          gather_band(scores_, static_cast<int>(row + box),
                      static_cast<int>(row + lesser(box + kRun, count_)), low_, high, band_);
        }
      }
    }
  }

  const Real* scores_;
  std::span<const Peak<Real>> peaks_;
  int64_t count_;
  Real threshold_;
  // A little more than is wanted, since some are suppressed.
  int64_t step_;
  std::vector<Peak<Real>> levels_;
  std::vector<Candidate<Real>> band_;
  Real low_ = kInfinity<Real>;
  int64_t rank_ = 0;
  int64_t taken_ = 0;
  int64_t sorted_ = 0;
  bool is_last_band_ = false;
};

// The boxes that one class has kept, in packs that a vector can compare with a new one.
template <class Real>
class KeptBoxes {
 public:
  explicit KeptBoxes(Real threshold) : threshold_(threshold) {}

  // Keeps the box unless it is suppressed, or the class has had `nms_top_k` candidates.
  bool offer(const NmsArgs<Real>& args, const Box<Real>& box, int32_t position) {
    if (offered_ == args.settings.nms_top_k) {
      return false;
    }
    ++offered_;
    if (is_suppressed(box, pixel_margin(args))) {
      return false;
    }
    const size_t lane = positions_.size() % kPackBoxes;
    // Unused lanes repeat the pack's first box, which changes no outcome.
    Pack& pack = lane == 0 ? packs_.emplace_back() : packs_.back();
    for (size_t i = lane; i < (lane == 0 ? kPackBoxes : lane + 1); ++i) {
      pack.left[i] = box.left;
      pack.top[i] = box.top;
      pack.right[i] = box.right;
      pack.bottom[i] = box.bottom;
      pack.area[i] = box.area;
    }
    positions_.push_back({position});
    threshold_ = next_threshold(args, threshold_);
    return true;
  }

  void append_to(int32_t*& out) const {
    for (const Position& each : positions_) {
      *out++ = each.value;
    }
  }

 private:
  static constexpr size_t kPackBoxes = 16;

  struct Pack {
    Real left[kPackBoxes], top[kPackBoxes], right[kPackBoxes], bottom[kPackBoxes], area[kPackBoxes];
  };

  // A type of this namespace keeps the vector's code apart from the baseline's.
  struct Position {
    int32_t value;
  };

  [[nodiscard]] bool is_suppressed(const Box<Real>& box, Real margin) const {
    for (const Pack& pack : packs_) {
      int overlapping = 0;
      for (size_t i = 0; i < kPackBoxes; ++i) {
        const Box<Real> kept{pack.left[i], pack.top[i], pack.right[i], pack.bottom[i],
                             pack.area[i]};
        overlapping += overlap(box, kept, margin) <= threshold_ ? 0 : 1;
      }
      if (overlapping != 0) {
        return true;
      }
    }
    return false;
  }

  std::vector<Pack> packs_;
  std::vector<Position> positions_;
  Real threshold_;
  int64_t offered_ = 0;
};

template <class Real>
void suppress_image(const NmsArgs<Real>& args, int64_t image, std::span<const Peak<Real>> peaks,
                    std::vector<int32_t>& positions) {
  Ranking ranking(args, args.scores + (image * args.classes * args.count), peaks);
  std::vector classes(args.classes, KeptBoxes(static_cast<Real>(args.settings.nms_threshold)));
  int64_t kept = 0;
  while (kept != args.settings.keep_top_k) {
    const int32_t position = ranking.next();
    if (position < 0) {
      break;
    }
    const int label = position / args.count;
    kept += classes[label].offer(args, box_at(args, image, label, position % args.count), position)
                ? 1
                : 0;
  }
  positions.resize(kept);
  int32_t* out = positions.data();
  for (const KeptBoxes<Real>& each : classes) {
    each.append_to(out);
  }
}

template <class Real>
Detections suppress_all(const NmsArgs<Real>& args, const Threads& threads) {
  const IeeeMode mode;
  const auto threshold = static_cast<Real>(args.settings.score_threshold);
  const int64_t runs = ceil_div(args.count, kRun);
  std::vector<Peak<Real>> peaks(args.images * args.classes * runs, {threshold});
  const auto find_peaks = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const bool is_background = row % args.classes == args.settings.background_label;
      for (int run = 0; run < runs && !is_background; ++run) {
        peaks[(row * runs) + run].score =
            peak_of(args.scores + (row * args.count) + (run * kRun),
                    static_cast<int>(lesser(kRun, args.count - (run * kRun))), threshold);
      }
    }
  };
  parallel_for(threads, args.images * args.classes, kScoresPerTask / (args.count + 1), find_peaks);
  Detections detections(args.images);
  const size_t each = args.classes * runs;
  parallel_for(threads, args.images, 1, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      suppress_image<Real>(args, image, {peaks.data() + (image * each), each}, detections[image]);
    }
  });
  return detections;
}

}  // namespace
}  // namespace TORCH_PADDLE_ISA

template <>
Detections nms<Isa::TORCH_PADDLE_ISA>(const NmsArgs<float>& args, const Threads& threads) {
  return TORCH_PADDLE_ISA::suppress_all(args, threads);
}

template <>
Detections nms<Isa::TORCH_PADDLE_ISA>(const NmsArgs<double>& args, const Threads& threads) {
  return TORCH_PADDLE_ISA::suppress_all(args, threads);
}

}  // namespace torch_paddle::kernels::cpu
