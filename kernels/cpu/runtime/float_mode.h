#pragma once

#include <cstdint>

namespace torch_paddle::kernels::cpu {

// Gives this thread subnormals and rounding to nearest while it lives. Without it, a sample would
// depend on torch.set_flush_denormal, which reaches some threads and not others.
class IeeeMode {
 public:
  // Out of line, so that the compiler cannot move a kernel's loads and stores across them.
  IeeeMode();
  ~IeeeMode();
  IeeeMode(const IeeeMode&) = delete;
  IeeeMode& operator=(const IeeeMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace torch_paddle::kernels::cpu
