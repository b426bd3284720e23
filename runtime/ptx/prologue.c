#include "ptx/prologue.h"

static bool is_instruction(const function_t *function, const statement_t *statement, const char *name) {
  return statement->kind == STATEMENT_INSTRUCTION && term_is(function, statement->name, name);
}

bool is_guarded_branch(const function_t *function, const statement_t *statement) {
  return is_instruction(function, statement, "bra") && statement->first < statement->name;
}

/* The label just before the kernel's first `ret`, which is where nvcc sends a thread that returns early. */
static span_t find_return_label(const function_t *entry) {
  for (uint32_t index = 1; index < entry->statements.count; index++) {
    const statement_t *statement = &entry->statements.items[index];
    if (is_instruction(entry, statement, "ret")) return term_at(entry, statement[-1].first)->token.text;
  }
  return span_of("");
}

/* A kernel that times itself must not count the wait. */
static bool reads_a_clock(const function_t *entry, const statement_t *statement) {
  for (uint32_t index = statement->operands; index < statement->end; index++) {
    span_t text = term_at(entry, index)->token.text;
    if (span_starts_with(text, "%clock") || span_starts_with(text, "%globaltimer")) return true;
  }
  return false;
}

static bool uses_only_registers_and_parameters(const function_t *entry, const statement_t *statement) {
  static const char *const ARITHMETIC[] = {"abs",  "add",  "and", "cvt", "cvta", "div", "fma", "mad",
                                           "max",  "min",  "mov", "mul", "neg",  "not", "or",  "rem",
                                           "selp", "setp", "shl", "shr", "sub",  "xor"};
  if (statement->kind != STATEMENT_INSTRUCTION) return term_at(entry, statement->first)->token.kind == TOKEN_KEYWORD;
  if (statement->opcode == OPCODE_LD) return has_modifier(entry, statement, ".param");
  return SPAN_IS_AMONG(term_at(entry, statement->name)->token.text, ARITHMETIC) && !reads_a_clock(entry, statement);
}

/* Any other branch ends the prologue. The threads that take it would have to release as well as wait, and ptxas then
 * makes slower code than for one wait before the branch. */
static bool returns_early(const function_t *entry, const statement_t *statement, span_t return_label) {
  return is_guarded_branch(entry, statement) && statement->operands < statement->end &&
         span_equals(term_at(entry, statement->operands)->token.text, return_label);
}

uint32_t prologue_length(const function_t *entry) {
  span_t return_label = find_return_label(entry);
  uint32_t length = 0;
  FOR_EACH (statement, entry->statements) {
    if (!uses_only_registers_and_parameters(entry, statement) && !returns_early(entry, statement, return_label)) break;
    length++;
  }
  return length;
}
