#include "live/recognize.h"

#include "live/draft.h"
#include "live/outlines.h"

static live_buffer_t *buffer_of(const live_t *live, const use_decl_t *use) {
  return live->graph->handles.buffers.items[use->buffer];
}

/* Guessing --------------------------------------------------------------------------------------------------------- */

static kedge_dim grid_in_outline(const live_t *live, const node_decl_t *node) {
  const kedge_dim limit = grid_limit_to_vary(live, node);
  return (kedge_dim){dimension_in_outline(node->grid.x, limit.x), dimension_in_outline(node->grid.y, limit.y),
                     dimension_in_outline(node->grid.z, limit.z)};
}

static uint64_t stir(uint64_t sum, uint64_t value) { return sum * 33 + value; }

outline_t **recognize_find_guess(live_t *live) {
  const declaration_t *staging = live->staging;
  const node_decl_t *node = staging->nodes.items;
  if (node->sized_launch) return NULL;
  const kedge_dim grid = grid_in_outline(live, node);
  uint64_t sum = hash_mix(hash_mix(node->kernel, node->block.x), stir(stir(grid.x, grid.y), (uint64_t)node->place));
  FOR_EACH (use, staging->uses) {
    if (!use_can_be_an_address(buffer_of(live, use), use) || rect_empty(use->area)) return NULL;
    sum = stir(sum, use->mode);
  }
  FOR_EACH (argument, staging->arguments) {
    if (argument->kind == ARGUMENT_SIZE) return NULL;
    bool is_pitch = argument_is_pitch(argument);
    sum = stir(sum, is_pitch ? buffer_of(live, &staging->uses.items[argument->source])->declared.pitch
                             : argument->field_offset);
  }
  for (const char *letter = staging->names.items + node->name; *letter; letter++) sum = stir(sum, (uint8_t)*letter);
  return &live->guesses[hash_mix(sum, 0) % OUTLINE_GUESSES];
}

/* An outline that is freed clears only the place that it knows of. */
void recognize_set_guess(outline_t **guess, outline_t *outline) {
  if (outline->guess && *outline->guess == outline) *outline->guess = NULL;
  outline->guess = guess;
  *guess = outline;
}

/* Comparing -------------------------------------------------------------------------------------------------------- */

