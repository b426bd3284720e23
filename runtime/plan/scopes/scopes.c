/* Places all the nodes, and then makes the declaration of each scope. */
#include "plan/scopes/scopes.h"

#include "plan/lower/lower.h"
#include "plan/memory/limits.h"
#include "plan/order/order.h"
#include "plan/place/place.h"

typedef struct {
  splitter_t splitter;
  scopes_t *result;
  memory_id_t *memory_of_node; /* MEMORY_NONE for a copy, a fill or a join */
  uint32_t *index_in_scope;    /* for each node */
  uint32_t *edges_of;          /* for each body, and last for the root: a list of indices of declared edges */
  list_cells_t cells;

  /* The scope at hand. */
  declaration_t *scope;
  indices_t node_numbers;
  memory_id_t reads_in;
} builder_t;

/* Surveying the whole graph ---------------------------------------------------------------------------------------- */

/* Places the nodes as if the graph had no loops and took every branch. */
static void place_nodes(builder_t *builder) {
  planner_t *planner = builder->splitter.planner;
  arena_t *keep = planner->keep;
  program_t program = {.declared = planner->declared, .kernels = planner->machine->kernels};
  planner->program = &program;
  planner->keep = &planner->scratch;
  pass_lower(planner);
  pass_order(planner);
  pass_place(planner);
  planner->keep = keep;
  planner->program = NULL;
  builder->memory_of_node = SCRATCH(planner, memory_id_t, planner->declared->nodes.count);
  memset(builder->memory_of_node, MEMORY_NONE, planner->declared->nodes.count);
  FOR_EACH (op, program.ops)
    if (op_info(op)->runs_user_code) builder->memory_of_node[op->node] = op->memory;
}

static void note_uses(splitter_t *splitter, uint32_t node, range_t uses) {
  FOR_RANGE (i, uses) {
    const use_decl_t *use = &splitter->planner->declared->uses.items[i];
    buffer_traits_t *traits = &splitter->traits.items[use->buffer];
    traits->first_node = MIN(traits->first_node, node);
    traits->last_node = node;
    if (use->window && use->mode == MODE_WRITE) traits->has_written_window = true;
  }
}

static void note_body_node(builder_t *builder, uint32_t index, control_plan_t *planned) {
  const declaration_t *declared = builder->splitter.planner->declared;
  const node_decl_t *node = &declared->nodes.items[index];
  if (memory_is_device(builder->memory_of_node[index])) planned->devices |= bit(builder->memory_of_node[index]);
  bool calls_user =
      node->kind == NODE_CALLBACK ? node->call || node->on_skip : node->kind == NODE_ENQUEUE && !node->replayable;
  if (calls_user || (node->kind != NODE_KERNEL && declared_late_sizes(declared, index))) planned->needs_host = true;
  if (node->rendezvous) planned->has_rendezvous = true;
  FOR_RANGE (i, node->uses) {
    const buffer_decl_t *buffer = &declared->buffers.items[declared->uses.items[i].buffer];
    if (buffer->kind == BUFFER_SCRATCH && place_is_device(buffer->place))
      planned->devices |= bit(memory_of_place(buffer->place));
  }
  FOR_RANGE (i, node->arguments) {
    const argument_t *argument = &declared->arguments.items[i];
    if (argument->kind != ARGUMENT_VIEW && argument->kind != ARGUMENT_STRIDE) continue;
    const use_decl_t *use = &declared->uses.items[argument->source];
    buffer_traits_t *traits = &builder->splitter.traits.items[use->buffer];
    if (argument->kind == ARGUMENT_STRIDE) traits->is_strided = true;
    if (argument->is_based) traits->is_based = true;
    if (use->mode == MODE_CLOBBER) traits->is_clobbered = true;
  }
}

