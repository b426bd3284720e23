# Defines NCCL::NCCL if there is an NCCL under NCCL_ROOT, in the conda environment, in the toolkit or on the system.
# The toolkit must have been found, since nccl.h includes its headers.
if(NOT TARGET NCCL::NCCL)
  set(kedge_nccl_roots ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{CONDA_PREFIX} "${CUDAToolkit_BIN_DIR}/..")
  find_path(KEDGE_NCCL_INCLUDE_DIR nccl.h HINTS ${kedge_nccl_roots} PATH_SUFFIXES include)
  find_library(KEDGE_NCCL_LIBRARY nccl HINTS ${kedge_nccl_roots} PATH_SUFFIXES lib lib64)
  if(KEDGE_NCCL_INCLUDE_DIR AND KEDGE_NCCL_LIBRARY)
    add_library(NCCL::NCCL SHARED IMPORTED)
    set_target_properties(NCCL::NCCL PROPERTIES IMPORTED_LOCATION "${KEDGE_NCCL_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${KEDGE_NCCL_INCLUDE_DIR};${CUDAToolkit_INCLUDE_DIRS}")
  endif()
endif()
