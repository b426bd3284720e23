/* Checks the stages of a device loop against the steps of its bodies, which have been verified. The stages must order
 * at least what the steps do, and leave nothing out. The decisions' arithmetic is not checked here. */
#include "verify/verify.h"

#include "verify/checks.h"

typedef struct {
  arena_t arena;
  const device_loop_t *loop;
} checker_t;

#define FAIL(...) VERIFY_FAIL(&checker->arena, __VA_ARGS__)

static label_t body_label(const device_body_t *body) {
  return node_label(body->program->declared->whole, device_body_control(body)->node);
}

static const operation_t *host_op(const program_t *program, uint32_t step) {
  return program->steps.items[step].kind == STEP_HOST ? &program->ops.items[program->steps.items[step].target] : NULL;
}

/* Within a stage, the decision comes before the work, and segments keep the edges between their launches. */
static void check_order(checker_t *checker, const device_body_t *body, uint32_t step) {
  const program_t *program = body->program;
  const operation_t *op = host_op(program, step);
  bool ends_on_device = program->steps.items[step].kind == STEP_MARK || (op && op->kind == OP_CONTROL);
  FOR_RANGE (i, program->steps.items[step].next)
    if (body->stage_of_step[program->links.items[i]] < body->stage_of_step[step] + ends_on_device)
      FAIL("on the device, step %u of %s does not follow step %u", program->links.items[i], body_label(body).text,
           step);
}

static void note_listed(checker_t *checker, const device_body_t *body, uint32_t step, uint32_t stage,
                        uint32_t *listings) {
  if (body->stage_of_step[step] != stage)
    FAIL("step %u of %s is listed in a stage that is not its own", step, body_label(body).text);
  listings[step]++;
}

static uint32_t listings_wanted(const program_t *program, uint32_t step) {
  const operation_t *op = host_op(program, step);
  if (!op) return program->steps.items[step].kind == STEP_SEGMENT;
  if (op->kind == OP_JOIN || op_is_loop_test(program, op)) return 0;
  if (op->kind != OP_CONTROL) return op->kind == OP_SIZES ? 1 : NONE;
  return program->declared->controls.items[op_node(program, op)->control].bodies[1] == NONE ? 1 : 2;
}

static void check_stages(checker_t *checker, const device_body_t *body) {
  const device_loop_t *loop = checker->loop;
  const program_t *program = body->program;
  uint32_t *listings = ARENA_NEW(&checker->arena, uint32_t, program->steps.count);
  for (uint32_t number = 0; number < body->stages.count; number++) {
    const stage_t *stage = &loop->stages.items[body->stages.first + number];
    const uint32_t *links = loop->links.items;
    FOR_RANGE (i, stage->segments) note_listed(checker, body, links[i], number, listings);
    FOR_RANGE (i, stage->sizes) note_listed(checker, body, program->ops.items[links[i]].step, number, listings);
    FOR_RANGE (i, stage->inner)
      note_listed(checker, body, program->ops.items[loop->bodies.items[links[i]].control_op].step, number, listings);
    if (number && stage->decision == NONE && (stage->segments.count || stage->sizes.count || stage->inner.count))
      FAIL("stage %u of %s has no decision to hold it back", number, body_label(body).text);
  }
  for (uint32_t step = 0; step < program->steps.count; step++) {
    if (listings[step] != listings_wanted(program, step))
      FAIL("the device does not do step %u of %s once", step, body_label(body).text);
    check_order(checker, body, step);
  }
}

/* A replay may patch any other kernel whose sizes change, but a device can only write to a table that varies. */
static void check_records(checker_t *checker, const device_body_t *body) {
  const program_t *program = body->program;
  bool *has_record = ARENA_NEW(&checker->arena, bool, program->launches.count);
  for (uint32_t i = 0; body->replay && i < body->replay->nodes.count; i++) {
    const replay_node_t *node = &body->replay->nodes.items[i];
    if (node->variant != VARIANT_INDIRECT || !body->replay->tables.items[node->table].varies) continue;
    FOR_RANGE (link, node->launches) has_record[body->replay->links.items[link]] = true;
  }
  FOR_EACH (op, program->ops) {
    if (op->segment != NONE && op->memory != checker->loop->device)
      FAIL("%s has work on another device", body_label(body).text);
    if (op_is_late_kernel(program, op) && !has_record[op->launch])
      FAIL("%s has late sizes on the device, but no record", node_label(program->declared, op->node).text);
    bool always_works = op->segment != NONE ? op->kind != OP_JOIN && !has_record[op->launch] : op->kind == OP_CONTROL;
    if (body->copies > 1 && (always_works || body->stages.count > 1))
      FAIL("%s is unrolled, but has work that its test cannot turn off", body_label(body).text);
  }
}

static void check_loop(void *context) {
  checker_t *checker = context;
  FOR_EACH (body, checker->loop->bodies) {
    check_stages(checker, body);
    check_records(checker, body);
  }
}

kedge_status verify_device_loop(const device_loop_t *loop, kedge_error *error) {
  trap_t trap = {0};
  checker_t checker = {{.trap = &trap}, loop};
  trap_call(&trap, check_loop, &checker);
  arena_clear(&checker.arena);
  return error_copy(error, &trap.error);
}
