#include "inspect/text.h"

#include <errno.h>
#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

/* The length of a character that starts with this byte, or 0 if none does. */
static size_t encoded_length(unsigned char first) {
  if (first < 0x80) return 1;
  if (first < 0xc0) return 0;
  if (first < 0xe0) return 2;
  if (first < 0xf0) return 3;
  return first < 0xf8 ? 4 : 0;
}

/* Reads one character, and returns its length in bytes, or 0 if it is not valid UTF-8. */
static size_t decode(const unsigned char *text, uint32_t *code) {
  static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000}; /* A lower code has a shorter encoding. */
  size_t length = encoded_length(*text);
  *code = length > 1 ? *text & (0x7fU >> length) : *text;
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    *code = *code << 6 | (text[i] & 0x3fU);
  }
  bool forbidden = *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000) || *code == 0xfffe || *code == 0xffff;
  return *code < LEAST[length] || forbidden ? 0 : length;
}

/* `escape` writes a character itself and returns true, or leaves it to be copied. */
static void put_text(FILE *out, const char *text, bool (*escape)(FILE *, uint32_t code)) {
  while (*text) {
    uint32_t code;
    size_t length = decode((const unsigned char *)text, &code);
    if (!length) fputs(REPLACEMENT, out);
    else if (!escape(out, code)) (void)fwrite(text, 1, length, out);
    text += length ? length : 1;
  }
}

static bool is_control(uint32_t code) { return code < ' ' || (code >= 0x7f && code < 0xa0); }

static bool escape_json(FILE *out, uint32_t code) {
  if (code == '"' || code == '\\') fprintf(out, "\\%c", (char)code);
  else if (is_control(code)) fprintf(out, "\\u%04x", code);
  else return false;
  return true;
}

static bool escape_plain(FILE *out, uint32_t code) {
  if (code == '\n') fputs("\\n", out);
  else if (is_control(code)) fprintf(out, "\\x%02x", code);
  else return false;
  return true;
}

/* Graphviz reads entities even in a quoted string. A control character shows as it does in plain text. */
static bool escape_dot(FILE *out, uint32_t code) {
  if (code == '"' || code == '\\' || is_control(code)) fputc('\\', out);
  if (code != '&') return escape_plain(out, code);
  fputs("&amp;", out);
  return true;
}

void text_put_json(FILE *out, const char *text) { put_text(out, text, escape_json); }
void text_put_dot(FILE *out, const char *text) { put_text(out, text, escape_dot); }
void text_put_plain(FILE *out, const char *text) { put_text(out, text, escape_plain); }

kedge_status text_finish(FILE *out, const char *what, kedge_error *error) {
  if (fflush(out)) return error_set(error, KEDGE_ERROR_IO, "cannot write %s: %s", what, strerror(errno));
  return ferror(out) ? error_set(error, KEDGE_ERROR_IO, "cannot write %s: the file refused it", what)
                     : error_clear(error);
}
