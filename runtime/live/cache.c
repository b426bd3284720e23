#include "live/cache.h"

#include "exec/describe.h"
#include "live/assemble.h"
#include "live/outlines.h"
#include "live/report.h"
#include "live/threads.h"

static cached_plan_t *cached_of(tree_node_t *node) { return CONTAINER_OF(node, cached_plan_t, node); }

/* Memory ----------------------------------------------------------------------------------------------------------- */

static void count_bytes(live_t *live, cached_plan_t *cached, size_t bytes) {
  FOR_DEVICES (device, cached->devices) live_count_memory(live, (memory_id_t)device, cached->bytes, bytes);
  cached->bytes = bytes;
}

static size_t least_room(const live_t *live, uint64_t devices) {
  size_t room = SIZE_MAX;
  FOR_DEVICES (device, devices) room = MIN(room, live_room(live, (memory_id_t)device));
  return room;
}

/* The planner places the nodes of a body, and moves data between a store's shards. */
uint64_t cache_devices_of(const live_t *live, const chunk_t *chunk) {
  const uint64_t all = machine_all_devices(&live->runtime->backend->machine);
  uint64_t devices = 0;
  FOR_EACH (member, chunk->members) {
    const uint32_t *key = chunk->key.items + member->key;
    const declaration_t *declared = member->outline->declared;
    if (key[KEY_DEVICE] != MEMORY_NONE) devices |= declared->controls.count ? all : bit(key[KEY_DEVICE]);
    for (uint32_t i = 0; i < declared->buffers.count; i++) {
      if (declared->buffers.items[i].kind == BUFFER_STORE) devices = all;
      if (memory_is_device((memory_id_t)key[KEY_MEMORIES + i])) devices |= bit(key[KEY_MEMORIES + i]);
    }
  }
  return devices;
}

/* Idle plans ------------------------------------------------------------------------------------------------------- */

static bool is_idle(const cached_plan_t *cached) { return !cached->chunks && !cached->is_preparing; }

static void set_listed(live_t *live, cached_plan_t *cached, bool is_listed) {
  if (is_listed && !cached->is_listed) tree_insert(&live->plans, &cached->node);
  if (!is_listed && cached->is_listed) tree_remove(&live->plans, &cached->node);
  cached->is_listed = is_listed;
}

static void leave_idle(live_t *live, cached_plan_t *cached) {
  TAILQ_REMOVE(&live->idle_plans[cached->kind], cached, link);
  live->idle_plan_counts[cached->kind]--;
}

static void destroy_idle(live_t *live, cached_plan_t *cached) {
  leave_idle(live, cached);
  set_listed(live, cached, false);
  count_bytes(live, cached, 0);
  kedge_plan_destroy(cached->plan);
  cached->plan = NULL;
  TAILQ_INSERT_HEAD(&live->spare_plans, cached, link);
}

static void join_idle(live_t *live, cached_plan_t *cached) {
  static const size_t MOST[PLAN_KINDS] = {MOST_IDLE_PLANS, MOST_IDLE_SOLO_PLANS, MOST_IDLE_PLANS_WITH_STATES};
  TAILQ_INSERT_TAIL(&live->idle_plans[cached->kind], cached, link);
  if (++live->idle_plan_counts[cached->kind] > MOST[cached->kind])
    destroy_idle(live, TAILQ_FIRST(&live->idle_plans[cached->kind]));
}

bool cache_free_one(live_t *live, memory_id_t device) {
  for (plan_kind_t kind = 0; kind < PLAN_KINDS; kind++)
    for (cached_plan_t *cached = TAILQ_FIRST(&live->idle_plans[kind]); cached; cached = TAILQ_NEXT(cached, link)) {
      if (!cached->bytes || !(cached->devices & bit(device))) continue;
      destroy_idle(live, cached);
      return true;
    }
  return false;
}

bool cache_will_free(const live_t *live, memory_id_t device) {
  FOR_EACH (cached, live->all_plans)
    if (!is_idle(*cached) && (*cached)->bytes && ((*cached)->devices & bit(device))) return true;
  return false;
}

void cache_forget_store(live_t *live, const kedge_store *store) {
  FOR_EACH (cached, live->all_plans)
    if ((*cached)->plan && is_idle(*cached) && declaration_has_store((*cached)->plan->declared, store))
      destroy_idle(live, *cached);
}

void cache_destroy(live_t *live) {
  FOR_EACH (cached, live->all_plans) kedge_plan_destroy((*cached)->plan);
}

/* Planning --------------------------------------------------------------------------------------------------------- */

/* A solo may have all the room that is left. Under a limit, other chunks have only tables, and can do without. */
static size_t limit_for(const live_t *live, const chunk_t *chunk, uint64_t devices) {
  if (!devices || (!chunk->solo && !live->has_limit)) return 0;
  size_t room = least_room(live, devices);
  return MAX(chunk->solo ? room : MIN(room, live->devices[first_device(devices)].limit / LIMIT_PART_FOR_TABLES), 1);
}

static cached_plan_t *new_entry(live_t *live, const chunk_t *chunk) {
  if (TAILQ_EMPTY(&live->spare_plans)) {
    cached_plan_t *made = ARENA_NEW(&live->arena, cached_plan_t, 1);
    ARRAY_PUSH(&live->arena, live->all_plans, made);
    TAILQ_INSERT_HEAD(&live->spare_plans, made, link);
  }
  cached_plan_t *cached = TAILQ_FIRST(&live->spare_plans);
  *cached = (cached_plan_t){.key = {cached->key.items, 0, cached->key.capacity},
                            .devices = cache_devices_of(live, chunk),
                            .link = cached->link};
  ARRAY_APPEND(&live->arena, cached->key, chunk->key.items, chunk->key.count);
  return cached;
}

