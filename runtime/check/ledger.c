#include "check/ledger.h"

#include "backend/copy.h"
#include "check/refused_access.h"
#include "model/checked.h"

#include <stdlib.h>

enum {
  NULL_BYTES = 64 << 10, /* A pointer below this comes from NULL. */
  /* Other nodes need sandboxes meanwhile, so larger footprints than this may take only half of the free memory. */
  MODEST_FOOTPRINT_BYTES = 16 << 20,
};

/* An entry of the ledger, as the host builds it. */
typedef struct {
  ledger_view_t view;
  int rank;      /* Where entries overlap, the lowest rank counts. */
  uint64_t home; /* where the view lies in its home, if it has left that for a sandbox; otherwise 0 */
  bool needs_footprints;
} entry_t;

enum { RANK_HAS_CONTENTS, RANK_STARTS_UNWRITTEN, RANK_CLOBBERED, RANK_COUNT };

typedef struct {
  const check_context_t *check;
  const operation_t *op;
  checked_facts_t *facts;
  uint64_t blocks;
  bool allows_strangers;
  entry_t *entries;
  uint32_t count;
} draft_t;

/* Views ------------------------------------------------------------------------------------------------------------ */

static ledger_view_t view_of(region_t region, uint32_t flags) {
  uint64_t extent = (region.rows - 1) * region.pitch + region.row_bytes;
  bool has_gaps = region.rows > 1 && region.pitch > region.row_bytes;
  return (ledger_view_t){.begin = (uintptr_t)region.data,
                         .extent = extent,
                         .pitch = has_gaps ? region.pitch : extent,
                         .row_bytes = has_gaps ? region.row_bytes : extent,
                         .flags = flags};
}

/* A window that is written counts as an update of its bounds, but its own contents are as undefined as any view's. */
static bool use_starts_unwritten(const view_use_t *use) { return use->mode == MODE_WRITE || use->may_be_unwritten; }

static void add_use(draft_t *draft, const view_use_t *use) {
  const check_context_t *check = draft->check;
  if (use->replica == NONE) return;
  region_t region =
      use_region(check->program, use, &(run_inputs_t){check->bases, .moved = check->moved, .sizes = check->sizes});
  if (!region_bytes(region)) return;

  entry_t entry = {view_of(region, VIEW_READABLE), RANK_HAS_CONTENTS};
  if (use->mode == MODE_CLOBBER) entry.rank = RANK_CLOBBERED;
  else if (use_starts_unwritten(use)) entry.rank = RANK_STARTS_UNWRITTEN;
  if (entry.rank == RANK_STARTS_UNWRITTEN) entry.view.flags |= VIEW_STARTS_UNWRITTEN;
  if (use->mode & MODES_THAT_STORE) entry.view.flags |= VIEW_WRITABLE;
  bool forbids_races =
      draft->blocks > 1 && !op_node(check->program, draft->op)->allows_races && use->mode != MODE_CLOBBER;
  if (forbids_races) entry.view.flags |= VIEW_FORBIDS_RACES;
  entry.needs_footprints = entry.rank == RANK_STARTS_UNWRITTEN || (forbids_races && (use->mode & MODE_WRITE));
  if (*moved_address(check, use) && use_replica(check->program, use)->is_home)
    entry.home = (uintptr_t)use_region(check->program, use, &(run_inputs_t){check->bases, .sizes = check->sizes}).data;
  draft->entries[draft->count++] = entry;
}

/* Footprints ------------------------------------------------------------------------------------------------------- */

static int compare_addresses(const void *a, const void *b) {
  uint64_t first = ((const entry_t *)a)->view.begin, second = ((const entry_t *)b)->view.begin;
  return (first > second) - (first < second);
}

/* An access may reach past a view, to the ends of an aligned vector. */
static uint64_t reach_begin(const entry_t *entry) { return entry->view.begin / WIDEST_ACCESS * WIDEST_ACCESS; }
static uint64_t reach_end(const entry_t *entry) {
  return align_up(entry->view.begin + entry->view.extent, WIDEST_ACCESS);
}

/* Views that overlap share their footprints, and have none unless one of them needs them. The entries must be sorted by
 * address. Returns the bytes that all footprints take, and places them at `address` unless that is 0. */
