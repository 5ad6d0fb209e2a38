# A stand-in under the driver's own name. A test that links it finds it already loaded.
add_library(fake-cuda SHARED driver/FakeCuda.cpp)
target_include_directories(fake-cuda PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
set_target_properties(fake-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

hotshape_unit_tests(runtime hotshape-jit fake-cuda)

# The same tests under each sanitizer. Only the code that threads share is built again, as one file,
# which takes seconds where a whole build with HOTSHAPE_SANITIZER takes many minutes.
if(NOT HOTSHAPE_SANITIZER)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/runtime/*.cpp"
       "${PROJECT_SOURCE_DIR}/jit/service/*.cpp")
  file(GLOB tests CONFIGURE_DEPENDS *.cpp)
  find_package(Eigen3 REQUIRED NO_MODULE)
  foreach(sanitizer address thread)
    set(program runtime-${sanitizer}-tests)
    add_executable(${program} ${sources} ${tests})
    target_include_directories(${program} SYSTEM PRIVATE "${HOTSHAPE_LLVM_ROOT}/include")
    target_compile_options(${program} PRIVATE -O0 -gline-tables-only -fsanitize=${sanitizer})
    target_link_options(${program} PRIVATE -fsanitize=${sanitizer})
    target_link_libraries(${program} PRIVATE $<LINK_ONLY:hotshape-jit> fake-cuda Eigen3::Eigen
                          GTest::gmock GTest::gtest_main)
    set_target_properties(${program} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                          RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
    add_test(NAME runtime-${sanitizer} COMMAND ${program} --gtest_brief=1)
  endforeach()
endif()
