/* The verifier objects when a loop, its body or a node's late sizes are damaged. */
#include "body_scene.h"
#include "mutant.h"

enum { COUNT = 48, HALF = COUNT / 2 };
enum { X, INPUT, OWN, FLAG, TOKEN, STORE }; /* the buffers, in the order of their declaration */

static body_scene_t *scene;
static kedge_view views[STORE + 1];
static program_t *around, *body;
static uint32_t control;

static void declare_buffers(void) {
  scene = body_scene_create(2);
  views[X] = body_scene_add_home(scene, "x", COUNT, 1, false);
  views[INPUT] = body_scene_add_home(scene, "input", COUNT, 1, false);
  views[OWN] = body_scene_add_scratch(scene, "own", COUNT);
  views[FLAG] = body_scene_add_home(scene, "flag", 1, 1, false);
  views[TOKEN] = kedge_add_token(scene->graph, "token");
  views[STORE] = body_scene_add_store(scene, "store", COUNT, 4);
}

/* The body has a loan of x on each device, a loan that it only reads, scratch of its own, a token and a store. */
static void plan_loop(void) {
  declare_buffers();
  kedge_graph *graph = scene->graph;
  kedge_size start = KEDGE_ADD_SIZE(graph, .from = kedge_read(views[FLAG]), .most = 1);
  kedge_view window = KEDGE_ADD_WINDOW(graph, .bounds = views[INPUT], .first = start);
  ADD_AT(scene, KEDGE_DEVICE(1), "before", kedge_update(views[X]), kedge_write(views[FLAG]));
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 3, .condition = {.view = views[FLAG]});
  ADD_AT(scene, KEDGE_DEVICE(1), "peek", kedge_read(kedge_slice(views[X], 0, HALF)), kedge_write(views[FLAG]));
  ADD_AT(scene, KEDGE_DEVICE(0), "begin", kedge_read(window), kedge_write(views[OWN]), kedge_update(views[TOKEN]));
  ADD_AT(scene, KEDGE_DEVICE(0), "end", kedge_read(views[OWN]), kedge_update(views[X]),
         kedge_write(kedge_rows(views[STORE], 1, 1)));
  kedge_end(graph);
  ADD_AT(scene, KEDGE_HOST, "after", kedge_read(views[X]), kedge_read(views[TOKEN]));
  body_scene_plan(scene);
  around = &scene->plan->program;
  body = &first_body(scene->plan)->program;
  control = first_control(scene->plan)->op;
}

static void destroy_scene(void) { body_scene_destroy(scene); }

TestSuite(body_mutation, .init = plan_loop, .fini = destroy_scene);

static kedge_status verify_border(kedge_error *error) {
  return verify_body(around, control, body, verify_find_users(scene->plan->declared, &scene->arena), error);
}

static kedge_status verify_alone(const program_t *program, kedge_error *error) {
  machine_t machine = scene->runtime->backend->machine;
  machine.max_in_flight = 1;
  return verify_program(program, program->declared, &machine, error);
}

static void expect_words(kedge_status status, const kedge_error *error, const char *words) {
  cr_expect(status == KEDGE_ERROR_CHECK && strstr(error->message, words), "wanted \"%s\", and got: %s", words,
            status ? error->message : "no objection");
}

static void expect_border_objection(const char *words) {
  kedge_error error;
  expect_words(verify_border(&error), &error, words);
}

static void expect_objection(const program_t *program, const char *words) {
  kedge_error error;
  expect_words(verify_alone(program, &error), &error, words);
}

/* A loan has no mode. */
static view_use_t *control_use(uint32_t buffer, memory_id_t memory, uint8_t mode) {
  FOR_RANGE (i, around->ops.items[control].uses) {
    view_use_t *use = &around->uses.items[i];
    if (use->buffer == buffer && use->memory == memory && use->mode == mode) return use;
  }
  cr_assert_fail("the loop has no such use");
  return NULL;
}

static operation_t *body_op(const char *name, op_kind_t kind) {
  FOR_EACH (op, body->ops)
    if (op->kind == kind && op->node != NONE && strstr(node_label(body->declared, op->node).text, name)) return op;
  cr_assert_fail("the body has no such operation");
  return NULL;
}

static use_decl_t *declared_use(const char *name, uint32_t position) {
  return &body->declared->uses.items[body_op(name, OP_ENQUEUE)->uses.first + position];
}

/* The border ------------------------------------------------------------------------------------------------------- */

/* The loop's own read of its condition comes first. The body does not need it. */
Test(body_mutation, each_use_of_the_loop_is_missed_if_it_is_dropped_or_only_reads) {
  range_t uses = around->ops.items[control].uses;
  int mutants = 0;
  for (uint32_t i = uses.first + 1; i < uses.first + uses.count; i++) {
    view_use_t *use = &around->uses.items[i];
    const view_use_t original = *use;
    bool is_within_update = use->mode == MODE_READ && use->buffer != INPUT;
    if (is_within_update) continue;
    use->area.x1--;
    expect_border_objection(use->mode ? "does not declare what its body does" : "does not lend");
    *use = original;
    mutants++;
    if (use->mode != MODE_UPDATE) continue;
    for (use->mode = MODE_READ; use->mode <= MODE_WRITE; use->mode++) {
      bool is_read_anyway = use->mode == MODE_WRITE && (use->buffer == FLAG || (use->buffer == X && use->memory == 1));
      if (!is_read_anyway) expect_border_objection("does not declare what its body does");
    }
    *use = original;
  }
  cr_expect_geq(mutants, 10);
  cr_expect_eq(verify_border(NULL), KEDGE_OK);
}

