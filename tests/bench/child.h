/* Takes a sample in a process of its own, so that none inherits another's warm heap or peak of memory. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include "harness.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns what `body` returned in a forked child, which must be plain data. */
template <class Body> auto result_of_child(Body &&body) {
  using result = decltype(body());
  void *shared = mmap(nullptr, sizeof(result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  expect(shared != MAP_FAILED, "cannot map memory");
  const pid_t child = fork();
  if (child == 0) {
    try {
      *static_cast<result *>(shared) = body();
      _exit(0);
    } catch (const std::exception &why) {
      fprintf(stderr, "%s\n", why.what());
      _exit(1);
    }
  }
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  const result taken = *static_cast<result *>(shared);
  munmap(shared, sizeof(result));
  expect(status == 0, "the process that took the sample failed");
  return taken;
}

#endif
