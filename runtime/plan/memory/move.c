/* move: inserts the transfers that bring each node its data and send results home, and splits copies and fills by
 * where their bytes lie. Then it orders all of these by their replicas. */
#include "plan/memory/valid_copies.h"
#include "plan/order/order.h"
#include "plan/place/place.h"

/* Workers move pageable memory, so a large copy is cut up for several to share. */
enum { CHUNK_BYTES = 4 << 20 };

typedef struct {
  planner_t *planner;
  holders_t held;
  supplies_t found;
  bool *moved;              /* each buffer: its bytes lie in more than one replica, or a split node touches them */
  indices_t sequence;       /* an order in which the data is right */
  uint32_t *first_homeward; /* each lowered operation: a list of the transfers that take its results home */
  list_cells_t cells;
} mover_t;

static view_use_t use_of(const planner_t *planner, uint32_t replica, rect_t area, uint8_t mode) {
  return (view_use_t){
      .area = area, .buffer = planner_replica(planner, replica)->buffer, .replica = replica, .mode = mode};
}

static memory_id_t memory_of(const planner_t *planner, const view_use_t *use) {
  return planner_replica(planner, use->replica)->memory;
}

/* The device that drives a copy, or the host. */
static memory_id_t driver_of(const machine_t *machine, memory_id_t from, memory_id_t to) {
  if (from == MEMORY_PAGEABLE || to == MEMORY_PAGEABLE) return MEMORY_PAGEABLE;
  if (!memory_is_device(from) || !memory_is_device(to)) return MIN(from, to);
  return from == to || (machine->devices[to].peers & bit(from)) ? to : from;
}

/* `like` gives the new operation all but its uses. */
static void emit(mover_t *state, operation_t like, const view_use_t *uses, uint32_t count) {
  planner_t *planner = state->planner;
  like.uses = (range_t){planner->program->uses.count, count};
  for (uint32_t i = 0; i < count; i++) ARRAY_PUSH(planner->keep, planner->program->uses, uses[i]);
  uint32_t index = planner_add_op(planner, like);
  ARRAY_PUSH(&planner->scratch, state->sequence, index);
}

static void emit_chunks(mover_t *state, operation_t like, view_use_t from, view_use_t to) {
  const planner_t *planner = state->planner;
  like.memory = driver_of(planner->machine, memory_of(planner, &from), memory_of(planner, &to));
  size_t most = memory_is_device(like.memory)
                    ? SIZE_MAX
                    : MAX(1, CHUNK_BYTES / planner_buffer(planner, from.buffer)->element_size);
  size_t width = MIN(rect_width(from.area), most), height = MIN(rect_height(from.area), most / MAX(width, 1));
  for (size_t y = from.area.y0; y < from.area.y1; y += height)
    for (size_t x = from.area.x0; x < from.area.x1; x += width) {
      view_use_t ends[] = {from, to};
      ends[0].area = rect_common(from.area, (rect_t){x, x + width, y, y + height});
      ends[1].area = rect_translate(ends[0].area, from.area, to.area);
      emit(state, like, ends, 2);
    }
}

static operation_t transfer(bool cancellable) {
  return (operation_t){.kind = OP_COPY, .node = NONE, .whole = NONE, .cancellable = cancellable};
}

/* Between devices with no path, the bytes rest in a pinned replica, which later copies can take them from too. */
static void emit_copy(mover_t *state, operation_t like, view_use_t from, view_use_t to) {
  planner_t *planner = state->planner;
  if (!machine_connects(planner->machine, memory_of(planner, &from), memory_of(planner, &to))) {
    size_t pitch = rect_width(from.area) * planner_buffer(planner, from.buffer)->element_size;
    uint32_t rest =
        ARRAY_PUSH(planner->keep, planner->program->replicas,
                   (replica_t){.area = from.area, .pitch = pitch, .buffer = from.buffer, .memory = MEMORY_PINNED});
    emit_chunks(state, transfer(false), from, use_of(planner, rest, from.area, MODE_WRITE));
    holders_add(&state->held, rest, from.area);
    from.replica = rest;
  }
  emit_chunks(state, like, from, to);
}

