# Finds torch under CMAKE_PREFIX_PATH and defines torch_paddle::torch.
#
# find_package(Torch) is not used: for a CUDA build of torch it demands a CUDA toolkit, which most
# people who install torch do not have. Nothing is cached, so a build folder follows its torch.
find_path(TORCH_INCLUDE_DIR torch/library.h NO_CACHE REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu NO_CACHE REQUIRED)
cmake_path(GET TORCH_CPU_LIBRARY PARENT_PATH TORCH_LIBRARY_DIR)
find_library(C10_LIBRARY c10 PATHS ${TORCH_LIBRARY_DIR} NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_library(TORCH_CUDA_LIBRARY torch_cuda PATHS ${TORCH_LIBRARY_DIR} NO_DEFAULT_PATH NO_CACHE)
find_library(C10_CUDA_LIBRARY c10_cuda PATHS ${TORCH_LIBRARY_DIR} NO_DEFAULT_PATH NO_CACHE)

add_library(torch_paddle::torch INTERFACE IMPORTED)
target_include_directories(torch_paddle::torch INTERFACE
  ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_link_libraries(torch_paddle::torch INTERFACE ${TORCH_CPU_LIBRARY} ${C10_LIBRARY})

file(READ ${TORCH_INCLUDE_DIR}/torch/headeronly/version.h version_header)
string(REGEX MATCH "VERSION_MAJOR ([0-9]+).*VERSION_MINOR ([0-9]+)" _ "${version_header}")
set(TORCH_MINOR_VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
if(TORCH_MINOR_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "torch_paddle needs torch 2.11 or later, but found ${TORCH_MINOR_VERSION}")
endif()
