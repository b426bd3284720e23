/* Chooses what a body borrows, and where.
 *
 * The body's uses of one buffer fall into groups that overlap, and each group becomes a buffer of the body's scope. A
 * group can have a loan in each memory, around its uses there. All of a group's loans are made valid at the end of each
 * iteration, so it gets only those that pay or are needed:
 *
 * - where it is read before anything in the body writes it, since the next iteration will want it there;
 * - where a use lies in no other loan, since every use must lie in one.
 *
 * So a view that a kernel updates and a callback then reads is lent on the device alone. Slabs with halos are lent on
 * each of their devices, and only the halos move. Stores stay in their shards, and tokens have no bytes to lend. */
#include "plan/scopes/scopes.h"

#include "plan/memory/limits.h"
#include "plan/tuning.h"

/* The uses of a group in one memory. */
typedef struct {
  rect_t area;
  memory_id_t memory;
  bool is_lent;
} site_t;

typedef struct {
  uint32_t buffer;  /* among the splitter's */
  uint32_t sites;   /* a list of indices into the lender's `sites` */
  rect_t area;      /* around all its uses */
  bool is_written;  /* by a use that has been visited */
  bool is_implicit; /* Some node finds it by itself, so it is lent only at its home. */
} group_t;

typedef struct {
  splitter_t *splitter;
  arena_t *arena;
  range_t nodes; /* of the bodies */
  control_plan_t *planned;
  ARRAY(use_decl_t *) uses; /* of the bodies, one after the other */
  uint32_t first_of_else;   /* among those */
  uint32_t loan_count;
  ARRAY(group_t) groups; /* at the indices of the scope's buffers */
  ARRAY(site_t) sites;
  list_cells_t cells;
  size_t lent_bytes[MAX_DEVICES];
} lender_t;

static const buffer_decl_t *buffer_at(const lender_t *lender, uint32_t buffer) {
  return &lender->splitter->buffers.items[buffer];
}

/* Scratch belongs to the body if nothing else uses it, and no iteration needs what the one before left in it. */
static bool is_own_scratch(const lender_t *lender, uint32_t buffer) {
  const buffer_traits_t *traits = &lender->splitter->traits.items[buffer];
  range_t nodes = lender->nodes;
  return buffer_at(lender, buffer)->kind == BUFFER_SCRATCH && !traits->has_written_window &&
         traits->first_node >= nodes.first && traits->last_node < nodes.first + nodes.count;
}

static bool needs_loan(const lender_t *lender, uint32_t buffer, const use_decl_t *use) {
  buffer_kind_t kind = buffer_at(lender, buffer)->kind;
  return kind != BUFFER_TOKEN && kind != BUFFER_STORE && !rect_empty(use->area) && use->mode != MODE_CLOBBER &&
         !is_own_scratch(lender, buffer);
}

/* Groups ----------------------------------------------------------------------------------------------------------- */

static uint32_t add_group(lender_t *lender, uint32_t buffer) {
  buffer_decl_t copy = *buffer_at(lender, buffer);
  copy.constant = false; /* The scope around has the copy, and lends it. */
  FOR_EACH (scope, lender->planned->scopes) ARRAY_PUSH(lender->splitter->planner->keep, (*scope)->buffers, copy);
  return ARRAY_PUSH(lender->arena, lender->groups, (group_t){.buffer = buffer, .sites = NONE});
}

/* A node reaches what it clobbers from its other views, so those must all be of one buffer. */
static bool is_grouped_by_overlap(const lender_t *lender, const use_decl_t *use) {
  return needs_loan(lender, use->buffer, use) && !lender->splitter->traits.items[use->buffer].is_clobbered;
}