Test(body_mutation, loan_in_another_memory) {
  control_use(X, 0, 0)->replica = control_use(X, 1, 0)->replica;
  expect_border_objection("loop \"solve\" does not lend buffer \"x\" as its body takes it");
}

Test(body_mutation, loan_of_another_buffer) {
  around->declared->uses.items[control_use(X, 0, 0) - around->uses.items].buffer = INPUT;
  expect_border_objection("does not lend buffer \"x\"");
}

Test(body_mutation, loan_with_another_pitch) {
  around->replicas.items[control_use(INPUT, 0, 0)->replica].pitch += REPLICA_ALIGNMENT;
  expect_border_objection("does not lend buffer \"input\"");
}

Test(body_mutation, write_beyond_the_loan) {
  control_use(X, 1, MODE_UPDATE)->area.x1++;
  expect_border_objection("in a replica that one of its bodies does not keep valid");
}

Test(body_mutation, view_that_no_loan_contains) {
  body->uses.items[body_op("begin", OP_ENQUEUE)->uses.first].area.x1++;
  expect_border_objection("has no home for buffer \"input\"");
}

Test(body_mutation, view_that_differs_from_the_declared_one) {
  declared_use("peek", 0)->area.x1--;
  expect_border_objection("\"peek\" has other views in its body than were declared");
}

Test(body_mutation, overlapping_views_in_two_buffers) {
  uint32_t *numbers = (uint32_t *)body->declared->buffer_numbers;
  uint32_t spare = declared_use("begin", 1)->buffer;
  const declaration_t *whole = scene->plan->declared;
  FOR_EACH (use, whole->uses)
    if (use->buffer == OWN) use->buffer = X;
  numbers[spare] = X;
  expect_border_objection("for two buffers");
}

Test(body_mutation, own_scratch_that_a_node_outside_uses) {
  const declaration_t *whole = scene->plan->declared;
  use_decl_t *outside[] = {&whole->uses.items[0], &whole->uses.items[whole->uses.count - 1]};
  for (size_t i = 0; i < COUNT_OF(outside); i++) {
    const use_decl_t original = *outside[i];
    outside[i]->buffer = OWN;
    expect_border_objection("the body of loop \"solve\" keeps scratch \"own\" to itself");
    *outside[i] = original;
  }
}

Test(body_mutation, own_scratch_with_a_written_window) {
  view_use_t *written = &body->uses.items[body_op("begin", OP_ENQUEUE)->uses.first + 1];
  written->window = 1;
  written->may_be_unwritten = true;
  expect_border_objection("keeps scratch \"own\" to itself");
}

Test(body_mutation, clobbered_halo_that_the_loop_does_not_write) {
  view_use_t *use = &body->uses.items[body_op("end", OP_ENQUEUE)->uses.first + 2];
  use->mode = MODE_CLOBBER;
  use->area.y1++;
  expect_border_objection("does not declare what its body does with store \"store\"");
}

/* Control and size operations -------------------------------------------------------------------------------------- */

Test(body_mutation, each_needed_wait_or_transfer_is_missed_on_both_sides) {
  program_t *programs[] = {around, body};
  for (size_t i = 0; i < COUNT_OF(programs); i++) {
    int mutants = 0;
    for (mutant_t mutant = {0}; mutant_next(programs[i], &mutant); mutant_undo(programs[i], &mutant)) {
      mutant_apply(programs[i], &mutant);
      if (!mutant_lacks_needed(programs[i], &mutant)) continue;
      cr_expect_eq(verify_alone(programs[i], NULL), KEDGE_ERROR_CHECK, "the verifier misses %s %u of %u in program %zu",
                   MUTANT_NAMES[mutant.kind], mutant.nth, mutant.owner, i);
      mutants++;
    }
    cr_expect_geq(mutants, 10);
    cr_expect_eq(verify_alone(programs[i], NULL), KEDGE_OK);
  }
}

Test(body_mutation, loop_that_finds_a_loan_on_another_device) {
  control_use(X, 0, MODE_UPDATE)->memory = 1;
  expect_objection(around, "loop \"solve\" cannot reach its replica of buffer \"x\"");
}

Test(body_mutation, loan_that_is_not_aligned_as_its_home) {
  replica_t *replica = &around->replicas.items[control_use(INPUT, 0, 0)->replica];
  replica->lead = 32;
  replica->greatest_lead = 32;
  expect_objection(around, "loop \"solve\" finds buffer \"input\" [0, 48) laid out worse than in its home");
}

Test(body_mutation, node_whose_sizes_nothing_computes) {
  body_op("begin", OP_SIZES)->kind = OP_JOIN;
  expect_objection(body, "nothing computes the sizes of");
}

Test(body_mutation, sizes_that_read_a_stale_element) {
  FOR_EACH (op, body->ops) {
    if (!op_is_transfer(op) || buffer_number(body->declared, op_use(body, op, 0)->buffer) != FLAG) continue;
    op->kind = OP_JOIN;
    op->uses.count = 0;
  }
  expect_objection(body, "finds stale bytes in buffer \"flag\"");
}

/* The node does not use the element, so only its sizes order it after the operation that reads that. */
Test(body_mutation, node_that_does_not_wait_for_its_sizes) {
  mutant_t mutant = {LOST_LINK, body_op("begin", OP_SIZES)->step};
  range_t next = body->steps.items[mutant.owner].next;
  FOR_RANGE (i, next)
    if (body->links.items[i] == body_op("begin", OP_ENQUEUE)->step) mutant.nth = i - next.first + 1;
  cr_assert(mutant.nth);
  mutant_apply(body, &mutant);
  expect_objection(body, "both use late sizes");
}
