# Open MPI keeps memory to the end, in modules that are unloaded before a leak could be traced to them.
set(KEDGE_MPI_ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE}" LSAN_OPTIONS=detect_leaks=0)
# The target `criterion` is the test framework. Each test is a process, and with the shared library most of a short one's
# time goes into loading and starting libgit2. So the archive is linked where there is one; see without_libgit2.c.
pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
find_library(KEDGE_CRITERION_ARCHIVE libcriterion.a HINTS ${CRITERION_LIBRARY_DIRS})
find_library(KEDGE_NANOPB_ARCHIVE libprotobuf-nanopb.a HINTS ${CRITERION_LIBRARY_DIRS})
add_library(criterion INTERFACE)
if(KEDGE_CRITERION_ARCHIVE AND KEDGE_NANOPB_ARCHIVE AND CRITERION_VERSION VERSION_EQUAL 2.4.1)
  pkg_check_modules(CRITERION_NEEDS REQUIRED IMPORTED_TARGET boxfort libffi nanomsg)
  add_library(without_libgit2 STATIC without_libgit2.c)
  target_include_directories(criterion SYSTEM INTERFACE ${CRITERION_INCLUDE_DIRS})
  target_link_libraries(criterion INTERFACE "${KEDGE_CRITERION_ARCHIVE}" without_libgit2 PkgConfig::CRITERION_NEEDS
                                            "${KEDGE_NANOPB_ARCHIVE}" Threads::Threads m)
else()
  target_link_libraries(criterion INTERFACE PkgConfig::CRITERION)
endif()

# optimize_lightly(TARGET...): for tests that spend their time in the library, where more would cost more than it saves.
function(optimize_lightly)
  set_property(TARGET ${ARGN} APPEND PROPERTY COMPILE_OPTIONS "$<$<COMPILE_LANG_AND_ID:C,GNU>:-Og>"
                                                              "$<$<COMPILE_LANG_AND_ID:C,Clang>:-O0>")
endfunction()

# find_python(CODE COMPLAINT): sets `python` to an interpreter that can run CODE, or stops with COMPLAINT.
# The first Python on the PATH need not be the one that the system's packages serve.
function(find_python code complaint)
  foreach(candidate python3 /usr/bin/python3)
    execute_process(COMMAND ${candidate} -c "${code}" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      set(python ${candidate} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "${complaint}")
endfunction()

# Each folder with a CMakeLists.txt registers its own tests with CTest.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
