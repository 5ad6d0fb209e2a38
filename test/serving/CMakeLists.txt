add_executable(serving-child child/Main.cpp)
target_link_libraries(serving-child PRIVATE hotshape-harness)
target_compile_options(serving-child PRIVATE -O0)

hotshape_unit_tests(serving hotshape-harness)
set_target_properties(serving-tests serving-child PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
add_dependencies(serving-tests serving-child)
