target_sources(server PRIVATE camera.c connection.c main.c)
target_link_libraries(server PRIVATE PkgConfig::KEDGE_UV)
