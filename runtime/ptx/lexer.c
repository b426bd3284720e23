#include "ptx/lexer.h"

#include "ptx/limits.h"
#include "ptx/verdict.h"

/* These do not use <ctype.h>, whose answers depend on the locale. */
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }
static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static bool starts_comment(const char *at) { return at[0] == '/' && (at[1] == '/' || at[1] == '*'); }

static const char *skip_comment(const char *at, trap_t *trap) {
  if (at[1] == '/') return strchrnul(at, '\n');
  for (at += 2; *at; at++)
    if (at[0] == '*' && at[1] == '/') return at + 2;
  give_up(trap, PTX_MALFORMED, "a comment in the PTX has no end");
}

/* As in ptxas, a backslash escapes nothing. */
static const char *skip_string(const char *at, trap_t *trap) {
  at += 1 + strcspn(at + 1, "\"\n");
  if (*at != '"') give_up(trap, PTX_MALFORMED, "a string in the PTX has no end");
  return at + 1;
}

static const char *skip_name_characters(const char *at) {
  while (is_name_character(*at)) at++;
  return at;
}

/* A keyword can have several parts, as .L2::128B has. */
static const char *skip_keyword(const char *at) {
  at = skip_name_characters(at + 1);
  while (at[0] == ':' && at[1] == ':' && is_name_character(at[2])) at = skip_name_characters(at + 2);
  return at;
}

/* The sign of an exponent becomes a token of its own. That does no harm, since tokens are written out as they came. */
static const char *skip_number(const char *at) {
  while (is_name_character(*at) || *at == '.') at++;
  return at;
}

static token_t scan(const char *from, trap_t *trap) {
  const char *at = from;
  while (is_space(*at) || starts_comment(at)) at = is_space(*at) ? at + 1 : skip_comment(at, trap);

  token_t token = {.follows_space = at != from};
  const char *end = at;
  if (!*at) {
    token.kind = TOKEN_END;
  } else if (is_digit(*at)) {
    token.kind = TOKEN_NUMBER;
    end = skip_number(at);
  } else if (is_name_character(*at) || (*at == '%' && is_name_character(at[1]))) {
    token.kind = TOKEN_NAME;
    end = skip_name_characters(at + 1);
  } else if (*at == '.' && is_name_character(at[1])) {
    token.kind = TOKEN_KEYWORD;
    end = skip_keyword(at);
  } else if (*at == '"') {
    token.kind = TOKEN_STRING;
    end = skip_string(at, trap);
  } else if (strchr(",;[]{}()+-<>@!:=|*/&^~?%", *at)) {
    token.kind = TOKEN_SYMBOL;
    end = at + 1;
  } else {
    give_up(trap, PTX_MALFORMED, "the PTX has the stray byte 0x%02x", (unsigned char)*at);
  }
  token.text = (span_t){at, (size_t)(end - at)};
  return token;
}

lexer_t lexer_start(const char *text, trap_t *trap) { return (lexer_t){scan(text, trap), trap}; }

token_t lexer_take(lexer_t *lexer) {
  token_t token = lexer->next;
  if (token.kind == TOKEN_END) lexer_reject(lexer);
  lexer->next = scan(token.text.at + token.text.size, lexer->trap);
  return token;
}

bool lexer_accept(lexer_t *lexer, const char *text) {
  if (!token_is(&lexer->next, text)) return false;
  lexer_take(lexer);
  return true;
}

void lexer_reject(const lexer_t *lexer) {
  if (lexer->next.kind == TOKEN_END) give_up(lexer->trap, PTX_MALFORMED, "the PTX is cut short");
  give_up(lexer->trap, PTX_MALFORMED, "the PTX has an unexpected %.*s", SPAN_ARGUMENTS(lexer->next.text));
}

void lexer_expect(lexer_t *lexer, const char *text) {
  if (!lexer_accept(lexer, text)) lexer_reject(lexer);
}

token_t lexer_expect_kind(lexer_t *lexer, token_kind_t kind) {
  if (lexer->next.kind != kind) lexer_reject(lexer);
  return lexer_take(lexer);
}

uint32_t lexer_expect_number(lexer_t *lexer) {
  uint64_t value = 0;
  if (!token_to_integer(&lexer->next, &value) || value > UINT32_MAX) lexer_reject(lexer);
  lexer_take(lexer);
  return (uint32_t)value;
}

void lexer_skip_block(lexer_t *lexer) {
  if (!token_is(&lexer->next, "{")) lexer_reject(lexer);
  const char *at = lexer->next.text.at + 1;
  for (int depth = 1; depth > 0;) {
    at += strcspn(at, "{}/\"");
    if (!*at) give_up(lexer->trap, PTX_MALFORMED, "the PTX is cut short");
    if (*at == '{') depth++;
    if (*at == '}') depth--;
    if (depth > MAX_NESTING) give_up(lexer->trap, PTX_TOO_LARGE, "braces nest over %d deep", MAX_NESTING);
    if (*at == '"') at = skip_string(at, lexer->trap);
    else if (starts_comment(at)) at = skip_comment(at, lexer->trap);
    else at++;
  }
  lexer->next = scan(at, lexer->trap);
}

static unsigned digit_value(char c) {
  if (is_digit(c)) return (unsigned)(c - '0');
  return is_letter(c) ? (unsigned)((c | ' ') - 'a' + 10) : UINT32_MAX;
}

bool token_to_integer(const token_t *token, uint64_t *value) {
  if (token->kind != TOKEN_NUMBER) return false;
  span_t digits = token->text;
  if (digits.at[digits.size - 1] == 'U') digits.size--;
  unsigned base = digits.at[0] == '0' ? 8 : 10;
  if (base == 8 && digits.size > 2 && strchr("xXbB", digits.at[1])) {
    base = (digits.at[1] | ' ') == 'x' ? 16 : 2;
    digits = span_after(digits, 2);
  }
  *value = 0;
  for (size_t i = 0; i < digits.size; i++) {
    unsigned digit = digit_value(digits.at[i]);
    if (digit >= base || __builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit, value))
      return false;
  }
  return true;
}
