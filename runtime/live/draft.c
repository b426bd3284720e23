/* Drafts are compared as bytes. So each struct that has padding is cleared, and then filled field by field. */
#include "live/draft.h"

typedef struct {
  live_t *live;
  const declaration_t *from;
  declaration_t *to;
  instance_t *instance;
  draft_form_t form;
} drafter_t;

#define PUSH_CLEARED(declared, array)                       \
  (ARRAY_RESERVE(&(declared)->arena, (declared)->array, 1), \
   memset(&(declared)->array.items[(declared)->array.count++], 0, ARRAY_ITEM_SIZE((declared)->array)))

static drafter_t begin(live_t *live, draft_form_t form, instance_t *instance) {
  declaration_t *draft = live->draft;
#define CLEAR(array) draft->array.count = 0
  DRAFT_ARRAYS(CLEAR);
#undef CLEAR
  ARRAY_PUSH(&draft->arena, draft->names, '\0');
  live->drafts++;
  live->binding_areas.count = 0;
  instance->params.count = 0;
  instance->bindings.count = 0;
  instance->users.count = 0;
  instance->accesses.count = 0;
  draft->params_size = 0;
  draft->has_clobbers = false;
  draft->has_late_sizes = false;
  return (drafter_t){live, live->staging, draft, instance, form};
}

static uint32_t add_name(const drafter_t *drafter, const char *name) {
  size_t size = strlen(name) + 1;
  return size == 1 ? 0 : ARRAY_APPEND(&drafter->to->arena, drafter->to->names, name, size);
}

static uint32_t copy_name(const drafter_t *drafter, uint32_t name) {
  return name ? add_name(drafter, drafter->from->names.items + name) : 0;
}

static uint32_t add_param(const drafter_t *drafter, const void *bytes, uint32_t size) {
  drafter->to->params_size += size;
  return ARRAY_APPEND(&drafter->live->arena, drafter->instance->params, bytes, size);
}

/* Sizes ------------------------------------------------------------------------------------------------------------ */

static void need_size(const drafter_t *drafter, uint32_t size) {
  live_t *live = drafter->live;
  if (size == NONE || live->size_marks.items[size]) return;
  live->size_marks.items[size] = true;
  ARRAY_PUSH(&live->arena, live->needed_sizes, size);
}

static bool is_combination(const size_decl_t *size) {
  return size->kind != SIZE_CONSTANT && size->kind < SIZE_ITERATION;
}

/* A node has its own copies of its late sizes, and those reach their elements through its uses. */
static void find_needed_sizes(const drafter_t *drafter) {
  const declaration_t *from = drafter->from;
  live_t *live = drafter->live;
  while (live->size_marks.count < from->sizes.count) ARRAY_PUSH(&live->arena, live->size_marks, false);
  FOR_EACH (use, from->uses) {
    if (!use->window) continue;
    const window_decl_t *window = &from->windows.items[use->window - 1];
    const uint32_t sizes[] = {window->columns.first, window->columns.count, window->rows.first, window->rows.count};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) need_size(drafter, sizes[i]);
  }
  FOR_EACH (argument, from->arguments)
    if (argument->kind == ARGUMENT_SIZE) need_size(drafter, argument->source);
  FOR_EACH (launch, from->sized_launches) {
    for (size_t i = 0; i < COUNT_OF(launch->grid); i++) need_size(drafter, launch->grid[i]);
    need_size(drafter, launch->shared_bytes);
  }
  FOR_EACH (late, from->late_nodes)
    FOR_RANGE (i, late->sizes) need_size(drafter, i);
  FOR_EACH (control, from->controls) {
    need_size(drafter, control->count);
    need_size(drafter, control->iteration);
    need_size(drafter, control->condition.size);
    FOR_RANGE (i, control->late_count.sizes) need_size(drafter, i);
    FOR_RANGE (i, control->condition.late.sizes) need_size(drafter, i);
  }
  for (uint32_t i = 0; i < live->needed_sizes.count; i++) {
    const size_decl_t *size = &from->sizes.items[live->needed_sizes.items[i]];
    if (!is_combination(size)) continue;
    need_size(drafter, size->left);
    need_size(drafter, size->right);
  }
  FOR_EACH (size, live->needed_sizes) live->size_marks.items[*size] = false;
  indices_sort_unique(&live->needed_sizes);
}

/* The sizes keep their order, so consecutive ones stay consecutive. */
static uint32_t size_in_draft(const drafter_t *drafter, uint32_t size) {
  const indices_t *needed = &drafter->live->needed_sizes;
  return size == NONE ? NONE : indices_rank(needed->items, needed->count, size);
}

