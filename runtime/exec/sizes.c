/* What must be checked of a run's sizes: by the submit, or for late sizes in the node's turn. The graph checks the same
 * for views and launches that never change. */
#include "exec/sizes.h"

#include "model/machine.h"

typedef struct {
  trap_t trap;
  const declaration_t *declared;
  const size_t *values;
  uint32_t node, use; /* those that are being checked */
} checker_t;

#define REFUSE(...) node_refuse(&checker->trap, checker->declared, checker->node, KEDGE_ERROR_INVALID, __VA_ARGS__)

static void check_axis(checker_t *checker, const use_decl_t *use, window_axis_t axis, size_t extent, const char *unit) {
  size_t first = axis.first == NONE ? 0 : checker->values[axis.first];
  size_t count = axis.count == NONE ? 0 : checker->values[axis.count];
  if (first > extent || count > extent - first)
    REFUSE(": in this run its window in %s takes %zu %s from %zu on, but its bounds have %zu: mend %s",
           buffer_label(checker->declared, use->buffer).text, count, unit, first, extent,
           size_label(checker->declared, first > extent || !count ? axis.first : axis.count).text);
}

/* Returns where the view lies in this run. */
static rect_t check_view(checker_t *checker, const use_decl_t *use) {
  const buffer_decl_t *buffer = &checker->declared->buffers.items[use->buffer];
  if (!use->window) return area_in_run(checker->declared, buffer, use->area, checker->values);
  const window_decl_t *window = &checker->declared->windows.items[use->window - 1];
  check_axis(checker, use, window->columns, rect_width(use->area), "elements");
  check_axis(checker, use, window->rows, rect_height(use->area), "rows");
  return area_in_run(checker->declared, buffer, window_area(window, use->area, checker->values), checker->values);
}

static void check_copy(checker_t *checker, const use_decl_t *source, const use_decl_t *target) {
  const declaration_t *declared = checker->declared;
  rect_t from = check_view(checker, source), to = check_view(checker, target);
  if (rect_empty(from) && rect_empty(to)) return;
  if (rect_width(from) != rect_width(to) || rect_height(from) != rect_height(to))
    REFUSE(": in this run the shapes differ: %s gives %zu rows of %zu elements, and %s takes %zu of %zu",
           buffer_label(declared, source->buffer).text, rect_height(from), rect_width(from),
           buffer_label(declared, target->buffer).text, rect_height(to), rect_width(to));
  if (source->buffer == target->buffer && rect_overlaps(from, to))
    REFUSE(" copies %s %s onto itself in this run: where views overlap, go through scratch",
           buffer_label(declared, target->buffer).text, rect_label(rect_common(from, to)).text);
}

/* Returns whether the launch is empty. */
static bool check_launch(checker_t *checker, const node_decl_t *node) {
  kedge_dim grid = node_launch_shape(checker->declared, node, checker->values).grid, cluster = node_cluster(node);
  if (!dim_volume(grid)) return true;
  if (cluster.x && !dim_divides(cluster, grid))
    REFUSE(": its cluster of %u x %u x %u does not divide this run's grid of %u x %u x %u", cluster.x, cluster.y,
           cluster.z, grid.x, grid.y, grid.z);
  return false;
}

static void check_node(void *context) {
  checker_t *checker = context;
  const declaration_t *declared = checker->declared;
  const node_decl_t *node = &declared->nodes.items[checker->node];
  if (node->kind == NODE_COPY) {
    check_copy(checker, &declared->uses.items[node->uses.first], &declared->uses.items[node->uses.first + 1]);
    return;
  }
  bool is_empty = node->kind == NODE_KERNEL && check_launch(checker, node);
  FOR_RANGE (i, node->uses) {
    const use_decl_t *use = &declared->uses.items[i];
    if (!use->window && !is_empty) continue; /* Only a window, or an empty launch, can be refused. */
    const buffer_decl_t *buffer = &declared->buffers.items[use->buffer];
    bool has_bytes = !rect_empty(check_view(checker, use)) && buffer->kind != BUFFER_TOKEN && !buffer->is_workspace;
    if (is_empty && has_bytes && use->mode == MODE_WRITE)
      REFUSE(" writes %s, but launches no thread in this run: write a view that is empty too, or pass kedge_update",
             buffer_label(declared, use->buffer).text);
  }
}

