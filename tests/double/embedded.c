/* Kernels as nvcc would have compiled them: with host stubs, and with PTX in a fatbin of this library.
 *
 * The PTX has each kernel's signature and an empty body. That is enough for the backend to analyse and rewrite it. When
 * a rewritten module comes back, its entries are recognized by their names. */
#include "kernels.h"

#include <stdarg.h>

enum { MOST_KERNELS = 64, MOST_STUBS = 256, TEXT_BYTES = 64 << 10 };

/* Host stubs ---------------------------------------------------------------------------------------------------- */

/* The backend looks for a kernel's PTX in the object that holds its stub. The first one has a value so that the array
 * lies in this library's file, as a function would. */
static void *stubs[MOST_STUBS] = {stubs};
static size_t stub_count = 1;

static const void *add_stub(const kernel_object_t *entry) {
  REQUIRE(stub_count < MOST_STUBS, "there are too many compiled kernels");
  stubs[stub_count] = entry->object.handle;
  return &stubs[stub_count++];
}

static int find_entry(const void *stub, void **handle) {
  *handle = *(void *const *)stub;
  return CUDA_SUCCESS;
}

static const kedge_kernel *compile(const kedge_kernel *original, entry_kind_t kind) {
  const kedge_generated_ *body = original->generated;
  if (!runs_on_cpu(body)) return original;
  driver_lock();
  kernel_object_t *plain = kernel_for(original, kind, NULL);
  if (!plain->entries.find) {
    plain->entries = *body;
    plain->entries.find = find_entry;
    plain->entries.gpu_entry = add_stub(plain);
    plain->entries.batched_entry = kind == ENTRY_MACRO ? add_stub(kernel_for(original, ENTRY_BATCHED, NULL)) : NULL;
    plain->entries.may_start_early = plain->waits;
    plain->compiled =
        (kedge_kernel){.struct_size = sizeof(kedge_kernel), .name = original->name, .generated = &plain->entries};
  }
  driver_unlock();
  return &plain->compiled;
}

const kedge_kernel *double_compiled_kernel(const kedge_kernel *original) { return compile(original, ENTRY_MACRO); }
const kedge_kernel *double_global_kernel(const kedge_kernel *original) { return compile(original, ENTRY_GLOBAL); }

/* The fatbin ---------------------------------------------------------------------------------------------------- */

/* One entry of uncompressed, 64-bit PTX for compute_90. */
static struct {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t body_size;
  struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t payload_size;
    uint32_t packed_size, options, code_version, arch, name_offset, name_size;
    uint64_t flags, key, unpacked_size;
  } entry;
  char text[TEXT_BYTES];
} fatbin = {0xba55ed50, 1, 16, .entry = {.kind = 1, .version = 0x101, .header_size = 64, .arch = 90, .flags = 0x11}};

/* Nothing refers to it. The backend finds it by searching this library's data. */
__attribute__((used)) static struct {
  uint32_t magic, version;
  const void *fatbin, *unused;
} wrapper = {0x466243b1, 1, &fatbin};

static const kedge_kernel *embedded[MOST_KERNELS];
static size_t embedded_count;

__attribute__((format(printf, 1, 2))) static void write_ptx(const char *format, ...) {
  size_t used = strlen(fatbin.text);
  va_list values;
  va_start(values, format);
  used += (size_t)vsnprintf(fatbin.text + used, TEXT_BYTES - used, format, values);
  va_end(values);
  REQUIRE(used < TEXT_BYTES, "the embedded PTX is too long");
  fatbin.entry.payload_size = used + 1;
  fatbin.body_size = sizeof fatbin.entry + fatbin.entry.payload_size;
}

/* An entry that may not start early has a non-coherent load, which a variant must have lost. */
static void write_entry(const kernel_object_t *entry) {
  write_ptx(".visible .entry %s(", entry->name);
  for (uint32_t i = 0; i < entry->body->parameter_count; i++) {
    const kedge_parameter_ *parameter = &entry->body->parameters[i];
    write_ptx("%s.param .align %u .b8 p%u[%u]", i ? ", " : "", parameter->alignment, i, parameter->size);
  }
  write_ptx(") {\n .reg .b64 %%address;\n .reg .b32 %%value;\n");
  if (entry->kind == ENTRY_MACRO) write_ptx(" griddepcontrol.wait;\n");
  if (!entry->waits) write_ptx(" mov.b64 %%address, 0;\n ld.global.nc.b32 %%value, [%%address];\n");
  write_ptx(" ret;\n}\n");
}

void double_embed_ptx(const kedge_kernel *const *kernels, size_t count) {
  driver_lock();
  if (!embedded_count) {
    REQUIRE(count <= MOST_KERNELS, "there are too many kernels to embed");
    write_ptx(".version 8.0\n.target sm_90\n.address_size 64\n");
    for (; embedded_count < count; embedded_count++) {
      embedded[embedded_count] = kernels[embedded_count];
      write_entry(kernel_for(kernels[embedded_count], ENTRY_GLOBAL, NULL));
      write_entry(kernel_for(kernels[embedded_count], ENTRY_MACRO, NULL));
    }
  }
  driver_unlock();
}

/* Modules ------------------------------------------------------------------------------------------------------- */

static double_flaw_t flaw;
static const char *flawed_names = "";

void double_spoil_variants(const char *part_of_name, double_flaw_t wanted) {
  driver_lock();
  flawed_names = part_of_name;
  flaw = wanted;
  driver_unlock();
}

static const char *after_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Returns whether `name` is that of the kernel or of one of its variants. */
static bool classify(const char *name, const kedge_kernel *kernel, entry_kind_t *kind) {
  const char *suffix = after_prefix(name, kernel->name);
  if (!suffix) return false;
  if (after_prefix(suffix, MACRO_SUFFIX)) suffix += strlen(MACRO_SUFFIX);
  if (strcmp(suffix, "__kedge_early") == 0) *kind = ENTRY_EARLY;
  else if (strcmp(suffix, "__kedge_indirect") == 0) *kind = ENTRY_INDIRECT;
  else if (strcmp(suffix, CHECKED_SUFFIX) == 0) *kind = ENTRY_CHECKED;
  else *kind = ENTRY_GLOBAL;
  return *kind != ENTRY_GLOBAL || !*suffix;
}

CUresult embedded_find_entry(CUlibrary library, const char *text, const char *name, CUkernel *found) {
  entry_kind_t kind;
  for (size_t i = 0; i < embedded_count; i++) {
    if (!classify(name, embedded[i], &kind)) continue;
    bool is_flawed = kind != ENTRY_GLOBAL && strstr(name, flawed_names);
    if (is_flawed && flaw == DOUBLE_REFUSED) return CUDA_ERROR_INVALID_PTX;
    kernel_object_t *entry = kernel_for(embedded[i], kind, library);
    (void)snprintf(entry->name, sizeof entry->name, "%s", name);
    entry->waits = strstr(text, "griddepcontrol.wait") && !strstr(text, ".nc");
    entry->flaw = is_flawed ? flaw : DOUBLE_NO_FLAW;
    *found = entry->object.handle;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}
