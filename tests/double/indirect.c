/* Launches of indirect variants, and the rules for the tables of records that they read. */
#include "kernels.h"

typedef struct {
  const char *records;
  uint32_t stride, depth, release;
} arguments_t;

static const kedge_parameter_ PARAMETERS[] = {{8, 8}, {4, 4}, {4, 4}, {4, 4}};
const kedge_generated_ INDIRECT_SIGNATURE = {sizeof(kedge_generated_), COUNT_OF(PARAMETERS), PARAMETERS};

static list_t readers; /* every launch of an indirect variant that a graph, an exec or a stream holds */

static const kedge_record_head_ *head_of(const work_t *launch) { return launch->kernel.record; }
static const arguments_t *arguments_of(const work_t *launch) { return (const arguments_t *)(head_of(launch) + 1); }
static uint32_t record_count(const work_t *launch) { return head_of(launch)->grid.z / arguments_of(launch)->depth; }
static size_t table_bytes(const work_t *launch) { return (size_t)record_count(launch) * arguments_of(launch)->stride; }

/* Launches ------------------------------------------------------------------------------------------------------ */

static void check_record(const work_t *launch, const kedge_record_head_ *record) {
  kedge_dim launched = head_of(launch)->grid;
  REQUIRE(record->grid.x <= launched.x && record->grid.y <= launched.y && record->grid.z <= arguments_of(launch)->depth,
          "a record's grid is larger than its launch, so some of its blocks would not run");
  work_t user = {.context = launch->context};
  kernel_use_pointers(&user, "an indirect variant", launch->kernel.member_code, record);
  list_clear(&user.uses);
}

/* Blocks past a record's grid return at once, so only each record's own grid is run. */
static void indirect_execute(const work_t *launch) {
  const arguments_t *arguments = arguments_of(launch);
  driver_lock();
  for (size_t offset = 0; offset < table_bytes(launch); offset += arguments->stride)
    check_record(launch, (const kedge_record_head_ *)(arguments->records + offset));
  driver_unlock();
  kernel_run_records(launch, arguments->records, arguments->stride, record_count(launch));
}

void indirect_begin(work_t *launch, const char *name) {
  const arguments_t *arguments = arguments_of(launch);
  const kedge_generated_ *body = launch->kernel.member_code;
  REQUIRE(arguments->depth && head_of(launch)->grid.z % arguments->depth == 0,
          "the grid of %s is not a stack of records' grids", name);
  REQUIRE(arguments->stride >= parameter_offset(body, body->parameter_count, sizeof(kedge_record_head_)) &&
              ((uintptr_t)arguments->records | arguments->stride) % sizeof(kedge_record_head_) == 0,
          "the records of %s overlap, or are not aligned", name);
  const allocation_t *table = memory_use(launch, arguments->records, table_bytes(launch), "a table of records");
  REQUIRE(table->type == CU_MEMORYTYPE_DEVICE && table->object.owner == launch->context,
          "the records of %s are not on its device", name);
  launch->execute = indirect_execute;
  launch->uses_table = true;
  list_add(&readers, launch);
}

/* Uploads ------------------------------------------------------------------------------------------------------- */

static bool writes_records_of(const work_t *copy, const work_t *launch) {
  uintptr_t written = (uintptr_t)copy->copy.to.data, read = (uintptr_t)arguments_of(launch)->records;
  return written < read + table_bytes(launch) && read < written + copy->copy.width;
}

void table_note_copy(work_t *copy) {
  for (size_t i = 0; i < readers.count && !copy->uses_table; i++)
    copy->uses_table = writes_records_of(copy, readers.items[i]);
  if (copy->uses_table)
    copy->copy.queued_bytes = memcpy(zeroed(copy->copy.width), copy->copy.from.data, copy->copy.width);
}

void table_require_order(const work_t *unfinished, const work_t *starting) {
  if (unfinished->kind == WORK_KERNEL && starting->kind == WORK_COPY)
    REQUIRE(!writes_records_of(starting, unfinished),
            "a table changes while an earlier launch that reads it is queued");
  if (unfinished->kind == WORK_COPY && starting->kind == WORK_KERNEL)
    REQUIRE(!writes_records_of(unfinished, starting), "a launch does not wait for the upload of its table");
}

void table_forget(work_t *ended) {
  if (ended->kind == WORK_COPY) free(ended->copy.queued_bytes);
  else list_take(&readers, list_find(&readers, ended));
}
