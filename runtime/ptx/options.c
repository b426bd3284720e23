#include "ptx/options.h"

#include "ptx/verdict.h"

static bool is_separator(char c) { return c == ' ' || c == '\t' || c == '=' || c == 0; }

/* An option and its value may be parted by a space or by an equals sign. Returns an empty span at the end. */
static span_t take_word(span_t *rest) {
  while (rest->size && is_separator(rest->at[0])) *rest = span_after(*rest, 1);
  span_t word = {rest->at, 0};
  while (word.size < rest->size && !is_separator(rest->at[word.size])) word.size++;
  *rest = span_after(*rest, word.size);
  return word;
}

/* These change only the messages of ptxas or the line numbers that it keeps, or they name its default. */
static bool is_harmless(span_t name) {
  static const char *const NAMES[] = {
      "v",  "verbose", "w", "disable-warnings", "Werror", "warning-as-error", "lineinfo", "generate-line-info",
      "O3", "m64"};
  return SPAN_IS_AMONG(name, NAMES) || span_starts_with(name, "warn-") || span_starts_with(name, "suppress-");
}

/* Takes the option's value too, if it has one. */
static ptx_reason_t apply(ptxas_options_t *options, span_t name, span_t *rest) {
  enum { FEWEST_REGISTERS = 16, MOST_REGISTERS = 255 };
  if (is_harmless(name)) return PTX_ACCEPTED;
  if (span_is(name, "g") || span_is(name, "device-debug")) return PTX_DEBUG;
  if (span_is(name, "c") || span_is(name, "compile-only")) return PTX_RELOCATABLE;
  if (span_is(name, "O") || span_is(name, "opt-level"))
    return span_is(take_word(rest), "3") ? PTX_ACCEPTED : PTX_OPTIONS;
  if (span_is(name, "fmad")) {
    span_t value = take_word(rest);
    options->forbids_fma = span_is(value, "false");
    return options->forbids_fma || span_is(value, "true") ? PTX_ACCEPTED : PTX_OPTIONS;
  }
  uint32_t number = 0;
  if (span_is(name, "maxrregcount") && span_to_number(take_word(rest), &number)) {
    options->max_registers = number ? MIN(MAX(number, FEWEST_REGISTERS), MOST_REGISTERS) : 0;
    return PTX_ACCEPTED;
  }
  if (span_is(name, "split-compile") && span_to_number(take_word(rest), &number)) return PTX_ACCEPTED;
  return PTX_OPTIONS;
}

ptxas_options_t ptxas_options_read(span_t text, ptx_verdict_t *verdict) {
  ptxas_options_t options = {0};
  for (span_t word = take_word(&text); word.size; word = take_word(&text)) {
    size_t dashes = span_starts_with(word, "--") ? 2 : span_starts_with(word, "-");
    verdict_note(verdict, dashes ? apply(&options, span_after(word, dashes), &text) : PTX_OPTIONS, word);
  }
  return options;
}
