add_library(sanitizers INTERFACE)
set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(sanitizers INTERFACE ${sanitize} -g1)
target_link_options(sanitizers INTERFACE ${sanitize})
# Checks that are calls halve the time to compile unrolled code, which outweighs their time to run.
set(checks_as_calls $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)

add_library(kernel_test_settings INTERFACE)
target_include_directories(kernel_test_settings INTERFACE cuda_shim)
target_compile_options(kernel_test_settings INTERFACE -O1)
target_compile_definitions(kernel_test_settings INTERFACE
  TORCH_PADDLE_ISA=kBaseline TORCH_PADDLE_VECTOR_BYTES=16)
target_link_libraries(kernel_test_settings INTERFACE sanitizers GTest::gtest_main)

# The tests are compiled once, and linked twice.
file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_library(kernel_tests OBJECT ${test_sources})
target_link_libraries(kernel_tests PUBLIC kernel_test_settings)
target_compile_options(kernel_tests PRIVATE ${checks_as_calls})
# Much of a file's time goes to GoogleTest's templates.
set_target_properties(kernel_tests PROPERTIES
  UNITY_BUILD ${TORCH_PADDLE_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)

# One program runs the objects that the library ships.
add_executable(shipped_kernel_test builds/shipped.cpp)
target_link_libraries(shipped_kernel_test PRIVATE kernel_tests cpu_kernels)

# The other runs the kernels under ASan and UBSan, with the CUDA ones as plain C++ on the shim.
set_source_files_properties(${TORCH_PADDLE_CUDA_KERNEL_SOURCES} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS -Wno-unknown-pragmas)
# The shim is not under test, and switches threads millions of times.
set_source_files_properties(cuda_shim/shim.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
file(GLOB shim_sources CONFIGURE_DEPENDS cuda_shim/*.cpp)
add_executable(sanitized_kernel_test
  builds/sanitized.cpp ${shim_sources} ${TORCH_PADDLE_CUDA_KERNEL_SOURCES})
target_link_libraries(sanitized_kernel_test PRIVATE kernel_tests)

add_library(sanitized_kernels OBJECT ${TORCH_PADDLE_PORTABLE_KERNEL_SOURCES})
set(sanitized_kernels sanitized_kernels)
foreach(isa IN LISTS TORCH_PADDLE_ISAS)
  # Portable 512-bit vectors stand in for AVX-512, which not every machine has.
  torch_paddle_add_isa_kernels(sanitized_kernels_${isa} ${isa} PORTABLE_512)
  list(APPEND sanitized_kernels sanitized_kernels_${isa})
endforeach()
foreach(target IN LISTS sanitized_kernels)
  target_link_libraries(${target} PRIVATE sanitizers)
  # These take far longer to compile than to run.
  target_compile_options(${target} PRIVATE ${checks_as_calls} -Og)
  target_compile_definitions(${target} PRIVATE TORCH_PADDLE_INLINE_TAG="${target}")
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(sanitized_kernel_test PRIVATE ${target})
endforeach()

set(discovery NO_PRETTY_TYPES DISCOVERY_TIMEOUT 60)
gtest_discover_tests(sanitized_kernel_test TEST_PREFIX sanitized. ${discovery})
# These test code in headers, which is the same in both programs.
gtest_discover_tests(shipped_kernel_test TEST_PREFIX shipped. ${discovery}
  TEST_FILTER -*Accuracy*:ArrivalSorter*:KeyTally*)
