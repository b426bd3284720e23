#include "ptx/fatbin.h"

#include "ptx/limits.h"
#include "ptx/verdict.h"

#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

typedef struct {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t body_size;
} fatbin_header_t;

/* Each offset counts from the start of this header, and points into the `header_size` bytes before the payload. */
typedef struct {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t payload_size;    /* with padding */
  uint32_t packed_size;     /* 0 if the payload is not compressed */
  uint32_t options_locator; /* the offset of a locator_t, or 0 */
  uint32_t code_version, arch;
  uint32_t name_offset, name_size;
  uint64_t flags;
  uint64_t obfuscation_key;
  uint64_t unpacked_size;
} entry_header_t;

typedef struct {
  uint32_t offset, size;
} locator_t;

_Static_assert(sizeof(fatbin_header_t) == 16 && sizeof(entry_header_t) == 64, "as they lie in the file");

static const uint32_t FATBIN_MAGIC = 0xba55ed50;
enum { FATBIN_VERSION = 1, ENTRY_VERSION = 0x101, KIND_PTX = 1, KIND_CUBIN = 2, LZ4_GREATEST_RATIO = 255 };
enum {
  FLAG_64_BIT = 0x1,
  FLAG_DEBUG = 0x2,
  FLAG_LINUX = 0x10,
  FLAG_LZ4 = 0x2000,
  FLAG_ZSTD = 0x8000,
  FLAG_ARCH_SPECIFIC = 0x100000,
  FLAG_FAMILY_SPECIFIC = 0x200000,
  FLAG_BLACKWELL_CUBIN = 0x1000000, /* every cubin since sm_100 has it */
  KNOWN_FLAGS = FLAG_64_BIT | FLAG_DEBUG | FLAG_LINUX | FLAG_LZ4 | FLAG_ZSTD | FLAG_ARCH_SPECIFIC |
                FLAG_FAMILY_SPECIFIC | FLAG_BLACKWELL_CUBIN,
};

static void require(trap_t *trap, bool holds, const char *field) {
  if (!holds) give_up(trap, PTX_MALFORMED, "a fatbin has a bad %s", field);
}

bool is_fatbin(span_t bytes) {
  return bytes.size >= sizeof FATBIN_MAGIC && memcmp(bytes.at, &FATBIN_MAGIC, sizeof FATBIN_MAGIC) == 0;
}

static span_t read_options(trap_t *trap, span_t header, uint32_t locator_offset) {
  locator_t locator;
  if (!locator_offset) return span_of("");
  require(trap, locator_offset >= sizeof(entry_header_t) && span_holds(header, locator_offset, sizeof locator),
          "place for its options");
  memcpy(&locator, header.at + locator_offset, sizeof locator);
  require(trap, span_holds(header, locator.offset, locator.size), "size of options");
  return (span_t){header.at + locator.offset, locator.size};
}

static fatbin_entry_t read_entry(trap_t *trap, const entry_header_t *header, const char *start) {
  span_t whole_header = {start, header->header_size};
  uint64_t packing = header->flags & (FLAG_LZ4 | FLAG_ZSTD);
  uint64_t specific = header->flags & (FLAG_ARCH_SPECIFIC | FLAG_FAMILY_SPECIFIC);
  require(trap, header->version == ENTRY_VERSION, "version of an entry");
  require(trap, header->arch >= 10 && header->arch < 1000, "architecture");
  require(trap, span_holds(whole_header, header->name_offset, header->name_size), "file name");
  require(trap, packing != (FLAG_LZ4 | FLAG_ZSTD) && specific != (FLAG_ARCH_SPECIFIC | FLAG_FAMILY_SPECIFIC), "flag");

  fatbin_entry_t entry = {
      .is_ptx = header->kind == KIND_PTX,
      .is_debug = header->flags & FLAG_DEBUG,
      .is_readable =
          !(header->flags & ~(uint64_t)KNOWN_FLAGS) && header->flags & FLAG_64_BIT && !header->obfuscation_key,
      .arch = header->arch,
      .payload = {start + header->header_size, header->payload_size},
      .unpacked_size = header->payload_size,
      .options = span_of(""),
  };
  if (specific) entry.suffix = specific == FLAG_ARCH_SPECIFIC ? 'a' : 'f';
  if (entry.is_ptx) entry.options = read_options(trap, whole_header, header->options_locator);
  if (packing) {
    require(trap, header->packed_size && header->packed_size <= header->payload_size && header->unpacked_size,
            "compressed size");
    entry.packing = packing == FLAG_LZ4 ? PACKED_LZ4 : PACKED_ZSTD;
    entry.payload.size = header->packed_size;
    entry.unpacked_size = header->unpacked_size;
  } else if (header->packed_size || header->unpacked_size) {
    entry.is_readable = false; /* It is compressed in some other way. */
  }
  return entry;
}

