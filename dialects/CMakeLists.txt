hotshape_room(dialects hotshape-core hotshape-mlir)
hotshape_add_subfolders()

add_custom_target(dialect-reference COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/write_reference.py"
                                            "${HOTSHAPE_LLVM_ROOT}")
