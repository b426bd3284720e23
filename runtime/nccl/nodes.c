#include "nccl/nodes.h"

#include <stdlib.h>
#include <string.h>

/* A reference to the group that a finalizer drops. A graph that is planned has one for all its NCCL nodes, and a live
 * graph has one for each. */
typedef struct lease {
  kedge_nccl *group;
  /* This token chains a planned graph's nodes, so that the planner knows their order: it can then reuse their memory,
   * and refuses edges that contradict the order. A live graph has none, since it could never be dropped. */
  kedge_view chain;
  bool owes_turn; /* A live node has drawn its ticket, and has had no verdict yet. */
  LIST_ENTRY(lease) link;
} lease_t;

/* The nodes' functions --------------------------------------------------------------------------------------------- */

/* If this rank cannot take part, only an abort can tell the others. The verdict then reports it. */
static int take_part(kedge_task *task, bool is_absent) {
  kedge_nccl *group = task->user;
  kedge_error error;
  if (group_begin_call(group, &error)) return 0;
  if (operation_issue(group, task, is_absent, &error)) group_fail(group, &error);
  group_end_call(group);
  return 0;
}

static int do_work(kedge_task *task) { return take_part(task, false); }
static int stand_in(kedge_task *task) { return take_part(task, true); }

/* Returns the first vote that tells of an absence, or zeros. It makes the group fail if the votes cannot be trusted. */
static vote_t count_votes(kedge_nccl *group, const kedge_task *verdict) {
  const hearing_t *hearing = verdict->args[0].data;
  const votes_t *votes = group->device.pinned_votes;
  kedge_error error, cause;
  if (votes->heard[0].absences == UNHEARD) {
    (void)kedge_task_cause(verdict, &cause);
    error_set(&error, KEDGE_ERROR_IO, "a node could not take part, and its run reports: %s", cause.message);
    group_fail(group, &error);
  } else if (votes->heard[0].stamp != votes->present.stamp * hearing->ranks_in_each) {
    error_set(&error, KEDGE_ERROR_IO,
              "a node got stale bytes: another rank has aborted, or has had other collectives since kedge_nccl_open");
    group_fail(group, &error);
  }
  for (uint32_t i = 0; i < hearing->votes; i++)
    if (votes->heard[i].absences) return votes->heard[i];
  return (vote_t){0};
}

static int judge(kedge_task *task, bool is_skipped) {
  lease_t *lease = task->user;
  kedge_nccl *group = lease->group;
  if (lease->owes_turn) lease->owes_turn = false; /* A planned graph's verdicts share their lease, and only read it. */
  kedge_error error;
  if (group_failure(group, &error)) return kedge_task_fail(task, error.message);
  const vote_t vote = count_votes(group, task);
  if (group_end_turn(group, &error)) return kedge_task_fail(task, error.message);
  if (!vote.absences || is_skipped) return 0;
  const bool is_one = vote.absences == 1;
  error_set(&error, KEDGE_ERROR_CALLBACK, "%s%u%s gave nothing, since the node was skipped or cancelled there",
            is_one ? "rank " : "", is_one ? vote.absent_rank : vote.absences, is_one ? "" : " ranks");
  return kedge_task_fail(task, error.message);
}

static int give_verdict(kedge_task *task) { return judge(task, false); }
static int skip_verdict(kedge_task *task) { return judge(task, true); }

static int do_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

/* Leases ----------------------------------------------------------------------------------------------------------- */

static lease_t *find_lease(kedge_nccl *group, uint32_t graph_id) {
  uv_mutex_lock(&group->lock);
  lease_t *lease = LIST_FIRST(&group->leases);
  while (lease && lease->chain.graph != graph_id) lease = LIST_NEXT(lease, link);
  uv_mutex_unlock(&group->lock);
  return lease;
}

static void end_lease(void *context) {
  lease_t *lease = context;
  kedge_nccl *group = lease->group;
  if (lease->owes_turn) {
    kedge_error error;
    error_set(&error, KEDGE_ERROR_IO, "a live graph has stopped before one of its nodes could take part");
    group_fail(group, &error);
  }
  uv_mutex_lock(&group->lock);
  if (lease->chain.graph) LIST_REMOVE(lease, link);
  uv_mutex_unlock(&group->lock);
  free(lease);
  group_release(group);
}

/* Only a live graph reports a count of nodes, and this graph has at least the gate. So the count tells its kind. */
static void begin_lease(kedge_graph *graph, kedge_nccl *group, lease_t *lease) {
  kedge_live_info live = {.struct_size = sizeof live};
  kedge_graph_describe(graph, &live);
  *lease = (lease_t){.group = group, .owes_turn = live.nodes > 0};
  atomic_fetch_add(&group->references, 1);
  if (live.nodes) return;
  lease->chain = kedge_add_token(graph, "NCCL's order");
  uv_mutex_lock(&group->lock);
  if (lease->chain.graph) LIST_INSERT_HEAD(&group->leases, lease, link);
  uv_mutex_unlock(&group->lock);
}

