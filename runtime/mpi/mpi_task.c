/* An all-reduce is made of ordinary messages, because MPI's collectives must start in one order on every rank, and can
 * neither fail nor be cancelled. The parts are folded up a binomial tree in a fixed order, and rank 0's result is
 * handed back down. So every rank gets the same bits, whatever the timing.
 *
 * A rank's parent is that rank with its lowest set bit cleared. With four ranks, these are the hops:
 *
 *   rank 0   fold from 1, fold from 2, send to 2, send to 1
 *   rank 1   send to 0, receive from 0
 *   rank 2   fold from 3, send to 0, receive from 0, send to 3
 *   rank 3   send to 2, receive from 2 */
#include "mpi/mpi_task.h"

#include "base/element.h"
#include "mpi/exchange.h"

void mpi_tasks_plan_allreduce(kedge_mpi *group) {
  hop_t *hops = group->allreduce_hops;
  int count = 0;
  for (int64_t distance = 1; !(group->rank & distance) && group->rank + distance < group->size; distance *= 2)
    hops[count++] = (hop_t){.peer = group->rank + (int)distance, .folds = true};
  int children = count;
  if (group->rank != 0) {
    int parent = group->rank & (group->rank - 1);
    hops[count++] = (hop_t){.peer = parent, .sends = true};
    hops[count++] = (hop_t){.peer = parent};
  }
  for (int child = children - 1; child >= 0; child--) hops[count++] = (hop_t){.peer = hops[child].peer, .sends = true};
  group->allreduce_hop_count = count;
}

/* Failing ---------------------------------------------------------------------------------------------------------- */

void mpi_task_fail(mpi_task_t *task, const char *format, ...) {
  if (task->health != TASK_HEALTHY) return;
  task->health = TASK_FAILED;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(task->reason, sizeof task->reason, format, arguments);
  va_end(arguments);
}

/* Returns whether the task must not wait for its peers any more. If so, this also fails it. */
static bool fail_if_interrupted(const kedge_mpi *group, mpi_task_t *task) {
  const kedge_error *transport_error = &group->transport.error;
  if (kedge_task_cancelled(task->core_task))
    mpi_task_fail(task, "rank %d gave nothing: its run was cancelled", group->rank);
  else if (transport_error->status) mpi_task_fail(task, "on rank %d, %s", group->rank, transport_error->message);
  else if (group->closing) mpi_task_fail(task, "rank %d has closed its kedge_mpi", group->rank);
  else return false;
  return true;
}

void mpi_task_abandon(kedge_mpi *group, mpi_task_t *task) {
  if (!task->exchange || task->exchange->moving) return;
  if (fail_if_interrupted(group, task)) exchange_abandon(group, task->exchange);
}

/* Hops ------------------------------------------------------------------------------------------------------------- */

/* An all-reduce works on a copy and writes its view only at the end, so the view is untouched if it fails. */
static void begin_allreduce(const kedge_mpi *group, mpi_task_t *task) {
  size_t bytes = task->node.payload.bytes;
  if (task->health != TASK_HEALTHY || !bytes) return;
  bool has_children = group->allreduce_hops[0].folds;
  task->result = malloc(has_children ? 2 * bytes : bytes);
  if (!task->result) {
    mpi_task_fail(task, "rank %d is out of host memory", group->rank);
    return;
  }
  task->child_part = task->result + bytes;
  region_pack(task->result, task->view);
}

static void begin_hop(kedge_mpi *group, mpi_task_t *task) {
  hop_t hop = {.peer = task->node.peer, .sends = task->node.kind == KIND_SEND};
  region_t data = task->view;
  if (task->node.kind == KIND_ALLREDUCE) {
    hop = group->allreduce_hops[task->hops_done];
    data = region_packed(hop.folds ? task->child_part : task->result, task->node.payload.bytes);
  }
  /* An interrupted task begins the exchange all the same, since the peer expects one control message from it. */
  bool interrupted = fail_if_interrupted(group, task);
  list_move_to_end(&group->waiting_tasks, &task->link);
  exchange_begin(group, task, hop, data);
  if (interrupted && task->exchange) exchange_abandon(group, task->exchange);
}

void mpi_task_end_hop(kedge_mpi *group, mpi_task_t *task) {
  const payload_info_t *payload = &task->node.payload;
  if (task->result && task->health == TASK_HEALTHY && group->allreduce_hops[task->hops_done].folds)
    element_fold(payload->type, payload->reduction, task->result, task->child_part, payload->bytes);
  task->hops_done++;
  task->exchange = NULL;
  list_move_to_end(&group->ready_tasks, &task->link);
}

bool mpi_tasks_advance(kedge_mpi *group) {
  bool any_ready = !list_is_empty(&group->ready_tasks);
  while (!list_is_empty(&group->ready_tasks)) {
    mpi_task_t *task = CONTAINER_OF(list_pop(&group->ready_tasks), mpi_task_t, link);
    bool is_allreduce = task->node.kind == KIND_ALLREDUCE;
    int hop_count = is_allreduce ? group->allreduce_hop_count : 1;
    if (is_allreduce && task->hops_done == 0) begin_allreduce(group, task);
    if (task->hops_done < hop_count) begin_hop(group, task);
    else list_move_to_end(&group->done_tasks, &task->link);
  }
  return any_ready;
}

/* Finishing -------------------------------------------------------------------------------------------------------- */

static int callback_result(const mpi_task_t *task) {
  if (task->health == TASK_HEALTHY) return 0;
  if (task->from_on_skip || task->health == TASK_SKIPPED || kedge_task_cancelled(task->core_task)) return KEDGE_SKIP;
  return kedge_task_fail(task->core_task, task->reason);
}

void mpi_task_finish(mpi_task_t *task) {
  if (task->result && task->health == TASK_HEALTHY) region_unpack(task->view, task->result);
  kedge_task_finish(task->core_task, callback_result(task));
  free(task->result);
  free(task);
}
