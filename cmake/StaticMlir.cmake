# The target `hotshape-mlir`: MLIR, LLVM and lld as static archives, with a precompiled header.
#
# The packaged CMake targets all lead to the shared libLLVM, whose symbols the LLVM inside hiprtc
# would bind to. So the archives are named directly, and lld picks the members it needs.

set(HOTSHAPE_LLVM_ROOT "/usr/lib/llvm-22" CACHE PATH "Where LLVM and MLIR 22 are installed")
if(NOT EXISTS "${HOTSHAPE_LLVM_ROOT}/lib/libMLIRIR.a")
  message(FATAL_ERROR "MLIR 22 is not in ${HOTSHAPE_LLVM_ROOT}. "
                      "Run scripts/setup, or set HOTSHAPE_LLVM_ROOT.")
endif()

file(GLOB archives "${HOTSHAPE_LLVM_ROOT}/lib/libMLIR*.a" "${HOTSHAPE_LLVM_ROOT}/lib/libLLVM*.a"
     "${HOTSHAPE_LLVM_ROOT}/lib/libPolly*.a" "${HOTSHAPE_LLVM_ROOT}/lib/liblldELF.a"
     "${HOTSHAPE_LLVM_ROOT}/lib/liblldCommon.a")
list(FILTER archives EXCLUDE REGEX "CAPI|Test|Tblgen|TableGen|Exegesis|Lsp|FuzzerCLI")
list(JOIN archives "\n" archive_lines)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/mlir-archives.rsp" CONTENT "${archive_lines}\n")

find_package(Threads REQUIRED)
add_library(hotshape-mlir INTERFACE)
target_include_directories(hotshape-mlir SYSTEM INTERFACE "${HOTSHAPE_LLVM_ROOT}/include")
target_link_libraries(hotshape-mlir INTERFACE "-Wl,@${PROJECT_BINARY_DIR}/mlir-archives.rsp" z zstd
                      Threads::Threads ${CMAKE_DL_LIBS})

# Code that builds IR spends its time inside the archives, so -O1 loses little and builds faster.
set(mlir_flags -O1)
target_compile_options(hotshape-mlir INTERFACE ${mlir_flags})

# The precompiled header holds third-party headers only. It lives outside the build folder, under
# a name made of all that it depends on, so that every checkout shares it and ccache can hit.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS)
  set(header "${CMAKE_CURRENT_LIST_DIR}/MlirHeaders.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  if(HOTSHAPE_SANITIZER)
    list(APPEND mlir_flags -fsanitize=${HOTSHAPE_SANITIZER})
  endif()
  file(READ "${header}" header_text)
  file(TIMESTAMP "${HOTSHAPE_LLVM_ROOT}/lib/libMLIRIR.a" mlir_time UTC)
  string(SHA1 key "${header_text}${mlir_flags}${mlir_time}${CMAKE_CXX_COMPILER_VERSION}")
  set(cache_home "$ENV{XDG_CACHE_HOME}")
  if(NOT cache_home)
    set(cache_home "$ENV{HOME}/.cache")
  endif()
  set(folder "${cache_home}/hotshape-build/pch/${key}")
  # Clang refuses it once an upgrade has changed the size of any header in it.
  execute_process(
    COMMAND "${CMAKE_CXX_COMPILER}" -x c++ -std=c++20 -M -isystem "${HOTSHAPE_LLVM_ROOT}/include"
            "${header}"
    OUTPUT_VARIABLE rule COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "/[^ \n]+" inputs "${rule}")
  set(sizes "${key}")
  foreach(input IN LISTS inputs)
    if(EXISTS "${input}" AND NOT input STREQUAL header)
      file(SIZE "${input}" size)
      string(APPEND sizes " ${size}")
    endif()
  endforeach()
  string(SHA1 sum "${sizes}")
  set(stored_sum "")
  if(EXISTS "${folder}/mlir.pch.sum")
    file(READ "${folder}/mlir.pch.sum" stored_sum)
  endif()
  if(NOT stored_sum STREQUAL sum)
    message(STATUS "Precompiling MLIR's headers")
    file(WRITE "${folder}/mlir.h" "${header_text}")
    execute_process(
      COMMAND "${CMAKE_CXX_COMPILER}" -x c++-header -std=c++20 -fPIC ${mlir_flags}
              -fpch-instantiate-templates -Xclang -fno-pch-timestamp
              -isystem "${HOTSHAPE_LLVM_ROOT}/include" "${folder}/mlir.h" -o "${folder}/mlir.pch"
      COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE "${folder}/mlir.pch.sum" "${sum}")
  endif()
  target_compile_options(hotshape-mlir INTERFACE -fPIC "SHELL:-include-pch ${folder}/mlir.pch")
endif()

# hotshape_tablegen(TARGET FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...)
# Runs mlir-tblgen before TARGET compiles. Outputs are included by their path from the root.
function(hotshape_tablegen target source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${output}")
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(
      OUTPUT "${output}"
      COMMAND "${HOTSHAPE_LLVM_ROOT}/bin/mlir-tblgen" ${flags} -I "${PROJECT_SOURCE_DIR}"
              -I "${HOTSHAPE_LLVM_ROOT}/include" "${CMAKE_CURRENT_SOURCE_DIR}/${source}"
              --write-if-changed -o "${output}" -d "${output}.d"
      DEPENDS "${source}"
      DEPFILE "${output}.d")
    list(APPEND outputs "${output}")
  endwhile()
  string(MAKE_C_IDENTIFIER "${source}" name)
  add_custom_target(${target}-${name} DEPENDS ${outputs})
  add_dependencies(${target} ${target}-${name})
endfunction()
