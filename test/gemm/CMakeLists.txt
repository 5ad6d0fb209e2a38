hotshape_unit_tests(gemm hotshape-harness)
set_target_properties(gemm-tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME gemm-simulated COMMAND gemm-tests --gtest_brief=1 --gtest_filter=Product*)
set_tests_properties(gemm-simulated PROPERTIES ENVIRONMENT
  "ROCM_PATH=${PROJECT_BINARY_DIR}/test/simulated-rocm;HOTSHAPE_SIMULATOR_CHIP=gfx942;HOTSHAPE_TEST_TARGETS=hip")
