/* Keeps the runtime's constants, refuses writes to them, and shares their copies among plans. */
#include "exec/constants.h"

#include "backend/host.h"

#include <stdlib.h>

/* A home that some plan names as constant. Buffers with the same home and shape have the same constant. */
struct constant {
  tree_node_t node; /* in the runtime's `constants` */
  home_span_t home;
  label_t label;
  int names; /* how many buffers name it, in the plans that are not destroyed */
  /* A copy lasts while a plan reads it. A copy of the whole home serves any later plan, so the constant keeps that. */
  tree_t copies;
  rect_t whole;
};

typedef SLIST_HEAD(, constant_copy) copy_list_t;

static constant_t *constant_of(tree_node_t *node) { return CONTAINER_OF(node, constant_t, node); }
static constant_copy_t *copy_of(tree_node_t *node) { return CONTAINER_OF(node, constant_copy_t, node); }

/* Returns the node with this very key, or NULL. */
static tree_node_t *find_key(const tree_t *tree, tree_key_t key) {
  tree_node_t *node = tree_first_from(tree, key);
  return node && memcmp(&node->key, &key, sizeof key) == 0 ? node : NULL;
}

static _Noreturn void fail_for_memory(kedge_plan *plan) {
  error_no_memory(&plan->trap.error);
  trap_spring(&plan->trap);
}

/* Refusing writes -------------------------------------------------------------------------------------------------- */

/* A buffer may span a constant, as long as no node writes that part of it. */
static bool writes_into(const declaration_t *declared, const home_usage_t *usage, const home_span_t *home,
                        const constant_t *constant) {
  if (!homes_share_a_byte(home, &constant->home)) return false;
  for (uint32_t i = usage->last_use; i != NONE; i = usage->earlier_use[i]) {
    const use_decl_t *use = &usage->uses[i];
    if (!(use->mode & MODE_WRITE)) continue;
    const home_span_t written = home_span_of_area(declared, home, use->area);
    if (homes_share_a_byte(&written, &constant->home)) return true;
  }
  return false;
}

static kedge_status refuse_writes(const kedge_plan *plan, const declaration_t *declared, home_set_t homes,
                                  kedge_error *error) {
  const tree_t *constants = &plan->runtime->constants;
  assert(mutex_is_held(&plan->runtime->lock));
  FOR_EACH (home, homes) {
    if (!home->written) continue;
    tree_query_t query = {.begin = home->begin, .end = home->end, .serial_below = UINT64_MAX};
    for (tree_node_t *node = tree_next_overlapping(constants, &query); node;
         node = tree_next_overlapping(constants, &query))
      if (writes_into(declared, &plan->usages[home->buffer], home, constant_of(node)))
        return error_set(error, KEDGE_ERROR_INVALID,
                         "a node writes %s, whose home overlaps %s, which another plan has as `constant`: destroy the "
                         "plans that have it so first",
                         buffer_label(declared, home->buffer).text, constant_of(node)->label.text);
  }
  return KEDGE_OK;
}

bool constants_have(const kedge_runtime *runtime, const home_span_t *home) {
  assert(mutex_is_held(&runtime->lock));
  tree_query_t query = {.begin = home->begin, .end = home->end, .serial_below = UINT64_MAX};
  for (tree_node_t *node = tree_next_overlapping(&runtime->constants, &query); node;
       node = tree_next_overlapping(&runtime->constants, &query))
    if (homes_share_a_byte(home, &constant_of(node)->home)) return true;
  return false;
}

/* The fixed homes need another look only if a constant has been added since the last. */
kedge_status constants_refuse_run(const kedge_run *run, kedge_error *error) {
  kedge_plan *plan = run->plan;
  if (!plan->runtime->constants.root) return KEDGE_OK;
  if (plan->constants_checked != plan->runtime->constants_added) {
    kedge_status status = refuse_writes(plan, plan->declared, plan->homes, error);
    if (status) return status;
    plan->constants_checked = plan->runtime->constants_added;
  }
  return refuse_writes(plan, plan->declared, run->plan->declared->is_chunk ? (home_set_t){0} : run->bound, error);
}

/* Copies ----------------------------------------------------------------------------------------------------------- */

