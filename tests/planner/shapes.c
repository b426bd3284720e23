#include "shapes.h"

#include "workloads.h"

static kedge_view add_home(const draft_t *draft, size_t count, size_t rows) {
  return scene_add_home(draft->scene, NULL, draft->setting->home_memory, count, rows);
}

static kedge_view cell(kedge_view row, size_t index) { return kedge_slice(row, index, 1); }

/* Nodes with the same `place` run on the same device, or all on the host. */
static kedge_node add_node(const draft_t *draft, size_t place, kedge_args args) {
  const setting_t *setting = draft->setting;
  size_t devices = (size_t)setting->device_count;
  place %= setting->side == ON_BOTH ? devices + 1 : devices;
  if (setting->side == ON_HOST || place == devices) return scene_add_callback(draft->scene, NULL, 1, args);
  return scene_add_enqueue(draft->scene, NULL, KEDGE_DEVICE(place), 1, args);
}

static void add_update(const draft_t *draft, size_t place, kedge_view view) {
  add_node(draft, place, KEDGE_ARGS(kedge_update(view)));
}

/* Only these nodes can be batched. */
static void add_map(const draft_t *draft, size_t place, kedge_view from, kedge_view to) {
  if (draft->setting->batched) scene_add_stencil(draft->scene, from, to);
  else add_node(draft, place, KEDGE_ARGS(kedge_read(from), kedge_write(to)));
}

static size_t root_of(size_t number, int degree) {
  size_t root = 1;
  while ((degree == 2 ? root * root : root * root * root) < number) root++;
  return root;
}

/* Few conflicts ---------------------------------------------------------------------------------------------------- */

static void wide(const draft_t *draft, size_t nodes) {
  for (size_t i = 0; i < nodes; i++) add_map(draft, i, add_home(draft, 16, 1), add_home(draft, 16, 1));
}

static void chains(const draft_t *draft, size_t nodes) {
  enum { WIDTH = 16 };
  kedge_view cells = add_home(draft, WIDTH, 1);
  for (size_t i = 0; i < nodes; i++) add_update(draft, i, cell(cells, i % WIDTH));
}

/* One node fills the field. Then two fields take turns. */
static void stencil(const draft_t *draft, size_t nodes) {
  size_t width = root_of(nodes, 2);
  kedge_view fields[] = {add_home(draft, width + 2, 1), add_home(draft, width + 2, 1)};
  add_update(draft, 0, fields[0]);
  for (size_t step = 0; step < width; step++)
    for (size_t x = 0; x < width; x++)
      add_map(draft, 4 * x / width, kedge_slice(fields[step % 2], x, 3), cell(fields[1 - step % 2], x + 1));
}

static void stencil_2d(const draft_t *draft, size_t nodes) {
  enum { STEPS = 4 };
  size_t side = root_of(nodes / STEPS, 2);
  kedge_view fields[] = {add_home(draft, side + 2, side + 2), add_home(draft, side + 2, side + 2)};
  for (size_t step = 0; step < STEPS; step++)
    for (size_t y = 0; y < side; y++)
      for (size_t x = 0; x < side; x++)
        add_node(draft, 4 * y / side,
                 KEDGE_ARGS(kedge_read(kedge_slice(kedge_rows(fields[step % 2], y, 3), x, 3)),
                            kedge_write(cell(kedge_rows(fields[1 - step % 2], y + 1, 1), x + 1))));
}

static void cholesky(const draft_t *draft, size_t nodes) {
  add_cholesky(draft->scene, 4 * root_of(6 * nodes, 3), 4, 1);
}

static void fan_out_and_in(const draft_t *draft, size_t nodes) {
  kedge_view root = add_home(draft, 1, 1), leaves = add_home(draft, nodes, 1);
  add_update(draft, 0, root);
  for (size_t i = 0; i < nodes; i++) add_map(draft, i, root, cell(leaves, i));
  add_map(draft, 0, leaves, root);
}

/* Each stage follows the one before by explicit edges alone, through a node that they all pass. */
static void barriers(const draft_t *draft, size_t nodes) {
  enum { STAGES = 4 };
  kedge_node barrier = add_node(draft, 0, (kedge_args){0});
  for (size_t stage = 0; stage < STAGES; stage++) {
    kedge_node next = add_node(draft, 0, (kedge_args){0});
    for (size_t i = 0; i < nodes / STAGES; i++) {
      kedge_node node = add_node(draft, i, (kedge_args){0});
      kedge_add_edge(draft->scene->graph, barrier, node);
      kedge_add_edge(draft->scene->graph, node, next);
    }
    barrier = next;
  }
}

/* Many conflicts --------------------------------------------------------------------------------------------------- */

/* Each step appends a slot, and reads all the slots so far. */
static void kv_cache(const draft_t *draft, size_t nodes) {
  kedge_view cache = scene_add_scratch(draft->scene, NULL, nodes / 2), state = add_home(draft, 4, 1);
  for (size_t i = 0; i < nodes / 2; i++) {
    add_map(draft, 0, state, cell(cache, i));
    add_map(draft, 0, kedge_slice(cache, 0, i + 1), state);
  }
}

