#include "exec/home_memory.h"

#include "base/hash_table.h"
#include "base/pages.h"
#include "model/sizes.h"

/* The bytes that nodes use ----------------------------------------------------------------------------------------- */

static void widen(byte_range_t *range, const buffer_decl_t *buffer, rect_t area) {
  size_t begin = area.y0 * buffer->pitch + area.x0 * buffer->element_size;
  size_t end = (area.y1 - 1) * buffer->pitch + area.x1 * buffer->element_size;
  range->begin = range->end ? MIN(range->begin, begin) : begin;
  range->end = MAX(range->end, end);
}

/* The only home that a node may clobber is a store's halo. */
static bool changes_home(const buffer_decl_t *buffer, const use_decl_t *use) {
  return use->mode & (buffer->kind == BUFFER_STORE ? MODES_THAT_STORE : MODE_WRITE);
}

static bool covers(const buffer_decl_t *buffer, const use_decl_t *outer, const use_decl_t *inner) {
  return rect_contains(outer->area, inner->area) && changes_home(buffer, outer) >= changes_home(buffer, inner);
}

const home_usage_t *home_usage_find(const declaration_t *declared, arena_t *arena) {
  home_usage_t *usages = ARENA_NEW(arena, home_usage_t, declared->buffers.count);
  uint32_t *earlier_use = ARENA_NEW(arena, uint32_t, declared->uses.count);
  for (uint32_t i = 0; i < declared->buffers.count; i++)
    usages[i] = (home_usage_t){.last_use = NONE, .earlier_use = earlier_use, .uses = declared->uses.items};
  for (uint32_t i = 0; i < declared->uses.count; i++) {
    const use_decl_t *use = &declared->uses.items[i];
    if (!declared_use_has_bytes(declared, use)) continue;
    const buffer_decl_t *buffer = &declared->buffers.items[use->buffer];
    home_usage_t *usage = &usages[use->buffer];
    if (buffer_pitch_varies(declared, buffer)) { /* A narrower run puts the view's rows nearer to the start. */
      widen(&usage->used, buffer, (rect_t){0, 1, 0, 1});
      if (changes_home(buffer, use)) widen(&usage->written, buffer, (rect_t){0, 1, 0, 1});
    }
    if (usage->last_use != NONE && covers(buffer, &declared->uses.items[usage->last_use], use)) continue;
    widen(&usage->used, buffer, use->area);
    if (changes_home(buffer, use)) widen(&usage->written, buffer, use->area);
    earlier_use[i] = usage->last_use;
    usage->last_use = i;
  }
  return usages;
}

/* One home while it is judged. */
typedef struct {
  kedge_runtime *runtime;
  const declaration_t *declared;
  const home_usage_t *usage;
  home_span_t *home;
  uintptr_t begin, end; /* of its used bytes */
  kedge_error *error;
  const buffer_decl_t *shape; /* NULL if it is the declared one */

  /* Up to which address the verdict is true, which may be past the home's end, and whether it covers writing. */
  uintptr_t valid_until;
  bool writable;
} judgement_t;

/* The view's first byte at or after `offset`, or SIZE_MAX. */
static size_t next_byte_of(const buffer_decl_t *buffer, rect_t area, size_t offset) {
  size_t left = area.x0 * buffer->element_size, right = area.x1 * buffer->element_size;
  size_t row = offset / buffer->pitch;
  if (offset % buffer->pitch >= right) row++;
  row = MAX(row, area.y0);
  return row < area.y1 ? MAX(offset, row * buffer->pitch + left) : SIZE_MAX;
}

/* The first address at or after `from` that a node uses, or writes; UINTPTR_MAX if there is none. This looks at every
 * view, so it is only asked about memory that has turned out to be unusable. */
static uintptr_t next_access(const judgement_t *judged, uintptr_t from, bool only_writes) {
  const buffer_decl_t *buffer = judged->shape ? judged->shape : &judged->declared->buffers.items[judged->home->buffer];
  size_t next = SIZE_MAX;
  for (uint32_t i = judged->usage->last_use; i != NONE; i = judged->usage->earlier_use[i]) {
    const use_decl_t *use = &judged->usage->uses[i];
    if ((use->mode & MODE_WRITE) || !only_writes)
      next = MIN(next, next_byte_of(buffer, use->area, from - judged->home->begin));
  }
  return next == SIZE_MAX ? UINTPTR_MAX : judged->home->begin + next;
}

