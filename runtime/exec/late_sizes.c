#include "exec/late_sizes.h"

#include "backend/copy.h"
#include "base/element.h"
#include "exec/sizes.h"

typedef struct {
  kedge_type type;
  wide_element_t value;
} element_t;

static const program_t *program_of(const late_reader_t *reader) { return &reader->run->plan->program; }
static const operation_t *op_of(const late_reader_t *reader) { return &program_of(reader)->ops.items[reader->op]; }

bool op_reads_device(const program_t *program, const operation_t *op) {
  FOR_RANGE (i, op->uses)
    if (memory_is_device(program->uses.items[i].memory)) return true;
  return false;
}

/* Puts the node's label before an error's message. */
static kedge_status blame_node(const late_reader_t *reader, const kedge_error *cause, kedge_error *error) {
  const declaration_t *declared = program_of(reader)->declared;
  error_set(error, cause->status, "%s: %s", node_label(declared, op_of(reader)->node).text, cause->message);
  error->code = cause->code;
  error->node = node_handle(declared, op_of(reader)->node);
  return cause->status;
}

static kedge_status read_element(const late_reader_t *reader, uint32_t read, element_t *element, kedge_error *error) {
  const program_t *program = program_of(reader);
  const operation_t *op = op_of(reader);
  uint32_t use = op->uses.first + reader->first_read + read;
  kedge_status status = sizes_check_element(program->declared, op->node, use, reader->run->sizes, error);
  if (status) return status;
  const run_inputs_t inputs = run_inputs_of(reader->run);
  region_t from = use_region(program, &program->uses.items[use], &inputs);
  uint64_t bytes;
  if (memory_is_device(from.memory)) {
    kedge_error cause;
    const region_t to = region_of_bytes((char *)&bytes, from.row_bytes, MEMORY_PAGEABLE);
    int worker = reader->thread->role == THREAD_WORKER ? reader->thread->index : NO_WORKER;
    if (backend_copy(reader->run->plan->runtime->backend, worker, to, from, &cause))
      return blame_node(reader, &cause, error);
    from = to;
  }
  element->type = use_buffer(program, &program->uses.items[use])->type;
  element->value = element_widen(element->type, from.data);
  return KEDGE_OK;
}

static kedge_status read_size(const late_reader_t *reader, uint32_t index, kedge_error *error) {
  const declaration_t *declared = program_of(reader)->declared;
  const size_decl_t *size = &declared->sizes.items[index];
  element_t element = {0};
  kedge_status status = read_element(reader, size->element, &element, error);
  if (status) return status;
  bool is_negative = element_type(element.type)->is_signed && element.value.signed_integer < 0;
  uint64_t value = element.value.unsigned_integer;
  if (!is_negative && value <= size->most) {
    reader->run->sizes[index] = value;
    return KEDGE_OK;
  }
  kedge_error cause;
  error_set(&cause, KEDGE_ERROR_INVALID, "%s is %s%llu, outside [0, %zu]: mend what computes it, or raise its `most`",
            size_label(declared, index).text, is_negative ? "-" : "",
            (unsigned long long)(is_negative ? -value : value), size->most);
  return blame_node(reader, &cause, error);
}

kedge_status late_compute_sizes(const late_reader_t *reader, const late_sizes_t *late, kedge_error *error) {
  size_t *values = reader->run->sizes;
  FOR_RANGE (i, late->sizes) {
    const size_decl_t *size = &program_of(reader)->declared->sizes.items[i];
    if (size->kind != SIZE_ELEMENT) {
      values[i] = size_apply(size->kind, values[size->left], values[size->right]);
      continue;
    }
    kedge_status status = read_size(reader, i, error);
    if (status) return status;
  }
  return KEDGE_OK;
}

kedge_status late_test_condition(const late_reader_t *reader, const condition_t *condition, bool *holds,
                                 kedge_error *error) {
  element_t tested = {KEDGE_U64};
  kedge_status status = late_compute_sizes(reader, &condition->late, error);
  if (status) return status;
  if (condition->size != NONE) tested.value.unsigned_integer = reader->run->sizes[condition->size];
  else status = read_element(reader, condition->late.reads.count - 1, &tested, error);
  if (status) return status;
  wide_element_t than = condition_number(program_of(reader)->declared, condition, tested.type, reader->run->params);
  *holds = element_compare(tested.type, tested.value, condition->comparison, than);
  return KEDGE_OK;
}

static const late_sizes_t *late_sizes_of(const kedge_run *run, uint32_t op) {
  return declared_late_sizes(run->plan->program.declared, run->plan->program.ops.items[op].node);
}

kedge_status late_check_node(kedge_run *run, uint32_t op, const thread_context_t *thread, kedge_error *error) {
  const late_sizes_t *late = late_sizes_of(run, op);
  kedge_status status = late_compute_sizes(&(late_reader_t){run, op, 0, thread}, late, error);
  return status ? status : sizes_check_node(run->plan->program.declared, late->node, run->sizes, error);
}

void late_clear_sizes(kedge_run *run, uint32_t op) {
  FOR_RANGE (i, late_sizes_of(run, op)->sizes) run->sizes[i] = 0;
}
