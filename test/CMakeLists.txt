find_package(GTest REQUIRED)

# One folder of GoogleTest units per room.
hotshape_add_subfolders()

add_test(NAME lit
         COMMAND "${HOTSHAPE_LLVM_ROOT}/bin/lit" -sv "${CMAKE_CURRENT_SOURCE_DIR}"
                 "--param=build=${PROJECT_BINARY_DIR}" "--param=llvm=${HOTSHAPE_LLVM_ROOT}")
