#include "exec/homes.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

home_span home_span_of(const declaration *declared, uint32_t index, const void *base, bool written) {
  const buffer_decl *buffer = &declared->buffers.items[index];
  uintptr_t begin = (uintptr_t)base;
  size_t extent = MIN(buffer_extent(buffer), UINTPTR_MAX - begin), row_bytes = buffer->count * buffer->element_size;
  bool has_gaps = buffer->rows > 1 && buffer->pitch != row_bytes;
  return (home_span){
      begin,           begin + extent,    has_gaps ? row_bytes : extent, has_gaps ? buffer->pitch : extent,
      .buffer = index, .written = written};
}

static uintptr_t page_of(uintptr_t address) { return address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1); }

static bool is_mapped(uintptr_t begin, uintptr_t end) {
  return msync((void *)page_of(begin), end - page_of(begin), MS_ASYNC) == 0 || errno != ENOMEM;
}

/* A mapping may still forbid access, as the range that CUDA reserves does. Kernels before 5.14 cannot be asked. */
static bool permits(uintptr_t address, bool writing) {
  enum { POPULATE_READ = 22, POPULATE_WRITE = 23 };
  int advice = writing ? POPULATE_WRITE : POPULATE_READ;
  return madvise((void *)page_of(address), 1, advice) == 0 ||
         madvise((void *)page_of((uintptr_t)&advice), 1, advice) != 0;
}

static kedge_status locate(kedge_runtime *runtime, uintptr_t address, location *found, kedge_error *error) {
  return pool_locate(&runtime->pool, (void *)address, found)
             ? KEDGE_OK
             : runtime->backend->ops->locate(runtime->backend, (void *)address, found, error);
}

static kedge_status refuse_home(const declaration *declared, const home_span *home, const char *why,
                                kedge_error *error) {
  return error_set(error, KEDGE_ERROR_INVALID, "%s: its home of %zu bytes at %p %s",
                   buffer_label(declared, home->buffer).text, (size_t)(home->end - home->begin), (void *)home->begin,
                   why);
}

static const char NOT_MAPPED[] =
    "is not mapped in this process: it was freed, is too short, or is another process's pointer";

kedge_status home_locate(kedge_runtime *runtime, const declaration *declared, home_span *home, kedge_error *error) {
  location found;
  kedge_status status = locate(runtime, home->begin, &found, error);
  if (status) return status;
  home->memory = found.memory;
  if (found.memory == MEMORY_NONE)
    return refuse_home(declared, home, "is on a GPU that this runtime does not use: name it in KEDGE_DEVICES", error);
  if (found.end && found.end <= home->begin) return refuse_home(declared, home, NOT_MAPPED, error);
  if (found.end)
    return home->end <= found.end
               ? KEDGE_OK
               : refuse_home(declared, home, "runs past the end of its allocation: allocate more, or mend its shape",
                             error);
  if (!is_mapped(home->begin, home->end) || !permits(home->begin, false) || !permits(home->end - 1, false))
    return refuse_home(declared, home, NOT_MAPPED, error);
  if (home->written && !permits(home->begin, true) && !permits(home->end - 1, true))
    return refuse_home(declared, home, "is read-only, but a node writes it", error);
  return KEDGE_OK;
}

/* This is on every submit's path, so homes in one allocation, or on one page, cost one question. */
kedge_status homes_check_alive(kedge_runtime *runtime, const declaration *declared, home_set homes,
                               kedge_error *error) {
  uintptr_t checked = 0;
  FOR_EACH (home, homes) {
    if (home->end <= checked || declared->buffers.items[home->buffer].kind == BUFFER_STORE) continue;
    location found;
    kedge_status status = locate(runtime, home->begin, &found, error);
    if (status) return status;
    bool alive = found.end ? home->end <= found.end : is_mapped(home->begin, home->end);
    if (!alive || (found.memory != home->memory && home->memory != MEMORY_PAGEABLE))
      return refuse_home(declared, home, NOT_MAPPED, error);
    checked = found.end ? found.end : page_of(home->end - 1) + (uintptr_t)sysconf(_SC_PAGESIZE);
  }
  return KEDGE_OK;
}

/* A Shell sort, since qsort may allocate and a warm submit does not. */
void homes_sort(home_set homes) {
  for (uint32_t gap = homes.count; gap > 1;) {
    gap = gap / 3 + 1;
    for (uint32_t i = gap; i < homes.count; i++) {
      home_span moved = homes.items[i];
      uint32_t at = i;
      for (; at >= gap && homes.items[at - gap].begin > moved.begin; at -= gap) homes.items[at] = homes.items[at - gap];
      homes.items[at] = moved;
    }
  }
  uintptr_t reach = 0;
  FOR_EACH (home, homes) home->reach = reach = MAX(reach, home->end);
}

static bool meets_row(const home_span *home, uintptr_t begin, uintptr_t end) {
  if (begin >= home->end || end <= home->begin) return false;
  if (begin <= home->begin) return true;
  size_t into_row = (begin - home->begin) % home->pitch;
  return into_row < home->row_bytes || end - begin > home->pitch - into_row;
}

/* Rows may interleave, as the columns of one matrix do. With equal pitches, all rows lie alike. */
bool homes_share_a_byte(const home_span *a, const home_span *b) {
  if (a->begin < b->begin) return homes_share_a_byte(b, a);
  for (uintptr_t row = a->begin; row < a->end && row < b->end; row += a->pitch) {
    if (meets_row(b, row, row + a->row_bytes)) return true;
    if (a->pitch == b->pitch) break;
  }
  return false;
}

static bool find_conflict(home_set few, home_set many, const home_span **first, const home_span **second) {
  if (few.count > many.count) return find_conflict(many, few, second, first);
  FOR_EACH (home, few) {
    uint32_t low = 0, high = few.items == many.items ? (uint32_t)(home - few.items) : many.count;
    while (low < high) {
      uint32_t middle = low + (high - low) / 2;
      if (many.items[middle].begin < home->end) low = middle + 1;
      else high = middle;
    }
    while (low-- && many.items[low].reach > home->begin) {
      *first = &many.items[low], *second = home;
      if ((home->written || (*first)->written) && homes_share_a_byte(home, *first)) return true;
    }
  }
  return false;
}

kedge_status homes_refuse_conflict(const declaration *declared, home_set a, home_set b, kedge_error *error) {
  const home_span *first, *second;
  if (!find_conflict(a, b, &first, &second)) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_INVALID,
                   "the homes of %s and %s overlap, and a node writes %s: use views of one buffer",
                   buffer_label(declared, first->buffer).text, buffer_label(declared, second->buffer).text,
                   buffer_label(declared, (first->written ? first : second)->buffer).text);
}
