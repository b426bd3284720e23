#include "inspect/control_words.h"

#include "inspect/text.h"
#include "inspect/words.h"

#include <inttypes.h>

/* Arithmetic on sizes can nest without limit. Below this many operators, it is shown as an ellipsis. */
enum { MOST_OPERATORS_DEEP = 3 };

label_t body_label(const declaration_t *declared, const control_decl_t *control, bool is_else) {
  label_t label = node_label(declared_whole(declared), control->node);
  return is_else ? words_label("the else of %s", label.text) : label;
}

void scope_put_place(FILE *out, const reported_scope_t *scope) {
  if (!scope->control) return;
  fputs(" in ", out);
  text_put_plain(out, reported_body_label(scope).text);
}

/* NOLINTNEXTLINE(misc-no-recursion): MOST_OPERATORS_DEEP deep */
static void put_size(FILE *out, const declaration_t *whole, uint32_t index, int depth) {
  static const char OPERATORS[][20] = {
      [KEDGE_SIZE_PLUS] = " + ",      [KEDGE_SIZE_MINUS] = " - ",  [KEDGE_SIZE_TIMES] = " * ",
      [KEDGE_SIZE_DIVIDE_UP] = " / ", [KEDGE_SIZE_MODULO] = " % ", [KEDGE_SIZE_MIN] = ", "};
  const size_decl_t *size = &whole->sizes.items[index];
  if (size->kind == SIZE_CONSTANT) {
    fprintf(out, "%zu", size->most);
  } else if (size->kind == SIZE_ITERATION) {
    fputs("the iteration of ", out);
    text_put_dot(out, node_label(whole, whole->controls.items[size->loop].node).text);
  } else if (size->kind == SIZE_ELEMENT && !whole->names.items[size->name]) {
    fputs("a size from an element", out); /* The index is that of the loop's own copy, which the user never saw. */
  } else if (size->kind == SIZE_ELEMENT || size->kind == SIZE_PARAM) {
    text_put_dot(out, size_label(whole, index).text);
  } else if (depth == MOST_OPERATORS_DEEP) {
    fputs("...", out);
  } else {
    if (size->kind == KEDGE_SIZE_MIN) fputs("min", out);
    if (size->kind == KEDGE_SIZE_DIVIDE_UP) fputs("ceil", out);
    fputc('(', out);
    put_size(out, whole, size->left, depth + 1);
    fputs(OPERATORS[size->kind], out);
    put_size(out, whole, size->right, depth + 1);
    fputc(')', out);
  }
}

static void put_element(FILE *out, const declaration_t *whole, const use_decl_t *element) {
  if (element->window) fputs("a window of ", out);
  text_put_dot(out, buffer_label(whole, element->buffer).text);
  const buffer_decl_t *buffer = &whole->buffers.items[element->buffer];
  if (element->window || rect_size(buffer_area(buffer)) == 1) return;
  if (buffer->rows > 1) fprintf(out, " [%zu]", element->area.y0);
  fprintf(out, " [%zu]", element->area.x0);
}

static void put_number(FILE *out, const declaration_t *whole, const condition_t *condition, kedge_type type) {
  if (condition->than.size && condition->than.kind == ARGUMENT_PARAM) {
    fputs("a param", out);
    return;
  }
  wide_element_t number = condition_number(whole, condition, type, NULL);
  if (element_type(type)->is_float) fprintf(out, "%g", number.real);
  else if (element_type(type)->is_signed) fprintf(out, "%" PRId64, number.signed_integer);
  else fprintf(out, "%" PRIu64, number.unsigned_integer);
}

static void put_condition(FILE *out, const declaration_t *whole, const condition_t *condition) {
  static const char COMPARISONS[][8] = {
      [KEDGE_UNEQUAL] = " != ", [KEDGE_EQUAL] = " == ", [KEDGE_LESS] = " < ", [KEDGE_GREATER] = " > "};
  kedge_type type = KEDGE_U64;
  if (condition->size == NONE) {
    const use_decl_t *element = &whole->uses.items[condition->late.reads.first + condition->late.reads.count - 1];
    type = whole->buffers.items[element->buffer].type;
    put_element(out, whole, element);
  } else {
    put_size(out, whole, condition->size, 0);
  }
  fputs(COMPARISONS[condition->comparison], out);
  put_number(out, whole, condition, type);
}

void control_put_terms_in_dot(FILE *out, const declaration_t *whole, const control_decl_t *control) {
  if (control_is_loop(control)) {
    const size_decl_t *count = &whole->sizes.items[control->count];
    fputs(control->condition.is_given ? "\\nat most " : "\\n", out);
    put_size(out, whole, control->count, 0);
    fprintf(out, " iteration%s", count->kind == SIZE_CONSTANT ? plural(count->most) : "s");
  }
  if (control->condition.is_given) {
    fputs(control_is_loop(control) ? "\\nwhile " : "\\nif ", out);
    put_condition(out, whole, &control->condition);
  }
  if (control->at_least_once) fputs("\\nat least once", out);
  if (control->must_converge) fputs("\\nmust converge", out);
}
