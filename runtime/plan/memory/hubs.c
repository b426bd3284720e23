#include "plan/memory/hubs.h"

#include "plan/memory/rendezvous.h"
#include "plan/place/place.h"
#include "plan/tuning.h"

void hubs_init(hubs_t *hubs, planner_t *planner) {
  *hubs = (hubs_t){.planner = planner, .declared_uses = planner->program->uses.count};
}

static void prepare(hubs_t *hubs) {
  planner_t *planner = hubs->planner;
  if (hubs->read_counts) return;
  hubs->read_counts = SCRATCH(planner, uint32_t, planner->program->replicas.count);
  for (uint32_t i = 0; i < hubs->declared_uses; i++) {
    const view_use_t *use = planner_use(planner, i);
    if (use->replica != NONE && use->mode == MODE_READ) hubs->read_counts[use->replica]++;
  }
  hubs->scratch_hubs = arena_indices(&planner->scratch, planner->program->buffers.count);
  /* A write to a home waits for the previous run's use of it, which could make one rendezvous wait for another. */
  hubs->avoids_homes = rendezvous_cross_runs(planner);
}

static void add_hub(hubs_t *hubs, uint32_t replica, rect_t area) {
  if (!rect_empty(area)) ARRAY_PUSH(&hubs->planner->scratch, hubs->chosen, (hub_t){area, replica});
}

/* It takes memory on the host, so a plan that is short of that does without. */
static void choose_for_scratch(hubs_t *hubs, const view_use_t *use) {
  planner_t *planner = hubs->planner;
  if (planner->host_failures) return;
  uint32_t *hub = &hubs->scratch_hubs[use->buffer];
  if (*hub == NONE)
    *hub = planner_add_replica(planner, use->buffer, buffer_area(planner_buffer(planner, use->buffer)), MEMORY_PINNED);
  add_hub(hubs, *hub, use->area);
}

/* A home that has the whole view serves alone, and preferably one in the view's own memory. */
static void choose_homes(hubs_t *hubs, const view_use_t *use, memory_id_t memory) {
  const planner_t *planner = hubs->planner;
  uint32_t best = NONE;
  FOR_RANGE (home, planner_homes(planner, use->buffer)) {
    const replica_t *replica = planner_replica(planner, home);
    if (!rect_contains(home_owned(planner, home), use->area)) continue;
    if (best == NONE || replica->memory == memory) best = home;
  }
  if (best != NONE) add_hub(hubs, best, use->area);
  else
    FOR_RANGE (home, planner_homes(planner, use->buffer))
      add_hub(hubs, home, rect_common(home_owned(planner, home), use->area));
}

bool hubs_may_serve(hubs_t *hubs, const view_use_t *use) {
  const replica_t *target = planner_replica(hubs->planner, use->replica);
  bool has_room = rect_size(target->area) / rect_size(use->area) >= JOIN_THRESHOLD;
  if (target->is_home || has_room) return false;
  prepare(hubs);
  return (use->mode & MODE_WRITE) || hubs->read_counts[use->replica] == 1;
}

bool hubs_may_be_homes(hubs_t *hubs) {
  prepare(hubs);
  return !hubs->avoids_homes;
}

bool hubs_choose(hubs_t *hubs, const view_use_t *use, memory_id_t memory) {
  const planner_t *planner = hubs->planner;
  prepare(hubs);
  hubs->chosen.count = 0;
  if (!planner_homes(planner, use->buffer).count) choose_for_scratch(hubs, use);
  else if (hubs_may_be_homes(hubs)) choose_homes(hubs, use, memory);
  FOR_EACH (hub, hubs->chosen)
    if (!machine_connects(planner->machine, planner_replica(planner, hub->replica)->memory, memory)) return false;
  return hubs->chosen.count > 0;
}
