add_library(torch_paddle SHARED)
# Most of a file's time goes to torch's templates, so there are only two units, of equal cost.
set_target_properties(torch_paddle PROPERTIES
  UNITY_BUILD ${TORCH_PADDLE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
function(add_folders unit)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
    target_sources(torch_paddle PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()

add_folders(first ops/core ops/linalg ops/nn ops/paddle_stream)
add_folders(second ops/sampling ops/tensor ops/vision autograd)
target_include_directories(torch_paddle PUBLIC include)
target_link_libraries(torch_paddle
  PUBLIC torch_paddle::torch
  PRIVATE cpu_kernels)
# at::parallel_for is inline OpenMP. At run time this binds to the libgomp that torch has loaded.
target_compile_options(torch_paddle PRIVATE -fopenmp)
target_link_options(torch_paddle PRIVATE -fopenmp LINKER:--no-undefined)

if(TORCH_PADDLE_CUDA_MAJOR)
  add_folders(second ops/cuda)
  target_compile_definitions(torch_paddle PRIVATE TORCH_PADDLE_WITH_CUDA)
  target_link_libraries(torch_paddle PRIVATE cuda_kernels ${TORCH_CUDA_LIBRARY} ${C10_CUDA_LIBRARY})
endif()

install(TARGETS torch_paddle LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
configure_file(${PROJECT_SOURCE_DIR}/cmake/torch_paddleConfig.cmake.in torch_paddleConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(torch_paddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/torch_paddleConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/torch_paddleConfigVersion.cmake
  ${PROJECT_SOURCE_DIR}/cmake/torch.cmake
  DESTINATION lib/cmake/torch_paddle)

# The Python package compares this with the running torch before it loads the library. Only
# torch.__version__ tells a nightly from its release.
if(NOT TORCH_FULL_VERSION)
  set(TORCH_FULL_VERSION ${TORCH_MINOR_VERSION})
endif()
file(WRITE ${PROJECT_BINARY_DIR}/build_info.json
  "{\"torch\": \"${TORCH_FULL_VERSION}\", \"cuda\": \"${TORCH_PADDLE_CUDA_MAJOR}\"}\n")
install(FILES ${PROJECT_BINARY_DIR}/build_info.json DESTINATION lib)
