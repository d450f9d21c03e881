#include "kernels/cpu/runtime/scratch.h"

#include <sys/mman.h>

namespace torch_paddle::kernels::cpu {

void prefer_huge_pages([[maybe_unused]] void* address, [[maybe_unused]] size_t bytes) {
  // Only Linux takes this advice.
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{1} << 21;
  // Smaller arrays are usually recycled by malloc, and so are already mapped.
  constexpr size_t kWorthwhile = 4 * kHugePage;
  if (bytes >= kWorthwhile && std::align(kHugePage, kHugePage, address, bytes) != nullptr) {
    madvise(address, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace torch_paddle::kernels::cpu
