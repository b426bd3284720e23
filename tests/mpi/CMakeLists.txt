# kedge::mpi under mpirun, on this one machine. Its objects are linked in, so that inject.c can wrap their calls.
if(NOT KEDGE_HAVE_MPI OR NOT MPIEXEC_EXECUTABLE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
set(wrapped MPI_Isend MPI_Irecv MPI_Type_commit MPI_Test kedge_task_cancelled uv_thread_create_ex malloc calloc realloc
            tsearch free)
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
add_library(mpi_tests OBJECT ${sources})
target_include_directories(mpi_tests PRIVATE ../suites "${PROJECT_SOURCE_DIR}/runtime")
target_link_libraries(mpi_tests PUBLIC kedge::kedge MPI::MPI_C PkgConfig::KEDGE_UV)
target_link_options(mpi_tests PUBLIC ${wrapped})
optimize_lightly(mpi_tests)

function(add_mpi_suite name support)
  add_executable(${name} $<TARGET_OBJECTS:kedge_mpi>)
  target_link_libraries(${name} PRIVATE mpi_tests ${support})
  set_property(TARGET ${name} PROPERTY CUDA_RUNTIME_LIBRARY Shared) # or its allocations would be wrapped too
endfunction()

# add_mpi_test(NAME RANKS PROGRAM [GLOB] ENVIRONMENT VARIABLE=VALUE...)
function(add_mpi_test name ranks program)
  cmake_parse_arguments(test "" "" ENVIRONMENT ${ARGN})
  add_test(NAME mpi.${name} COMMAND "${PROJECT_SOURCE_DIR}/samples/launch" ${ranks} $<TARGET_FILE:${program}>
                                    ${test_UNPARSED_ARGUMENTS})
  set_tests_properties(mpi.${name} PROPERTIES TIMEOUT 600 PROCESSORS 2
                       ENVIRONMENT "${KEDGE_MPI_ENVIRONMENT};KEDGE_VERIFY=1;${test_ENVIRONMENT}")
endfunction()

add_mpi_suite(mpi_suite support)
add_mpi_test(2_ranks 2 mpi_suite ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_DEVICES=0,1,2 KEDGE_SHUFFLE=1)
add_mpi_test(3_ranks 3 mpi_suite ENVIRONMENT KEDGE_BACKEND=cpu)
# Live graphs hand the same nodes to kedge::mpi as plans do, so another rank or transport would show nothing new.
add_mpi_test(4_ranks 4 mpi_suite "!(large/*|live/*)" ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_SHUFFLE=2)
add_mpi_test(tcp 2 mpi_suite "!(large/*|live/*)"
             ENVIRONMENT KEDGE_BACKEND=cpu OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo)
add_mpi_test(check_mode 2 mpi_suite "@(messages|allreduce|random)/*" ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_CHECK=1)
add_mpi_test(thread_level 2 mpi_suite thread_level)
add_mpi_test(finalize 2 mpi_suite finalize ENVIRONMENT KEDGE_BACKEND=cpu)
add_mpi_test(large 2 mpi_suite "large/*" ENVIRONMENT KEDGE_BACKEND=cpu)

if(TARGET cuda_double)
  add_mpi_suite(mpi_suite_double support_double)
  add_mpi_test(double 3 mpi_suite_double ENVIRONMENT KEDGE_BACKEND=cuda "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
endif()
