/* Each rank holds a strip of the plate and its halo rows. Only the strip's first and last rows wait for the
 * neighbours, so the kernel for the rest runs while the halos travel. */
#include "links.h"
#include "steps.h"

enum { TAG_GATHER = 1 /* the links have tag 0 */, LEADER = 0 };

static member self;

static strip strip_of(const plate *sheet, int rank) {
  size_t first = sheet->size * rank / self.ranks, end = sheet->size * (rank + 1) / self.ranks;
  return (strip){sheet->size, first, end - first};
}

static strip own_strip(const plate *sheet) { return strip_of(sheet, self.rank); }

/* A store's rows count from this rank's upper halo, and a strip's from the top of the plate. */
static kedge_view rows_of(const plate *sheet, kedge_view store, strip part) {
  return kedge_rows(store, part.first - strip_with_halo(own_strip(sheet)).first, part.rows);
}

static kedge_view own_field(const plate *sheet, kedge_graph *graph) {
  return rows_of(sheet, kedge_add_store(graph, sheet->field), own_strip(sheet));
}

plate plate_open(size_t size) {
  self = join_ranks();
  plate sheet = {self.runtime, size, .leads = self.rank == LEADER, .part_count = self.ranks, .part_noun = "rank"};
  if ((size_t)self.ranks > size) {
    if (sheet.leads) fprintf(stderr, "%d ranks cannot share %zu rows: raise --size\n", self.ranks, size);
    leave_ranks(&self);
    exit(2);
  }
  links_open(&self);
  sheet.field = create_field(self.runtime, "field", strip_with_halo(own_strip(&sheet)));
  sheet.spare = create_field(self.runtime, "spare", strip_with_halo(own_strip(&sheet)));
  kedge_graph *graph = kedge_graph_create();
  solver_add_start(graph, own_strip(&sheet), own_field(&sheet, graph));
  run_once(graph, self.runtime);
  return sheet;
}

void plate_close(const plate *sheet) {
  kedge_store_destroy(sheet->field);
  kedge_store_destroy(sheet->spare);
  links_close();
  leave_ranks(&self);
}

static void add_halo_exchange(const plate *sheet, kedge_graph *graph, kedge_view store) {
  kedge_view own = rows_of(sheet, store, own_strip(sheet));
  const seam above = {rank_before(&self), kedge_rows(own, 0, 1), kedge_rows(store, 0, 1)};
  const seam below = {rank_after(&self), kedge_rows(own, own.rows - 1, 1), kedge_rows(store, store.rows - 1, 1)};
  links_add_halo_exchange(&self, graph, above, below);
}

kedge_node plate_add_rounds(const plate *sheet, kedge_graph *graph, rounds wanted) {
  const strip own = own_strip(sheet);
  size_t top = rank_before(&self) != MPI_PROC_NULL, bottom = rank_after(&self) != MPI_PROC_NULL && own.rows > top;
  const strip parts[] = {{own.size, own.first + top, own.rows - top - bottom},
                         {own.size, own.first, top},
                         {own.size, own.first + own.rows - bottom, bottom}};

  kedge_view stores[] = {kedge_add_store(graph, sheet->field), kedge_add_store(graph, sheet->spare)};
  kedge_view largest = add_floats(graph, "residual", wanted.residual, 1);
  KEDGE_ADD_FILL(graph, .to = largest);
  for (int step = 1; step <= STEPS_PER_ROUND; step++) {
    add_halo_exchange(sheet, graph, stores[(step - 1) % 2]);
    for (const strip *part = parts; part < parts + sizeof parts / sizeof *parts; part++)
      if (part->rows)
        add_step(graph, step, *part, rows_of(sheet, stores[(step - 1) % 2], strip_with_halo(*part)),
                 rows_of(sheet, stores[step % 2], *part), largest);
  }
  links_add_maximum(&self, graph, largest);
  return (kedge_node){0};
}

static void add_gathering(const plate *sheet, kedge_graph *graph, kedge_view own, kedge_view whole) {
  KEDGE_MPI_ADD_SEND(graph, self.mpi, .view = own, .peer = LEADER, .tag = TAG_GATHER);
  for (int rank = 0; sheet->leads && rank < self.ranks; rank++) {
    strip part = strip_of(sheet, rank);
    KEDGE_MPI_ADD_RECEIVE(graph, self.mpi, .view = kedge_rows(whole, part.first, part.rows), .peer = rank,
                          .tag = TAG_GATHER);
  }
}

void plate_add_shading(const plate *sheet, kedge_graph *graph, kedge_view picture) {
  kedge_view pixels = KEDGE_ADD_BUFFER(graph, .name = "pixels", .scratch = true, .element_size = SOLVER_CHANNELS,
                                       .count = sheet->size, .rows = own_strip(sheet).rows);
  solver_add_shading(graph, own_strip(sheet), own_field(sheet, graph), pixels);
  add_gathering(sheet, graph, pixels, picture);
}

void plate_add_saving(const plate *sheet, kedge_graph *graph, kedge_view cells) {
  add_gathering(sheet, graph, own_field(sheet, graph), cells);
}