static void bring(mover_t *state, uint32_t target, supply_t needed) {
  const planner_t *planner = state->planner;
  /* What no node has written matters to no home, so a cancel may skip bringing it. */
  emit_copy(state, transfer(needed.producer == NONE), use_of(planner, needed.source, needed.area, MODE_READ),
            use_of(planner, target, needed.area, MODE_WRITE));
  holders_add(&state->held, target, needed.area);
}

static void move_for(mover_t *state, uint32_t index) {
  const planner_t *planner = state->planner;
  range_t uses = planner_op(planner, index)->uses;
  for (int mode = MODE_READ; mode <= MODE_WRITE; mode++)
    FOR_RANGE (i, uses) {
      view_use_t use = *planner_use(planner, i);
      if (use.replica == NONE || !(use.mode & mode) || !state->moved[use.buffer]) continue;
      if (mode == MODE_WRITE) {
        holders_replace(&state->held, use.replica, use.area, index);
        continue;
      }
      holders_find_missing(&state->held, use.area, use.replica, &state->found);
      FOR_EACH (needed, state->found) bring(state, use.replica, *needed);
    }
}

/* Copies and fills ------------------------------------------------------------------------------------------------- */

static void emit_parts(mover_t *state, uint32_t index, view_use_t to) {
  const planner_t *planner = state->planner;
  operation_t whole = *planner_op(planner, index), part = {.kind = whole.kind, .node = whole.node, .whole = index};
  if (whole.kind == OP_FILL) {
    part.memory = memory_of(planner, &to);
    emit(state, part, &to, 1);
  } else {
    view_use_t from = *planner_use(planner, whole.uses.first);
    rect_t source = from.area, target = planner_use(planner, whole.uses.first + 1)->area;
    holders_find_source(&state->held, from.buffer, rect_translate(to.area, target, source), to.replica, &state->found);
    FOR_EACH (each, state->found)
      emit_copy(state, part, use_of(planner, each->source, each->area, MODE_READ),
                use_of(planner, to.replica, rect_translate(each->area, source, target), MODE_WRITE));
  }
  holders_replace(&state->held, to.replica, to.area, index);
}

/* With one part, the node's own operation can do the work. */
static void absorb_last_part(mover_t *state, uint32_t index) {
  program_t *program = state->planner->program;
  operation_t *whole = &program->ops.items[index], part = program->ops.items[--program->ops.count];
  for (uint32_t i = 0; i < part.uses.count; i++)
    program->uses.items[whole->uses.first + i].replica = op_use(program, &part, i)->replica;
  program->uses.count = part.uses.first;
  whole->memory = part.memory;
  state->sequence.count--;
}

/* The parts lie between a new join and the node's own operation, which becomes one. So they run or skip as one. */
static void enclose_parts(mover_t *state, uint32_t index, uint32_t first_part) {
  planner_t *planner = state->planner;
  uint32_t start = planner_add_join(planner);
  operation_t *whole = planner_op(planner, index);
  planner_op(planner, start)->cancellable = true;
  whole->cancellable = false;
  whole->kind = OP_JOIN;
  whole->memory = MEMORY_NONE;
  FOR_RANGE (i, whole->uses) planner_use(planner, i)->replica = NONE;
  FOR_RANGE (i, whole->edges) planner_edge(planner, i)->to = start;
  for (uint32_t part = first_part; part < start; part++) {
    if (planner_op(planner, part)->whole != index) continue;
    planner_add_part_edge(planner, start, part);
    planner_add_part_edge(planner, part, index);
  }
}

static bool is_split(const operation_t *op) {
  return op->kind == OP_COPY || (op->kind == OP_FILL && op->memory == MEMORY_NONE);
}

static void split(mover_t *state, uint32_t index) {
  const planner_t *planner = state->planner;
  range_t uses = planner_op(planner, index)->uses;
  view_use_t to = *planner_use(planner, uses.first + uses.count - 1);
  uint32_t first_part = planner->program->ops.count, parts = 0;
  if (to.replica != NONE) emit_parts(state, index, to);
  else
    FOR_RANGE (home, planner_homes(planner, to.buffer))
      if (rect_overlaps(home_owned(planner, home), to.area))
        emit_parts(state, index, use_of(planner, home, rect_common(home_owned(planner, home), to.area), MODE_WRITE));

  for (uint32_t i = first_part; i < planner->program->ops.count; i++) parts += planner_op(planner, i)->whole == index;
  if (parts == 1) absorb_last_part(state, index);
  else enclose_parts(state, index, first_part);
}

