find_package(Threads REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
hotshape_room(runtime hotshape-core Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(hotshape-runtime PRIVATE Eigen3::Eigen)
