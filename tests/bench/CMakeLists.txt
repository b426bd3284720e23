set(samples "${PROJECT_SOURCE_DIR}/samples")
add_executable(bench-planning planning.cpp "${samples}/cholesky/tiles.cpp")
target_include_directories(bench-planning PRIVATE "${samples}")
target_link_libraries(bench-planning PRIVATE kedge::static)
