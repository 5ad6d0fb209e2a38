hotshape_room(passes hotshape-dialects)
if(TARGET hotshape-reference)
  target_link_libraries(hotshape-passes PUBLIC hotshape-reference)
endif()

# Each phase declares its passes in its own Passes.td, and gets `register<Phase>Passes`.
file(GLOB declarations CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */Passes.td)
foreach(declaration IN LISTS declarations)
  cmake_path(GET declaration PARENT_PATH phase)
  string(SUBSTRING ${phase} 0 1 initial)
  string(SUBSTRING ${phase} 1 -1 rest)
  string(TOUPPER ${initial} initial)
  hotshape_tablegen(hotshape-passes ${declaration}
                    ${phase}/Passes.h.inc "-gen-pass-decls -name ${initial}${rest}")
endforeach()
