#include "ptx/rewrite.h"

#include "ptx/indirect.h"
#include "ptx/prologue.h"
#include "ptx/writer.h"

enum {
  FIRST_VERSION_TO_WAIT = 78,
  /* The indirect variant loads this many 32-bit registers' worth of parameters before it waits. With too few, a load
   * from memory follows the wait. With too many, values that are used late would crowd out others. */
  PRELOADED_REGISTERS = 32,
  /* A record whose parameters cannot all be preloaded is copied to shared memory instead, up to this size. A larger one
   * would take long to copy, and leave room for fewer blocks. */
  MOST_SHARED_RECORD_BYTES = 1024,
  /* A block of the indirect variant with this `blockIdx.x` or a later one first checks that it has work. If this
   * is too low, that load delays the release in chains of small kernels. If it is too high, a launch that is far wider
   * than its run's grid keeps many idle blocks waiting. */
  FIRST_BLOCK_TO_LEAVE_EARLY = 128,
};

typedef enum { ROLE_CALLEE, ROLE_EARLY, ROLE_INDIRECT } function_role_t;

/* Instructions ------------------------------------------------------------------------------------------------- */

static const char *record_space(const writer_t *writer) { return writer->record_is_shared ? ".shared" : ".global"; }

/* Writes operands of the indirect variant, in which registers stand for the parameters' addresses and for the grid. */
static void write_indirect_operands(writer_t *writer, const function_t *entry, const statement_t *statement) {
  for (uint32_t index = statement->operands; index < statement->end; index++) {
    const term_t *term = term_at(entry, index);
    const char *replacement = grid_replacement(entry, index);
    if (replacement) {
      write_text(writer, replacement);
      index++;
    } else if (term->meaning == MEANS_LOCAL && term->index < entry->parameter_count) {
      write_format(writer, "%%" RESERVED "parameter%u", term->index);
    } else {
      write_token(writer, &term->token);
    }
  }
}

static void write_statement(writer_t *writer, const function_t *function, const statement_t *statement,
                            function_role_t role) {
  if (statement->kind != STATEMENT_INSTRUCTION) {
    write_terms(writer, function, statement->first, statement->end);
  } else {
    bool in_record = role == ROLE_INDIRECT && parameter_access(writer->kernel, statement).kind != ACCESS_NONE;
    write_terms(writer, function, statement->first, statement->name);
    write_operation(writer, function, statement, in_record ? record_space(writer) : NULL);
    if (role == ROLE_INDIRECT) write_indirect_operands(writer, function, statement);
    else write_terms(writer, function, statement->operands, statement->end);
  }
  write_text(writer, "\n");
}

/* Both variants ------------------------------------------------------------------------------------------------ */

/* As in ptxas, a kernel's own bounds take precedence over --maxrregcount. */
static bool bounds_its_registers(const function_t *entry) {
  static const char *const BOUNDS[] = {".maxnreg", ".maxntid", ".reqntid"};
  FOR_RANGE (index, entry->directive_terms)
    if (SPAN_IS_AMONG(term_at(entry, index)->token.text, BOUNDS)) return true;
  return false;
}

/* Ends the parameters with `release`, and opens the body. */
static void begin_body(writer_t *writer) {
  const function_t *entry = kernel_entry(writer->kernel);
  uint32_t max_registers = writer->kernel->options.max_registers;
  write_text(writer, ".param .u32 " RESERVED "release)\n");
  write_range(writer, entry, entry->directive_terms);
  if (max_registers && !bounds_its_registers(entry)) write_format(writer, " .maxnreg %u", max_registers);
  write_text(writer, "\n{\n");
}

/* Every thread with work waits before it can return, and so do those of the first blocks. Otherwise this kernel could
 * end before the one that it follows, and a third kernel that waits only for this one would start too soon. */
static void write_wait(writer_t *writer) {
  if (!writer->kernel->can_wait) return;
  write_text(writer, " .reg .b32 %" RESERVED "flag;\n"
                     " .reg .pred %" RESERVED "releases;\n"
                     " ld.param.u32 %" RESERVED "flag, [" RESERVED "release];\n"
                     " setp.ne.u32 %" RESERVED "releases, %" RESERVED "flag, 0;\n"
                     " griddepcontrol.wait;\n"
                     " @%" RESERVED "releases griddepcontrol.launch_dependents;\n");
}

