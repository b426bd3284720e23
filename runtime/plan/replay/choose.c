/* Decides where a variant pays, which edges are programmatic, and where the indirect variants' records lie. */
#include "model/device_loop.h"
#include "plan/replay/replay_planner.h"
#include "plan/tuning.h"

/* What one multiprocessor holds, on every GPU that has early starts. */
enum { BLOCKS_PER_MULTIPROCESSOR = 32, REGISTERS_PER_MULTIPROCESSOR = 65536, RESERVED_SHARED_BYTES = 1024, WARP = 32 };

static const node_decl_t *kernel_node(const program_t *program, const launch_t *launch) {
  return op_node(program, launch_op(program, launch));
}

static bool has_variant(const replay_planner_t *planner, const launch_t *launch, variant_t variant) {
  return launch_is_simple_kernel(planner->program, launch) &&
         !planner->replay->variants[kernel_node(planner->program, launch)->kernel].declined[variant].why;
}

/* An estimate of how many of the launch's blocks its device holds at once. */
static uint64_t resident_blocks(const replay_planner_t *planner, const launch_t *launch) {
  const node_decl_t *node = kernel_node(planner->program, launch);
  const kernel_facts_t *kernel = &planner->program->kernels[node->kernel];
  const device_facts_t *device = &planner->machine->devices[launch->device];
  size_t threads = align_up(dim_volume(node->block), WARP);
  size_t shared_bytes = node->shared_bytes + kernel->static_shared_bytes + RESERVED_SHARED_BYTES;
  size_t blocks = MIN(BLOCKS_PER_MULTIPROCESSOR, device->threads_per_multiprocessor / threads);
  blocks = MIN(blocks, REGISTERS_PER_MULTIPROCESSOR / (MAX(kernel->registers, 1) * threads));
  blocks = MIN(blocks, (device->max_shared_bytes + RESERVED_SHARED_BYTES) / shared_bytes);
  return MAX(blocks, 1) * device->multiprocessors;
}

kedge_dim launch_greatest_grid(const program_t *program, const launch_t *launch) {
  kedge_dim greatest = {0};
  FOR_RANGE (i, launch->members) {
    kedge_dim grid = op_node(program, &program->ops.items[program->links.items[i]])->grid;
    greatest = (kedge_dim){MAX(greatest.x, grid.x), MAX(greatest.y, grid.y), MAX(greatest.z, grid.z)};
  }
  return greatest;
}

static uint64_t working_blocks(const program_t *program, const launch_t *launch) {
  uint64_t blocks = 0;
  FOR_RANGE (i, launch->members)
    blocks += dim_volume(op_node(program, &program->ops.items[program->links.items[i]])->grid);
  return blocks;
}

/* The indirect variant may copy its record to shared memory. */
static bool leaves_room_for_record(const replay_planner_t *planner, const launch_t *launch) {
  const node_decl_t *node = kernel_node(planner->program, launch);
  size_t shared_bytes = node->shared_bytes + planner->program->kernels[node->kernel].static_shared_bytes;
  return shared_bytes + planner->replay->variants[node->kernel].record_size <=
         planner->machine->devices[launch->device].max_shared_bytes;
}

/* Unless such a kernel is indirect, the host must drive its loop. */
static bool device_may_complete_record(const program_t *program, const launch_t *launch) {
  return program->declared->may_run_on_device && op_is_late_kernel(program, launch_op(program, launch));
}

