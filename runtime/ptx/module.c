#include "ptx/module.h"

#include "ptx/lexer.h"
#include "ptx/limits.h"
#include "ptx/verdict.h"
#include "ptx/vocabulary.h"

typedef struct {
  module_t *module;
  arena_t *arena;
  lexer_t lexer;
} reader_t;

uint32_t module_find(const module_t *module, span_t name) {
  uint64_t hash = span_hash(0, name);
  for (uint32_t probe = 0, index; (index = hash_table_next(&module->names, hash, &probe)) != NONE;)
    if (span_equals(module->items.items[index].name, name)) return index;
  return NONE;
}

uint32_t module_find_kernel(const module_t *module, span_t name) {
  uint32_t index = module_find(module, name);
  for (; index != NONE; index = module->items.items[index].next)
    if (module->items.items[index].kind == ITEM_KERNEL && module->items.items[index].has_body) break;
  return index;
}

static void add_item(reader_t *reader, item_t item) {
  module_t *module = reader->module;
  if (module->items.count == MAX_MODULE_ITEMS)
    give_up(reader->lexer.trap, PTX_TOO_LARGE, "a module has over %d functions and variables", MAX_MODULE_ITEMS);
  uint32_t first = module_find(module, item.name);
  item.next = first == NONE ? NONE : module->items.items[first].next;
  uint32_t index = ARRAY_PUSH(reader->arena, module->items, item);
  if (first == NONE) hash_table_add(&module->names, reader->arena, span_hash(0, item.name), index);
  else module->items.items[first].next = index;
}

static void read_version(reader_t *reader) {
  lexer_t *lexer = &reader->lexer;
  lexer_expect(lexer, ".version");
  span_t text = lexer->next.text;
  uint32_t major = 0, minor = 0;
  if (text.size < 3 || text.size > 4 || text.at[text.size - 2] != '.' ||
      !span_to_number((span_t){text.at, text.size - 2}, &major) ||
      !span_to_number(span_after(text, text.size - 1), &minor))
    lexer_reject(lexer);
  lexer_take(lexer);
  reader->module->version = major * 10 + minor;
}

static void read_target(reader_t *reader) {
  lexer_t *lexer = &reader->lexer;
  module_t *module = reader->module;
  lexer_expect(lexer, ".target");
  module->target = lexer->next.text;
  if (!span_starts_with(module->target, "sm_")) lexer_reject(lexer);
  span_t digits = span_after(module->target, strlen("sm_"));
  if (digits.size && strchr("af", digits.at[digits.size - 1])) digits.size--;
  if (!span_to_number(digits, &module->arch)) lexer_reject(lexer);
  lexer_take(lexer);

  while (lexer_accept(lexer, ",")) {
    token_t option = lexer_expect_kind(lexer, TOKEN_NAME);
    if (token_is(&option, "debug")) module->is_debug = true;
    else if (!token_is(&option, "texmode_unified")) module->unknown_option = option.text;
  }
}

/* Skips a list in parentheses, if one is next. */
static void skip_parentheses(lexer_t *lexer) {
  if (!lexer_accept(lexer, "(")) return;
  for (int depth = 1; depth > 0;) {
    token_t token = lexer_take(lexer);
    depth += token_is(&token, "(") - token_is(&token, ")");
    if (depth > MAX_NESTING) give_up(lexer->trap, PTX_TOO_LARGE, "parentheses nest over %d deep", MAX_NESTING);
  }
}

/* Takes the rest of a statement, and returns its text from `start`. */
static span_t finish_statement(lexer_t *lexer, const char *start) {
  while (!token_is(&lexer->next, ";")) lexer_take(lexer);
  return (span_t){start, (size_t)(lexer_take(lexer).text.at + 1 - start)};
}

static void read_function(reader_t *reader, item_t item) {
  lexer_t *lexer = &reader->lexer;
  if (lexer_accept(lexer, ".attribute")) skip_parentheses(lexer);
  if (item.kind == ITEM_FUNCTION) skip_parentheses(lexer); /* its results */
  item.name = lexer_expect_kind(lexer, TOKEN_NAME).text;
  while (!token_is(&lexer->next, "{") && !token_is(&lexer->next, ";")) {
    token_t token = lexer_take(lexer);
    if (token_is(&token, ".pragma")) finish_statement(lexer, token.text.at);
  }
  item.has_body = token_is(&lexer->next, "{");
  if (item.has_body) lexer_skip_block(lexer);
  else item.text = finish_statement(lexer, item.text.at);
  add_item(reader, item);
}

/* Takes the keywords before a variable's name, and returns the size of one element. */
static uint64_t read_element_type(lexer_t *lexer) {
  uint64_t size = 0, lanes = 1;
  while (lexer->next.kind == TOKEN_KEYWORD) {
    token_t keyword = lexer_take(lexer);
    if (token_is(&keyword, ".align")) lexer_expect_number(lexer);
    else if (token_is(&keyword, ".attribute")) skip_parentheses(lexer);
    else if (token_is(&keyword, ".v2") || token_is(&keyword, ".v4")) lanes = (uint64_t)(keyword.text.at[2] - '0');
    else size = type_bytes(keyword.text);
  }
  return size * lanes;
}

