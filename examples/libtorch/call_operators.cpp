// Samples from logits and from weights, ranks a matrix, and takes gradient steps through multi_dot.
#include <ATen/ops/arange.h>
#include <ATen/ops/eye.h>
#include <torch_paddle/torch_paddle.h>

#include <exception>
#include <iostream>

int main() try {
  const at::Tensor weights = at::arange(1, 11, at::kFloat);
  const at::Tensor token = torch_paddle::sample(
      weights.log(),
      {.temperature = 0.8, .top_k = 5, .top_p = 0.9, .key = torch_paddle::key(1, 2)});
  std::cout << "token: " << token.item() << '\n';
  const at::Tensor samples = torch_paddle::multinomial(weights, 6, true, torch_paddle::key(1, 2));
  std::cout << "samples: " << at::IntArrayRef(samples.const_data_ptr<int64_t>(), 6) << '\n';
  std::cout << "rank: " << torch_paddle::matrix_rank(weights.outer(weights)).item() << '\n';

  // Each step halves the vector, and so quarters the loss.
  at::Tensor vector = weights;
  for (int step = 0; step < 3; ++step) {
    vector = vector.detach().requires_grad_();
    const at::Tensor loss = torch_paddle::multi_dot({vector, at::eye(10), vector});
    loss.backward();
    vector = vector.sub(vector.grad(), 0.25);
    std::cout << "loss: " << loss.item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