static void check_element(void *context) {
  checker_t *checker = context;
  const use_decl_t *use = &checker->declared->uses.items[checker->use];
  if (rect_empty(check_view(checker, use)))
    REFUSE(" tests or takes a size from an element of %s, but its view is empty in this run",
           buffer_label(checker->declared, use->buffer).text);
}

static void check_shape(checker_t *checker, uint32_t index) {
  const declaration_t *declared = checker->declared;
  const buffer_decl_t *buffer = &declared->buffers.items[index];
  const buffer_decl_t shape = buffer_in_run(declared, buffer, checker->values);
  if (shape.count > buffer->count || shape.rows > buffer->rows)
    trap_fail(&checker->trap, KEDGE_ERROR_INVALID,
              "%s has %zu rows of %zu elements in this run, past its capacity of %zu of %zu",
              buffer_label(declared, index).text, shape.rows, shape.count, buffer->rows, buffer->count);
  bool has_run_pitch = declared->run_shapes.items[buffer->run_shape - 1].pitch != NONE;
  if (has_run_pitch && (shape.pitch < shape.count * shape.element_size || shape.pitch % shape.element_size))
    trap_fail(
        &checker->trap, KEDGE_ERROR_INVALID,
        "%s has a pitch of %zu bytes in this run, which must be whole elements of %zu bytes, and at least %zu of them",
        buffer_label(declared, index).text, shape.pitch, shape.element_size, shape.count);
}

static void check_all(void *context) {
  checker_t *checker = context;
  FOR_EACH (buffer, checker->declared->shaped_buffers) check_shape(checker, *buffer);
  FOR_EACH (node, checker->declared->sized_nodes) {
    checker->node = *node;
    check_node(checker);
  }
}

/* A param's type may be signed, so a value whose top bit is set may be meant as negative. */
static kedge_status refuse_value(const declaration_t *declared, uint32_t index, size_t value, kedge_error *error) {
  const size_decl_t *size = &declared->sizes.items[index];
  bool has_top_bit = value >> (size->bytes * 8 - 1);
  return error_set(error, KEDGE_ERROR_INVALID,
                   "%s is %s%zu in this run, outside [0, %zu]: mend the params, or raise its `most`",
                   size_label(declared, index).text, has_top_bit ? "negative, or " : "", value, size->most);
}

/* The checker is large, so only what is used of it is set. */
static kedge_status run_check(void (*check)(void *), const declaration_t *declared, uint32_t node, uint32_t use,
                              const size_t *values, kedge_error *error) {
  checker_t checker;
  checker.declared = declared;
  checker.values = values;
  checker.node = node;
  checker.use = use;
  error_clear(&checker.trap.error);
  return trap_call(&checker.trap, check, &checker) ? error_copy(error, &checker.trap.error) : KEDGE_OK;
}

kedge_status sizes_check_node(const declaration_t *declared, uint32_t node, const size_t *values, kedge_error *error) {
  return run_check(check_node, declared, node, NONE, values, error);
}

kedge_status sizes_check_element(const declaration_t *declared, uint32_t node, uint32_t use, const size_t *values,
                                 kedge_error *error) {
  return run_check(check_element, declared, node, use, values, error);
}

kedge_status sizes_evaluate(const declaration_t *declared, const char *params, size_t *values, kedge_error *error) {
  for (uint32_t i = 0; i < declared->sizes.count; i++) {
    const size_decl_t *size = &declared->sizes.items[i];
    if (size->is_late) {
      values[i] = 0;
    } else if (size->kind == SIZE_CONSTANT) {
      values[i] = size->most;
    } else if (size->kind == SIZE_PARAM) {
      values[i] = 0;
      memcpy(&values[i], params + size->offset, size->bytes); /* The machine is little-endian, as record.c asserts. */
      if (values[i] > size->most) return refuse_value(declared, i, values[i], error);
    } else {
      values[i] = size_apply(size->kind, values[size->left], values[size->right]);
    }
  }
  return run_check(check_all, declared, NONE, NONE, values, error);
}
