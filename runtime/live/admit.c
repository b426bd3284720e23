#include "live/admit.h"

#include "live/buffers.h"
#include "live/chunks.h"
#include "live/items.h"
#include "live/mirrors.h"
#include "live/outlines.h"
#include "live/place.h"
#include "live/residency.h"
#include "live/results.h"
#include "live/shadow.h"
#include "live/solos.h"

static const node_decl_t *node_of(const item_t *item) { return item->instance.outline->declared->nodes.items; }

static bool is_join(const item_t *item) { return node_of(item)->kind == NODE_CALLBACK && !item->is_solo; }

/* Nodes that cannot run -------------------------------------------------------------------------------------------- */

static kedge_status refuse_unwritten(const item_t *item, kedge_error *error) {
  FOR_EACH (access, item->instance.accesses) {
    if (access->buffer->declared.kind != BUFFER_SCRATCH || !(access->mode & MODE_READ) || access->may_be_unwritten)
      continue;
    FOR_PIECES (piece, &access->buffer->contents, access->area)
      if (!contents_are_written(&piece->contents) && !piece->contents.had_writer)
        return error_set(error, KEDGE_ERROR_INVALID, "it reads %s %s, which no earlier node has written: fill it first",
                         access->buffer->claim.label.text, rect_label(rect_common(piece->area, access->area)).text);
  }
  return KEDGE_OK;
}

static kedge_status check_homes(const item_t *item, kedge_error *error) {
  kedge_status status = KEDGE_OK;
  FOR_EACH (access, item->instance.accesses)
    if (!status) status = shadow_compare(access->buffer, access->area, error);
  return status;
}

/* Members ---------------------------------------------------------------------------------------------------------- */

static memory_id_t memory_of(const item_t *item, const access_t *access) {
  return binding_memory(&item->instance, access->binding);
}

/* An unsettled member may be skipped, and must then leave the old value of what it was to write. So it needs that value
 * in place even if it does not read it. */
static bool finds_in_place(const item_t *item) {
  FOR_EACH (access, item->instance.accesses)
    if ((access->mode & MODE_UPDATE) && !residency_has(access->buffer, access->area, memory_of(item, access)))
      return false;
  return true;
}

static void follow_earlier(live_t *live, chunk_t *chunk, const item_t *item, bool has_data) {
  FOR_EACH (access, item->instance.accesses) {
    chunk_follow_users(live, chunk, access);
    if (has_data && (access->mode & MODE_READ))
      chunk_follow_arrivals(live, chunk, replica_in(access->buffer, memory_of(item, access)), access->area);
  }
  FOR_EACH (number, item->after) chunk_follow_node(live, chunk, *number);
}

static void fetch_reads(live_t *live, const item_t *item) {
  FOR_EACH (access, item->instance.accesses)
    if (access->mode & MODE_READ)
      residency_fetch(live, access->buffer, access->area, memory_of(item, access), !item->is_solo);
}

/* A node that does not run keeps its place in the order, as a join. */
static admission_t add_member(live_t *live, item_t *item) {
  const bool has_data = !item->result.cause && !is_join(item);
  if (has_data) fetch_reads(live, item);
  chunk_t *chunk = chunks_open(live);
  follow_earlier(live, chunk, item, has_data);
  uint32_t member = has_data ? chunk_add_member(live, chunk, &item->instance, item->number)
                             : chunk_add_join(live, chunk, item->number);
  if (has_data && node_of(item)->kind == NODE_ENQUEUE) chunk->first_unsettled = MIN(chunk->first_unsettled, member);
  results_remember(live, item->number, item->result);
  FOR_EACH (access, item->instance.accesses) {
    users_note(&access->buffer->admitted, access->area, access_stores(access), &chunk->owner, member);
    if (has_data) residency_write(access, memory_of(item, access));
    else results_mark(live, access, item->result);
    if (chunk->first_unsettled != NONE && (access->mode & MODE_WRITE))
      ARRAY_PUSH(&live->arena, chunk->writes, (member_write_t){*access, member});
  }
  finalizers_move(&chunk->finalizers, &item->finalizers);
  item_end(live, item);
  return ADMITTED;
}

/* Solos ------------------------------------------------------------------------------------------------------------ */

static admission_t start_solo(live_t *live, chunk_t *chunk) {
  const item_t *item = chunk->solo;
  if (!item->result.cause) fetch_reads(live, item);
  follow_earlier(live, chunk, item, !item->result.cause);
  solo_start(live, chunk);
  return ADMITTED_SOLO;
}

/* An enqueue node may be left out because it cannot be planned, and then has no stream for its on_skip. */
static admission_t leave_out(live_t *live, item_t *item) {
  if (!node_has_on_skip(node_of(item))) return add_member(live, item);
  place_on_device(live, item);
  chunk_t *chunk;
  kedge_error error;
  if (!solo_plan(live, item, &chunk, &error)) return start_solo(live, chunk);
  if (node_of(item)->kind == NODE_CALLBACK) live_must(live, error_copy(&live->trap.error, &error));
  return add_member(live, item);
}

