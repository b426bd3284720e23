/* The checked variant asks the checker before each access that may be to global memory, and uses the address that it
 * gets back. So `@%p ld.global.f32 %f, [%a+4];` becomes, in short:
 *
 *   add.s64 %address, %a, 4;
 *   @%p call (%address), check_access, (%ledger, %address, HOW, 4, LINE, 0);
 *   @%p ld.global.f32 %f, [%address];
 *
 * The kernel gets its ledger as a last parameter, and each function that it calls gets it as a first one. */
#include "ptx/checked.h"

#include "ptx/access.h"
#include "ptx/checker.h"
#include "ptx/ledger.h"

#define LEDGER "%" RESERVED "ledger"
#define ADDRESS "%" RESERVED "address"
#define BYTES "%" RESERVED "bytes"
#define VALUE "%" RESERVED "value"

enum { FIRST_VERSION_FOR_CHECKER = 60, MOST_FILES = 1 << (32 - HOW_FILE_SHIFT) };

/* Instructions ----------------------------------------------------------------------------------------------------- */

static void write_guard(writer_t *writer, const function_t *function, const statement_t *statement) {
  write_terms(writer, function, statement->first, statement->name);
}

static void write_order_note(writer_t *writer, const function_t *function, const statement_t *statement) {
  int flags =
      (may_release(function, statement) ? ORDER_RELEASES : 0) | (may_acquire(function, statement) ? ORDER_ACQUIRES : 0);
  if (!flags) return;
  write_guard(writer, function, statement);
  write_format(writer, " call " NOTE_ORDER ", (%s, %d);\n", LEDGER, flags);
}

/* The same store to local memory gives the checker the value's bytes, whatever its type and its operand. */
static void write_value_copy(writer_t *writer, const function_t *function, const statement_t *store) {
  write_guard(writer, function, store);
  write_text(writer, " st.local");
  for (uint32_t index = store->name + 1; index < store->operands; index++) {
    span_t modifier = term_at(function, index)->token.text;
    if (type_bytes(modifier) || span_is(modifier, ".v2") || span_is(modifier, ".v4")) write_span(writer, modifier);
  }
  write_text(writer, " [" VALUE "], ");
  write_range(writer, function, operand_at(function, store, 1));
  write_text(writer, ";\n");
}

static void write_byte_count(writer_t *writer, const function_t *function, const memory_access_t *access) {
  range_t limit = access->limit;
  if (!limit.count) {
    write_format(writer, " mov.u32 %s, %u;\n", BYTES, access->bytes);
    return;
  }
  const local_t *local = term_local(function, limit.first + limit.count - 1);
  if (local && span_is(local->type, ".pred")) write_format(writer, " selp.u32 %s, 0, %u, ", BYTES, access->bytes);
  else write_format(writer, " min.u32 %s, %u, ", BYTES, access->bytes);
  write_range(writer, function, limit);
  write_text(writer, ";\n");
}

/* The checker works with generic addresses. */
static void write_check(writer_t *writer, const function_t *function, const statement_t *statement,
                        const memory_access_t *access) {
  uint32_t base = access->address.first + 1, bracket = access->address.first + access->address.count - 1;
  bool is_generic = access->how & HOW_GENERIC, has_line = statement->source.file < MOST_FILES;
  write_text(writer, " add.s64 " ADDRESS ", ");
  write_terms(writer, function, base, base + 1);
  write_text(writer, ", 0");
  write_terms(writer, function, base + 1, bracket);
  write_text(writer, ";\n");
  if (!is_generic) write_text(writer, " cvta.global.u64 " ADDRESS ", " ADDRESS ";\n");
  if (access->how & HOW_STORES) write_value_copy(writer, function, statement);
  write_byte_count(writer, function, access);
  write_guard(writer, function, statement);
  write_text(writer, " call (" ADDRESS "), " CHECK_ACCESS ", (" LEDGER ", " ADDRESS ", ");
  write_format(writer, "%u, %s, %u, %s);\n", access->how | (has_line ? statement->source.file << HOW_FILE_SHIFT : 0),
               BYTES, has_line ? statement->source.line : 0, access->how & HOW_STORES ? VALUE : "0");
  if (!is_generic) write_text(writer, " cvta.to.global.u64 " ADDRESS ", " ADDRESS ";\n");
}

static const function_t *function_of_item(const parsed_kernel_t *kernel, uint32_t first_of_name) {
  return kernel->reached.items[kernel->reached_index[first_of_name]].function;
}