static late_sizes_t late_in_draft(const drafter_t *drafter, late_sizes_t late) {
  late.sizes.first = late.sizes.count ? size_in_draft(drafter, late.sizes.first) : 0;
  return late;
}

static void draft_sizes(const drafter_t *drafter) {
  drafter->live->needed_sizes.count = 0;
  if (!drafter->from->sizes.count) return;
  find_needed_sizes(drafter);
  FOR_EACH (index, drafter->live->needed_sizes) {
    const size_decl_t *old = &drafter->from->sizes.items[*index];
    size_decl_t *size = PUSH_CLEARED(drafter->to, sizes);
    size->name = copy_name(drafter, old->name);
    size->kind = old->kind;
    size->is_late = old->is_late;
    size->most = old->most;
    if (is_combination(old)) {
      size->left = size_in_draft(drafter, old->left);
      size->right = size_in_draft(drafter, old->right);
    } else if (old->is_late) {
      size->element = old->element; /* or its `loop` */
    }
    drafter->to->has_late_sizes |= old->is_late;
  }
  FOR_EACH (old, drafter->from->sized_launches)
    ARRAY_PUSH(&drafter->to->arena, drafter->to->sized_launches,
               (sized_launch_t){{size_in_draft(drafter, old->grid[0]), size_in_draft(drafter, old->grid[1]),
                                 size_in_draft(drafter, old->grid[2])},
                                size_in_draft(drafter, old->shared_bytes)});
  FOR_EACH (late, drafter->from->late_nodes)
    ARRAY_PUSH(&drafter->to->arena, drafter->to->late_nodes, late_in_draft(drafter, *late));
  ARRAY_APPEND(&drafter->to->arena, drafter->to->sized_nodes, drafter->from->sized_nodes.items,
               drafter->from->sized_nodes.count);
}

/* Buffers and uses ------------------------------------------------------------------------------------------------- */

static live_buffer_t *buffer_of(const drafter_t *drafter, const use_decl_t *use) {
  return drafter->live->graph->handles.buffers.items[use->buffer];
}

static buffer_decl_t *add_buffer(const drafter_t *drafter, binding_t binding, rect_t area) {
  ARRAY_PUSH(&drafter->live->arena, drafter->instance->bindings, binding);
  ARRAY_PUSH(&drafter->live->arena, drafter->live->binding_areas, area);
  buffer_decl_t *buffer = PUSH_CLEARED(drafter->to, buffers);
  buffer->kind = BUFFER_EXTERNAL;
  return buffer;
}

static bool is_only_an_address(const drafter_t *drafter, const use_decl_t *use) {
  const live_buffer_t *buffer = buffer_of(drafter, use);
  return drafter->form == DRAFT_ADDRESSES && buffer && buffer_has_replicas(buffer) && !use->window && !use->reduction &&
         !use->implicit;
}

static uint32_t add_address(const drafter_t *drafter, const use_decl_t *use) {
  live_buffer_t *buffer = buffer_of(drafter, use);
  const rect_t element = {0, !rect_empty(use->area), 0, 1};
  buffer_decl_t *added =
      add_buffer(drafter, (binding_t){buffer, buffer_offset(buffer, use->area), MEMORY_NONE}, element);
  added->element_size = 1;
  added->pitch = 1;
  added->rows = 1;
  added->count = element.x1;
  return drafter->to->buffers.count - 1;
}

/* Gives the use's buffer a binding, or widens the one that it has. bind_areas completes it. */
static uint32_t add_area(const drafter_t *drafter, const use_decl_t *use) {
  live_t *live = drafter->live;
  live_buffer_t *buffer = buffer_of(drafter, use);
  const buffer_decl_t *old = &drafter->from->buffers.items[use->buffer];
  bool is_external = buffer && buffer_has_replicas(buffer);
  if (buffer && buffer->drafted_in == live->drafts) {
    rect_t *area = &live->binding_areas.items[buffer->binding];
    if (!rect_empty(use->area)) *area = rect_empty(*area) ? use->area : rect_around(*area, use->area);
    return buffer->binding;
  }
  const rect_t area = is_external && drafter->form != DRAFT_EXACT ? use->area : buffer_area(old);
  buffer_decl_t *added = add_buffer(drafter, (binding_t){is_external ? buffer : NULL, 0, MEMORY_NONE}, area);
  added->name = copy_name(drafter, old->name);
  if (!is_external) added->kind = old->kind;
  added->type = old->type;
  added->is_workspace = old->is_workspace;
  added->element_size = old->element_size;
  added->count = old->count;
  added->rows = old->rows;
  added->pitch = old->pitch;
  if (added->kind == BUFFER_STORE) added->store = old->store;
  else if (!buffer) added->node = old->node;
  else if (drafter->form == DRAFT_EXACT) added->number = buffer->number;
  if (!buffer) return drafter->to->buffers.count - 1;
  buffer->drafted_in = live->drafts;
  buffer->binding = drafter->to->buffers.count - 1;
  return buffer->binding;
}

