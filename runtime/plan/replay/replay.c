#include "plan/plan.h"
#include "plan/replay/replay_planner.h"

static void plan_segments(void *context) {
  replay_planner_t *planner = context;
  const program_t *program = planner->program;
  planner->dependent_callbacks = find_dependent_callbacks(program, planner->machine, &planner->whole);
  planner->node_of = arena_indices(&planner->whole, program->launches.count);
  planner->last_needed_by = arena_indices(&planner->whole, program->launches.count);
  FOR_EACH (segment, program->segments) {
    launch_groups_t groups = replay_merge(planner, segment);
    range_t nodes = replay_link(planner, segment, &groups);
    range_t tables = replay_choose(planner, nodes);
    ARRAY_PUSH(planner->keep, planner->replay->segments, (replay_segment_t){nodes, tables});
    arena_clear(&planner->scratch);
  }
}

kedge_status plan_replay(replay_t *replay, arena_t *keep, const program_t *program, const machine_t *machine,
                         const variant_facts_t *variants, uint32_t most_queued, kedge_error *error) {
  /* With host work a slot has one run at a time. It needs one copy to write, and the last one to compare that with. */
  *replay = (replay_t){.variants = variants, .staging_copies = program->has_host_work ? 2 : MAX(most_queued, 2)};
  replay_planner_t planner = {.program = program, .machine = machine, .replay = replay, .keep = keep};
  trap_t *callers_trap = keep->trap;
  keep->trap = &planner.trap;
  planner.whole.trap = &planner.trap;
  planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, plan_segments, &planner);
  keep->trap = callers_trap;
  arena_clear(&planner.whole);
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}
