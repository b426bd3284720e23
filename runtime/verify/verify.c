/* verify: follows a program's bytes cell by cell. First the graph is run one node at a time, to learn which write each
 * read must see. Then the operations are run on their replicas, and each pair that touches a cell must be ordered. */
#include "verify/verify.h"

#include "base/hash_table.h"
#include "verify/happens_before.h"

#include <stdlib.h>

static const uint32_t ORIGINAL = NONE - 1; /* what a home held before the run; NONE is garbage */

/* The lines along which any use or replica cuts a buffer. */
typedef struct {
  ARRAY(size_t) lines;
} axis_t;

typedef struct {
  uint32_t space, x, y; /* a space is a buffer as declared, or after those a replica */
  uint32_t version;     /* the lowered operation whose write it holds */
  uint32_t writer, readers;
} cell_t;

typedef struct {
  trap_t trap;
  arena_t arena, round; /* `round` lasts for one way of executing */
  const program_t *program;
  const declaration_t *declared;

  const machine_t *machine;
  axis_t (*axes)[2];
  causality_t order;
  ARRAY(cell_t) cells;
  hash_table_t table;
  list_cells_t lists;
  indices_t found;
} verifier_t;

#define FAIL(...) VERIFY_FAIL(&state->arena, __VA_ARGS__)

/* Cells ------------------------------------------------------------------------------------------------------------ */

static int compare_sizes(const void *a, const void *b) {
  return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static void add_lines(verifier_t *state, uint32_t buffer, rect_t area) {
  const size_t lines[] = {area.x0, area.x1, area.y0, area.y1};
  for (int i = 0; i < 4; i++) ARRAY_PUSH(&state->arena, state->axes[buffer][i / 2].lines, lines[i]);
}

static void settle(axis_t *along) {
  if (!along->lines.count) return;
  qsort(along->lines.items, along->lines.count, sizeof(size_t), compare_sizes);
  uint32_t kept = 1;
  FOR_EACH (line, along->lines)
    if (*line != along->lines.items[kept - 1]) along->lines.items[kept++] = *line;
  along->lines.count = kept;
}

static uint32_t line_index(const axis_t *along, size_t line) {
  return (uint32_t)((const size_t *)bsearch(&line, along->lines.items, along->lines.count, sizeof line, compare_sizes) -
                    along->lines.items);
}

static uint32_t cell_at(verifier_t *state, uint32_t space, uint32_t x, uint32_t y, bool is_home) {
  uint64_t hash = hash_mix(hash_mix(space, 0), (uint64_t)y << 32 | x);
  for (uint32_t probe = 0, i; (i = hash_table_next(&state->table, hash, &probe)) != NONE;)
    if (state->cells.items[i].space == space && state->cells.items[i].x == x && state->cells.items[i].y == y) return i;
  hash_table_add(&state->table, &state->round, hash, state->cells.count);
  return ARRAY_PUSH(&state->round, state->cells, (cell_t){space, x, y, is_home ? ORIGINAL : NONE, NONE, NONE});
}

/* Finds the cells of a rectangle in a replica, or with NONE in the buffer as declared. Returns their range in `found`.
 */
static range_t find_cells(verifier_t *state, uint32_t buffer, uint32_t held, rect_t area) {
  range_t result = {state->found.count, 0};
  if (rect_empty(area)) return result;
  const axis_t *axes = state->axes[buffer];
  uint32_t space = held == NONE ? buffer : state->program->buffers.count + held;
  bool is_home = held == NONE || state->program->replicas.items[held].is_home;
  uint32_t x0 = line_index(&axes[0], area.x0), x1 = line_index(&axes[0], area.x1), y1 = line_index(&axes[1], area.y1);
  for (uint32_t y = line_index(&axes[1], area.y0); y < y1; y++)
    for (uint32_t x = x0; x < x1; x++, result.count++) {
      uint32_t index = cell_at(state, space, x, y, is_home);
      ARRAY_PUSH(&state->round, state->found, index);
    }
  return result;
}

static cell_t *found_cell(const verifier_t *state, uint32_t i) { return &state->cells.items[state->found.items[i]]; }

/* Order ------------------------------------------------------------------------------------------------------------ */

static label_t name_of(const verifier_t *state, uint32_t id) {
  return op_label(state->program, id % state->program->ops.count);
}

static void require(verifier_t *state, uint32_t before, uint32_t after, const char *what) {
  if (before != NONE && before != after && !causality_orders(&state->order, before, after))
    FAIL("%s, %s%s may run before %s, and both use %s", state->order.mode, name_of(state, after).text,
         after >= state->program->ops.count && before < state->program->ops.count ? " of the next run" : "",
         name_of(state, before).text, what);
}

static void require_for(verifier_t *state, uint32_t before, uint32_t after, uint32_t buffer) {
  if (before != NONE && before != after && !causality_orders(&state->order, before, after))
    require(state, before, after, program_buffer_label(state->program, buffer).text);
}

static void touch(verifier_t *state, uint32_t id, const view_use_t *use, uint32_t held) {
  state->found.count = 0;
  FOR_RANGE (i, find_cells(state, use->buffer, held, use->area)) {
    cell_t *cell = found_cell(state, i);
    require_for(state, cell->writer, id, use->buffer);
    if (!(use->mode & MODE_WRITE)) {
      cell->readers = list_push(&state->round, &state->lists, id, cell->readers);
      continue;
    }
    for (; cell->readers != NONE; cell->readers = state->lists.items[cell->readers].tail)
      require_for(state, state->lists.items[cell->readers].head, id, use->buffer);
    cell->writer = id;
  }
}

static void check_declared_order(verifier_t *state) {
  const program_t *program = state->program;
  uint32_t *first = arena_indices(&state->round, state->declared->nodes.count),
           *last = arena_indices(&state->round, state->declared->nodes.count);
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (op->uses.first == op_node(program, op)->uses.first && first[op->node] == NONE) first[op->node] = index;
    last[op->node] = index;
    FOR_RANGE (i, op->uses) touch(state, index, &state->program->uses.items[i], NONE);
  }
  FOR_EACH (given, state->declared->edges) require(state, last[given->before], first[given->after], "an edge");
  for (uint32_t index = program->lowered_count; index < program->ops.count; index++)
    if (program->ops.items[index].whole != NONE) require(state, index, program->ops.items[index].whole, "one node");
  for (uint32_t index = 0; index < program->ops.count; index++)
    if (!causality_ends(&state->order, index))
      FAIL("%s, a run may end before %s", state->order.mode, name_of(state, index).text);
}

