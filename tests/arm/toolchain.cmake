# Compiles for 64-bit Arm Linux, and runs the programs in an emulator.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
# The emulator then needs none of Arm's shared libraries.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)

find_program(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
find_program(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
find_program(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
# An installed GoogleTest is the host's, so it is built from its sources.
find_path(GOOGLETEST_SOURCE_DIR googletest/src/gtest.cc PATHS /usr/src/googletest)
if(NOT (CMAKE_CXX_COMPILER AND CMAKE_CROSSCOMPILING_EMULATOR AND GOOGLETEST_SOURCE_DIR))
  message(FATAL_ERROR "The tests on Arm need a cross compiler, QEMU and GoogleTest's sources. "
    "On Debian or Ubuntu: apt-get install g++-aarch64-linux-gnu qemu-user googletest")
endif()
