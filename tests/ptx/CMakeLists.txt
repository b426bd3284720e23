add_executable(ptx_tool tool.c)
target_link_libraries(ptx_tool PRIVATE kedge_objects ${CMAKE_DL_LIBS})