static void write_early(writer_t *writer) {
  const function_t *entry = kernel_entry(writer->kernel);
  begin_entry(writer, EARLY_SUFFIX);
  write_range(writer, entry, entry->parameter_terms);
  if (entry->parameter_count) write_text(writer, ", ");
  begin_body(writer);
  uint32_t prologue = prologue_length(entry);
  for (uint32_t index = 0; index < prologue; index++) {
    const statement_t *statement = &entry->statements.items[index];
    /* The threads that leave by this branch wait first. They need not release, since returning does that. */
    if (is_guarded_branch(entry, statement)) {
      write_terms(writer, entry, statement->first, statement->name);
      write_text(writer, " griddepcontrol.wait;\n");
    }
    write_statement(writer, entry, statement, ROLE_EARLY);
  }
  write_wait(writer);
  for (uint32_t index = prologue; index < entry->statements.count; index++)
    write_statement(writer, entry, &entry->statements.items[index], ROLE_EARLY);
  write_text(writer, "}\n");
}

/* The indirect variant ----------------------------------------------------------------------------------------- */

/* Finds the block's record. The division is skipped where grids are flat, as most are. */
static const char FIND_RECORD[] =
    " .reg .b64 %" RESERVED "record;\n"
    " .reg .b32 %" RESERVED "index, %" RESERVED "step, %" RESERVED "layers, %" RESERVED "scratch;\n"
    " .reg .b32 " GRID_X ", " GRID_Y ", " GRID_Z ", " BLOCK_Z ";\n"
    " .reg .pred %" RESERVED "is_flat, %" RESERVED "is_outside;\n"
    " ld.param.u64 %" RESERVED "record, [" RESERVED "records];\n"
    " ld.param.u32 %" RESERVED "step, [" RESERVED "stride];\n"
    " ld.param.u32 %" RESERVED "layers, [" RESERVED "depth];\n"
    " cvta.to.global.u64 %" RESERVED "record, %" RESERVED "record;\n"
    " mov.u32 %" RESERVED "index, %ctaid.z;\n"
    " mov.u32 " BLOCK_Z ", 0;\n"
    " setp.le.u32 %" RESERVED "is_flat, %" RESERVED "layers, 1;\n"
    " @%" RESERVED "is_flat bra.uni $" RESERVED "found;\n"
    " rem.u32 " BLOCK_Z ", %" RESERVED "index, %" RESERVED "layers;\n"
    " div.u32 %" RESERVED "index, %" RESERVED "index, %" RESERVED "layers;\n"
    "$" RESERVED "found:\n"
    " mad.wide.u32 %" RESERVED "record, %" RESERVED "index, %" RESERVED "step, %" RESERVED "record;\n";

static const char LOAD_GRID[] =
    " ld.global.v4.u32 {" GRID_X ", " GRID_Y ", " GRID_Z ", %" RESERVED "scratch}, [%" RESERVED "record];\n";

static const char RETURN_IF_OUTSIDE[] =
    " setp.ge.u32 %" RESERVED "is_outside, " BLOCK_Z ", " GRID_Z ";\n"
    " mov.u32 %" RESERVED "scratch, %ctaid.y;\n"
    " setp.ge.or.u32 %" RESERVED "is_outside, %" RESERVED "scratch, " GRID_Y ", %" RESERVED "is_outside;\n"
    " mov.u32 %" RESERVED "scratch, %ctaid.x;\n"
    " setp.ge.or.u32 %" RESERVED "is_outside, %" RESERVED "scratch, " GRID_X ", %" RESERVED "is_outside;\n"
    " @%" RESERVED "is_outside ret.uni;\n";

/* A load of a parameter is *preloaded* by doing it at the start, into new registers, and copying those where it was.
 * Each new register has the type of the one that it stands for, and is named for that one's term. */
static bool is_movable(const local_t *local) {
  return local && local->space == SPACE_REGISTER && local->is_scalar && local->size >= 2 && local->size <= 8 &&
         !span_starts_with(local->type, ".f16");
}

/* The 32-bit registers that preloading a load would take, or NONE if its destination is of an unusual form. */
static uint32_t preload_cost(const function_t *entry, const statement_t *load) {
  uint32_t cost = 0;
  FOR_RANGE (index, operand_at(entry, load, 0)) {
    const local_t *local = term_local(entry, index);
    if (is_movable(local)) cost += local->size > sizeof(uint32_t) ? 2 : 1;
    else if (term_at(entry, index)->token.kind != TOKEN_SYMBOL) return NONE;
  }
  return cost;
}

static void write_preload(writer_t *writer, const statement_t *load, uint32_t record_offset) {
  const function_t *entry = kernel_entry(writer->kernel);
  range_t destination = operand_at(entry, load, 0);
  FOR_RANGE (index, destination) {
    const local_t *local = term_local(entry, index);
    if (local) write_format(writer, " .reg %.*s %%" RESERVED "value%u;\n", SPAN_ARGUMENTS(local->type), index);
  }
  write_operation(writer, entry, load, record_space(writer));
  FOR_RANGE (index, destination) {
    if (term_local(entry, index)) write_format(writer, "%%" RESERVED "value%u", index);
    else write_token(writer, &term_at(entry, index)->token);
  }
  write_format(writer, ", [%%" RESERVED "record+%u];\n", record_offset);
}

