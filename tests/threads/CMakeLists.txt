# The scheduler alone: a Criterion suite that links only threads/ and base/, and the models of its protocols.

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(threads_suite ${sources} "$<FILTER:$<TARGET_OBJECTS:kedge_objects>,INCLUDE,/(base|threads)/[^/]+$>")
add_dependencies(threads_suite kedge_objects)
target_include_directories(threads_suite PRIVATE "${PROJECT_SOURCE_DIR}/runtime" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(threads_suite PRIVATE PkgConfig::KEDGE_UV Threads::Threads criterion)
optimize_lightly(threads_suite)
add_test(NAME threads.suite COMMAND threads_suite)

if(NOT KEDGE_SANITIZE) # the models use none of the build's products
  add_test(NAME threads.models COMMAND python3 -B -m unittest -v test_models
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(threads.models PROPERTIES TIMEOUT 600)
endif()