/* A loop that one device may run by itself reads its sizes and conditions there, and so do the bodies within it. */
static void choose_memories(const splitter_t *splitter, uint32_t control, const control_plan_t *around) {
  control_plan_t *planned = &splitter->controls[control];
  bool is_in_loop = splitter->planner->declared->controls.items[control].count != NONE ||
                    (around && memory_is_device(around->reads_in));
  planned->depth = around ? around->depth + 1 : 1;
  planned->main_memory = around ? around->main_memory : MEMORY_PAGEABLE;
  if (planned->devices) planned->main_memory = first_device(planned->devices);
  bool is_alone = memory_is_device(planned->main_memory) && !(planned->devices & ~bit(planned->main_memory));
  bool may_run_itself = splitter->planner->machine->has_conditionals && splitter->lending == LENDING_ALL;
  planned->reads_in =
      may_run_itself && is_in_loop && is_alone && !planned->needs_host ? planned->main_memory : MEMORY_PAGEABLE;
}

/* Returns the loop or branch whose body a node is in, or NULL. */
static control_plan_t *control_around(const splitter_t *splitter, uint32_t node) {
  const declaration_t *declared = splitter->planner->declared;
  uint32_t body = declared_body_of(declared, node);
  return body == NONE ? NULL : &splitter->controls[declared->bodies.items[body].control];
}

static size_t padded_bytes(const buffer_decl_t *buffer, size_t rows) {
  const size_t row = MAX(buffer->pitch, buffer->count * buffer->element_size) + REPLICA_ALIGNMENT;
  return add_saturating(times_saturating(rows, row), 2 * (size_t)REPLICA_ALIGNMENT);
}

/* A body may stream only because of the host's limit, and its workspace must not then take all that a device has free.
 * This counts every buffer, and two more copies of the rows that the widest node uses. It then allows for each level of
 * nesting to get half of the level around it. */
static size_t find_ample_bytes(const splitter_t *splitter) {
  const declaration_t *declared = splitter->planner->declared;
  size_t bytes = 0;
  FOR_EACH (node, declared->nodes) {
    size_t used = 0;
    FOR_RANGE (i, node->uses) {
      const use_decl_t *use = &declared->uses.items[i];
      used = add_saturating(used, padded_bytes(&declared->buffers.items[use->buffer], rect_height(use->area)));
    }
    bytes = MAX(bytes, times_saturating(used, 2));
  }
  FOR_EACH (buffer, declared->buffers) bytes = add_saturating(bytes, padded_bytes(buffer, buffer->rows));
  unsigned deepest = 0;
  for (uint32_t i = 0; i < declared->controls.count; i++) deepest = MAX(deepest, splitter->controls[i].depth);
  return times_saturating(bytes, (size_t)1 << deepest);
}

/* A control comes after those around it. So facts are gathered from the last to the first, and choices made the other
 * way. */
static void survey(builder_t *builder) {
  splitter_t *splitter = &builder->splitter;
  planner_t *planner = splitter->planner;
  const declaration_t *declared = planner->declared;
  FOR_EACH (buffer, declared->buffers) {
    ARRAY_PUSH(planner->keep, splitter->buffers, *buffer);
    ARRAY_PUSH(&planner->scratch, splitter->traits, (buffer_traits_t){.first_node = NONE});
  }
  for (uint32_t node = 0; node < declared->nodes.count; node++) {
    const late_sizes_t *late = declared_late_sizes(declared, node);
    if (late) note_uses(splitter, node, late->reads);
    note_uses(splitter, node, declared->nodes.items[node].uses);
    control_plan_t *around = control_around(splitter, node);
    if (around) note_body_node(builder, node, around);
  }
  for (uint32_t i = declared->controls.count; i--;) {
    control_plan_t *around = control_around(splitter, declared->controls.items[i].node);
    if (!around) continue;
    around->devices |= splitter->controls[i].devices;
    around->needs_host |= splitter->controls[i].needs_host;
    around->has_rendezvous |= splitter->controls[i].has_rendezvous;
  }
  for (uint32_t i = 0; i < declared->controls.count; i++)
    choose_memories(splitter, i, control_around(splitter, declared->controls.items[i].node));
  splitter->ample_bytes = find_ample_bytes(splitter);
  for (uint32_t i = declared->edges.count; i--;) {
    uint32_t body = declared_body_of(declared, declared->edges.items[i].after);
    uint32_t *list = &builder->edges_of[MIN(body, declared->bodies.count)];
    *list = list_push(&planner->scratch, &builder->cells, i, *list);
  }
}