/* Adding ----------------------------------------------------------------------------------------------------------- */

typedef struct {
  kedge_graph *graph;
  kedge_nccl *group;
  const char *name;
  const operation_t *operation;
  const kedge_view *views;
  kedge_arg *args;   /* room for the operation and its views */
  kedge_node *after; /* the user's, with room for one more */
  size_t after_count;
} adder_t;

static kedge_node add_gate(const adder_t *adder, const lease_t *optional) {
  const bool is_collective = adder->operation->kind != KIND_EXCHANGE;
  kedge_arg args[2];
  args[0] = kedge_value(&is_collective, sizeof is_collective);
  if (optional) args[1] = kedge_write(optional->chain);
  return KEDGE_ADD_CALLBACK(adder->graph, .name = adder->name, .call = group_take_turn, .on_skip = group_take_turn,
                            .user = adder->group, .args = {args, optional ? 2 : 1}, .rendezvous = true,
                            .tickets = &adder->group->tickets);
}

static kedge_node add_work(const adder_t *adder, kedge_node gate) {
  const operation_t *operation = adder->operation;
  adder->args[0] = kedge_value(operation, sizeof *operation + operation->operand_count * sizeof(operand_t));
  for (size_t i = 0; i < operation->operand_count; i++) {
    const operand_t *operand = &operation->operands[i];
    adder->args[i + 1] =
        (operand->is_written ? operand->is_read ? kedge_update : kedge_write : kedge_read)(adder->views[i]);
  }
  adder->after[adder->after_count] = gate;
  return KEDGE_ADD_ENQUEUE(adder->graph, .name = adder->name, .call = do_work, .user = adder->group,
                           .args = {adder->args, operation->operand_count + 1},
                           .after = {adder->after, adder->after_count + 1}, .place = adder->group->place,
                           .replayable = true, .rendezvous = true, .on_skip = stand_in);
}

static kedge_node add_verdict(const adder_t *adder, lease_t *lease, kedge_view chain, kedge_node work) {
  const hearing_t hearing = operation_hearing(adder->group, adder->operation);
  const kedge_arg args[] = {kedge_value(&hearing, sizeof hearing), kedge_write(chain)};
  return KEDGE_ADD_CALLBACK(adder->graph, .name = adder->name, .call = give_verdict, .on_skip = skip_verdict,
                            .user = lease, .args = {args, chain.graph ? 2 : 1}, .after = KEDGE_NODES(work));
}

/* It takes the views that are only read too. A node that overwrites one is then not issued until the work has ended,
 * and so does not hold up a stream while the other ranks are late. */
static kedge_node add_release(const adder_t *adder, kedge_node verdict) {
  const operation_t *operation = adder->operation;
  for (size_t i = 0; i < operation->operand_count; i++)
    adder->args[i] = (operation->operands[i].is_written ? kedge_update : kedge_read)(adder->views[i]);
  return KEDGE_ADD_ENQUEUE(adder->graph, .name = adder->name, .call = do_nothing,
                           .args = {adder->args, operation->operand_count}, .after = KEDGE_NODES(verdict),
                           .place = adder->group->place, .replayable = true);
}

kedge_node nodes_refuse_for_memory(kedge_graph *graph) {
  kedge_error error;
  error_no_memory(&error);
  kedge_graph_fail(graph, error.status, error.message);
  return (kedge_node){0};
}

/* A live graph releases a finalizer once the next node has ended, so a new lease is kept just before the verdict. If
 * the graph has failed by then, the lease ends at once, and the verdict is not added. */
static kedge_node add_all(const adder_t *adder) {
  lease_t *known = find_lease(adder->group, adder->views[0].graph), *lease = known ? known : malloc(sizeof *lease);
  if (!lease) return nodes_refuse_for_memory(adder->graph);
  const kedge_node gate = add_gate(adder, known);
  if (!gate.graph) {
    if (!known) free(lease);
    return gate;
  }
  if (!known) begin_lease(adder->graph, adder->group, lease);
  const kedge_view chain = lease->chain;
  const kedge_node work = add_work(adder, gate);
  if (!known) kedge_graph_keep(adder->graph, end_lease, lease);
  const kedge_node verdict = add_verdict(adder, lease, chain, work);
  return add_release(adder, verdict).graph ? verdict : (kedge_node){0};
}

kedge_node nodes_add(kedge_graph *graph, kedge_nccl *group, const char *name, const operation_t *operation,
                     const kedge_view *views, kedge_nodes after) {
  const adder_t adder = {.graph = graph,
                         .group = group,
                         .name = name,
                         .operation = operation,
                         .views = views,
                         .args = calloc(operation->operand_count + 1, sizeof(kedge_arg)),
                         .after = calloc(after.count + 1, sizeof(kedge_node)),
                         .after_count = after.count};
  if (adder.after && after.count) memcpy(adder.after, after.items, after.count * sizeof(kedge_node));
  const kedge_node node = adder.args && adder.after ? add_all(&adder) : nodes_refuse_for_memory(graph);
  free(adder.args);
  free(adder.after);
  return node;
}
