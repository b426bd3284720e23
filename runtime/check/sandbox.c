#include "check/sandbox.h"
#include "backend/copy.h"
#include "base/hash_table.h"
#include "check/findings.h"
#include "check/ledger.h"

#include <stdlib.h>

enum { NARROWEST_GUARD = 4096, WIDEST_GUARD = 1 << 20, SHARED_GUARD_BYTES = 64 << 20 };

/* A guard band is as wide as one row, so that it catches a row too many. But if n nodes each take a slice of a buffer
 * with a single row, that would be n * n bytes. So such views share a fixed amount, and none gets less than its own
 * length. */
size_t sandbox_guard_bytes(const program_t *program, const view_use_t *view, size_t pitch) {
  size_t wanted = pitch;
  if (use_buffer(program, view)->rows == 1)
    wanted = MIN(pitch, MAX(use_bytes(program, view), (size_t)SHARED_GUARD_BYTES / program->declared->uses.count));
  return align_up(MIN(MAX(wanted, NARROWEST_GUARD), WIDEST_GUARD), REPLICA_ALIGNMENT);
}

static region_t real_region(const check_context_t *check, const view_use_t *use) {
  return use_region(check->program, use, &(run_inputs_t){.bases = check->bases});
}

static region_t whole_block(const sandbox_t *box, void *bytes, memory_id_t memory) {
  return (region_t){bytes, box->size, 1, box->size, memory};
}

/* Entering --------------------------------------------------------------------------------------------------------- */

/* Each word of poison is a NaN, both as a float and as the top half of a double. The words differ from each other, so
 * poison that a node copies elsewhere shows as a change. In a buffer of 16-bit floats each half of a word is a NaN in
 * both their formats. It ends in the bits 10, unlike the NaNs that arithmetic gives. */
static void poison(char *contents, size_t size, const buffer_decl_t *buffer) {
  uint32_t fixed = holds_halves(buffer) ? 0x7f827f82U : 0x7ff00000U;
  uint32_t varying = holds_halves(buffer) ? 0x807c807cU : 0xffffeU;
  for (size_t at = 0; at < size; at += sizeof(uint32_t))
    memcpy(contents + at, &(uint32_t){fixed | ((uint32_t)hash_mix(size, at) & varying)}, sizeof(uint32_t));
}

/* Whether a view still needs a sandbox, and may have one. A node reaches an implicit view by a pointer of its own, so
 * that view must stay where it is, and so must every other view of the same buffer. */
static bool may_move(const check_context_t *check, const operation_t *op, const view_use_t *use) {
  for (uint32_t i = 0; i < op->uses.count; i++)
    if (op_use(check->program, op, i)->implicit && op_use(check->program, op, i)->buffer == use->buffer) return false;
  return use->replica != NONE && !*moved_address(check, use);
}

static bool overlaps(const view_use_t *a, const view_use_t *b) {
  return a->replica == b->replica && rect_overlaps(a->area, b->area);
}

/* Grows a view until it contains each of the node's views that it overlaps, and what the node clobbers from there. */
static view_use_t surround(const check_context_t *check, const operation_t *op, view_use_t whole) {
  bool grew = true;
  while (grew) {
    grew = false;
    for (uint32_t i = 0; i < op->uses.count; i++) {
      const view_use_t *other = op_use(check->program, op, i);
      view_use_t reach = *other;
      reach.area = use_reach(check->program, op, other);
      if (!overlaps(&reach, &whole) || rect_contains(whole.area, reach.area)) continue;
      whole.area = rect_around(whole.area, reach.area);
      grew = true;
    }
  }
  return whole;
}

static kedge_status fill_sandbox(const check_context_t *check, const operation_t *op, sandbox_t *box,
                                 kedge_error *error) {
  kedge_status status = KEDGE_OK;
  poison(box->before, box->size, use_buffer(check->program, &box->whole));
  for (uint32_t i = 0; i < op->uses.count && !status; i++) {
    const view_use_t *use = op_use(check->program, op, i);
    if (!overlaps(use, &box->whole)) continue;
    *moved_address(check, use) = sandbox_part(box, use, box->block).data;
    if (use->mode & MODE_READ)
      status = backend_copy(check->backend, check->worker, sandbox_part(box, use, box->before), real_region(check, use),
                            error);
  }
  return status ? status
                : backend_copy(check->backend, check->worker, whole_block(box, box->block, box->real.memory),
                               whole_block(box, box->before, MEMORY_PAGEABLE), error);
}

