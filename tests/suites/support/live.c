#include "live.h"

#include <stdlib.h>

static void destroy_graph(void *live) { kedge_graph_destroy(live); }

void open_live(const kedge_live_desc *desc) {
  must(kedge_graph_open(runtime, desc, &graph, &last_error));
  defer(destroy_graph, graph);
}

void end_live(kedge_status expected) {
  expect_status(kedge_graph_finish(graph, PATIENCE_MS, &last_error), expected);
  if (last_error.status == KEDGE_ERROR_TIMEOUT) give_up(live_report());
  forget(graph);
  kedge_graph_destroy(graph);
  new_graph();
}

kedge_status await_access(kedge_arg access) { return kedge_acquire(graph, access, PATIENCE_MS, &last_error); }

void expect_acquired(kedge_view view, int value) {
  must(await_access(kedge_read(view)));
  expect_all(view, value);
}

void expect_not_ready(kedge_arg access) {
  expect_status(kedge_acquire(graph, access, GRACE_MS, &last_error), KEDGE_ERROR_TIMEOUT);
}

kedge_live_info describe_live(void) {
  kedge_live_info info = {.struct_size = sizeof info};
  kedge_graph_describe(graph, &info);
  return info;
}

const char *live_report(void) {
  char *text = NULL;
  size_t size;
  FILE *file = open_memstream(&text, &size);
  must(kedge_graph_write_report(graph, file, &last_error));
  (void)fclose(file);
  defer(free, text);
  return text;
}