static admission_t fail(live_t *live, item_t *item, const kedge_error *cause) {
  kedge_error error = *cause;
  if (!cause->node.graph) {
    error_set(&error, cause->status, "%s: %s", outline_label(item->instance.outline, item->number).text,
              cause->message);
    error.code = cause->code;
    error.node = (kedge_node){live->id, (uint32_t)item->number};
  }
  item->result = (result_t){failure_new(&live->pool, &error)};
  return leave_out(live, item);
}

/* Admitting -------------------------------------------------------------------------------------------------------- */

/* Gets a node its replicas, and a solo its chunk with a plan. If there can be no room for a solo's mirrors, there may
 * be for just its views, or on another device. */
static room_t find_room(live_t *live, item_t *item, bool first_in_line, chunk_t **chunk, kedge_error *error) {
  for (;;) {
    room_t room = mirrors_provide(live, &item->instance, first_in_line, error);
    if (room == ROOM_NOW && (!item->is_solo || !solo_plan(live, item, chunk, error))) return ROOM_NOW;
    if (room == ROOM_NOW && error->status != KEDGE_ERROR_NO_MEMORY) return ROOM_NEVER;
    if (room == ROOM_NOW) room = solo_make_room(live, item, first_in_line);
    if (room == ROOM_LATER || (room == ROOM_NEVER && !(item->is_solo && place_another_way(live, item)))) return room;
  }
}

static bool may_join_unsettled(const item_t *item) { return !item->is_solo && (is_join(item) || finds_in_place(item)); }

/* Only the edges of the open chunk can tell a node what became of the unsettled members. So a node that needs anything
 * else first has that chunk cut and settled. Returns false if that takes time. */
static bool settle_for(live_t *live, item_t *item, bool first_in_line) {
  if (!item->is_solo) chunks_cut_if_full(live, &item->instance);
  if (!chunks_settle(live)) return false;
  if (!chunks_open_is_unsettled(live)) return true;
  kedge_error error;
  place_on_device(live, item);
  bool joins = !results_before(live, item).cause && !refuse_unwritten(item, &error) && may_join_unsettled(item) &&
               (is_join(item) || mirrors_provide(live, &item->instance, first_in_line, &error) == ROOM_NOW);
  if (!joins) chunks_cut(live);
  return chunks_settle(live);
}

static admission_t admit_node(live_t *live, item_t *item, bool first_in_line) {
  if (!settle_for(live, item, first_in_line)) return HELD_UP;
  item->result = results_before(live, item);
  failure_retain(item->result.cause);
  if (item->result.cause) return leave_out(live, item);
  kedge_error error;
  if (refuse_unwritten(item, &error)) return fail(live, item, &error);
  if (is_join(item)) return add_member(live, item);

  place_on_device(live, item);
  if (node_of(item)->kind == NODE_ENQUEUE && !item->is_solo)
    FOR_EACH (access, item->instance.accesses)
      if (access->mode == MODE_WRITE && !residency_has(access->buffer, access->area, memory_of(item, access)))
        item->is_solo = true;
  chunk_t *chunk = NULL;
  room_t room = check_homes(item, &error) ? ROOM_NEVER : find_room(live, item, first_in_line, &chunk, &error);
  if (room == ROOM_NOW) return item->is_solo ? start_solo(live, chunk) : add_member(live, item);
  if (room == ROOM_LATER) {
    chunks_cut(live);
    return STARVED;
  }
  return fail(live, item, &error);
}

void admit_new(live_t *live, item_t *item) {
  item_wait_for_earlier(live, item);
  if (!item->blockers) {
    admission_t admission = STAILQ_EMPTY(&live->ready) ? admit_node(live, item, STAILQ_EMPTY(&live->starved)) : HELD_UP;
    if (admission == ADMITTED) return;
    if (admission == HELD_UP) STAILQ_INSERT_TAIL(&live->ready, item, queued);
    if (admission == STARVED) STAILQ_INSERT_TAIL(&live->starved, item, queued);
  }
  item_list(live, item);
}

/* Returns false if the node is held up. */
static bool admit_first(live_t *live, item_queue_t *queue) {
  item_t *item = STAILQ_FIRST(queue);
  STAILQ_REMOVE_HEAD(queue, queued);
  if (item->kind != ITEM_NODE) {
    (item->kind == ITEM_DROP ? buffers_go_on_dropping : mirrors_free)(live, item);
    return true;
  }
  const bool was_starved = queue == &live->starved;
  const admission_t admission = admit_node(live, item, was_starved || STAILQ_EMPTY(&live->starved));
  if (admission == HELD_UP || (admission == STARVED && was_starved)) STAILQ_INSERT_HEAD(queue, item, queued);
  else if (admission == STARVED) STAILQ_INSERT_TAIL(&live->starved, item, queued);
  if (admission == STARVED && was_starved) live->may_have_room = false;
  return admission != HELD_UP;
}

void admit_ready(live_t *live) {
  bool goes_on = chunks_settle(live);
  while (goes_on) {
    bool retries = live->may_have_room && !STAILQ_EMPTY(&live->starved);
    item_queue_t *queue = retries ? &live->starved : &live->ready;
    goes_on = !STAILQ_EMPTY(queue) && admit_first(live, queue);
  }
}