/* Afterwards each use names its group, which is its buffer in the scope. */
static void find_groups(lender_t *lender) {
  splitter_t *splitter = lender->splitter;
  aliases_t *aliases = &splitter->aliases;
  const uint32_t count = lender->uses.count;
  use_decl_t **uses = lender->uses.items;
  uint32_t *alias_of = arena_indices(lender->arena, count);
  for (uint32_t i = 0; i < count; i++)
    if (is_grouped_by_overlap(lender, uses[i])) alias_of[i] = aliases_add(aliases, uses[i]->buffer, uses[i]->area);
  while (splitter->group_of_buffer.count < splitter->buffers.count)
    ARRAY_PUSH(lender->arena, splitter->group_of_buffer, NONE);
  for (uint32_t i = 0; i < count; i++) {
    uint32_t *group = alias_of[i] == NONE ? &splitter->group_of_buffer.items[uses[i]->buffer]
                                          : &aliases->groups.items[aliases_root(aliases, alias_of[i])].replica;
    if (*group == NONE) *group = add_group(lender, uses[i]->buffer);
    uses[i]->buffer = *group;
  }
  FOR_EACH (group, lender->groups) {
    splitter->group_of_buffer.items[group->buffer] = NONE;
    if (rect_map_root(&aliases->maps, group->buffer) != NONE)
      aliases_forget(aliases, group->buffer, buffer_area(buffer_at(lender, group->buffer)));
  }
}

/* Returns NULL if the use needs no loan. */
static group_t *group_to_lend(const lender_t *lender, const use_decl_t *use) {
  group_t *group = &lender->groups.items[use->buffer];
  return needs_loan(lender, group->buffer, use) ? group : NULL;
}

/* Sites ------------------------------------------------------------------------------------------------------------ */

/* Where the data lies when no body has borrowed it. Scratch that does not fit on a device spills to the host. */
static memory_id_t home_memory(const lender_t *lender, uint32_t index) {
  const buffer_decl_t *buffer = buffer_at(lender, index);
  if (buffer->kind == BUFFER_HOME) return lender->splitter->planner->machine->homes[index];
  return buffer->kind == BUFFER_EXTERNAL ? memory_of_place(buffer->place ? buffer->place : KEDGE_HOST) : MEMORY_PINNED;
}

/* Grows the group's site in that memory over the area. The two kinds of host memory have one site. */
static site_t *extend_site(lender_t *lender, group_t *group, memory_id_t memory, rect_t area) {
  if (!memory_is_device(memory)) memory = lender->planned->devices ? MEMORY_PINNED : MEMORY_PAGEABLE;
  FOR_LIST (index, lender->cells, group->sites) {
    site_t *site = &lender->sites.items[index];
    if (site->memory != memory) continue;
    site->area = rect_around(site->area, area);
    return site;
  }
  uint32_t index = ARRAY_PUSH(lender->arena, lender->sites, (site_t){area, memory});
  group->sites = list_push(lender->arena, &lender->cells, index, group->sites);
  return &lender->sites.items[index];
}

/* Returns a lent site that contains the area, or NULL. Any lent site will do for an empty area. */
static const site_t *find_loan(const lender_t *lender, const group_t *group, rect_t area) {
  FOR_LIST (index, lender->cells, group->sites) {
    const site_t *site = &lender->sites.items[index];
    if (site->is_lent && (rect_empty(area) || rect_contains(site->area, area))) return site;
  }
  return NULL;
}

/* A copy or a fill can work anywhere, so it prefers a loan that other nodes need anyway. A window counts as its bounds,
 * and large bounds are not worth moving for it. */
static memory_id_t memory_for_copy(const lender_t *lender, const group_t *group, const use_decl_t *use) {
  const buffer_decl_t *buffer = buffer_at(lender, group->buffer);
  bool is_scratch = buffer->kind == BUFFER_SCRATCH;
  if (!is_scratch && use->window && rect_size(use->area) * buffer->element_size > MOST_LENT_WINDOW_BYTES)
    return home_memory(lender, group->buffer);
  const site_t *lent = find_loan(lender, group, (rect_t){0});
  if (lent) return lent->memory;
  if (is_scratch) return buffer->place ? memory_of_place(buffer->place) : lender->planned->main_memory;
  memory_id_t home = home_memory(lender, group->buffer);
  return memory_is_device(home) ? home : lender->planned->main_memory;
}

