/* Adds instructions to a decision. Each node has its own copies of its late sizes, so most values come up many times,
 * and are computed once. Constant truths are folded, which also shows where a stage is sure to run. */
#include "plan/device_loop/loop_planner.h"

#include "plan/tuning.h"

uint32_t decision_begin(loop_planner_t *planner) {
  planner->first_value = planner->loop->instructions.count;
  planner->values_by_hash = (hash_table_t){0};
  return planner->loop->decisions.count;
}

void decision_end(loop_planner_t *planner) {
  const range_t instructions = {planner->first_value, planner->loop->instructions.count - planner->first_value};
  ARRAY_PUSH(planner->keep, planner->loop->decisions, instructions);
}

uint32_t cell_new(loop_planner_t *planner, cell_kind_t kind) {
  return ARRAY_PUSH(planner->keep, planner->loop->cells, (cell_t){.kind = kind});
}

uint32_t cell_find(loop_planner_t *planner, cell_t cell) {
  uint64_t hash = hash_bytes(0, (const char *)&cell, sizeof cell);
  FOR_CANDIDATES (index, &planner->cells_by_hash, hash)
    if (memcmp(&planner->loop->cells.items[index], &cell, sizeof cell) == 0) return index;
  uint32_t index = ARRAY_PUSH(planner->keep, planner->loop->cells, cell);
  hash_table_add(&planner->cells_by_hash, &planner->scratch, hash, index);
  return index;
}

bool value_is(const loop_planner_t *planner, value_t value, uint64_t constant) {
  const instruction_t *instruction = &planner->loop->instructions.items[value];
  return instruction->kind == DO_CONSTANT && instruction->number == constant;
}

static value_t push(loop_planner_t *planner, instruction_t instruction) {
  if (planner->loop->instructions.count == MOST_DECISION_INSTRUCTIONS)
    HOST_DRIVES(planner, "it has too many sizes and conditions for a device to compute them quickly");
  if (instruction.guard != NONE && value_is(planner, instruction.guard, true)) instruction.guard = NONE;
  return ARRAY_PUSH(planner->keep, planner->loop->instructions, instruction);
}

static value_t find_or_push(loop_planner_t *planner, instruction_t instruction) {
  if (instruction.guard != NONE && value_is(planner, instruction.guard, true)) instruction.guard = NONE;
  uint64_t hash = hash_bytes(0, (const char *)&instruction, sizeof instruction);
  FOR_CANDIDATES (value, &planner->values_by_hash, hash)
    if (memcmp(&planner->loop->instructions.items[value], &instruction, sizeof instruction) == 0) return value;
  value_t value = push(planner, instruction);
  hash_table_add(&planner->values_by_hash, &planner->scratch, hash, value);
  return value;
}

static value_t value_with_number(loop_planner_t *planner, instruction_kind_t kind, uint64_t number) {
  return find_or_push(planner, (instruction_t){kind, 0, NONE, NONE, NONE, number});
}

value_t value_constant(loop_planner_t *planner, uint64_t number) {
  return value_with_number(planner, DO_CONSTANT, number);
}

value_t value_input(loop_planner_t *planner, cell_t cell) {
  return value_with_number(planner, DO_INPUT, cell_find(planner, cell));
}

value_t value_load(loop_planner_t *planner, uint32_t cell) { return value_with_number(planner, DO_LOAD, cell); }
value_t value_clock(loop_planner_t *planner) { return value_with_number(planner, DO_CLOCK, 0); }

/* Returns the result if `known` alone settles it, and otherwise NONE. DO_AND and DO_OR are only given truths. */
static value_t fold(const loop_planner_t *planner, instruction_kind_t kind, value_t known, value_t other) {
  bool is_null = value_is(planner, known, 0), is_one = value_is(planner, known, 1);
  if (kind == DO_ADD) return is_null ? other : NONE;
  if (kind != DO_MULTIPLY && kind != DO_AND && kind != DO_OR) return NONE;
  if (!is_null && !is_one) return NONE;
  return is_null == (kind == DO_OR) ? other : known;
}

value_t value_of(loop_planner_t *planner, value_t left, instruction_kind_t kind, value_t right) {
  value_t folded = fold(planner, kind, left, right);
  if (folded == NONE) folded = fold(planner, kind, right, left);
  return folded != NONE ? folded : find_or_push(planner, (instruction_t){kind, 0, left, right, NONE});
}

value_t value_compare(loop_planner_t *planner, kedge_type type, value_t left, kedge_comparison is, value_t right) {
  const instruction_t *items = planner->loop->instructions.items;
  if (items[left].kind == DO_CONSTANT && items[right].kind == DO_CONSTANT)
    return value_constant(planner, element_compare(type, (wide_element_t){items[left].number}, is,
                                                   (wide_element_t){items[right].number}));
  return find_or_push(planner, (instruction_t){DO_COMPARE, type, left, right, NONE, is});
}

value_t value_read(loop_planner_t *planner, kedge_type type, value_t address, value_t guard) {
  return find_or_push(planner, (instruction_t){DO_READ, type, address, NONE, guard});
}

void emit_store(loop_planner_t *planner, uint32_t cell, value_t value, value_t guard) {
  push(planner, (instruction_t){DO_STORE, 0, value, NONE, guard, cell});
}

void emit_write(loop_planner_t *planner, value_t address, size_t offset, size_t bytes, value_t value, value_t guard) {
  static const uint16_t TYPES[] = {[1] = KEDGE_U8, [2] = KEDGE_U16, [4] = KEDGE_U32, [8] = KEDGE_U64};
  if (bytes >= COUNT_OF(TYPES) || !TYPES[bytes]) HOST_DRIVES(planner, "a kernel takes a size in %zu bytes", bytes);
  push(planner, (instruction_t){DO_WRITE, TYPES[bytes], value, address, guard, offset});
}

void emit_set(loop_planner_t *planner, uint32_t handle_cell, value_t truth) {
  value_t handle = value_with_number(planner, DO_INPUT, handle_cell);
  push(planner, (instruction_t){DO_SET, 0, truth, handle, NONE});
}
