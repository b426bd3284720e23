/* The mistake this makes impossible: launching on whichever device was last made current. There is no current device:
 * a node names its place, and its data follows.
 *
 * `devices INDEX` chooses a device; the default is the one with the most free memory. KEDGE_DEVICES=2,3 limits which
 * ones a runtime opens at all. */
#include "links.h"

#include <kedge/kernel.h>

KEDGE_DEFINE_KERNEL(square, (int *, value)) { *value *= *value; }

static void print_device(int index, const kedge_device_info &device) {
  printf("device %d: %s\n", index, device.name);
  printf("  memory: %zu MiB, of which %zu are free\n", device.memory >> 20, device.free_memory >> 20);
  if (device.backend != KEDGE_BACKEND_CUDA) {
    printf("  CPU backend, so no compute capability, driver or toolkit%s%s\n", *device.note ? ": " : "", device.note);
    return;
  }
  printf("  CUDA ordinal %d, compute capability %d.%d, %d multiprocessors\n", device.ordinal, device.capability_major,
         device.capability_minor, device.multiprocessors);
  printf("  speed: %.2f of the fastest device's\n", device.speed);
  printf("  driver %d.%d, toolkit %d.%d\n", device.driver_version / 1000, device.driver_version % 1000 / 10,
         device.toolkit_version / 1000, device.toolkit_version % 1000 / 10);
}

static void print_planned_links(const kedge_runtime *runtime) {
  printf("links as planned: microseconds + GB/s (* through the host, since the devices are no peers)\n");
  print_links(runtime, [&](kedge_place from, kedge_place to) {
    const kedge_link_info link = describe_link(runtime, from, to);
    printf(" %4.0f + %4.0f%c", link.latency_us, link.bytes_per_us / 1e3, link.through_host ? '*' : ' ');
  });
}

static int emptiest_device(const kedge_runtime *runtime, int count) {
  int best = 0;
  for (int i = 1; i < count; i++)
    if (describe_device(runtime, i).free_memory > describe_device(runtime, best).free_memory) best = i;
  return best;
}

/* Returns -1 for text that names no device. */
static int parse_device(const char *text, int count) {
  char *end = NULL;
  long index = strtol(text, &end, 10);
  return *text && !*end && index >= 0 && index < count ? (int)index : -1;
}

static bool squares_on(kedge_runtime *runtime, int device) {
  int value = 12;
  kedge_graph *graph = kedge_graph_create();
  kedge_view view = KEDGE_ADD_BUFFER(graph, .name = "value", .home = &value, .type = KEDGE_I32, .count = 1);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(square), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(view)), .place = KEDGE_DEVICE(device));
  run_once(graph, runtime);
  printf("chose device %d, where 12 squared is %d\n", device, value);
  return value == 144;
}

int main(int argc, char **argv) {
  kedge_runtime *runtime = open_runtime();
  int count = kedge_device_count(runtime);
  printf("kedge %s, %d device%s\n", kedge_version(), count, count == 1 ? "" : "s");
  for (int i = 0; i < count; i++) print_device(i, describe_device(runtime, i));
  const kedge_device_info first = describe_device(runtime, 0);
  if (first.backend == KEDGE_BACKEND_CUDA && *first.note) printf("%s\n", first.note);
  print_planned_links(runtime);

  int chosen = argc > 1 ? parse_device(argv[1], count) : emptiest_device(runtime, count);
  if (chosen < 0) fprintf(stderr, "there is no device \"%s\": choose from 0 to %d\n", argv[1], count - 1);
  bool right = chosen >= 0 && squares_on(runtime, chosen);
  kedge_runtime_close(runtime);
  return !right;
}
