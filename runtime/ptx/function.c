#include "ptx/function.h"

#include "ptx/limits.h"
#include "ptx/verdict.h"

/* Scopes are numbered as they open. The outermost, 0, has the parameters. */
typedef struct {
  uint32_t parent;
  bool has_locals;
} scope_t;

typedef struct {
  function_t *function;
  const module_t *module;
  arena_t *arena;
  lexer_t lexer;
  uint32_t *token_budget;
  ARRAY(scope_t) scopes;
  uint32_t scope;
  source_line_t source;
  uint32_t own_file;  /* that of the function's first .loc, or NONE */
  hash_table_t names; /* of locals, by scope and name */
} parser_t;

/* Terms -------------------------------------------------------------------------------------------------------- */

static bool next_is(const parser_t *parser, const char *text) { return token_is(&parser->lexer.next, text); }
static uint32_t next_term(const parser_t *parser) { return parser->function->terms.count; }

/* Makes the next token a term, and returns its text. */
static span_t take(parser_t *parser) {
  if (*parser->token_budget == 0)
    give_up(parser->lexer.trap, PTX_TOO_LARGE, "the kernel has over %d tokens", MAX_KERNEL_TOKENS);
  --*parser->token_budget;
  token_t token = lexer_take(&parser->lexer);
  ARRAY_PUSH(parser->arena, parser->function->terms, (term_t){.token = token});
  return token.text;
}

static bool accept(parser_t *parser, const char *text) {
  if (!next_is(parser, text)) return false;
  take(parser);
  return true;
}

static void expect(parser_t *parser, const char *text) {
  if (!accept(parser, text)) lexer_reject(&parser->lexer);
}

static span_t expect_name(parser_t *parser) {
  if (parser->lexer.next.kind != TOKEN_NAME) lexer_reject(&parser->lexer);
  return take(parser);
}

static uint32_t expect_number(parser_t *parser) {
  uint64_t value = 0;
  if (!token_to_integer(&parser->lexer.next, &value) || value > UINT32_MAX) lexer_reject(&parser->lexer);
  take(parser);
  return (uint32_t)value;
}

/* Takes tokens up to and with a semicolon, and checks that their brackets match. */
static void take_to_semicolon(parser_t *parser) {
  char closers[MAX_NESTING];
  int depth = 0;
  for (;;) {
    const token_t *next = &parser->lexer.next;
    char symbol = next->kind == TOKEN_SYMBOL ? next->text.at[0] : 0;
    if (symbol == '(' || symbol == '[' || symbol == '{') {
      if (depth == MAX_NESTING) give_up(parser->lexer.trap, PTX_TOO_LARGE, "brackets nest over %d deep", MAX_NESTING);
      closers[depth++] = symbol == '(' ? ')' : symbol == '[' ? ']' : '}';
    } else if (symbol == ')' || symbol == ']' || symbol == '}') {
      if (depth == 0 || closers[--depth] != symbol) lexer_reject(&parser->lexer);
    } else if (symbol == ';' && depth > 0) {
      lexer_reject(&parser->lexer);
    }
    take(parser);
    if (symbol == ';') return;
  }
}

/* Locals ------------------------------------------------------------------------------------------------------- */

static uint64_t local_hash(uint32_t scope, span_t name, bool is_series) {
  return span_hash((uint64_t)scope * 2 + is_series, name);
}

static uint32_t find_local(const parser_t *parser, uint32_t scope, span_t name, bool is_series) {
  uint64_t hash = local_hash(scope, name, is_series);
  for (uint32_t probe = 0, index; (index = hash_table_next(&parser->names, hash, &probe)) != NONE;) {
    const local_t *local = &parser->function->locals.items[index];
    if (local->scope == scope && local->is_series == is_series && span_equals(local->name, name)) return index;
  }
  return NONE;
}

static void declare(parser_t *parser, local_t local) {
  local.scope = parser->scope;
  if (find_local(parser, local.scope, local.name, local.is_series) != NONE)
    give_up(parser->lexer.trap, PTX_MALFORMED, "the PTX declares a name twice: %.*s", SPAN_ARGUMENTS(local.name));
  /* ptxas confuses a call's argument with a parameter of the same name, so its meaning is in doubt. */
  if (local.space == SPACE_PARAMETER && find_local(parser, 0, local.name, false) != NONE)
    give_up(parser->lexer.trap, PTX_UNKNOWN, "a second parameter named %.*s", SPAN_ARGUMENTS(local.name));
  uint32_t index = ARRAY_PUSH(parser->arena, parser->function->locals, local);
  hash_table_add(&parser->names, parser->arena, local_hash(local.scope, local.name, local.is_series), index);
  parser->scopes.items[local.scope].has_locals = true;
  parser->function->terms.items[local.term].meaning = MEANS_LOCAL;
  parser->function->terms.items[local.term].index = index;
}

