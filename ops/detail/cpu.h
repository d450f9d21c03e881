// What CPU kernels need from torch: its instruction set and its thread pool.
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/threads.h"

namespace torch_paddle::detail {

// ATen's choice, which the environment variable ATEN_CPU_CAPABILITY overrides.
kernels::cpu::Isa cpu_isa();

kernels::cpu::Threads cpu_threads();

}  // namespace torch_paddle::detail
