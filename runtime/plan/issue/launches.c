/* The launches pass lists each segment's device work as launches. It finds which launches each one needs, which are
 * marks, and which need a word of pinned memory. */
#include "plan/issue/issue.h"
#include "plan/order/order.h"

/* Launches --------------------------------------------------------------------------------------------------------- */

static void reserve_batch_table(program_t *program, launch_t *batch) {
  size_t *size = &program->table_sizes[batch->device];
  batch->table = align_up(*size, RECORD_ALIGNMENT);
  *size = batch->table + (size_t)batch->members.count * batch_stride(program, batch);
}

/* Grows a range, which may be empty, by the index that follows it. */
static void extend_range(range_t *range, uint32_t index) {
  if (!range->count) range->first = index;
  range->count++;
}

/* `last_needed_by` has, for each launch, the last launch that listed it as a need. It keeps the list free of repeats.
 */
static void find_needs(planner_t *planner, launch_t *launch, uint32_t index, uint32_t *last_needed_by) {
  program_t *program = planner->program;
  launch->needs.first = program->links.count;
  FOR_RANGE (member, launch->members)
    FOR_RANGE (i, planner_op(planner, program->links.items[member])->edges) {
      uint32_t needed = planner_op(planner, planner_edge(planner, i)->from)->launch;
      if (needed == NONE || last_needed_by[needed] == index) continue;
      last_needed_by[needed] = index;
      ARRAY_PUSH(planner->keep, program->links, needed);
      launch_t *earlier = &program->launches.items[needed];
      earlier->sink = false;
      if (earlier->segment != launch->segment) earlier->marked = true;
    }
  launch->needs.count = program->links.count - launch->needs.first;
}

/* Adds the launch of an operation and of the rest of its batch. */
static void add_launch(planner_t *planner, uint32_t leader, uint32_t *last_needed_by) {
  program_t *program = planner->program;
  const operation_t *first = planner_op(planner, leader);
  uint32_t index = program->launches.count;
  launch_t launch = {.members = {program->links.count, 0},
                     .segment = first->segment,
                     .event = NONE,
                     .done_flag = NONE,
                     .progress = NONE,
                     .device = first->memory,
                     .sink = true};
  bool is_batch = first->next_in_batch != NONE;
  for (uint32_t op = leader; op != NONE; op = planner_op(planner, op)->next_in_batch) {
    ARRAY_PUSH(planner->keep, program->links, op);
    launch.members.count++;
    planner_op(planner, op)->launch = index;
    if (is_batch && program->shifting.count && op_uses_shifting_replica(program, planner_op(planner, op)))
      launch.shifts = true;
  }
  if (is_batch) reserve_batch_table(program, &launch);
  else launch.varies = inputs_write(program, first, NULL, NULL) > 0;
  find_needs(planner, &launch, index, last_needed_by);

  segment_t *segment = &program->segments.items[launch.segment];
  if (launch.shifts) segment->shifts = true;
  extend_range(&segment->launches, index);
  ARRAY_PUSH(planner->keep, program->launches, launch);
}

/* Marks ------------------------------------------------------------------------------------------------------------ */

static launch_t *launch_of(const planner_t *planner, uint32_t op) {
  uint32_t index = planner_op(planner, op)->launch;
  return index == NONE ? NULL : &planner->program->launches.items[index];
}

/* Marks the launches that host operations follow by these edges. A kernel that is not marked yet has only the host
 * waiting for it, so it gets a done flag, which is numbered later. */
static void mark_for_host(planner_t *planner, edge_list_t edges, bool within_run) {
  FOR_EACH (edge, edges) {
    launch_t *awaited = launch_of(planner, edge->from);
    if (!awaited || launch_of(planner, edge->to)) continue;
    if (!awaited->marked && launch_op(planner->program, awaited)->kind == OP_KERNEL) awaited->done_flag = 0;
    awaited->marked = true;
    if (within_run) awaited->sink = false;
  }
}

/* find_needs has already marked the launches that another segment of the same run needs. */
static void find_marks(planner_t *planner) {
  const program_t *program = planner->program;
  FOR_EACH (edge, program->cross_run)
    if (launch_of(planner, edge->from) && launch_of(planner, edge->to)) launch_of(planner, edge->from)->marked = true;
  mark_for_host(planner, program->edges, true);
  mark_for_host(planner, program->cross_run, false);
}

/* Pinned words ----------------------------------------------------------------------------------------------------- */

static uint32_t reserve_pinned_word(program_t *program) {
  size_t index = program->table_sizes[MEMORY_PINNED] / PINNED_WORD_BYTES;
  program->table_sizes[MEMORY_PINNED] += PINNED_WORD_BYTES;
  return (uint32_t)index;
}

static void reserve_done_flags(program_t *program) {
  FOR_EACH (launch, program->launches) {
    if (launch->done_flag == NONE) continue;
    launch->done_flag = reserve_pinned_word(program);
    extend_range(&program->segments.items[launch->segment].done_flags, launch->done_flag);
  }
}

static bool writes_pinned_home(const program_t *program, const launch_t *launch) {
  FOR_RANGE (member, launch->members)
    FOR_RANGE (i, program->ops.items[program->links.items[member]].uses) {
      const view_use_t *use = &program->uses.items[i];
      if (!(use->mode & MODE_WRITE) || use->replica == NONE) continue;
      if (use_replica(program, use)->is_home && use_replica(program, use)->memory == MEMORY_PINNED) return true;
    }
  return false;
}

/* After a fault on one device, another may go on with work that no driver call can wait for. The user could see that
 * work only in pinned homes. The backend uses these words to keep such writes from coming after the run's end. */
static void reserve_progress_words(planner_t *planner) {
  program_t *program = planner->program;
  program->halt = NONE;
  if (!planner->machine->faults_leave_work) return;
  FOR_EACH (launch, program->launches) {
    if (!writes_pinned_home(program, launch)) continue;
    if (program->halt == NONE) program->halt = reserve_pinned_word(program);
    launch->progress = reserve_pinned_word(program);
  }
}

/* The pass --------------------------------------------------------------------------------------------------------- */

static uint32_t level_of(const void *planner, uint32_t op) { return planner_op(planner, op)->level; }
static uint32_t segment_of(const void *planner, uint32_t op) { return planner_op(planner, op)->segment; }

void pass_launches(planner_t *planner) {
  program_t *program = planner->program;
  indices_t device_ops = {0};
  ARRAY_RESERVE(&planner->scratch, device_ops, program->order.count);
  FOR_EACH (index, program->order)
    if (planner_op(planner, *index)->segment != NONE) device_ops.items[device_ops.count++] = *index;
  /* Sorting by level within a segment puts all that a batch needs before its first member. */
  sort_by(planner, &device_ops, level_of, planner);
  sort_by(planner, &device_ops, segment_of, planner);
  uint32_t *last_needed_by = arena_indices(&planner->scratch, device_ops.count);
  FOR_EACH (index, device_ops)
    if (planner_op(planner, *index)->launch == NONE) add_launch(planner, *index, last_needed_by);

  find_marks(planner);
  reserve_done_flags(program);
  reserve_progress_words(planner);
}
