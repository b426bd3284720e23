/* The move pass inserts transfers. It walks the program in order, and tracks which replicas have a valid copy of each
 * part of a buffer. Before each read it fetches the parts that the reader's replica lacks, and at the end it writes
 * back the parts that each home lacks. A replica that is evicted or clobbered saves its results first. Copy and fill
 * nodes are split into parts by where their bytes lie. Last, it orders all these operations by the hazards on their
 * replicas. */
#include "plan/memory/hubs.h"
#include "plan/memory/memory.h"
#include "plan/memory/valid_copies.h"
#include "plan/order/order.h"
#include "plan/place/place.h"
#include "plan/tuning.h"

/* The bytes of a dormant transfer that has not been added yet. */
typedef struct {
  rect_t area;
  uint32_t source, target; /* replicas */
} dormant_t;

typedef struct {
  planner_t *planner;
  valid_copies_t valid;
  hubs_t hubs;
  fetches_t fetches;     /* the result of the latest search of `valid` */
  bool *needs_transfers; /* for each buffer; the pass ignores the other buffers */
  indices_t sequence;    /* the operations so far, in an order in which each finds the right data */
  uint32_t *write_backs; /* for each lowered operation, a list of the transfers that take its results home */
  list_cells_t cells;
  uint32_t evicted;          /* how many of the program's evictions have been performed */
  ARRAY(dormant_t) dormant;  /* the dormant transfers that must follow the current operation */
  ARRAY(view_use_t) targets; /* of the copy or fill that is being split, one for each replica that it writes */
  fetches_t results;         /* what the replica that is being dropped must save */
  fetches_t overwritten;     /* where the old value of the latest write's area lies */
} movement_t;

/* Adding copies ---------------------------------------------------------------------------------------------------- */

static view_use_t use_of(const planner_t *planner, uint32_t replica, rect_t area, uint8_t mode) {
  return (view_use_t){
      .area = area, .buffer = planner_replica(planner, replica)->buffer, .replica = replica, .mode = mode};
}

static memory_id_t memory_of(const planner_t *planner, const view_use_t *use) {
  return planner_replica(planner, use->replica)->memory;
}

/* Returns the device that performs a copy, or a host memory if a worker does. Between peers, the target pulls if it
 * can. */
static memory_id_t copy_performer(const machine_t *machine, memory_id_t from, memory_id_t to) {
  if (from == MEMORY_PAGEABLE || to == MEMORY_PAGEABLE) return MEMORY_PAGEABLE;
  if (!memory_is_device(from)) return to;
  if (!memory_is_device(to)) return from;
  return from == to || (machine->devices[to].peers & bit(from)) ? to : from;
}

/* Adds an operation that is like `prototype`, but has these uses. */
static void emit(movement_t *movement, operation_t prototype, const view_use_t *uses, uint32_t count) {
  planner_t *planner = movement->planner;
  prototype.uses = (range_t){planner->program->uses.count, count};
  for (uint32_t i = 0; i < count; i++) ARRAY_PUSH(planner->keep, planner->program->uses, uses[i]);
  uint32_t index = planner_add_op(planner, prototype);
  ARRAY_PUSH(&planner->scratch, movement->sequence, index);
}

/* Adds a copy between two connected memories. If workers perform it, it is cut into chunks. */
static void emit_chunks(movement_t *movement, operation_t prototype, view_use_t from, view_use_t to) {
  const planner_t *planner = movement->planner;
  prototype.memory = copy_performer(planner->machine, memory_of(planner, &from), memory_of(planner, &to));
  if (op_moves_window(planner->program, &prototype)) { /* Only a run knows which bytes go where. */
    emit(movement, prototype, (view_use_t[]){from, to}, 2);
    return;
  }
  size_t max_elements = SIZE_MAX;
  if (!memory_is_device(prototype.memory))
    max_elements = MAX(1, HOST_COPY_CHUNK_BYTES / planner_buffer(planner, from.buffer)->element_size);
  size_t width = MIN(rect_width(from.area), max_elements);
  size_t height = MIN(rect_height(from.area), max_elements / MAX(width, 1));
  for (size_t y = from.area.y0; y < from.area.y1; y += height)
    for (size_t x = from.area.x0; x < from.area.x1; x += width) {
      view_use_t ends[] = {from, to};
      ends[0].area = rect_common(from.area, (rect_t){x, x + width, y, y + height});
      ends[1].area = rect_translate(ends[0].area, from.area, to.area);
      emit(movement, prototype, ends, 2);
    }
}

