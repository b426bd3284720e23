/* The verifier's check of the border between a body and the scope around it. The other checks take each for a program
 * of its own, and the body's loans for homes. This one shows that the two fit together. */
#include "verify/patch_map.h"
#include "verify/verify.h"

typedef struct {
  verifier_t verifier;
  const program_t *around, *body;
  const operation_t *control;
  const range_t *users;
  /* A *place* is a replica of the scope around, or a token, which has none. The control operation uses these. There may
   * be very many bodies, so no check takes time for the other places. */
  indices_t places;
  patch_maps_t read, written; /* for each of those, the parts that the control operation reads and writes */
  uint32_t *map_of_home;      /* for each home of the body, its index among the places, or NONE */
} checker_t;

#define FAIL(...) VERIFY_FAIL(&checker->verifier.arena, __VA_ARGS__)

static label_t control_label(const checker_t *checker) {
  return node_label(checker->around->declared, checker->control->node);
}

static uint32_t token_place(const checker_t *checker, uint32_t number) {
  return checker->around->replicas.count + number;
}

/* Returns NONE if the value is not there. */
static uint32_t index_in(indices_t sorted, uint32_t value) {
  uint32_t rank = indices_rank(sorted.items, sorted.count, value);
  return rank < sorted.count && sorted.items[rank] == value ? rank : NONE;
}

/* The buffer as the user declared it. A constant's copy stands for the constant. */
static uint32_t declared_buffer(const program_t *program, const view_use_t *use) {
  const declaration_t *declared = program->declared;
  return buffer_number(declared, declared->uses.items[use - program->uses.items].buffer);
}

static uint32_t place_of(const checker_t *checker, const view_use_t *use) {
  return use->replica == NONE ? token_place(checker, declared_buffer(checker->around, use)) : use->replica;
}

static void note_control_uses(checker_t *checker) {
  const program_t *around = checker->around;
  FOR_RANGE (i, checker->control->uses)
    ARRAY_PUSH(&checker->verifier.arena, checker->places, place_of(checker, &around->uses.items[i]));
  indices_sort_unique(&checker->places);
  patch_maps_init(&checker->read, &checker->verifier, checker->places.count);
  patch_maps_init(&checker->written, &checker->verifier, checker->places.count);
  FOR_RANGE (i, checker->control->uses) {
    const view_use_t *use = &around->uses.items[i];
    if (rect_empty(use->area)) continue;
    uint32_t map = index_in(checker->places, place_of(checker, use));
    if (use->mode & MODE_READ) patch_map_set(&checker->read, map, use->area, 0);
    if (use->mode & MODE_WRITE) patch_map_set(&checker->written, map, use->area, 0);
  }
}

static uint32_t find_shard(const checker_t *checker, const replica_t *shard) {
  for (uint32_t i = 0; i < checker->places.count && checker->places.items[i] < checker->around->replicas.count; i++) {
    const replica_t *replica = &checker->around->replicas.items[checker->places.items[i]];
    if (replica->is_home && replica->home == shard->home && replica->memory == shard->memory) return i;
  }
  return NONE;
}

/* Loans are the body's homes in their order, but for the shards of stores, which are the same in both scopes. */
static void find_lent_replicas(checker_t *checker) {
  const program_t *around = checker->around, *body = checker->body;
  const loan_t *loan = body->declared->loans.items;
  for (uint32_t i = 0; i < body->replicas.count && body->replicas.items[i].is_home; i++) {
    const replica_t *home = &body->replicas.items[i];
    if (body->buffers.items[home->buffer].kind == BUFFER_STORE) {
      checker->map_of_home[i] = find_shard(checker, home);
      continue;
    }
    const view_use_t *lender = op_use(around, checker->control, loan->lender);
    const replica_t *lent = lender->replica == NONE ? NULL : use_replica(around, lender);
    if (!lent || declared_buffer(around, lender) != buffer_number(body->declared, home->buffer) ||
        !rect_equal(lender->area, home->area) || lent->memory != home->memory || lent->pitch != home->pitch)
      FAIL("%s does not lend %s as its body takes it", control_label(checker).text,
           program_buffer_label(body, home->buffer).text);
    checker->map_of_home[i] = index_in(checker->places, lender->replica);
    loan++;
  }
}

