/* The mistake this makes impossible: reading a neighbour's memory before its kernel has finished, or with no peer
 * access between the two. A node reads a view; kedge brings it directly or through the host, and in its turn. */
#include "sample.h"

#include <kedge/kernel.h>

constexpr int DEVICES = 3, SPACING = 5;

KEDGE_DEFINE_KERNEL(hold, (int *, held), (int, value)) { *held = value; }
KEDGE_DEFINE_KERNEL(receive, (const int *, theirs), (int *, received)) { *received = *theirs; }

/* The machine's first three, or its first one named three times. */
static kedge_runtime *open_three_devices() {
  kedge_runtime *runtime = open_runtime();
  bool enough = kedge_device_count(runtime) >= DEVICES;
  int ordinals[DEVICES];
  for (int i = 0; i < DEVICES; i++) ordinals[i] = describe_device(runtime, enough ? i : 0).ordinal;
  kedge_runtime_close(runtime);
  if (!enough) printf("this machine has fewer than three devices, so its first is named three times\n");

  kedge_error error;
  require(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .ordinals = ordinals, .device_count = DEVICES), &runtime,
                             &error),
          &error);
  return runtime;
}

static int sender_to(int device) { return (device + DEVICES - 1) % DEVICES; }

int main() {
  kedge_runtime *runtime = open_three_devices();
  kedge_graph *graph = kedge_graph_create();
  int received[DEVICES] = {-1, -1, -1};
  kedge_view held = KEDGE_ADD_BUFFER(graph, .name = "held", .scratch = true, .type = KEDGE_I32, .count = DEVICES);
  kedge_view inbox = KEDGE_ADD_BUFFER(graph, .name = "received", .home = received, .type = KEDGE_I32, .count = DEVICES);
  for (int i = 0; i < DEVICES; i++)
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(hold), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_write(kedge_slice(held, i, 1)), KEDGE_VALUE(SPACING * i)),
                     .place = KEDGE_DEVICE(i));
  for (int i = 0; i < DEVICES; i++)
    KEDGE_ADD_KERNEL(
        graph, .kernel = KEDGE_KERNEL(receive), .grid = {1}, .block = {1},
        .args = KEDGE_ARGS(kedge_read(kedge_slice(held, sender_to(i), 1)), kedge_write(kedge_slice(inbox, i, 1))),
        .place = KEDGE_DEVICE(i));
  run_once(graph, runtime);
  kedge_runtime_close(runtime);

  bool right = true;
  for (int i = 0; i < DEVICES; i++) {
    printf("device %d holds %d, and received %d\n", i, SPACING * i, received[i]);
    right &= received[i] == SPACING * sender_to(i);
  }
  return !right;
}