static operation_t transfer_prototype(bool cancellable) {
  return (operation_t){.kind = OP_COPY, .node = NONE, .whole = NONE, .cancellable = cancellable};
}

/* Between devices that are not connected, the bytes go through a pinned replica. Later copies can read that too. */
static void emit_copy(movement_t *movement, operation_t prototype, view_use_t from, view_use_t to) {
  planner_t *planner = movement->planner;
  if (!machine_connects(planner->machine, memory_of(planner, &from), memory_of(planner, &to))) {
    uint32_t staging = planner_add_replica(planner, from.buffer, from.area, MEMORY_PINNED);
    emit_chunks(movement, transfer_prototype(false), from, use_of(planner, staging, from.area, MODE_WRITE));
    valid_copies_add(&movement->valid, staging, from.area);
    from.replica = staging;
  }
  emit_chunks(movement, prototype, from, to);
}

static void emit_fetch(movement_t *movement, uint32_t target, fetch_t fetch) {
  const planner_t *planner = movement->planner;
  /* Bytes that no node has written never need to reach a home, so a cancel may skip their transfer. The exception
   * is a halo that was clobbered. */
  bool cancellable = fetch.producer == NONE && !planner_replica(planner, target)->is_home;
  emit_copy(movement, transfer_prototype(cancellable), use_of(planner, fetch.source, fetch.area, MODE_READ),
            use_of(planner, target, fetch.area, MODE_WRITE));
  valid_copies_add(&movement->valid, target, fetch.area);
}

static void fetch_area(movement_t *movement, uint32_t target, rect_t area) {
  valid_copies_find_fetches(&movement->valid, area, target, &movement->fetches);
  FOR_EACH (fetch, movement->fetches) emit_fetch(movement, target, *fetch);
}

/* Brings a view to the hubs that will serve a memory. Returns false if there are none. */
static bool fill_hubs(movement_t *movement, const view_use_t *use, memory_id_t memory) {
  if (!hubs_choose(&movement->hubs, use, memory)) return false;
  FOR_EACH (hub, movement->hubs.chosen) fetch_area(movement, hub->replica, hub->area);
  return true;
}

/* The use is passed by value, since a fetch adds uses, which may move the array. What comes from a hub is not noted as
 * a valid copy, since it follows all its producers. */
static void fetch_view(movement_t *movement, view_use_t use) {
  const planner_t *planner = movement->planner;
  bool wants_hubs = valid_copies_has_slivers(&movement->valid, use.buffer, use.area, use.replica) &&
                    hubs_may_serve(&movement->hubs, &use);
  if (!wants_hubs || !fill_hubs(movement, &use, memory_of(planner, &use))) {
    fetch_area(movement, use.replica, use.area);
    return;
  }
  FOR_EACH (hub, movement->hubs.chosen)
    emit_chunks(movement, transfer_prototype(false), use_of(planner, hub->replica, hub->area, MODE_READ),
                use_of(planner, use.replica, hub->area, MODE_WRITE));
}

/* Saving results --------------------------------------------------------------------------------------------------- */

/* Adds a fetch that will be sorted to right after its producer, so that the source's space is free early. */
static void emit_write_back(movement_t *movement, uint32_t target, fetch_t fetch) {
  uint32_t first_new = movement->sequence.count;
  emit_fetch(movement, target, fetch);
  if (fetch.producer == NONE) return;
  /* They are pushed in reverse, so that the list has them in order. */
  uint32_t *list = &movement->write_backs[fetch.producer];
  for (uint32_t i = movement->sequence.count; i > first_new; i--)
    *list = list_push(&movement->planner->scratch, &movement->cells, movement->sequence.items[i - 1], *list);
}

/* A result goes to the homes that own it. Scratch has none, so it spills to a new replica in pinned memory. */
static void save_result(movement_t *movement, fetch_t result) {
  planner_t *planner = movement->planner;
  uint32_t buffer = planner_replica(planner, result.source)->buffer;
  if (!planner_homes(planner, buffer).count)
    emit_write_back(movement, planner_add_replica(planner, buffer, result.area, MEMORY_PINNED), result);
  FOR_RANGE (home, planner_homes(planner, buffer)) {
    rect_t owned = rect_common(home_owned(planner, home), result.area);
    if (rect_empty(owned)) continue;
    valid_copies_find_missing(&movement->valid, owned, home, &movement->fetches);
    FOR_EACH (missing, movement->fetches)
      emit_write_back(movement, home, (fetch_t){missing->area, result.producer, result.source});
  }
}