/* Data ------------------------------------------------------------------------------------------------------------- */

static void check_reach(verifier_t *state, uint32_t index, const view_use_t *use) {
  const operation_t *op = &state->program->ops.items[index];
  if (use->replica == NONE)
    FAIL("%s has no replica of %s", name_of(state, index).text, program_buffer_label(state->program, use->buffer).text);
  const replica_t *held = use_replica(state->program, use);
  bool reached;
  if (op->kind == OP_COPY)
    reached = op->segment == NONE ||
              (held->memory != MEMORY_PAGEABLE && (!memory_is_device(held->memory) || held->memory == op->memory ||
                                                   (state->machine->devices[op->memory].peers & bit(held->memory))));
  else
    reached = memory_is_device(op->memory)
                  ? held->memory == op->memory || (use->implicit && held->memory == MEMORY_PINNED)
                  : !memory_is_device(held->memory);
  if (!reached || held->buffer != use->buffer || !rect_contains(held->area, use->area) ||
      (use->implicit && !held->is_home))
    FAIL("%s cannot reach its replica of %s", name_of(state, index).text,
         program_buffer_label(state->program, use->buffer).text);
}

/* A replica's cells must hold what the graph's do now. The program keeps the order of conflicting nodes, which was
 * checked, so walking it in its own order is as good as walking the nodes in theirs. */