static void bind_area(const drafter_t *drafter, uint32_t index, bool is_implicit) {
  binding_t *binding = &drafter->instance->bindings.items[index];
  buffer_decl_t *buffer = &drafter->to->buffers.items[index];
  const rect_t area = drafter->live->binding_areas.items[index];
  if (!binding->buffer) return;
  binding->offset = buffer_offset(binding->buffer, area);
  buffer->count = rect_empty(area) ? 0 : rect_width(area);
  buffer->rows = MAX(rect_height(area), 1);
  if (!is_implicit) return;
  binding->memory = binding->buffer->home;
  buffer->place = place_of_memory(binding->memory);
}

/* A node that does nothing leaves the old contents in place, and so may a body or a window. */
static void add_access(const drafter_t *drafter, const use_decl_t *use, uint32_t binding) {
  live_buffer_t *buffer = buffer_of(drafter, use);
  if (!buffer || rect_empty(use->area)) return;
  /* The planner keeps the garbage out of a home, so only a store's halo can get any. */
  if (use->mode == MODE_CLOBBER && buffer_has_replicas(buffer)) return;
  drafter->instance->bindings.items[binding].has_access = true;
  const node_decl_t *node = drafter->from->nodes.items;
  bool is_join = node->kind == NODE_CALLBACK && !node->call;
  bool may_keep = node_is_control(node) ||
                  (use->mode == MODE_WRITE && (use->window || (is_join && buffer->declared.kind != BUFFER_TOKEN)));
  ARRAY_PUSH(
      &drafter->live->arena, drafter->instance->accesses,
      (access_t){buffer, use->area, binding, may_keep && use->mode == MODE_WRITE ? MODE_UPDATE : use->mode, may_keep});
}

static void draft_window(const drafter_t *drafter, use_decl_t *use) {
  const window_decl_t *old = &drafter->from->windows.items[use->window - 1];
  window_decl_t *window = PUSH_CLEARED(drafter->to, windows);
  window->bounds = use->area;
  window->buffer = use->buffer;
  window->columns =
      (window_axis_t){size_in_draft(drafter, old->columns.first), size_in_draft(drafter, old->columns.count)};
  window->rows = (window_axis_t){size_in_draft(drafter, old->rows.first), size_in_draft(drafter, old->rows.count)};
  use->window = drafter->to->windows.count;
}

/* An empty view may lie outside the area that is bound, so it moves to that area's corner. */
static rect_t area_within(rect_t area, rect_t bound) {
  if (rect_empty(area)) return (rect_t){0, rect_width(area), 0, rect_height(area)};
  return (rect_t){area.x0 - bound.x0, area.x1 - bound.x0, area.y0 - bound.y0, area.y1 - bound.y0};
}

static void draft_uses(const drafter_t *drafter) {
  const declaration_t *from = drafter->from;
  declaration_t *to = drafter->to;
  FOR_EACH (old, from->uses) {
    use_decl_t use = *old;
    use.buffer = is_only_an_address(drafter, old) ? add_address(drafter, old) : add_area(drafter, old);
    ARRAY_PUSH(&to->arena, to->uses, use);
    add_access(drafter, old, use.buffer);
  }
  for (uint32_t i = 0; i < from->uses.count; i++) {
    use_decl_t *use = &to->uses.items[i];
    const rect_t bound = drafter->live->binding_areas.items[use->buffer];
    if (is_only_an_address(drafter, &from->uses.items[i])) {
      use->area = bound;
      continue;
    }
    bind_area(drafter, use->buffer, use->implicit);
    use->area = area_within(use->area, bound);
    if (use->window) draft_window(drafter, use);
  }
  /* A drop waits only for accesses, so a buffer whose views here are empty or clobbered may go before this node runs.
   */
  FOR_EACH (binding, drafter->instance->bindings)
    if (!binding->has_access) binding->buffer = NULL;
  to->has_clobbers = from->has_clobbers;
}

