#include "live/report.h"

#include "inspect/report_kernels.h"
#include "inspect/text.h"
#include "live/assemble.h"
#include "live/outlines.h"

/* Why chunks miss -------------------------------------------------------------------------------------------------- */

static uint32_t common_words(const indices_t *a, const indices_t *b) {
  uint32_t count = 0;
  while (count < MIN(a->count, b->count) && a->items[count] == b->items[count]) count++;
  return count;
}

static bool is_same_node(const declaration_t *a, uint32_t in_a, const declaration_t *b) {
  const node_decl_t *first = &a->nodes.items[in_a], *second = b->nodes.items;
  if (first->kind != second->kind || strcmp(a->names.items + first->name, b->names.items + second->name) != 0)
    return false;
  if (first->kind == NODE_KERNEL) return first->kernel == second->kernel;
  return (first->kind != NODE_CALLBACK && first->kind != NODE_ENQUEUE) || first->call == second->call;
}

/* Compares the chunk with the plan that begins most like it, and sets the member at which they part. */
static miss_reason_t find_reason(const live_t *live, const chunk_t *chunk, uint32_t *member) {
  const cached_plan_t *nearest = NULL;
  uint32_t common = 0;
  for (tree_node_t *node = tree_last_below(&live->plans, (tree_key_t){UINT64_MAX, 1}); node;
       node = tree_previous(node)) {
    const cached_plan_t *cached = CONTAINER_OF(node, cached_plan_t, node);
    uint32_t words = common_words(&cached->key, &chunk->key);
    bool is_alike = words || is_same_node(cached->plan->declared, 0, chunk->members.items[0].outline->declared);
    if (!is_alike || (nearest && words <= common)) continue;
    nearest = cached;
    common = words;
  }
  if (!nearest) return MISS_NEW;
  while (*member + 1 < chunk->members.count && chunk->members.items[*member + 1].key <= common) ++*member;
  if (common == MIN(nearest->key.count, chunk->key.count)) return MISS_LENGTH;
  if (common >= chunk->members.items[*member].key + KEY_SERIAL_WORDS) return MISS_ORDER;
  return is_same_node(nearest->plan->declared, *member, chunk->members.items[*member].outline->declared) ? MISS_OUTLINE
                                                                                                         : MISS_NODE;
}

/* The plan of a solo that is running is not in the tree, but it is most likely the latest solo's. */
static bool latest_solo_is_equal(const live_t *live, const chunk_t *chunk) {
  const chunk_t *latest = TAILQ_LAST(&live->solos, chunk_list);
  return latest && latest->key.count == chunk->key.count && common_words(&latest->key, &chunk->key) == chunk->key.count;
}

void report_note_miss(live_t *live, const chunk_t *chunk, bool has_equal) {
  uint32_t member = 0;
  miss_reason_t reason =
      has_equal || latest_solo_is_equal(live, chunk) ? MISS_IN_USE : find_reason(live, chunk, &member);
  live->info.misses++;
  live->misses[reason]++;
  live->missed_at[reason] = outline_label(chunk->members.items[member].outline, chunk->members.items[member].number);
}

/* Writing ---------------------------------------------------------------------------------------------------------- */

static void write_misses(const live_t *live, FILE *file) {
  static const char REASONS[MISS_REASONS][160] = {
      [MISS_NEW] = "began like no cached chunk. If it ran before, the loop is too long for the cache.",
      [MISS_IN_USE] = "equalled a chunk whose plan was still in use.",
      [MISS_LENGTH] = "ended at another node than before, as after a pause or an acquire.",
      [MISS_OUTLINE] = "had a node with another block, size, shape of a view, or `user` for a capture.",
      [MISS_NODE] = "had another node than before. A name that changes counts as another node.",
      [MISS_ORDER] = "had a node on another device, with its data elsewhere, or after other nodes than before."};
  for (miss_reason_t reason = 0; reason < MISS_REASONS; reason++) {
    if (!live->misses[reason]) continue;
    (void)fprintf(file, "    %zu %s The latest was at ", live->misses[reason], REASONS[reason]);
    text_put_plain(file, live->missed_at[reason].text);
    (void)fputs(".\n", file);
  }
}

