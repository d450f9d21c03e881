# A project of its own. docs/deployment.md shows how to build it.
cmake_minimum_required(VERSION 3.25)
project(torch_paddle_example LANGUAGES CXX)

find_package(torch_paddle 0.1 REQUIRED)

foreach(program call_operators run_model)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE torch_paddle::torch_paddle)
endforeach()