/* Arguments -------------------------------------------------------------------------------------------------------- */

/* A kernel's pointer stays a value, since the planner refuses any but NULL. */
static argument_t draft_value(const drafter_t *drafter, argument_t argument, bool is_for_kernel) {
  const char *bytes = drafter->from->values.items + argument.source;
  if (is_for_kernel && argument.value_kind == KEDGE_KIND_POINTER) {
    argument.source = ARRAY_APPEND(&drafter->to->arena, drafter->to->values, bytes, argument.size);
    return argument;
  }
  argument.kind = ARGUMENT_PARAM;
  argument.source = add_param(drafter, bytes, argument.size);
  return argument;
}

static void draft_view_argument(const drafter_t *drafter, argument_t *argument) {
  const use_decl_t *old = &drafter->from->uses.items[argument->source];
  uint32_t index = drafter->to->uses.items[argument->source].buffer;
  bool is_address = is_only_an_address(drafter, old);
  if (argument_is_pitch(argument) && is_address) {
    drafter->to->buffers.items[index].element_size = buffer_of(drafter, old)->declared.element_size;
    drafter->to->buffers.items[index].pitch = buffer_of(drafter, old)->declared.pitch;
  }
  if (!argument->is_based) return;
  size_t distance = declared_origin(drafter->from, argument->source)->distance;
  if (is_address) {
    drafter->instance->bindings.items[index].offset -= distance;
    argument->is_based = false;
    return;
  }
  origin_t *origin = PUSH_CLEARED(drafter->to, origins);
  origin->use = argument->source;
  origin->distance = distance;
}

