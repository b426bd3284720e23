/* Counts of the features met. Only a graph that ran counts towards those of its nodes and buffers. */
#include "campaign.h"

#include <inttypes.h>

typedef struct {
  tally_t *tally;
  int next;
} counter_t;

static void count(counter_t *counter, const char *name, uint64_t times) {
  counter->tally->features[counter->next].name = name;
  counter->tally->features[counter->next++].times += times;
  if (counter->tally->count < counter->next) counter->tally->count = counter->next;
}

/* Counts the indices `i` below `end` for which the condition holds. */
#define COUNT_EACH(counter, name, end, condition) \
  do {                                            \
    uint64_t times = 0;                           \
    FOR_RANGE (i, end) times += (condition);      \
    count(counter, name, times);                  \
  } while (0)

static void count_buffers(counter_t *counter, const buffer_recipe_t *buffers, int end) {
  FOR_RANGE (kind, BUFFER_KINDS) COUNT_EACH(counter, BUFFER_KIND_NAMES[kind], end, (int)buffers[i].kind == kind);
  COUNT_EACH(counter, "external", end, buffers[i].external);
  COUNT_EACH(counter, "constant", end, buffers[i].constant);
  COUNT_EACH(counter, "pitched", end, buffers[i].gap && buffers[i].rows > 1);
  COUNT_EACH(counter, "halo", end, buffers[i].halo > 0);
}

static void count_shapes(counter_t *counter, const buffer_recipe_t *buffers, int end) {
  COUNT_EACH(counter, "run_count", end, buffers[i].loses_columns);
  COUNT_EACH(counter, "run_rows", end, buffers[i].loses_rows);
  COUNT_EACH(counter, "run_pitch", end, has_run_pitch(&buffers[i]));
}

static void count_nodes(counter_t *counter, const node_recipe_t *nodes, int end) {
  for (int kind = LOOP; kind < NODE_KINDS; kind++)
    COUNT_EACH(counter, NODE_KIND_NAMES[kind], end, (int)nodes[i].kind == kind);
  COUNT_EACH(counter, "pending", end, nodes[i].pending);
  COUNT_EACH(counter, "reduction", end, reduces(nodes[i].uses[OUTPUT]));
  COUNT_EACH(counter, "aliased", end, has_aliases(&nodes[i]));
  COUNT_EACH(counter, "empty_view", end, nodes[i].uses[OUTPUT].mode && !size_of(nodes[i].uses[OUTPUT]));
  COUNT_EACH(counter, "based", end, nodes[i].uses[INPUT].origin || nodes[i].uses[OUTPUT].origin);
  COUNT_EACH(counter, "clobber", end, nodes[i].halo && size_of(nodes[i].uses[OUTPUT]));
  COUNT_EACH(counter, "window", end, has_window(&nodes[i]));
  COUNT_EACH(counter, "copied_window", end, nodes[i].kind == COPY && nodes[i].uses[INPUT].window);
  COUNT_EACH(counter, "run_grid", end, nodes[i].has_run_grid);
  COUNT_EACH(counter, "param", end, nodes[i].takes_param);
  COUNT_EACH(counter, "workspace", end, nodes[i].workspace_cells > 0);
  COUNT_EACH(counter, "unmodified", end, nodes[i].unmodified);
}

static void count_sizes(counter_t *counter, const node_recipe_t *nodes, int end) {
  COUNT_EACH(counter, "size_from_element", end, nodes[i].late.source == FROM_ELEMENT);
  COUNT_EACH(counter, "size_from_iteration", end, nodes[i].late.source == FROM_ITERATION);
  COUNT_EACH(counter, "size_from_window", end, nodes[i].late.element.window != NO_WINDOW);
  COUNT_EACH(counter, "late_window", end, nodes[i].late.source && has_window(&nodes[i]));
  COUNT_EACH(counter, "late_grid", end, nodes[i].late.source && nodes[i].has_run_grid);
  COUNT_EACH(counter, "late_copy", end, nodes[i].late.source && nodes[i].kind == COPY);
}

