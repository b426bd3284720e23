/* The graphs that the simulation plans. */
#ifndef KEDGE_TESTS_WORKLOADS_H
#define KEDGE_TESTS_WORKLOADS_H

#include "scene.h"

/* Two sharded stores take turns. Each step has one unplaced kernel node for each device. */
void add_heat(scene_t *, size_t side, int steps);

/* Two square homes in pinned memory take turns. Each sweep has an unplaced kernel node for each slab, which reads one
 * more row on each side. */
void add_sweeps(scene_t *, size_t side, size_t slabs, int sweeps);

/* Tiled Cholesky of the lower triangle of a matrix in pinned memory. With `grid_rows` 0 nothing is placed. Otherwise
 * the devices form a grid of so many rows, tiles are dealt block-cyclically, and a node runs where its output is. */
void add_cholesky(scene_t *, size_t side, size_t tile_side, int grid_rows);

#endif
