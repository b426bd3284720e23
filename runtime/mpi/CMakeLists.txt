# kedge::mpi. It is in no package, since it must be built for the MPI that it will run on.
file(GLOB sources CONFIGURE_DEPENDS *.c ../base/*.c)
add_component(mpi MPI::MPI_C ${sources})
# In C++, mpi.h would otherwise need a further library, for bindings that MPI 3 removed.
target_compile_definitions(kedge_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
