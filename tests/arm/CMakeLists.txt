# The CPU kernels and their tests, without torch. `make test-arm` builds this with toolchain.cmake.
cmake_minimum_required(VERSION 3.25)
project(torch_paddle_on_arm LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

set(BUILD_GMOCK OFF CACHE BOOL "")
add_subdirectory(${GOOGLETEST_SOURCE_DIR} googletest EXCLUDE_FROM_ALL SYSTEM)
target_compile_options(gtest PRIVATE -w)

include_directories(${root})
# These are the library's own options.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_subdirectory(${root}/kernels kernels)

add_library(backends OBJECT ../kernels/backends.cpp ../kernels/builds/shipped.cpp)
target_compile_definitions(backends PUBLIC TORCH_PADDLE_ISA=kBaseline TORCH_PADDLE_VECTOR_BYTES=16)
target_link_libraries(backends PUBLIC cpu_kernels GTest::gtest)

enable_testing()
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS ../kernels/*_test.cpp)
add_executable(kernel_test ${test_sources})
target_compile_options(kernel_test PRIVATE -O1)
target_link_libraries(kernel_test PRIVATE backends GTest::gtest_main)
gtest_discover_tests(kernel_test NO_PRETTY_TYPES DISCOVERY_TIMEOUT 60)

add_executable(draw_golden_samples draw_golden_samples.cpp)
target_link_libraries(draw_golden_samples PRIVATE backends)
add_test(NAME draw_golden_samples COMMAND draw_golden_samples samples)
add_test(NAME golden_samples COMMAND ${CMAKE_COMMAND} -DSAMPLES=samples
  -DGOLDEN=${root}/tests/sampling/golden_samples.json
  -P ${PROJECT_SOURCE_DIR}/check_golden_samples.cmake)
set_tests_properties(draw_golden_samples PROPERTIES FIXTURES_SETUP samples)
set_tests_properties(golden_samples PROPERTIES FIXTURES_REQUIRED samples)