static void write_pending(const live_t *live, FILE *file) {
  enum { MOST_NAMED = 8 };
  size_t solos = 0, admitted = live->open ? live->open->nodes : 0, starved = 0;
  for (const chunk_t *chunk = TAILQ_FIRST(&live->solos); chunk; chunk = TAILQ_NEXT(chunk, link)) solos++;
  for (const chunk_t *chunk = TAILQ_FIRST(&live->running); chunk; chunk = TAILQ_NEXT(chunk, link))
    admitted += chunk->nodes;
  for (const item_t *item = STAILQ_FIRST(&live->starved); item; item = STAILQ_NEXT(item, queued)) starved++;
  (void)fprintf(file,
                "  Pending: %zu in chunks of device work, %zu in chunks of their own, %zu waiting for memory, and %zu "
                "waiting for those.\n",
                admitted, solos, starved, live->info.pending - admitted - solos - starved);
  size_t named = 0;
  for (const chunk_t *chunk = TAILQ_FIRST(&live->solos); chunk && named < MOST_NAMED;
       chunk = TAILQ_NEXT(chunk, link), named++) {
    (void)fputs("    ", file);
    text_put_plain(file, outline_label(chunk->solo->instance.outline, chunk->solo->number).text);
    (void)fputs(run_state(chunk->run) == RUN_QUEUED ? " waits for device work.\n" : " is running.\n", file);
  }
}

static void write_report(const live_t *live, FILE *file) {
  const kedge_live_info *info = &live->info;
  (void)fprintf(file, "Live graph: %zu nodes, of which %zu have not ended.\n", info->nodes, info->pending);
  (void)fprintf(file,
                "  Chunks: %zu hits, which reused a plan, and %zu misses, which were planned. CUDA Graphs were "
                "replayed %zu times.\n",
                info->hits, info->misses, info->replays);
  write_misses(live, file);
  (void)fprintf(file, "  Outlines: %zu were new, and every other node had the outline of an earlier one.\n",
                (size_t)live->outlines_made);
  (void)fprintf(file, "  Moved: %zu bytes to devices, %zu to the host, and %zu between devices.\n",
                info->bytes_to_device, info->bytes_to_host, info->bytes_between_devices);
  (void)fprintf(file, "  Memory: at most %zu bytes on one device, with %zu evictions.\n", info->device_memory,
                info->evictions);
  for (uint32_t i = 0; i < live->kernel_codes.count; i++)
    report_put_check_gaps(label_of("kernel", live->kernel_codes.items[i].name, i), live->kernels.items[i].checked,
                          file);
  if (live->trap.error.status) {
    (void)fputs("  It has stopped: ", file);
    text_put_plain(file, live->trap.error.message);
    (void)fputs("\n", file);
  } else if (info->pending) {
    write_pending(live, file);
  }
}

static kedge_status write_entry(const void *live, FILE *file) {
  write_report(live, file);
  return KEDGE_OK;
}

void report_in_env_file(live_t *live) {
  if (!live->runtime->env_files.report.open || live_lock(live, NULL)) return;
  env_files_add_to_report(&live->runtime->env_files, write_entry, live);
  live_unlock(live);
}

kedge_status kedge_graph_write_report(const kedge_graph *graph, FILE *file, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = live_check_call(graph, "kedge_graph_write_report", error);
  if (!status)
    status =
        file ? runtime_check(graph->live->runtime, error) : error_set(error, KEDGE_ERROR_INVALID, "the file is NULL");
  if (!status) status = live_lock(graph->live, error);
  if (status) return status;
  write_report(graph->live, file);
  live_unlock(graph->live);
  return text_finish(file, "report", error);
}

void kedge_graph_describe(const kedge_graph *graph, kedge_live_info *info_out) {
  kedge_live_info info = {0};
  if (!live_check_call(graph, "kedge_graph_describe", NULL) && !live_lock(graph->live, NULL)) {
    info = graph->live->info;
    live_unlock(graph->live);
  }
  (void)desc_write(info_out, &info, DESC_TYPE(kedge_live_info), NULL);
}
