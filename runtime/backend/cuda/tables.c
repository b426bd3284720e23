/* Writes and uploads the records that kernels read from device memory.
 *
 * A macro-defined kernel's batch has a table that never changes, and is uploaded with its slot. A prepared segment has
 * up to two tables on each device, for its indirect variants. One never changes either. The other holds the records
 * that depend on a run's inputs, and goes up before each replay whose inputs differ. That upload is queued on the
 * stream that replays the segment, so it follows the earlier replays that read the table, and the next replay follows
 * it. Its source is the next in a ring of pinned copies, since earlier uploads may still be queued. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

/* Batched entries -------------------------------------------------------------------------------------------------- */

static void write_batch(const program_t *program, const launch_t *batch, const run_inputs_t *inputs, char *record) {
  uint32_t first_block = 0, stride = batch_stride(program, batch);
  FOR_RANGE (i, batch->members) {
    const node_decl_t *node = op_node(program, &program->ops.items[program->links.items[i]]);
    record_write(program, node, inputs, record);
    memcpy(record + offsetof(kedge_record_head_, first_block), &first_block, sizeof first_block);
    first_block += (uint32_t)dim_volume(node->grid);
    record += stride;
  }
}

void tables_upload_batches(cuda_scope_t *scope, const cuda_slot_t *slot, const run_inputs_t *inputs,
                           memory_id_t device) {
  const program_t *program = slot->program;
  char *table = cuda_calloc(scope, program->table_sizes[device], 1);
  if (!table) return;
  FOR_EACH (launch, program->launches)
    if (launch->members.count > 1 && launch->device == device)
      write_batch(program, launch, inputs, table + launch->table);
  cuda_upload(scope, device, slot->tables[device], table, program->table_sizes[device]);
  free(table);
}

/* Indirect variants ------------------------------------------------------------------------------------------------ */

/* The variant's record has each argument where the kernel's PTX wants it. */
static void write_record(issuer_t *issuer, const operation_t *op, char *record) {
  const program_t *program = issuer->program;
  const node_decl_t *node = op_node(program, op);
  const ptx_parameter_t *parameter = cuda_kernel_of(program, node)->code.parameters;
  char *plain = issuer->segment->record;
  record_write(program, node, &issuer->request->inputs, plain);
  memcpy(record + offsetof(ptx_record_head_t, grid), plain + offsetof(kedge_record_head_, grid), sizeof(kedge_dim));
  FOR_RANGE (i, node->arguments) {
    if (program->declared->arguments.items[i].role != ROLE_PARAMETER) continue;
    memcpy(record + parameter->record_offset, plain + program->arguments[i].offset, parameter->size);
    parameter++;
  }
}

size_t tables_argument_offset(const program_t *program, const operation_t *op, uint32_t argument) {
  const node_decl_t *node = op_node(program, op);
  uint32_t parameter = NONE, start = 0; /* A field lies in the last parameter before it. */
  for (uint32_t i = node->arguments.first; i <= argument; i++) {
    if (program->declared->arguments.items[i].role != ROLE_PARAMETER) continue;
    parameter++;
    start = program->arguments[i].offset;
  }
  return cuda_kernel_of(program, node)->code.parameters[parameter].record_offset + program->arguments[argument].offset -
         start;
}

static void write_node(issuer_t *issuer, const replay_t *replay, const replay_node_t *node, char *record) {
  const program_t *program = issuer->program;
  FOR_RANGE (link, node->launches)
    FOR_RANGE (member, program->launches.items[replay->links.items[link]].members) {
      const operation_t *op = &program->ops.items[program->links.items[member]];
      write_record(issuer, op, record);
      record += replay->variants[op_node(program, op)->kernel].record_size;
    }
}

static const replay_segment_t *replay_segment(const issuer_t *issuer) {
  return &issuer->request->prepared->replay->segments.items[issuer->request->segment];
}

static void write_table(issuer_t *issuer, uint32_t table, char *bytes) {
  const replay_t *replay = issuer->request->prepared->replay;
  memset(bytes, 0, replay->tables.items[table].size);
  FOR_RANGE (i, replay_segment(issuer)->nodes) {
    const replay_node_t *node = &replay->nodes.items[i];
    if (node->variant == VARIANT_INDIRECT && node->table == table)
      write_node(issuer, replay, node, bytes + node->first_record);
  }
}

static table_state_t *state_of(const issuer_t *issuer, uint32_t table) {
  return &issuer->segment->tables[table - replay_segment(issuer)->tables.first];
}

static char *device_address(const issuer_t *issuer, const replay_table_t *table) {
  return (char *)issuer->request->prepared->tables[table->device] + table->offset;
}

void tables_upload_fixed(issuer_t *issuer) {
  cuda_scope_t *scope = &issuer->scope;
  range_t tables = replay_segment(issuer)->tables;
  if (!issuer->segment->tables) issuer->segment->tables = cuda_calloc(scope, tables.count, sizeof(table_state_t));
  FOR_RANGE (i, tables) {
    const replay_table_t *table = &issuer->request->prepared->replay->tables.items[i];
    if (scope->result || table->varies || state_of(issuer, i)->uploaded) continue;
    char *bytes = cuda_calloc(scope, table->size, 1);
    if (!bytes) return;
    write_table(issuer, i, bytes);
    cuda_upload(scope, table->device, device_address(issuer, table), bytes, table->size);
    state_of(issuer, i)->uploaded = !scope->result;
    free(bytes);
  }
}

void tables_upload_varying(issuer_t *issuer, const cuda_stream_t *stream) {
  const slot_replay_t *prepared = issuer->request->prepared;
  FOR_RANGE (i, replay_segment(issuer)->tables) {
    const replay_table_t *table = &prepared->replay->tables.items[i];
    table_state_t *state = state_of(issuer, i);
    if (!table->varies) continue;
    char *copies = (char *)prepared->tables[MEMORY_PINNED] + table->staging;
    uint32_t next_copy = (state->latest_copy + 1) % prepared->replay->staging_copies;
    char *fresh = copies + next_copy * table->size;
    write_table(issuer, i, fresh);
    if (state->uploaded && memcmp(fresh, copies + state->latest_copy * table->size, table->size) == 0) continue;
    const region_t to = region_of_bytes(device_address(issuer, table), table->size, table->device),
                   from = region_of_bytes(fresh, table->size, MEMORY_PINNED);
    cuda_copy_async(&issuer->scope, stream, to, from);
    *state = (table_state_t){.uploaded = !issuer->scope.result, .latest_copy = next_copy};
  }
}

void tables_forget_varying(issuer_t *issuer) {
  FOR_RANGE (i, replay_segment(issuer)->tables)
    if (issuer->request->prepared->replay->tables.items[i].varies) state_of(issuer, i)->uploaded = false;
}
