#include "ptx/kernel.h"

#include "ptx/access.h"
#include "ptx/indirect.h"
#include "ptx/limits.h"
#include "ptx/verdict.h"

enum {
  BYTES_PER_TOKEN = 4, /* about, in what nvcc writes */
  OLDEST_ARCH = 50,
  FIRST_ARCH_WITHOUT_LOCKSTEP = 70,
  PARAMETER_BASE_ALIGNMENT = 16, /* of the first parameter, in the constant bank */
};

typedef struct {
  parsed_kernel_t *kernel;
  arena_t *arena;
  uint32_t token_budget;
  ptx_verdict_t verdict;        /* against all variants */
  ptx_verdict_t replay_verdict; /* against the early and the indirect variant */
  ptx_verdict_t checked_verdict;
  ptx_verdict_t wait_verdict; /* against a variant that has griddepcontrol */
  bool has_atomic, has_barrier, polls;
  bool calls_unknown_code;
} analysis_t;

static void reach(analysis_t *analysis, uint32_t item) {
  parsed_kernel_t *kernel = analysis->kernel;
  if (kernel->reached_index[item] != NONE) return;
  kernel->reached_index[item] = ARRAY_PUSH(analysis->arena, kernel->reached, (reached_t){.item = item});
}

static void check_name_is_free(analysis_t *analysis, span_t name) {
  if (span_contains(name, RESERVED)) verdict_note(&analysis->verdict, PTX_UNKNOWN, name);
}

static void note_variable(analysis_t *analysis, span_t name) {
  ptx_facts_t *facts = &analysis->kernel->facts;
  if (facts->uses_variable != PTX_YES) copy_printable(facts->variable, sizeof facts->variable, name);
  facts->uses_variable = PTX_YES;
  verdict_note(&analysis->verdict, PTX_VARIABLE, name);
}

/* Instructions ------------------------------------------------------------------------------------------------- */

static void check_item_use(analysis_t *analysis, uint32_t index, bool is_callee) {
  const item_t *item = &analysis->kernel->module->items.items[index];
  bool is_code = item->kind == ITEM_KERNEL || item->kind == ITEM_FUNCTION;
  if (is_code && !is_callee) verdict_note(&analysis->verdict, PTX_FUNCTION_ADDRESS, item->name);
  reach(analysis, index);
}

static void check_name(analysis_t *analysis, const term_t *term, bool is_callee) {
  if (term->token.kind != TOKEN_NAME) return;
  if (term->meaning == MEANS_NOTHING) verdict_note(&analysis->verdict, PTX_UNKNOWN, term->token.text);
  if (term->meaning == MEANS_ITEM) check_item_use(analysis, term->index, is_callee);
  if (term->meaning != MEANS_SPECIAL) return;
  if (term->index == SPECIAL_CLUSTER) verdict_note(&analysis->replay_verdict, PTX_CLUSTERS, term->token.text);
  if (term->index == SPECIAL_COOPERATIVE) {
    analysis->kernel->reads_grid_workspace = true;
    verdict_note(&analysis->replay_verdict, PTX_GRID_SYNC, term->token.text);
  }
}

/* A call is `call (results), callee, (arguments)`, and either list may be absent. Returns the callee's term. */
static uint32_t check_call(analysis_t *analysis, const function_t *function, const statement_t *statement) {
  range_t callee = operand_at(function, statement, term_is(function, statement->operands, "(") ? 1 : 0);
  if (callee.count != 1 || term_at(function, callee.first)->meaning != MEANS_ITEM) {
    analysis->calls_unknown_code = true;
    verdict_note(&analysis->verdict, PTX_FUNCTION_ADDRESS, span_of("an indirect call"));
  }
  return callee.first;
}

/* Before sm_70 a warp ran in lockstep, and code that is compiled for those GPUs keeps that behaviour on later ones. A
 * variant that waits is compiled for sm_90, and loses it. So may a checked variant, whose checks branch. Relying on it
 * takes one of these instructions. */
static bool may_rely_on_lockstep(const function_t *function, const statement_t *statement) {
  if (statement->opcode == OPCODE_WARP) return !has_modifier(function, statement, ".sync");
  return statement->opcode == OPCODE_ACTIVEMASK || has_modifier(function, statement, ".volatile");
}

static void check_modifiers(analysis_t *analysis, const function_t *function, const statement_t *statement) {
  for (uint32_t index = statement->name + 1; index < statement->operands; index++) {
    span_t modifier = term_at(function, index)->token.text;
    if (modifier.size >= strlen(".cluster") && span_contains(modifier, "cluster"))
      verdict_note(&analysis->replay_verdict, PTX_CLUSTERS, modifier);
    if (!span_is(modifier, ".nc")) continue;
    analysis->kernel->facts.has_noncoherent_loads = true;
    if (statement->opcode != OPCODE_LD) verdict_note(&analysis->verdict, PTX_UNKNOWN, modifier);
  }
}

