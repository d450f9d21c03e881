find_package(benchmark REQUIRED)

add_executable(operator_benchmark operator_benchmark.cpp)
target_link_libraries(operator_benchmark PRIVATE torch_paddle benchmark::benchmark)
