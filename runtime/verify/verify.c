/* The verifier cuts each buffer into cells along the sides of all its views and replicas, and follows each cell.
 *
 * For order, it goes through the nodes as they were added, and then through the operations on their replicas. Any two
 * that access a cell, of which one writes, must be ordered by happens-before. So must the users of replicas that share
 * space. All this is checked once for streams and once for replay.
 *
 * For data, each cell has a version, which is the operation that wrote it. Transfers copy versions. At each read, the
 * replica's cell must have the version that the buffer's cell would have if the nodes ran one at a time. */
#include "verify/verify.h"

#include "base/hash_table.h"
#include "verify/happens_before.h"

#include <stdlib.h>

static const uint32_t ORIGINAL = NONE - 1; /* the version that a home begins with; NONE stands for garbage */

/* The positions along one axis at which any use or replica cuts a buffer. */
typedef struct {
  ARRAY(size_t) lines;
} axis_t;

typedef struct {
  uint32_t
      space; /* a buffer's index for the buffer as the user sees it, or the count of buffers plus a replica's index */
  uint32_t x, y;    /* indices of lines */
  uint32_t version; /* the lowered operation whose write it has */
  uint32_t writer;  /* the last operation to write it */
  uint32_t readers; /* a list of the operations that have read it since */
} cell_t;

typedef struct {
  trap_t trap;
  arena_t arena, round; /* `round` is cleared between the checks for streams and for replay. */
  const program_t *program;
  const declaration_t *declared;

  const machine_t *machine;
  axis_t (*axes)[2]; /* for each buffer, its columns and its rows */

  /* The rest lie in `round`. */
  happens_before_t order;
  ARRAY(cell_t) cells;
  hash_table_t table;
  list_cells_t lists;
  indices_t found;
} verifier_t;

#define FAIL(...) VERIFY_FAIL(&verifier->arena, __VA_ARGS__)

/* Cells ------------------------------------------------------------------------------------------------------------ */

