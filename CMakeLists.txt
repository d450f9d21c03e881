cmake_minimum_required(VERSION 3.25)
file(STRINGS torch_paddle/__init__.py version REGEX "^__version__ = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(torch_paddle VERSION ${version} LANGUAGES CXX)

option(TORCH_PADDLE_UNITY_BUILD "Compile many files as one unit" ON)
option(TORCH_PADDLE_BUILD_TESTS "Build the C++ tests (needs GoogleTest)" OFF)
option(TORCH_PADDLE_BUILD_BENCHMARKS "Build the C++ benchmarks (needs Google Benchmark)" OFF)
set(TORCH_PADDLE_CPU_KERNELS "" CACHE FILEPATH "Another CPU-only build's libcpu_kernels.a, to reuse")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/torch.cmake)
include(cmake/cuda.cmake)

include_directories(${PROJECT_SOURCE_DIR})
# A fused multiply-add rounds once instead of twice, so keyed samples would depend on the processor.
# The kernels fuse only where they say so, and then on every processor.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>")

if(TORCH_PADDLE_CPU_KERNELS)
  add_library(cpu_kernels STATIC IMPORTED)
  set_target_properties(cpu_kernels PROPERTIES IMPORTED_LOCATION ${TORCH_PADDLE_CPU_KERNELS})
else()
  add_subdirectory(kernels)
endif()
add_subdirectory(ops)

if(TORCH_PADDLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TORCH_PADDLE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
