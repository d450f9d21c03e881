# Here the CUDA kernels are plain C++, built against the shim.
set_source_files_properties(${TORCH_PADDLE_CUDA_KERNEL_SOURCES} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS -Wno-unknown-pragmas)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)

function(add_kernel_test name)
  add_executable(${name} ${test_sources} ${TORCH_PADDLE_CUDA_KERNEL_SOURCES})
  target_include_directories(${name} PRIVATE cuda_shim)
  target_compile_definitions(${name} PRIVATE
    TORCH_PADDLE_ISA=kBaseline TORCH_PADDLE_VECTOR_BYTES=16)
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_library(sanitizers INTERFACE)
set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(sanitizers INTERFACE ${sanitize} -g1)
target_link_options(sanitizers INTERFACE ${sanitize})

# Portable 512-bit vectors stand in for AVX-512, which not every machine has.
set(sanitized_isas kBaseline kPortable512)
if(TARGET cpu_kernels_kAvx2)
  list(APPEND sanitized_isas kAvx2)
endif()
set(sanitized_kernels "")
foreach(isa IN LISTS sanitized_isas)
  torch_paddle_add_isa_kernels(sanitized_kernels_${isa} ${isa})
  target_compile_options(sanitized_kernels_${isa} PRIVATE -O1)
  target_link_libraries(sanitized_kernels_${isa} PRIVATE sanitizers)
  list(APPEND sanitized_kernels sanitized_kernels_${isa})
endforeach()

# One runs the objects that the library ships; the other runs everything under ASan and UBSan.
add_kernel_test(kernel_test cpu_kernels)
add_kernel_test(sanitized_kernel_test ${sanitized_kernels} sanitizers)
target_sources(sanitized_kernel_test PRIVATE ${TORCH_PADDLE_PORTABLE_KERNEL_SOURCES})
set_target_properties(sanitized_kernel_test ${sanitized_kernels} PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF)
