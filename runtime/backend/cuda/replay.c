/* Replays a segment as a CUDA Graph, which is built node by node and patched when a run's inputs differ. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

enum {
  MOST_DOUBLINGS = 10,       /* so a segment is tried again at least once in 1,024 runs */
  REPLAYS_TO_END_BACKOFF = 8 /* Fewer would rebuild, every few runs, a segment whose patches fail that often. */
};

/* A launch whose arguments can change, and the inputs that the graph now has for it. */
typedef struct patchable {
  const launch_t *launch;
  CUgraphNode node;
  size_t size;
  char *inputs;
} patchable_t;

void replay_discard(cuda_scope_t *scope, cuda_segment_t *segment) {
  if (segment->exec) CUDA_ANYWAY(scope, cuGraphExecDestroy, segment->exec);
  if (segment->graph) CUDA_ANYWAY(scope, cuGraphDestroy, segment->graph);
  while (segment->patchable_count) free(segment->patchables[--segment->patchable_count].inputs);
  free(segment->patchables);
  segment->exec = NULL;
  segment->graph = NULL;
  segment->patchables = NULL;
}

/* Building --------------------------------------------------------------------------------------------------------- */

typedef struct {
  issuer_t *issuer;
  CUgraphNode *nodes;         /* each launch of the segment */
  CUgraphNode *event_waits;   /* each event: the node that waits for it */
  CUgraphNode *last_stateful; /* each lane */
  CUgraphNode *needed;
} builder_t;

static size_t find_needed(builder_t *graph, const launch_t *launch) {
  issuer_t *state = graph->issuer;
  size_t count = 0;
  FOR_RANGE (i, launch->needs) {
    const launch_t *needed = linked_launch(state->program, i);
    if (needed->segment == launch->segment) {
      graph->needed[count++] = graph->nodes[state->program->links.items[i] - state->planned->launches.first];
      continue;
    }
    CUgraphNode *wait = &graph->event_waits[needed->event];
    if (!*wait)
      (void)CUDA(&state->scope, cuGraphAddEventWaitNode, wait, state->own->graph, NULL, 0,
                 state->slot->events[needed->event]->handle);
    graph->needed[count++] = *wait;
  }
  return count;
}

/* Nodes that share a stream state are chained, as they are on their lane. */
static bool add_enqueue(builder_t *graph, const launch_t *launch, size_t count, CUgraphNode *node) {
  issuer_t *state = graph->issuer;
  bool stateful = op_node(state->program, launch_op(state->program, launch))->state != NONE;
  CUgraphNode last = stateful ? graph->last_stateful[launch->lane] : NULL;
  for (size_t i = 0; i < count; i++)
    if (graph->needed[i] == last) last = NULL;
  if (last) graph->needed[count++] = last;
  CUgraph captured = capture_enqueue(state, launch);
  if (!captured) return false;
  bool added = CUDA(&state->scope, cuGraphAddChildGraphNode, node, state->own->graph, graph->needed, count, captured);
  CUDA_ANYWAY(&state->scope, cuGraphDestroy, captured);
  if (stateful) graph->last_stateful[launch->lane] = *node;
  return added;
}

static bool is_plain_kernel(const program_t *program, const launch_t *launch) {
  const operation_t *op = launch_op(program, launch);
  return op->kind == OP_KERNEL && !node_groups_blocks(op_node(program, op)) && launch->progress == NONE;
}

/* A programmatic edge hides most of the gap between two kernels. Only a kernel that waits by itself can take one. */
static bool starts_early(const issuer_t *state, const launch_t *launch) {
  const program_t *program = state->program;
  if (launch->needs.count != 1 || !is_plain_kernel(program, launch)) return false;
  const launch_t *needed = linked_launch(program, launch->needs.first);
  return needed->segment == launch->segment && needed->device == launch->device && is_plain_kernel(program, needed) &&
         cuda_entries_of(program, op_node(program, launch_op(program, launch)), launch->device)->awaits;
}

static void raise_priority(cuda_scope_t *scope, CUgraphNode kernel) {
  const CUkernelNodeAttrValue priority = {.priority = scope->cuda->devices[scope->device].highest_priority};
  (void)CUDA(scope, cuGraphKernelNodeSetAttribute, kernel, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &priority);
}