/* The nodes of one scope ------------------------------------------------------------------------------------------- */

static arena_t *keep(const builder_t *builder) { return builder->splitter.planner->keep; }

/* Copies uses of the whole graph to the scope, and says in which memory the node finds them. */
static range_t copy_uses(builder_t *builder, range_t uses, memory_id_t memory) {
  const range_t copies = {builder->scope->uses.count, uses.count};
  FOR_RANGE (i, uses) {
    use_decl_t use = builder->scope->whole->uses.items[i];
    use.memory = memory;
    ARRAY_PUSH(keep(builder), builder->scope->uses, use);
  }
  return copies;
}

static uint32_t push_node(builder_t *builder, node_decl_t node, uint32_t number) {
  ARRAY_PUSH(keep(builder), builder->node_numbers, number);
  return ARRAY_PUSH(keep(builder), builder->scope->nodes, node);
}

static void add_late_sizes(builder_t *builder, uint32_t node, const late_sizes_t *late) {
  const range_t reads = copy_uses(builder, late->reads, builder->reads_in);
  ARRAY_PUSH(keep(builder), builder->scope->late_nodes, (late_sizes_t){node, late->sizes, reads});
}

/* `number` is the index of a node in the whole graph. Returns its index in the scope. */
static uint32_t add_plain_node(builder_t *builder, uint32_t number) {
  declaration_t *scope = builder->scope;
  const declaration_t *whole = scope->whole;
  const node_decl_t *original = &whole->nodes.items[number];
  node_decl_t node = *original;
  memory_id_t memory = builder->memory_of_node[number];
  if (memory_is_device(memory)) node.place = KEDGE_DEVICE(memory);
  node.uses = copy_uses(builder, original->uses, memory);
  node.arguments.first = scope->arguments.count;
  FOR_RANGE (i, original->arguments) {
    argument_t argument = whole->arguments.items[i];
    size_t distance = argument.is_based ? declared_origin(whole, argument.source)->distance : 0;
    if (argument.kind == ARGUMENT_VIEW || argument_is_pitch(&argument))
      argument.source = node.uses.first + (argument.source - original->uses.first);
    if (argument.is_based) ARRAY_PUSH(keep(builder), scope->origins, (origin_t){argument.source, distance});
    ARRAY_PUSH(keep(builder), scope->arguments, argument);
  }
  uint32_t index = push_node(builder, node, number);
  const late_sizes_t *late = declared_late_sizes(whole, number);
  if (late) add_late_sizes(builder, index, late);
  return index;
}

/* A loan must be laid out as the body's nodes need. So the control node takes its stride if one of them does, and has
 * an origin for it if one of them finds rows by the home's pitch. */
static void add_borrowed_uses(builder_t *builder, control_plan_t *planned, uint32_t first_use) {
  declaration_t *scope = builder->scope;
  FOR_EACH (inner, planned->scopes)
    FOR_EACH (loan, (*inner)->loans) loan->lender += scope->uses.count - first_use;
  FOR_EACH (use, planned->borrowed) {
    const buffer_traits_t *traits = &builder->splitter.traits.items[use->buffer];
    uint32_t index = ARRAY_PUSH(keep(builder), scope->uses, *use);
    if (use->mode) continue;
    if (traits->is_based || traits->is_clobbered) ARRAY_PUSH(keep(builder), scope->origins, (origin_t){index, 0});
    if (traits->is_strided)
      ARRAY_PUSH(keep(builder), scope->arguments,
                 (argument_t){.kind = ARGUMENT_STRIDE, .role = ROLE_SILENT, .source = index, .size = sizeof(size_t)});
  }
}

