pkg_check_modules(KEDGE_CODECS REQUIRED IMPORTED_TARGET stb zlib)

target_sources(edges PRIVATE folder.c image.c main.c pipeline.c report.c serial.c steps.c)
target_link_libraries(edges PRIVATE PkgConfig::KEDGE_CODECS)

add_executable(edges_draw draw.c)
target_link_libraries(edges_draw PRIVATE PkgConfig::KEDGE_CODECS)
set_target_properties(edges_draw PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
