# Builds the vectorised kernels for one instruction set, as the object library `target`.
function(torch_paddle_add_isa_kernels target isa)
  set(kBaseline_bytes 16)
  set(kAvx2_bytes 32)
  set(kAvx2_flags -mavx2 -mfma -mf16c)
  set(kAvx512_bytes 64)
  set(kAvx512_flags
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprefer-vector-width=512
    # GCC 12 warns about its own AVX-512 header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> -Wno-uninitialized)
  if("PORTABLE_512" IN_LIST ARGN)
    set(kAvx512_flags -Wno-psabi)
  endif()

  add_library(${target} OBJECT ${TORCH_PADDLE_VECTOR_KERNEL_SOURCES})
  target_compile_definitions(${target} PRIVATE
    TORCH_PADDLE_ISA=${isa} TORCH_PADDLE_VECTOR_BYTES=${${isa}_bytes})
  # Neither math flag changes a result; they let loops with comparisons and roots vectorise.
  target_compile_options(${target} PRIVATE ${${isa}_flags} -fno-trapping-math -fno-math-errno)
  # GCC would put the chains that the source interleaves one after another again.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)
endfunction()

# The baseline is linked first. Of equal inline functions, such as the standard library's, the
# linker keeps the first, and only the baseline's run everywhere.
set(isas kBaseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas kAvx2 kAvx512)
endif()
set(TORCH_PADDLE_ISAS ${isas} PARENT_SCOPE)

# These are built once. Every other source is built for each instruction set.
file(GLOB portable_sources CONFIGURE_DEPENDS
  cpu/runtime/*.cpp cpu/tensor/unique/*.cpp cpu/linalg/chain_order.cpp
  cpu/sampling/random/paddle_stream.cpp cpu/sampling/logits/penalties.cpp)
file(GLOB_RECURSE TORCH_PADDLE_VECTOR_KERNEL_SOURCES CONFIGURE_DEPENDS cpu/*.cpp)
list(REMOVE_ITEM TORCH_PADDLE_VECTOR_KERNEL_SOURCES ${portable_sources})
set(TORCH_PADDLE_VECTOR_KERNEL_SOURCES ${TORCH_PADDLE_VECTOR_KERNEL_SOURCES} PARENT_SCOPE)
set(TORCH_PADDLE_PORTABLE_KERNEL_SOURCES ${portable_sources} PARENT_SCOPE)

add_library(cpu_kernels STATIC ${portable_sources})
foreach(isa IN LISTS isas)
  torch_paddle_add_isa_kernels(cpu_kernels_${isa} ${isa})
  target_sources(cpu_kernels PRIVATE $<TARGET_OBJECTS:cpu_kernels_${isa}>)
endforeach()

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
set(TORCH_PADDLE_CUDA_KERNEL_SOURCES ${cuda_sources} PARENT_SCOPE)

if(TORCH_PADDLE_CUDA_MAJOR)
  add_library(cuda_kernels STATIC ${cuda_sources})
  target_compile_options(cuda_kernels PRIVATE
    --fmad=false -Xcompiler=-ffp-contract=off -Xptxas=--warn-on-spills -lineinfo)
  target_link_libraries(cuda_kernels PUBLIC CUDA::cudart)
  # clang-tidy cannot read nvcc's flags; it sees these files as the tests build them for the host.
  set_target_properties(cuda_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