/* Unless everything is lent, a body has no device memory of its own, but streams through this. */
static void add_workspace(builder_t *builder, uint32_t number, memory_id_t device, size_t bytes) {
  splitter_t *splitter = &builder->splitter;
  if (splitter->buffers.count == MAX_BUFFERS)
    trap_fail(&splitter->planner->trap, KEDGE_ERROR_LIMIT, "a graph has at most %d buffers: use views of fewer",
              MAX_BUFFERS);
  const buffer_decl_t workspace = declared_workspace(builder->scope->whole, number, bytes);
  uint32_t buffer = ARRAY_PUSH(keep(builder), splitter->buffers, workspace);
  ARRAY_PUSH(&splitter->planner->scratch, splitter->traits, (buffer_traits_t){number, number});
  ARRAY_PUSH(keep(builder), builder->scope->uses,
             (use_decl_t){.area = buffer_area(&workspace), .memory = device, .buffer = buffer, .mode = MODE_WRITE});
}

/* A body may also put its own scratch next to a loan or a shard, where a copy or a fill wants it. */
static uint64_t devices_of(const control_plan_t *planned) {
  uint64_t devices = planned->devices;
  FOR_EACH (use, planned->borrowed)
    if (memory_is_device(use->memory)) devices |= bit(use->memory);
  return devices;
}

/* With `at_least_once` only the body tests the condition, so the loop's own reads for that are empty. */
static range_t copy_own_reads(builder_t *builder, const node_decl_t *node) {
  const control_decl_t *control = &builder->scope->whole->controls.items[node->control];
  if (!control->at_least_once) return copy_uses(builder, node->uses, builder->reads_in);
  range_t copies = copy_uses(builder, control->late_count.reads, builder->reads_in);
  FOR_RANGE (i, control->condition.late.reads) {
    use_decl_t use = builder->scope->whole->uses.items[i];
    use.area = (rect_t){0};
    use.memory = builder->reads_in;
    ARRAY_PUSH(keep(builder), builder->scope->uses, use);
    copies.count++;
  }
  return copies;
}

/* Its uses are its own reads, as declared, then what its bodies borrow, and last their workspaces. */
static uint32_t add_control_node(builder_t *builder, uint32_t number) {
  splitter_t *splitter = &builder->splitter;
  declaration_t *scope = builder->scope;
  node_decl_t node = scope->whole->nodes.items[number];
  node.uses = copy_own_reads(builder, &node);
  node.arguments.first = scope->arguments.count;
  control_plan_t *planned = &splitter->controls[node.control];
  add_borrowed_uses(builder, planned, node.uses.first);
  node.rendezvous = planned->has_rendezvous;
  if (splitter->lending != LENDING_ALL)
    FOR_DEVICES (device, devices_of(planned))
      add_workspace(builder, number, (memory_id_t)device, scope_limit(splitter, (memory_id_t)device, planned->depth));
  node.uses.count = scope->uses.count - node.uses.first;
  node.arguments.count = scope->arguments.count - node.arguments.first;
  return push_node(builder, node, number);
}

/* A loop whose condition reads elements tests it at the end of its body. The test is a join that has the condition's
 * late sizes, and the loop's number. */
static void add_test(builder_t *builder, const control_decl_t *control) {
  declaration_t *scope = builder->scope;
  const node_decl_t *loop = &scope->whole->nodes.items[control->node];
  if (loop->kind != NODE_LOOP || !control->condition.late.reads.count) return;
  const node_decl_t test = {.name = loop->name, .kind = NODE_CALLBACK, .uses = {scope->uses.count, 0}};
  add_late_sizes(builder, push_node(builder, test, control->node), &control->condition.late);
}

/* A scope shares those arrays of the whole that need no new indices. */
static declaration_t *begin_scope(builder_t *builder, memory_id_t reads_in) {
  const declaration_t *whole = builder->splitter.planner->declared;
  declaration_t *scope = ARENA_NEW(keep(builder), declaration_t, 1);
  *scope = (declaration_t){.id = whole->id,
                           .names = whole->names,
                           .values = whole->values,
                           .sizes = whole->sizes,
                           .windows = whole->windows,
                           .run_shapes = whole->run_shapes,
                           .sized_launches = whole->sized_launches,
                           .controls = whole->controls,
                           .bodies = whole->bodies,
                           .kernels = whole->kernels,
                           .states = whole->states,
                           .params_size = whole->params_size,
                           .has_clobbers = whole->has_clobbers,
                           .whole = whole};
  builder->scope = scope;
  builder->node_numbers = (indices_t){0};
  builder->reads_in = reads_in;
  return scope;
}

