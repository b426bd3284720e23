/* A graph keeps each image once, and each node gets the image that its descriptor named when it was added. */
#include "suite.h"

#include <sys/mman.h>

enum { IMAGE_BYTES = 1 << 20 };

static const char *add_from(kedge_graph *graph, kedge_kernel kernel) {
  kernel.struct_size = sizeof kernel;
  kedge_node node = KEDGE_ADD_KERNEL(graph, .kernel = &kernel, .grid = {1}, .block = {1});
  cr_assert_eq(kedge_graph_status(graph, NULL), KEDGE_OK);
  return graph->declared->kernels.items[graph->declared->nodes.items[node.index].kernel].image;
}

static char *map_ptx(void) {
  char *text = mmap(NULL, IMAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cr_assert_neq(text, MAP_FAILED);
  memset(text, ' ', IMAGE_BYTES - 1);
  text[sprintf(text, ".version")] = ' ';
  return text;
}

Test(images, one_copy_serves_every_name_and_address) {
  kedge_graph *graph = kedge_graph_create();
  char *texts[] = {map_ptx(), map_ptx()}, name[16];
  for (int i = 0; i < 40; i++) {
    (void)snprintf(name, sizeof name, "kernel_%d", i % 5);
    add_from(graph, (kedge_kernel){.name = name, .image = texts[i % 2], .image_size = i % 3 ? 0 : IMAGE_BYTES - 1});
  }
  cr_expect_eq(graph->declared->images.count, 1);
  cr_expect_eq(graph->declared->kernels.count, 5);
  kedge_graph_destroy(graph);
}

Test(images, buffer_that_is_rewritten_in_one_byte_is_another_image) {
  for (size_t size = 0; size <= IMAGE_BYTES; size += IMAGE_BYTES) {
    kedge_graph *graph = kedge_graph_create();
    char *text = map_ptx();
    const kedge_kernel kernel = {.name = "kernel", .image = text, .image_size = size};
    const char *first = add_from(graph, kernel);
    for (int i = 0; i < 100; i++) cr_assert_eq(add_from(graph, kernel), first);
    text[654321] = '7';
    cr_expect_eq(add_from(graph, kernel)[654321], '7');
    text[654321] = '\0';
    cr_expect_eq(strlen(add_from(graph, kernel)), 654321);
    text[654321] = ' ';
    cr_expect_eq(add_from(graph, kernel), first);
    cr_expect_eq(graph->declared->images.count, 3);
    kedge_graph_destroy(graph);
  }
}

/* Reading the pages again would fault. */
Test(images, constant_image_is_read_once) {
  kedge_graph *graph = kedge_graph_create();
  char *text = map_ptx();
  const char *first = add_from(graph, (kedge_kernel){.name = "a", .image = text, .image_is_constant = true});
  cr_assert_eq(mprotect(text, IMAGE_BYTES, PROT_NONE), 0);
  cr_expect_eq(add_from(graph, (kedge_kernel){.name = "b", .image = text, .image_is_constant = true}), first);
  kedge_graph_destroy(graph);
}

/* Comparing it with the graph's copy would show the spoiled byte. */
Test(images, read_only_data_is_read_once) {
  static const char TEXT[] = ".version 8.0";
  kedge_graph *graph = kedge_graph_create();
  char *first = (char *)add_from(graph, (kedge_kernel){.name = "a", .image = TEXT});
  first[1] = '?';
  cr_expect_eq(add_from(graph, (kedge_kernel){.name = "b", .image = TEXT}), first);
  cr_expect_neq(add_from(graph, (kedge_kernel){.name = "a", .image = TEXT, .image_size = 10}), first);
  kedge_graph_destroy(graph);
}

Test(images, size_that_cannot_be_right_is_refused_unread) {
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_DESC(kedge_kernel, .name = "a", .image = "x", .image_size = SIZE_MAX));
  cr_expect_eq(kedge_graph_status(graph, NULL), KEDGE_ERROR_NO_MEMORY);
  kedge_graph_destroy(graph);
}
