// Greedy non-maximum suppression within each class, with Paddle's arithmetic.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace torch_paddle::kernels {

// A negative count means no limit.
struct NmsSettings {
  double score_threshold;
  int64_t nms_top_k;
  int64_t keep_top_k;
  double nms_threshold;
  bool normalized;
  double nms_eta;
  int64_t background_label;
};

// No extent is zero, and an image has fewer than 2^31 scores.
template <class Real>
struct NmsArgs {
  const Real* boxes;   // contiguous [images, classes or 1, count, 4]
  const Real* scores;  // contiguous [images, classes, count]
  int64_t images;
  int classes;
  int count;
  bool boxes_per_class;
  NmsSettings settings;
};

template <class Real>
struct Box {
  Real left, top, right, bottom, area;
};

// In pixels, a box includes its last row and column.
template <class Real>
TORCH_PADDLE_INLINE Real pixel_margin(const NmsArgs<Real>& args) {
  return args.settings.normalized ? 0 : 1;
}

template <class Real>
TORCH_PADDLE_INLINE Box<Real> box_at(const NmsArgs<Real>& args, int64_t image, int label,
                                     int64_t index) {
  const int64_t list = args.boxes_per_class ? (image * args.classes) + label : image;
  const Real* corners = args.boxes + (4 * ((list * args.count) + index));
  Box<Real> box{corners[0], corners[1], corners[2], corners[3], 0};
  const Real margin = pixel_margin(args);
  const Real area = (box.right - box.left + margin) * (box.bottom - box.top + margin);
  box.area = box.right < box.left || box.bottom < box.top ? 0 : area;
  return box;
}

// Intersection over union. It is NaN for two boxes without area, and NaN suppresses.
template <class Real>
TORCH_PADDLE_INLINE Real overlap(const Box<Real>& box, const Box<Real>& kept, Real margin) {
  const Real width = (kept.right < box.right ? kept.right : box.right) -
                     (box.left < kept.left ? kept.left : box.left) + margin;
  const Real height = (kept.bottom < box.bottom ? kept.bottom : box.bottom) -
                      (box.top < kept.top ? kept.top : box.top) + margin;
  const Real common = width * height;
  const Real iou = common / (box.area + kept.area - common);
  const bool are_apart = kept.left > box.right || kept.right < box.left || kept.top > box.bottom ||
                         kept.bottom < box.top;
  return are_apart ? 0 : iou;
}

// A class's threshold once it has kept one more box. It never rises.
template <class Real>
TORCH_PADDLE_INLINE Real next_threshold(const NmsArgs<Real>& args, Real threshold) {
  const auto eta = static_cast<Real>(args.settings.nms_eta);
  return eta < 1 && threshold > Real{0.5} ? threshold * eta : threshold;
}

}  // namespace torch_paddle::kernels
