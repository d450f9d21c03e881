#include "kernels/cuda/sampling/multinomial/methods.h"
#include "kernels/cuda/sampling/multinomial/multinomial.h"

namespace torch_paddle::kernels::cuda {

void multinomial(const MultinomialArgs& args, const Context& context) {
  switch (choose_method(args.categories, args.samples, args.replacement)) {
    case Method::kIndependent:
      sample_independent(args, context);
      break;
    case Method::kSkipRepeats:
      sample_skipping_repeats(args, context);
      break;
    case Method::kRace:
      sample_by_race(args, context);
      break;
  }
}

}  // namespace torch_paddle::kernels::cuda
