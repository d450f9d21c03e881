file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(torch_paddle PRIVATE ${sources})
