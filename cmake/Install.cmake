# `cmake --install`, `find_package(Hotshape)`, and CPack's tarball and .deb. Every path in them is
# relative, so an installed tree may be moved.
include(CMakePackageConfigHelpers)

set_target_properties(hotshape-tool PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS hotshape EXPORT Hotshape LIBRARY DESTINATION lib)
install(TARGETS hotshape-tool RUNTIME DESTINATION bin)
install(DIRECTORY include/hotshape DESTINATION include)

install(EXPORT Hotshape FILE HotshapeConfig.cmake NAMESPACE Hotshape::
        DESTINATION lib/cmake/Hotshape)
write_basic_package_version_file(HotshapeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/HotshapeConfigVersion.cmake" DESTINATION lib/cmake/Hotshape)

if(SKBUILD)
  return()
endif()

# It holds a second copy of MLIR, and only those who work on passes need it.
install(TARGETS hotshape-opt RUNTIME DESTINATION bin COMPONENT opt EXCLUDE_FROM_ALL)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/hotshape)
install(DIRECTORY docs examples DESTINATION share/doc/hotshape USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME hotshape)
set(CPACK_PACKAGE_FILE_NAME "hotshape-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "JIT tensor compiler for dynamic shapes")
set(CPACK_PACKAGE_DESCRIPTION "Runs ONNX and MLIR programs at any shape on GPUs and CPUs.")
set(CPACK_PACKAGE_VENDOR "The Hotshape project")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
