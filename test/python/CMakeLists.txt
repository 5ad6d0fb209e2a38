if(NOT HOTSHAPE_BUILD_PYTHON)
  return()
endif()

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  string(REPLACE "test_" "python-" name ${name})
  add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -m pytest -q "${suite}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
                       "PYTHONPATH=set:${PROJECT_BINARY_DIR}/python;PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin")
endforeach()
