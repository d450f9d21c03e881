// Runs a TorchScript model on the weights 1 to 10. Linking torch_paddle is all that it needs.
#include <ATen/ops/arange.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL.pt\n";
    return 2;
  }
  std::cout << torch::jit::load(argv[1]).forward({at::arange(1, 11, at::kFloat)}) << '\n';
}
