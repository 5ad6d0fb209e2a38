file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(e2e-tests ${sources})
target_link_libraries(e2e-tests PRIVATE hotshape-harness GTest::gtest_main)
target_compile_options(e2e-tests PRIVATE -O0)
# With lib/ beside test/, the program runs on any machine that it is copied to.
set_target_properties(e2e-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin"
                      BUILD_RPATH_USE_ORIGIN ON)

set(shards 4)
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_test(NAME e2e-${shard} COMMAND e2e-tests --gtest_brief=1)
  set_tests_properties(e2e-${shard} PROPERTIES ENVIRONMENT
                       "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}")
endforeach()
