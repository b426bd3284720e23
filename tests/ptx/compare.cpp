/* Runs cases of the corpus on a GPU, with their plain kernels and then with each kind of variant, and compares the
 * outputs. compare.py starts it, and says what its arguments and its lines mean. */
#include "kernels/corpus.h"
#include "swap.h"

#include <cstdio>
#include <cstdlib>

static void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(result));
  exit(2);
}

static std::vector<char> output_of(cudaGraph_t graph, const workspace &space, variant_kind kind) {
  /* A kernel that did not wait would read these zeros, and not what an earlier run left. */
  check(cudaMemset(space.input, 0, BUFFER_BYTES));
  check(cudaMemset(space.output, 0, BUFFER_BYTES));
  check(cudaMemset(space.scratch, 0, SCRATCH_BYTES));
  swap_and_run(graph, kind);
  std::vector<char> output(BUFFER_BYTES);
  check(cudaMemcpy(output.data(), space.output, BUFFER_BYTES, cudaMemcpyDeviceToHost));
  return output;
}

static void compare(int number, const corpus_case &test, const workspace &space) {
  swap_announce(number, test.name.c_str(), PLAIN);
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(space.stream, cudaStreamCaptureModeRelaxed));
  test.issue(space);
  check(cudaStreamEndCapture(space.stream, &graph));
  std::vector<char> expected = output_of(graph, space, PLAIN);
  if (expected == std::vector<char>(BUFFER_BYTES)) puts("failed: it wrote nothing");
  for (variant_kind kind : {PLAIN, EARLY, INDIRECT, INDIRECT_PADDED, CHECKED}) {
    swap_announce(number, test.name.c_str(), kind);
    if (output_of(graph, space, kind) != expected) puts("failed: the output differs");
  }
  check(cudaGraphDestroy(graph));
}

int main(int argc, char **argv) {
  int first = argc == 3 ? std::stoi(argv[1]) : 0, step = argc == 3 ? std::stoi(argv[2]) : 0;
  if (first < 0 || step < 1) {
    fprintf(stderr, "usage: %s FIRST STEP, or give this program to compare.py\n", argv[0]);
    return 2;
  }
  workspace space = {};
  check(cudaStreamCreate(&space.stream));
  check(cudaMalloc(&space.input, BUFFER_BYTES));
  check(cudaMalloc(&space.output, BUFFER_BYTES));
  check(cudaMalloc(&space.scratch, SCRATCH_BYTES));
  swap_add_view(space.input, BUFFER_BYTES);
  swap_add_view(space.output, BUFFER_BYTES);
  swap_add_view(space.scratch, SCRATCH_BYTES);
  std::vector<corpus_case> cases = corpus_cases();
  for (int number = first; number < (int)cases.size(); number += step) compare(number, cases[number], space);
  puts("done");
  return fflush(stdout);
}
