/* Whatever the checks of nodes.c and arguments.c depend on is in the signature, or is checked again here. */
#include "graph/arg.h"
#include "graph/graph.h"

/* The launch ------------------------------------------------------------------------------------------------------- */

static bool is_no_size(kedge_size size) { return memcmp(&size, &(kedge_size){0}, sizeof size) == 0; }

/* The contents of an image may change at the same address. */
static bool is_plain_launch(const kedge_kernel_desc *desc) {
  return desc && desc->struct_size == sizeof *desc && desc->kernel &&
         desc->kernel->struct_size == sizeof *desc->kernel && !desc->kernel->image && !desc->after.count &&
         !desc->cooperative && !(desc->cluster.x | desc->cluster.y | desc->cluster.z) && is_no_size(desc->run_grid.x) &&
         is_no_size(desc->run_grid.y) && is_no_size(desc->run_grid.z) && is_no_size(desc->run_shared_bytes) &&
         desc->args.count <= MOST_SUMMARY_ARGUMENTS && (desc->args.items || !desc->args.count);
}

static uint64_t pair(uint32_t high, uint32_t low) { return (uint64_t)high << 32 | low; }

/* Counts of blocks that round up to the same power of two get the same number. */
static uint32_t magnitude_of(unsigned blocks) {
  return blocks <= 1 ? blocks : 33 - (uint32_t)__builtin_clz(blocks - 1);
}

static void summarize_launch(const kedge_kernel_desc *desc, kernel_summary_t *summary) {
  const kedge_dim grid = {desc->grid.x, MAX(desc->grid.y, 1), MAX(desc->grid.z, 1)};
  const char *name = desc->name ? desc->name : desc->kernel->name;
  uint64_t *words = summary->signature;
  summary->name = name ? name : "";
  summary->grid = grid;
  words[0] = (uintptr_t)desc->kernel->generated;
  words[1] = (uintptr_t)desc->kernel->handle;
  words[2] = pair(desc->block.x, desc->block.y);
  words[3] = pair(desc->block.z, (uint32_t)desc->place);
  words[4] = pair(magnitude_of(grid.x), magnitude_of(grid.y) << 8 | magnitude_of(grid.z));
  words[5] = desc->shared_bytes;
  memcpy(&words[6], &desc->cost_us, sizeof desc->cost_us);
  words[7] = pair(desc->allow_races, (uint32_t)desc->args.count);
  summary->word_count = SIGNATURE_HEAD_WORDS;
  summary->view_count = 0;
  summary->value_count = 0;
}

/* Arguments -------------------------------------------------------------------------------------------------------- */

static void add_word(kernel_summary_t *summary, uint64_t word) { summary->signature[summary->word_count++] = word; }

static bool summarize_value(const arg_t *arg, kernel_summary_t *summary) {
  const void *bytes = arg->flags & IS_INLINE ? arg->inline_bytes : arg->bytes;
  if (!bytes) return false;
  add_word(summary, arg->size);
  if (arg->value_kind == KEDGE_KIND_POINTER)
    return arg->size == sizeof(void *) && !memcmp(bytes, &(void *){NULL}, arg->size);
  summary->values[summary->value_count].bytes = bytes;
  summary->values[summary->value_count].size = arg->size;
  summary->value_count++;
  return true;
}

static bool views_equal(const kedge_view *a, const kedge_view *b) { return memcmp(a, b, sizeof *a) == 0; }

/* Whether the kernel is passed just this view, or if `as_pitch` its pitch or its stride. */
static bool passes(kedge_args args, const kedge_view *view, bool as_pitch) {
  for (size_t i = 0; i < args.count; i++) {
    const arg_t *arg = (const arg_t *)&args.items[i];
    bool is_pitch = arg->kind == ARGUMENT_PITCH || arg->kind == ARGUMENT_STRIDE;
    if ((as_pitch ? is_pitch : arg->kind == ARGUMENT_VIEW) && views_equal(&arg->view, view)) return true;
  }
  return false;
}

static bool summarize_view(const kedge_graph *graph, kedge_args args, const arg_t *arg, kernel_summary_t *summary) {
  const kedge_view *view = &arg->view;
  const uint32_t index = graph_buffer_of_plain_view(graph, view);
  if (index == NONE || !view->count || !view->rows) return false;
  const buffer_decl_t *buffer = &graph->declared->buffers.items[index];
  if (arg->kind != ARGUMENT_VIEW) {
    add_word(summary, buffer->pitch);
    add_word(summary, buffer->element_size);
    return passes(args, view, false);
  }
  if (arg->mode == MODE_CLOBBER || ((arg->mode & MODE_WRITE) && buffer->constant)) return false;
  bool has_gaps = view->rows > 1 && view->count * buffer->element_size != buffer->pitch;
  if (has_gaps && arg->origin == ORIGIN_NONE && !passes(args, view, true)) return false;
  summary->views[summary->view_count++] =
      (summary_view_t){{view->first, view->first + view->count, view->first_row, view->first_row + view->rows},
                       arg->origin == ORIGIN_NONE ? 0 : bytes_from_origin(arg, buffer),
                       index,
                       arg->mode};
  return true;
}

static bool summarize_argument(const kedge_graph *graph, kedge_args args, const arg_t *arg, kernel_summary_t *summary) {
  if (arg->magic != ARG_MAGIC || (arg->flags & ~(IS_FIELD | IS_INLINE))) return false;
  uint32_t bit_fields;
  memcpy(&bit_fields, arg, sizeof bit_fields);
  add_word(summary, pair(bit_fields, arg->field_offset));
  add_word(summary, arg->field_size);
  if (arg->kind == ARGUMENT_VALUE) return summarize_value(arg, summary);
  return arg->kind <= ARGUMENT_STRIDE && summarize_view(graph, args, arg, summary);
}

bool graph_summarize_kernel(const kedge_graph *graph, const kedge_kernel_desc *desc, kernel_summary_t *summary) {
  if (!is_plain_launch(desc)) return false;
  summarize_launch(desc, summary);
  for (size_t i = 0; i < desc->args.count; i++)
    if (!summarize_argument(graph, desc->args, (const arg_t *)&desc->args.items[i], summary)) return false;
  return true;
}