/* The range is that of the copy's bytes in the home, which also tells its rectangle. */
static tree_key_t key_of_copy(const buffer_decl_t *buffer, const copy_shape_t *shape) {
  const rect_t past_end = {.x0 = shape->area.x1, .y0 = shape->area.y1 - 1};
  return (tree_key_t){(uintptr_t)buffer_address(buffer, shape->area), (uintptr_t)buffer_address(buffer, past_end),
                      shape->pitch, shape->device};
}

static void stop_sharing(constant_copy_t *copy) {
  if (copy->shared_in) tree_remove(copy->shared_in, &copy->node);
  copy->shared_in = NULL;
}

/* The caller holds the runtime's lock, and frees the `unused` copies once it has released that. */
static void drop_copy(constant_copy_t *copy, copy_list_t *unused) {
  copy->references--;
  if (copy->references) return;
  stop_sharing(copy);
  SLIST_INSERT_HEAD(unused, copy, among_unused);
}

static void free_copy(kedge_runtime *runtime, constant_copy_t *copy) {
  pool_give_back(&runtime->pool, copy->block);
  free(copy);
}

static void free_copies(kedge_runtime *runtime, const copy_list_t *unused) {
  constant_copy_t *copy = SLIST_FIRST(unused);
  while (copy) {
    constant_copy_t *next = SLIST_NEXT(copy, among_unused);
    free_copy(runtime, copy);
    copy = next;
  }
}

static void release_copies(kedge_runtime *runtime, constant_copy_t **copies, uint32_t *count) {
  copy_list_t unused = {0};
  mutex_lock(&runtime->lock);
  for (uint32_t i = 0; i < *count; i++) drop_copy(copies[i], &unused);
  mutex_unlock(&runtime->lock);
  *count = 0;
  free_copies(runtime, &unused);
}

/* Returns a reference to the constant's copy with this key. If it has none, it gets `made`, which may be NULL. */
static constant_copy_t *share_copy(kedge_runtime *runtime, constant_t *constant, tree_key_t key,
                                   constant_copy_t *made) {
  mutex_lock(&runtime->lock);
  tree_node_t *node = find_key(&constant->copies, key);
  constant_copy_t *copy = node ? copy_of(node) : made;
  if (!node && made) {
    made->node.key = key;
    made->shared_in = &constant->copies;
    tree_insert(made->shared_in, &made->node);
    if (rect_equal(made->shape.area, constant->whole)) made->references++;
  }
  if (copy) copy->references++;
  mutex_unlock(&runtime->lock);
  return copy;
}

static constant_copy_t *make_copy(kedge_plan *plan, const declaration_t *declared, uint32_t index,
                                  const copy_shape_t *shape) {
  kedge_runtime *runtime = plan->runtime;
  const buffer_decl_t *buffer = &declared->buffers.items[index];
  memory_id_t source;
  void *block = NULL;
  kedge_error cause;
  kedge_status status = home_locate_area(runtime, declared, index, shape->area, &source, &cause);
  if (!status) status = pool_take(&runtime->pool, shape->device, copy_shape_bytes(buffer, shape), &block, &cause);
  if (status) trap_fail(&plan->trap, status, "%s: %s", buffer_label(declared, index).text, cause.message);

  constant_copy_t *copy = malloc(sizeof *copy);
  if (!copy) {
    pool_give_back(&runtime->pool, block);
    fail_for_memory(plan);
  }
  size_t row_bytes = rect_width(shape->area) * buffer->element_size, rows = rect_height(shape->area);
  char *first = (char *)block + copy_shape_lead(buffer, shape);
  *copy = (constant_copy_t){.shape = *shape,
                            .block = block,
                            .from = {buffer_address(buffer, shape->area), row_bytes, rows, buffer->pitch, source},
                            .to = {first, row_bytes, rows, shape->pitch, shape->device}};
  regions_flatten(&copy->to, &copy->from);
  return copy;
}