static bool free_idle_on(live_t *live, uint64_t devices) {
  bool freed = false;
  FOR_DEVICES (device, devices)
    while (cache_free_one(live, (memory_id_t)device)) freed = true;
  return freed;
}

static kedge_status plan_chunk(live_t *live, chunk_t *chunk, uint64_t hash, kedge_error *error) {
  cached_plan_t *cached = new_entry(live, chunk);
  assemble_chunk(live, chunk);
  kedge_status status;
  do {
    status = chunk_plan_create(live->runtime, live->unfinished, live->kernels, limit_for(live, chunk, cached->devices),
                               &cached->plan, error);
  } while (status == KEDGE_ERROR_NO_MEMORY && !chunk->solo && free_idle_on(live, cached->devices));
  declaration_release(live->unfinished);
  live->unfinished = NULL;
  if (status) return status;
  TAILQ_REMOVE(&live->spare_plans, cached, link);
  cached->node.key = (tree_key_t){hash};
  cached->kind = chunk->members.count == 1 ? PLAN_OF_SOLO : PLAN_OF_MEMBERS;
  if (cached->plan->declared->states.count) cached->kind = PLAN_WITH_STATES;
  count_bytes(live, cached, describe_device_memory(cached->plan, NULL));
  chunk->plan = cached;
  return KEDGE_OK;
}

/* Preparing -------------------------------------------------------------------------------------------------------- */

/* A prepare keeps within the plan's own limit, so under a limit all of that is set aside meanwhile. */
static void prepare_if_it_pays(live_t *live, cached_plan_t *cached, const chunk_t *chunk) {
  const kedge_plan *plan = cached->plan;
  if (cached->is_prepared || !plan->replays || !live->runtime->backend->ops->compile_variant ||
      live->runtime->env_files.trace.open)
    return;
  if (chunk->members.count < FEWEST_NODES_TO_PREPARE && !plan->declared->controls.count) return;
  size_t bytes = live->has_limit ? MAX(plan->memory_limit, cached->bytes) : cached->bytes;
  if (bytes - cached->bytes > least_room(live, cached->devices) || !threads_start_preparer(live)) return;
  count_bytes(live, cached, bytes);
  cached->is_prepared = true;
  cached->is_preparing = true;
  TAILQ_INSERT_TAIL(&live->to_prepare, cached, link);
}

void cache_end_preparing(live_t *live, void *cached_plan) {
  cached_plan_t *cached = cached_plan;
  count_bytes(live, cached, describe_device_memory(cached->plan, NULL));
  cached->is_preparing = false;
  live->may_have_room = true;
  if (is_idle(cached)) join_idle(live, cached);
}

/* Lending ---------------------------------------------------------------------------------------------------------- */

static bool has_key(const cached_plan_t *cached, const indices_t *key) {
  return cached->key.count == key->count && memcmp(cached->key.items, key->items, key->count * sizeof *key->items) == 0;
}

/* A plan that is in use costs nothing to a chunk that follows its last run anyway. */
static cached_plan_t *find(live_t *live, const chunk_t *chunk, uint64_t hash, bool *has_equal) {
  cached_plan_t *least_used = NULL;
  size_t count = 0;
  for (tree_node_t *node = tree_last_below(&live->plans, (tree_key_t){hash, 1}); node && node->key.begin == hash;
       node = tree_previous(node)) {
    cached_plan_t *cached = cached_of(node);
    if (!has_key(cached, &chunk->key)) continue;
    if (!cached->chunks || (!chunk->solo && (cached->last_chunk & chunk->ancestors))) return cached;
    if (!least_used || cached->chunks < least_used->chunks) least_used = cached;
    count++;
  }
  *has_equal = count > 0;
  return !chunk->solo && count >= MOST_EQUAL_PLANS ? least_used : NULL;
}

kedge_status cache_lend(live_t *live, chunk_t *chunk, kedge_error *error) {
  const uint64_t hash = hash_mix(hash_lightly(0, chunk->key.items, chunk->key.count * sizeof *chunk->key.items), 0);
  bool has_equal = false;
  chunk->plan = find(live, chunk, hash, &has_equal);
  if (chunk->plan) {
    if (is_idle(chunk->plan)) leave_idle(live, chunk->plan);
    live->info.hits++;
    prepare_if_it_pays(live, chunk->plan, chunk);
  } else {
    kedge_status status = plan_chunk(live, chunk, hash, error);
    if (status) return status;
    report_note_miss(live, chunk, has_equal);
  }
  chunk->plan->chunks++;
  chunk->plan->last_chunk = chunk->bit;
  set_listed(live, chunk->plan, !chunk->solo);
  return KEDGE_OK;
}

void cache_give_back(live_t *live, const chunk_t *chunk) {
  cached_plan_t *cached = chunk->plan;
  kedge_plan_info plan = {.struct_size = sizeof plan};
  kedge_plan_describe(cached->plan, &plan);
  live->info.replays += plan.segments_replayed - cached->replays;
  cached->replays = plan.segments_replayed;
  live->info.bytes_to_device += plan.bytes_to_device;
  live->info.bytes_to_host += plan.bytes_to_host;
  live->info.bytes_between_devices += plan.bytes_between_devices;
  cached->chunks--;
  set_listed(live, cached, true);
  if (is_idle(cached)) join_idle(live, cached);
}