static bool dims_equal(kedge_dim a, kedge_dim b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

static bool has_node_of(const live_t *live, const declaration_t *outline) {
  const node_decl_t *node = live->staging->nodes.items, *known = outline->nodes.items;
  return node->kernel == known->kernel && node->place == known->place && node->cost_us == known->cost_us &&
         node->shared_bytes == known->shared_bytes && node->cooperative == known->cooperative &&
         node->uses.count == known->uses.count && node->arguments.count == known->arguments.count &&
         dims_equal(node->block, known->block) && dims_equal(node_cluster(node), node_cluster(known)) &&
         dims_equal(grid_in_outline(live, node), known->grid) &&
         strcmp(live->staging->names.items + node->name, outline->names.items + known->name) == 0;
}

/* In such an outline, each use has the buffer with its own index. */
static bool has_argument_of(const live_t *live, const argument_t *argument, const declaration_t *outline,
                            const argument_t *known) {
  const declaration_t *staging = live->staging;
  if (argument->role != known->role || argument->value_kind != known->value_kind || argument->size != known->size ||
      argument->field_offset != known->field_offset)
    return false;
  if (argument->kind == ARGUMENT_VALUE && argument->value_kind != KEDGE_KIND_POINTER)
    return known->kind == ARGUMENT_PARAM;
  if (argument->kind != known->kind) return false;
  if (argument->kind == ARGUMENT_VALUE)
    return memcmp(staging->values.items + argument->source, outline->values.items + known->source, known->size) == 0;
  const use_decl_t *use = &staging->uses.items[argument->source];
  if (argument->source != known->source || use->mode != outline->uses.items[known->source].mode) return false;
  const buffer_decl_t *buffer = &buffer_of(live, use)->declared, *known_buffer = &outline->buffers.items[known->source];
  return !argument_is_pitch(argument) ||
         (buffer->pitch == known_buffer->pitch && buffer->element_size == known_buffer->element_size);
}

static bool has_outline(const live_t *live, const declaration_t *outline) {
  if (!has_node_of(live, outline)) return false;
  for (uint32_t i = 0; i < outline->arguments.count; i++)
    if (!has_argument_of(live, &live->staging->arguments.items[i], outline, &outline->arguments.items[i])) return false;
  return true;
}

/* Filling in ------------------------------------------------------------------------------------------------------- */

static void take_views(live_t *live, instance_t *instance) {
  const declaration_t *staging = live->staging;
  const uint32_t count = staging->uses.count;
  ARRAY_RESERVE(&live->arena, instance->bindings, count);
  ARRAY_RESERVE(&live->arena, instance->accesses, count);
  instance->bindings.count = count;
  instance->accesses.count = count;
  for (uint32_t i = 0; i < count; i++) {
    const use_decl_t *use = &staging->uses.items[i];
    live_buffer_t *buffer = buffer_of(live, use);
    instance->bindings.items[i] = (binding_t){buffer, buffer_offset(buffer, use->area), MEMORY_NONE, true};
    instance->accesses.items[i] = (access_t){buffer, use->area, i, use->mode};
  }
  FOR_EACH (origin, staging->origins) instance->bindings.items[origin->use].offset -= origin->distance;
}

static void take_params(live_t *live, const declaration_t *outline, instance_t *instance) {
  const declaration_t *staging = live->staging;
  const node_decl_t *node = staging->nodes.items;
  ARRAY_RESERVE(&live->arena, instance->params, outline->params_size);
  instance->params.count = outline->params_size;
  const unsigned blocks[] = {node->grid.x, node->grid.y, node->grid.z};
  FOR_EACH (launch, outline->sized_launches)
    for (size_t axis = 0; axis < COUNT_OF(blocks); axis++)
      if (launch->grid[axis] != NONE)
        memcpy(instance->params.items + outline->sizes.items[launch->grid[axis]].offset, &blocks[axis], sizeof *blocks);
  for (uint32_t i = 0; i < outline->arguments.count; i++) {
    const argument_t *known = &outline->arguments.items[i];
    if (known->kind == ARGUMENT_PARAM)
      memcpy(instance->params.items + known->source, staging->values.items + staging->arguments.items[i].source,
             known->size);
  }
}

/* The verifier ----------------------------------------------------------------------------------------------------- */

static bool instances_equal(const instance_t *a, const instance_t *b) {
  bool equal = a->outline == b->outline && a->params.count == b->params.count &&
               a->bindings.count == b->bindings.count && a->accesses.count == b->accesses.count &&
               (!a->params.count || memcmp(a->params.items, b->params.items, a->params.count) == 0);
  for (uint32_t i = 0; equal && i < a->bindings.count; i++) {
    const binding_t *left = &a->bindings.items[i], *right = &b->bindings.items[i];
    equal = left->buffer == right->buffer && left->offset == right->offset && left->memory == right->memory &&
            a->accesses.items[i].mode == b->accesses.items[i].mode &&
            rect_equal(a->accesses.items[i].area, b->accesses.items[i].area);
  }
  return equal;
}

static void compare_with_draft(live_t *live, const instance_t *recognized) {
  instance_t *drafted = &live->own_instance;
  draft_node(live, DRAFT_ADDRESSES, drafted);
  drafted->outline = outlines_find(live);
  outline_release(live, drafted->outline);
  if (!instances_equal(recognized, drafted))
    trap_fail(&live->trap, KEDGE_ERROR_CHECK, "%s was taken for another node, which is a fault in kedge",
              node_label(live->staging, 0).text);
}

bool recognize_kernel(live_t *live, outline_t *optional, instance_t *instance) {
  if (!optional || !has_outline(live, optional->declared)) return false;
  instance->params.count = 0;
  instance->bindings.count = 0;
  instance->accesses.count = 0;
  instance->users.count = 0;
  take_views(live, instance);
  take_params(live, optional->declared, instance);
  ARRAY_PUSH(&live->arena, instance->users, NULL);
  instance->outline = optional;
  outline_retain(live, optional);
  if (live->runtime->verify) compare_with_draft(live, instance);
  return true;
}
