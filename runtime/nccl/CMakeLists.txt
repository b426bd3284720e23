# kedge::nccl. Its pkg-config file takes these two variables.
cmake_path(GET KEDGE_NCCL_LIBRARY PARENT_PATH nccl_library_dir)
list(JOIN CUDAToolkit_INCLUDE_DIRS " -isystem " toolkit_includes)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_component(nccl NCCL::NCCL ${sources} ../base/desc.c ../base/error.c ../base/signals.c ../base/thread.c)
install(FILES ../package/find-nccl.cmake DESTINATION "${cmake_dir}" COMPONENT nccl)