static void add_nodes_and_edges(builder_t *builder, range_t nodes, uint32_t edges) {
  const declaration_t *whole = builder->scope->whole;
  for (uint32_t i = nodes.first; i < nodes.first + nodes.count; i = node_after(whole, i))
    builder->index_in_scope[i] =
        node_is_control(&whole->nodes.items[i]) ? add_control_node(builder, i) : add_plain_node(builder, i);
  FOR_LIST (i, builder->cells, edges) {
    const node_edge_t *edge = &whole->edges.items[i];
    ARRAY_PUSH(keep(builder), builder->scope->edges,
               (node_edge_t){builder->index_in_scope[edge->before], builder->index_in_scope[edge->after]});
  }
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static void make_bodies(builder_t *builder, uint32_t index) {
  const declaration_t *whole = builder->splitter.planner->declared;
  const control_decl_t *control = &whole->controls.items[index];
  control_plan_t *planned = &builder->splitter.controls[index];
  for (size_t i = 0; i < COUNT_OF(control->bodies) && control->bodies[i] != NONE; i++) {
    uint32_t body = control->bodies[i];
    declaration_t *scope = begin_scope(builder, planned->reads_in);
    scope->is_body = true;
    scope->may_run_on_device = memory_is_device(planned->reads_in);
    add_nodes_and_edges(builder, whole->bodies.items[body].nodes, builder->edges_of[body]);
    add_test(builder, control);
    scope->node_numbers = builder->node_numbers.items;
    ARRAY_PUSH(&builder->splitter.planner->scratch, planned->scopes, scope);
    builder->result->bodies[body] = scope;
  }
  lend_to_bodies(&builder->splitter, index);
}

/* The root keeps the indices of the buffers, by which runs bind them. */
static void make_root(builder_t *builder) {
  const declaration_t *whole = builder->splitter.planner->declared;
  declaration_t *root = begin_scope(builder, MEMORY_PAGEABLE);
  add_nodes_and_edges(builder, (range_t){0, whole->nodes.count}, builder->edges_of[whole->bodies.count]);
  root->node_numbers = builder->node_numbers.items;
  root->buffers.items = builder->splitter.buffers.items;
  root->buffers.count = builder->splitter.buffers.count;
  builder->result->root = root;
}

static void make_scopes(void *context) {
  builder_t *builder = context;
  planner_t *planner = builder->splitter.planner;
  uint32_t body_count = planner->declared->bodies.count;
  place_nodes(builder);
  check_sure_writes(planner);
  aliases_init(&builder->splitter.aliases, &planner->scratch);
  builder->splitter.controls = SCRATCH(planner, control_plan_t, planner->declared->controls.count);
  builder->index_in_scope = arena_indices(&planner->scratch, planner->declared->nodes.count);
  builder->edges_of = arena_indices(&planner->scratch, body_count + 1);
  builder->result->bodies = arena_alloc(planner->keep, body_count, sizeof(void *));
  survey(builder);
  for (uint32_t control = planner->declared->controls.count; control--;) make_bodies(builder, control);
  make_root(builder);
}

kedge_status plan_scopes(scopes_t *scopes, arena_t *keep_in, const declaration_t *declared, const machine_t *machine,
                         lending_t lending, kedge_error *error) {
  arena_t made = {0};
  planner_t planner = {.declared = declared, .machine = machine, .keep = &made};
  made.trap = &planner.trap;
  planner.scratch.trap = &planner.trap;
  trap_call(&planner.trap, make_scopes, &(builder_t){.splitter = {&planner, lending}, .result = scopes});
  arena_move(keep_in, &made);
  arena_clear(&planner.scratch);
  return error_copy(error, &planner.trap.error);
}
