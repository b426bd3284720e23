# Tests of the project from outside: its samples, its installed files, and the rules that its sources keep.

# The first Python on the PATH need not be the one that the system's packages serve.
foreach(candidate python3 /usr/bin/python3)
  execute_process(COMMAND ${candidate} -c "import numpy, PIL" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(NOT failed)
    set(python ${candidate})
    break()
  endif()
endforeach()
if(NOT python)
  message(FATAL_ERROR "The tests need Python with NumPy and Pillow: use tests/run, or configure with -DKEDGE_TESTS=OFF")
endif()

# The label `project` marks tests of the build's products, which a sanitizer would change.
function(add_script_test name label)
  add_test(NAME ${label}.${name} COMMAND ${python} -B -m unittest -v test_${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set(environment "KEDGE_BUILD=${PROJECT_BINARY_DIR}" "CMAKE=${CMAKE_COMMAND}" "CC=${CMAKE_C_COMPILER}"
                  "CXX=${CMAKE_CXX_COMPILER}" "NVCC=${CMAKE_CUDA_COMPILER}" KEDGE_VERIFY=1 ${ARGN})
  if(KEDGE_HAVE_MPI)
    list(APPEND environment "MPICC=${MPI_C_COMPILER}" "MPIEXEC=${MPIEXEC_EXECUTABLE}")
  endif()
  set_tests_properties(${label}.${name} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}" TIMEOUT 600)
endfunction()

if(KEDGE_SAMPLES)
  add_script_test(programs samples)
  add_script_test(edges samples)
  add_script_test(spread samples)
  add_script_test(server samples)
  if(KEDGE_HAVE_MPI)
    add_script_test(ranks samples ${KEDGE_MPI_ENVIRONMENT})
  endif()

  add_executable(traced traced.c)
  target_link_libraries(traced PRIVATE kedge::kedge)
  add_library(nvtx_mock SHARED nvtx_mock.c)
  set_target_properties(nvtx_mock PROPERTIES OUTPUT_NAME nvtx3interop SOVERSION 1)
  add_script_test(trace samples)
endif()
if(KEDGE_SAMPLES AND NOT KEDGE_SANITIZE) # a host that was built without a sanitizer cannot load one
  add_script_test(python samples)
  if(TARGET mex)
    add_script_test(mex samples)
  endif()
  add_script_test(node samples)
  set_tests_properties(samples.node PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endif()
if(NOT KEDGE_SANITIZE)
  foreach(name header install layout manual scripts symbols)
    add_script_test(${name} project)
  endforeach()
endif()