static constant_copy_t *acquire_copy(kedge_plan *plan, const program_t *program, uint32_t buffer, copy_shape_t shape) {
  constant_t *constant = plan->constants->named[buffer];
  const tree_key_t key = key_of_copy(&program->buffers.items[buffer], &shape);
  constant_copy_t *copy = share_copy(plan->runtime, constant, key, NULL);
  if (copy) return copy;
  constant_copy_t *made = make_copy(plan, program->declared, buffer, &shape);
  copy = share_copy(plan->runtime, constant, key, made);
  if (copy != made) free_copy(plan->runtime, made); /* Another thread's plan has added one meanwhile. */
  return copy;
}

static constant_copy_t *attach_copy(kedge_plan *plan, const program_t *program, uint32_t buffer, copy_shape_t shape) {
  plan_constants_t *constants = plan->constants;
  ARRAY_PUSH(&plan->arena, constants->copied_buffers, buffer);
  ARRAY_RESERVE(&plan->arena, constants->copies, 1); /* so that the push cannot fail, and leak */
  constant_copy_t *copy = acquire_copy(plan, program, buffer, shape);
  ARRAY_PUSH(&plan->arena, constants->copies, copy);
  return copy;
}

/* A read that no copy serves sees a change of the home, and so the mistake would show only on another machine. For each
 * constant, this keeps the rectangle around such reads, unless that has bytes that cannot be read. */
static void attach_copies_to_compare(kedge_plan *plan, const program_t *program) {
  rect_t *read = ARENA_NEW(&plan->arena, rect_t, plan->constants->buffer_count);
  FOR_EACH (use, program->uses) {
    bool is_named = use->buffer < program->declared->buffers.count && use_buffer(program, use)->constant;
    if (!is_named || !(use->mode & MODE_READ) || rect_empty(use->area)) continue;
    read[use->buffer] = rect_empty(read[use->buffer]) ? use->area : rect_around(read[use->buffer], use->area);
  }
  for (uint32_t buffer = 0; buffer < plan->constants->buffer_count; buffer++) {
    memory_id_t source;
    if (rect_empty(read[buffer]) ||
        home_locate_area(plan->runtime, program->declared, buffer, read[buffer], &source, NULL))
      continue;
    size_t pitch = rect_width(read[buffer]) * program->buffers.items[buffer].element_size;
    attach_copy(plan, program, buffer, (copy_shape_t){read[buffer], pitch, MEMORY_PAGEABLE});
  }
}

void constants_attach(kedge_plan *plan, program_t *program) {
  plan_constants_t *constants = plan->constants;
  if (!constants) return;
  FOR_EACH (planned, program->constant_copies) {
    replica_t *replica = &program->replicas.items[planned->replica];
    const copy_shape_t shape = {replica->area, replica->pitch, replica->memory};
    replica->home = attach_copy(plan, program, planned->buffer, shape)->to.data;
  }
  if (plan->runtime->check) attach_copies_to_compare(plan, program);
  release_copies(plan->runtime, constants->offered.items, &constants->offered.count);
  atomic_store(&constants->all_loaded, !constants->copies.count);
}

/* Naming ----------------------------------------------------------------------------------------------------------- */

/* The range of addresses, the pitch and the count of a row's elements together tell a buffer's shape. */
static constant_t *name_constant(kedge_plan *plan, const declaration_t *declared, const home_span_t *home) {
  kedge_runtime *runtime = plan->runtime;
  const buffer_decl_t *buffer = &declared->buffers.items[home->buffer];
  const tree_key_t key = {home->begin, home->end, buffer->pitch, buffer->count};
  constant_t *made = malloc(sizeof *made);
  if (!made) fail_for_memory(plan);
  *made = (constant_t){
      .node.key = key, .home = *home, .label = buffer_label(declared, home->buffer), .whole = buffer_area(buffer)};

  mutex_lock(&runtime->lock);
  tree_node_t *node = find_key(&runtime->constants, key);
  constant_t *constant = node ? constant_of(node) : made;
  if (constant == made) {
    tree_insert(&runtime->constants, &made->node);
    runtime->constants_added++;
  }
  constant->names++;
  plan->constants->named_after = runtime->submitted;
  mutex_unlock(&runtime->lock);
  if (constant != made) free(made);
  return constant;
}

/* Takes a reference to each of the constant's copies that the plan may have a use for, so that none is freed while the
 * planner counts on it. An arena cannot be used under the lock, so a copy that is added after they have been counted
 * may be left out. */