/* A grid that fills the GPU by itself gains nothing from sharing a launch, and reads its arguments more slowly. */
bool launch_can_be_indirect(const replay_planner_t *planner, const launch_t *launch) {
  if (!has_variant(planner, launch, VARIANT_INDIRECT) || !leaves_room_for_record(planner, launch)) return false;
  /* The records of one launch share its shared memory. */
  const declaration_t *declared = planner->program->declared;
  uint32_t sized = kernel_node(planner->program, launch)->sized_launch;
  if (sized && declared->sized_launches.items[sized - 1].shared_bytes != NONE) return false;
  kedge_dim grid = launch_greatest_grid(planner->program, launch);
  uint64_t waves = device_may_complete_record(planner->program, launch) ? MOST_WAVES_FOR_VARIANT : 1;
  return dim_volume(grid) <= waves * resident_blocks(planner, launch) &&
         (uint64_t)grid.z * launch->members.count <= MOST_GRID_Z &&
         dim_volume(grid) * launch->members.count <=
             MOST_BLOCKS_FOR_EACH_USED * working_blocks(planner->program, launch);
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

static const launch_t *first_launch(const replay_planner_t *planner, const replay_node_t *node) {
  return replay_node_launch(planner->program, planner->replay, node, 0);
}

static bool node_varies(const replay_planner_t *planner, const replay_node_t *node) {
  for (uint32_t i = 0; i < node->launches.count; i++)
    if (replay_node_launch(planner->program, planner->replay, node, i)->varies) return true;
  return false;
}

static bool node_is_marked(const replay_planner_t *planner, const replay_node_t *node) {
  for (uint32_t i = 0; i < node->launches.count; i++)
    if (replay_node_launch(planner->program, planner->replay, node, i)->marked) return true;
  return false;
}

static uint64_t node_blocks(const replay_planner_t *planner, const replay_node_t *node) {
  if (node->variant == VARIANT_INDIRECT) return dim_volume(node->grid) * node->record_count;
  return working_blocks(planner->program, first_launch(planner, node));
}

/* Whether it can share the GPU with a kernel that waits: it leaves half of it free, and its blocks spread evenly. */
static bool is_small(const replay_planner_t *planner, const replay_node_t *node) {
  const launch_t *launch = first_launch(planner, node);
  uint64_t blocks = node_blocks(planner, node);
  bool has_narrow_blocks = dim_volume(kernel_node(planner->program, launch)->block) < FEWEST_THREADS_TO_SHARE_EVENLY;
  if (has_narrow_blocks && blocks > planner->machine->devices[launch->device].multiprocessors) return false;
  return 2 * blocks <= resident_blocks(planner, launch);
}

/* How many copies of a loop's body would suit a device loop. It is 1 for any other program. */
static uint32_t copies_wanted(const program_t *program) {
  const declaration_t *scope = program->declared;
  if (!scope->may_run_on_device || program->segments.count != 1) return 1;
  uint32_t kernel = NONE;
  FOR_EACH (op, program->ops) {
    if (op->kind == OP_KERNEL) kernel = op->node;
    else if (op->kind != OP_JOIN && op->kind != OP_SIZES) return 1;
  }
  if (kernel == NONE) return 1;
  const body_decl_t *body = &scope->bodies.items[declared_body_of(scope->whole, node_number(scope, kernel))];
  const uint32_t count = scope->controls.items[body->control].count;
  const size_t rounds = count == NONE ? 0 : scope->sizes.items[count].most / FEWEST_UNROLLED_ROUNDS;
  return (uint32_t)MAX(MIN(MIN(MOST_UNROLLED_COPIES, rounds), MOST_UNROLLED_LAUNCHES / (program->launches.count + 1)),
                       1);
}

static bool can_be_unrolled(const replay_planner_t *planner, range_t nodes) {
  if (copies_wanted(planner->program) == 1) return false;
  FOR_RANGE (i, nodes) {
    const launch_t *launch = first_launch(planner, &planner->replay->nodes.items[i]);
    if (launch_op(planner->program, launch)->kind != OP_JOIN && !launch_can_be_indirect(planner, launch)) return false;
  }
  return true;
}

static void choose_indirect(replay_planner_t *planner, range_t nodes) {
  uint32_t varying = 0;
  bool needs_table = false;
  FOR_RANGE (i, nodes) {
    const replay_node_t *node = &planner->replay->nodes.items[i];
    if (!node_varies(planner, node) || !launch_can_be_indirect(planner, first_launch(planner, node))) continue;
    varying++;
    needs_table |= node->record_count > 1 || device_may_complete_record(planner->program, first_launch(planner, node));
  }
  bool uploads_table = needs_table || varying >= FEWEST_VARYING_FOR_TABLE;
  FOR_RANGE (i, nodes) {
    replay_node_t *node = &planner->replay->nodes.items[i];
    bool wanted =
        planner->replay->copies > 1 || node->record_count > 1 || (uploads_table && node_varies(planner, node));
    if (wanted && launch_can_be_indirect(planner, first_launch(planner, node))) node->variant = VARIANT_INDIRECT;
  }
}

/* Whether the node has, or may be given, a variant that waits and can release. */
static bool can_release(const replay_planner_t *planner, const replay_node_t *node) {
  const launch_t *launch = first_launch(planner, node);
  if (!planner->machine->devices[launch->device].has_early_starts) return false;
  if (node->variant != VARIANT_PLAIN) return true;
  return node->record_count == 1 && has_variant(planner, launch, VARIANT_EARLY) &&
         node_blocks(planner, node) <= MOST_WAVES_FOR_VARIANT * resident_blocks(planner, launch);
}

static bool can_wait(const replay_planner_t *planner, const replay_node_t *node) {
  const launch_t *launch = first_launch(planner, node);
  return launch_is_simple_kernel(planner->program, launch) &&
         (can_release(planner, node) || planner->program->kernels[kernel_node(planner->program, launch)->kernel].waits);
}

/* A kernel that is started early holds multiprocessors while it waits. So a node releases only if it and those behind
 * it are small, and only if no mark follows it, since the kernel that sets a done flag needs room too. Those
 * behind it must also be variants, since a plain kernel may read a stale value through a texture or a moved load.
 * A device loop has no marks, and has a decision behind its last kernel, which can start early too. */
static void choose_edges(replay_planner_t *planner, range_t nodes) {
  const program_t *program = planner->program;
  replay_t *replay = planner->replay;
  bool *has_unfit_successor = ARENA_NEW(&planner->scratch, bool, nodes.count);
  FOR_RANGE (index, nodes) {
    replay_node_t *node = &replay->nodes.items[index];
    if (!can_wait(planner, node)) continue;
    bool may_be_released = is_small(planner, node) && can_release(planner, node);
    FOR_RANGE (i, node->needs) {
      uint32_t needed = replay->links.items[i];
      if (!replay_edge_may_be_early(program, &program->launches.items[needed], first_launch(planner, node))) continue;
      node->starts_early = true;
      replay->nodes.items[planner->node_of[needed]].releases = true;
      has_unfit_successor[planner->node_of[needed] - nodes.first] |= !may_be_released;
    }
  }
  FOR_RANGE (index, nodes) {
    replay_node_t *node = &replay->nodes.items[index];
    bool gains = program->declared->may_run_on_device
                     ? node->releases || node->starts_early || node->variant != VARIANT_PLAIN
                     : node->releases && !node_is_marked(planner, node);
    node->releases =
        gains && !has_unfit_successor[index - nodes.first] && can_release(planner, node) && is_small(planner, node);
    bool needs_variant = node->releases || (node->starts_early && can_release(planner, node));
    if (needs_variant && node->variant == VARIANT_PLAIN) node->variant = VARIANT_EARLY;
  }
}

/* Tables ----------------------------------------------------------------------------------------------------------- */

static uint32_t find_table(replay_planner_t *planner, uint32_t first_table, memory_id_t device, bool varies) {
  replay_t *replay = planner->replay;
  for (uint32_t i = first_table; i < replay->tables.count; i++)
    if (replay->tables.items[i].device == device && replay->tables.items[i].varies == varies) return i;
  return ARRAY_PUSH(planner->keep, replay->tables, (replay_table_t){.device = device, .varies = varies});
}

static size_t reserve(replay_t *replay, memory_id_t memory, size_t size) {
  size_t offset = align_up(replay->table_sizes[memory], REPLAY_TABLE_ALIGNMENT);
  replay->table_sizes[memory] = offset + size;
  return offset;
}

static range_t lay_out_tables(replay_planner_t *planner, range_t nodes) {
  replay_t *replay = planner->replay;
  uint32_t first_table = replay->tables.count;
  FOR_RANGE (i, nodes) {
    replay_node_t *node = &replay->nodes.items[i];
    if (node->variant != VARIANT_INDIRECT) continue;
    const launch_t *launch = first_launch(planner, node);
    const variant_facts_t *variants = &replay->variants[kernel_node(planner->program, launch)->kernel];
    node->table = find_table(planner, first_table, launch->device, replay->copies > 1 || node_varies(planner, node));
    replay_table_t *table = &replay->tables.items[node->table];
    node->first_record = align_up(table->size, variants->record_alignment);
    table->size = node->first_record + (size_t)node->record_count * variants->record_size;
  }
  range_t tables = {first_table, replay->tables.count - first_table};
  FOR_RANGE (i, tables) {
    replay_table_t *table = &replay->tables.items[i];
    table->offset = reserve(replay, table->device, table->size);
    if (table->varies) table->staging = reserve(replay, MEMORY_PINNED, replay->staging_copies * table->size);
  }
  return tables;
}

range_t replay_choose(replay_planner_t *planner, range_t nodes) {
  planner->replay->copies = can_be_unrolled(planner, nodes) ? copies_wanted(planner->program) : 1;
  choose_indirect(planner, nodes);
  choose_edges(planner, nodes);
  return lay_out_tables(planner, nodes);
}
