/* The mistake this makes impossible: one synchronization too few, so that two kernels race for a result, or one too
 * many, so that the CPU idles beside the GPU. Nothing here waits by hand: the order follows from reads and writes.
 *
 *   kernel A ----+
 *                +--> kernel B --> kernel C --> CPU work 2 --> kernel D --> callback
 *   CPU work 1 --+
 *
 * Each node adds its name to the text that it was handed, so the last one holds the order in which they ran. */
#include "sample.h"

#include <kedge/kernel.h>
#include <string.h>

struct trail {
  char text[128];
};

KEDGE_DEVICE_FUNCTION void append(trail *to, const char *text) {
  char *end = to->text;
  while (*end) end++;
  while ((*end++ = *text++)) continue;
}

/* To show that they overlap, kernel A and CPU work 1 each raise a flag and look for the other's. Both can find it only
 * if they run at the same time. The flags lie outside the graph: as a buffer they would order the two. */
struct meeting {
  int here[2], met[2];
};
enum { KERNEL_SIDE, CPU_SIDE, PATIENCE_SECONDS = 10 };

KEDGE_DEVICE_FUNCTION void meet(meeting *flags, int side) {
#ifdef __CUDA_ARCH__
  volatile int *here = flags->here;
  here[side] = 1;
  for (long long end = clock64() + PATIENCE_SECONDS * 2000000000LL; !flags->met[side] && clock64() < end;)
    flags->met[side] = here[!side];
#else
  __atomic_store_n(&flags->here[side], 1, __ATOMIC_RELAXED);
  for (double end = seconds_now() + (int)PATIENCE_SECONDS; !flags->met[side] && seconds_now() < end;)
    flags->met[side] = __atomic_load_n(&flags->here[!side], __ATOMIC_RELAXED);
#endif
}

KEDGE_DEFINE_KERNEL(a, (trail *, left), (meeting *, flags)) {
  meet(flags, KERNEL_SIDE);
  *left = {"kernel A"};
}

static int cpu_work_1(kedge_task *task) {
  meet((meeting *)task->user, CPU_SIDE);
  *(trail *)task->args[0].data = {"CPU work 1"};
  return 0;
}

KEDGE_DEFINE_KERNEL(b, (const trail *, left), (const trail *, right), (trail *, result)) {
  *result = *left;
  append(result, " and ");
  append(result, right->text);
  append(result, " -> kernel B");
}

KEDGE_DEFINE_KERNEL(c, (trail *, result)) { append(result, " -> kernel C"); }

static int cpu_work_2(kedge_task *task) {
  append((trail *)task->args[0].data, " -> CPU work 2");
  return 0;
}

KEDGE_DEFINE_KERNEL(d, (const trail *, result), (trail *, answer)) {
  *answer = *result;
  append(answer, " -> kernel D");
}

static int report(kedge_task *task) {
  const char *seen = ((const trail *)task->args[0].data)->text;
  printf("ordered:    %s -> callback\n", seen);
  const char *expected = "kernel A and CPU work 1 -> kernel B -> kernel C -> CPU work 2 -> kernel D";
  return strcmp(seen, expected) == 0 ? 0 : kedge_task_fail(task, "the nodes ran out of order");
}

static kedge_view add_trail(kedge_graph *graph, const char *name) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .scratch = true, .element_size = sizeof(trail), .count = 1);
}

static void add_kernel(kedge_graph *graph, const kedge_kernel *kernel, kedge_args args) {
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {1}, .args = args);
}

int main() {
  kedge_runtime *runtime = open_runtime();
  meeting *flags = (meeting *)allocate(runtime, KEDGE_PINNED, sizeof(meeting));
  *flags = {};

  kedge_graph *graph = kedge_graph_create();
  kedge_view left = add_trail(graph, "left"), right = add_trail(graph, "right");
  kedge_view result = add_trail(graph, "result"), answer = add_trail(graph, "answer");
  add_kernel(graph, KEDGE_KERNEL(a), KEDGE_ARGS(kedge_write(left), kedge_value(&flags, sizeof flags)));
  KEDGE_ADD_CALLBACK(graph, .call = cpu_work_1, .user = flags, .args = KEDGE_ARGS(kedge_write(right)));
  add_kernel(graph, KEDGE_KERNEL(b), KEDGE_ARGS(kedge_read(left), kedge_read(right), kedge_write(result)));
  add_kernel(graph, KEDGE_KERNEL(c), KEDGE_ARGS(kedge_update(result)));
  KEDGE_ADD_CALLBACK(graph, .call = cpu_work_2, .args = KEDGE_ARGS(kedge_update(result)));
  add_kernel(graph, KEDGE_KERNEL(d), KEDGE_ARGS(kedge_read(result), kedge_write(answer)));
  KEDGE_ADD_CALLBACK(graph, .name = "report", .call = report, .args = KEDGE_ARGS(kedge_read(answer)));
  run_once(graph, runtime);

  bool overlapped = flags->met[KERNEL_SIDE] && flags->met[CPU_SIDE];
  printf("overlapped: %s\n", overlapped ? "kernel A and CPU work 1" : "nothing");
  kedge_free(runtime, flags);
  kedge_runtime_close(runtime);
  return !overlapped;
}
