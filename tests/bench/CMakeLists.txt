# One program for each system; `run` drives them. The target `bench` builds all that this machine can.
option(KEDGE_BENCH "Build the benchmark" ON)
if(NOT KEDGE_BENCH)
  return()
endif()

set(KEDGE_BENCH_PEERS "" CACHE PATH "A prefix that holds CUDASTF (include/cccl) and Taskflow (include/taskflow)")
set(samples "${PROJECT_SOURCE_DIR}/samples")
add_custom_target(bench)

# kedge rewrites a kernel from the PTX that its machine code came from, so embed that for each architecture.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-real$" "")
# A benchmark runs where it is built, or on the GPU that it is built for, so it needs no PTX for older ones.
list(REMOVE_ITEM CMAKE_CUDA_ARCHITECTURES 75-virtual)
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual)
endif()

function(add_bench name)
  add_executable(bench-${name} ${ARGN})
  target_include_directories(bench-${name} PRIVATE "${samples}" "${PROJECT_SOURCE_DIR}/include")
  add_dependencies(bench bench-${name})
endfunction()

function(use_cublas name)
  target_compile_definitions(bench-${name} PRIVATE HAVE_CUBLAS)
  target_link_libraries(bench-${name} PRIVATE CUDA::cublas CUDA::cusolver)
endfunction()

# Peers are slow to compile, so they stay out of the default build. Their warnings are not ours, but their headers
# cannot be SYSTEM ones: those would come after the toolkit's own CCCL.
function(add_peer name headers)
  add_bench(${name} EXCLUDE_FROM_ALL ${name}.cu)
  target_include_directories(bench-${name} PRIVATE "${headers}")
  set_property(TARGET bench-${name} PROPERTY COMPILE_OPTIONS -std=c++20 --expt-relaxed-constexpr --extended-lambda)
  set_property(TARGET bench-${name} PROPERTY EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_bench(planning planning.cpp "${samples}/cholesky/tiles.cpp")
target_link_libraries(bench-planning PRIVATE kedge::static)
add_test(NAME bench.planning COMMAND bench-planning "plan-cholesky-100k/*" "plan-fan-out-100k/*"
                                     "verify-check-mode-10k/*" "growth-transpose-*-2k/*")

add_bench(load load.cpp)
target_link_libraries(bench-load PRIVATE kedge::static)
add_test(NAME bench.load COMMAND bench-load "*-x1/*")

add_bench(declaring EXCLUDE_FROM_ALL declaring.cpp)
target_link_libraries(bench-declaring PRIVATE kedge::static)
set_property(TARGET bench-declaring PROPERTY EXPORT_COMPILE_COMMANDS OFF) # clang-tidy sees kedge.hpp in tests/cpp

if(KEDGE_HAVE_MPI)
  add_bench(mpi-load mpi_load.cpp)
  target_link_libraries(bench-mpi-load PRIVATE kedge::mpi)
  add_test(NAME bench.mpi_load COMMAND "${samples}/launch" 2 $<TARGET_FILE:bench-mpi-load> "*-x1/*")
  set_tests_properties(bench.mpi_load PROPERTIES ENVIRONMENT "${KEDGE_MPI_ENVIRONMENT}" TIMEOUT 600 PROCESSORS 2)
endif()

add_test(NAME bench.script COMMAND python3 -B -m unittest -v test_bench WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(bench.script PROPERTIES LABELS project)

if(NOT KEDGE_HAVE_CUDA OR NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cusolver)
  return()
endif()

add_bench(kedge kedge.cu "${samples}/cholesky/tiles.cpp")
use_cublas(kedge)
target_link_libraries(bench-kedge PRIVATE kedge::static)
# These tests judge the results, and never the times.
add_test(NAME bench.kedge COMMAND bench-kedge "stencil-16/*" "fft-16/kedge" "all-16/kedge-batched" "mixed-1/*"
                                  "host-only/*" "pageable-*/*" "sweep-halo/kedge" "requests/*" "bfs-road/*"
                                  "*/kedge-live")
set_tests_properties(bench.kedge PROPERTIES ENVIRONMENT KEDGE_BACKEND=cpu)

if(KEDGE_HAVE_MPI)
  add_bench(mpi mpi.cu)
  target_link_libraries(bench-mpi PRIVATE kedge::mpi)
  add_test(NAME bench.mpi COMMAND "${samples}/launch" 2 $<TARGET_FILE:bench-mpi> "*-8B/*" "*-1MiB/*")
  set_tests_properties(bench.mpi PROPERTIES ENVIRONMENT "KEDGE_BACKEND=cpu;${KEDGE_MPI_ENVIRONMENT}" TIMEOUT 600
                                            PROCESSORS 2)
endif()

add_bench(cuda EXCLUDE_FROM_ALL cuda.cu)
use_cublas(cuda)

if(KEDGE_BENCH_PEERS AND EXISTS "${KEDGE_BENCH_PEERS}/include/taskflow/taskflow.hpp")
  add_peer(taskflow "${KEDGE_BENCH_PEERS}/include")
endif()
if(KEDGE_BENCH_PEERS AND EXISTS "${KEDGE_BENCH_PEERS}/include/cccl/cuda/experimental/stf.cuh")
  add_peer(cudastf "${KEDGE_BENCH_PEERS}/include/cccl")
  use_cublas(cudastf)
  target_link_libraries(bench-cudastf PRIVATE CUDA::cuda_driver)
endif()
