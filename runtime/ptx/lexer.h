/* Splits PTX into tokens. The line `ld.global.u32 %r1, [%rd2+4];` gives the name `ld`, the keywords `.global` and
 * `.u32`, the name `%r1`, the symbols `,` and `[`, and so on. */
#ifndef KEDGE_PTX_LEXER_H
#define KEDGE_PTX_LEXER_H

#include "ptx/span.h"

typedef enum { TOKEN_END, TOKEN_NAME, TOKEN_KEYWORD, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL } token_kind_t;

typedef struct {
  span_t text;
  token_kind_t kind;
  bool follows_space;
} token_t;

/* Holds one token of lookahead. The text must end in a NUL. */
typedef struct {
  token_t next;
  trap_t *trap;
} lexer_t;

static inline bool token_is(const token_t *token, const char *text) { return span_is(token->text, text); }

lexer_t lexer_start(const char *text, trap_t *);
token_t lexer_take(lexer_t *);
/* Takes the next token if it has this text. */
bool lexer_accept(lexer_t *, const char *text);

/* Each takes the next token, and gives up if it is something else. */
void lexer_expect(lexer_t *, const char *text);
token_t lexer_expect_kind(lexer_t *, token_kind_t);
uint32_t lexer_expect_number(lexer_t *);
_Noreturn void lexer_reject(const lexer_t *);

/* With `{` next, moves past the matching `}`. This is several times as fast as taking the tokens between them. */
void lexer_skip_block(lexer_t *);

/* Reads an integer in any of PTX's bases. Returns false if the token is no integer, or needs over 64 bits. */
bool token_to_integer(const token_t *, uint64_t *value);

#endif
