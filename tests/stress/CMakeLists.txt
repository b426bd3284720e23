# Random graphs against a serial interpreter: `stress` runs any number, and `stress_suite` a quick share.

add_library(stress_common OBJECT campaign.c declare.c generate.c generate_controls.c generate_script.c generate_sizes.c
            interpret.c model.c play.c print.c relations.c serial.c shapes.c shrink.c sound.c tally.c tasks.c trial.c)
target_link_libraries(stress_common PUBLIC kedge::kedge PkgConfig::KEDGE_UV)

# add_stress(NAME KERNEL_SOURCE ENVIRONMENT): the programs NAME and NAME_suite, and their tests.
# Check mode neither replays nor batches, so it gets graphs of its own.
function(add_stress name kernel environment)
  add_library(${name}_rig OBJECT rig.c ${kernel})
  target_link_libraries(${name}_rig PUBLIC stress_common)
  add_executable(${name} main.c)
  add_executable(${name}_suite suite.c)
  target_link_libraries(${name} PRIVATE ${name}_rig stress_common)
  target_link_libraries(${name}_suite PRIVATE ${name}_rig stress_common criterion)
  add_test(NAME ${name} COMMAND ${name}_suite)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "KEDGE_VERIFY=1;${environment}" TIMEOUT 600)
  add_test(NAME ${name}.check_mode COMMAND ${name} 1000 100 2)
  set_tests_properties(${name}.check_mode PROPERTIES ENVIRONMENT "KEDGE_CHECK=1;${environment}" TIMEOUT 600)
endfunction()

if(KEDGE_HAVE_CUDA)
  add_stress(stress kernel.cu KEDGE_BACKEND=cpu)
  target_compile_definitions(stress_rig PRIVATE KEDGE_TEST_NVCC)
else()
  add_stress(stress kernel.c KEDGE_BACKEND=cpu)
endif()

# The planner treats views of many pieces in ways that these small graphs would never reach. So one program first links a
# copy of the library whose planner has low thresholds. Only the files that name one are compiled again.
set(planner "${PROJECT_SOURCE_DIR}/runtime/plan")
file(READ "${planner}/tuning.h" tuning)
string(REGEX MATCHALL "[A-Z_]+ = THRESHOLD" thresholds "${tuning}")
list(TRANSFORM thresholds REPLACE " .*" "")
list(JOIN thresholds "|" thresholds)
file(GLOB_RECURSE planner_files CONFIGURE_DEPENDS RELATIVE "${planner}" "${planner}/*/*.[ch]")
foreach(file IN LISTS planner_files)
  file(STRINGS "${planner}/${file}" mentions REGEX "${thresholds}")
  if(mentions AND file MATCHES "\\.h$")
    message(FATAL_ERROR "plan/${file} names a threshold, which the random tester can lower only in a .c file")
  elseif(mentions)
    list(APPEND with_thresholds "${file}")
  endif()
endforeach()
list(JOIN with_thresholds "|" replaced)
list(TRANSFORM with_thresholds PREPEND "${planner}/")
add_library(kedge_low_thresholds SHARED ${with_thresholds}
                                        "$<FILTER:$<TARGET_OBJECTS:kedge_objects>,EXCLUDE,/plan/(${replaced})>")
set_target_properties(kedge_low_thresholds PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(kedge_low_thresholds PRIVATE KEDGE_LOW_THRESHOLDS)
target_include_directories(kedge_low_thresholds PRIVATE "$<TARGET_PROPERTY:kedge_objects,INCLUDE_DIRECTORIES>")
target_link_libraries(kedge_low_thresholds PRIVATE "$<TARGET_PROPERTY:kedge_objects,INTERFACE_LINK_LIBRARIES>")
add_executable(stress_low_thresholds main.c)
target_link_libraries(stress_low_thresholds PRIVATE kedge_low_thresholds stress_rig stress_common)
add_test(NAME stress.low_thresholds COMMAND stress_low_thresholds 1 1000 2)
set_tests_properties(stress.low_thresholds PROPERTIES ENVIRONMENT "KEDGE_VERIFY=1;KEDGE_BACKEND=cpu" TIMEOUT 600)

if(TARGET cuda_double)
  add_stress(stress_double kernel.c "KEDGE_BACKEND=cuda;LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
  target_compile_definitions(stress_double_rig PRIVATE KEDGE_TEST_DOUBLE)
  target_link_libraries(stress_double_rig PUBLIC cuda_double)
endif()
