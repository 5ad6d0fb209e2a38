# A stand-in under the driver's own name. A test that links it finds it already loaded.
add_library(fake-cuda SHARED driver/FakeCuda.cpp)
target_include_directories(fake-cuda PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
set_target_properties(fake-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

hotshape_unit_tests(runtime hotshape-jit fake-cuda)
