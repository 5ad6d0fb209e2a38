# hotshape_room(NAME [LIBRARY...]): the static library `hotshape-NAME`, from the sources below the
# current folder.
function(hotshape_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(hotshape-${name} STATIC ${sources})
  target_include_directories(hotshape-${name} PUBLIC "${PROJECT_SOURCE_DIR}"
                             "${PROJECT_SOURCE_DIR}/include")
  # Generated code is not ours to lint.
  target_include_directories(hotshape-${name} SYSTEM PUBLIC "${PROJECT_BINARY_DIR}")
  target_link_libraries(hotshape-${name} PUBLIC ${ARGN})
endfunction()

# hotshape_unit_tests(NAME LIBRARY...): the GoogleTest program `NAME-tests`, from the sources in
# the current folder.
function(hotshape_unit_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}-tests ${sources})
  target_link_libraries(${name}-tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_include_directories(${name}-tests PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${name}-tests PRIVATE -O0)
  set_target_properties(${name}-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                        "${PROJECT_BINARY_DIR}/test/bin")
  add_test(NAME ${name} COMMAND ${name}-tests --gtest_brief=1)
endfunction()

# hotshape_add_subfolders(): adds every folder below the current one that has a CMakeLists.txt.
macro(hotshape_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  list(TRANSFORM lists REPLACE "/CMakeLists.txt" "" OUTPUT_VARIABLE subfolders)
  foreach(subfolder IN LISTS subfolders)
    add_subdirectory(${subfolder})
  endforeach()
endmacro()

# hotshape_python_tests(NAME): the test `NAME-python`, which runs pytest on the current folder. It
# takes the Python that scripts/setup installs, or else the first in PATH.
function(hotshape_python_tests name)
  find_program(HOTSHAPE_PYTHON python3 HINTS "$ENV{XDG_CACHE_HOME}/hotshape-build/venv/bin"
               "$ENV{HOME}/.cache/hotshape-build/venv/bin" NO_CACHE)
  add_test(NAME ${name}-python
           COMMAND "${HOTSHAPE_PYTHON}" -B -m pytest -q "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name}-python PROPERTIES ENVIRONMENT
                       "HOTSHAPE_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()
