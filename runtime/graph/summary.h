/* A summary of a kernel for a live graph, made straight from the user's descriptor.
 *
 * Building a node, drafting it and looking up its outline would be most of the cost of an add. But a loop adds the same
 * kernels again and again. A summary has the descriptor's variables apart, and all the rest as a *signature*. If a
 * kernel has been accepted, so would be any other that has a summary with the same signature and name, and it would get
 * the same outline. */
#ifndef KEDGE_GRAPH_SUMMARY_H
#define KEDGE_GRAPH_SUMMARY_H

#include "model/declaration.h"

enum { MOST_SUMMARY_ARGUMENTS = 32, SIGNATURE_HEAD_WORDS = 8, MOST_WORDS_FOR_ARGUMENT = 4 };

typedef struct {
  rect_t area;
  size_t bytes_from_origin; /* 0 unless it is based */
  uint32_t buffer;
  uint8_t mode;
} summary_view_t;

typedef struct {
  const char *name; /* never NULL */
  kedge_dim grid;
  uint32_t word_count, view_count, value_count;
  uint64_t signature[SIGNATURE_HEAD_WORDS + MOST_SUMMARY_ARGUMENTS * MOST_WORDS_FOR_ARGUMENT];
  summary_view_t views[MOST_SUMMARY_ARGUMENTS];
  struct {
    const void *bytes;
    size_t size;
  } values[MOST_SUMMARY_ARGUMENTS]; /* except pointers, which are part of the signature */
} kernel_summary_t;

/* Returns false unless the kernel is a plain launch with only values, views that have elements, and their pitches. It
 * refuses nothing, and changes nothing. The summary points into the descriptor's arguments. */
bool graph_summarize_kernel(const kedge_graph *, const kedge_kernel_desc *, kernel_summary_t *);

#endif
