#include "ptx/indirect.h"

#include "ptx/verdict.h"

/* Parameters --------------------------------------------------------------------------------------------------- */

static bool is_kernel_parameter(const function_t *entry, uint32_t term) {
  return term_at(entry, term)->meaning == MEANS_LOCAL && term_at(entry, term)->index < entry->parameter_count;
}

static bool is_in_space(const function_t *function, uint32_t term, space_t space) {
  const local_t *local = term_local(function, term);
  return local && local->space == space;
}

static bool is_wide_register(const function_t *function, uint32_t term) {
  return is_in_space(function, term, SPACE_REGISTER) && term_local(function, term)->is_scalar &&
         term_local(function, term)->size == sizeof(uint64_t);
}

/* Reads `[base]`, `[base+8]` or `[base+-8]`, whose base is then the second term. */
static bool read_address(const function_t *function, range_t operand, int64_t *offset) {
  uint32_t last = operand.first + operand.count - 1;
  *offset = 0;
  if (operand.count < 3 || !term_is(function, operand.first, "[") || !term_is(function, last, "]")) return false;
  if (operand.count == 3) return true;
  bool is_negative = operand.count == 6 && term_is(function, operand.first + 3, "-");
  uint64_t distance = 0;
  if ((operand.count != 5 && !is_negative) || !term_is(function, operand.first + 2, "+") ||
      !token_to_integer(&term_at(function, last - 1)->token, &distance) || distance > INT32_MAX)
    return false;
  *offset = is_negative ? -(int64_t)distance : (int64_t)distance;
  return true;
}

/* The bytes that an ld.param reads, or 0 if it has a modifier that might mean something else for ld.global. */
static uint32_t load_size(const function_t *function, const statement_t *load) {
  uint32_t size = 0, lanes = 1;
  uint32_t space = find_modifier(function, load, ".param");
  for (uint32_t index = load->name + 1; index < load->operands; index++) {
    span_t modifier = term_at(function, index)->token.text;
    if (span_is(modifier, ".v2") || span_is(modifier, ".v4")) lanes = (uint32_t)(modifier.at[2] - '0');
    else if (type_bytes(modifier)) size = type_bytes(modifier);
    else if (index != space) return 0;
  }
  return size * lanes;
}

static parameter_access_t classify_load(const parsed_kernel_t *kernel, const statement_t *load) {
  const function_t *entry = kernel_entry(kernel);
  const parameter_access_t unhandled = {ACCESS_UNHANDLED};
  range_t address = operand_at(entry, load, 1);
  uint32_t base = address.first + 1, size = load_size(entry, load);
  int64_t offset = 0;
  if (!size || !read_address(entry, address, &offset) || base + address.count != load->end) return unhandled;
  if (is_wide_register(entry, base)) return (parameter_access_t){ACCESS_INDEXED};
  if (!is_kernel_parameter(entry, base)) return unhandled;

  /* Global memory faults on a misaligned load, and the bytes outside a parameter are not the same in a record. */
  const ptx_parameter_t *parameter = &kernel->facts.parameters[term_at(entry, base)->index];
  if (offset < 0 || offset + size > parameter->size || (parameter->record_offset + offset) % size) return unhandled;
  if (size > kernel->facts.record_alignment) return unhandled;
  return (parameter_access_t){ACCESS_LOAD, parameter->record_offset + (uint32_t)offset};
}

/* Whether this is an ld.param or st.param of a call's argument or result, or of a device function's own. */
static bool accesses_by_name(const function_t *function, const statement_t *statement) {
  range_t address = operand_at(function, statement, statement->opcode == OPCODE_LD ? 1 : 0);
  return address.count >= 3 && term_is(function, address.first, "[") &&
         is_in_space(function, address.first + 1, SPACE_PARAMETER);
}

/* Whether the operands are a 64-bit register and one more term, which is then at `operands + 2`. */
static bool is_wide_move(const function_t *function, const statement_t *statement) {
  return statement->end - statement->operands == 4 && is_wide_register(function, statement->operands) &&
         term_is(function, statement->operands + 1, ",");
}