static kedge_status add_sandbox(const check_context_t *check, const operation_t *op, const view_use_t *use,
                                kedge_error *error) {
  sandbox_t *box = malloc(sizeof *box);
  if (!box) return error_no_memory(error);
  *box = (sandbox_t){.next = check->sandboxes[op->node], .whole = surround(check, op, *use)};
  check->sandboxes[op->node] = box;
  box->real = real_region(check, &box->whole);
  size_t guard = sandbox_guard_bytes(check->program, &box->whole, box->real.pitch);
  box->margin = guard + (uintptr_t)box->real.data % REPLICA_ALIGNMENT;
  box->size =
      align_up(box->margin + (box->real.rows - 1) * box->real.pitch + box->real.row_bytes + guard, REPLICA_ALIGNMENT);
  box->before = malloc(box->size);
  if (!box->before) return error_no_memory(error);
  kedge_status status = pool_take(check->pool, box->real.memory, box->size, &box->block, error);
  return status ? status : fill_sandbox(check, op, box, error);
}

kedge_status sandbox_enter(const check_context_t *check, const operation_t *op, kedge_error *error) {
  kedge_status status = find_foreign_pointer(check, &check->program->ops.items[op->whole], error);
  for (uint32_t i = 0; i < op->uses.count && !status; i++)
    if (may_move(check, op, op_use(check->program, op, i)))
      status = add_sandbox(check, op, op_use(check->program, op, i), error);
  return status ? status : ledger_open(check, op, error);
}

/* Leaving ---------------------------------------------------------------------------------------------------------- */

static bool is_untouched(const sandbox_t *box, const view_use_t *use, char *after) {
  region_t then = sandbox_part(box, use, box->before), now = sandbox_part(box, use, after);
  for (size_t y = 0; y < now.rows; y++)
    if (memcmp(then.data + y * then.pitch, now.data + y * now.pitch, now.row_bytes) != 0) return false;
  return true;
}

/* Copies the views that the node wrote to their replicas. A callback may have written a home through a pointer of its
 * own, and left the sandbox untouched. Copying that back would undo its work. */
static kedge_status copy_back(const check_context_t *check, const operation_t *op, const sandbox_t *box, char *after,
                              kedge_error *error) {
  const program_t *program = check->program;
  kedge_status status = KEDGE_OK;
  for (uint32_t i = 0; i < op->uses.count && !status; i++) {
    const view_use_t *use = op_use(program, op, i);
    if (!(use->mode & MODE_WRITE) || !sandbox_contains(check, box, use)) continue;
    if (use_buffer(program, use)->is_workspace) continue; /* The node may leave any of it unwritten. */
    if (op_node(program, op)->kind == NODE_CALLBACK && use_replica(program, use)->is_home &&
        is_untouched(box, use, after))
      continue;
    status = find_unwritten(check, op, box, use, after, error);
    if (!status)
      status =
          backend_copy(check->backend, check->worker, real_region(check, use), sandbox_part(box, use, after), error);
  }
  return status;
}

kedge_status sandbox_leave(const check_context_t *check, const operation_t *op, kedge_error *error) {
  kedge_status status = ledger_inspect(check, op, error);
  for (const sandbox_t *box = check->sandboxes[op->node]; box && !status; box = box->next) {
    char *after = malloc(box->size);
    if (!after) return error_no_memory(error);
    status = backend_copy(check->backend, check->worker, whole_block(box, after, MEMORY_PAGEABLE),
                          whole_block(box, box->block, box->real.memory), error);
    if (!status) status = find_stray_write(check, op, box, after, error);
    if (!status) status = copy_back(check, op, box, after, error);
    free(after);
  }
  return status;
}

void sandbox_discard(const check_context_t *check, const operation_t *op) {
  while (check->sandboxes[op->node]) {
    sandbox_t *box = check->sandboxes[op->node];
    check->sandboxes[op->node] = box->next;
    pool_give_back(check->pool, box->block);
    free(box->before);
    free(box);
  }
  ledger_discard(check, op);
  FOR_RANGE (i, op->uses) check->moved[i] = NULL;
}
