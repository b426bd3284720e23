# The test double of the driver. A program runs on it when LD_LIBRARY_PATH names $<TARGET_FILE_DIR:cuda_double>.
if(NOT KEDGE_HAVE_CUDA)
  return()
endif()

add_library(cuda_double SHARED builtins.c conditionals.c contexts.c copies.c decisions.c devices.c embedded.c engine.c
            entry.c events.c graphs.c indirect.c interpreter.c kernels.c memory.c objects.c output.c streams.c
            words.c work.c)
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver"
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(cuda_double INTERFACE . PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(cuda_double PRIVATE CUDA::toolkit PkgConfig::KEDGE_UV Threads::Threads m)
# It is never unloaded, since its counts and its threads' destructors outlast a runtime.
target_link_options(cuda_double PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete")

file(GLOB sources CONFIGURE_DEPENDS suite/*.c)
add_executable(cuda_double_suite ${sources})
target_include_directories(cuda_double_suite PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(cuda_double_suite PRIVATE cuda_double CUDA::toolkit criterion PkgConfig::KEDGE_UV)
optimize_lightly(cuda_double_suite)
add_test(NAME cuda_double COMMAND cuda_double_suite)
# Otherwise a real driver on the library path would be loaded instead.
set_tests_properties(cuda_double PROPERTIES
  ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_double>")
