find_package(nlohmann_json REQUIRED)

add_executable(onnx-runner OnnxRunner.cpp)
target_link_libraries(onnx-runner PRIVATE Hotshape::hotshape nlohmann_json::nlohmann_json)
target_compile_options(onnx-runner PRIVATE -O0)
set_target_properties(onnx-runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                      "${PROJECT_BINARY_DIR}/test/bin" BUILD_RPATH_USE_ORIGIN ON)

hotshape_python_tests(import)
