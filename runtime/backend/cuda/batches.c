/* A batch is one launch of a kernel's batched entry, over a table of its members' records in device memory. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

static const node_decl_t *member_node(const program_t *program, const launch_t *launch, uint32_t i) {
  return op_node(program, &program->ops.items[launch_member(program, launch, i)]);
}

static void write_table(const program_t *program, const launch_t *launch, const run_inputs_t *inputs, char *table) {
  uint32_t first_block = 0;
  for (uint32_t i = 0; i < launch->members.count; i++, table += batch_stride(program, launch)) {
    const node_decl_t *node = member_node(program, launch, i);
    record_write(program, node, inputs, table);
    memcpy(table + offsetof(kedge_record_head_, first_block), &first_block, sizeof first_block);
    first_block += (uint32_t)dim_volume(node->grid);
  }
}

kedge_status batches_upload(cuda_slot_t *slot, const run_inputs_t *inputs, memory_id_t device, kedge_error *error) {
  const program_t *program = slot->program;
  size_t size = program->table_sizes[device];
  char *image = calloc(size, 1);
  if (!image) return error_no_memory(error);
  FOR_EACH (each, program->launches)
    if (each->members.count > 1 && each->device == device) write_table(program, each, inputs, image + each->table);
  kedge_status status =
      cuda_copy(&slot->cuda->base, ANY_THREAD, (region_t){slot->tables[device], size, 1, size, device},
                (region_t){image, size, 1, size, MEMORY_PAGEABLE}, error);
  free(image);
  return status;
}

void batch_describe(const cuda_slot_t *slot, const launch_t *launch, cuda_work_t *work) {
  const program_t *program = slot->program;
  const node_decl_t *first = member_node(program, launch, 0);
  uint64_t blocks = 0, each = dim_volume(first->grid);
  for (uint32_t i = 0; i < launch->members.count; i++) {
    blocks += dim_volume(member_node(program, launch, i)->grid);
    if (dim_volume(member_node(program, launch, i)->grid) != each) each = 0;
  }
  work->batch = (kedge_batch_){(char *)slot->tables[launch->device] + launch->table, batch_stride(program, launch),
                               launch->members.count, (uint32_t)each};
  work->attributes.count = 0;
  work->builtin.pointers[0] = &work->batch;
  work->kernel = (CUDA_KERNEL_NODE_PARAMS){
      .func = cuda_entries_of(program, first, launch->device)->batched,
      .gridDimX = (unsigned)blocks,
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = first->block.x,
      .blockDimY = first->block.y,
      .blockDimZ = first->block.z,
      .sharedMemBytes = first->shared_bytes,
      .kernelParams = work->builtin.pointers,
  };
}