static void check_current(verifier_t *state, uint32_t reader, uint32_t held, rect_t area) {
  uint32_t buffer = state->program->replicas.items[held].buffer;
  state->found.count = 0;
  range_t wanted = find_cells(state, buffer, NONE, area), got = find_cells(state, buffer, held, area);
  for (uint32_t i = 0; i < wanted.count; i++)
    if (found_cell(state, wanted.first + i)->version != found_cell(state, got.first + i)->version)
      FAIL("%s finds stale bytes in %s %s", reader == NONE ? "the end of the run" : name_of(state, reader).text,
           program_buffer_label(state->program, buffer).text, rect_label(area).text);
}

static void set_version(verifier_t *state, const view_use_t *use, uint32_t held, uint32_t version) {
  state->found.count = 0;
  FOR_RANGE (i, find_cells(state, use->buffer, held, use->area)) found_cell(state, i)->version = version;
}

static void follow_transfer(verifier_t *state, uint32_t index, const view_use_t *from, const view_use_t *to) {
  if (from->buffer != to->buffer || !rect_equal(from->area, to->area))
    FAIL("%s moves bytes to another place", name_of(state, index).text);
  state->found.count = 0;
  range_t source = find_cells(state, from->buffer, from->replica, from->area),
          target = find_cells(state, to->buffer, to->replica, to->area);
  for (uint32_t i = 0; i < source.count; i++)
    found_cell(state, target.first + i)->version = found_cell(state, source.first + i)->version;
}

static void check_part(verifier_t *state, uint32_t index) {
  const program_t *program = state->program;
  const operation_t *part = &program->ops.items[index], *whole = &program->ops.items[part->whole];
  rect_t target = op_use(program, whole, whole->uses.count - 1)->area,
         to = op_use(program, part, part->uses.count - 1)->area;
  if (!rect_contains(target, to) ||
      !rect_equal(op_use(program, part, 0)->area, rect_translate(to, target, op_use(program, whole, 0)->area)))
    FAIL("a part of %s lies in the wrong place", name_of(state, index).text);
}

static void follow_op(verifier_t *state, uint32_t index) {
  const program_t *program = state->program;
  const operation_t *op = &program->ops.items[index];
  bool is_split = op->kind == OP_JOIN && op->node != NONE &&
                  (op_node(program, op)->kind == NODE_COPY || op_node(program, op)->kind == NODE_FILL);
  if (op->kind == OP_JOIN && !is_split) return;
  if (op->whole != NONE) check_part(state, index);
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &state->program->uses.items[i];
    if (is_split || !use_has_bytes(state->program, use)) continue;
    check_reach(state, index, use);
    if ((use->mode & MODE_READ) && op->node != NONE) check_current(state, index, use->replica, use->area);
  }
  if (op_is_transfer(op)) {
    follow_transfer(state, index, op_use(program, op, 0), op_use(program, op, 1));
    return;
  }
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &state->program->uses.items[i];
    if (!(use->mode & MODE_WRITE) || !use_has_bytes(state->program, use)) continue;
    if (!is_split) set_version(state, use, use->replica, op->whole == NONE ? index : op->whole);
    if (op->whole == NONE) set_version(state, use, NONE, index);
  }
}

static void check_data(verifier_t *state) {
  const program_t *program = state->program;
  FOR_EACH (index, program->order) follow_op(state, *index);
  for (uint32_t held = 0; held < program->replicas.count; held++)
    if (program->replicas.items[held].is_home) check_current(state, NONE, held, program->replicas.items[held].area);
}

/* Replicas ----------------------------------------------------------------------------------------------------------
 */

/* A second run shares only tokens and fixed homes with the first. */
static void check_replica_order(verifier_t *state, uint32_t run) {
  const program_t *program = state->program;
  FOR_EACH (index, program->order)
    FOR_RANGE (i, program->ops.items[*index].uses) {
      const view_use_t *use = &state->program->uses.items[i];
      bool is_token = state->program->buffers.items[use->buffer].kind == BUFFER_TOKEN,
           in_replica = use->replica != NONE;
      if (run ? is_token || (in_replica && use_replica(program, use)->home) : in_replica)
        touch(state, run * program->ops.count + *index, use, use->replica);
    }
}