static void count_controls(counter_t *counter, const node_recipe_t *nodes, int end) {
  COUNT_EACH(counter, "nested", end, is_control(&nodes[i]) && nodes[i].body != ROOT);
  COUNT_EACH(counter, "else", end, nodes[i].has_else);
  COUNT_EACH(counter, "count_from_param", end, nodes[i].run_count.source == FROM_SHIFT);
  COUNT_EACH(counter, "count_from_iteration", end, nodes[i].run_count.source == FROM_ITERATION);
  COUNT_EACH(counter, "count_from_element", end, nodes[i].run_count.source == FROM_ELEMENT);
  COUNT_EACH(counter, "condition_on_view", end, nodes[i].condition.is_on_view);
  COUNT_EACH(counter, "condition_on_window", end,
             nodes[i].condition.is_on_view && nodes[i].condition.size.element.window);
  COUNT_EACH(counter, "condition_on_size", end, nodes[i].condition.size.source && !nodes[i].condition.is_on_view);
  COUNT_EACH(counter, "at_least_once", end, nodes[i].at_least_once);
  COUNT_EACH(counter, "must_converge", end, nodes[i].must_converge);
}

/* Whether a node is a loop with nothing but kernels, copies and fills inside, and with all its kernels on one device.
 */
static bool is_device_loop(const recipe_t *recipe, int index) {
  uint64_t devices = 0;
  FOR_RANGE (i, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[i];
    if (!is_inside(recipe, i, index)) continue;
    if (node->kind > FILL || (node->kind == KERNEL && node->device == ANYWHERE)) return false;
    if (node->kind == KERNEL) devices |= BIT(node->device);
  }
  return recipe->nodes[index].kind == LOOP && __builtin_popcountll(devices) == 1;
}

static void count_graphs(counter_t *counter, const recipe_t *recipe, int end) {
  bool has_loop = false, has_branch = false, has_late_size = false, has_device_loop = false;
  FOR_RANGE (i, end) {
    has_loop |= recipe->nodes[i].kind == LOOP;
    has_branch |= recipe->nodes[i].kind == BRANCH;
    has_late_size |= recipe->nodes[i].late.source != NO_SOURCE;
    has_device_loop |= is_device_loop(recipe, i);
  }
  count(counter, "with_loops", has_loop);
  count(counter, "with_branches", has_branch);
  count(counter, "with_late_sizes", has_late_size);
  count(counter, "with_any_of_those", has_loop || has_branch || has_late_size);
  count(counter, "with_device_loops", has_device_loop);
}

static void count_edges(counter_t *counter, const edge_recipe_t *edges, int end) {
  COUNT_EACH(counter, "forward_edge", end, edges[i].before < edges[i].after);
  COUNT_EACH(counter, "backward_edge", end, edges[i].before > edges[i].after);
}

static void count_prepares(counter_t *counter, const run_recipe_t *runs, int end) {
  COUNT_EACH(counter, "prepared_first", end, runs[i].prepares && !i);
  COUNT_EACH(counter, "prepared_between", end, runs[i].prepares && i && runs[i - 1].awaited);
  COUNT_EACH(counter, "prepared_in_flight", end, runs[i].prepares && i && !runs[i - 1].awaited);
}

static void count_runs(counter_t *counter, const run_record_t *runs) {
  COUNT_EACH(counter, "failed_run", MOST_RUNS, runs[i].error.status == KEDGE_ERROR_CALLBACK);
  COUNT_EACH(counter, "cancelled_run", MOST_RUNS, runs[i].error.status == KEDGE_ERROR_CANCELLED);
  COUNT_EACH(counter, "bad_size_run", MOST_RUNS, runs[i].error.status == KEDGE_ERROR_INVALID);
  COUNT_EACH(counter, "unconverged_run", MOST_RUNS, runs[i].error.status == KEDGE_ERROR_LIMIT);
  COUNT_EACH(counter, "iteration", MOST_RUNS * MOST_NODES, runs[i / MOST_NODES].nodes[i % MOST_NODES].iterations);
  COUNT_EACH(counter, "node_not_taken", MOST_RUNS * MOST_NODES,
             runs[i / MOST_NODES].nodes[i % MOST_NODES].outcome == KEDGE_NODE_NOT_TAKEN);
  COUNT_EACH(counter, "skipped_node", MOST_RUNS * MOST_NODES,
             runs[i / MOST_NODES].nodes[i % MOST_NODES].outcome == KEDGE_NODE_SKIPPED);
}

/* With every kernel a launch of its own, there would be at least this many. */
static size_t kernels_in(const recipe_t *recipe) {
  size_t kernels = 0;
  FOR_RANGE (i, recipe->node_count) kernels += recipe->nodes[i].kind == KERNEL;
  return kernels;
}

static const char *const DEVICES[] = {"one_device", "two_devices", "three_devices", "four_devices"};