static void check_instruction(analysis_t *analysis, const function_t *function, const statement_t *statement) {
  ptx_facts_t *facts = &analysis->kernel->facts;
  span_t name = term_at(function, statement->name)->token.text;
  switch (statement->opcode) {
  case OPCODE_UNKNOWN: verdict_note(&analysis->verdict, PTX_UNKNOWN, name); break;
  case OPCODE_CLUSTER: verdict_note(&analysis->replay_verdict, PTX_CLUSTERS, name); break;
  case OPCODE_ATOMIC: analysis->has_atomic = true; break;
  case OPCODE_BARRIER: analysis->has_barrier = true; break;
  case OPCODE_LD:
    analysis->polls |= has_modifier(function, statement, ".acquire") || has_modifier(function, statement, ".volatile");
    break;
  case OPCODE_LDU: facts->has_noncoherent_loads = true; break;
  case OPCODE_TEXTURE:
    facts->has_noncoherent_loads = true;
    verdict_note(&analysis->wait_verdict, PTX_TEXTURE, name);
    break;
  case OPCODE_GRIDDEPCONTROL:
    if (has_modifier(function, statement, ".wait")) {
      facts->waits = true;
    } else {
      facts->releases = true;
      verdict_note(&analysis->replay_verdict, PTX_OWN_RELEASE, span_of(""));
    }
    break;
  default: break;
  }
  check_modifiers(analysis, function, statement);
  if (analysis->kernel->module->arch < FIRST_ARCH_WITHOUT_LOCKSTEP && may_rely_on_lockstep(function, statement)) {
    verdict_note(&analysis->wait_verdict, PTX_OLD_WARPS, analysis->kernel->module->target);
    verdict_note(&analysis->checked_verdict, PTX_OLD_WARPS, analysis->kernel->module->target);
  }
  if (statement->name != statement->first) check_name(analysis, term_at(function, statement->name - 1), false);
}

/* Functions and variables -------------------------------------------------------------------------------------- */

static void check_directives(analysis_t *analysis, const function_t *function) {
  static const char *const KEPT[] = {".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm",
                                     ".maxnreg", ".pragma",  ".noreturn"};
  FOR_RANGE (index, function->directive_terms) {
    const token_t *token = &term_at(function, index)->token;
    if (token->kind == TOKEN_NAME) verdict_note(&analysis->verdict, PTX_UNKNOWN, token->text);
    if (token->kind != TOKEN_KEYWORD || SPAN_IS_AMONG(token->text, KEPT)) continue;
    if (span_contains(token->text, "cluster")) verdict_note(&analysis->replay_verdict, PTX_CLUSTERS, token->text);
    else verdict_note(&analysis->verdict, PTX_UNKNOWN, token->text);
  }
}

static void check_function(analysis_t *analysis, const function_t *function) {
  check_directives(analysis, function);
  FOR_EACH (local, function->locals) {
    check_name_is_free(analysis, local->name);
    if (local->space == SPACE_MODULE && !is_compilers_constant(local->name, local->size))
      note_variable(analysis, local->name);
  }
  FOR_EACH (statement, function->statements) {
    if (statement->kind == STATEMENT_INSTRUCTION) check_instruction(analysis, function, statement);
    uint32_t callee = statement->opcode == OPCODE_CALL ? check_call(analysis, function, statement) : NONE;
    for (uint32_t index = statement->operands; index < statement->end; index++)
      check_name(analysis, term_at(function, index), index == callee);
  }
}

static void hash_token(analysis_t *analysis, const token_t *token) {
  analysis->kernel->fingerprint = span_hash(analysis->kernel->fingerprint, token->text);
}

static void hash_reference(analysis_t *analysis, meaning_t meaning, uint32_t index) {
  parsed_kernel_t *kernel = analysis->kernel;
  uint64_t number = meaning == MEANS_ITEM ? kernel->reached_index[index] : index;
  kernel->fingerprint = hash_mix(kernel->fingerprint, number << 8 | meaning);
}

/* A name counts by what it refers to. The members of a series share one local, so their text counts too. */
static void hash_function(analysis_t *analysis, const function_t *function) {
  for (uint32_t index = 0; index < function->terms.count; index++) {
    const term_t *term = term_at(function, index);
    bool is_reference = term->meaning == MEANS_LOCAL || term->meaning == MEANS_ITEM;
    if (is_reference) hash_reference(analysis, term->meaning, term->index);
    if (!is_reference || (term->meaning == MEANS_LOCAL && term_local(function, index)->is_series))
      hash_token(analysis, &term->token);
  }
}

