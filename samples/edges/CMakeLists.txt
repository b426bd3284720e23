pkg_check_modules(KEDGE_CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libpng)

target_sources(edges PRIVATE decode_jpeg.c decode_png.c encode_png.c folder.c image.c main.c orientation.c pipeline.c
                             report.c serial.c steps.c)
target_link_libraries(edges PRIVATE PkgConfig::KEDGE_CODECS)

add_executable(edges_draw draw.c)
target_link_libraries(edges_draw PRIVATE PkgConfig::KEDGE_CODECS)
set_target_properties(edges_draw PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")