static size_t lay_out_footprints(const draft_t *draft, uint64_t address) {
  const uint32_t granule = draft->facts->granule;
  size_t bytes = 0;
  for (uint32_t first = 0, next = 0; first < draft->count; first = next) {
    uint64_t begin = reach_begin(&draft->entries[first]), end = begin + 1;
    bool is_needed = false;
    for (; next < draft->count && reach_begin(&draft->entries[next]) < end; next++) {
      end = MAX(end, reach_end(&draft->entries[next]));
      is_needed |= draft->entries[next].needs_footprints;
    }
    if (!is_needed) continue;
    for (uint32_t i = first; address && i < next; i++) {
      draft->entries[i].view.footprints = address + bytes - begin / granule * FOOTPRINT_BYTES;
      draft->entries[i].view.flags |= VIEW_HAS_FOOTPRINTS;
    }
    bytes += (end - begin) / granule * FOOTPRINT_BYTES;
  }
  return bytes;
}

static bool has_room(const check_context_t *check, memory_id_t device, size_t bytes) {
  kedge_device_info info = {0};
  if (bytes <= MODEST_FOOTPRINT_BYTES) return true;
  if (check->backend->ops->describe(check->backend, device, &info, NULL)) return false;
  return bytes <= (info.free_memory + pool_spare_bytes(check->pool, device)) / 2;
}

/* The ledger ------------------------------------------------------------------------------------------------------- */

/* Whether an argument is a pointer to memory that the driver has allocated. The padding in a struct may have a stale
 * one, so structs do not count. */
static bool is_raw_pointer(const check_context_t *check, const argument_t *argument) {
  const char *pointer = argument_as_pointer(check, argument);
  location_t found;
  return (uintptr_t)pointer >= NULL_BYTES && !check->backend->ops->locate(check->backend, pointer, &found, NULL) &&
         found.end;
}

/* A token or a raw pointer stands for memory that no buffer describes. So does malloc, and what one kernel gets from
 * that, it may pass to any other. */
static bool allows_strangers(const check_context_t *check, const operation_t *op) {
  const program_t *program = check->program;
  FOR_RANGE (i, op->uses)
    if (use_buffer(program, &program->uses.items[i])->kind == BUFFER_TOKEN) return true;
  FOR_RANGE (i, op_node(program, op)->arguments)
    if (is_raw_pointer(check, &program->declared->arguments.items[i])) return true;
  for (uint32_t i = 0; i < program->declared->kernels.count; i++)
    if (program->kernels[i].uses_heap) return true;
  return false;
}

/* Each view comes once where it is, and perhaps again at its home, since the kernel may have a pointer of its own to
 * that. A last view of zeros ends the list. */
static size_t most_views(const draft_t *draft) {
  size_t uses = draft->op->uses.count;
  return 2 * uses + 1 + (draft->allows_strangers ? draft->check->program->replicas.count + uses + 1 : 0);
}

/* These are the homes, the node's sandboxes and NULL. */
static void list_off_limits(const draft_t *draft, ledger_view_t *view) {
  const check_context_t *check = draft->check;
  const program_t *program = check->program;
  for (uint32_t i = 0; i < program->replicas.count; i++) {
    const replica_t *replica = &program->replicas.items[i];
    const buffer_decl_t *buffer = &program->buffers.items[replica->buffer];
    if (!replica->is_home || !check->bases[i]) continue;
    view_use_t whole = {.area = replica->area, .buffer = replica->buffer, .replica = i};
    region_t home = use_region(program, &whole, &(run_inputs_t){check->bases, .sizes = check->sizes});
    if (buffer->kind != BUFFER_TOKEN && region_bytes(home)) *view++ = view_of(home, VIEW_OFF_LIMITS);
  }
  for (const sandbox_t *box = check->sandboxes[draft->op->node]; box; box = box->next)
    *view++ = view_of(region_of_bytes(box->block, box->size, MEMORY_NONE), VIEW_OFF_LIMITS);
  *view = view_of(region_of_bytes(NULL, NULL_BYTES, MEMORY_NONE), VIEW_OFF_LIMITS);
}

static void list_views(const draft_t *draft, ledger_view_t *view) {
  const entry_t *first = draft->entries, *end = first + draft->count;
  for (int rank = 0; rank < RANK_COUNT; rank++)
    for (const entry_t *entry = first; entry < end; entry++)
      if (entry->rank == rank) *view++ = entry->view;
  for (int rank = 0; rank < RANK_COUNT; rank++)
    for (const entry_t *entry = first; entry < end; entry++) {
      if (entry->rank != rank || !entry->home) continue;
      *view = entry->view;
      view->begin = entry->home;
      view->shift = entry->view.begin - entry->home;
      view++;
    }
  if (draft->allows_strangers) list_off_limits(draft, view);
}

