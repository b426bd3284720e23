#include "live/chunks.h"

#include "exec/outcomes.h"
#include "live/admit.h"
#include "live/assemble.h"
#include "live/cache.h"
#include "live/draft.h"
#include "live/items.h"
#include "live/outlines.h"
#include "live/results.h"
#include "live/shadow.h"
#include "live/solos.h"
#include "live/threads.h"
#include "model/alignment.h"

void chunks_sweep(live_t *live) {
  for (chunk_t *chunk = TAILQ_FIRST(&live->unswept); chunk; chunk = TAILQ_FIRST(&live->unswept)) {
    TAILQ_REMOVE(&live->unswept, chunk, link);
    pieces_remove_all(&chunk->owner);
    chunk->owner.has_ended = false;
    chunk_discard(live, chunk);
  }
}

static chunk_t *take_chunk(live_t *live, bool gathers) {
  chunks_sweep(live);
  chunk_t *chunk = TAILQ_FIRST(&live->spare_chunks[gathers]);
  if (chunk) {
    TAILQ_REMOVE(&live->spare_chunks[gathers], chunk, link);
  } else {
    chunk = ARENA_NEW(&live->arena, chunk_t, 1);
    ARRAY_PUSH(&live->arena, live->all_chunks, chunk);
  }
  uint32_t *counts[] = {&chunk->members.count, &chunk->key.count,     &chunk->params.count, &chunk->bindings.count,
                        &chunk->users.count,   &chunk->follows.count, &chunk->writes.count};
  for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = 0;
  chunk->live = live;
  chunk->gathers = gathers;
  chunk->name = chunk_new_name(live->runtime);
  chunk->bit = bit(live->chunks_made++ % 64);
  chunk->ancestors = 0;
  chunk->last_follower = 0;
  chunk->follows_open = false;
  chunk->least_rank = UINT64_MAX;
  chunk->least_number = NO_NUMBER;
  chunk->greatest_number = 0;
  chunk->nodes = 0;
  chunk->first_unsettled = NONE;
  chunk->solo = NULL;
  chunk->plan = NULL;
  return chunk;
}

chunk_t *chunk_new(live_t *live) { return take_chunk(live, false); }

void chunk_discard(live_t *live, chunk_t *chunk) {
  FOR_EACH (member, chunk->members) outline_release(live, member->outline);
  TAILQ_INSERT_HEAD(&live->spare_chunks[chunk->gathers], chunk, link);
}

/* Ordering --------------------------------------------------------------------------------------------------------- */

static void follow(live_t *live, chunk_t *chunk, chunk_t *earlier, uint32_t member, bool only_orders) {
  if (earlier == chunk) {
    ARRAY_PUSH(&live->arena, live->edges, 2 * member + only_orders);
    return;
  }
  if (earlier->last_follower == chunk->name) return;
  earlier->last_follower = chunk->name;
  ARRAY_PUSH(&live->arena, chunk->follows, earlier->name);
  chunk->ancestors |= earlier->ancestors | earlier->bit;
  if (earlier == live->open) chunk->follows_open = true;
}

static void follow_piece(live_t *live, chunk_t *chunk, const piece_t *piece, bool only_orders) {
  follow(live, chunk, CONTAINER_OF(piece->owner, chunk_t, owner), piece->member, only_orders);
}

/* A reader follows the last writer, so a write that follows the reader needs no edge from that writer. */
void chunk_follow_users(live_t *live, chunk_t *chunk, const access_t *access) {
  const users_t *users = &access->buffer->admitted;
  bool is_all_read = false;
  if (access_stores(access))
    FOR_PIECES (piece, &users->reads, access->area) {
      follow_piece(live, chunk, piece, true);
      is_all_read |= rect_contains(piece->area, access->area);
    }
  if (is_all_read && !(access->mode & MODE_READ)) return;
  FOR_PIECES (piece, &users->writes, access->area) follow_piece(live, chunk, piece, !(access->mode & MODE_READ));
}

