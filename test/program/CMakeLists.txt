hotshape_unit_tests(program hotshape-harness)
target_sources(program-tests PRIVATE "${PROJECT_SOURCE_DIR}/tools/hotshape/Bisect.cpp")
