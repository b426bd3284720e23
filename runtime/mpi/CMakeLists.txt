# kedge::mpi. It is a component of its own, and in no package, since it must be built for the MPI that it will run on.
# It has a hidden copy of base/, since the core library exports only the public API.
file(GLOB sources CONFIGURE_DEPENDS *.c ../base/*.c)
add_library(kedge_mpi SHARED ${sources})
add_library(kedge::mpi ALIAS kedge_mpi)
set_target_properties(kedge_mpi PROPERTIES OUTPUT_NAME kedge-mpi EXPORT_NAME mpi C_VISIBILITY_PRESET hidden
                                           INSTALL_RPATH "$ORIGIN")
set_shared_library_rules(kedge_mpi)
target_include_directories(kedge_mpi PRIVATE ..)
target_compile_definitions(kedge_mpi PRIVATE KEDGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(kedge_mpi PUBLIC kedge MPI::MPI_C PRIVATE PkgConfig::KEDGE_UV Threads::Threads)
# In C++, mpi.h would otherwise need a further library, for bindings that MPI 3 removed.
target_compile_definitions(kedge_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

configure_file(../package/kedge-mpi.pc.in kedge-mpi.pc @ONLY)
install(TARGETS kedge_mpi EXPORT kedge-mpi-targets COMPONENT mpi)
install(EXPORT kedge-mpi-targets NAMESPACE kedge:: DESTINATION "${cmake_dir}" COMPONENT mpi)
install(FILES "${PROJECT_SOURCE_DIR}/include/kedge/mpi.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/kedge" COMPONENT mpi)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kedge-mpi.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT mpi)
