# Tests of the Python package.
if(NOT TARGET kedge_python)
  return()
endif()

find_python("import numpy, sys; sys.exit(sys.version_info < (3, 11))"
            "The Python package's tests need NumPy: use tests/run, or configure with -DKEDGE_PYTHON=OFF")

# add_python_test(NAME MODULES MODULE... [ENVIRONMENT VARIABLE=VALUE...])
function(add_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "MODULES;ENVIRONMENT")
  list(TRANSFORM test_MODULES PREPEND test_)
  add_test(NAME python.${name} COMMAND ${python} -B -m unittest -v ${test_MODULES}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  list(APPEND test_ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/runtime/python" KEDGE_VERIFY=1)
  set_tests_properties(python.${name} PROPERTIES ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT 600)
endfunction()

add_python_test(cpu MODULES arrays runs async live exit manual ENVIRONMENT KEDGE_BACKEND=cpu)
if(NOT KEDGE_HAVE_CUDA)
  return()
endif()

add_library(python_gate MODULE gate.c)
target_include_directories(python_gate PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(python_gate PRIVATE cuda_double)
add_python_test(double MODULES arrays runs async live driver
                ENVIRONMENT KEDGE_BACKEND=cuda "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>"
                            "KEDGE_TEST_GATE=$<TARGET_FILE:python_gate>")

# Each of these is skipped without a GPU or its library.
foreach(library cupy numba torch triton)
  add_python_test(${library} MODULES ${library})
  set_tests_properties(python.${library} PROPERTIES SKIP_REGULAR_EXPRESSION "SkipTest: needs")
endforeach()