/* Replicas that share bytes of a block must take turns: all that touch the earlier before all that touch the later. */
static void check_shared_space(verifier_t *state) {
  const program_t *program = state->program;
  uint32_t *touchers = arena_indices(&state->round, program->replicas.count);
  indices_t by_birth = {0};
  axis_t *addresses = ARENA_NEW(&state->round, axis_t, MEMORY_COUNT);
  FOR_EACH (index, program->order)
    FOR_RANGE (i, program->ops.items[*index].uses) {
      uint32_t held = state->program->uses.items[i].replica;
      if (held == NONE || program->replicas.items[held].is_home) continue;
      if (touchers[held] == NONE) ARRAY_PUSH(&state->round, by_birth, held);
      touchers[held] = list_push(&state->round, &state->lists, *index, touchers[held]);
    }
  FOR_EACH (held, by_birth) {
    const replica_t *replica = &program->replicas.items[*held];
    ARRAY_PUSH(&state->round, addresses[replica->memory].lines, replica->offset);
    ARRAY_PUSH(&state->round, addresses[replica->memory].lines, replica->offset + replica_space(program, replica));
    if (replica->offset + replica_space(program, replica) > program->block_sizes[replica->memory])
      FAIL("a replica of %s lies outside its block", program_buffer_label(state->program, replica->buffer).text);
  }
  uint32_t *tenants[MEMORY_COUNT];
  for (int memory = 0; memory < MEMORY_COUNT; memory++)
    settle(&addresses[memory]), tenants[memory] = arena_indices(&state->round, addresses[memory].lines.count);

  FOR_EACH (held, by_birth) {
    const replica_t *replica = &program->replicas.items[*held];
    uint32_t end = line_index(&addresses[replica->memory], replica->offset + replica_space(program, replica)),
             checked = NONE;
    for (uint32_t at = line_index(&addresses[replica->memory], replica->offset); at < end; at++) {
      uint32_t earlier = tenants[replica->memory][at];
      tenants[replica->memory][at] = *held;
      if (earlier == NONE || earlier == checked) continue;
      checked = earlier;
      for (uint32_t after = touchers[*held]; after != NONE; after = state->lists.items[after].tail)
        for (uint32_t before = touchers[earlier]; before != NONE; before = state->lists.items[before].tail) {
          if (state->lists.items[before].head == state->lists.items[after].head)
            FAIL("two replicas of %s share space", name_of(state, state->lists.items[after].head).text);
          require(state, state->lists.items[before].head, state->lists.items[after].head, "the same space");
        }
    }
  }
}

static void verify(void *context) {
  verifier_t *state = context;
  state->axes = arena_alloc(&state->arena, state->program->buffers.count, sizeof *state->axes);
  FOR_EACH (use, state->program->uses) add_lines(state, use->buffer, use->area);
  FOR_EACH (held, state->program->replicas) add_lines(state, held->buffer, held->area);
  for (uint32_t i = 0; i < state->program->buffers.count; i++) settle(&state->axes[i][0]), settle(&state->axes[i][1]);

  int runs = state->machine->max_in_flight > 1 ? 2 : 1;
  for (int replayed = 0; replayed < (state->program->launches.count ? 2 : 1); replayed++) {
    arena_clear(&state->round);
    memset(&state->cells, 0, sizeof *state - offsetof(verifier_t, cells));
    causality_build(&state->order, &state->round, state->program, replayed, runs);
    check_declared_order(state);
    for (int run = 0; run < runs; run++) check_replica_order(state, (uint32_t)run);
    check_shared_space(state);
  }
  check_data(state);
  verify_alignment(&state->round, state->program);
}

kedge_status verify_program(const program_t *program, const declaration_t *declared, const machine_t *machine,
                            kedge_error *error) {
  verifier_t state = {.program = program, .declared = declared, .machine = machine};
  state.arena.trap = state.round.trap = &state.trap;
  trap_call(&state.trap, verify, &state);
  arena_clear(&state.round);
  arena_clear(&state.arena);
  return error_copy(error, &state.trap.error);
}
