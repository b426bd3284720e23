#include "ptx/code.h"

#include "ptx/cubin.h"
#include "ptx/verdict.h"

#include <stdlib.h>

enum { CACHE_BYTES = 32 << 20 };

/* Opening and closing ------------------------------------------------------------------------------------------ */

static ptx_code_t *open_code(span_t image, loaded_object_t object) {
  ptx_code_t *code = calloc(1, sizeof *code);
  if (!code) return NULL;
  code->image = image;
  code->object = object;
  code->arena.trap = &code->trap;
  code->cache.trap = &code->trap;
  code->scratch.trap = &code->trap;
  code->unpacked.trap = &code->trap;
  return code;
}

ptx_code_t *ptx_open_image(const void *image, size_t size) {
  return open_code((span_t){image, size}, (loaded_object_t){0});
}

ptx_code_t *ptx_open_object(const void *address) { return open_code((span_t){0}, loaded_object_at(address)); }

bool ptx_is_stale(const ptx_code_t *code) { return loaded_object_is_stale(&code->object); }

/* This asks the loader again, since another thread may be unloading the handle's object if the address is not in it. */
bool ptx_serves(const ptx_code_t *code, const void *address) {
  loaded_object_t object = loaded_object_at(address);
  if (!object.segment_count || object.segments != code->object.segments) return false;
  return object.is_main_program || object.unloads == code->object.unloads;
}

void ptx_trim(ptx_code_t *code) {
  for (uint32_t entry = 0; code->states && entry < code->entries.count; entry++) code->states[entry].module = NULL;
  arena_clear(&code->cache);
  code->cached_bytes = 0;
}

void ptx_close(ptx_code_t *code) {
  if (!code) return;
  arena_clear(&code->cache);
  arena_clear(&code->arena);
  free(code);
}

/* Listing the fatbins ------------------------------------------------------------------------------------------ */

static size_t add_fatbin(ptx_code_t *code, wrapped_fatbin_t wrapped) {
  uint32_t first = code->entries.count;
  size_t size = fatbin_read(wrapped.bytes, &code->arena, &code->entries);
  fatbin_t fatbin = {.entries = {first, code->entries.count - first}, .is_linked = wrapped.is_linked};
  if (fatbin.entries.count) ARRAY_PUSH(&code->arena, code->fatbins, fatbin);
  return size;
}

/* Fatbins may follow each other, with zeros between them, as they do in the section .nv_fatbin. */
static void add_consecutive_fatbins(ptx_code_t *code, span_t rest) {
  while (rest.size) {
    size_t size = rest.at[0] ? add_fatbin(code, (wrapped_fatbin_t){rest}) : 1;
    rest = span_after(rest, size);
  }
}

static void add_bare_image(ptx_code_t *code) {
  fatbin_entry_t entry = {.is_ptx = !is_cubin(code->image),
                          .is_readable = true,
                          .payload = code->image,
                          .unpacked_size = code->image.size,
                          .options = span_of("")};
  uint32_t index = ARRAY_PUSH(&code->arena, code->entries, entry);
  ARRAY_PUSH(&code->arena, code->fatbins, (fatbin_t){.entries = {index, 1}, .is_bare = true});
}

static void list_fatbins(void *context) {
  ptx_code_t *code = context;
  if (!code->image.size) {
    wrapped_fatbins_t fatbins = loaded_object_fatbins(&code->object, &code->scratch);
    FOR_EACH (fatbin, fatbins) add_fatbin(code, *fatbin);
  } else if (is_wrapper(code->image)) {
    add_fatbin(code, wrapper_follow(code->image, &code->trap));
  } else if (is_fatbin(code->image)) {
    add_consecutive_fatbins(code, code->image);
  } else {
    add_bare_image(code);
  }
}

typedef struct {
  ptx_code_t *code;
  void (*body)(void *);
  void *context;
} call_t;

static void list_and_call(void *context) {
  const call_t *call = context;
  ptx_code_t *code = call->code;
  if (!code->is_listed) {
    /* An earlier attempt may have run out of memory partway. */
    code->fatbins.count = 0;
    code->entries.count = 0;
    verdict_try(&code->trap, list_fatbins, code, &code->listing_verdict);
    code->states = ARENA_NEW(&code->arena, entry_state_t, code->entries.count);
    code->is_listed = true;
  }
  call->body(call->context);
}

kedge_status code_call(ptx_code_t *code, void (*body)(void *), void *context) {
  call_t call = {code, body, context};
  kedge_status status = trap_call(&code->trap, list_and_call, &call);
  arena_clear(&code->scratch);
  arena_clear(&code->unpacked);
  return status == KEDGE_OK ? KEDGE_OK : KEDGE_ERROR_NO_MEMORY;
}

/* The driver prefers a cubin to PTX, then the newest architecture, and then code that is specific to it. */
static uint32_t preference(const fatbin_entry_t *entry) {
  uint32_t specificity = entry->suffix == 'a' ? 2 : entry->suffix == 'f';
  return (uint32_t)!entry->is_ptx << 16 | entry->arch << 2 | specificity;
}

