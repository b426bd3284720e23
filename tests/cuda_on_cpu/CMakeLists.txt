# Ordinary kernels that a C++ compiler has built with <kedge/cuda_on_cpu.h>. They use the fixtures of tests/suites.

function(add_kernel_suite name)
  add_executable(${name} ${ARGN} results.c ../suites/runner.c)
  target_link_libraries(${name} PRIVATE support criterion)
endfunction()

add_kernel_suite(cuda_on_cpu_suite host_kernels.cpp host_only.c)
add_test(NAME cuda_on_cpu COMMAND cuda_on_cpu_suite --jobs 2)
set_tests_properties(cuda_on_cpu PROPERTIES ENVIRONMENT "KEDGE_BACKEND=cpu;KEDGE_VERIFY=1" TIMEOUT 600)

# On a GPU, this shows that the expected results are CUDA's own.
if(KEDGE_HAVE_CUDA)
  add_kernel_suite(cuda_on_cpu_suite_for_gpu EXCLUDE_FROM_ALL kernels.cu)
  set_property(TARGET cuda_on_cpu_suite_for_gpu PROPERTY EXPORT_COMPILE_COMMANDS OFF)
endif()

add_executable(cuda_on_cpu_costs EXCLUDE_FROM_ALL costs.cpp)
target_include_directories(cuda_on_cpu_costs PRIVATE "${PROJECT_SOURCE_DIR}/samples")
target_link_libraries(cuda_on_cpu_costs PRIVATE kedge::kedge)