static bool space_named(span_t keyword, space_t *space) {
  if (span_is(keyword, ".reg")) *space = SPACE_REGISTER;
  else if (span_is(keyword, ".param")) *space = SPACE_PARAMETER;
  else if (span_is(keyword, ".local") || span_is(keyword, ".shared")) *space = SPACE_PRIVATE;
  else if (span_is(keyword, ".global") || span_is(keyword, ".const")) *space = SPACE_MODULE;
  else return false;
  return true;
}

/* Takes the keywords before a local's name. In `.param .u64 .ptr .global .align 16`, the words after .ptr describe what
 * the parameter points to, and so its own alignment is 8. */
static local_t parse_type(parser_t *parser) {
  local_t local = {.is_scalar = true, .type = span_of("")};
  uint32_t lanes = 1;
  bool describes_pointee = false;
  if (!space_named(parser->lexer.next.text, &local.space)) lexer_reject(&parser->lexer);
  take(parser);
  while (parser->lexer.next.kind == TOKEN_KEYWORD) {
    span_t keyword = take(parser);
    space_t pointee_space;
    if (span_is(keyword, ".align")) {
      uint32_t alignment = expect_number(parser);
      if (!alignment || alignment & (alignment - 1)) give_up(parser->lexer.trap, PTX_MALFORMED, "an alignment is bad");
      if (!describes_pointee) local.alignment = alignment;
    } else if (span_is(keyword, ".ptr")) {
      describes_pointee = true;
    } else if (span_is(keyword, ".v2") || span_is(keyword, ".v4")) {
      lanes = (uint32_t)(keyword.at[2] - '0');
      local.is_scalar = false;
    } else if (!local.type.size && (type_bytes(keyword) || span_is(keyword, ".pred"))) {
      local.type = keyword;
    } else if (!describes_pointee || !space_named(keyword, &pointee_space)) {
      give_up(parser->lexer.trap, PTX_UNKNOWN, "%.*s", SPAN_ARGUMENTS(keyword));
    }
  }
  if (!local.type.size) lexer_reject(&parser->lexer);
  local.size = type_bytes(local.type) * lanes;
  local.alignment = MAX(local.alignment, (uint32_t)local.size);
  return local;
}

/* Takes a name, with the count of its series or the dimensions of its array. */
static void parse_declarator(parser_t *parser, local_t local) {
  local.term = next_term(parser);
  local.name = expect_name(parser);
  if (accept(parser, "<")) {
    local.is_series = true;
    local.series_count = expect_number(parser);
    expect(parser, ">");
  }
  while (accept(parser, "[")) {
    uint64_t count = next_is(parser, "]") ? 0 : expect_number(parser);
    if (__builtin_mul_overflow(local.size, count, &local.size)) local.size = 0;
    local.is_scalar = false;
    expect(parser, "]");
  }
  declare(parser, local);
}

/* Takes a list of parameters or results, if one is next, and returns the terms between its parentheses. */
static range_t parse_parameters(parser_t *parser) {
  if (!accept(parser, "(")) return (range_t){0};
  range_t terms = {.first = next_term(parser)};
  if (!next_is(parser, ")")) {
    do parse_declarator(parser, parse_type(parser));
    while (accept(parser, ","));
  }
  terms.count = next_term(parser) - terms.first;
  expect(parser, ")");
  return terms;
}

/* Statements --------------------------------------------------------------------------------------------------- */

static void parse_declaration(parser_t *parser, statement_t *statement) {
  local_t local = parse_type(parser);
  do parse_declarator(parser, local);
  while (accept(parser, ","));
  if (accept(parser, "=")) {
    statement->operands = next_term(parser);
    take_to_semicolon(parser);
  } else {
    expect(parser, ";");
  }
}

static source_line_t parse_source_line(lexer_t *lexer) {
  source_line_t source;
  source.file = lexer_expect_number(lexer);
  source.line = lexer_expect_number(lexer);
  lexer_expect_number(lexer);
  return source;
}

