/* Parses one kernel or device function into statements, and binds each name in them to what it means. */
#ifndef KEDGE_PTX_FUNCTION_H
#define KEDGE_PTX_FUNCTION_H

#include "ptx/lexer.h"
#include "ptx/module.h"
#include "ptx/vocabulary.h"

typedef enum {
  MEANS_NOTHING, /* it is no name, or is an opcode, or is not declared anywhere */
  MEANS_LOCAL,   /* `index` is among the function's locals */
  MEANS_ITEM,    /* `index` is among the module's items */
  MEANS_SPECIAL, /* `index` is a special_t */
} meaning_t;

/* A token, and what it refers to. */
typedef struct {
  token_t token;
  meaning_t meaning;
  uint32_t index;
} term_t;

typedef enum {
  SPACE_REGISTER,
  SPACE_PARAMETER,
  SPACE_PRIVATE, /* .local and .shared, which do not outlive a block */
  SPACE_MODULE,  /* .global and .const */
  SPACE_LABEL,
} space_t;

/* A name that the function declares: a parameter, a register, a variable or a label. */
typedef struct {
  span_t name;
  span_t type; /* such as .b32 */
  space_t space;
  bool is_scalar; /* neither a vector nor an array */
  bool is_series; /* as in %r<5>, which declares %r0 to %r4 */
  uint32_t series_count;
  uint64_t size; /* 0 if it is not known */
  uint32_t alignment;
  uint32_t scope;
  uint32_t term; /* where its name is */
} local_t;

typedef enum {
  STATEMENT_INSTRUCTION,
  STATEMENT_OTHER, /* a brace, a label, a declaration or a directive */
} statement_kind_t;

typedef struct {
  uint32_t file, line; /* The line is 0 if it is not known. */
} source_line_t;

/* In `@%p ld.global.u32 %r, [%a];` the fields index the terms `@`, `ld`, `%r` and the one after the semicolon. The
 * modifiers lie between `name` and `operands`. In another kind of statement, only names from `operands` on are uses. */
typedef struct {
  statement_kind_t kind;
  opcode_t opcode;
  uint32_t first, name, operands, end;
  uint32_t scope;
  source_line_t source;
} statement_t;

typedef struct {
  span_t name;
  ARRAY(term_t) terms;
  ARRAY(local_t) locals; /* A kernel's parameters come first. */
  uint32_t parameter_count;
  range_t parameter_terms;       /* between the parentheses */
  range_t directive_terms;       /* such as `.maxntid 128`, before the body */
  ARRAY(statement_t) statements; /* between the outermost braces, less any .loc */
} function_t;

/* Parses an item that has a body. Each token uses up one from the budget. */
void function_parse(function_t *, const module_t *, const item_t *, uint32_t *token_budget, arena_t *);

static inline const term_t *term_at(const function_t *function, uint32_t index) {
  return &function->terms.items[index];
}

static inline bool term_is(const function_t *function, uint32_t index, const char *text) {
  return token_is(&term_at(function, index)->token, text);
}

/* The local that a term refers to, or NULL. */
static inline const local_t *term_local(const function_t *function, uint32_t index) {
  const term_t *term = term_at(function, index);
  return term->meaning == MEANS_LOCAL ? &function->locals.items[term->index] : NULL;
}

/* The term of a modifier, or NONE. The modifier ".param" also finds .param::entry. */
uint32_t find_modifier(const function_t *, const statement_t *, const char *modifier);

static inline bool has_modifier(const function_t *function, const statement_t *statement, const char *modifier) {
  return find_modifier(function, statement, modifier) != NONE;
}

/* The text of a statement up to its operands, for a message. */
span_t statement_head(const function_t *, const statement_t *);

/* The terms of an instruction's operand, counting from 0. The range is empty if there is no such operand. */
range_t operand_at(const function_t *, const statement_t *, uint32_t position);

#endif
