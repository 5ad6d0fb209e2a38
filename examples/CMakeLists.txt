# This folder is also a project of its own, against an installed Hotshape.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(HotshapeExamples LANGUAGES CXX)
  find_package(Hotshape REQUIRED)
endif()

function(add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Hotshape::hotshape)
endfunction()

add_example(example-device-buffers DeviceBuffers.cpp)
add_example(example-first-model FirstModel.cpp)
add_example(example-select-module SelectModule.cpp)
add_example(example-tune-gemm TuneGemm.cpp)
