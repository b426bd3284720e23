#include "graph/graph.h"

#include "base/cancellation.h"

#include <stdlib.h>
#include <uv.h>

static void add_empty_name(kedge_graph *graph, const void *unused) {
  (void)unused;
  ARRAY_PUSH(&graph->declared->arena, graph->declared->names, '\0');
}

kedge_graph *kedge_graph_create(void) {
  kedge_graph *graph = calloc(1, sizeof *graph);
  if (!graph) return NULL;
  graph->declared = declaration_create(&graph->trap);
  if (!graph->declared) {
    free(graph);
    return NULL;
  }
  graph->arena.trap = &graph->trap;
  graph->open_body = NONE;
  /* The id is a hash, because a counter would be a mutable global. Two graphs get the same id once in two billion
   * times. */
  graph->declared->id = (uint32_t)hash_mix(uv_hrtime(), (uintptr_t)graph) | 1;
  graph_extend(graph, add_empty_name, NULL);
  return graph;
}

kedge_status kedge_graph_status(const kedge_graph *graph, kedge_error *error) {
  if (!graph) return error_set(error, KEDGE_ERROR_INVALID, "the graph is NULL");
  return error_copy(error, &graph->trap.error);
}

void kedge_graph_destroy(kedge_graph *graph) {
  DEFER_CANCELLATION();
  if (!graph) return;
  if (graph->live && !graph->live_ops->destroy(graph)) return;
  declaration_release(graph->declared);
  arena_clear(&graph->arena);
  free(graph);
}

void kedge_graph_fail(kedge_graph *graph, kedge_status status, const char *message) {
  if (!graph || graph->trap.error.status) return;
  error_set(&graph->trap.error, status ? status : KEDGE_ERROR_INVALID, "%s", message ? message : "it was refused");
}

static void add_finalizer(kedge_graph *graph, const void *given) {
  finalizer_t *finalizer = malloc(sizeof *finalizer);
  if (!finalizer) {
    error_no_memory(&graph->trap.error);
    trap_spring(&graph->trap);
  }
  const finalizer_t *wanted = given;
  *finalizer = (finalizer_t){1, wanted->release, wanted->user, graph->declared->finalizers};
  graph->declared->finalizers = finalizer;
}

void kedge_graph_keep(kedge_graph *graph, void (*release)(void *), void *user) {
  if (release && !graph_extend(graph, add_finalizer, &(finalizer_t){.release = release, .user = user})) release(user);
}

static void copy_declaration(void *context) {
  declaration_t *const *copy_and_original = context;
  declaration_copy(copy_and_original[0], copy_and_original[1]);
}

/* Leaves the declaration to the plans that share it, and goes on with a copy. Returns false if memory ran out. */
static bool unshare_declaration(kedge_graph *graph) {
  declaration_t *copy = declaration_create(&graph->trap);
  if (!copy) {
    error_no_memory(&graph->trap.error);
    return false;
  }
  if (trap_call(&graph->trap, copy_declaration, (declaration_t *[]){copy, graph->declared})) {
    declaration_release(copy);
    return false;
  }
  declaration_release(graph->declared);
  graph->declared = copy;
  return true;
}

bool graph_extend(kedge_graph *graph, void (*add)(kedge_graph *, const void *), const void *given) {
  if (!graph || graph->trap.error.status) return false;
  if (graph->live && graph->live_ops->is_reentered(graph)) {
    error_set(&graph->trap.error, KEDGE_ERROR_DEADLOCK, "an enqueue node's function called its own live graph");
    return false;
  }
  if (atomic_load(&graph->declared->references) > 1 && !unshare_declaration(graph)) return false;
  if (setjmp(graph->trap.exit)) return false;
  add(graph, given);
  return true;
}

void graph_read_desc(kedge_graph *graph, void *ours, const void *theirs, desc_type_t type) {
  if (!theirs) trap_fail(&graph->trap, KEDGE_ERROR_INVALID, "the %s is NULL", type.name);
  if (desc_read(ours, theirs, type, &graph->trap.error)) trap_spring(&graph->trap);
}

uint32_t graph_add_name(kedge_graph *graph, const char *name) {
  if (!name || !*name) return 0;
  size_t size = strlen(name) + 1;
  uint32_t offset = graph->declared->names.count;
  ARRAY_RESERVE(&graph->declared->arena, graph->declared->names, size);
  memcpy(graph->declared->names.items + offset, name, size);
  graph->declared->names.count += (uint32_t)size;
  return offset;
}