/* Gives each group a site wherever a node uses it, and lends those that a body reads before it writes the group. */
static void lend_what_is_read_first(lender_t *lender) {
  for (uint32_t i = 0; i < lender->uses.count; i++) {
    const use_decl_t *use = lender->uses.items[i];
    if (i == lender->first_of_else)
      FOR_EACH (group, lender->groups) group->is_written = false;
    group_t *group = group_to_lend(lender, use);
    if (!group) continue;
    group->area = rect_empty(group->area) ? use->area : rect_around(group->area, use->area);
    if (use->implicit) group->is_implicit = true;
    if (use->memory == MEMORY_NONE) continue;
    site_t *site = extend_site(lender, group, use->memory, use->area);
    if ((use->mode & MODE_READ) && !group->is_written) site->is_lent = true;
    if (use->mode & MODE_WRITE) group->is_written = true;
  }
}

static void lend_unless_lent(lender_t *lender, const use_decl_t *use) {
  group_t *group = group_to_lend(lender, use);
  if (!group || find_loan(lender, group, use->area)) return;
  memory_id_t memory = use->memory == MEMORY_NONE ? memory_for_copy(lender, group, use) : use->memory;
  extend_site(lender, group, memory, use->area)->is_lent = true;
}

/* The uses of copies and fills come last, since they can take any loan. */
static void choose_sites(lender_t *lender) {
  lend_what_is_read_first(lender);
  FOR_EACH (use, lender->uses)
    if ((*use)->memory != MEMORY_NONE) lend_unless_lent(lender, *use);
  FOR_EACH (use, lender->uses)
    if ((*use)->memory == MEMORY_NONE) lend_unless_lent(lender, *use);
}

/* Where the pitch varies, a replica has whole rows from the first on, as use_replica_area explains. */
static rect_t loan_area(const lender_t *lender, const group_t *group, const site_t *site) {
  const buffer_decl_t *buffer = buffer_at(lender, group->buffer);
  if (!buffer_pitch_varies(lender->splitter->planner->declared, buffer)) return site->area;
  return (rect_t){0, buffer->count, 0, site->area.y1};
}

static size_t most_loan_bytes(const lender_t *lender, const group_t *group, const site_t *site) {
  const buffer_decl_t *buffer = buffer_at(lender, group->buffer);
  const buffer_traits_t *traits = &lender->splitter->traits.items[group->buffer];
  rect_t area = loan_area(lender, group, site);
  size_t pitch = MIN(rect_width(area) * buffer->element_size + REPLICA_ALIGNMENT, buffer->pitch);
  if (rect_height(area) > 1 && (traits->is_based || traits->is_clobbered)) pitch = buffer->pitch;
  return rect_height(area) * pitch + 2 * (size_t)REPLICA_ALIGNMENT;
}

/* Returns whether the group may have its loans on the devices. Counts its loans against the body's share of each
 * device, if they all fit. */
static bool take_room(lender_t *lender, const group_t *group) {
  const splitter_t *splitter = lender->splitter;
  if (splitter->lending != LENDING_SOME) return splitter->lending == LENDING_ALL;
  size_t lent_bytes[MAX_DEVICES];
  memcpy(lent_bytes, lender->lent_bytes, sizeof lent_bytes);
  FOR_LIST (index, lender->cells, group->sites) {
    const site_t *site = &lender->sites.items[index];
    if (!site->is_lent || !memory_is_device(site->memory)) continue;
    lent_bytes[site->memory] = add_saturating(lent_bytes[site->memory], most_loan_bytes(lender, group, site));
    size_t share = scope_limit(splitter, site->memory, lender->planned->depth - 1) / LENT_PART_OF_LIMIT;
    if (lent_bytes[site->memory] > share) return false;
  }
  memcpy(lender->lent_bytes, lent_bytes, sizeof lent_bytes);
  return true;
}

static void lend_only_at_home(lender_t *lender, group_t *group) {
  group->sites = NONE;
  extend_site(lender, group, home_memory(lender, group->buffer), group->area)->is_lent = true;
}