static int compare_sizes(const void *a, const void *b) {
  return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static void add_lines(verifier_t *verifier, uint32_t buffer, rect_t area) {
  const size_t lines[] = {area.x0, area.x1, area.y0, area.y1};
  for (int i = 0; i < 4; i++) ARRAY_PUSH(&verifier->arena, verifier->axes[buffer][i / 2].lines, lines[i]);
}

static void sort_lines(axis_t *axis) {
  if (!axis->lines.count) return;
  qsort(axis->lines.items, axis->lines.count, sizeof(size_t), compare_sizes);
  uint32_t kept = 1;
  FOR_EACH (line, axis->lines)
    if (*line != axis->lines.items[kept - 1]) axis->lines.items[kept++] = *line;
  axis->lines.count = kept;
}

static uint32_t line_index(const axis_t *axis, size_t line) {
  return (uint32_t)((const size_t *)bsearch(&line, axis->lines.items, axis->lines.count, sizeof line, compare_sizes) -
                    axis->lines.items);
}

static uint32_t cell_at(verifier_t *verifier, uint32_t space, uint32_t x, uint32_t y, bool is_home) {
  uint64_t hash = hash_mix(hash_mix(space, 0), (uint64_t)y << 32 | x);
  FOR_CANDIDATES (i, &verifier->table, hash)
    if (verifier->cells.items[i].space == space && verifier->cells.items[i].x == x && verifier->cells.items[i].y == y)
      return i;
  hash_table_add(&verifier->table, &verifier->round, hash, verifier->cells.count);
  return ARRAY_PUSH(&verifier->round, verifier->cells, (cell_t){space, x, y, is_home ? ORIGINAL : NONE, NONE, NONE});
}

/* Appends the cells of a rectangle to `found`, and returns their range there. They are the cells of a replica, or with
 * NONE those of the buffer as the user sees it. */
static range_t find_cells(verifier_t *verifier, uint32_t buffer, uint32_t replica, rect_t area) {
  range_t result = {verifier->found.count, 0};
  if (rect_empty(area)) return result;
  const axis_t *axes = verifier->axes[buffer];
  uint32_t space = replica == NONE ? buffer : verifier->program->buffers.count + replica;
  bool is_home = replica == NONE || verifier->program->replicas.items[replica].is_home;
  uint32_t x0 = line_index(&axes[0], area.x0), x1 = line_index(&axes[0], area.x1), y1 = line_index(&axes[1], area.y1);
  for (uint32_t y = line_index(&axes[1], area.y0); y < y1; y++)
    for (uint32_t x = x0; x < x1; x++) {
      uint32_t index = cell_at(verifier, space, x, y, is_home);
      ARRAY_PUSH(&verifier->round, verifier->found, index);
      result.count++;
    }
  return result;
}

static cell_t *found_cell(const verifier_t *verifier, uint32_t i) {
  return &verifier->cells.items[verifier->found.items[i]];
}

/* Order ------------------------------------------------------------------------------------------------------------ */

/* An `id` is an operation's index, plus the count of operations if it belongs to the second run. */
static label_t name_of(const verifier_t *verifier, uint32_t id) {
  return op_label(verifier->program, id % verifier->program->ops.count);
}

static void require(verifier_t *verifier, uint32_t before, uint32_t after, const char *what) {
  if (before != NONE && before != after && !happens_before(&verifier->order, before, after))
    FAIL("%s, %s%s may run before %s, and both use %s", verifier->order.mode, name_of(verifier, after).text,
         after >= verifier->program->ops.count && before < verifier->program->ops.count ? " of the next run" : "",
         name_of(verifier, before).text, what);
}

/* Making a label is slow, so this makes one only for a failure. */
static void require_for(verifier_t *verifier, uint32_t before, uint32_t after, uint32_t buffer) {
  if (before != NONE && before != after && !happens_before(&verifier->order, before, after))
    require(verifier, before, after, program_buffer_label(verifier->program, buffer).text);
}

static void check_access(verifier_t *verifier, uint32_t id, const view_use_t *use, uint32_t replica) {
  verifier->found.count = 0;
  FOR_RANGE (i, find_cells(verifier, use->buffer, replica, use->area)) {
    cell_t *cell = found_cell(verifier, i);
    require_for(verifier, cell->writer, id, use->buffer);
    if (!(use->mode & MODE_WRITE)) {
      cell->readers = list_push(&verifier->round, &verifier->lists, id, cell->readers);
      continue;
    }
    FOR_LIST (reader, verifier->lists, cell->readers) require_for(verifier, reader, id, use->buffer);
    cell->readers = NONE;
    cell->writer = id;
  }
}

static void check_declared_order(verifier_t *verifier) {
  const program_t *program = verifier->program;
  /* An explicit edge ends at a node's own work, and starts at its last operation. */
  uint32_t *work = arena_indices(&verifier->round, verifier->declared->nodes.count);
  uint32_t *last = arena_indices(&verifier->round, verifier->declared->nodes.count);
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (op->uses.first == op_node(program, op)->uses.first && work[op->node] == NONE) work[op->node] = index;
    last[op->node] = index;
    FOR_RANGE (i, op->uses) check_access(verifier, index, &verifier->program->uses.items[i], NONE);
  }
  FOR_EACH (edge, verifier->declared->edges) require(verifier, last[edge->before], work[edge->after], "an edge");
  for (uint32_t index = program->lowered_count; index < program->ops.count; index++)
    if (program->ops.items[index].whole != NONE) require(verifier, index, program->ops.items[index].whole, "one node");
  for (uint32_t index = 0; index < program->ops.count; index++)
    if (!happens_before_end(&verifier->order, index))
      FAIL("%s, a run may end before %s", verifier->order.mode, name_of(verifier, index).text);
}

/* Data ------------------------------------------------------------------------------------------------------------- */

static bool can_reach(const machine_t *machine, const operation_t *op, const view_use_t *use, memory_id_t memory) {
  if (op->kind == OP_COPY) {
    if (op->segment == NONE) return true; /* A worker can copy from and to any memory. */
    if (!memory_is_device(memory)) return memory != MEMORY_PAGEABLE;
    return memory == op->memory || (machine->devices[op->memory].peers & bit(memory));
  }
  if (!memory_is_device(op->memory)) return !memory_is_device(memory);
  return memory == op->memory || (use->implicit && memory == MEMORY_PINNED);
}

static void check_reachable(verifier_t *verifier, uint32_t index, const view_use_t *use) {
  const operation_t *op = &verifier->program->ops.items[index];
  if (use->replica == NONE)
    FAIL("%s has no replica of %s", name_of(verifier, index).text,
         program_buffer_label(verifier->program, use->buffer).text);
  const replica_t *replica = use_replica(verifier->program, use);
  if (!can_reach(verifier->machine, op, use, replica->memory) || replica->buffer != use->buffer ||
      !rect_contains(replica->area, use->area) || (use->implicit && !replica->is_home))
    FAIL("%s cannot reach its replica of %s", name_of(verifier, index).text,
         program_buffer_label(verifier->program, use->buffer).text);
}

/* A replica's cells must have the versions that the buffer's cells have now. It has been checked that the program keeps
 * the order of conflicting nodes, so walking it in its own order is as good as walking the nodes as they were added. */