void chunk_follow_arrivals(live_t *live, chunk_t *chunk, const live_replica_t *replica, rect_t area) {
  FOR_PIECES (piece, &replica->arrivals, area) follow_piece(live, chunk, piece, false);
}

static bool follow_if_member(live_t *live, chunk_t *chunk, chunk_t *earlier, uint64_t number) {
  if (number < earlier->least_number || number > earlier->greatest_number) return false;
  for (uint32_t i = earlier->members.count; i--;) {
    if (earlier->members.items[i].number != number) continue;
    follow(live, chunk, earlier, i, false);
    return true;
  }
  return false;
}

void chunk_follow_node(live_t *live, chunk_t *chunk, uint64_t number) {
  if (live->open && follow_if_member(live, chunk, live->open, number)) return;
  chunk_t *earlier = TAILQ_LAST(&live->running, chunk_list);
  while (earlier && !follow_if_member(live, chunk, earlier, number)) earlier = TAILQ_PREV(earlier, chunk_list, link);
}

/* Members ---------------------------------------------------------------------------------------------------------- */

/* Of two edges from one member, the one that passes on a skip sorts first. */
static void add_edges(live_t *live, chunk_t *chunk, uint32_t key) {
  if (live->edges.count > 1) indices_sort_unique(&live->edges);
  for (uint32_t i = 0; i < live->edges.count; i++) {
    if (i && live->edges.items[i - 1] / 2 == live->edges.items[i] / 2) continue;
    ARRAY_PUSH(&live->arena, chunk->key, live->edges.items[i]);
    chunk->key.items[key + KEY_EDGE_COUNT]++;
  }
  live->edges.count = 0;
}

static void add_bindings(live_t *live, chunk_t *chunk, const instance_t *instance) {
  const uint32_t count = instance->bindings.count;
  ARRAY_RESERVE(&live->arena, chunk->bindings, count);
  ARRAY_RESERVE(&live->arena, chunk->key, count);
  chunk_binding_t *addresses = chunk->bindings.items + chunk->bindings.count;
  uint32_t *memories = chunk->key.items + chunk->key.count;
  chunk->bindings.count += count;
  chunk->key.count += count;
  for (uint32_t i = 0; i < count; i++) {
    const binding_t *binding = &instance->bindings.items[i];
    const memory_id_t memory = binding_memory(instance, i);
    const live_replica_t *replica = binding->buffer ? replica_in(binding->buffer, memory) : NULL;
    chunk_binding_t bound = {(char *)REPLICA_ALIGNMENT};
    if (replica && replica->base)
      bound = (chunk_binding_t){(char *)((uintptr_t)replica->base + binding->offset), replica->allocation};
    addresses[i] = bound;
    memories[i] = replica ? replica->memory : memory;
  }
}

/* Any order of the outlines will do. Among tiles of one outline, the one that writes its buffer's first element is
 * lowest. */
static uint64_t rank_of(const instance_t *instance) {
  const uint64_t rank = outline_hash(instance->outline) | 1;
  FOR_EACH (access, instance->accesses)
    if ((access->mode & MODE_WRITE) && !access->area.x0 && !access->area.y0) return rank - 1;
  return rank;
}

uint32_t chunk_add_member(live_t *live, chunk_t *chunk, const instance_t *instance, uint64_t number) {
  const uint64_t serial = outline_serial(instance->outline);
  const uint32_t head[KEY_MEMORIES] = {(uint32_t)serial, (uint32_t)(serial >> 32), instance->device};
  const uint32_t key = ARRAY_APPEND(&live->arena, chunk->key, head, KEY_MEMORIES);
  add_bindings(live, chunk, instance);
  add_edges(live, chunk, key);
  ARRAY_APPEND(&live->arena, chunk->params, instance->params.items, instance->params.count);
  FOR_EACH (user, instance->users) ARRAY_PUSH(&live->arena, chunk->users, *user);
  outline_retain(live, instance->outline);
  threads_note_member(live);
  if (number != NO_NUMBER) {
    chunk->least_rank = MIN(chunk->least_rank, rank_of(instance));
    chunk->least_number = MIN(chunk->least_number, number);
    chunk->greatest_number = MAX(chunk->greatest_number, number);
    chunk->nodes++;
  }
  return ARRAY_PUSH(&live->arena, chunk->members, (member_t){instance->outline, number, key});
}