static bool add_kernel(builder_t *graph, const launch_t *launch, size_t count, const cuda_work_t *work,
                       CUgraphNode *node) {
  cuda_scope_t *scope = &graph->issuer->scope;
  CUgraph whole = graph->issuer->own->graph;
  const CUgraphEdgeData programmatic = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  bool early = starts_early(graph->issuer, launch);
  (void)CUDA(scope, cuGraphAddKernelNode, node, whole, graph->needed, early ? 0 : count, &work->kernel);
  for (unsigned i = 0; i < work->attributes.count; i++)
    (void)CUDA(scope, cuGraphKernelNodeSetAttribute, *node, work->attributes.items[i].id,
               &work->attributes.items[i].value);
  if (early) (void)CUDA(scope, cuGraphAddDependencies, whole, graph->needed, node, &programmatic, 1);
  if (launch->high_priority) raise_priority(scope, *node);
  return !scope->result;
}

static bool add_work(builder_t *graph, const launch_t *launch, size_t count, CUgraphNode *node) {
  issuer_t *state = graph->issuer;
  cuda_scope_t *scope = &state->scope;
  const operation_t *op = launch_op(state->program, launch);
  if (op->kind == OP_ENQUEUE) return add_enqueue(graph, launch, count, node);
  if (op->kind == OP_JOIN) return CUDA(scope, cuGraphAddEmptyNode, node, state->own->graph, graph->needed, count);
  cuda_work_t work;
  if (launch->members.count > 1) batch_describe(state->slot, launch, &work);
  else issuer_describe(state, op, &work);
  if (work.kernel.func) return add_kernel(graph, launch, count, &work, node);
  const CUDA_MEMCPY3D copy = cuda_copy_node(work.data.to, work.data.from);
  return CUDA(scope, cuGraphAddMemcpyNode, node, state->own->graph, graph->needed, count, &copy,
              scope->cuda->devices[launch->device].context);
}

/* A signal needs priority, or a successor that fills the GPU would hold it back. */
static void add_mark(issuer_t *state, const launch_t *launch, const CUgraphNode *after) {
  cuda_scope_t *scope = &state->scope;
  cuda_event_t *event = state->slot->events[launch->event];
  CUgraphNode mark = NULL;
  if (!event->done_flag) {
    (void)CUDA(scope, cuGraphAddEventRecordNode, &mark, state->own->graph, after, 1, event->handle);
    return;
  }
  const CUDA_KERNEL_NODE_PARAMS done_flag = {scope->cuda->devices[launch->device].builtins[BUILTIN_SET_FLAG],
                                             1,
                                             1,
                                             1,
                                             1,
                                             1,
                                             1,
                                             .kernelParams = (void *[]){&event->done_flag}};
  (void)CUDA(scope, cuGraphAddKernelNode, &mark, state->own->graph, after, 1, &done_flag);
  raise_priority(scope, mark);
}

static CUgraphNode add_progress(issuer_t *state, memory_operations_t operations, const CUgraphNode *after,
                                size_t count) {
  cuda_scope_t *scope = &state->scope;
  const CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {scope->cuda->devices[scope->device].context, operations.count,
                                               operations.items};
  CUgraphNode node = NULL;
  (void)CUDA(scope, cuGraphAddBatchMemOpNode, &node, state->own->graph, after, count, &batch);
  return node;
}

static bool add_launch(builder_t *graph, uint32_t index) {
  issuer_t *state = graph->issuer;
  cuda_segment_t *segment = state->own;
  const launch_t *launch = &state->program->launches.items[index];
  state->obstacle_op = launch_member(state->program, launch, 0);
  cuda_use(&state->scope, launch->device);
  size_t count = find_needed(graph, launch);
  if (launch->progress != NONE) {
    graph->needed[0] = add_progress(state, progress_before(state->slot, launch), graph->needed, count);
    count = 1;
  }
  CUgraphNode node;
  if (!add_work(graph, launch, count, &node)) return false;
  CUgraphNode *last = &graph->nodes[index - state->planned->launches.first];
  *last = launch->progress == NONE ? node : add_progress(state, progress_after(state->slot, launch), &node, 1);
  if (launch->marked) add_mark(state, launch, last);
  if (launch->varies) {
    size_t size = inputs_write(state->program, launch_op(state->program, launch), NULL, NULL);
    char *inputs = cuda_calloc(&state->scope, size, 1);
    if (inputs) inputs_write(state->program, launch_op(state->program, launch), &state->request->inputs, inputs);
    segment->patchables[segment->patchable_count++] = (patchable_t){launch, node, size, inputs};
  }
  return !state->scope.result;
}