static void write_preloaded_copies(writer_t *writer, const statement_t *load) {
  const function_t *entry = kernel_entry(writer->kernel);
  FOR_RANGE (index, operand_at(entry, load, 0)) {
    const local_t *local = term_local(entry, index);
    if (!local) continue;
    write_terms(writer, entry, load->first, load->name); /* the guard */
    write_format(writer, " mov%.*s ", SPAN_ARGUMENTS(local->type));
    write_span(writer, term_at(entry, index)->token.text);
    write_format(writer, ", %%" RESERVED "value%u;\n", index);
  }
}

/* Writes the first loads of parameters, as many as the budget allows, and returns a flag for each statement. */
static bool *write_preloads(writer_t *writer) {
  const function_t *entry = kernel_entry(writer->kernel);
  bool *is_preloaded = ARENA_NEW(writer->arena, bool, entry->statements.count);
  uint32_t budget = writer->record_is_shared ? 0 : PRELOADED_REGISTERS;
  for (uint32_t index = 0; index < entry->statements.count && budget > 0; index++) {
    const statement_t *statement = &entry->statements.items[index];
    parameter_access_t access = parameter_access(writer->kernel, statement);
    uint32_t cost = access.kind == ACCESS_LOAD ? preload_cost(entry, statement) : NONE;
    if (cost > budget) continue;
    budget -= cost;
    is_preloaded[index] = true;
    write_preload(writer, statement, access.record_offset);
  }
  return is_preloaded;
}

static bool uses_shared_memory(const parsed_kernel_t *kernel) {
  FOR_EACH (reached, kernel->reached) {
    if (!reached->function) continue;
    FOR_EACH (term, reached->function->terms)
      if (span_starts_with(term->token.text, ".shared")) return true;
  }
  return false;
}

/* After the wait, each load from the record is a trip to the L2 cache on the critical path. So a record that cannot all
 * be preloaded, as a struct seldom can, goes to shared memory meanwhile. That is left alone if the kernel uses any,
 * since it may count on where its own begins. A generic address of a parameter may go to an instruction that cannot
 * take one in shared memory. */
static bool gains_from_shared_record(const parsed_kernel_t *kernel) {
  const function_t *entry = kernel_entry(kernel);
  if (!kernel->can_wait || kernel->facts.record_size > MOST_SHARED_RECORD_BYTES || uses_shared_memory(kernel))
    return false;
  uint64_t registers = 0;
  FOR_EACH (statement, entry->statements) {
    access_kind_t kind = parameter_access(kernel, statement).kind;
    if (kind == ACCESS_GENERIC) return false;
    if (kind == ACCESS_LOAD) registers += preload_cost(entry, statement);
    if (kind == ACCESS_INDEXED) registers += NONE;
  }
  return registers > PRELOADED_REGISTERS;
}

/* The block's threads copy 16 bytes each, in turn. The copies are asynchronous, so they do not delay the release. */
static void write_record_copy(writer_t *writer) {
  const ptx_facts_t *facts = &writer->kernel->facts;
  write_format(writer, " .shared .align %u .b8 " RESERVED "copy[%u];\n", facts->record_alignment, facts->record_size);
  write_text(writer, " .reg .b32 %" RESERVED "at, %" RESERVED "threads, %" RESERVED "factor, %" RESERVED "to;\n"
                     " .reg .b64 %" RESERVED "from;\n"
                     " .reg .pred %" RESERVED "is_copied;\n"
                     " mov.u32 %" RESERVED "at, %tid.z;\n"
                     " mov.u32 %" RESERVED "threads, %ntid.z;\n");
  for (const char *axis = "yx"; *axis; axis++) {
    write_format(writer, " mov.u32 %%" RESERVED "factor, %%ntid.%c;\n", *axis);
    write_format(writer, " mov.u32 %%" RESERVED "scratch, %%tid.%c;\n", *axis);
    write_text(writer, " mad.lo.u32 %" RESERVED "at, %" RESERVED "at, %" RESERVED "factor, %" RESERVED "scratch;\n"
                       " mul.lo.u32 %" RESERVED "threads, %" RESERVED "threads, %" RESERVED "factor;\n");
  }
  write_text(writer, " mul.lo.u32 %" RESERVED "at, %" RESERVED "at, 16;\n"
                     "$" RESERVED "copying: .pragma \"nounroll\";\n");
  write_format(writer, " setp.ge.u32 %%" RESERVED "is_copied, %%" RESERVED "at, %u;\n", facts->record_size);
  write_text(writer, " @%" RESERVED "is_copied bra $" RESERVED "copied;\n"
                     " mov.u32 %" RESERVED "to, " RESERVED "copy;\n"
                     " add.u32 %" RESERVED "to, %" RESERVED "to, %" RESERVED "at;\n"
                     " mad.wide.u32 %" RESERVED "from, %" RESERVED "at, 1, %" RESERVED "record;\n"
                     " cp.async.ca.shared.global [%" RESERVED "to], [%" RESERVED "from], 16;\n"
                     " mad.lo.u32 %" RESERVED "at, %" RESERVED "threads, 16, %" RESERVED "at;\n"
                     " bra $" RESERVED "copying;\n"
                     "$" RESERVED "copied:\n"
                     " mov.u64 %" RESERVED "record, " RESERVED "copy;\n");
}

