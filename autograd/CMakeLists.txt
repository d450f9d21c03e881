target_sources(torch_paddle PRIVATE multi_dot.cpp stack.cpp)
