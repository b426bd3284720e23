#include "workloads.h"

static const double FLOPS_PER_US = 5e7;

static kedge_view band(kedge_view store, rect_t area) { return kedge_rows(store, area.y0, rect_height(area)); }

void add_heat(scene_t *scene, size_t side, int steps) {
  const kedge_view fields[] = {scene_add_store(scene, "even", side), scene_add_store(scene, "odd", side)};
  for (int step = 0; step < steps; step++)
    for (int device = 0; device < scene->machine.device_count; device++) {
      const shard_t *shard = scene_shard(scene, fields[0], device);
      scene_add_stencil(scene, band(fields[step % 2], shard->stored), band(fields[1 - step % 2], shard->owned));
    }
}

void add_sweeps(scene_t *scene, size_t side, size_t slabs, int sweeps) {
  const kedge_view fields[] = {scene_add_home(scene, "even", MEMORY_PINNED, side, side),
                               scene_add_home(scene, "odd", MEMORY_PINNED, side, side)};
  for (int sweep = 0; sweep < sweeps; sweep++)
    for (size_t slab = 0; slab < slabs; slab++) {
      rect_t written = {0, side, side * slab / slabs, side * (slab + 1) / slabs};
      rect_t read = {0, side, written.y0 - (slab > 0), written.y1 + (slab + 1 < slabs)};
      scene_add_stencil(scene, band(fields[sweep % 2], read), band(fields[1 - sweep % 2], written));
    }
}

typedef struct {
  scene_t *scene;
  kedge_view matrix;
  size_t side; /* of a tile */
  size_t grid_rows;
} tiling_t;

static kedge_view tile(const tiling_t *tiles, size_t row, size_t column) {
  return kedge_slice(kedge_rows(tiles->matrix, row * tiles->side, tiles->side), column * tiles->side, tiles->side);
}

static kedge_place owner(const tiling_t *tiles, size_t row, size_t column) {
  if (!tiles->grid_rows) return 0;
  size_t grid_columns = (size_t)tiles->scene->machine.device_count / tiles->grid_rows;
  return KEDGE_DEVICE(row % tiles->grid_rows * grid_columns + column % grid_columns);
}

/* What step k does to one tile. Its flops are a multiple of the cube of a tile's side. */
static void add_tile_node(const tiling_t *tiles, size_t k, size_t row, size_t column) {
  static const struct {
    const char *name;
    double cubes;
  } CALLS[2][2] = {{{"potrf", 1.0 / 3}, {"trsm", 1}}, {{"syrk", 1}, {"gemm", 2}}};
  bool trailing = column > k, off_diagonal = row > column;
  kedge_arg args[3] = {kedge_update(tile(tiles, row, column))};
  size_t count = 1;
  if (trailing) args[count++] = kedge_read(tile(tiles, row, k));
  if (off_diagonal) args[count++] = kedge_read(tile(tiles, column, k));
  double flops = CALLS[trailing][off_diagonal].cubes * (double)(tiles->side * tiles->side * tiles->side);
  scene_add_enqueue(tiles->scene, CALLS[trailing][off_diagonal].name, owner(tiles, row, column), flops / FLOPS_PER_US,
                    (kedge_args){args, count});
}

void add_cholesky(scene_t *scene, size_t side, size_t tile_side, int grid_rows) {
  tiling_t tiles = {scene, scene_add_home(scene, "matrix", MEMORY_PINNED, side, side), tile_side, (size_t)grid_rows};
  size_t count = side / tile_side;
  for (size_t k = 0; k < count; k++)
    for (size_t column = k; column < count; column++)
      for (size_t row = column; row < count; row++) add_tile_node(&tiles, k, row, column);
}