/* A .loc has no semicolon: `.loc 1 20 5`, perhaps followed by `, function_name LABEL+4, inlined_at 1 9 3`. Code that
 * was inlined from another file, as atomicAdd is, takes the line of the function's own file that led to it. nvcc names
 * the outer calls first, so if this .loc does not have that line, an earlier one had. */
static void parse_location(parser_t *parser) {
  lexer_t *lexer = &parser->lexer;
  source_line_t source = parse_source_line(lexer);
  if (parser->own_file == NONE) parser->own_file = source.file;
  if (!lexer_accept(lexer, ",")) {
    parser->source = source;
    return;
  }
  lexer_expect(lexer, "function_name");
  lexer_take(lexer);
  if (lexer_accept(lexer, "+")) lexer_expect_number(lexer);
  lexer_expect(lexer, ",");
  lexer_expect(lexer, "inlined_at");
  source_line_t caller = parse_source_line(lexer);
  if (source.file == parser->own_file) parser->source = source;
  else if (caller.file == parser->own_file) parser->source = caller;
}

static void parse_directive(parser_t *parser, statement_t *statement) {
  span_t keyword = take(parser);
  if (span_is(keyword, ".branchtargets") || span_is(keyword, ".calltargets")) statement->operands = next_term(parser);
  else if (!span_is(keyword, ".pragma") && !span_is(keyword, ".callprototype"))
    give_up(parser->lexer.trap, PTX_UNKNOWN, "%.*s", SPAN_ARGUMENTS(keyword));
  take_to_semicolon(parser);
}

static void parse_label_or_instruction(parser_t *parser, statement_t *statement) {
  bool is_guarded = accept(parser, "@");
  if (is_guarded) {
    accept(parser, "!");
    expect_name(parser);
  }
  statement->name = next_term(parser);
  span_t name = expect_name(parser);
  if (!is_guarded && accept(parser, ":")) {
    declare(parser, (local_t){.name = name, .type = span_of(""), .space = SPACE_LABEL, .term = statement->name});
    return;
  }
  statement->kind = STATEMENT_INSTRUCTION;
  statement->opcode = opcode_named(name);
  while (parser->lexer.next.kind == TOKEN_KEYWORD) take(parser);
  statement->operands = next_term(parser);
  take_to_semicolon(parser);
}

static void open_scope(parser_t *parser) {
  parser->scope = ARRAY_PUSH(parser->arena, parser->scopes, (scope_t){.parent = parser->scope});
}

/* The module's outline has already checked that the braces match, and do not nest too deeply. */
static void parse_body(parser_t *parser) {
  expect(parser, "{");
  open_scope(parser);
  uint32_t body_scope = parser->scope;
  while (parser->scope != body_scope || !next_is(parser, "}")) {
    if (lexer_accept(&parser->lexer, ".loc")) {
      parse_location(parser);
      continue;
    }
    statement_t statement = {.kind = STATEMENT_OTHER,
                             .first = next_term(parser),
                             .operands = NONE,
                             .scope = parser->scope,
                             .source = parser->source};
    space_t space;
    if (parser->lexer.next.kind == TOKEN_KEYWORD) {
      if (space_named(parser->lexer.next.text, &space)) parse_declaration(parser, &statement);
      else parse_directive(parser, &statement);
    } else if (accept(parser, "{")) {
      open_scope(parser);
    } else if (accept(parser, "}")) {
      parser->scope = parser->scopes.items[parser->scope].parent;
    } else if (!accept(parser, ";")) {
      parse_label_or_instruction(parser, &statement);
    }
    statement.end = next_term(parser);
    statement.operands = MIN(statement.operands, statement.end);
    ARRAY_PUSH(parser->arena, parser->function->statements, statement);
  }
}

static void parse_header(parser_t *parser, const item_t *item) {
  function_t *function = parser->function;
  while (parser->lexer.next.kind == TOKEN_KEYWORD) {
    if (next_is(parser, ".attribute")) give_up(parser->lexer.trap, PTX_UNKNOWN, ".attribute");
    take(parser);
  }
  if (item->kind == ITEM_FUNCTION) parse_parameters(parser);
  uint32_t name_term = next_term(parser);
  function->name = expect_name(parser);
  function->terms.items[name_term].meaning = MEANS_ITEM;
  function->terms.items[name_term].index = module_find(parser->module, function->name);
  function->parameter_terms = parse_parameters(parser);
  function->parameter_count = function->locals.count;
  function->directive_terms.first = next_term(parser);
  while (!next_is(parser, "{")) take(parser);
  function->directive_terms.count = next_term(parser) - function->directive_terms.first;
}

