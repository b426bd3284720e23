# What the samples and tests need beyond the library: C++20 for designated initializers, and nvcc where there is one.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)

if(KEDGE_HAVE_CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # With no GPU to ask: machine code and PTX for Hopper, and PTX that the driver compiles for any other since Turing.
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90)
    enable_language(CUDA)
    if(CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
      # Without "-real" the PTX is kept too, which kedge_plan_prepare needs.
      string(REPLACE "-real" "" CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
    endif()
  else()
    enable_language(CUDA)
  endif()
  # CMAKE_CUDA_STANDARD takes 20 only from CMake 3.25.2.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
endif()

# kedge_kernel_sources(FILE...): where there is no nvcc, compiles the .cu files among these as C++, which leaves each
# KEDGE_DEFINE_KERNEL its CPU entry. Call it in the folder whose targets use them.
function(kedge_kernel_sources)
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  if(ARGN AND NOT KEDGE_HAVE_CUDA)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()
