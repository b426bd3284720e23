set(left_out "${CMAKE_CURRENT_BINARY_DIR}/left-out.txt") # for samples/run
file(WRITE "${left_out}" "")
set(twins "${CMAKE_CURRENT_BINARY_DIR}/twins.txt") # the same
file(WRITE "${twins}" "")

function(add_sample_program name uses_mpi)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE $<IF:$<BOOL:${uses_mpi}>,kedge::mpi,kedge::static>)
endfunction()

# add_sample(NAME SUMMARY [PLAIN] [MPI [NCCL]|HOSTED] SOURCE...), on one line, since samples/run lists these.
# A sample links the static library, so it runs wherever it is copied.
# PLAIN: its one source has plain __global__ functions. nvcc gives those no CPU entry, so where nvcc builds the sample,
# the C++ compiler also builds it as NAME_on_cpu.
# MPI: it links kedge::mpi instead, and is left out where that is.
# NCCL: it is also left out where kedge::nccl is.
# HOSTED: another program loads it, so it has no sources here, and its own folder makes the target.
function(add_sample name summary)
  cmake_parse_arguments(PARSE_ARGV 2 sample "PLAIN;MPI;NCCL;HOSTED" "" "")
  if(sample_HOSTED)
    add_subdirectory(${name} ${name}.dir)
    return()
  endif()
  foreach(library MPI NCCL)
    if(sample_${library} AND NOT KEDGE_HAVE_${library})
      set(lack "${name} needs ${library}, and this build has none")
      message(STATUS "kedge: the sample ${lack}")
      file(APPEND "${left_out}" "${lack}.\n")
      return()
    endif()
  endforeach()
  kedge_kernel_sources(${sample_UNPARSED_ARGUMENTS})
  add_sample_program(${name} ${sample_MPI} ${sample_UNPARSED_ARGUMENTS})
  if(sample_PLAIN AND KEDGE_HAVE_CUDA)
    file(CONFIGURE OUTPUT ${name}_on_cpu.cpp CONTENT "#include \"${sample_UNPARSED_ARGUMENTS}\"\n")
    add_sample_program(${name}_on_cpu ${sample_MPI} "${CMAKE_CURRENT_BINARY_DIR}/${name}_on_cpu.cpp")
    file(APPEND "${twins}" "${name}\n")
  endif()
endfunction()

add_sample(first "the README's program" first.c)
add_sample(first_cpp "the same in C++, with a plain __global__ function" PLAIN first.cpp)
add_sample(live "kernels that start as they are added, and CPU work beside them" live.cu)
add_sample(ordering "what overlaps, and what is ordered" ordering.cu)
add_sample(vector_add "an unmodified __global__ function, timed" PLAIN vector_add.cu)
add_sample(matrix_add "matrices with gaps between their rows" matrix_add.cu)
add_sample(devices "lists the devices, and runs on one: devices [INDEX]" devices.cu)
add_sample(edges "edge maps of a folder's JPEG and PNG images: edges [--serial] IN_DIR OUT_DIR" edges/kernels.cu)
add_sample(relay "three devices pass their values on" relay.cu)
add_sample(column_sums "40 nodes add into the same sums; racing blocks are caught; one cuBLAS node" column_sums.cu)
add_sample(heat "a solver sharded over all devices, with PNG snapshots: heat [--size N] [OUT_DIR]" heat/solver.cu)
add_sample(ranks "MPI ranks pass their values on: ranks [--ranks N]" MPI ranks.cu)
add_sample(heat_ranks "heat over MPI ranks; also as: heat --ranks N" MPI heat/solver.cu heat/links_mpi.c)
add_sample(heat_nccl "heat over NCCL; also as: heat --ranks N --nccl" MPI NCCL heat/solver.cu heat/links_nccl.c)
add_sample(cholesky "tiled, from cuBLAS and cuSOLVER nodes: cholesky [N [TILE]]" cholesky/main.cpp cholesky/tiles.cpp)
add_sample(large "smooths a volume eight times the memory limit, slab by slab: large [SIDE]" PLAIN large.cu)
add_sample(solve "conjugate gradients until converged, in one run" PLAIN solve.cu)
add_sample(search "a breadth-first search whose frontier is the next grid" PLAIN search.cu)
add_sample(decode "a small transformer, with one plan for all positions" PLAIN decode.cu)
add_sample(weather "a flow solver: weather [SIDE [STEPS [EVERY]]]" PLAIN weather/main.cu)
add_sample(weather_ranks "weather over MPI ranks; also as: weather --ranks N" PLAIN MPI weather/main.cu)
add_sample(server "finds motion in frames from a socket, on a libuv loop: server [--listen [PORT]]" server/motion.cu)
add_sample(selftest "checks copies and order on all devices, and times scaling: selftest [--short]" selftest/checks.cu heat/solver.cu)
add_sample(mex "an Octave function that keeps its plan between calls" HOSTED)
add_sample(python "the Python package with asyncio; tensors.py, beside it, is for PyTorch" HOSTED)
add_sample(node "a run as a Promise, on Node's own loop" HOSTED)

# A C or C++ compiler would give their kernels a CPU entry alone.
if(KEDGE_HAVE_CUDA)
  set_source_files_properties(first.c first.cpp PROPERTIES LANGUAGE CUDA)
  set_source_files_properties(column_sums.cu PROPERTIES COMPILE_OPTIONS -lineinfo) # so that a finding has its line
endif()

# kedge.hpp needs only C++17. It is slow to compile, and the tests themselves build this sample for the CPU backend and
# lint the header. So beside the tests, only nvcc builds the sample by default.
set_target_properties(first_cpp PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
if(KEDGE_HAVE_CUDA)
  get_property(options TARGET first_cpp PROPERTY COMPILE_OPTIONS)
  string(REPLACE c++20 c++17 options "${options}")
  set_property(TARGET first_cpp PROPERTY COMPILE_OPTIONS "${options}")
  set_target_properties(first_cpp_on_cpu PROPERTIES CXX_STANDARD 17 EXCLUDE_FROM_ALL ${KEDGE_TESTS})
endif()
if(KEDGE_TESTS AND (KEDGE_SANITIZE OR NOT KEDGE_HAVE_CUDA))
  set_property(TARGET first_cpp PROPERTY EXCLUDE_FROM_ALL ON)
endif()

# Without these libraries, the library calls of these samples run on the CPU backend alone.
if(KEDGE_HAVE_CUDA AND TARGET CUDA::cublas AND TARGET CUDA::cusolver)
  set_property(TARGET column_sums cholesky selftest APPEND PROPERTY COMPILE_DEFINITIONS HAVE_CUBLAS)
  target_link_libraries(column_sums PRIVATE CUDA::cublas)
  target_link_libraries(cholesky PRIVATE CUDA::cublas CUDA::cusolver CUDA::cudart_static)
  target_link_libraries(selftest PRIVATE CUDA::cublas CUDA::cusolver CUDA::cudart_static)
endif()

add_subdirectory(edges edges.dir) # the program takes the plain name
add_subdirectory(heat heat.dir)
target_sources(selftest PRIVATE selftest/main.cpp selftest/scaling.cpp cholesky/tiles.cpp)
add_subdirectory(server server.dir)
add_subdirectory(weather weather.dir)