uint32_t chunk_add_join(live_t *live, chunk_t *chunk, uint64_t number) {
  draft_join(live, &live->own_instance);
  live->own_instance.outline = outlines_take(live);
  uint32_t member = chunk_add_member(live, chunk, &live->own_instance, number);
  outline_release(live, live->own_instance.outline);
  return member;
}

/* Settling --------------------------------------------------------------------------------------------------------- */

static _Noreturn void break_for(live_t *live, const chunk_t *chunk, const kedge_error *error) {
  live->trap.error = *error;
  results_renumber(chunk, &live->trap.error);
  trap_spring(&live->trap);
}

/* A run keeps only its earliest error, so any other node that failed gets a plain one. */
static failure_t *new_failure(live_t *live, const chunk_t *chunk, uint32_t member, kedge_error error) {
  if (error.node.index != member) {
    error_set(&error, KEDGE_ERROR_CALLBACK, "%s failed", node_label(chunk->plan->plan->declared, member).text);
    error.node = (kedge_node){live->id, member};
  }
  results_renumber(chunk, &error);
  return failure_new(&live->pool, &error);
}

/* Nodes have been admitted on trust that those before the first unsettled one succeed. */
static void settle(live_t *live, const chunk_t *chunk) {
  kedge_error error;
  error_rank_t rank = chunk_error(chunk->run, &error);
  live->unsettled = NULL;
  if (rank == RANK_NO_ERROR) return;
  if (rank != RANK_NODE || error.node.index < chunk->first_unsettled) break_for(live, chunk, &error);
  failure_t *first = new_failure(live, chunk, error.node.index, error);
  const member_write_t *write = chunk->writes.items, *end = write + chunk->writes.count;
  for (uint32_t i = chunk->first_unsettled; i < chunk->members.count; i++) {
    kedge_outcome outcome = run_kept_outcome(chunk->run, i);
    if (outcome == KEDGE_NODE_UNKNOWN) live_must(live, error_no_memory(&live->trap.error));
    failure_t *own = outcome == KEDGE_NODE_FAILED ? new_failure(live, chunk, i, error) : NULL;
    const result_t result = outcome == KEDGE_NODE_SKIPPED ? (result_t){first, true} : (result_t){own};
    results_remember(live, chunk->members.items[i].number, result);
    for (; write < end && write->member == i; write++) results_mark(live, &write->access, result);
    failure_release(&live->pool, own);
  }
  failure_release(&live->pool, first);
}

bool chunks_settle(live_t *live) {
  if (live->unsettled && run_state(live->unsettled->run) >= RUN_ISSUED) settle(live, live->unsettled);
  return !live->unsettled;
}

/* Ending ----------------------------------------------------------------------------------------------------------- */

static void end_chunk(live_t *live, void *context) {
  chunk_t *chunk = context;
  const kedge_run *run = chunk->run;
  bool may_fail =
      chunk->solo ? run->error_rank <= RANK_NODE : chunk->first_unsettled != NONE && run->error_rank == RANK_NODE;
  if (run->error.status && !may_fail) break_for(live, chunk, &run->error);
  if (live->unsettled == chunk) settle(live, chunk);
  if (chunk->first_unsettled == NONE)
    FOR_EACH (write, chunk->writes) shadow_refresh(write->access.buffer, write->access.area);
  cache_give_back(live, chunk);
  if (chunk->solo) solo_end(live, chunk);
  chunk->owner.has_ended = true;
  owner_release_waiters(live, &chunk->owner);
  finalizers_move(&live->due, &chunk->finalizers);
  live->info.pending -= chunk->nodes;
  live->chunks_ended++;
  live->may_have_room = true;
  TAILQ_INSERT_TAIL(&live->unswept, chunk, link);
  /* No add may be coming that would fill the chunk of the nodes that this one held up. */
  const size_t items = live->items;
  admit_ready(live);
  if (live->items != items) chunks_cut(live);
}

