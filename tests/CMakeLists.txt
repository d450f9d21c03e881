include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
  SYSTEM FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(GTest)

add_executable(cpp_api_test cpp_api_test.cpp)
target_link_libraries(cpp_api_test PRIVATE torch_paddle GTest::gtest_main)
add_test(NAME cpp_api_test COMMAND cpp_api_test)

add_subdirectory(kernels)
