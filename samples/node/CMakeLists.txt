# The headers must be those of the Node that will run, since the addon calls its libuv.
execute_process(COMMAND node -p "path.join(process.execPath, '../../include/node')" OUTPUT_VARIABLE headers
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${headers}/node_api.h")
  message(STATUS "kedge: the sample node needs Node and its headers, and is left out")
  return()
endif()

kedge_kernel_sources(kernel.cu)
add_library(node MODULE addon.c kernel.cu)
target_include_directories(node PRIVATE ..)
target_include_directories(node SYSTEM PRIVATE "${headers}")
target_link_libraries(node PRIVATE kedge::static)
set_target_properties(node PROPERTIES PREFIX "" OUTPUT_NAME roots SUFFIX .node
                                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
