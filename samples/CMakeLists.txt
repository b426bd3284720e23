add_executable(first first.c)
target_link_libraries(first PRIVATE kedge::static)
