/* The verifier's check of the border between a body and the scope around it. The other checks take each for a program
 * of its own, and the body's loans for homes. This one shows that the two fit together. */
#include "verify/patch_map.h"
#include "verify/verify.h"

typedef struct {
  verifier_t verifier;
  const program_t *around, *body;
  const operation_t *control;
  /* For each replica of the scope around, the parts that the control operation reads, and those that it writes. A token
   * has no replica, so the maps go on with one for each buffer. */
  patch_maps_t read, written;
  uint32_t *lent_replica; /* for each home of the body, its replica in the scope around */
} checker_t;

#define FAIL(...) VERIFY_FAIL(&checker->verifier.arena, __VA_ARGS__)

static label_t control_label(const checker_t *checker) {
  return node_label(checker->around->declared, checker->control->node);
}

static uint32_t token_map(const checker_t *checker, uint32_t number) {
  return checker->around->replicas.count + number;
}

/* The buffer as the user declared it. A constant's copy stands for the constant. */
static uint32_t declared_buffer(const program_t *program, const view_use_t *use) {
  const declaration_t *declared = program->declared;
  return buffer_number(declared, declared->uses.items[use - program->uses.items].buffer);
}

static void note_control_uses(checker_t *checker) {
  const program_t *around = checker->around;
  FOR_RANGE (i, checker->control->uses) {
    const view_use_t *use = &around->uses.items[i];
    if (rect_empty(use->area)) continue;
    uint32_t map = use->replica == NONE ? token_map(checker, declared_buffer(around, use)) : use->replica;
    if (use->mode & MODE_READ) patch_map_set(&checker->read, map, use->area, 0);
    if (use->mode & MODE_WRITE) patch_map_set(&checker->written, map, use->area, 0);
  }
}

/* Loans are the body's homes in their order, but for the shards of stores, which are the same in both scopes. */
static void find_lent_replicas(checker_t *checker) {
  const program_t *around = checker->around, *body = checker->body;
  const loan_t *loan = body->declared->loans.items;
  for (uint32_t i = 0; i < body->replicas.count && body->replicas.items[i].is_home; i++) {
    const replica_t *home = &body->replicas.items[i];
    if (body->buffers.items[home->buffer].kind == BUFFER_STORE) {
      for (uint32_t j = 0; j < around->replicas.count && around->replicas.items[j].is_home; j++)
        if (around->replicas.items[j].home == home->home && around->replicas.items[j].memory == home->memory)
          checker->lent_replica[i] = j;
      continue;
    }
    const view_use_t *lender = op_use(around, checker->control, loan->lender);
    const replica_t *lent = lender->replica == NONE ? NULL : use_replica(around, lender);
    if (!lent || declared_buffer(around, lender) != buffer_number(body->declared, home->buffer) ||
        !rect_equal(lender->area, home->area) || lent->memory != home->memory || lent->pitch != home->pitch)
      FAIL("%s does not lend %s as its body takes it", control_label(checker).text,
           program_buffer_label(body, home->buffer).text);
    checker->lent_replica[i] = lender->replica;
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
  patch_maps_init(&kept, &checker->verifier, around->replicas.count);
  for (uint32_t i = 0; i < body->replicas.count && body->replicas.items[i].is_home; i++)
    if (checker->lent_replica[i] != NONE)
      patch_map_set(&kept, checker->lent_replica[i], body->replicas.items[i].area, 0);
  FOR_RANGE (i, checker->control->uses) {
    const view_use_t *use = &around->uses.items[i];
    if (!(use->mode & MODE_WRITE) || use->replica == NONE || use_buffer(around, use)->is_workspace) continue;
    if (!covers(&kept, use->replica, use->area))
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

/* Scratch with no home is lost between iterations, and unseen outside. So no node outside the body may name it. */
static void check_own_scratch(checker_t *checker, const bool *is_own) {
  const declaration_t *around = checker->around->declared;
  FOR_EACH (use, around->uses)
    if (!around->buffers.items[use->buffer].is_workspace && !rect_empty(use->area) &&
        is_own[buffer_number(around, use->buffer)])
      FAIL("the body of %s keeps %s to itself", control_label(checker).text, buffer_label(around, use->buffer).text);
}

/* The body may take bytes from any home that has them, and leaves its results in all. */
static void check_use(checker_t *checker, const view_use_t *use, bool *is_own) {
  const program_t *body = checker->body;
  const buffer_decl_t *buffer = use_buffer(body, use);
  range_t homes = body->homes[use->buffer];
  if (use->buffer >= body->declared->buffers.count || buffer->is_workspace) return;
  if (use->mode == MODE_CLOBBER && use->replica != NONE && use_replica(body, use)->is_home)
    check_covered(checker, use, checker->lent_replica[use->replica], use->area);
  if (!(use->mode & MODE_UPDATE) || rect_empty(use->area)) return;
  uint32_t number = buffer_number(body->declared, use->buffer);
  if (buffer->kind == BUFFER_TOKEN) {
    check_covered(checker, use, token_map(checker, number), use->area);
    return;
  }
  if (buffer->kind == BUFFER_SCRATCH && !homes.count) {
    is_own[number] = true;
    return;
  }
  bool is_contained = buffer->kind == BUFFER_STORE;
  FOR_RANGE (home, homes) {
    rect_t area = body->replicas.items[home].area;
    if (rect_contains(area, use->area)) is_contained = true;
    check_covered(checker, use, checker->lent_replica[home], rect_common(area, use->area));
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
  patch_maps_t users;
  patch_maps_init(&users, &checker->verifier, scope->whole->buffers.count);
  FOR_EACH (use, scope->uses) {
    if (rect_empty(use->area) || scope->buffers.items[use->buffer].is_workspace) continue;
    uint32_t number = buffer_number(scope, use->buffer);
    patch_map_find(&users, number, use->area);
    FOR_EACH (patch, users.found)
      if (patch->value != use->buffer)
        FAIL("the body of %s takes %s for two buffers", control_label(checker).text,
             buffer_label(scope, use->buffer).text);
    patch_map_set(&users, number, use->area, use->buffer);
  }
}

static void check_body(void *context) {
  checker_t *checker = context;
  const program_t *body = checker->body;
  arena_t *arena = &checker->verifier.arena;
  uint32_t buffer_count = body->declared->whole->buffers.count;
  patch_maps_init(&checker->read, &checker->verifier, token_map(checker, buffer_count));
  patch_maps_init(&checker->written, &checker->verifier, token_map(checker, buffer_count));
  checker->lent_replica = arena_indices(arena, body->replicas.count);
  note_control_uses(checker);
  find_lent_replicas(checker);
  check_written_are_homes(checker);
  for (uint32_t node = 0; node < body->declared->nodes.count; node++) check_as_declared(checker, node);
  check_buffers_apart(checker);
  bool *is_own = ARENA_NEW(arena, bool, buffer_count);
  for (uint32_t op = 0; op < body->lowered_count; op++)
    FOR_RANGE (i, body->ops.items[op].uses) check_use(checker, &body->uses.items[i], is_own);
  check_own_scratch(checker, is_own);
}

kedge_status verify_body(const program_t *around, uint32_t op, const program_t *body, kedge_error *error) {
  trap_t trap = {0};
  checker_t checker = {.verifier = {.arena = {.trap = &trap}, .program = body, .declared = body->declared},
                       .around = around,
                       .body = body,
                       .control = &around->ops.items[op]};
  trap_call(&trap, check_body, &checker);
  arena_clear(&checker.verifier.arena);
  return error_copy(error, &trap.error);
}
