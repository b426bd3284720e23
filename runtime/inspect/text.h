/* Users' text in what kedge writes. Whatever a name holds, it stays text: a byte that is not UTF-8 becomes U+FFFD. */
#ifndef KEDGE_INSPECT_TEXT_H
#define KEDGE_INSPECT_TEXT_H

#include "base/error.h"

/* The first two write what goes between the quotes of a string. */
void text_put_json(FILE *, const char *);
void text_put_dot(FILE *, const char *);
void text_put_plain(FILE *, const char *); /* on one line, with no control character */

/* Flushes. KEDGE_ERROR_IO, with "cannot write " and `what`, if that or any earlier write failed. */
kedge_status text_finish(FILE *, const char *what, kedge_error *);

#endif
