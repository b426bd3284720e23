/* The mistake this makes impossible: trusting a machine with several GPUs that nobody has tried. It checks the copies
 * between each pair of memories, the order of nodes across all devices, and random graphs. Then it times heat and
 * Cholesky on more and more devices, beside what the planner's cost model predicts.
 *
 * `selftest --short` does all that at tiny sizes, as it always does on the CPU backend. */
#include "selftest.h"

#include "sample.h"

#include <string.h>

int main(int argc, char **argv) {
  if (argc > 2 || (argc == 2 && strcmp(argv[1], "--short") != 0)) {
    fprintf(stderr, "usage: selftest [--short]\n");
    return 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0); /* so that a hang shows where it is */
  const double started = seconds_now();
  kedge_runtime *runtime = open_runtime();
  const kedge_device_info first = describe_device(runtime, 0);
  printf("kedge %s, driver %d%s%s\n", kedge_version(), first.driver_version, *first.note ? "; " : "", first.note);
  for (int i = 0; i < kedge_device_count(runtime); i++) {
    const kedge_device_info device = describe_device(runtime, i);
    printf("device %d: %s, ordinal %d, speed %.2f\n", i, device.name, device.ordinal, device.speed);
  }
  const bool is_short = argc == 2 || first.backend != KEDGE_BACKEND_CUDA;
  bool right = check_copies(runtime, is_short);
  right &= check_order(runtime, is_short);
  right &= check_random_graphs(runtime, is_short);
  right &= check_scaling(runtime, is_short);
  kedge_runtime_close(runtime);
  printf("\nselftest %s in %.1f s\n", right ? "passed" : "FAILED", seconds_now() - started);
  if (!right) printf("Try it with KEDGE_PEERS=0, and report both outputs with that of `nvidia-smi topo -m`.\n");
  return !right;
}