static uint64_t read_dimensions(lexer_t *lexer, uint64_t size) {
  while (lexer_accept(lexer, "[")) {
    uint64_t count = 0;
    if (token_to_integer(&lexer->next, &count)) lexer_take(lexer);
    lexer_expect(lexer, "]");
    if (__builtin_mul_overflow(size, count, &size)) size = 0;
  }
  return size;
}

static void skip_initializer(lexer_t *lexer) {
  while (!token_is(&lexer->next, ",") && !token_is(&lexer->next, ";")) {
    if (token_is(&lexer->next, "{")) lexer_skip_block(lexer);
    else lexer_take(lexer);
  }
}

/* A statement may declare several variables. Each becomes an item with the text of the whole statement. */
static void read_variables(reader_t *reader, item_t item) {
  lexer_t *lexer = &reader->lexer;
  uint64_t element_size = read_element_type(lexer);
  uint32_t first = reader->module->items.count;
  do {
    item.name = lexer_expect_kind(lexer, TOKEN_NAME).text;
    item.size = read_dimensions(lexer, element_size);
    if (lexer_accept(lexer, "=")) skip_initializer(lexer);
    add_item(reader, item);
  } while (lexer_accept(lexer, ","));
  if (!token_is(&lexer->next, ";")) lexer_reject(lexer);
  span_t text = finish_statement(lexer, item.text.at);
  for (uint32_t i = first; i < reader->module->items.count; i++) reader->module->items.items[i].text = text;
}

static void read_item(reader_t *reader) {
  static const char *const LINKAGES[] = {".visible", ".extern", ".weak", ".common"};
  lexer_t *lexer = &reader->lexer;
  item_t item = {.text.at = lexer->next.text.at, .is_external = token_is(&lexer->next, ".extern")};
  if (SPAN_IS_AMONG(lexer->next.text, LINKAGES)) lexer_take(lexer);
  item.is_global = token_is(&lexer->next, ".global");

  if (lexer_accept(lexer, ".entry")) item.kind = ITEM_KERNEL;
  else if (lexer_accept(lexer, ".func")) item.kind = ITEM_FUNCTION;
  else if (lexer_accept(lexer, ".global") || lexer_accept(lexer, ".const")) item.kind = ITEM_VARIABLE;
  else if (lexer_accept(lexer, ".shared")) item.kind = ITEM_SHARED;
  else if (lexer_accept(lexer, ".local") || lexer_accept(lexer, ".alias")) item.kind = ITEM_OTHER;
  else lexer_reject(lexer);

  if (item.kind == ITEM_KERNEL || item.kind == ITEM_FUNCTION) read_function(reader, item);
  else read_variables(reader, item);
}

static void read_file_directive(reader_t *reader) {
  lexer_t *lexer = &reader->lexer;
  if (reader->module->files.count == MAX_MODULE_ITEMS)
    give_up(lexer->trap, PTX_TOO_LARGE, "a module has too many source files");
  uint32_t number = lexer_expect_number(lexer);
  span_t quoted = lexer_expect_kind(lexer, TOKEN_STRING).text;
  ARRAY_PUSH(reader->arena, reader->module->files, (source_file_t){number, {quoted.at + 1, quoted.size - 2}});
  while (lexer_accept(lexer, ",")) lexer_expect_kind(lexer, TOKEN_NUMBER);
}

/* A .section serves debuggers and profilers, and a variant does without it. */
static void skip_section(lexer_t *lexer) {
  while (lexer->next.kind == TOKEN_KEYWORD || lexer->next.kind == TOKEN_NAME) lexer_take(lexer);
  lexer_skip_block(lexer);
}

void module_read(module_t *module, const char *text, arena_t *arena) {
  *module = (module_t){0};
  reader_t reader = {module, arena, lexer_start(text, arena->trap)};
  lexer_t *lexer = &reader.lexer;
  read_version(&reader);
  read_target(&reader);
  lexer_expect(lexer, ".address_size");
  lexer_expect(lexer, "64");
  while (lexer->next.kind != TOKEN_END) {
    if (lexer_accept(lexer, ".file")) {
      read_file_directive(&reader);
    } else if (lexer_accept(lexer, ".section")) {
      skip_section(lexer);
    } else if (token_is(&lexer->next, ".pragma")) {
      if (module->pragmas.count == MAX_MODULE_ITEMS)
        give_up(lexer->trap, PTX_TOO_LARGE, "a module has too many pragmas");
      ARRAY_PUSH(arena, module->pragmas, finish_statement(lexer, lexer->next.text.at));
    } else {
      read_item(&reader);
    }
  }
}