static bool build(issuer_t *state) {
  const program_t *program = state->program;
  cuda_scope_t *scope = &state->scope;
  cuda_segment_t *segment = state->own;
  range_t launches = state->planned->launches;
  size_t most_needs = 0, varying = 0;
  FOR_RANGE (index, launches)
    most_needs = MAX(most_needs, program->launches.items[index].needs.count),
    varying += program->launches.items[index].varies;
  segment->patchables = cuda_calloc(scope, varying, sizeof(patchable_t));
  CUgraphNode *all = cuda_calloc(
      scope, (size_t)launches.count + program->events.count + program->lanes.count + most_needs + 2, sizeof(void *));
  if (!all) return false;

  builder_t graph = {state, all, all + launches.count, all + launches.count + program->events.count,
                     all + launches.count + program->events.count + program->lanes.count};
  bool built = CUDA(scope, cuGraphCreate, &segment->graph, 0);
  bool high_priority = state->planned->done_flags.count;
  FOR_RANGE (index, launches) {
    built = built && add_launch(&graph, index);
    high_priority |= program->launches.items[index].high_priority;
  }
  free(all);
  if (built) state->obstacle_op = NONE;
  segment->fixed_allocations = state->request->fixed_allocations;
  cuda_use(scope, program->lanes.items[state->planned->origin].device);
  return built && CUDA(scope, cuGraphInstantiateWithFlags, &segment->exec, segment->graph,
                       high_priority ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
}

/* Patching --------------------------------------------------------------------------------------------------------- */

static bool patch_enqueue(issuer_t *state, const patchable_t *stale) {
  cuda_scope_t *scope = &state->scope;
  CUgraph built, fresh = capture_enqueue(state, stale->launch);
  if (!fresh) return false;
  bool patched = CUDA(scope, cuGraphChildGraphNodeGetGraph, stale->node, &built) &&
                 captures_patch_alike(scope, built, fresh) &&
                 CUDA(scope, cuGraphExecChildGraphNodeSetParams, state->own->exec, stale->node, fresh);
  CUDA_ANYWAY(scope, cuGraphDestroy, fresh);
  if (!patched) state->obstacle = "enqueued other work or launch attributes than before, which a patch cannot change";
  return patched;
}

static bool patch_node(issuer_t *state, const patchable_t *stale) {
  cuda_scope_t *scope = &state->scope;
  const operation_t *op = launch_op(state->program, stale->launch);
  CUgraphExec exec = state->own->exec;
  state->obstacle_op = launch_member(state->program, stale->launch, 0);
  cuda_use(scope, stale->launch->device);
  if (op->kind == OP_ENQUEUE) return patch_enqueue(state, stale);
  cuda_work_t work;
  issuer_describe(state, op, &work);
  if (work.kernel.func) return CUDA(scope, cuGraphExecKernelNodeSetParams, exec, stale->node, &work.kernel);
  const CUDA_MEMCPY3D copy = cuda_copy_node(work.data.to, work.data.from);
  if (copy.Height == 1)
    return CUDA(scope, cuGraphExecMemcpyNodeSetParams, exec, stale->node, &copy,
                scope->cuda->devices[op->memory].context);
  state->obstacle = "copies rows with gaps, and CUDA cannot patch such a copy: bind the same home, or pack its rows";
  return false;
}

static bool patch(issuer_t *state) {
  for (patchable_t *patchable = state->own->patchables;
       patchable < state->own->patchables + state->own->patchable_count; patchable++) {
    inputs_write(state->program, launch_op(state->program, patchable->launch), &state->request->inputs,
                 state->own->record);
    if (memcmp(patchable->inputs, state->own->record, patchable->size) == 0) continue;
    memcpy(patchable->inputs, state->own->record, patchable->size);
    if (!patch_node(state, patchable)) return false;
  }
  return true;
}

/* Launching -------------------------------------------------------------------------------------------------------- */

/* Other segments use the same stream states, so the graph takes its turn on each library lane. */
static void order_library_lanes(issuer_t *state, const cuda_stream_t *origin, bool launched) {
  if (launched) cuda_record(&state->scope, origin->tail, origin);
  FOR_RANGE (index, state->planned->launches) {
    const launch_t *launch = &state->program->launches.items[index];
    const cuda_lane_t *on = &state->slot->lanes[launch->lane];
    if (!launch->opens_lane || !on->states) continue;
    if (launched) cuda_wait(&state->scope, on->stream, origin->tail);
    else cuda_follow(&state->scope, origin, on->stream);
  }
}

static void launch_graph(issuer_t *state) {
  cuda_lane_t *origin = &state->slot->lanes[state->planned->origin];
  bool shares_states =
      state->planned->calls_user && state->program->declared->states.count && state->program->segments.count > 1;
  FOR_RANGE (i, state->planned->done_flags) atomic_store(slot_word(state->slot, i), FLAG_AWAITED);
  issuer_wait_to_enter(state, origin->stream);
  if (shares_states) order_library_lanes(state, origin->stream, false);
  cuda_use(&state->scope, origin->stream->device);
  (void)CUDA(&state->scope, cuGraphLaunch, state->own->exec, origin->stream->handle);
  if (shares_states) order_library_lanes(state, origin->stream, true);
  if (state->own->has_sink) atomic_store_explicit(&origin->unfenced, true, memory_order_relaxed);
}

static void note_marks_recorded(const issuer_t *state) {
  FOR_RANGE (index, state->planned->launches)
    if (state->program->launches.items[index].marked)
      atomic_store(&state->slot->events[state->program->launches.items[index].event]->recorded, true);
}

/* With neither an obstacle nor a failed call, an enqueue node failed, and the run reports that. */
static void report_failure(issuer_t *state) {
  kedge_error cause = {0};
  bool call_failed = cuda_clear_error(&state->scope, &cause);
  if (state->scope.result || (!call_failed && !state->obstacle)) return;
  char reason[sizeof cause.message + 2 * sizeof(label_t)];
  label_t subject =
      state->obstacle_op == NONE ? (label_t){"its CUDA Graph"} : op_label(state->program, state->obstacle_op);
  (void)snprintf(reason, sizeof reason, "%s %s%s%s%s", subject.text,
                 state->obstacle ? state->obstacle : "was refused by the driver", call_failed ? " (" : "",
                 cause.message, call_failed ? ")" : "");
  state->request->replay_failed(state->request->run, state->request->segment, reason);
}

/* Each failure doubles the runs until the next try, so a segment that can never be replayed costs next to nothing. */
static void back_off(cuda_segment_t *segment) {
  segment->backoff_runs = (1U << segment->failures) - 1;
  segment->failures = MIN(segment->failures + 1, MOST_DOUBLINGS);
  segment->replays_in_a_row = 0;
}

bool replay_launch(issuer_t *state) {
  cuda_segment_t *segment = state->own;
  if (segment->backoff_runs) {
    segment->backoff_runs--;
    return false;
  }
  /* A CUDA Graph refers to the allocations behind its addresses, and launching it after one is freed crashes. */
  if (segment->exec && segment->fixed_allocations != state->request->fixed_allocations)
    replay_discard(&state->scope, segment);
  bool fresh = !segment->exec;
  state->obstacle_op = NONE;
  if (!(fresh ? build(state) : patch(state))) {
    report_failure(state);
    replay_discard(&state->scope, segment);
    back_off(segment);
    return false;
  }
  launch_graph(state);
  if (state->scope.result) replay_discard(&state->scope, segment);
  else if (fresh) note_marks_recorded(state);
  if (++segment->replays_in_a_row == REPLAYS_TO_END_BACKOFF) segment->failures = 0;
  return true;
}
