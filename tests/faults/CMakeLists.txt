# Plain programs that link the library's objects, so that the linker can put inject.c between it and the system.
set(wrapped malloc calloc realloc aligned_alloc strdup strndup free uv_thread_create uv_thread_create_ex)
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")

add_library(faults_support OBJECT inject.c live_play.c report.c scenario.c)
target_link_libraries(faults_support PUBLIC kedge_objects)
target_link_options(faults_support PUBLIC ${wrapped})
if(KEDGE_HAVE_CUDA)
  target_link_libraries(faults_support PUBLIC cuda_double)
endif()

foreach(name sweep flat flat_live capped wide)
  add_executable(faults_${name} ${name}.c)
  target_link_libraries(faults_${name} PRIVATE faults_support kedge_objects)
endforeach()

# add_faults_test(NAME BACKEND PROGRAM ARGUMENT...), where cuda means the driver's double.
function(add_faults_test name backend program)
  set(environment KEDGE_CHECK=0 KEDGE_BACKEND=${backend}) # check mode would turn replay off
  if(backend STREQUAL cuda)
    if(NOT KEDGE_HAVE_CUDA)
      return()
    endif()
    list(APPEND environment KEDGE_VERIFY=0 "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
  else()
    list(APPEND environment KEDGE_VERIFY=1) # it makes half of all allocations, and the same on any backend
  endif()
  add_test(NAME faults.${name} COMMAND faults_${program} ${ARGN})
  set_tests_properties(faults.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
  if(program STREQUAL sweep) # These are long, and mostly wait for the double, so they should start first.
    set_tests_properties(faults.${name} PROPERTIES COST 40)
  endif()
endfunction()

# The live graph makes some twenty plans, so a full sweep of it takes minutes, and mostly repeats the other sweeps.
if(KEDGE_SANITIZE) # a sanitizer is slow, and maps more than any cap allows
  set(stride 5)
  set(allocation_stride 151)
  set(call_stride 41)
  set(runs 50000)
else()
  set(stride 1)
  set(allocation_stride 37)
  set(call_stride 13)
  add_faults_test(cpu.flat_live cpu flat_live 300000)
  set(runs 1000000)
  add_faults_test(cpu.capped cpu capped)
endif()

add_faults_test(cpu.allocations cpu sweep allocation ${stride} ${allocation_stride})
add_faults_test(cpu.threads cpu sweep thread)
add_faults_test(cpu.flat cpu flat ${runs})
add_faults_test(cpu.wide cpu wide)
add_faults_test(double.allocations cuda sweep allocation ${stride} ${allocation_stride})
add_faults_test(double.threads cuda sweep thread)
add_faults_test(double.calls cuda sweep call ${stride} ${call_stride})
add_faults_test(double.flat cuda flat 20000)