/* Judging ---------------------------------------------------------------------------------------------------------- */

static const char NOT_MAPPED[] =
    "is not mapped in this process: it was freed, is too short, or is another process's pointer";
static const char TOO_SHORT[] = "runs past the end of its allocation: allocate more, or mend its shape";
static const char EXCLUDES_HOST[] = "is managed memory, which on this machine the host must not touch while a kernel "
                                    "runs: use device, pinned or ordinary host memory";
static const char READ_ONLY[] = "is read-only, but a node writes it";

static kedge_status refuse(const judgement_t *judged, uintptr_t address, const char *why) {
  const home_span_t *home = judged->home;
  return error_set(judged->error, KEDGE_ERROR_INVALID, "%s: byte %zu of its home of %zu bytes at %p %s",
                   buffer_label(judged->declared, home->buffer).text, (size_t)(address - home->begin),
                   (size_t)(home->end - home->begin), (void *)home->begin, why);
}

/* The pool knows better than the backend where its blocks end, and which of them are free. */
static kedge_status locate(const judgement_t *judged, uintptr_t address, location_t *found) {
  backend_t *backend = judged->runtime->backend;
  kedge_status status = backend->ops->locate(backend, (void *)address, found, judged->error);
  location_t pooled;
  if (!status && pool_locate(&judged->runtime->pool, (void *)address, &pooled))
    *found = (location_t){.memory = pooled.memory, .end = pooled.end, .allocation = found->allocation};
  return status;
}

/* Pageable memory is touched by the host alone, so the operating system is the one to ask. */
static kedge_status judge_pageable(judgement_t *judged) {
  const uintptr_t base = judged->home->begin;
  const byte_range_t written = judged->usage->written;
  judged->home->memory = MEMORY_PAGEABLE;
  for (uintptr_t at = judged->begin; at < judged->end;) {
    uintptr_t until = pages_alike_until(at, judged->end);
    uintptr_t first_write = MAX(at, base + written.begin);
    bool may_write = first_write < MIN(until, base + written.end);
    judged->writable = may_write && page_permits(first_write, true);
    judged->valid_until = until;
    if (!judged->writable && !page_permits(at, false)) {
      at = next_access(judged, at, false);
      if (at < until) return refuse(judged, at, NOT_MAPPED);
      continue;
    }
    if (may_write && !judged->writable) {
      first_write = next_access(judged, at, true);
      if (first_write < until) return refuse(judged, first_write, READ_ONLY);
    }
    at = until;
  }
  return KEDGE_OK;
}

/* An asynchronous copy must lie within one pinned allocation. Any other host memory is copied as pageable. */
static kedge_status judge_pinned(judgement_t *judged, location_t found) {
  bool fits = judged->end <= found.end;
  if (!fits && !found.may_continue) return refuse(judged, found.end, TOO_SHORT);
  if (!fits || (found.read_only && judged->usage->written.end)) return judge_pageable(judged);
  judged->home->allocation = found.allocation;
  judged->valid_until = found.end;
  judged->writable = !found.read_only;
  return KEDGE_OK;
}

/* Memory that the backend owns is one allocation, or several mappings of virtual memory on one device. */
static kedge_status judge_allocated(judgement_t *judged, location_t found) {
  home_span_t *home = judged->home;
  for (uintptr_t at = judged->begin;;) {
    uintptr_t first_write = found.read_only ? next_access(judged, at, true) : UINTPTR_MAX;
    if (first_write < found.end) return refuse(judged, first_write, READ_ONLY);
    home->allocation = hash_mix(home->allocation, found.allocation);
    judged->valid_until = found.end;
    judged->writable = !found.read_only;
    if (judged->end <= found.end) return KEDGE_OK;
    if (!found.may_continue) return refuse(judged, found.end, TOO_SHORT);

    at = found.end;
    kedge_status status = locate(judged, at, &found);
    if (!status && (found.memory != home->memory || !found.may_continue)) {
      at = next_access(judged, at, false);
      status = locate(judged, at, &found);
    }
    if (status) return status;
    if (found.end <= at) return refuse(judged, at, NOT_MAPPED);
    if (found.memory != home->memory || !found.may_continue)
      return refuse(judged, at, "lies in other memory than the bytes before it: make each part a buffer");
  }
}

