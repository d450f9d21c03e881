#include "ops/core/other_devices.h"

#include <span>
#include <string>
#include <utility>

#include "ops/core/random.h"
#include "ops/core/registration.h"

namespace torch_paddle::detail {

at::Tensor to_cpu(const char* op, const at::Tensor& x) {
#ifdef TORCH_PADDLE_WITH_CUDA
  const char* for_cuda = "";
#else
  const char* for_cuda =
      ". This library is CPU-only. To build it for CUDA, with nvcc on the path, run this in "
      "torch_paddle's source folder:\n"
      "    pip install \"setuptools>=77\" cmake ninja\n"
      "    pip install --force-reinstall --no-deps --no-build-isolation .";
#endif
  TORCH_WARN_ONCE("torch_paddle has no kernel for ", op, " on ", x.device().type(),
                  ", so the data makes a round trip through the CPU",
                  x.device().is_cuda() ? for_cuda : "");
  return x.detach().cpu();
}

namespace {

// The CPU kernel cannot use the device's generator, but can use a key that is drawn from it.
void settle_key(const char* op, const at::Tensor& x, c10::IValue& key,
                const std::optional<at::Generator>& generator) {
  refuse_paddle_generator(op, generator);
  check_source(op, x, key.toOptional<at::Tensor>(), generator);
  if (key.isNone() || !key.toTensor().defined()) {
    key = x.new_empty({2}, at::kLong).random_(generator);
  }
}

}  // namespace

void run_via_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string name = public_name(op);
  // Sparse and quantized tensors get here too.
  check_all_readable(op, stack);
  const auto arguments = stack->end() - std::ssize(schema.arguments());
  const at::Tensor x = arguments[0].toTensor();
  if (const auto key = schema.argumentIndexWithName("key")) {
    std::optional<at::Generator> generator;
    if (const auto position = schema.argumentIndexWithName("generator")) {
      generator = std::exchange(arguments[*position], {}).toOptional<at::Generator>();
    }
    settle_key(name.c_str(), x, arguments[*key], generator);
  }
  arguments[0] = to_cpu(name.c_str(), x);
  for (auto argument = arguments + 1; argument != stack->end(); ++argument) {
    if (argument->isTensor() && argument->toTensor().defined()) {
      *argument = argument->toTensor().cpu();
    }
  }
  op.callBoxed(stack);
  const auto move_back = [&](const at::Tensor& result) { return result.to(x.device()); };
  for (c10::IValue& result : std::span(*stack).last(schema.returns().size())) {
    if (result.isTensor()) {
      result = move_back(result.toTensor());
    } else {
      result = c10::fmap(result.toTensorVector(), move_back);
    }
  }
}

}  // namespace torch_paddle::detail
