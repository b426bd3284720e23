#include "plate.h"

#include "planned.h"

static kedge_store *create_store(kedge_runtime *runtime, const char *name, size_t size) {
  kedge_store *store = NULL;
  kedge_error error;
  const kedge_store_desc *desc =
      KEDGE_DESC(kedge_store_desc, .name = name, .type = KEDGE_F32, .count = size, .rows = size, .halo = 1);
  require(kedge_store_create(runtime, desc, &store, &error), &error);
  return store;
}

/* Gives one device's strip after another, starting from a strip of no rows, and false after the last. */
static bool next_strip(const plate *sheet, strip *part) {
  size_t end = part->first + part->rows;
  part->size = sheet->size;
  for (int device = 0; device < kedge_device_count(sheet->runtime); device++) {
    kedge_store_shard(sheet->field, KEDGE_DEVICE(device), &part->first, &part->rows);
    if (part->rows && part->first == end) return true;
  }
  return false;
}

static kedge_view rows_of(kedge_view whole, strip part) { return kedge_rows(whole, part.first, part.rows); }

plate plate_create(kedge_runtime *runtime, size_t size) {
  plate sheet = {runtime, size, create_store(runtime, "field", size), create_store(runtime, "spare", size)};
  kedge_graph *graph = kedge_graph_create();
  kedge_view field = kedge_add_store(graph, sheet.field);
  for (strip part = {0}; next_strip(&sheet, &part);) solver_add_start(graph, part, rows_of(field, part));
  run_once(graph, runtime);
  return sheet;
}

void plate_destroy(const plate *sheet) {
  kedge_store_destroy(sheet->field);
  kedge_store_destroy(sheet->spare);
}

/* A node reads one row past its shard on each side. That is all that is said of halos. */
kedge_plan *plate_plan_steps(const plate *sheet, float *residual) {
  kedge_graph *graph = kedge_graph_create();
  kedge_view stores[] = {kedge_add_store(graph, sheet->field), kedge_add_store(graph, sheet->spare)};
  kedge_view largest = KEDGE_ADD_BUFFER(graph, .name = "residual", .home = residual, .type = KEDGE_F32, .count = 1);
  KEDGE_ADD_FILL(graph, .to = largest);
  for (int step = 1; step <= STEPS_PER_RUN; step++)
    for (strip part = {0}; next_strip(sheet, &part);) {
      kedge_view before = rows_of(stores[(step - 1) % 2], strip_with_halo(part));
      kedge_view after = rows_of(stores[step % 2], part);
      if (step < STEPS_PER_RUN) solver_add_step(graph, part, before, after);
      else solver_add_measured_step(graph, part, before, after, largest);
    }
  return plan_graph(graph, sheet->runtime);
}

void plate_add_shading(const plate *sheet, kedge_graph *graph, kedge_view picture) {
  kedge_view field = kedge_add_store(graph, sheet->field);
  for (strip part = {0}; next_strip(sheet, &part);)
    solver_add_shading(graph, part, rows_of(field, part), rows_of(picture, part));
}

void plate_save(const plate *sheet, float *cells) {
  kedge_graph *graph = kedge_graph_create();
  kedge_view saved = KEDGE_ADD_BUFFER(graph, .name = "saved", .home = cells, .type = KEDGE_F32, .count = sheet->size,
                                      .rows = sheet->size);
  KEDGE_ADD_COPY(graph, .from = kedge_add_store(graph, sheet->field), .to = saved);
  run_once(graph, sheet->runtime);
}