parameter_access_t parameter_access(const parsed_kernel_t *kernel, const statement_t *statement) {
  const function_t *entry = kernel_entry(kernel);
  uint32_t kernel_parameters = 0, call_parameters = 0;
  for (uint32_t index = statement->operands; index < statement->end; index++) {
    if (is_kernel_parameter(entry, index)) kernel_parameters++;
    else if (is_in_space(entry, index, SPACE_PARAMETER)) call_parameters++;
  }
  if (statement->kind != STATEMENT_INSTRUCTION || statement->opcode == OPCODE_CALL)
    return (parameter_access_t){kernel_parameters ? ACCESS_UNHANDLED : ACCESS_NONE};

  bool in_parameter_space = has_modifier(entry, statement, ".param");
  if (!kernel_parameters && (in_parameter_space ? accesses_by_name(entry, statement) : !call_parameters))
    return (parameter_access_t){ACCESS_NONE};
  if (call_parameters || kernel_parameters > 1) return (parameter_access_t){ACCESS_UNHANDLED};

  if (statement->opcode == OPCODE_LD && in_parameter_space) return classify_load(kernel, statement);
  if (!is_wide_move(entry, statement)) return (parameter_access_t){ACCESS_UNHANDLED};
  if (statement->opcode == OPCODE_MOV && !in_parameter_space) return (parameter_access_t){ACCESS_ADDRESS};
  if (statement->opcode == OPCODE_CVTA && in_parameter_space && !has_modifier(entry, statement, ".to"))
    return (parameter_access_t){ACCESS_GENERIC};
  return (parameter_access_t){ACCESS_UNHANDLED};
}

/* Whether an instruction, in any function, could tell that an address has moved from the parameter space to a record. A
 * tensor map can: one in global memory needs a fence that one in a parameter does not. */
static bool needs_parameter_space(const function_t *function, const statement_t *statement, bool in_kernel) {
  if (statement->opcode == OPCODE_ISSPACEP)
    return has_modifier(function, statement, ".global") || has_modifier(function, statement, ".param") ||
           has_modifier(function, statement, ".const");
  if (has_modifier(function, statement, ".tensor") || has_modifier(function, statement, ".tensormap")) return true;
  return !in_kernel && has_modifier(function, statement, ".param") && !accesses_by_name(function, statement);
}

static void check_parameters(const parsed_kernel_t *kernel, ptx_verdict_t *verdict) {
  const function_t *entry = kernel_entry(kernel);
  bool takes_address = false;
  FOR_EACH (statement, entry->statements) {
    access_kind_t kind = parameter_access(kernel, statement).kind;
    if (kind == ACCESS_UNHANDLED) verdict_note(verdict, PTX_PARAMETER_ADDRESS, statement_head(entry, statement));
    takes_address |= kind == ACCESS_ADDRESS || kind == ACCESS_GENERIC;
  }
  if (!takes_address) return;
  FOR_EACH (reached, kernel->reached) {
    const function_t *function = reached->function;
    if (!function) continue;
    FOR_EACH (statement, function->statements)
      if (statement->kind == STATEMENT_INSTRUCTION && needs_parameter_space(function, statement, function == entry))
        verdict_note(verdict, PTX_PARAMETER_ADDRESS, statement_head(function, statement));
  }
}

/* The grid ----------------------------------------------------------------------------------------------------- */

static bool is_special(const function_t *function, uint32_t term, special_t special) {
  return term_at(function, term)->meaning == MEANS_SPECIAL && term_at(function, term)->index == special;
}

/* A special register is an operand, so a semicolon at least comes after it. */
const char *grid_replacement(const function_t *function, uint32_t term) {
  if (is_special(function, term, SPECIAL_CTAID)) return term_is(function, term + 1, ".z") ? BLOCK_Z : NULL;
  if (!is_special(function, term, SPECIAL_NCTAID)) return NULL;
  if (term_is(function, term + 1, ".x")) return GRID_X;
  if (term_is(function, term + 1, ".y")) return GRID_Y;
  return term_is(function, term + 1, ".z") ? GRID_Z : NULL;
}

static bool differs_in_variant(const function_t *function, uint32_t term) {
  if (is_special(function, term, SPECIAL_CTAID))
    return !term_is(function, term + 1, ".x") && !term_is(function, term + 1, ".y");
  return is_special(function, term, SPECIAL_NCTAID) || is_special(function, term, SPECIAL_GRIDID);
}

/* Old PTX reads these registers with mov.u16 too, which cannot read an ordinary register of 32 bits. */
static bool takes_a_register_instead(const function_t *function, const statement_t *statement) {
  if (statement->opcode == OPCODE_CVT) return true;
  return statement->opcode == OPCODE_MOV &&
         type_bytes(term_at(function, statement->operands - 1)->token.text) == sizeof(uint32_t);
}

static void check_grid(const function_t *function, bool is_kernel, ptx_verdict_t *verdict) {
  FOR_EACH (statement, function->statements) {
    for (uint32_t term = statement->operands; term < statement->end; term++) {
      if (!differs_in_variant(function, term)) continue;
      if (!is_kernel) verdict_note(verdict, PTX_GRID_REGISTER, function->name);
      else if (!grid_replacement(function, term) || !takes_a_register_instead(function, statement))
        verdict_note(verdict, PTX_GRID_REGISTER, term_at(function, term)->token.text);
    }
  }
}

void indirect_check(const parsed_kernel_t *kernel, ptx_verdict_t *verdict) {
  check_parameters(kernel, verdict);
  FOR_EACH (reached, kernel->reached)
    if (reached->function) check_grid(reached->function, reached == kernel->reached.items, verdict);
}