/* Makes an area of a replica invalid, except for what the operation `kept` wrote. */
static void drop(movement_t *movement, uint32_t replica, rect_t area, bool saves, uint32_t kept) {
  if (saves) {
    valid_copies_find_results(&movement->valid, replica, area, &movement->results);
    FOR_EACH (result, movement->results)
      if (result->producer != kept) save_result(movement, *result);
  }
  valid_copies_drop(&movement->valid, replica, area, kept);
}

/* Performs the evictions that come before a position of the order. */
static void evict_before(movement_t *movement, uint32_t position) {
  const evictions_t evictions = movement->planner->program->evictions;
  for (; movement->evicted < evictions.count; movement->evicted++) {
    const eviction_t *eviction = &evictions.items[movement->evicted];
    if (eviction->position > position) return;
    drop(movement, eviction->replica, planner_replica(movement->planner, eviction->replica)->area, eviction->saves,
         NONE);
  }
}

/* Dormant transfers ------------------------------------------------------------------------------------------------ */

/* Suppose that A writes x on device 0, and B overwrites x on device 1. No transfer reads A's result, so if B were
 * skipped, that result would never reach home. So a dormant transfer from device 0 to device 1 follows B. It does
 * nothing if B succeeds. Otherwise it puts A's result where B's would have been, and the write-back takes it from
 * there. */

static bool any_home_lacks(movement_t *movement, uint32_t buffer, rect_t area) {
  FOR_RANGE (home, planner_homes(movement->planner, buffer)) {
    rect_t stored = rect_common(planner_replica(movement->planner, home)->area, area);
    if (rect_empty(stored)) continue;
    valid_copies_find_missing(&movement->valid, stored, home, &movement->fetches);
    if (movement->fetches.count) return true;
  }
  return false;
}

static bool overwrites_home(const movement_t *movement, const view_use_t *use) {
  return !(use->mode & MODE_READ) && planner_homes(movement->planner, use->buffer).count;
}

/* A write over many slivers would need a dormant transfer for each. So their pieces go home before it, whole. */
static void save_slivers(movement_t *movement, view_use_t use) {
  if (!overwrites_home(movement, &use) || !valid_copies_has_slivers(&movement->valid, use.buffer, use.area, NONE) ||
      !hubs_may_be_homes(&movement->hubs))
    return;
  FOR_RANGE (home, planner_homes(movement->planner, use.buffer)) {
    rect_t stored = rect_common(planner_replica(movement->planner, home)->area, use.area);
    if (!rect_empty(stored)) fetch_area(movement, home, stored);
  }
}

/* The first test only saves time, where save_slivers has left nothing to do. */
static bool may_lose_results(movement_t *movement, const view_use_t *use) {
  if (valid_copies_has_slivers(&movement->valid, use->buffer, use->area, NONE) &&
      !any_home_lacks(movement, use->buffer, use->area))
    return false;
  return valid_copies_lacks_results(&movement->valid, use->replica, use->area);
}

/* Notes that the operation writes a view, and which dormant transfers that needs. An update needs none, since its
 * replica has the old value already. */
static void note_write(movement_t *movement, uint32_t index, const view_use_t *use) {
  planner_t *planner = movement->planner;
  if (overwrites_home(movement, use) && may_lose_results(movement, use)) {
    valid_copies_find_sources(&movement->valid, use->buffer, use->area, use->replica, &movement->overwritten);
    FOR_EACH (old, movement->overwritten)
      if (old->source != use->replica && any_home_lacks(movement, use->buffer, old->area))
        ARRAY_PUSH(&planner->scratch, movement->dormant, (dormant_t){old->area, old->source, use->replica});
  }
  valid_copies_replace(&movement->valid, use->replica, use->area, index);
}

/* What follows the writer follows its dormant transfer too. So the transfer stays on the host if the writer and its
 * result are there, and a run without skips makes no further trip between the host and a device. */
