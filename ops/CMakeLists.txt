file(GLOB sources CONFIGURE_DEPENDS *.cpp detail/*.cpp impl/*.cpp paddle_stream/*.cpp)
add_library(torch_paddle SHARED ${sources})
target_link_libraries(torch_paddle
  PUBLIC torch_paddle::torch
  PRIVATE cpu_kernels)
target_precompile_headers(torch_paddle PRIVATE
  <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)
# at::parallel_for is inline OpenMP. At run time this binds to the libgomp that torch has loaded.
target_compile_options(torch_paddle PRIVATE -fopenmp)
target_link_options(torch_paddle PRIVATE -fopenmp LINKER:--no-undefined)

if(TORCH_PADDLE_CUDA_MAJOR)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cpp)
  target_sources(torch_paddle PRIVATE ${cuda_sources})
  target_compile_definitions(torch_paddle PRIVATE TORCH_PADDLE_WITH_CUDA)
  target_link_libraries(torch_paddle PRIVATE cuda_kernels ${TORCH_CUDA_LIBRARY} ${C10_CUDA_LIBRARY})
endif()

install(TARGETS torch_paddle LIBRARY DESTINATION lib)
file(GLOB public_headers CONFIGURE_DEPENDS *.h)
install(FILES ${public_headers} DESTINATION include/torch_paddle)
configure_file(${PROJECT_SOURCE_DIR}/cmake/torch_paddleConfig.cmake.in torch_paddleConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(torch_paddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/torch_paddleConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/torch_paddleConfigVersion.cmake
  ${PROJECT_SOURCE_DIR}/cmake/torch.cmake
  DESTINATION lib/cmake/torch_paddle)

# The Python package compares this with the running torch before it loads the library.
file(WRITE ${PROJECT_BINARY_DIR}/build_info.json
  "{\"torch\": \"${TORCH_MINOR_VERSION}\", \"cuda\": \"${TORCH_PADDLE_CUDA_MAJOR}\"}\n")
install(FILES ${PROJECT_BINARY_DIR}/build_info.json DESTINATION lib)