/* A function that the driver supplies, such as vprintf, takes no ledger. */
static void write_call_operands(writer_t *writer, const function_t *function, const statement_t *call) {
  uint32_t position = term_is(function, call->operands, "(") ? 1 : 0;
  uint32_t callee = operand_at(function, call, position).first;
  if (!function_of_item(writer->kernel, term_at(function, callee)->index)) {
    write_terms(writer, function, call->operands, call->end);
    return;
  }
  range_t arguments = operand_at(function, call, position + 1);
  write_terms(writer, function, call->operands, callee + 1);
  write_text(writer, ", (" LEDGER);
  if (arguments.count > 2) {
    write_text(writer, ", ");
    write_terms(writer, function, arguments.first + 1, arguments.first + arguments.count - 1);
  }
  write_text(writer, ");");
}

static void write_instruction(writer_t *writer, const function_t *function, const statement_t *statement) {
  const memory_access_t access = memory_access(function, statement);
  if (writer->kernel->facts.orders_blocks) write_order_note(writer, function, statement);
  if (access.how) write_check(writer, function, statement, &access);
  write_guard(writer, function, statement);
  write_operation(writer, function, statement, NULL);
  if (access.how) {
    write_terms(writer, function, statement->operands, access.address.first);
    write_text(writer, " [" ADDRESS "]");
    write_terms(writer, function, access.address.first + access.address.count, statement->end);
  } else if (statement->opcode == OPCODE_CALL) {
    write_call_operands(writer, function, statement);
  } else {
    write_terms(writer, function, statement->operands, statement->end);
  }
}

/* Functions -------------------------------------------------------------------------------------------------------- */

static void write_statements(writer_t *writer, const function_t *function) {
  write_format(writer, " .local .align %d .b8 " RESERVED "stored[%d];\n", WIDEST_ACCESS, WIDEST_ACCESS);
  write_text(writer, " .reg .b64 " ADDRESS ", " VALUE ";\n"
                     " .reg .b32 " BYTES ";\n"
                     " mov.u64 " VALUE ", " RESERVED "stored;\n");
  FOR_EACH (statement, function->statements) {
    if (statement->kind == STATEMENT_INSTRUCTION) write_instruction(writer, function, statement);
    else write_terms(writer, function, statement->first, statement->end);
    write_text(writer, "\n");
  }
}

static void write_callee(writer_t *writer, const function_t *function, bool with_body) {
  range_t parameters = function->parameter_terms;
  write_terms(writer, function, 0, parameters.first ? parameters.first - 1 : function->directive_terms.first);
  write_text(writer, parameters.count ? "(.reg .b64 " LEDGER ", " : "(.reg .b64 " LEDGER);
  write_range(writer, function, parameters);
  write_text(writer, ")");
  write_range(writer, function, function->directive_terms);
  write_text(writer, with_body ? "\n{\n" : ";");
  if (!with_body) return;
  write_statements(writer, function);
  write_text(writer, "}\n");
}

/* The limit on registers takes the place of the directives that only bound them. */
static void write_directives(writer_t *writer, const function_t *entry, uint32_t max_registers) {
  static const char *const BOUNDS[] = {".maxnreg", ".maxntid", ".minnctapersm", ".maxnctapersm"};
  bool is_dropped = false;
  FOR_RANGE (index, entry->directive_terms) {
    const token_t *token = &term_at(entry, index)->token;
    if (token->kind == TOKEN_KEYWORD) is_dropped = max_registers && SPAN_IS_AMONG(token->text, BOUNDS);
    if (!is_dropped) write_token(writer, token);
  }
  if (max_registers) write_format(writer, " .maxnreg %u", max_registers);
}

static void write_entry(writer_t *writer, uint32_t max_registers) {
  const function_t *entry = kernel_entry(writer->kernel);
  begin_entry(writer, CHECKED_SUFFIX);
  write_range(writer, entry, entry->parameter_terms);
  if (entry->parameter_count) write_text(writer, ", ");
  write_text(writer, ".param .u64 " RESERVED "ledger)\n");
  write_directives(writer, entry, max_registers);
  write_text(writer, "\n{\n"
                     " .reg .b64 " LEDGER ";\n"
                     " ld.param.u64 " LEDGER ", [" RESERVED "ledger];\n"
                     " cvta.to.global.u64 " LEDGER ", " LEDGER ";\n");
  write_statements(writer, entry);
  write_text(writer, "}\n");
}

span_t rewrite_checked(const parsed_kernel_t *kernel, uint32_t max_registers, arena_t *arena) {
  writer_t writer = {.kernel = kernel, .arena = arena};
  write_heading(&writer, FIRST_VERSION_FOR_CHECKER, 0, sizeof(uint64_t));
  checker_declare(&writer);
  write_reached_items(&writer, write_callee);
  checker_define(&writer);
  write_entry(&writer, max_registers);
  return (span_t){writer.text.items, writer.text.count};
}