static void emit_dormant(movement_t *movement, uint32_t writer, dormant_t dormant) {
  planner_t *planner = movement->planner;
  const view_use_t ends[] = {use_of(planner, dormant.source, dormant.area, MODE_READ),
                             use_of(planner, dormant.target, dormant.area, MODE_WRITE)};
  memory_id_t from = memory_of(planner, &ends[0]), to = memory_of(planner, &ends[1]);
  memory_id_t writer_memory = planner_op(planner, writer)->memory;
  bool stays_on_host = writer_memory != MEMORY_NONE && !memory_is_device(writer_memory) && !memory_is_device(to);
  operation_t op = {.kind = OP_JOIN, .node = NONE, .whole = NONE, .dormant = true};
  op.memory = stays_on_host ? to : copy_performer(planner->machine, from, to);
  emit(movement, op, ends, 2);
  planner_add_part_edge(planner, writer, planner->program->ops.count - 1);
}

static void emit_dormant_transfers(movement_t *movement, uint32_t writer) {
  planner_t *planner = movement->planner;
  FOR_EACH (dormant, movement->dormant) {
    const replica_t source = *planner_replica(planner, dormant->source);
    if (!machine_connects(planner->machine, source.memory, planner_replica(planner, dormant->target)->memory)) {
      uint32_t staging = planner_add_replica(planner, source.buffer, dormant->area, MEMORY_PINNED);
      emit_dormant(movement, writer, (dormant_t){dormant->area, dormant->source, staging});
      dormant->source = staging;
    }
    emit_dormant(movement, writer, *dormant);
  }
  movement->dormant.count = 0;
}

/* Visiting an operation -------------------------------------------------------------------------------------------- */

static bool is_tracked(const movement_t *movement, const view_use_t *use, int mode) {
  return use->replica != NONE && (use->mode & mode) && movement->needs_transfers[use->buffer];
}

/* Fetches what an operation reads, and then notes what it writes and clobbers. */
static void visit_op(movement_t *movement, uint32_t index) {
  const planner_t *planner = movement->planner;
  range_t uses = planner_op(planner, index)->uses;
  FOR_RANGE (i, uses)
    if (is_tracked(movement, planner_use(planner, i), MODE_READ)) fetch_view(movement, *planner_use(planner, i));
  FOR_RANGE (i, uses)
    if (is_tracked(movement, planner_use(planner, i), MODE_WRITE)) save_slivers(movement, *planner_use(planner, i));
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (is_tracked(movement, use, MODE_WRITE)) note_write(movement, index, use);
  }
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (is_tracked(movement, use, MODE_CLOBBER)) drop(movement, use->replica, use->area, true, index);
  }
}

/* Splitting copy and fill nodes ------------------------------------------------------------------------------------ */

/* Lists in `fetches` where a copy node finds its source. */
static void find_copy_sources(movement_t *movement, const view_use_t *from, const view_use_t *to) {
  if (!valid_copies_has_slivers(&movement->valid, from->buffer, from->area, NONE) ||
      !fill_hubs(movement, from, memory_of(movement->planner, to))) {
    valid_copies_find_sources(&movement->valid, from->buffer, from->area, to->replica, &movement->fetches);
    return;
  }
  movement->fetches.count = 0;
  FOR_EACH (hub, movement->hubs.chosen)
    ARRAY_PUSH(&movement->planner->scratch, movement->fetches, (fetch_t){hub->area, NONE, hub->replica});
}

/* Adds the parts of a copy or a fill that write `to`, which lies in one replica. */
static void emit_parts(movement_t *movement, uint32_t index, view_use_t to) {
  const planner_t *planner = movement->planner;
  const operation_t whole = *planner_op(planner, index);
  operation_t part = {.kind = whole.kind, .node = whole.node, .whole = index};
  if (whole.kind == OP_FILL) {
    part.memory = memory_of(planner, &to);
    emit(movement, part, &to, 1);
  } else {
    const view_use_t source = *op_use(planner->program, &whole, 0);
    rect_t target = op_use(planner->program, &whole, 1)->area;
    view_use_t from = source;
    from.area = rect_translate(to.area, target, source.area);
    find_copy_sources(movement, &from, &to);
    FOR_EACH (fetch, movement->fetches)
      emit_copy(movement, part, use_of(planner, fetch->source, fetch->area, MODE_READ),
                use_of(planner, to.replica, rect_translate(fetch->area, source.area, target), MODE_WRITE));
  }
}

