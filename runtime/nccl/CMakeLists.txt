# kedge::nccl. Like kedge::mpi it is a component of its own, in no package, with a hidden copy of what it needs of base/.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(kedge_nccl SHARED ${sources} ../base/desc.c ../base/error.c ../base/signals.c ../base/thread.c)
add_library(kedge::nccl ALIAS kedge_nccl)
set_target_properties(kedge_nccl PROPERTIES OUTPUT_NAME kedge-nccl EXPORT_NAME nccl C_VISIBILITY_PRESET hidden
                                            INSTALL_RPATH "$ORIGIN")
set_shared_library_rules(kedge_nccl)
target_include_directories(kedge_nccl PRIVATE ..)
target_compile_definitions(kedge_nccl PRIVATE KEDGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(kedge_nccl PUBLIC kedge NCCL::NCCL PRIVATE PkgConfig::KEDGE_UV Threads::Threads)

cmake_path(GET KEDGE_NCCL_LIBRARY PARENT_PATH nccl_library_dir)
list(JOIN CUDAToolkit_INCLUDE_DIRS " -isystem " toolkit_includes)
configure_file(../package/kedge-nccl.pc.in kedge-nccl.pc @ONLY)
install(TARGETS kedge_nccl EXPORT kedge-nccl-targets COMPONENT nccl)
install(EXPORT kedge-nccl-targets NAMESPACE kedge:: DESTINATION "${cmake_dir}" COMPONENT nccl)
install(FILES ../package/find-nccl.cmake DESTINATION "${cmake_dir}" COMPONENT nccl)
install(FILES "${PROJECT_SOURCE_DIR}/include/kedge/nccl.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/kedge"
        COMPONENT nccl)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kedge-nccl.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT nccl)