/* What the control node uses. Until the end of lend_to_bodies, these uses name groups. ----------------------------- */

/* A store is used in its shards, as an implicit view is at its home. */
static void borrow(lender_t *lender, const group_t *group, rect_t area, memory_id_t memory, uint8_t mode) {
  bool at_home = group->is_implicit || buffer_at(lender, group->buffer)->kind == BUFFER_STORE;
  uint32_t index = (uint32_t)(group - lender->groups.items);
  if (!rect_empty(area))
    ARRAY_PUSH(lender->arena, lender->planned->borrowed,
               (use_decl_t){.area = area, .memory = memory, .buffer = index, .mode = mode, .implicit = at_home});
}

/* Each loan gets a use with no mode, so that it lies in one replica although the body may touch only parts of it. */
static void add_loans(lender_t *lender) {
  for (uint32_t i = 0; i < lender->groups.count; i++) {
    group_t *group = &lender->groups.items[i];
    if (group->sites != NONE && (group->is_implicit || !take_room(lender, group))) lend_only_at_home(lender, group);
    FOR_LIST (index, lender->cells, group->sites) {
      const site_t *site = &lender->sites.items[index];
      if (!site->is_lent) continue;
      const loan_t loan = {i, lender->planned->borrowed.count, loan_area(lender, group, site)};
      FOR_EACH (scope, lender->planned->scopes) ARRAY_PUSH(lender->splitter->planner->keep, (*scope)->loans, loan);
      lender->loan_count++;
      borrow(lender, group, loan.area, site->memory, 0);
    }
  }
}

/* A body may be skipped in part, so each of its writes is an update. A clobber counts for nothing: it lands in a
 * home only where the body writes anyway, as may_disturb_halo sees to. */
static void borrow_for_use(lender_t *lender, const use_decl_t *use) {
  const group_t *group = &lender->groups.items[use->buffer];
  const buffer_decl_t *buffer = buffer_at(lender, group->buffer);
  uint8_t mode = use->mode == MODE_READ ? MODE_READ : MODE_UPDATE;
  if (!(use->mode & MODE_UPDATE)) return;
  if (buffer->kind == BUFFER_TOKEN) borrow(lender, group, use->area, MEMORY_PAGEABLE, mode);
  for (uint32_t i = 0; buffer->kind == BUFFER_STORE && i < buffer->store->shard_count; i++)
    borrow(lender, group, rect_common(use->area, buffer->store->shards[i].stored), buffer->store->shards[i].device,
           mode);
  if (!group_to_lend(lender, use)) return;
  FOR_LIST (index, lender->cells, group->sites) {
    const site_t *site = &lender->sites.items[index];
    if (site->is_lent)
      borrow(lender, group, rect_common(use->area, loan_area(lender, group, site)), site->memory, mode);
  }
}

void lend_to_bodies(splitter_t *splitter, uint32_t control) {
  planner_t *planner = splitter->planner;
  uint32_t first = planner->declared->controls.items[control].node + 1;
  lender_t lender = {splitter,
                     &planner->scratch,
                     {first, node_after(planner->declared, first - 1) - first},
                     &splitter->controls[control]};
  lender.first_of_else = lender.planned->scopes.items[0]->uses.count;
  FOR_EACH (scope, lender.planned->scopes)
    FOR_EACH (use, (*scope)->uses) ARRAY_PUSH(lender.arena, lender.uses, use);
  find_groups(&lender);
  choose_sites(&lender);
  add_loans(&lender);
  FOR_EACH (use, lender.uses) borrow_for_use(&lender, *use);
  merge_uses(&lender.planned->borrowed, lender.loan_count);

  uint32_t *numbers = arena_indices(planner->keep, lender.groups.count);
  for (uint32_t i = 0; i < lender.groups.count; i++) numbers[i] = lender.groups.items[i].buffer;
  FOR_EACH (scope, lender.planned->scopes) (*scope)->buffer_numbers = numbers;
  FOR_EACH (use, lender.planned->borrowed) use->buffer = numbers[use->buffer];
}
