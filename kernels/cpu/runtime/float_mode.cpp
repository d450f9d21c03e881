#include "kernels/cpu/runtime/float_mode.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace torch_paddle::kernels::cpu {
namespace {

// <cfenv> would do, but its save and restore cost as much as a small kernel.
#ifdef __x86_64__
constexpr uint64_t kNonIeeeBits = 0xe040;  // MXCSR: flush to zero, rounding, denormals are zero

uint64_t read_mode() {
  return _mm_getcsr();
}

void write_mode(uint64_t mode) {
  _mm_setcsr(static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr uint64_t kNonIeeeBits = 0x1c80000;  // FPCR: flush to zero, rounding, FZ16

uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void write_mode(uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode));
}
#else
// torch.set_flush_denormal does nothing on other processors.
constexpr uint64_t kNonIeeeBits = 0;

uint64_t read_mode() {
  return 0;
}

void write_mode(uint64_t /*mode*/) {}
#endif

}  // namespace

IeeeMode::IeeeMode() : saved_(read_mode()) {
  if ((saved_ & kNonIeeeBits) != 0) {
    write_mode(saved_ & ~kNonIeeeBits);
  }
}

IeeeMode::~IeeeMode() {
  if ((saved_ & kNonIeeeBits) != 0) {
    write_mode(saved_);
  }
}

}  // namespace torch_paddle::kernels::cpu
