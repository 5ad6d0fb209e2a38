add_executable(hotshape-opt Main.cpp)
target_link_libraries(hotshape-opt PRIVATE hotshape-passes)
