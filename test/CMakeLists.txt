find_package(GTest REQUIRED)

# One folder of GoogleTest units per room.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt" "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

add_test(NAME lit
         COMMAND "${HOTSHAPE_LLVM_ROOT}/bin/lit" -sv "${CMAKE_CURRENT_SOURCE_DIR}"
                 "--param=build=${PROJECT_BINARY_DIR}" "--param=llvm=${HOTSHAPE_LLVM_ROOT}")
