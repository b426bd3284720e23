/* The plate as two stores, sharded over all the devices of one process. */
#include "steps.h"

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

plate plate_open(size_t size) {
  kedge_runtime *runtime = open_runtime();
  plate sheet = {runtime, size, .leads = true, .part_count = kedge_device_count(runtime), .part_noun = "device"};
  sheet.field = create_field(runtime, "field", (strip){size, 0, size});
  sheet.spare = create_field(runtime, "spare", (strip){size, 0, size});
  kedge_graph *graph = kedge_graph_create();
  kedge_view field = kedge_add_store(graph, sheet.field);
  for (strip part = {0}; next_strip(&sheet, &part);) solver_add_start(graph, part, rows_of(field, part));
  run_once(graph, runtime);
  return sheet;
}

void plate_close(const plate *sheet) {
  kedge_store_destroy(sheet->field);
  kedge_store_destroy(sheet->spare);
  kedge_runtime_close(sheet->runtime);
}

/* A node reads one row past its shard on each side. kedge derives the halo copies from that. */
kedge_node plate_add_rounds(const plate *sheet, kedge_graph *graph, rounds wanted) {
  kedge_view stores[] = {kedge_add_store(graph, sheet->field), kedge_add_store(graph, sheet->spare)};
  kedge_view largest = add_floats(graph, "residual", wanted.residual, 1);
  KEDGE_BEGIN_LOOP(graph, .name = "rounds", .count = wanted.most, .at_least_once = true,
                   .condition = {.view = largest, .is = KEDGE_GREATER, .than = KEDGE_VALUE(wanted.tolerance)});
  KEDGE_ADD_FILL(graph, .to = largest);
  for (int step = 1; step <= STEPS_PER_ROUND; step++)
    for (strip part = {0}; next_strip(sheet, &part);)
      add_step(graph, step, part, rows_of(stores[(step - 1) % 2], strip_with_halo(part)),
               rows_of(stores[step % 2], part), largest);
  return kedge_end(graph);
}

void plate_add_shading(const plate *sheet, kedge_graph *graph, kedge_view picture) {
  kedge_view field = kedge_add_store(graph, sheet->field);
  for (strip part = {0}; next_strip(sheet, &part);)
    solver_add_shading(graph, part, rows_of(field, part), rows_of(picture, part));
}

void plate_add_saving(const plate *sheet, kedge_graph *graph, kedge_view cells) {
  KEDGE_ADD_COPY(graph, .from = kedge_add_store(graph, sheet->field), .to = cells);
}
