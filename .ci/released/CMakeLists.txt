# Builds the release's samples against the release, and runs them on today's libraries. The samples check themselves.
#   RELEASED_SOURCE   the release's source tree; CMAKE_PREFIX_PATH is where it is installed
#   TODAYS_LIBRARIES  the folder of today's libraries
#   DOUBLE            today's test double of the driver, if there is one
cmake_minimum_required(VERSION 3.22)
project(released_samples C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_SKIP_RPATH ON) # so that a sample cannot find the released libraries when it runs
find_package(kedge REQUIRED COMPONENTS mpi)
enable_testing()
set(samples "${RELEASED_SOURCE}/samples")

# add_run(NAME BACKEND COMMAND...)
function(add_run name backend)
  cmake_path(GET DOUBLE PARENT_PATH driver)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(environment KEDGE_BACKEND=${backend} KEDGE_DEVICES=0,0,0 KEDGE_VERIFY=1
                  "LD_LIBRARY_PATH=${TODAYS_LIBRARIES}:${driver}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
endfunction()

# add_program(NAME SOURCE...): a .cu file is compiled as C++, which leaves each kernel its CPU entry.
function(add_program name)
  list(TRANSFORM ARGN PREPEND "${samples}/")
  add_executable(${name} ${ARGN})
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_include_directories(${name} PRIVATE "${samples}")
  target_link_libraries(${name} PRIVATE kedge::kedge)
endfunction()

foreach(source first.c ordering.cu matrix_add.cu devices.cu relay.cu)
  cmake_path(GET source STEM name)
  add_program(${name} ${source})
  add_run(${name} cpu ${name})
  if(DOUBLE)
    add_program(${name}_double ${source})
    target_compile_options(${name}_double PRIVATE -include "${CMAKE_CURRENT_SOURCE_DIR}/on_double.h")
    target_link_libraries(${name}_double PRIVATE "${DOUBLE}")
    add_run(${name}.double cuda ${name}_double)
  endif()
endforeach()

add_program(column_sums column_sums.cu)
add_run(column_sums cpu column_sums)
add_program(cholesky cholesky/main.cpp cholesky/tiles.cpp)
add_run(cholesky cpu cholesky 256 64)
add_program(ranks ranks.cu)
target_link_libraries(ranks PRIVATE kedge::mpi)
add_run(ranks cpu "${samples}/launch" 3 "$<TARGET_FILE:ranks>")
add_run(python cpu python3 -B "${samples}/python/main.py")