uint32_t code_loaded_entry(const ptx_code_t *code, const fatbin_t *fatbin, unsigned device_arch) {
  if (fatbin->is_bare) return fatbin->entries.first;
  const fatbin_entry_t *entries = code->entries.items;
  uint32_t best = NONE;
  FOR_RANGE (index, fatbin->entries) {
    if (!fatbin_entry_runs_on(&entries[index], device_arch)) continue;
    if (best == NONE || preference(&entries[index]) > preference(&entries[best])) best = index;
  }
  return best;
}

/* Modules ------------------------------------------------------------------------------------------------------ */

const module_t *code_module(ptx_code_t *code, uint32_t index) {
  const fatbin_entry_t *entry = &code->entries.items[index];
  if (code->states[index].module) return code->states[index].module;
  if (entry->unpacked_size > CACHE_BYTES || code->cached_bytes + entry->unpacked_size > CACHE_BYTES) ptx_trim(code);
  span_t text = fatbin_unpack(entry, &code->cache);
  code->cached_bytes += text.size;
  module_t *module = ARENA_NEW(&code->cache, module_t, 1);
  module_read(module, text.at, &code->cache);
  if (entry->arch && entry->arch != module->arch)
    give_up(&code->trap, PTX_MALFORMED, "a fatbin's entry for sm_%u holds PTX for sm_%u", entry->arch, module->arch);
  code->states[index].module = module;
  return module;
}

/* The index ---------------------------------------------------------------------------------------------------- */

typedef struct {
  ptx_code_t *code;
  uint32_t entry;
  ptx_visitor_t *visit;
  void *context;
  cubin_summary_t summary;
} entry_visit_t;

static void visit_kernels(void *context) {
  entry_visit_t *visit = context;
  ptx_code_t *code = visit->code;
  const fatbin_entry_t *entry = &code->entries.items[visit->entry];
  if (entry->is_ptx) {
    const module_t *module = code_module(code, visit->entry);
    FOR_EACH (item, module->items)
      if (item->kind == ITEM_KERNEL && item->has_body) visit->visit(visit->context, item->name.at, item->name.size);
  } else {
    arena_clear(&code->unpacked);
    visit->summary = cubin_read(fatbin_unpack(entry, &code->unpacked), &code->trap, visit->visit, visit->context);
  }
}

static bool is_in_index(const ptx_code_t *code, uint32_t entry, uint64_t name_hash) {
  uint64_t key = hash_mix(name_hash, entry);
  for (uint32_t probe = 0, index; (index = hash_table_next(&code->name_table, key, &probe)) != NONE;)
    if (code->names.items[index].hash == name_hash && code->names.items[index].entry == entry) return true;
  return false;
}

static void add_to_index(void *context, const char *name, size_t length) {
  const entry_visit_t *visit = context;
  ptx_code_t *code = visit->code;
  uint64_t hash = span_hash(0, (span_t){name, length});
  if (is_in_index(code, visit->entry, hash)) return;
  uint32_t index = ARRAY_PUSH(&code->arena, code->names, (indexed_name_t){hash, visit->entry});
  hash_table_add(&code->name_table, &code->arena, hash_mix(hash, visit->entry), index);
}

static void index_entry(ptx_code_t *code, uint32_t entry) {
  entry_state_t *state = &code->states[entry];
  entry_visit_t visit = {.code = code, .entry = entry, .visit = add_to_index, .context = &visit};
  ptx_verdict_t failure = {0};
  if (!verdict_try(&code->trap, visit_kernels, &visit, &failure))
    state->failure = arena_copy(&code->arena, &failure, 1, sizeof failure);
  span_t variable = visit.summary.variable;
  if (variable.size) state->variable = arena_copy(&code->arena, variable.at, variable.size + 1, 1); /* with its NUL */
  state->is_relocatable = visit.summary.is_relocatable;
  state->is_indexed = true;
}

bool code_entry_has_kernel(ptx_code_t *code, uint32_t entry, uint64_t name_hash, ptx_verdict_t *verdict) {
  const entry_state_t *state = &code->states[entry];
  if (!state->is_indexed) index_entry(code, entry);
  if (state->failure) verdict_merge(verdict, state->failure);
  return !state->failure && is_in_index(code, entry, name_hash);
}

typedef struct {
  entry_visit_t visit;
  unsigned device_arch;
} listing_t;

static void list_kernels(void *context) {
  listing_t *listing = context;
  ptx_code_t *code = listing->visit.code;
  FOR_EACH (fatbin, code->fatbins) {
    ptx_verdict_t ignored = {0};
    listing->visit.entry = code_loaded_entry(code, fatbin, listing->device_arch);
    if (listing->visit.entry != NONE) verdict_try(&code->trap, visit_kernels, &listing->visit, &ignored);
  }
}

kedge_status ptx_list_kernels(ptx_code_t *code, unsigned device_arch, ptx_visitor_t *visit, void *context) {
  listing_t listing = {{.code = code, .visit = visit, .context = context}, device_arch};
  return code_call(code, list_kernels, &listing);
}
