# `cpack` in the build folder makes a tarball, and a .deb where Debian's tools are installed.
set(CPACK_GENERATOR TGZ)
find_program(KEDGE_SHLIBDEPS dpkg-shlibdeps)
if(KEDGE_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR}" kedge Unspecified /) # all but the components mpi and nccl
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "/build[^/]*/")
set(CPACK_VERBATIM_VARIABLES ON)

if(NOT CPACK_PACKAGE_CONTACT) # a .deb must name a maintainer
  set(CPACK_PACKAGE_CONTACT "kedge")
endif()
set(CPACK_PACKAGE_DESCRIPTION "The shared and static libraries, the headers, and files for CMake and pkg-config.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libuv1-dev, libzstd-dev, liblz4-dev") # for kedge.pc, kedge/uv.h and libkedge.a
include(CPack)
