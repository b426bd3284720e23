#include "observe/wait_links.h"

#include "inspect/words.h"

wait_link_t wait_link_of_op(const program_t *program, uint64_t sequence, uint32_t op, wait_reason_t kind) {
  const operation_t *operation = &program->ops.items[op];
  if (operation->segment == NONE) return (wait_link_t){sequence, op_title(program, op), kind};
  return (wait_link_t){sequence, words_label("%s on device %d", op_label(program, op).text, operation->memory), kind};
}

void wait_links_add_launches(snapshot_t *chain, const program_t *program, uint64_t sequence, uint32_t index,
                             const bool *seen, bool goes_on) {
  while (index != NONE) {
    const launch_t *launch = &program->launches.items[index];
    index = NONE;
    FOR_RANGE (i, launch->needs)
      if (!seen[program->links.items[i]]) index = program->links.items[i];
    wait_reason_t kind = index != NONE || goes_on ? WAIT_DEVICE_BEHIND : WAIT_DEVICE;
    snapshot_extend(chain, wait_link_of_op(program, sequence, launch_member(program, launch, 0), kind));
  }
}

uint32_t wait_op_of_step(const program_t *program, uint32_t index, uint32_t awaited) {
  const step_t *step = &program->steps.items[index];
  if (step->kind == STEP_HOST) return step->target;
  if (step->kind == STEP_MARK) return launch_member(program, &program->launches.items[step->target], 0);
  range_t launches = program->segments.items[step->target].launches;
  FOR_RANGE (i, launches)
    FOR_RANGE (j, program->launches.items[i].members)
      FOR_RANGE (k, program->ops.items[program->links.items[j]].edges)
        if (awaited != NONE && program->ops.items[program->edges.items[k].from].step == awaited)
          return program->links.items[j];
  return launch_member(program, &program->launches.items[launches.first], 0);
}