void tally_add(tally_t *tally, const recipe_t *recipe, const record_t *record, const verdict_t *verdict) {
  counter_t counter = {tally, 0};
  kedge_status planning = record->planning.status;
  bool ran = !planning;
  count(&counter, "graphs", 1);
  count_graphs(&counter, recipe, ran ? recipe->node_count : 0);
  count(&counter, "runs", ran ? recipe->run_count : 0);
  count(&counter, "refused_cycle", planning == KEDGE_ERROR_CYCLE);
  count(&counter, "refused_unwritten", planning == KEDGE_ERROR_INVALID);
  count(&counter, "refused_memory", planning == KEDGE_ERROR_NO_MEMORY);
  FOR_RANGE (i, MOST_DEVICES) count(&counter, DEVICES[i], ran && recipe->devices == i + 1);
  count(&counter, "memory_limit", ran && recipe->memory_limit);
  count(&counter, "host_memory_limit", ran && recipe->host_memory_limit);
  count(&counter, "evicting", record->evicts);
  COUNT_EACH(&counter, "evicting_failed_run", MOST_RUNS,
             record->evicts && record->runs[i].error.status == KEDGE_ERROR_CALLBACK);
  COUNT_EACH(&counter, "evicting_cancelled_run", MOST_RUNS,
             record->evicts && record->runs[i].error.status == KEDGE_ERROR_CANCELLED);
  count(&counter, "memory_edge", record->info.memory_edges);
  count(&counter, "batched", ran && record->info.launches < kernels_in(recipe));
  count(&counter, "replayed", record->info.segments_replayed > 0);
  count(&counter, "overlapping_runs", ran && recipe->max_in_flight > 1 && recipe->run_count > 1);
  count(&counter, "exact_element", verdict->exact);
  count(&counter, "inexact_element", verdict->approximate);
  count(&counter, "undecided_node", verdict->undecided);
  count_buffers(&counter, recipe->buffers, ran ? recipe->buffer_count : 0);
  count_shapes(&counter, recipe->buffers, ran ? recipe->buffer_count : 0);
  count_nodes(&counter, recipe->nodes, ran ? recipe->node_count : 0);
  count_sizes(&counter, recipe->nodes, ran ? recipe->node_count : 0);
  count_controls(&counter, recipe->nodes, ran ? recipe->node_count : 0);
  count_edges(&counter, recipe->edges, ran ? recipe->edge_count : 0);
  count_prepares(&counter, recipe->runs, ran ? recipe->run_count : 0);
  count_runs(&counter, record->runs);
}

void tally_add_script(tally_t *tally, const script_t *script, const played_t *played) {
  static const char *const EVENT_NAMES[EVENT_KINDS] = {"done",
                                                       "failed",
                                                       "skipped",
                                                       "left_out",
                                                       "after_edge",
                                                       "moved_kernel",
                                                       "acquired_read",
                                                       "acquired_write",
                                                       "acquired_update",
                                                       "acquired_failed",
                                                       "acquired_skipped",
                                                       "finished",
                                                       "finished_failed",
                                                       "dropped",
                                                       "discarded",
                                                       "released",
                                                       "changed_home",
                                                       "flushed"};
  const recipe_t *recipe = &script->recipe;
  counter_t counter = {tally, 0};
  count(&counter, "graphs", 1);
  count(&counter, "nodes", played->info.nodes);
  FOR_RANGE (i, EVENT_KINDS) count(&counter, EVENT_NAMES[i], played->events[i]);
  FOR_RANGE (i, MOST_DEVICES) count(&counter, DEVICES[i], recipe->devices == i + 1);
  count(&counter, "max_pending", script->max_pending > 0);
  count(&counter, "memory_limit", recipe->memory_limit > 0);
  count(&counter, "raised_limit", played->has_raised_limit);
  count(&counter, "evictions", played->info.evictions);
  count(&counter, "hits", played->info.hits);
  count(&counter, "misses", played->info.misses);
  count(&counter, "replays", played->info.replays);
  count(&counter, "exact_element", played->verdict.exact);
  count(&counter, "inexact_element", played->verdict.approximate);
  count_buffers(&counter, recipe->buffers, recipe->buffer_count);
  count_nodes(&counter, recipe->nodes, recipe->node_count);
  count_sizes(&counter, recipe->nodes, recipe->node_count);
}

void tally_print(const tally_t *tally, FILE *to) {
  FOR_RANGE (i, tally->count) fprintf(to, " %s=%" PRIu64, tally->features[i].name, tally->features[i].times);
  fputc('\n', to);
}
