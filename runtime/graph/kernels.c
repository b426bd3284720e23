/* A graph's kernels and their images. It keeps one copy of each, however many nodes name it and at whatever address. */
#include "graph/graph.h"

#include "base/loader.h"

#include <link.h>

/* Any larger size is a mistake, such as a negative number, and must be refused before the image is read. */
static const size_t MOST_IMAGE_BYTES = (size_t)1 << 36;

/* An address at which the user has given an image, and what was there when a node last named it. */
typedef struct image_source {
  const void *address;
  size_t given_size; /* 0 for PTX that ends at a zero */
  uint32_t image;
  bool promised_constant;
  bool read_only;             /* It lies in a read-only part of the program or of a library. */
  unsigned long long unloads; /* how many libraries the process had unloaded by then */
} image_source_t;

/* Images ----------------------------------------------------------------------------------------------------------- */

static uint32_t intern_image(kedge_graph *graph, const char *bytes, size_t size) {
  if (!size && !strstr(bytes, ".version")) GRAPH_REFUSE(graph, ": its image is not PTX, so it needs an `image_size`");
  if (!size) size = strlen(bytes);
  if (size > MOST_IMAGE_BYTES)
    GRAPH_REFUSE_AS(graph, KEDGE_ERROR_NO_MEMORY, ": its `image_size` of %zu bytes is more than memory can hold", size);
  uint64_t hash = hash_bytes(size, bytes, size);
  FOR_CANDIDATES (i, &graph->image_table, hash)
    if (graph->declared->images.items[i].size == size &&
        memcmp(graph->declared->images.items[i].bytes, bytes, size) == 0)
      return i;
  /* The copy has a zero after it, which the driver wants after PTX. */
  char *copy = memcpy(arena_alloc(&graph->declared->arena, size + 1, 1), bytes, size);
  hash_table_add(&graph->image_table, &graph->arena, hash, graph->declared->images.count);
  return ARRAY_PUSH(&graph->declared->arena, graph->declared->images, (kernel_image_t){copy, size});
}

static int contains_read_only(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  const kernel_image_t *image = context;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t offset = (uintptr_t)image->bytes - (object->dlpi_addr + segment->p_vaddr);
    bool contains = offset < segment->p_memsz && image->size <= segment->p_memsz - offset;
    if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && contains) return 1;
  }
  return 0;
}

/* Whether the address still has the same image. In general, only comparing all the bytes shows that. Read-only data
 * needs no comparison, unless its library may have been unloaded and another loaded in its place. */
static bool is_unchanged(const kedge_graph *graph, const image_source_t *source, const kedge_kernel *kernel) {
  if (source->image == NONE || source->given_size != kernel->image_size) return false;
  if (source->promised_constant && kernel->image_is_constant) return true;
  if (source->read_only) return source->unloads == loader_unload_count();
  const kernel_image_t *known = &graph->declared->images.items[source->image];
  if (!kernel->image_size) return strcmp(known->bytes, kernel->image) == 0;
  return memcmp(known->bytes, kernel->image, known->size) == 0;
}

static image_source_t *find_source(kedge_graph *graph, const void *address) {
  uint64_t hash = hash_mix(0, (uintptr_t)address);
  FOR_CANDIDATES (i, &graph->source_table, hash)
    if (graph->sources.items[i].address == address) return &graph->sources.items[i];
  hash_table_add(&graph->source_table, &graph->arena, hash, graph->sources.count);
  uint32_t index = ARRAY_PUSH(&graph->arena, graph->sources, (image_source_t){.address = address, .image = NONE});
  return &graph->sources.items[index];
}

static uint32_t find_image(kedge_graph *graph, const kedge_kernel *kernel) {
  image_source_t *source = find_source(graph, kernel->image);
  if (!is_unchanged(graph, source, kernel)) {
    source->given_size = kernel->image_size;
    source->image = intern_image(graph, kernel->image, kernel->image_size);
    source->unloads = loader_unload_count();
    kernel_image_t original = {kernel->image, graph->declared->images.items[source->image].size};
    source->read_only = dl_iterate_phdr(contains_read_only, &original);
  }
  source->promised_constant = kernel->image_is_constant;
  return source->image;
}

/* Kernels ---------------------------------------------------------------------------------------------------------- */

uint32_t graph_add_kernel(kedge_graph *graph, kedge_kernel kernel) {
  if (!kernel.image && !kernel.handle && !kernel.generated)
    GRAPH_REFUSE(graph, " has no code: give its kernel an `image` or a `handle`, or use KEDGE_KERNEL");
  if (kernel.image && !kernel.handle && !kernel.name) GRAPH_REFUSE(graph, ": a kernel from an image needs its `name`");
  if (!kernel.name) kernel.name = "";
  uint32_t image = kernel.image ? find_image(graph, &kernel) : NONE;
  uint64_t hash = hash_mix((uintptr_t)kernel.generated, (uintptr_t)kernel.handle);
  if (kernel.image) hash = hash_bytes(hash_mix(hash, image), kernel.name, strlen(kernel.name));
  FOR_CANDIDATES (i, &graph->kernel_table, hash) {
    const kedge_kernel *known = &graph->declared->kernels.items[i];
    if (known->generated == kernel.generated && known->handle == kernel.handle &&
        graph->declared->image_of.items[i] == image && strcmp(known->name, kernel.name) == 0)
      return i;
  }

  kernel.name = arena_copy(&graph->declared->arena, kernel.name, strlen(kernel.name) + 1, 1);
  kernel.image = image == NONE ? NULL : graph->declared->images.items[image].bytes;
  kernel.image_size = image == NONE ? 0 : graph->declared->images.items[image].size;
  hash_table_add(&graph->kernel_table, &graph->arena, hash, graph->declared->kernels.count);
  ARRAY_PUSH(&graph->declared->arena, graph->declared->image_of, image);
  return ARRAY_PUSH(&graph->declared->arena, graph->declared->kernels, kernel);
}