static void draft_arguments(const drafter_t *drafter, const node_decl_t *node) {
  FOR_RANGE (i, node->arguments) {
    argument_t argument = drafter->from->arguments.items[i];
    if (argument.kind == ARGUMENT_VALUE) argument = draft_value(drafter, argument, node->kind == NODE_KERNEL);
    else if (argument.kind == ARGUMENT_SIZE) argument.source = size_in_draft(drafter, argument.source);
    else draft_view_argument(drafter, &argument);
    ARRAY_PUSH(&drafter->to->arena, drafter->to->arguments, argument);
  }
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

/* A plan is made for the largest grid that it may get, and decides by that what to batch. So a dimension varies only up
 * to the next power of two. Returns its size, or NONE if it stays as it is. */
static uint32_t vary_dimension(const drafter_t *drafter, unsigned *dimension, unsigned limit) {
  if (*dimension <= 2 || *dimension > limit) return NONE;
  size_decl_t *size = PUSH_CLEARED(drafter->to, sizes);
  size->kind = SIZE_PARAM;
  size->most = MIN(bit(32 - (unsigned)__builtin_clz(*dimension - 1)), limit);
  size->offset = add_param(drafter, dimension, sizeof *dimension);
  size->bytes = sizeof *dimension;
  *dimension = (unsigned)size->most;
  return drafter->to->sizes.count - 1;
}

/* Blocks that must run together are checked against the device for their exact number. */
static void vary_grid(const drafter_t *drafter, node_decl_t *node) {
  if (node->sized_launch || node_groups_blocks(node) || drafter->live->kernels.items[node->kernel].synchronizes_grid)
    return;
  const kedge_dim limit = drafter->live->runtime->backend->machine.devices[0].max_grid;
  sized_launch_t launch = {.shared_bytes = NONE};
  launch.grid[0] = vary_dimension(drafter, &node->grid.x, limit.x);
  launch.grid[1] = vary_dimension(drafter, &node->grid.y, limit.y);
  launch.grid[2] = vary_dimension(drafter, &node->grid.z, limit.z);
  if ((launch.grid[0] & launch.grid[1] & launch.grid[2]) != NONE)
    node->sized_launch = ARRAY_PUSH(&drafter->to->arena, drafter->to->sized_launches, launch) + 1;
}

static void draft_kernel(const drafter_t *drafter, const node_decl_t *old, node_decl_t *node) {
  node->kernel = old->kernel;
  node->shared_bytes = old->shared_bytes;
  node->grid = old->grid;
  node->block = old->block;
  memcpy(node->cluster, old->cluster, sizeof node->cluster);
  node->cooperative = old->cooperative;
  node->allows_races = old->allows_races;
  node->sized_launch = old->sized_launch;
  if (drafter->form == DRAFT_ADDRESSES) vary_grid(drafter, node);
}

/* A capture has to be made again for another `user`, so there the `user` is part of the outline. Returns the variable.
 */
static void *draft_function(const node_decl_t *old, node_decl_t *node) {
  node->call = old->call;
  node->on_skip = old->on_skip;
  if (old->kind == NODE_CALLBACK) {
    node->on_cancel = old->on_cancel;
    return old->user;
  }
  node->cpu_call = old->cpu_call;
  node->state = old->state;
  node->shares_state = old->state != NONE;
  if (old->replayable) node->user = old->user;
  return old->replayable ? NULL : old->user;
}

static node_decl_t *add_node(const drafter_t *drafter, node_kind_t kind) {
  ARRAY_PUSH(&drafter->live->arena, drafter->instance->users, NULL);
  node_decl_t *node = PUSH_CLEARED(drafter->to, nodes);
  node->kind = kind;
  return node;
}

static void draft_one_node(const drafter_t *drafter, const node_decl_t *old) {
  node_decl_t *node = add_node(drafter, old->kind);
  node->name = copy_name(drafter, old->name);
  node->replayable = old->replayable;
  node->on_loop = old->on_loop;
  node->rendezvous = old->rendezvous;
  node->place = old->place;
  node->cost_us = old->cost_us;
  node->uses = old->uses;
  node->arguments = old->arguments;
  node->ticket = old->ticket;
  if (old->ticket) ARRAY_PUSH(&drafter->to->arena, drafter->to->tickets, NULL);
  if (node_is_control(old)) node->control = old->control;
  else if (old->kind == NODE_KERNEL) draft_kernel(drafter, old, node);
  else if (old->kind == NODE_CALLBACK || old->kind == NODE_ENQUEUE)
    drafter->instance->users.items[drafter->instance->users.count - 1] = draft_function(old, node);
  draft_arguments(drafter, old);
}

static void draft_control(const drafter_t *drafter, const control_decl_t *old) {
  control_decl_t *control = PUSH_CLEARED(drafter->to, controls);
  control->node = old->node;
  memcpy(control->bodies, old->bodies, sizeof control->bodies);
  control->condition.is_given = old->condition.is_given;
  control->condition.comparison = old->condition.comparison;
  control->condition.size = size_in_draft(drafter, old->condition.size);
  if (old->condition.than.size) control->condition.than = draft_value(drafter, old->condition.than, false);
  control->condition.late = late_in_draft(drafter, old->condition.late);
  control->count = size_in_draft(drafter, old->count);
  control->iteration = size_in_draft(drafter, old->iteration);
  control->late_count = late_in_draft(drafter, old->late_count);
  control->at_least_once = old->at_least_once;
  control->must_converge = old->must_converge;
}

void draft_node(live_t *live, draft_form_t form, instance_t *instance) {
  const drafter_t drafter = begin(live, form, instance);
  const declaration_t *from = drafter.from;
  draft_sizes(&drafter);
  draft_uses(&drafter);
  FOR_EACH (node, from->nodes) draft_one_node(&drafter, node);
  if (!from->controls.count) return;
  FOR_EACH (control, from->controls) draft_control(&drafter, control);
  ARRAY_APPEND(&drafter.to->arena, drafter.to->bodies, from->bodies.items, from->bodies.count);
  ARRAY_APPEND(&drafter.to->arena, drafter.to->edges, from->edges.items, from->edges.count);
}

/* Nodes of kedge's own --------------------------------------------------------------------------------------------- */

void draft_transfer(live_t *live, live_buffer_t *buffer, rect_t area, instance_t *instance) {
  const drafter_t drafter = begin(live, DRAFT_AREAS, instance);
  node_decl_t *node = add_node(&drafter, NODE_COPY);
  node->name = add_name(&drafter, "transfer");
  node->uses.count = 2;
  for (uint32_t i = 0; i < 2; i++) {
    buffer_decl_t *side = add_buffer(&drafter, (binding_t){buffer, buffer_offset(buffer, area), MEMORY_NONE}, area);
    side->element_size = buffer->declared.element_size;
    side->count = rect_width(area);
    side->rows = rect_height(area);
    side->pitch = side->rows > 1 ? buffer->declared.pitch : side->count * side->element_size;
    ARRAY_PUSH(&drafter.to->arena, drafter.to->uses,
               (use_decl_t){.area = buffer_area(side), .buffer = i, .mode = i ? MODE_WRITE : MODE_READ});
  }
}

void draft_join(live_t *live, instance_t *instance) {
  const drafter_t drafter = begin(live, DRAFT_AREAS, instance);
  add_node(&drafter, NODE_CALLBACK);
}