/* A window may take any piece of its bounds to any piece of the other end. So each such pair gets a part, which does
 * what falls to it in each run. `to` lies in one replica, and keeps the rest of its contents. */
static void emit_window_parts(movement_t *movement, uint32_t index, view_use_t to) {
  const planner_t *planner = movement->planner;
  const operation_t whole = *planner_op(planner, index);
  operation_t part = {.kind = whole.kind, .node = whole.node, .whole = index, .memory = memory_of(planner, &to)};
  to.window = 0;
  if (to.mode & MODE_READ) fetch_area(movement, to.replica, to.area);
  if (whole.kind == OP_FILL) {
    emit(movement, part, &to, 1);
    return;
  }
  const view_use_t source = *op_use(planner->program, &whole, 0);
  valid_copies_find_sources(&movement->valid, source.buffer, source.area, to.replica, &movement->fetches);
  FOR_EACH (fetch, movement->fetches)
    emit_copy(movement, part, use_of(planner, fetch->source, fetch->area, MODE_READ), to);
}

/* If there is only one part, the node's own operation does its work, and the part is removed. It was added last. */
static void absorb_only_part(movement_t *movement, uint32_t index) {
  program_t *program = movement->planner->program;
  operation_t *whole = &program->ops.items[index];
  const operation_t *part = &program->ops.items[program->ops.count - 1];
  for (uint32_t i = 0; i < part->uses.count; i++)
    program->uses.items[whole->uses.first + i].replica = op_use(program, part, i)->replica;
  whole->memory = part->memory;
  program->uses.count = part->uses.first;
  program->ops.count--;
  movement->sequence.count--;
}

/* Puts the parts between two joins, so that they run or are skipped together. The first join is new, and takes over the
 * node's incoming edges. The node's own operation becomes the second. */
static void enclose_parts(movement_t *movement, uint32_t index, uint32_t first_part) {
  planner_t *planner = movement->planner;
  uint32_t start = planner_add_join(planner);
  planner_op(planner, start)->cancellable = true;
  operation_t *whole = planner_op(planner, index);
  whole->cancellable = false;
  whole->kind = OP_JOIN;
  whole->memory = MEMORY_NONE;
  FOR_RANGE (i, whole->uses) planner_use(planner, i)->replica = NONE;
  FOR_RANGE (i, whole->edges) planner_edge(planner, i)->to = start;
  for (uint32_t part = first_part; part < start; part++) {
    if (planner_op(planner, part)->whole != index) continue; /* It is a transfer into a staging replica or a hub. */
    planner_add_part_edge(planner, start, part);
    planner_add_part_edge(planner, part, index);
  }
}

/* A copy's source may lie in several replicas. A fill that writes homes may span several shards. */
static bool needs_split(const operation_t *op) {
  return op->kind == OP_COPY || (op->kind == OP_FILL && op->memory == MEMORY_NONE);
}

static void split(movement_t *movement, uint32_t index) {
  planner_t *planner = movement->planner;
  range_t uses = planner_op(planner, index)->uses;
  const view_use_t to = *planner_use(planner, uses.first + uses.count - 1);
  save_slivers(movement, to);
  uint32_t first_part = planner->program->ops.count;
  bool has_window = op_moves_window(planner->program, planner_op(planner, index));
  movement->targets.count = 0;
  if (to.replica != NONE) {
    ARRAY_PUSH(&planner->scratch, movement->targets, to);
  } else {
    FOR_RANGE (home, planner_homes(planner, to.buffer)) {
      rect_t owned = rect_common(home_owned(planner, home), to.area);
      if (!rect_empty(owned)) ARRAY_PUSH(&planner->scratch, movement->targets, use_of(planner, home, owned, to.mode));
    }
  }
  FOR_EACH (target, movement->targets) (has_window ? emit_window_parts : emit_parts)(movement, index, *target);
  /* The bounds of two windows may overlap, so no part counts as written until all have found their sources. */
  FOR_EACH (target, movement->targets) note_write(movement, index, target);

  uint32_t part_count = 0;
  for (uint32_t i = first_part; i < planner->program->ops.count; i++)
    if (planner_op(planner, i)->whole == index) part_count++;
  if (part_count == 1) absorb_only_part(movement, index);
  else enclose_parts(movement, index, first_part);
}

/* The pass --------------------------------------------------------------------------------------------------------- */

