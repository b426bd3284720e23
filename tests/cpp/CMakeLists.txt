# Tests of <kedge.hpp>. tests/project/test_cpp.py has what it must refuse to compile, and the manual's examples.
option(KEDGE_CPP_SUITE "Build the suite of kedge.hpp" ON)
if(NOT KEDGE_CPP_SUITE)
  return()
endif()

# Optimizing the suite would take far longer than running it.
add_executable(cpp_suite suite.cpp)
target_link_libraries(cpp_suite PRIVATE kedge::kedge ${CMAKE_DL_LIBS})
target_compile_options(cpp_suite PRIVATE -O0)
# So each of the two standards has a compiler. Both compilers take designated initializers in C++17, as an extension.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set_property(TARGET cpp_suite PROPERTY CXX_STANDARD 17)
  target_compile_options(cpp_suite PRIVATE -Wno-c++20-designator)
endif()

function(add_cpp_test name)
  add_test(NAME cpp.${name} COMMAND cpp_suite)
  set_tests_properties(cpp.${name} PROPERTIES ENVIRONMENT "KEDGE_VERIFY=1;${ARGN}" TIMEOUT 120)
endfunction()
add_cpp_test(cpu KEDGE_BACKEND=cpu)

if(KEDGE_HAVE_CUDA)
  target_compile_definitions(cpp_suite PRIVATE KEDGE_TEST_DOUBLE)
  target_link_libraries(cpp_suite PRIVATE cuda_double)
  add_cpp_test(double KEDGE_BACKEND=cuda KEDGE_DEVICES=0 "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")

  # This one needs a GPU, and Thrust is slow to compile.
  file(CONFIGURE OUTPUT suite_for_gpu.cu CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/suite.cpp\"\n")
  add_executable(cpp_suite_for_gpu EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/suite_for_gpu.cu")
  target_link_libraries(cpp_suite_for_gpu PRIVATE kedge::kedge ${CMAKE_DL_LIBS})
endif()
