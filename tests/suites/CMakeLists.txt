# Criterion suites, through the public API alone. One program serves every backend: the environment chooses.

file(GLOB support CONFIGURE_DEPENDS support/*.c)
file(GLOB sources CONFIGURE_DEPENDS promises/*.c features/*.c)

# A file of tests is compiled once for both programs, unless it names KEDGE_TEST_DOUBLE.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(STRINGS "${source}" mentions REGEX KEDGE_TEST_DOUBLE)
  if(mentions)
    list(APPEND sources_for_each "${source}")
  endif()
endforeach()
list(REMOVE_ITEM sources ${sources_for_each})
add_library(suites_common OBJECT runner.c ${sources})
target_include_directories(suites_common PRIVATE .)
target_link_libraries(suites_common PRIVATE kedge::kedge PkgConfig::KEDGE_UV criterion)
optimize_lightly(suites_common)

# add_support(NAME KERNEL_SOURCE): the fixtures and kernels, which tests/mpi uses too.
function(add_support name kernels)
  add_library(${name} OBJECT ${support} ${kernels})
  target_include_directories(${name} PUBLIC .)
  target_link_libraries(${name} PUBLIC kedge::kedge PkgConfig::KEDGE_UV m)
endfunction()

function(add_suites_program name support)
  add_executable(${name} ${sources_for_each} ${ARGN})
  target_link_libraries(${name} PRIVATE suites_common ${support} criterion)
  optimize_lightly(${name})
endfunction()

# add_suites_test(NAME PROGRAM [FILTER GLOB] ENVIRONMENT VARIABLE=VALUE...)
# Tests mostly wait at gates, so more of them run at once than there may be cores.
function(add_suites_test name program)
  cmake_parse_arguments(test "" FILTER ENVIRONMENT ${ARGN})
  if(test_FILTER)
    set(filter --filter "${test_FILTER}")
  endif()
  add_test(NAME suites.${name} COMMAND ${program} --jobs 4 ${filter})
  set_tests_properties(suites.${name} PROPERTIES ENVIRONMENT "KEDGE_VERIFY=1;${test_ENVIRONMENT}" TIMEOUT 600)
endfunction()

if(KEDGE_HAVE_CUDA)
  add_support(support kernels/gpu.cu)
  add_suites_program(kedge_suites support gpu/accesses.c gpu/kernels.c gpu/variants.c kernels/accesses.cu)
  set_source_files_properties(kernels/accesses.cu PROPERTIES COMPILE_OPTIONS -lineinfo)
else()
  add_support(support kernels/portable.c)
  add_suites_program(kedge_suites support)
endif()

add_suites_test(cpu kedge_suites ENVIRONMENT KEDGE_BACKEND=cpu)
add_suites_test(cpu.shuffled kedge_suites ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_SHUFFLE=1)
add_suites_test(cpu.three_devices kedge_suites ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_DEVICES=0,0,0)
add_suites_test(cpu.three_devices.shuffled kedge_suites
                ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_DEVICES=0,0,0 KEDGE_SHUFFLE=2)
add_suites_test(cpu.large kedge_suites FILTER "large/*" ENVIRONMENT KEDGE_BACKEND=cpu KEDGE_TEST_LARGE=1)

# This one loads the library itself, so it links neither that nor libuv.
add_executable(kedge_unload programs/unload.c)
target_include_directories(kedge_unload PRIVATE "$<TARGET_PROPERTY:kedge,INTERFACE_INCLUDE_DIRECTORIES>")
find_package(Threads REQUIRED)
target_link_libraries(kedge_unload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(kedge_unload kedge)
add_test(NAME suites.unload COMMAND kedge_unload "$<TARGET_FILE:kedge>")
set_tests_properties(suites.unload PROPERTIES ENVIRONMENT KEDGE_BACKEND=cpu TIMEOUT 60)

# The real CUDA backend on the driver's test double, which runs the kernels' CPU entries.
if(TARGET cuda_double)
  add_support(support_double kernels/portable.c)
  target_compile_definitions(support_double PUBLIC KEDGE_TEST_DOUBLE)
  target_link_libraries(support_double PUBLIC cuda_double)
  add_suites_program(kedge_suites_double support_double)
  foreach(seed 1 2) # ptx.builtins runs them with a third
    add_suites_test(double.${seed} kedge_suites_double
                    ENVIRONMENT KEDGE_BACKEND=cuda DOUBLE_SEED=${seed} "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
  endforeach()
  add_suites_test(double.check_mode kedge_suites_double
                  ENVIRONMENT KEDGE_BACKEND=cuda KEDGE_CHECK=1 "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
  add_suites_test(double.prepared kedge_suites_double
                  ENVIRONMENT KEDGE_BACKEND=cuda KEDGE_REWRITE=1 "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
endif()
