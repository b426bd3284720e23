# kedge::nccl on the doubles of NCCL and of the driver. The same program runs on a GPU with the real NCCL.
if(NOT KEDGE_HAVE_NCCL)
  return()
endif()

add_library(nccl_double SHARED double.c)
set_target_properties(nccl_double PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                                             LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/library")
target_include_directories(nccl_double SYSTEM PRIVATE "${KEDGE_NCCL_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(nccl_double PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(nccl_double PRIVATE cuda_double)

add_executable(nccl_suite failure.c ranks.c results.c sheet.c)
target_link_libraries(nccl_suite PRIVATE kedge::nccl Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(nccl_suite nccl_double)
optimize_lightly(nccl_suite nccl_double)

if(TARGET heat_nccl)
  set(heat "${PROJECT_SOURCE_DIR}/samples/heat")
  add_executable(heat_nccl_on_double heat_solver.cpp "${heat}/links_nccl.c")
  target_include_directories(heat_nccl_on_double PRIVATE "${heat}/..")
  target_link_libraries(heat_nccl_on_double PRIVATE heat_over_ranks kedge::nccl cuda_double)
endif()

# add_nccl_test(NAME RANKS GLOB [VARIABLE=VALUE...])
function(add_nccl_test name ranks glob)
  add_test(NAME nccl.${name} COMMAND nccl_suite ${ranks} ${glob})
  set(doubles "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:nccl_double>:$<TARGET_FILE_DIR:cuda_double>")
  set_tests_properties(nccl.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "KEDGE_VERIFY=1;${doubles};${ARGN}")
endfunction()

add_nccl_test(3_ranks 3 "*")
add_nccl_test(check_mode 2 "@(results|absence)" KEDGE_CHECK=1)
