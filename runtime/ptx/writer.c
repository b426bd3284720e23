#include "ptx/writer.h"

#include <stdio.h>

enum { FIRST_VERSION_FOR_LARGE_PARAMETERS = 81, SMALL_PARAMETER_BYTES = 4096 };

/* Text --------------------------------------------------------------------------------------------------------- */

void write_span(writer_t *writer, span_t span) {
  ARRAY_RESERVE(writer->arena, writer->text, span.size);
  memcpy(writer->text.items + writer->text.count, span.at, span.size);
  writer->text.count += (uint32_t)span.size;
}

void write_text(writer_t *writer, const char *text) { write_span(writer, span_of(text)); }

void write_format(writer_t *writer, const char *format, ...) {
  char piece[160];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(piece, sizeof piece, format, arguments);
  va_end(arguments);
  write_text(writer, piece);
}

void write_token(writer_t *writer, const token_t *token) {
  if (token->follows_space) write_text(writer, " ");
  write_span(writer, token->text);
}

void write_terms(writer_t *writer, const function_t *function, uint32_t first, uint32_t end) {
  for (uint32_t index = first; index < end; index++) write_token(writer, &term_at(function, index)->token);
}

void write_range(writer_t *writer, const function_t *function, range_t terms) {
  write_terms(writer, function, terms.first, terms.first + terms.count);
}

/* Instructions ------------------------------------------------------------------------------------------------- */

/* ptxas may contract a floating-point add, sub or mul into an fma, unless the instruction names its rounding. */
static bool may_be_contracted(const function_t *function, const statement_t *statement) {
  static const char *const ROUNDINGS[] = {".rn", ".rz", ".rm", ".rp"};
  bool is_float = false;
  if (statement->opcode != OPCODE_FUSIBLE) return false;
  for (uint32_t index = statement->name + 1; index < statement->operands; index++) {
    span_t modifier = term_at(function, index)->token.text;
    if (SPAN_IS_AMONG(modifier, ROUNDINGS)) return false;
    is_float |= is_float_type(modifier);
  }
  return is_float;
}

void write_operation(writer_t *writer, const function_t *function, const statement_t *statement,
                     const char *parameter_space) {
  uint32_t space = parameter_space ? find_modifier(function, statement, ".param") : NONE;
  if (statement->opcode == OPCODE_LDU) write_text(writer, " ld");
  else write_token(writer, &term_at(function, statement->name)->token);
  if (writer->kernel->options.forbids_fma && may_be_contracted(function, statement)) write_text(writer, ".rn");
  for (uint32_t index = statement->name + 1; index < statement->operands; index++) {
    if (index == space) write_text(writer, parameter_space);
    else if (!term_is(function, index, ".nc")) write_span(writer, term_at(function, index)->token.text);
  }
  write_text(writer, " ");
}

/* The module --------------------------------------------------------------------------------------------------- */

void write_heading(writer_t *writer, uint32_t least_version, uint32_t least_arch, uint32_t added_bytes) {
  const parsed_kernel_t *kernel = writer->kernel;
  const module_t *module = kernel->module;
  uint32_t version = MAX(module->version, least_version);
  if (added_bytes && align_up(kernel->parameter_bytes, added_bytes) + added_bytes > SMALL_PARAMETER_BYTES)
    version = MAX(version, FIRST_VERSION_FOR_LARGE_PARAMETERS);
  write_format(writer, ".version %u.%u\n.target ", version / 10, version % 10);
  if (module->arch < least_arch) write_format(writer, "sm_%u", least_arch);
  else write_span(writer, module->target);
  write_text(writer, "\n.address_size 64\n");
  FOR_EACH (pragma, module->pragmas) {
    write_span(writer, *pragma);
    write_text(writer, "\n");
  }
}

/* Keeps the order of the original, in which each name is declared before it is used. */
void write_reached_items(writer_t *writer, callee_writer_t *write_callee) {
  const parsed_kernel_t *kernel = writer->kernel;
  const item_t *items = kernel->module->items.items;
  indices_t needed = {0};
  for (uint32_t position = 1; position < kernel->reached.count; position++)
    for (uint32_t index = kernel->reached.items[position].item; index != NONE; index = items[index].next)
      ARRAY_PUSH(writer->arena, needed, index);
  indices_sort_unique(&needed);

  const char *last_written = NULL;
  FOR_EACH (index, needed) {
    const item_t *item = &items[*index];
    if (item->text.at == last_written) continue; /* One statement may declare several variables. */
    last_written = item->text.at;
    uint32_t position = kernel->reached_index[module_find(kernel->module, item->name)];
    const function_t *function = kernel->reached.items[position].function;
    if (function) write_callee(writer, function, item->has_body);
    else write_span(writer, item->text);
    write_text(writer, "\n");
  }
}

void begin_entry(writer_t *writer, const char *suffix) {
  write_text(writer, "\n.visible .entry ");
  write_span(writer, kernel_entry(writer->kernel)->name);
  write_text(writer, suffix);
  write_text(writer, "(");
}