static memory_id_t device_of(const check_context_t *check, const operation_t *op) {
  return check->program->ops.items[op->whole].memory;
}

/* Takes the device memory, with the part after `head_bytes` zeroed. Footprints that do not fit are left out. */
static kedge_status allocate(const draft_t *draft, ledger_t *head, size_t head_bytes, kedge_error *error) {
  const check_context_t *check = draft->check;
  const memory_id_t device = device_of(check, draft->op);
  void **ledger = &check->ledgers[draft->op->node];
  size_t states = draft->facts->orders_blocks ? MIN(draft->blocks, bit(BLOCK_NUMBER_BITS)) : 0;
  size_t state_bytes = align_up(states * BLOCK_STATE_BYTES, FOOTPRINT_BYTES);
  size_t footprint_bytes = lay_out_footprints(draft, 0);
  kedge_status status = KEDGE_ERROR_NO_MEMORY;
  if (has_room(check, device, footprint_bytes))
    status = pool_take_block(check->pool, device, head_bytes + state_bytes + footprint_bytes, false, ledger, error);
  if (status == KEDGE_ERROR_NO_MEMORY && footprint_bytes) {
    atomic_store(&draft->facts->lacked_memory, true);
    footprint_bytes = 0;
    status = pool_take_block(check->pool, device, head_bytes + state_bytes, false, ledger, error);
  }
  if (status) return status;

  char *zeroed = (char *)*ledger + head_bytes;
  head->block_states = (uintptr_t)zeroed;
  if (footprint_bytes) lay_out_footprints(draft, (uintptr_t)zeroed + state_bytes);
  if (!state_bytes && !footprint_bytes) return KEDGE_OK;
  return check->backend->ops->clear(check->backend, device, zeroed, state_bytes + footprint_bytes, error);
}

static kedge_status write_ledger(draft_t *draft, ledger_t *head, size_t head_bytes, kedge_error *error) {
  const check_context_t *check = draft->check;
  const operation_t *op = draft->op;
  FOR_RANGE (i, op->uses) add_use(draft, &check->program->uses.items[i]);
  qsort(draft->entries, draft->count, sizeof(entry_t), compare_addresses);
  kedge_status status = allocate(draft, head, head_bytes, error);
  if (status) return status;
  head->allows_strangers = draft->allows_strangers;
  list_views(draft, (ledger_view_t *)(head + 1));
  return backend_copy(check->backend, check->worker,
                      region_of_bytes(check->ledgers[op->node], head_bytes, device_of(check, op)),
                      region_of_bytes(head, head_bytes, MEMORY_PAGEABLE), error);
}

kedge_status ledger_open(const check_context_t *check, const operation_t *op, kedge_error *error) {
  const program_t *program = check->program;
  draft_t draft = {check, op, node_checked_facts(program, op_node(program, op))};
  if (!draft.facts) return KEDGE_OK;
  draft.blocks = dim_volume(node_launch_shape(program->declared, op_node(program, op), check->sizes).grid);
  draft.allows_strangers = allows_strangers(check, op);
  size_t head_bytes = sizeof(ledger_t) + most_views(&draft) * sizeof(ledger_view_t);
  ledger_t *head = calloc(1, head_bytes);
  draft.entries = calloc(op->uses.count + 1, sizeof(entry_t));
  kedge_status status = head && draft.entries ? write_ledger(&draft, head, head_bytes, error) : error_no_memory(error);
  free(draft.entries);
  free(head);
  return status;
}

kedge_status ledger_inspect(const check_context_t *check, const operation_t *op, kedge_error *error) {
  const char *ledger = check->ledgers[op->node];
  ledger_finding_t finding;
  if (!ledger) return KEDGE_OK;
  kedge_status status =
      backend_copy(check->backend, check->worker, region_of_bytes(&finding, sizeof finding, MEMORY_PAGEABLE),
                   region_of_bytes(ledger + offsetof(ledger_t, finding), sizeof finding, device_of(check, op)), error);
  return status || finding.fault == FAULT_NONE ? status : explain_refused_access(check, op, &finding, error);
}

void ledger_discard(const check_context_t *check, const operation_t *op) {
  if (check->ledgers[op->node]) pool_give_back(check->pool, check->ledgers[op->node]);
  check->ledgers[op->node] = NULL;
}