size_t fatbin_read(span_t bytes, arena_t *arena, fatbin_entries_t *entries) {
  trap_t *trap = arena->trap;
  fatbin_header_t header;
  require(trap, is_fatbin(bytes) && bytes.size >= sizeof header, "header");
  memcpy(&header, bytes.at, sizeof header);
  require(trap, header.version == FATBIN_VERSION && header.header_size == sizeof header, "version");
  require(trap, span_holds(bytes, sizeof header, header.body_size), "size");

  span_t rest = {bytes.at + sizeof header, header.body_size};
  for (uint32_t count = 0; rest.size; count++) {
    entry_header_t entry;
    if (count == MAX_FATBIN_ENTRIES) give_up(trap, PTX_TOO_LARGE, "a fatbin has over %d entries", MAX_FATBIN_ENTRIES);
    require(trap, rest.size >= sizeof entry, "end");
    memcpy(&entry, rest.at, sizeof entry);
    require(trap, entry.header_size >= sizeof entry && span_holds(rest, entry.header_size, entry.payload_size),
            "size of an entry");
    /* Other kinds, such as the input of link-time optimization, are not code that a launch can load. */
    if (entry.kind == KIND_PTX || entry.kind == KIND_CUBIN)
      ARRAY_PUSH(arena, *entries, read_entry(trap, &entry, rest.at));
    rest = span_after(rest, entry.header_size + entry.payload_size);
  }
  return sizeof header + header.body_size;
}

static char *unpack_zstd(span_t packed, size_t size, arena_t *arena) {
  unsigned long long stated_size = ZSTD_getFrameContentSize(packed.at, packed.size);
  require(arena->trap, stated_size == size || stated_size == ZSTD_CONTENTSIZE_UNKNOWN, "zstd frame");
  char *bytes = ARENA_NEW(arena, char, size + 1);
  size_t result = ZSTD_decompress(bytes, size, packed.at, packed.size);
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) {
    error_no_memory(&arena->trap->error);
    trap_spring(arena->trap);
  }
  require(arena->trap, result == size, "zstd frame");
  return bytes;
}

static char *unpack_lz4(span_t packed, size_t size, arena_t *arena) {
  require(arena->trap, size / LZ4_GREATEST_RATIO <= packed.size, "LZ4 block");
  char *bytes = ARENA_NEW(arena, char, size + 1);
  require(arena->trap, LZ4_decompress_safe(packed.at, bytes, (int)packed.size, (int)size) == (int)size, "LZ4 block");
  return bytes;
}

span_t fatbin_unpack(const fatbin_entry_t *entry, arena_t *arena) {
  require(arena->trap, entry->is_readable, "flag");
  if (entry->unpacked_size > MAX_MODULE_BYTES || entry->payload.size > MAX_MODULE_BYTES)
    give_up(arena->trap, PTX_TOO_LARGE, "a module has over %d MiB", MAX_MODULE_BYTES >> 20);
  size_t size = entry->unpacked_size;
  if (entry->packing == PACKED_ZSTD) return (span_t){unpack_zstd(entry->payload, size, arena), size};
  if (entry->packing == PACKED_LZ4) return (span_t){unpack_lz4(entry->payload, size, arena), size};
  if (!entry->is_ptx) return entry->payload;
  return (span_t){memcpy(ARENA_NEW(arena, char, size + 1), entry->payload.at, size), size};
}

bool fatbin_entry_runs_on(const fatbin_entry_t *entry, unsigned device_arch) {
  if (entry->arch > device_arch) return false;
  if (entry->suffix == 'a') return entry->arch == device_arch;
  bool same_major_version = entry->arch / 10 == device_arch / 10;
  return same_major_version || (entry->is_ptx && !entry->suffix);
}
