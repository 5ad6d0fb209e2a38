set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

# A build with no type is optimised and keeps its assertions.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
add_link_options(-fuse-ld=lld LINKER:--gc-sections LINKER:--as-needed)
if(HOTSHAPE_SANITIZER)
  add_compile_options(-fsanitize=${HOTSHAPE_SANITIZER} -gline-tables-only)
  add_link_options(-fsanitize=${HOTSHAPE_SANITIZER})
endif()

# Relative paths in the hash let checkouts in different folders share objects.
find_program(HOTSHAPE_CCACHE ccache)
if(HOTSHAPE_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      "${HOTSHAPE_CCACHE}")
endif()