/* A buffer needs transfers if two of its replicas can have the same element, or if a node that is split touches it.
 * Replicas in one memory never have the same element, unless they are homes or tiles, or are evicted. Returns whether
 * any buffer needs transfers. */
static bool find_buffers_to_transfer(movement_t *movement) {
  planner_t *planner = movement->planner;
  uint32_t *first_replica = arena_indices(&planner->scratch, planner->program->buffers.count);
  bool any = false;
  for (uint32_t i = 0; i < planner->program->replicas.count; i++) {
    const replica_t *replica = planner_replica(planner, i);
    if (first_replica[replica->buffer] == NONE) first_replica[replica->buffer] = i;
    const replica_t *first = planner_replica(planner, first_replica[replica->buffer]);
    bool is_apart = first == replica || (!first->is_home && first->memory == replica->memory);
    if (is_apart && !replica->is_tile) continue;
    movement->needs_transfers[replica->buffer] = true;
    any = true;
  }
  FOR_EACH (eviction, planner->program->evictions) {
    movement->needs_transfers[planner_replica(planner, eviction->replica)->buffer] = true;
    any = true;
  }
  FOR_EACH (op, planner->program->ops) {
    if (!needs_split(op)) continue;
    FOR_RANGE (i, op->uses) movement->needs_transfers[planner_use(planner, i)->buffer] = true;
    any = true;
  }
  return any;
}

static void write_back(movement_t *movement, uint32_t home) {
  planner_t *planner = movement->planner;
  valid_copies_find_missing(&movement->valid, planner_replica(planner, home)->area, home, &movement->fetches);
  FOR_EACH (fetch, movement->fetches) emit_write_back(movement, home, *fetch);
}

/* Follows the sequence, but puts each write-back right after its producer. Only its first mention counts. */
static void sort_with_early_write_backs(movement_t *movement) {
  planner_t *planner = movement->planner;
  indices_t preferred = {0};
  FOR_EACH (op, movement->sequence) {
    ARRAY_PUSH(&planner->scratch, preferred, *op);
    if (*op >= planner->program->lowered_count) continue;
    FOR_LIST (transfer, movement->cells, movement->write_backs[*op]) ARRAY_PUSH(&planner->scratch, preferred, transfer);
  }
  sort_program(planner, preferred);
}

/* A node that has begun must finish, so a cancel may not skip a transfer that its parts or its folds read from. */
static void protect_transfers_from_cancel(planner_t *planner) {
  for (uint32_t position = planner->program->order.count; position--;) {
    const operation_t *op = planner_op(planner, planner->program->order.items[position]);
    if (op->cancellable) continue;
    FOR_RANGE (i, op->edges) {
      const edge_t *edge = planner_edge(planner, i);
      operation_t *from = planner_op(planner, edge->from);
      if (edge->propagates_skip && op_is_transfer(from)) from->cancellable = false;
    }
  }
}

void pass_move(planner_t *planner) {
  const program_t *program = planner->program;
  movement_t movement = {.planner = planner, .needs_transfers = SCRATCH(planner, bool, program->buffers.count)};
  valid_copies_init(&movement.valid, planner);
  hubs_init(&movement.hubs, planner);
  if (!find_buffers_to_transfer(&movement)) return;
  movement.write_backs = arena_indices(&planner->scratch, program->lowered_count);

  /* A run begins with every home valid. The homes are the first replicas. */
  uint32_t home_count = 0;
  while (home_count < program->replicas.count && planner_replica(planner, home_count)->is_home) home_count++;
  for (uint32_t home = 0; home < home_count; home++)
    if (movement.needs_transfers[planner_replica(planner, home)->buffer])
      valid_copies_add(&movement.valid, home, planner_replica(planner, home)->area);

  for (uint32_t position = 0; position < program->order.count; position++) {
    uint32_t op = program->order.items[position];
    evict_before(&movement, position);
    if (needs_split(planner_op(planner, op))) split(&movement, op);
    else visit_op(&movement, op);
    ARRAY_PUSH(&planner->scratch, movement.sequence, op);
    emit_dormant_transfers(&movement, op);
  }
  evict_before(&movement, program->order.count);
  for (uint32_t home = 0; home < home_count; home++)
    if (movement.needs_transfers[planner_replica(planner, home)->buffer]) write_back(&movement, home);

  order_replicas(planner, movement.sequence, movement.needs_transfers);
  sort_with_early_write_backs(&movement);
  protect_transfers_from_cancel(planner);
}
