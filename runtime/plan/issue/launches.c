/* launches: lists each segment's device work as launches, and finds what each needs and who watches it. */
#include "plan/issue/issue.h"
#include "plan/order/order.h"

static uint32_t level_of(const void *planner, uint32_t op) { return planner_op(planner, op)->level; }
static uint32_t segment_of(const void *planner, uint32_t op) { return planner_op(planner, op)->segment; }

static void reserve_table(program_t *program, launch_t *batch) {
  size_t *size = &program->table_sizes[batch->device];
  batch->table = align_up(*size, RECORD_ALIGNMENT);
  *size = batch->table + (size_t)batch->members.count * batch_stride(program, batch);
}

static void add_launch(planner_t *planner, uint32_t leader, uint32_t *needed_by) {
  program_t *program = planner->program;
  const operation_t *first = planner_op(planner, leader);
  uint32_t index = program->launches.count;
  launch_t made = {.members = {program->links.count, 0},
                   .segment = first->segment,
                   .event = NONE,
                   .done_flag = NONE,
                   .progress = NONE,
                   .device = first->memory,
                   .sink = true};
  for (uint32_t op = leader; op != NONE; op = planner_op(planner, op)->next_in_batch, made.members.count++)
    ARRAY_PUSH(planner->keep, program->links, op);
  if (made.members.count > 1) reserve_table(program, &made);
  else made.varies = inputs_write(program, first, NULL, NULL) > 0;

  made.needs.first = program->links.count;
  for (uint32_t op = leader; op != NONE; op = planner_op(planner, op)->next_in_batch) {
    planner_op(planner, op)->launch = index;
    made.shifts |= made.members.count > 1 && op_uses_shifting_replica(program, planner_op(planner, op));
    FOR_RANGE (j, planner_op(planner, op)->edges) {
      uint32_t needed = planner_op(planner, planner_edge(planner, j)->from)->launch;
      if (needed == NONE || needed_by[needed] == index) continue;
      needed_by[needed] = index;
      ARRAY_PUSH(planner->keep, program->links, needed);
      program->launches.items[needed].sink = false;
      program->launches.items[needed].marked |= program->launches.items[needed].segment != made.segment;
    }
  }
  made.needs.count = program->links.count - made.needs.first;
  program->segments.items[made.segment].shifts |= made.shifts;
  range_t *siblings = &program->segments.items[made.segment].launches;
  if (!siblings->count++) siblings->first = index;
  ARRAY_PUSH(planner->keep, program->launches, made);
}

static launch_t *launch_of(const planner_t *planner, uint32_t op) {
  uint32_t index = planner_op(planner, op)->launch;
  return index == NONE ? NULL : &planner->program->launches.items[index];
}

/* Launches that another segment needs are marked already, so those that the host then marks are its alone. */
static void find_marks(planner_t *planner) {
  program_t *program = planner->program;
  FOR_EACH (each, program->cross_run)
    if (launch_of(planner, each->from) && launch_of(planner, each->to)) launch_of(planner, each->from)->marked = true;
  const edge_list_t lists[] = {program->edges, program->cross_run};
  for (int cross_run = 0; cross_run < 2; cross_run++)
    FOR_EACH (each, lists[cross_run]) {
      launch_t *watched = launch_of(planner, each->to) ? NULL : launch_of(planner, each->from);
      if (!watched) continue;
      if (!watched->marked && launch_op(program, watched)->kind == OP_KERNEL) watched->done_flag = 0;
      watched->marked = true;
      watched->sink &= cross_run;
    }

  uint32_t count = 0;
  FOR_EACH (each, program->launches) {
    if (each->done_flag == NONE) continue;
    range_t *siblings = &program->segments.items[each->segment].done_flags;
    if (!siblings->count++) siblings->first = count;
    each->done_flag = count++;
  }
  program->table_sizes[MEMORY_PINNED] = (size_t)count * PINNED_WORD_BYTES;
}

static bool writes_pinned_home(const program_t *program, const launch_t *checked) {
  FOR_RANGE (member, checked->members)
    FOR_RANGE (i, program->ops.items[program->links.items[member]].uses) {
      const view_use_t *use = &program->uses.items[i];
      if (!(use->mode & MODE_WRITE) || use->replica == NONE) continue;
      if (use_replica(program, use)->is_home && use_replica(program, use)->memory == MEMORY_PINNED) return true;
    }
  return false;
}

static uint32_t reserve_pinned_word(program_t *program) {
  program->table_sizes[MEMORY_PINNED] += PINNED_WORD_BYTES;
  return (uint32_t)(program->table_sizes[MEMORY_PINNED] / PINNED_WORD_BYTES - 1);
}

/* After a fault, pinned homes are the only ones that the host can still see a device write. The backend uses these
 * words to keep such writes from coming after the run's end. */
static void reserve_progress_words(planner_t *planner) {
  program_t *program = planner->program;
  program->halt = NONE;
  if (!planner->machine->faults_leave_work) return;
  FOR_EACH (each, program->launches) {
    if (!writes_pinned_home(program, each)) continue;
    if (program->halt == NONE) program->halt = reserve_pinned_word(program);
    each->progress = reserve_pinned_word(program);
  }
}

void pass_launches(planner_t *planner) {
  const program_t *program = planner->program;
  indices_t sorted = {0};
  ARRAY_RESERVE(&planner->scratch, sorted, program->order.count);
  FOR_EACH (index, program->order)
    if (planner_op(planner, *index)->segment != NONE) sorted.items[sorted.count++] = *index;
  sort_by(planner, &sorted, level_of, planner);
  sort_by(planner, &sorted, segment_of, planner);
  uint32_t *needed_by = arena_indices(&planner->scratch, sorted.count);
  FOR_EACH (index, sorted)
    if (planner_op(planner, *index)->launch == NONE) add_launch(planner, *index, needed_by);

  find_marks(planner);
  reserve_progress_words(planner);
}
