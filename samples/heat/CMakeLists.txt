pkg_check_modules(KEDGE_PNG REQUIRED IMPORTED_TARGET libpng zlib)

target_sources(heat PRIVATE camera.c main.c plate.c)
target_link_libraries(heat PRIVATE PkgConfig::KEDGE_PNG m)
if(TARGET heat_ranks)
  target_sources(heat_ranks PRIVATE camera.c main.c plate_ranks.c)
  target_link_libraries(heat_ranks PRIVATE PkgConfig::KEDGE_PNG m)
endif()
