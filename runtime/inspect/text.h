/* Users' text in what kedge writes. Whatever a name contains, it stays text. A byte that is not UTF-8 becomes
 * U+FFFD. */
#ifndef KEDGE_INSPECT_TEXT_H
#define KEDGE_INSPECT_TEXT_H

#include "base/error.h"

/* The first two write what goes between the quotes of a string. */
void text_put_json(FILE *, const char *);
void text_put_dot(FILE *, const char *);
void text_put_plain(FILE *, const char *); /* on one line, with no control character */

/* Flushes the file. If that or any earlier write failed, returns KEDGE_ERROR_IO with a message that names `what`. */
kedge_status text_finish(FILE *, const char *what, kedge_error *);

#endif