/* ptxas drops those that are not used. */
static void write_parameter_addresses(writer_t *writer) {
  const ptx_facts_t *facts = &writer->kernel->facts;
  for (uint32_t index = 0; index < facts->parameter_count; index++) {
    write_format(writer, " .reg .b64 %%" RESERVED "parameter%u;\n", index);
    write_format(writer, " add.u64 %%" RESERVED "parameter%u, %%" RESERVED "record, %u;\n", index,
                 facts->parameters[index].record_offset);
  }
}

/* Lets a block with a high `blockIdx.x` return before the wait if it lies outside its record's grid. Only such blocks
 * do this load. It is relaxed so that ptxas cannot merge it with LOAD_GRID, which would hold up every block's release.
 */
static void write_leave_early(writer_t *writer) {
  write_text(writer, " mov.u32 %" RESERVED "scratch, %ctaid.x;\n");
  write_format(writer, " setp.ge.u32 %%" RESERVED "is_outside, %%" RESERVED "scratch, %d;\n",
               FIRST_BLOCK_TO_LEAVE_EARLY);
  write_text(writer, " @%" RESERVED "is_outside ld.relaxed.cta.global.u32 %" RESERVED "step, [%" RESERVED "record];\n"
                     " setp.ge.and.u32 %" RESERVED "is_outside, %" RESERVED "scratch, %" RESERVED "step, %" RESERVED
                     "is_outside;\n"
                     " @%" RESERVED "is_outside ret.uni;\n");
}

static void write_indirect(writer_t *writer, bool reads_record_late) {
  const function_t *entry = kernel_entry(writer->kernel);
  begin_entry(writer, INDIRECT_SUFFIX);
  write_text(writer,
             ".param .u64 " RESERVED "records, .param .u32 " RESERVED "stride, .param .u32 " RESERVED "depth, ");
  begin_body(writer);
  if (reads_record_late) write_wait(writer);
  write_text(writer, FIND_RECORD);
  if (!reads_record_late && writer->kernel->can_wait) write_leave_early(writer);
  write_text(writer, LOAD_GRID);
  writer->record_is_shared = !reads_record_late && gains_from_shared_record(writer->kernel);
  if (writer->record_is_shared) write_record_copy(writer);
  const bool *is_preloaded = write_preloads(writer);
  if (!reads_record_late) write_wait(writer);
  if (writer->record_is_shared) write_text(writer, " cp.async.wait_all;\n bar.sync 0;\n");
  write_text(writer, RETURN_IF_OUTSIDE);
  write_parameter_addresses(writer);
  for (uint32_t index = 0; index < entry->statements.count; index++) {
    if (is_preloaded[index]) write_preloaded_copies(writer, &entry->statements.items[index]);
    else write_statement(writer, entry, &entry->statements.items[index], ROLE_INDIRECT);
  }
  write_text(writer, "}\n");
}

/* The module --------------------------------------------------------------------------------------------------- */

static void write_callee(writer_t *writer, const function_t *function, bool with_body) {
  write_terms(writer, function, 0, function->directive_terms.first + function->directive_terms.count);
  write_text(writer, with_body ? "\n{\n" : ";");
  if (!with_body) return;
  FOR_EACH (statement, function->statements) write_statement(writer, function, statement, ROLE_CALLEE);
  write_text(writer, "}\n");
}

span_t rewrite_kernel(const parsed_kernel_t *kernel, const ptx_request_t *request, arena_t *arena) {
  writer_t writer = {.kernel = kernel, .arena = arena};
  if (kernel->can_wait) write_heading(&writer, FIRST_VERSION_TO_WAIT, FIRST_ARCH_TO_WAIT, sizeof(uint32_t));
  else write_heading(&writer, 0, 0, 0);
  write_reached_items(&writer, write_callee);
  if (request->early) write_early(&writer);
  if (request->indirect) write_indirect(&writer, request->reads_record_late);
  return (span_t){writer.text.items, writer.text.count};
}
