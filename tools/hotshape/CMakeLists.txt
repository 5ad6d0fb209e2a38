find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hotshape-tool ${sources})
set_target_properties(hotshape-tool PROPERTIES OUTPUT_NAME hotshape)
target_include_directories(hotshape-tool PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(hotshape-tool PRIVATE -O1)
target_link_libraries(hotshape-tool PRIVATE Hotshape::hotshape CLI11::CLI11
                      nlohmann_json::nlohmann_json)
