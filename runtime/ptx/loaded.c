#include "ptx/loaded.h"

#include "ptx/fatbin.h"
#include "ptx/verdict.h"

/* As the CUDA toolkit's fatbinary_section.h declares it. Any data may be read as one while searching. */
typedef struct __attribute__((may_alias)) {
  uint32_t magic, version;
  uintptr_t fatbin;
  uintptr_t unused;
} wrapper_t;

static const uint32_t WRAPPER_MAGIC = 0x466243b1;
enum { WRAPPER_PLAIN = 1, WRAPPER_LINKED = 2 };

static bool is_readable(const ElfW(Phdr) * segment) { return segment->p_type == PT_LOAD && segment->p_flags & PF_R; }

span_t loaded_object_bytes(const loaded_object_t *object, uintptr_t address) {
  for (size_t i = 0; i < object->segment_count; i++) {
    const ElfW(Phdr) *segment = &object->segments[i];
    uintptr_t offset = address - (object->base + segment->p_vaddr);
    if (is_readable(segment) && offset < segment->p_filesz)
      return (span_t){(const char *)address, segment->p_filesz - offset};
  }
  return span_of("");
}

typedef struct {
  uintptr_t address;
  loaded_object_t found;
} search_t;

static int match_object(struct dl_phdr_info *info, size_t size, void *context) {
  (void)size;
  search_t *search = context;
  loaded_object_t object = {.base = info->dlpi_addr,
                            .segments = info->dlpi_phdr,
                            .segment_count = info->dlpi_phnum,
                            .is_main_program = !info->dlpi_name[0],
                            .unloads = info->dlpi_subs};
  search->found.unloads = object.unloads;
  if (!loaded_object_bytes(&object, search->address).size) return 0;
  search->found = object;
  return 1;
}

loaded_object_t loaded_object_at(const void *address) {
  search_t search = {.address = (uintptr_t)address};
  (void)dl_iterate_phdr(match_object, &search);
  return search.found;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads) {
  (void)size;
  *(unsigned long long *)unloads = info->dlpi_subs;
  return 1;
}

bool loaded_object_is_stale(const loaded_object_t *object) {
  if (object->is_main_program || !object->segment_count) return false;
  unsigned long long unloads = 0;
  (void)dl_iterate_phdr(read_unloads, &unloads);
  return unloads != object->unloads;
}

/* Copies the next wrapper at or after `*cursor`, and moves past it. On the way this reads the program's other
 * variables, and the gaps between them. Their values do not matter, so the sanitizers are told not to watch. */
__attribute__((no_sanitize("address", "thread"), noinline)) static bool next_wrapper(uintptr_t *cursor, uintptr_t end,
                                                                                     wrapper_t *found) {
  for (uintptr_t at = *cursor; at + sizeof *found <= end; at += _Alignof(wrapper_t)) {
    const wrapper_t *wrapper = (const wrapper_t *)at;
    if (wrapper->magic != WRAPPER_MAGIC) continue;
    found->version = wrapper->version;
    found->fatbin = wrapper->fatbin;
    *cursor = at + _Alignof(wrapper_t);
    return true;
  }
  return false;
}

wrapped_fatbins_t loaded_object_fatbins(const loaded_object_t *object, arena_t *arena) {
  wrapped_fatbins_t fatbins = {0};
  for (size_t i = 0; i < object->segment_count; i++) {
    const ElfW(Phdr) *segment = &object->segments[i];
    /* The loader has to write a wrapper's pointer, except in a program that is linked for a fixed address. */
    if (!is_readable(segment) || (object->base && !(segment->p_flags & PF_W))) continue;
    uintptr_t start = object->base + segment->p_vaddr;
    uintptr_t cursor = align_up(start, _Alignof(wrapper_t));
    for (wrapper_t wrapper; next_wrapper(&cursor, start + segment->p_filesz, &wrapper);) {
      span_t bytes = loaded_object_bytes(object, wrapper.fatbin);
      if (is_fatbin(bytes)) ARRAY_PUSH(arena, fatbins, (wrapped_fatbin_t){bytes, wrapper.version != WRAPPER_PLAIN});
    }
  }
  return fatbins;
}

bool is_wrapper(span_t bytes) {
  return bytes.size >= sizeof WRAPPER_MAGIC && memcmp(bytes.at, &WRAPPER_MAGIC, sizeof WRAPPER_MAGIC) == 0;
}

wrapped_fatbin_t wrapper_follow(span_t bytes, trap_t *trap) {
  wrapper_t wrapper;
  if (bytes.size < sizeof wrapper) give_up(trap, PTX_MALFORMED, "a fatbin's wrapper is cut short");
  memcpy(&wrapper, bytes.at, sizeof wrapper);
  if (wrapper.version != WRAPPER_PLAIN && wrapper.version != WRAPPER_LINKED)
    give_up(trap, PTX_MALFORMED, "a fatbin's wrapper has a bad version");
  loaded_object_t object = loaded_object_at((const void *)wrapper.fatbin);
  span_t fatbin = loaded_object_bytes(&object, wrapper.fatbin);
  if (!fatbin.size) give_up(trap, PTX_MALFORMED, "a fatbin's wrapper points outside every loaded object");
  return (wrapped_fatbin_t){fatbin, wrapper.version == WRAPPER_LINKED};
}
