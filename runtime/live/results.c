#include "live/results.h"

#include "live/residency.h"

result_t results_of_area(const live_buffer_t *buffer, rect_t area) {
  FOR_PIECES (piece, &buffer->contents, area)
    if (piece->contents.result.cause) return piece->contents.result;
  return (result_t){0};
}

/* An error tells more than a choice to skip. */
static failure_t *worse(failure_t *first, failure_t *second) {
  return !first || (!first->error.status && second) ? second : first;
}

/* Returns the first remembered node from this number on, or NULL. */
static remembered_t *remembered_from(const live_t *live, uint64_t number) {
  tree_node_t *node = tree_first_from(&live->remembered, (tree_key_t){number});
  return node ? CONTAINER_OF(node, remembered_t, node) : NULL;
}

static remembered_t *find_remembered(const live_t *live, uint64_t number) {
  remembered_t *found = remembered_from(live, number);
  return found && found->node.key.begin == number ? found : NULL;
}

result_t results_before(const live_t *live, const item_t *item) {
  failure_t *cause = live->closing;
  if (!live->remembers_any) return (result_t){cause, cause != NULL};
  FOR_EACH (access, item->instance.accesses) {
    if (!(access->mode & MODE_READ)) continue;
    FOR_PIECES (piece, &access->buffer->contents, access->area) cause = worse(cause, piece->contents.result.cause);
  }
  FOR_EACH (number, item->after) {
    const remembered_t *earlier = find_remembered(live, *number);
    if (earlier) cause = worse(cause, earlier->cause);
  }
  return (result_t){cause, cause != NULL};
}

void results_mark(live_t *live, const access_t *access, result_t result) {
  if (!(access->mode & MODE_WRITE) || (!result.cause && !live->remembers_any)) return;
  FOR_PIECES (piece, &access->buffer->contents, access->area) {
    contents_t contents = piece->contents;
    contents.result = result;
    if (result.cause && !contents_are_written(&contents)) contents.had_writer = true;
    pieces_set_contents(&access->buffer->contents, rect_common(piece->area, access->area), contents);
  }
}

static void keep_if_earliest(live_t *live, uint64_t number, failure_t *failure) {
  if (live->first_failure && live->first_failure_number <= number) return;
  failure_retain(failure);
  failure_release(&live->pool, live->first_failure);
  live->first_failure = failure;
  live->first_failure_number = number;
}

static void forget(live_t *live, remembered_t *remembered) {
  tree_remove(&live->remembered, &remembered->node);
  failure_release(&live->pool, remembered->cause);
  remembered->next_spare = live->spare_remembered;
  live->spare_remembered = remembered;
}

/* A node that still waits may have an edge from an old one, so the search passes over those and comes round again. */
void results_forget_old(live_t *live, size_t nodes) {
  for (size_t i = 0; i < 2 * nodes && live->remembered.root; i++) {
    remembered_t *next = remembered_from(live, live->next_to_forget);
    const uint64_t number = next ? next->node.key.begin : live->next_number, end = number + REMEMBERED_OUTCOMES + 1;
    const bool is_old = end <= live->next_number;
    live->next_to_forget = is_old ? number + 1 : 0;
    if (is_old && !tree_first_overlapping(&live->items_by_number, &(tree_query_t){number + 1, end, UINT64_MAX}))
      forget(live, next);
  }
}

void results_remember(live_t *live, uint64_t number, result_t result) {
  if (!result.cause) return;
  failure_retain(result.cause);
  remembered_t *remembered = find_remembered(live, number);
  if (remembered) forget(live, remembered);
  remembered = live->spare_remembered ? live->spare_remembered : ARENA_NEW(&live->arena, remembered_t, 1);
  live->spare_remembered = remembered->next_spare;
  *remembered = (remembered_t){.node.key = {number}, .cause = result.cause};
  tree_insert(&live->remembered, &remembered->node);
  live->remembers_any = true;
  if (!result.was_skipped) keep_if_earliest(live, number, result.cause);
}

void results_note_error(live_t *live, const kedge_error *error) {
  failure_t *failure = failure_new(&live->pool, error);
  keep_if_earliest(live, live->next_number, failure);
  failure_release(&live->pool, failure);
}

kedge_status results_clear(live_t *live, kedge_error *error) {
  kedge_status status = live->first_failure ? error_copy(error, &live->first_failure->error) : error_clear(error);
  failure_release(&live->pool, live->first_failure);
  live->first_failure = NULL;
  if (!live->remembers_any) return status;
  while (live->remembered.root) forget(live, CONTAINER_OF(live->remembered.root, remembered_t, node));
  for (live_buffer_t *buffer = LIST_FIRST(&live->buffers); buffer; buffer = LIST_NEXT(buffer, link))
    if (!rect_empty(buffer_area(&buffer->declared)))
      results_mark(live, &(access_t){buffer, buffer_area(&buffer->declared), .mode = MODE_WRITE}, (result_t){0});
  live->remembers_any = false;
  return status;
}

/* A message begins with the node's label, which for a node with no name is a noun and "#index". */
void results_renumber(const chunk_t *chunk, kedge_error *error) {
  if (!error->node.graph) return;
  const uint32_t index = error->node.index;
  const uint64_t number = chunk->solo ? chunk->solo->number + index : chunk->members.items[index].number;
  error->node = number == NO_NUMBER ? (kedge_node){0} : (kedge_node){error->node.graph, (uint32_t)number};
  const kedge_error old = *error;
  const char *mark = old.message + strcspn(old.message, " ");
  if (number == NO_NUMBER || strncmp(mark, " #", 2) != 0) return;
  size_t digits = strspn(mark + 2, "0123456789");
  error_set(error, old.status, "%.*s #%u%s", (int)(mark - old.message), old.message, old.node.index, mark + 2 + digits);
  error->code = old.code;
  error->node = old.node;
}