/* Follows the names in a variable's initial value, which may be the addresses of other variables or of functions. */
static void check_variable_text(analysis_t *analysis, const item_t *variable) {
  const module_t *module = analysis->kernel->module;
  lexer_t lexer = lexer_start(variable->text.at, analysis->arena->trap);
  /* The budget pays for bytes here, since a statement is read again for each variable that it declares. */
  size_t cost = variable->text.size / BYTES_PER_TOKEN;
  if (cost > analysis->token_budget) give_up(lexer.trap, PTX_TOO_LARGE, "the kernel's constants are too large");
  analysis->token_budget -= (uint32_t)cost;
  while (lexer.next.text.at < variable->text.at + variable->text.size) {
    token_t token = lexer_take(&lexer);
    uint32_t item = token.kind == TOKEN_NAME ? module_find(module, token.text) : NONE;
    if (item == NONE) {
      hash_token(analysis, &token);
    } else {
      check_item_use(analysis, item, false);
      hash_reference(analysis, MEANS_ITEM, item);
    }
  }
}

static void check_external_function(analysis_t *analysis, span_t name) {
  analysis->kernel->fingerprint = span_hash(analysis->kernel->fingerprint, name);
  if (is_system_call(name)) {
    analysis->kernel->facts.calls_system = true;
    analysis->kernel->facts.uses_heap |= uses_device_heap(name);
    return;
  }
  analysis->calls_unknown_code = true;
  verdict_note(&analysis->verdict, launches_from_device(name) ? PTX_DYNAMIC_PARALLELISM : PTX_EXTERNAL_FUNCTION, name);
}

/* Of the items that share a name, gives the one that says most. Only functions may be declared twice. */
static const item_t *find_definition(analysis_t *analysis, uint32_t first) {
  const item_t *items = analysis->kernel->module->items.items;
  const item_t *definition = &items[first];
  for (uint32_t index = items[first].next; index != NONE; index = items[index].next) {
    const item_t *item = &items[index];
    if (item->kind == ITEM_OTHER || definition->kind == ITEM_OTHER) return item->kind == ITEM_OTHER ? item : definition;
    bool is_code = item->kind == ITEM_KERNEL || item->kind == ITEM_FUNCTION;
    if (item->kind != definition->kind || (item->has_body && definition->has_body) ||
        (!is_code && !item->is_external && !definition->is_external))
      give_up(analysis->arena->trap, PTX_MALFORMED, "the PTX defines a name twice: %.*s", SPAN_ARGUMENTS(item->name));
    if (item->has_body || (!is_code && !item->is_external)) definition = item;
  }
  return definition;
}

static void check_reached(analysis_t *analysis, uint32_t position) {
  parsed_kernel_t *kernel = analysis->kernel;
  const item_t *item = find_definition(analysis, kernel->reached.items[position].item);
  check_name_is_free(analysis, item->name);
  if (item->has_body) {
    function_t *function = ARENA_NEW(analysis->arena, function_t, 1);
    kernel->reached.items[position].function = function;
    function_parse(function, kernel->module, item, &analysis->token_budget, analysis->arena);
    check_function(analysis, function);
    hash_function(analysis, function);
  } else if (item->kind == ITEM_KERNEL || item->kind == ITEM_FUNCTION) {
    check_external_function(analysis, item->name);
  } else if (item->kind == ITEM_OTHER) {
    analysis->calls_unknown_code = true;
    verdict_note(&analysis->verdict, PTX_UNKNOWN, item->name);
  } else if (item->kind == ITEM_VARIABLE && (item->is_external || !is_compilers_constant(item->name, item->size))) {
    note_variable(analysis, item->name);
  } else {
    check_variable_text(analysis, item);
  }
}

/* The kernel as a whole ---------------------------------------------------------------------------------------- */

