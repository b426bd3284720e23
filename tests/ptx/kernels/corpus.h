/* Real kernels, from CUB and Thrust and of the kinds that people write. The tests give every variant of them to ptxas,
 * and compare.py has them run on a GPU. */
#ifndef TESTS_PTX_CORPUS_H
#define TESTS_PTX_CORPUS_H

#include <cuda_runtime.h>
#include <string>
#include <vector>

constexpr int ELEMENTS = 100'000;
constexpr size_t BUFFER_BYTES = 16 * ELEMENTS, SCRATCH_BYTES = 16 << 20;

/* Device memory. Each buffer has BUFFER_BYTES. */
struct workspace {
  cudaStream_t stream;
  void *input, *output, *scratch;
};

/* Writes the input and then the output, using only calls that a stream can capture. The output is the same every time.
 */
struct corpus_case {
  std::string name;
  void (*issue)(const workspace &);
};

std::vector<corpus_case> corpus_cases();

#endif