/* The run's plan keeps the graph's memory alive until this has returned. */
static void on_done(const kedge_error *error, void *context) {
  (void)error;
  chunk_t *chunk = context;
  live_t *live = chunk->live;
  live_lock(live, NULL);
  kedge_run *run = chunk->run;
  if (chunk->solo) TAILQ_REMOVE(&live->solos, chunk, link);
  else TAILQ_REMOVE(&live->running, chunk, link);
  live_call_and_unlock(live, end_chunk, chunk, NULL);
  kedge_run_release(run);
}

/* Starting --------------------------------------------------------------------------------------------------------- */

static void submit(live_t *live, chunk_t *chunk, const kedge_stream *stream, bool more_follow) {
  kedge_error error;
  if (runtime_check(live->runtime, &error) || (!chunk->plan && cache_lend(live, chunk, &error)))
    break_for(live, chunk, &error);
  const failure_t *cause = chunk->solo ? chunk->solo->result.cause : NULL;
  const chunk_run_t run = {.params = chunk->params.items,
                           .bindings = chunk->bindings.items,
                           .users = chunk->users.items,
                           .ticket = chunk->solo ? chunk->solo->ticket : 0,
                           .name = chunk->name,
                           .follows = chunk->follows.items,
                           .follows_count = chunk->follows.count,
                           .stream = stream,
                           .skip_cause = cause ? &cause->error : NULL,
                           .on_done = on_done,
                           .user = chunk,
                           .client = chunk->solo || chunk->finalizers ? NULL : live,
                           .prefers_worker = more_follow && chunk->first_unsettled == NONE};
  if (chunk_submit(chunk->plan->plan, &run, &chunk->run, &error)) break_for(live, chunk, &error);
  if (chunk->solo) TAILQ_INSERT_TAIL(&live->solos, chunk, link);
  else TAILQ_INSERT_TAIL(&live->running, chunk, link);
}

void chunk_start(live_t *live, chunk_t *chunk, const kedge_stream *optional) {
  if (chunk->follows_open) chunks_cut(live);
  submit(live, chunk, optional, false);
}

chunk_t *chunks_open(live_t *live) {
  if (live->open) return live->open;
  live->open = take_chunk(live, true);
  live->open->shortest = live->short_chunks_left ? SHORTEST_CHUNK_AFTER_WAIT : SHORTEST_FULL_CHUNK;
  if (live->short_chunks_left) live->short_chunks_left--;
  threads_wake_timer(live);
  return live->open;
}

static void cut(live_t *live, bool more_follow) {
  chunk_t *chunk = live->open;
  if (!chunk) return;
  live->open = NULL;
  submit(live, chunk, NULL, more_follow);
  if (chunk->first_unsettled != NONE) live->unsettled = chunk;
}

/* A loop should give the same chunks each time round, wherever in it the last pause fell. So a chunk that is long
 * enough ends before the node with the lowest rank in it, which is the same node in every round. */
void chunks_cut_if_full(live_t *live, const instance_t *instance) {
  const chunk_t *open = live->open;
  if (open && (open->members.count >= LONGEST_CHUNK ||
               (open->nodes >= open->shortest && rank_of(instance) <= open->least_rank)))
    cut(live, true);
}

void chunks_cut(live_t *live) { cut(live, false); }

void chunks_flush(live_t *live, void *unused) {
  (void)unused;
  chunks_cut(live);
}

void chunks_cancel_solos(live_t *live) {
  for (chunk_t *chunk = TAILQ_FIRST(&live->solos); chunk; chunk = TAILQ_NEXT(chunk, link)) kedge_run_cancel(chunk->run);
}