static void check_current(verifier_t *verifier, uint32_t reader, uint32_t replica, rect_t area) {
  uint32_t buffer = verifier->program->replicas.items[replica].buffer;
  verifier->found.count = 0;
  range_t wanted = find_cells(verifier, buffer, NONE, area), got = find_cells(verifier, buffer, replica, area);
  for (uint32_t i = 0; i < wanted.count; i++)
    if (found_cell(verifier, wanted.first + i)->version != found_cell(verifier, got.first + i)->version)
      FAIL("%s finds stale bytes in %s %s", reader == NONE ? "the end of the run" : name_of(verifier, reader).text,
           program_buffer_label(verifier->program, buffer).text, rect_label(area).text);
}

static void set_version(verifier_t *verifier, const view_use_t *use, uint32_t replica, uint32_t version) {
  verifier->found.count = 0;
  FOR_RANGE (i, find_cells(verifier, use->buffer, replica, use->area)) found_cell(verifier, i)->version = version;
}

static void simulate_transfer(verifier_t *verifier, uint32_t index, const view_use_t *from, const view_use_t *to) {
  if (from->buffer != to->buffer || !rect_equal(from->area, to->area))
    FAIL("%s moves bytes to another place", name_of(verifier, index).text);
  verifier->found.count = 0;
  range_t source = find_cells(verifier, from->buffer, from->replica, from->area),
          target = find_cells(verifier, to->buffer, to->replica, to->area);
  for (uint32_t i = 0; i < source.count; i++)
    found_cell(verifier, target.first + i)->version = found_cell(verifier, source.first + i)->version;
}

/* A part of a copy must move its bytes by the same distance as the whole. */
static void check_part(verifier_t *verifier, uint32_t index) {
  const program_t *program = verifier->program;
  const operation_t *part = &program->ops.items[index], *whole = &program->ops.items[part->whole];
  rect_t target = op_use(program, whole, whole->uses.count - 1)->area,
         to = op_use(program, part, part->uses.count - 1)->area;
  if (!rect_contains(target, to) ||
      !rect_equal(op_use(program, part, 0)->area, rect_translate(to, target, op_use(program, whole, 0)->area)))
    FAIL("a part of %s lies in the wrong place", name_of(verifier, index).text);
}

static void simulate_op(verifier_t *verifier, uint32_t index) {
  const program_t *program = verifier->program;
  const operation_t *op = &program->ops.items[index];
  /* The parts of a split node write the replicas, and the join that ends it writes the buffer as the user sees it. */
  bool is_split = op->kind == OP_JOIN && op->node != NONE &&
                  (op_node(program, op)->kind == NODE_COPY || op_node(program, op)->kind == NODE_FILL);
  if (op->kind == OP_JOIN && !is_split) return;
  if (op->whole != NONE) check_part(verifier, index);
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &verifier->program->uses.items[i];
    if (is_split || !use_has_bytes(verifier->program, use)) continue;
    check_reachable(verifier, index, use);
    if ((use->mode & MODE_READ) && op->node != NONE) check_current(verifier, index, use->replica, use->area);
  }
  if (op_is_transfer(op)) {
    simulate_transfer(verifier, index, op_use(program, op, 0), op_use(program, op, 1));
    return;
  }
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &verifier->program->uses.items[i];
    if (!(use->mode & MODE_WRITE) || !use_has_bytes(verifier->program, use)) continue;
    if (!is_split) set_version(verifier, use, use->replica, op->whole == NONE ? index : op->whole);
    if (op->whole == NONE) set_version(verifier, use, NONE, index);
  }
}

static void check_data(verifier_t *verifier) {
  const program_t *program = verifier->program;
  FOR_EACH (index, program->order) simulate_op(verifier, *index);
  for (uint32_t replica = 0; replica < program->replicas.count; replica++)
    if (program->replicas.items[replica].is_home)
      check_current(verifier, NONE, replica, program->replicas.items[replica].area);
}

/* Replicas --------------------------------------------------------------------------------------------------------- */

/* A second run shares only tokens and fixed homes with the first. */
static void check_replica_order(verifier_t *verifier, uint32_t run) {
  const program_t *program = verifier->program;
  FOR_EACH (index, program->order)
    FOR_RANGE (i, program->ops.items[*index].uses) {
      const view_use_t *use = &verifier->program->uses.items[i];
      bool is_token = use_buffer(program, use)->kind == BUFFER_TOKEN;
      bool in_replica = use->replica != NONE;
      bool is_shared = is_token || (in_replica && use_replica(program, use)->home);
      if (run == 0 ? in_replica : is_shared)
        check_access(verifier, run * program->ops.count + *index, use, use->replica);
    }
}

