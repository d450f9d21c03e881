include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
  SYSTEM FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(GTest)
include(GoogleTest)

foreach(name cpp_api_test other_device_test)
  add_executable(${name} deployment/${name}.cpp)
  target_link_libraries(${name} PRIVATE torch_paddle GTest::gtest_main)
  # Optimising torch's templates would take longer than these run.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(kernels)