static void lay_out_parameters(analysis_t *analysis) {
  parsed_kernel_t *kernel = analysis->kernel;
  ptx_facts_t *facts = &kernel->facts;
  const function_t *entry = kernel_entry(kernel);
  trap_t *trap = analysis->arena->trap;
  facts->parameters = ARENA_NEW(analysis->arena, ptx_parameter_t, entry->parameter_count);
  facts->parameter_count = entry->parameter_count;
  facts->record_alignment = sizeof(ptx_record_head_t);
  size_t plain_end = 0, record_end = sizeof(ptx_record_head_t);
  for (uint32_t index = 0; index < entry->parameter_count; index++) {
    const local_t *local = &entry->locals.items[index];
    if (local->space != SPACE_PARAMETER || local->is_series || !local->size)
      give_up(trap, PTX_MALFORMED, "the PTX has a bad parameter: %.*s", SPAN_ARGUMENTS(local->name));
    size_t offset = align_up(plain_end, local->alignment), record_offset = align_up(record_end, local->alignment);
    if (local->size > MAX_PARAMETER_BYTES || MAX(offset + local->size, local->alignment) > MAX_PARAMETER_BYTES)
      give_up(trap, PTX_TOO_LARGE, "the parameters have over %d bytes", MAX_PARAMETER_BYTES);
    facts->parameters[index] =
        (ptx_parameter_t){(uint32_t)local->size, local->alignment, (uint32_t)offset, (uint32_t)record_offset};
    facts->record_alignment = MAX(facts->record_alignment, local->alignment);
    plain_end = offset + local->size;
    record_end = record_offset + local->size;
  }
  facts->record_size = (uint32_t)align_up(record_end, facts->record_alignment);
  /* ptxas aligns a parameter's address, and not its offset, so a great alignment may take more padding. */
  kernel->parameter_bytes = (uint32_t)plain_end + facts->record_alignment - PARAMETER_BASE_ALIGNMENT;
}

static void check_module(analysis_t *analysis) {
  const module_t *module = analysis->kernel->module;
  if (module->is_debug) verdict_note(&analysis->verdict, PTX_DEBUG, span_of(""));
  if (module->unknown_option.size) verdict_note(&analysis->verdict, PTX_UNKNOWN, module->unknown_option);
  if (module->arch < OLDEST_ARCH) verdict_note(&analysis->verdict, PTX_UNKNOWN, module->target);
}

static bool has_room_for(const parsed_kernel_t *kernel, size_t added_parameter_bytes) {
  return align_up(kernel->parameter_bytes, added_parameter_bytes) + added_parameter_bytes <= MAX_PARAMETER_BYTES;
}

static void conclude(analysis_t *analysis) {
  parsed_kernel_t *kernel = analysis->kernel;
  ptx_facts_t *facts = &kernel->facts;
  facts->has_ptx = true;
  /* this_grid() reads the workspace's address, and that stays in code that is not optimized, or that calls is_valid().
   * Only sync() goes on to meet the other blocks there, with a barrier, an atomic and a load that polls. */
  if (analysis->kernel->reads_grid_workspace && analysis->has_barrier && analysis->has_atomic && analysis->polls)
    facts->syncs_grid = PTX_YES;
  if (analysis->calls_unknown_code) {
    facts->uses_variable = MAX(facts->uses_variable, PTX_MAYBE);
    facts->syncs_grid = MAX(facts->syncs_grid, PTX_MAYBE);
  }

  facts->checked = analysis->verdict;
  verdict_merge(&facts->checked, &analysis->checked_verdict);
  if (!has_room_for(kernel, sizeof(uint64_t))) verdict_note(&facts->checked, PTX_PARAMETERS_FULL, span_of(""));
  accesses_analyze(kernel, &facts->checked);

  verdict_merge(&analysis->verdict, &analysis->replay_verdict);
  if (kernel->can_wait) verdict_merge(&analysis->verdict, &analysis->wait_verdict);
  facts->early = analysis->verdict;
  facts->indirect = analysis->verdict;
  if (!kernel->can_wait) verdict_note(&facts->early, PTX_OLD_GPU, span_of(""));
  if (!has_room_for(kernel, sizeof(uint32_t))) verdict_note(&facts->early, PTX_PARAMETERS_FULL, span_of(""));
  if (facts->indirect.reason == PTX_ACCEPTED) indirect_check(kernel, &facts->indirect);
}

void kernel_analyze(parsed_kernel_t *kernel, const module_t *module, uint32_t item, span_t options,
                    unsigned device_arch, arena_t *arena) {
  *kernel = (parsed_kernel_t){.module = module, .can_wait = device_arch >= FIRST_ARCH_TO_WAIT};
  analysis_t analysis = {.kernel = kernel, .arena = arena, .token_budget = MAX_KERNEL_TOKENS};
  kernel->options = ptxas_options_read(options, &analysis.verdict);
  kernel->fingerprint = hash_mix(kernel->options.forbids_fma, kernel->options.max_registers);
  kernel->reached_index = arena_indices(arena, module->items.count);
  check_module(&analysis);

  reach(&analysis, module_find(module, module->items.items[item].name));
  for (uint32_t position = 0; position < kernel->reached.count; position++) check_reached(&analysis, position);
  if (!kernel_entry(kernel)) give_up(arena->trap, PTX_MALFORMED, "the PTX gives the kernel's name to something else");
  lay_out_parameters(&analysis);
  conclude(&analysis);
}