/* Returns a list of users for each replica that is not a home, and lists those replicas in the order of first use. */
static const uint32_t *find_users(verifier_t *verifier, indices_t *by_first_use) {
  const program_t *program = verifier->program;
  uint32_t *users = arena_indices(&verifier->round, program->replicas.count);
  FOR_EACH (index, program->order)
    FOR_RANGE (i, program->ops.items[*index].uses) {
      uint32_t replica = program->uses.items[i].replica;
      if (replica == NONE || program->replicas.items[replica].is_home) continue;
      if (users[replica] == NONE) ARRAY_PUSH(&verifier->round, *by_first_use, replica);
      users[replica] = list_push(&verifier->round, &verifier->lists, *index, users[replica]);
    }
  return users;
}

static void require_all_before(verifier_t *verifier, uint32_t earlier_users, uint32_t later_users) {
  FOR_LIST (after, verifier->lists, later_users)
    FOR_LIST (before, verifier->lists, earlier_users) {
      if (before == after) FAIL("two replicas of %s share space", name_of(verifier, after).text);
      require(verifier, before, after, "the same space");
    }
}

/* If two replicas share bytes of a block, all users of the earlier one must come before all users of the later one. */
static void check_shared_space(verifier_t *verifier) {
  const program_t *program = verifier->program;
  indices_t by_first_use = {0};
  const uint32_t *users = find_users(verifier, &by_first_use);
  axis_t *blocks = ARENA_NEW(&verifier->round, axis_t, MEMORY_COUNT);
  FOR_EACH (index, by_first_use) {
    const replica_t *replica = &program->replicas.items[*index];
    size_t end = replica->offset + replica_space(program, replica);
    if (end > program->block_sizes[replica->memory])
      FAIL("a replica of %s lies outside its block", program_buffer_label(program, replica->buffer).text);
    ARRAY_PUSH(&verifier->round, blocks[replica->memory].lines, replica->offset);
    ARRAY_PUSH(&verifier->round, blocks[replica->memory].lines, end);
  }
  uint32_t *last_replica[MEMORY_COUNT]; /* for each interval between two lines of each block */
  for (int memory = 0; memory < MEMORY_COUNT; memory++) {
    sort_lines(&blocks[memory]);
    last_replica[memory] = arena_indices(&verifier->round, blocks[memory].lines.count);
  }

  FOR_EACH (index, by_first_use) {
    const replica_t *replica = &program->replicas.items[*index];
    const axis_t *block = &blocks[replica->memory];
    uint32_t end = line_index(block, replica->offset + replica_space(program, replica));
    uint32_t checked = NONE;
    for (uint32_t interval = line_index(block, replica->offset); interval < end; interval++) {
      uint32_t earlier = last_replica[replica->memory][interval];
      last_replica[replica->memory][interval] = *index;
      if (earlier == NONE || earlier == checked) continue;
      checked = earlier;
      require_all_before(verifier, users[earlier], users[*index]);
    }
  }
}

static void verify(void *context) {
  verifier_t *verifier = context;
  verifier->axes = arena_alloc(&verifier->arena, verifier->program->buffers.count, sizeof *verifier->axes);
  FOR_EACH (use, verifier->program->uses) add_lines(verifier, use->buffer, use->area);
  FOR_EACH (replica, verifier->program->replicas) add_lines(verifier, replica->buffer, replica->area);
  for (uint32_t i = 0; i < verifier->program->buffers.count; i++) {
    sort_lines(&verifier->axes[i][0]);
    sort_lines(&verifier->axes[i][1]);
  }

  int runs = verifier->machine->max_in_flight > 1 ? 2 : 1;
  int rounds = verifier->program->launches.count ? 2 : 1;
  for (int round = 0; round < rounds; round++) {
    arena_clear(&verifier->round);
    memset(&verifier->order, 0, sizeof *verifier - offsetof(verifier_t, order));
    happens_before_build(&verifier->order, &verifier->round, verifier->program, round == 1, runs);
    check_declared_order(verifier);
    for (int run = 0; run < runs; run++) check_replica_order(verifier, (uint32_t)run);
    check_shared_space(verifier);
  }
  check_data(verifier);
  verify_alignment(&verifier->round, verifier->program);
}

kedge_status verify_program(const program_t *program, const declaration_t *declared, const machine_t *machine,
                            kedge_error *error) {
  verifier_t verifier = {.program = program, .declared = declared, .machine = machine};
  verifier.arena.trap = &verifier.trap;
  verifier.round.trap = &verifier.trap;
  trap_call(&verifier.trap, verify, &verifier);
  arena_clear(&verifier.round);
  arena_clear(&verifier.arena);
  return error_copy(error, &verifier.trap.error);
}
