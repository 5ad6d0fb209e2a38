find_package(Threads REQUIRED)
hotshape_room(runtime hotshape-core Threads::Threads ${CMAKE_DL_LIBS})
