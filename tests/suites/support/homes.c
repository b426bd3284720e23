#include "homes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct home_record {
  kedge_view whole;
  ints_t shape;
  struct home_record *older;
} home_record_t;

static home_record_t *newest_home;

static void free_allocation(void *memory) { kedge_free(runtime, memory); }

void *allocate(kedge_place at, size_t bytes) {
  void *memory = NULL;
  bool pageable = !at || at == KEDGE_HOST;
  if (pageable) memory = calloc(bytes ? bytes : 1, 1);
  else must(kedge_alloc(runtime, at, bytes, &memory, &last_error));
  if (!memory) give_up("no memory");
  defer(pageable ? free : free_allocation, memory);
  return memory;
}

void *map_pages(size_t bytes) {
  /* Far from other mappings, so that nothing else moves into pages that a test unmaps. */
  static uintptr_t hint = (uintptr_t)3 << 44;
  hint += (uintptr_t)1 << 30;
  void *pages = mmap((void *)hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) give_up("no pages");
  return pages;
}

void copy_bytes(void *to, const void *from, size_t bytes) {
  kedge_graph *transfer = kedge_graph_create();
  kedge_view source = KEDGE_ADD_BUFFER(transfer, .name = "source", .home = from, .type = KEDGE_U8, .count = bytes);
  kedge_view target = KEDGE_ADD_BUFFER(transfer, .name = "target", .home = to, .type = KEDGE_U8, .count = bytes);
  KEDGE_ADD_COPY(transfer, .from = source, .to = target);
  kedge_status status = kedge_graph_run(transfer, runtime, &last_error);
  kedge_graph_destroy(transfer);
  must(status);
}

int *ramp(int first, size_t count) {
  int *values = allocate(KEDGE_HOST, count * sizeof(int));
  FOR_RANGE (i, count) values[i] = first + i;
  return values;
}

int *repeat(int value, size_t count) {
  int *values = allocate(KEDGE_HOST, count * sizeof(int));
  FOR_RANGE (i, count) values[i] = value;
  return values;
}

/* Declaring ------------------------------------------------------------------------------------------------------ */

static ints_t with_defaults(ints_t shape) {
  if (!shape.count) shape.count = COUNT;
  if (!shape.rows) shape.rows = 1;
  if (!shape.stride) shape.stride = shape.count;
  return shape;
}

/* Returns the length of the home in elements. It ends with its last row, and not with a gap. */
static size_t extent(const ints_t *shape) { return (shape->rows - 1) * shape->stride + shape->count; }
static bool on_device(const ints_t *shape) { return shape->at >= KEDGE_DEVICE(0); }

static kedge_view declare(ints_t shape, kedge_buffer_desc desc) {
  desc.struct_size = sizeof desc;
  desc.name = shape.name;
  desc.type = KEDGE_I32;
  desc.count = shape.count;
  desc.rows = shape.rows;
  if (shape.stride != shape.count) desc.pitch = shape.stride * sizeof(int);
  return kedge_add_buffer(graph, &desc);
}

static void drop_record(void *record) { newest_home = ((home_record_t *)record)->older; }

static const int *new_home(const ints_t *shape) {
  size_t bytes = extent(shape) * sizeof(int);
  int *home = allocate(shape->at, bytes);
  int *values = on_device(shape) ? allocate(KEDGE_HOST, bytes) : home;
  FOR_RANGE (i, extent(shape)) values[i] = i % shape->stride < shape->count ? shape->value : GAP;
  if (on_device(shape)) copy_bytes(home, values, bytes);
  return home;
}

kedge_view add_ints(ints_t shape) {
  shape = with_defaults(shape);
  if (!shape.home) shape.home = new_home(&shape);
  home_record_t *record = allocate(KEDGE_HOST, sizeof *record);
  *record = (home_record_t){declare(shape, (kedge_buffer_desc){.home = shape.home, .constant = shape.constant}), shape,
                            newest_home};
  newest_home = record;
  defer(drop_record, record);
  return record->whole;
}

kedge_view add_scratch(ints_t shape) {
  return declare(with_defaults(shape), (kedge_buffer_desc){.scratch = true, .place = shape.at});
}

kedge_view add_external(ints_t shape) {
  return declare(with_defaults(shape), (kedge_buffer_desc){.external = true, .place = shape.at});
}

kedge_view spare_home(ints_t shape) {
  kedge_graph *under_test = graph;
  new_graph();
  kedge_view home = add_ints(shape);
  graph = under_test;
  return home;
}

static const ints_t *shape_of(kedge_view view) {
  for (const home_record_t *record = newest_home; record; record = record->older)
    if (record->whole.graph == view.graph && record->whole.buffer == view.buffer) return &record->shape;
  give_up("this view has no home that the test made");
}

kedge_view add_again(kedge_view view) { return add_ints(*shape_of(view)); }

kedge_binding binding(kedge_view external, kedge_view home) {
  return (kedge_binding){external, shape_of(home)->home, extent(shape_of(home)) * sizeof(int)};
}

kedge_view area(kedge_view view, size_t first, size_t count, size_t first_row, size_t rows) {
  return kedge_rows(kedge_slice(view, first, count), first_row, rows);
}

/* Setting and reading -------------------------------------------------------------------------------------------- */

static size_t offset_of(kedge_view view, const ints_t *shape, size_t index) {
  return (view.first_row + index / view.count) * shape->stride + view.first + index % view.count;
}

int *address_of(kedge_view view) { return (int *)shape_of(view)->home + offset_of(view, shape_of(view), 0); }

/* The home itself, or a copy if the host cannot reach it. */
static int *host_readable_home(const ints_t *shape) {
  if (!on_device(shape)) return (int *)shape->home;
  int *copy = allocate(KEDGE_HOST, extent(shape) * sizeof(int));
  copy_bytes(copy, shape->home, extent(shape) * sizeof(int));
  return copy;
}

void set_ints(kedge_view view, const int *values) {
  const ints_t *shape = shape_of(view);
  int *home = host_readable_home(shape);
  FOR_RANGE (i, view.count * view.rows) home[offset_of(view, shape, i)] = values[i];
  if (on_device(shape)) copy_bytes((int *)shape->home, home, extent(shape) * sizeof(int));
}

void set_all(kedge_view view, int value) { set_ints(view, repeat(value, view.count * view.rows)); }

int *get_ints(kedge_view view) {
  const ints_t *shape = shape_of(view);
  const int *home = host_readable_home(shape);
  int *values = allocate(KEDGE_HOST, view.count * view.rows * sizeof(int));
  int written_gaps = 0;
  FOR_RANGE (i, view.count * view.rows) values[i] = home[offset_of(view, shape, i)];
  if (shape->stride > shape->count)
    FOR_RANGE (i, extent(shape)) written_gaps += i % shape->stride >= shape->count && home[i] != GAP;
  expect_that(!written_gaps, "%d elements between the rows of \"%s\" were written", written_gaps, shape->name);
  return values;
}

void expect_ints(kedge_view view, const int *values) {
  const int *actual = get_ints(view);
  FOR_RANGE (i, view.count * view.rows) {
    if (actual[i] == values[i]) continue;
    expect_that(false, "\"%s\" holds %d, not %d, in row %zu at %zu", shape_of(view)->name, actual[i], values[i],
                view.first_row + i / view.count, view.first + i % view.count);
    return;
  }
}

void expect_all(kedge_view view, int value) { expect_ints(view, repeat(value, view.count * view.rows)); }