static void offer_copies(kedge_plan *plan, const home_span_t *home, copy_shapes_t *shapes) {
  plan_constants_t *constants = plan->constants;
  const tree_t *copies = &constants->named[home->buffer]->copies;
  const byte_range_t used = plan->usages[home->buffer].used;
  const tree_query_t whole_query = {home->begin + used.begin, home->begin + used.end, .serial_below = UINT64_MAX};
  tree_query_t query = whole_query;
  uint32_t count = 0;
  mutex_lock(&plan->runtime->lock);
  while (tree_next_overlapping(copies, &query)) count++;
  mutex_unlock(&plan->runtime->lock);
  if (!count) return;
  ARRAY_RESERVE(&plan->arena, *shapes, count);
  ARRAY_RESERVE(&plan->arena, constants->offered, count);

  query = whole_query;
  mutex_lock(&plan->runtime->lock);
  for (tree_node_t *node = tree_next_overlapping(copies, &query); node && shapes->count < count;
       node = tree_next_overlapping(copies, &query)) {
    if (!memory_is_device(copy_of(node)->shape.device)) continue;
    copy_of(node)->references++;
    ARRAY_PUSH(&plan->arena, *shapes, copy_of(node)->shape);
    ARRAY_PUSH(&plan->arena, constants->offered, copy_of(node));
  }
  mutex_unlock(&plan->runtime->lock);
}

static plan_constants_t *new_plan_constants(kedge_plan *plan, uint32_t buffer_count) {
  plan_constants_t *constants = ARENA_NEW(&plan->arena, plan_constants_t, 1);
  constants->named = arena_alloc(&plan->arena, buffer_count, sizeof(void *));
  constants->buffer_count = buffer_count;
  constants->jobs = ARENA_NEW(&plan->arena, load_job_t, (size_t)plan->runtime->workers.count);
  return constants;
}

void constants_name(kedge_plan *plan, const declaration_t *declared, machine_t *machine) {
  kedge_runtime *runtime = plan->runtime;
  mutex_lock(&runtime->lock);
  kedge_status status =
      runtime->constants.root ? refuse_writes(plan, declared, plan->homes, &plan->trap.error) : KEDGE_OK;
  plan->constants_checked = runtime->constants_added;
  mutex_unlock(&runtime->lock);
  if (status) trap_spring(&plan->trap);

  copy_shapes_t *shapes = NULL;
  FOR_EACH (home, plan->homes) {
    if (!declared->buffers.items[home->buffer].constant) continue;
    if (!shapes) {
      shapes = ARENA_NEW(&plan->arena, copy_shapes_t, declared->buffers.count);
      plan->constants = new_plan_constants(plan, declared->buffers.count);
    }
    plan->constants->named[home->buffer] = name_constant(plan, declared, home);
    offer_copies(plan, home, &shapes[home->buffer]);
  }
  machine->constant_copies = shapes;
}

/* Once no plan names a constant, its home may change. So no later plan may find the copies that runs still read. */
static void drop_constant(kedge_runtime *runtime, constant_t *constant, copy_list_t *unused) {
  constant->names--;
  if (constant->names) return;
  tree_remove(&runtime->constants, &constant->node);
  while (constant->copies.root) {
    constant_copy_t *copy = copy_of(constant->copies.root);
    stop_sharing(copy);
    if (rect_equal(copy->shape.area, constant->whole)) drop_copy(copy, unused);
  }
  free(constant);
}

void constants_forget(kedge_plan *plan) {
  plan_constants_t *constants = plan->constants;
  if (!constants) return;
  copy_list_t unused = {0};
  mutex_lock(&plan->runtime->lock);
  for (uint32_t i = 0; i < constants->buffer_count; i++) {
    if (constants->named[i]) drop_constant(plan->runtime, constants->named[i], &unused);
    constants->named[i] = NULL;
  }
  mutex_unlock(&plan->runtime->lock);
  free_copies(plan->runtime, &unused);
}

void constants_release(kedge_plan *plan) {
  plan_constants_t *constants = plan->constants;
  if (!constants) return;
  constants_forget(plan);
  release_copies(plan->runtime, constants->copies.items, &constants->copies.count);
  release_copies(plan->runtime, constants->offered.items, &constants->offered.count);
}