static bool covers(patch_maps_t *maps, uint32_t map, rect_t area) {
  size_t size = 0;
  if (rect_empty(area)) return true;
  if (map == NONE) return false;
  patch_map_find(maps, map, area);
  FOR_EACH (patch, maps->found) size += rect_size(patch->area);
  return size == rect_size(area);
}

/* The scope around takes each replica that the control operation writes to be valid afterwards, whichever body ran. */
static void check_written_are_homes(checker_t *checker) {
  const program_t *around = checker->around, *body = checker->body;
  patch_maps_t kept;
  patch_maps_init(&kept, &checker->verifier, checker->places.count);
  for (uint32_t i = 0; i < body->replicas.count && body->replicas.items[i].is_home; i++)
    if (checker->map_of_home[i] != NONE) patch_map_set(&kept, checker->map_of_home[i], body->replicas.items[i].area, 0);
  FOR_RANGE (i, checker->control->uses) {
    const view_use_t *use = &around->uses.items[i];
    if (!(use->mode & MODE_WRITE) || use->replica == NONE || use_buffer(around, use)->is_workspace) continue;
    if (!covers(&kept, index_in(checker->places, use->replica), use->area))
      FAIL("%s writes %s %s in a replica that one of its bodies does not keep valid", control_label(checker).text,
           program_buffer_label(around, use->buffer).text, rect_label(use->area).text);
  }
}

static void check_covered(checker_t *checker, const view_use_t *use, uint32_t map, rect_t area) {
  if (covers(&checker->read, map, area) && (!(use->mode & MODES_THAT_STORE) || covers(&checker->written, map, area)))
    return;
  FAIL("%s does not declare what its body does with %s %s", control_label(checker).text,
       program_buffer_label(checker->body, use->buffer).text, rect_label(area).text);
}

/* Scratch with no home is lost between iterations, and unseen outside. So no node outside the bodies may name it, and
 * no window may leave a part of it as it was. */
static void check_own_scratch(checker_t *checker, const view_use_t *use) {
  const declaration_t *whole = checker->body->declared->whole;
  uint32_t node = node_number(checker->around->declared, checker->control->node);
  const uint32_t *bodies = whole->controls.items[whole->nodes.items[node].control].bodies;
  range_t last = whole->bodies.items[bodies[bodies[1] != NONE]].nodes;
  range_t users = checker->users[buffer_number(checker->body->declared, use->buffer)];
  bool writes_window = use->window && use->may_be_unwritten && (use->mode & MODE_WRITE);
  if (users.first <= node || users.first + users.count > last.first + last.count || writes_window)
    FAIL("the body of %s keeps %s to itself", control_label(checker).text,
         program_buffer_label(checker->body, use->buffer).text);
}

/* The body may take bytes from any home that has them, and leaves its results in all. */
static void check_use(checker_t *checker, const view_use_t *use) {
  const program_t *body = checker->body;
  const buffer_decl_t *buffer = use_buffer(body, use);
  range_t homes = body->homes[use->buffer];
  if (use->buffer >= body->declared->buffers.count || buffer->is_workspace) return;
  if (use->mode == MODE_CLOBBER && use->replica != NONE && use_replica(body, use)->is_home)
    check_covered(checker, use, checker->map_of_home[use->replica], use->area);
  if (!(use->mode & MODE_UPDATE) || rect_empty(use->area)) return;
  uint32_t number = buffer_number(body->declared, use->buffer);
  if (buffer->kind == BUFFER_TOKEN) {
    check_covered(checker, use, index_in(checker->places, token_place(checker, number)), use->area);
    return;
  }
  if (buffer->kind == BUFFER_SCRATCH && !homes.count) {
    check_own_scratch(checker, use);
    return;
  }
  bool is_contained = buffer->kind == BUFFER_STORE;
  FOR_RANGE (home, homes) {
    rect_t area = body->replicas.items[home].area;
    if (rect_contains(area, use->area)) is_contained = true;
    check_covered(checker, use, checker->map_of_home[home], rect_common(area, use->area));
  }
  if (!is_contained)
    FAIL("the body of %s has no home for %s %s", control_label(checker).text,
         program_buffer_label(body, use->buffer).text, rect_label(use->area).text);
}