static kedge_status judge(judgement_t *judged) {
  home_span_t *home = judged->home;
  const byte_range_t used = judged->usage->used;
  if (used.end > home->end - home->begin) return refuse(judged, home->end, NOT_MAPPED); /* Its addresses wrap round. */
  judged->begin = home->begin + used.begin;
  judged->end = home->begin + used.end;

  location_t found;
  kedge_status status = locate(judged, judged->begin, &found);
  if (status) return status;
  home->memory = found.memory;
  home->allocation = 0;
  if (found.memory == MEMORY_NONE)
    return refuse(judged, judged->begin, "is on a GPU that this runtime does not use: name it in KEDGE_DEVICES");
  if (!used.end) return KEDGE_OK;
  if (found.excludes_host) return refuse(judged, judged->begin, EXCLUDES_HOST);
  if (!found.end) return judge_pageable(judged);
  if (found.end <= judged->begin) return refuse(judged, judged->begin, NOT_MAPPED);
  return found.memory == MEMORY_PINNED ? judge_pinned(judged, found) : judge_allocated(judged, found);
}

kedge_status home_locate(kedge_runtime *runtime, const declaration_t *declared, const home_usage_t *usages,
                         home_span_t *home, kedge_error *error) {
  return judge(&(judgement_t){runtime, declared, &usages[home->buffer], home, .error = error});
}

/* Judges a home as if one node used all of an area, and wrote it if the home is written. */
static kedge_status judge_area(judgement_t judged, rect_t area) {
  const use_decl_t only_use = {.area = area, .mode = judged.home->written ? MODE_UPDATE : MODE_READ};
  home_usage_t usage = {.last_use = 0, .earlier_use = &(uint32_t){NONE}, .uses = &only_use};
  widen(&usage.used, judged.shape, area);
  if (judged.home->written) usage.written = usage.used;
  judged.usage = &usage;
  return judge(&judged);
}

kedge_status home_locate_shape(kedge_runtime *runtime, const declaration_t *declared, const buffer_decl_t *shape,
                               home_span_t *home, kedge_error *error) {
  return judge_area((judgement_t){runtime, declared, NULL, home, .error = error, .shape = shape}, buffer_area(shape));
}

kedge_status home_locate_part(kedge_runtime *runtime, const declaration_t *declared, rect_t area, home_span_t *home,
                              kedge_error *error) {
  const buffer_decl_t *shape = &declared->buffers.items[home->buffer];
  return judge_area((judgement_t){runtime, declared, NULL, home, .error = error, .shape = shape}, area);
}

kedge_status home_locate_area(kedge_runtime *runtime, const declaration_t *declared, uint32_t buffer, rect_t area,
                              memory_id_t *memory, kedge_error *error) {
  home_span_t home = home_span_of(declared, buffer, declared->buffers.items[buffer].home, false);
  kedge_status status = home_locate_part(runtime, declared, area, &home, error);
  *memory = home.memory;
  return status;
}

kedge_status homes_check_again(kedge_runtime *runtime, const declaration_t *declared, const home_usage_t *usages,
                               home_set_t homes, uint64_t *allocations, kedge_error *error) {
  /* This is on every submit's path, so homes that share an allocation or a page share one verdict. */
  judgement_t last = {0};
  memory_id_t last_memory = MEMORY_NONE;
  *allocations = 0;
  FOR_EACH (planned, homes) {
    const home_usage_t *usage = &usages[planned->buffer];
    if (!usage->used.end || declared->buffers.items[planned->buffer].kind == BUFFER_STORE) continue;
    bool shares_verdict = planned->memory == last_memory && planned->begin + usage->used.begin >= last.end - 1 &&
                          planned->begin + usage->used.end <= last.valid_until && (last.writable || !planned->written);
    if (shares_verdict) continue;

    home_span_t now = *planned;
    last = (judgement_t){runtime, declared, usage, &now, .error = error};
    kedge_status status = judge(&last);
    if (status) return status;
    if (!memory_serves(now.memory, planned->memory))
      return error_set(error, KEDGE_ERROR_INVALID,
                       "%s: its home at %p lay in %s when the plan was made, and is now %s: it was freed or "
                       "unregistered, so plan again",
                       buffer_label(declared, now.buffer).text, (void *)now.begin, memory_label(planned->memory).text,
                       memory_label(now.memory).text);
    last_memory = now.memory;
    if (planned->memory != MEMORY_PAGEABLE) *allocations = hash_mix(*allocations, now.allocation);
  }
  return KEDGE_OK;
}
