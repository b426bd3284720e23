# The pure planner on made-up machines: a Criterion suite, and the simulation of docs/simulation.md.

add_library(planner_scenes OBJECT scene.c replay_scene.c shapes.c workloads.c)
target_include_directories(planner_scenes PUBLIC .)
target_link_libraries(planner_scenes PUBLIC kedge_objects)

add_executable(simulate simulate.c)
target_link_libraries(simulate PRIVATE planner_scenes kedge_objects)
add_test(NAME planner.simulation COMMAND simulate)

file(GLOB sources CONFIGURE_DEPENDS suite/*.c)
add_executable(planner_suite ${sources})
target_link_libraries(planner_suite PRIVATE planner_scenes kedge_objects criterion m)
optimize_lightly(planner_suite)
add_test(NAME planner.suite COMMAND planner_suite --filter "!(*_growth)/*")
add_test(NAME planner.large COMMAND planner_suite --filter "*_growth/*")