/* Half of the nodes write a slice each, and the others read all the slices. */
static void gather(const draft_t *draft, size_t nodes) {
  kedge_view slices = add_home(draft, nodes / 2, 1), input = add_home(draft, 1, 1);
  kedge_view results = add_home(draft, nodes / 2, 1);
  for (size_t i = 0; i < nodes / 2; i++) add_map(draft, i, input, cell(slices, i));
  for (size_t i = 0; i < nodes / 2; i++) add_map(draft, i, slices, cell(results, i));
}

/* Each node appends a slot or reads all the slots so far, and no reader follows another. */
static void prefixes(const draft_t *draft, size_t nodes) {
  kedge_view slots = add_home(draft, nodes / 2, 1);
  for (size_t i = 0; i < nodes / 2; i++) {
    add_update(draft, 0, cell(slots, i));
    add_node(draft, 0, KEDGE_ARGS(kedge_read(kedge_slice(slots, 0, i + 1))));
  }
}

/* Twice over, a node for each row of a matrix, and then one for each column. */
static void transpose(const draft_t *draft, size_t nodes) {
  size_t side = nodes / 4;
  kedge_view matrix = add_home(draft, side, side);
  for (int round = 0; round < 2; round++) {
    for (size_t y = 0; y < side; y++) add_update(draft, 0, kedge_rows(matrix, y, 1));
    for (size_t x = 0; x < side; x++) add_update(draft, 0, cell(matrix, x));
  }
}

/* Shared space ----------------------------------------------------------------------------------------------------- */

enum { TILE = 32 };

static void limit_to_tiles(const draft_t *draft, size_t tiles) {
  for (int device = 0; device < draft->setting->device_count; device++)
    draft->scene->machine.devices[device].memory_limit =
        (size_t)draft->setting->max_in_flight * tiles * TILE * sizeof(double);
}

/* Independent tiles pass through room for a few. */
static void streamed(const draft_t *draft, size_t nodes) {
  limit_to_tiles(draft, 8);
  for (size_t i = 0; i < nodes; i++) add_map(draft, i, add_home(draft, TILE, 1), add_home(draft, TILE, 1));
}

/* Sweeps over tiles with halos, in two homes that take turns. Each tile is evicted before the next sweep needs it. */
static void evicted(const draft_t *draft, size_t nodes) {
  enum { SWEEPS = 4 };
  size_t tiles = nodes / SWEEPS;
  limit_to_tiles(draft, 16);
  kedge_view fields[] = {add_home(draft, TILE * (tiles + 2), 1), add_home(draft, TILE * (tiles + 2), 1)};
  for (size_t sweep = 0; sweep < SWEEPS; sweep++)
    for (size_t i = 1; i <= tiles; i++)
      add_map(draft, 4 * i / tiles, kedge_slice(fields[sweep % 2], TILE * i - 1, TILE + 2),
              kedge_slice(fields[1 - sweep % 2], TILE * i, TILE));
}

/* A chain updates one table after another. Each table has many users, and the next one can have its space. */
static void tables(const draft_t *draft, size_t nodes) {
  enum { TABLES = 4 };
  kedge_view state = add_home(draft, 1, 1);
  for (size_t i = 0; i < TABLES; i++) {
    kedge_view table = scene_add_scratch(draft->scene, NULL, 32);
    add_map(draft, 0, state, table);
    for (size_t user = 0; user < nodes / TABLES; user++)
      add_node(draft, 0, KEDGE_ARGS(kedge_update(table), kedge_update(state)));
  }
}

const shape_t SHAPES[] = {{"wide", wide},
                          {"chains", chains},
                          {"stencil", stencil},
                          {"2-D stencil", stencil_2d},
                          {"Cholesky", cholesky},
                          {"fan", fan_out_and_in},
                          {"barriers", barriers},
                          {"KV cache", kv_cache},
                          {"gather", gather},
                          {"prefixes", prefixes},
                          {"transpose", transpose},
                          {"streamed", streamed},
                          {"evicted", evicted},
                          {"tables", tables},
                          {0}};

const setting_t SETTINGS[] = {{"one device", 1, 1, ON_DEVICES, MEMORY_PAGEABLE},
                              {"batches in flight", 1, 2, ON_DEVICES, MEMORY_PINNED, .batched = true},
                              {"callbacks in flight", 1, 2, ON_HOST, MEMORY_PAGEABLE},
                              {"four devices in flight", 4, 2, ON_DEVICES, MEMORY_PINNED},
                              {"devices and callbacks", 2, 1, ON_BOTH, MEMORY_PINNED},
                              {0}};

scene_t *shape_scene(const shape_t *shape, const setting_t *setting, size_t nodes) {
  scene_t *scene = scene_create(setting->device_count, (machine_rates_t)NVLINK_RATES);
  scene->machine.max_in_flight = setting->max_in_flight;
  scene->kernel.max_batched_threads = setting->batched;
  shape->add(&(draft_t){scene, setting}, nodes);
  return scene;
}