static void check_as_declared(checker_t *checker, uint32_t index) {
  const declaration_t *scope = checker->body->declared, *whole = scope->whole;
  const node_decl_t *node = &scope->nodes.items[index], *original = &whole->nodes.items[node_number(scope, index)];
  if (node_is_control(original)) return;
  bool is_same = node->uses.count == original->uses.count;
  for (uint32_t i = 0; is_same && i < node->uses.count; i++) {
    const use_decl_t *use = &scope->uses.items[node->uses.first + i];
    const use_decl_t *declared = &whole->uses.items[original->uses.first + i];
    is_same = buffer_number(scope, use->buffer) == declared->buffer && rect_equal(use->area, declared->area) &&
              use->mode == declared->mode;
  }
  if (!is_same) FAIL("%s has other views in its body than were declared", node_label(scope, index).text);
}

/* Two buffers of the body that stand for one must share no element, since nothing would order their uses. */
static void check_buffers_apart(checker_t *checker) {
  const declaration_t *scope = checker->body->declared;
  indices_t numbers = {0};
  FOR_EACH (use, scope->uses) ARRAY_PUSH(&checker->verifier.arena, numbers, buffer_number(scope, use->buffer));
  indices_sort_unique(&numbers);
  patch_maps_t takers;
  patch_maps_init(&takers, &checker->verifier, numbers.count);
  FOR_EACH (use, scope->uses) {
    if (rect_empty(use->area) || scope->buffers.items[use->buffer].is_workspace) continue;
    uint32_t map = index_in(numbers, buffer_number(scope, use->buffer));
    patch_map_find(&takers, map, use->area);
    FOR_EACH (patch, takers.found)
      if (patch->value != use->buffer)
        FAIL("the body of %s takes %s for two buffers", control_label(checker).text,
             buffer_label(scope, use->buffer).text);
    patch_map_set(&takers, map, use->area, use->buffer);
  }
}

static void check_body(void *context) {
  checker_t *checker = context;
  const program_t *body = checker->body;
  checker->map_of_home = arena_indices(&checker->verifier.arena, body->replicas.count);
  note_control_uses(checker);
  find_lent_replicas(checker);
  check_written_are_homes(checker);
  for (uint32_t node = 0; node < body->declared->nodes.count; node++) check_as_declared(checker, node);
  check_buffers_apart(checker);
  for (uint32_t op = 0; op < body->lowered_count; op++)
    FOR_RANGE (i, body->ops.items[op].uses) check_use(checker, &body->uses.items[i]);
}

static void note_users(const declaration_t *declared, range_t uses, uint32_t node, range_t *users) {
  FOR_RANGE (i, uses) {
    range_t *nodes = &users[declared->uses.items[i].buffer];
    if (!nodes->count) nodes->first = node;
    nodes->count = node + 1 - nodes->first;
  }
}

const range_t *verify_find_users(const declaration_t *declared, arena_t *arena) {
  range_t *users = ARENA_NEW(arena, range_t, declared->buffers.count);
  for (uint32_t node = 0; node < declared->nodes.count; node++) {
    const late_sizes_t *late = declared_late_sizes(declared, node);
    if (late) note_users(declared, late->reads, node, users);
    note_users(declared, declared->nodes.items[node].uses, node, users);
  }
  return users;
}

kedge_status verify_body(const program_t *around, uint32_t op, const program_t *body, const range_t *users,
                         kedge_error *error) {
  trap_t trap = {0};
  checker_t checker = {.verifier = {.arena = {.trap = &trap}, .program = body, .declared = body->declared},
                       .around = around,
                       .body = body,
                       .control = &around->ops.items[op],
                       .users = users};
  trap_call(&trap, check_body, &checker);
  arena_clear(&checker.verifier.arena);
  return error_copy(error, &trap.error);
}