/* Binding names ------------------------------------------------------------------------------------------------ */

/* A label can be used before it is declared. For any other local, an earlier use means one of an outer scope. */
static uint32_t find_visible(const parser_t *parser, uint32_t scope, span_t name, uint32_t term) {
  const local_t *locals = parser->function->locals.items;
  uint32_t index = find_local(parser, scope, name, false);
  if (index != NONE && (locals[index].term < term || locals[index].space == SPACE_LABEL)) return index;

  span_t stem = name;
  while (stem.size && stem.at[stem.size - 1] >= '0' && stem.at[stem.size - 1] <= '9') stem.size--;
  uint32_t number = 0;
  if (!span_to_number(span_after(name, stem.size), &number)) return NONE;
  index = find_local(parser, scope, stem, true);
  return index != NONE && locals[index].term < term && number < locals[index].series_count ? index : NONE;
}

static void bind(const parser_t *parser, uint32_t scope, uint32_t index) {
  term_t *term = &parser->function->terms.items[index];
  if (term->token.kind != TOKEN_NAME) return;
  for (; scope != NONE; scope = parser->scopes.items[scope].parent) {
    if (!parser->scopes.items[scope].has_locals) continue;
    term->index = find_visible(parser, scope, term->token.text, index);
    if (term->index == NONE) continue;
    term->meaning = MEANS_LOCAL;
    return;
  }
  term->index = module_find(parser->module, term->token.text);
  if (term->index != NONE) {
    term->meaning = MEANS_ITEM;
    return;
  }
  term->index = special_named(term->token.text);
  term->meaning = term->index == SPECIAL_UNKNOWN ? MEANS_NOTHING : MEANS_SPECIAL;
}

void function_parse(function_t *function, const module_t *module, const item_t *item, uint32_t *token_budget,
                    arena_t *arena) {
  *function = (function_t){0};
  parser_t parser = {.function = function,
                     .module = module,
                     .arena = arena,
                     .lexer = lexer_start(item->text.at, arena->trap),
                     .token_budget = token_budget,
                     .scope = NONE,
                     .own_file = NONE};
  open_scope(&parser);
  parse_header(&parser, item);
  parse_body(&parser);
  FOR_EACH (statement, function->statements) {
    bool is_guarded = statement->kind == STATEMENT_INSTRUCTION && statement->name != statement->first;
    if (is_guarded) bind(&parser, statement->scope, statement->name - 1);
    for (uint32_t index = statement->operands; index < statement->end; index++) bind(&parser, statement->scope, index);
  }
}

/* Instructions ------------------------------------------------------------------------------------------------- */

uint32_t find_modifier(const function_t *function, const statement_t *statement, const char *modifier) {
  size_t length = strlen(modifier);
  for (uint32_t index = statement->name + 1; index < statement->operands; index++) {
    span_t text = term_at(function, index)->token.text;
    if (span_starts_with(text, modifier) && (text.size == length || text.at[length] == ':')) return index;
  }
  return NONE;
}

span_t statement_head(const function_t *function, const statement_t *statement) {
  uint32_t first = statement->kind == STATEMENT_INSTRUCTION ? statement->name : statement->first;
  span_t start = term_at(function, first)->token.text, end = term_at(function, statement->operands - 1)->token.text;
  return (span_t){start.at, (size_t)(end.at + end.size - start.at)};
}

range_t operand_at(const function_t *function, const statement_t *statement, uint32_t position) {
  uint32_t first = statement->operands;
  int depth = 0;
  for (uint32_t index = first; index < statement->end; index++) {
    const token_t *token = &term_at(function, index)->token;
    if (token->kind != TOKEN_SYMBOL) continue;
    char symbol = token->text.at[0];
    if (strchr("([{", symbol)) depth++;
    if (strchr(")]}", symbol)) depth--;
    if (depth > 0 || (symbol != ',' && symbol != ';')) continue;
    if (position == 0) return (range_t){first, index - first};
    position--;
    first = index + 1;
  }
  return (range_t){statement->end - 1, 0};
}
