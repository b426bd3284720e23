execute_process(COMMAND mkoctfile -p OCTINCLUDEDIR OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${headers}/mex.h")
  message(STATUS "kedge: the sample mex needs Octave and its headers, and is left out")
  return()
endif()

kedge_kernel_sources(pass_on.cu)
add_library(mex MODULE kedge_relay.c pass_on.cu)
target_include_directories(mex SYSTEM PRIVATE "${headers}")
target_link_libraries(mex PRIVATE kedge::static)
set_target_properties(mex PROPERTIES PREFIX "" OUTPUT_NAME kedge_relay SUFFIX .mex
                                     LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
