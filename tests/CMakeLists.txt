# Open MPI keeps memory to the end, in modules that are unloaded before a leak could be traced to them.
set(KEDGE_MPI_ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE}" LSAN_OPTIONS=detect_leaks=0)

# Each folder with a CMakeLists.txt registers its own tests with CTest.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