/* The pass --------------------------------------------------------------------------------------------------------- */

/* Replicas that are not homes and share a memory never hold the same byte, so they need no transfers. */
static bool find_moved(mover_t *state) {
  const planner_t *planner = state->planner;
  uint32_t *first = arena_indices(state->held.maps.arena, planner->program->buffers.count);
  bool any = false;
  for (uint32_t i = 0; i < planner->program->replicas.count; i++) {
    const replica_t *replica = planner_replica(planner, i);
    if (first[replica->buffer] == NONE) first[replica->buffer] = i;
    else if (planner_replica(planner, first[replica->buffer])->is_home ||
             planner_replica(planner, first[replica->buffer])->memory != replica->memory)
      any = state->moved[replica->buffer] = true;
  }
  FOR_EACH (op, planner->program->ops)
    if (is_split(op))
      FOR_RANGE (i, op->uses) any = state->moved[planner_use(planner, i)->buffer] = true;
  return any;
}

static void send_home(mover_t *state, uint32_t home) {
  holders_find_missing(&state->held, planner_replica(state->planner, home)->area, home, &state->found);
  FOR_EACH (result, state->found) {
    uint32_t at = state->sequence.count, *list = &state->first_homeward[result->producer];
    bring(state, home, *result);
    for (uint32_t i = state->sequence.count; i-- > at;)
      *list = list_push(state->held.maps.arena, &state->cells, state->sequence.items[i], *list);
  }
}

/* A result goes home right after its producer, which frees its replica early. */
static void sort_with_results_early(mover_t *state, uint32_t first_homeward) {
  planner_t *planner = state->planner;
  indices_t preferred = {0};
  for (uint32_t at = 0; at < first_homeward; at++) {
    uint32_t op = state->sequence.items[at];
    ARRAY_PUSH(&planner->scratch, preferred, op);
    for (uint32_t list = op < planner->program->lowered_count ? state->first_homeward[op] : NONE; list != NONE;
         list = state->cells.items[list].tail)
      ARRAY_PUSH(&planner->scratch, preferred, state->cells.items[list].head);
  }
  sort_program(planner, preferred);
}

/* A node that has begun must end whole, so a cancel spares whatever feeds its parts or its folds. */
static void spare_from_cancel(planner_t *planner) {
  for (uint32_t at = planner->program->order.count; at--;) {
    const operation_t *op = planner_op(planner, planner->program->order.items[at]);
    FOR_RANGE (i, op->edges) {
      operation_t *from = planner_op(planner, planner_edge(planner, i)->from);
      if (!op->cancellable && planner_edge(planner, i)->propagates_skip && op_is_transfer(from))
        from->cancellable = false;
    }
  }
}

void pass_move(planner_t *planner) {
  const program_t *program = planner->program;
  mover_t state = {.planner = planner, .moved = SCRATCH(planner, bool, planner->program->buffers.count)};
  holders_init(&state.held, planner);
  if (!find_moved(&state)) return;
  state.first_homeward = arena_indices(&planner->scratch, program->lowered_count);

  uint32_t home_count = 0; /* homes come first among the replicas */
  for (; home_count < program->replicas.count && program->replicas.items[home_count].is_home; home_count++)
    if (state.moved[program->replicas.items[home_count].buffer])
      holders_add(&state.held, home_count, program->replicas.items[home_count].area);

  FOR_EACH (op, program->order) {
    if (is_split(planner_op(planner, *op))) split(&state, *op);
    else move_for(&state, *op);
    ARRAY_PUSH(&planner->scratch, state.sequence, *op);
  }
  uint32_t first_homeward = state.sequence.count;
  for (uint32_t home = 0; home < home_count; home++)
    if (state.moved[program->replicas.items[home].buffer]) send_home(&state, home);

  order_replicas(planner, state.sequence, state.moved);
  sort_with_results_early(&state, first_homeward);
  spare_from_cancel(planner);
}
