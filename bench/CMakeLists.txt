find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS service/*.cpp)
add_executable(service-bench ${sources})
target_link_libraries(service-bench PRIVATE hotshape-harness CLI11::CLI11)
target_compile_options(service-bench PRIVATE -O1)
# With lib/ beside bin/, the program runs on any machine that it is copied to.
set_target_properties(service-bench PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_executable(gemm-bench gemm/Main.cpp)
target_link_libraries(gemm-bench PRIVATE Hotshape::hotshape)
set_target_properties(gemm-bench PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
