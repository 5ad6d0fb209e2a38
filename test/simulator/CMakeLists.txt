find_package(Boost CONFIG REQUIRED COMPONENTS context)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hotshape-simulator STATIC ${sources})
target_link_libraries(hotshape-simulator PUBLIC hotshape-jit PRIVATE Boost::context)
target_compile_options(hotshape-simulator PRIVATE -O2)

hotshape_add_subfolders()
