/* Swaps the kernels of a CUDA Graph for their variants, for the programs that compare.py runs. Any failure ends the
 * process. libraries.py calls these functions through ctypes. */
#ifndef TESTS_PTX_SWAP_H
#define TESTS_PTX_SWAP_H

#include <cuda.h>

enum variant_kind { PLAIN, EARLY, INDIRECT, INDIRECT_PADDED, CHECKED, KIND_COUNT };

extern "C" {

/* Gives the PTX of a module that was loaded at run time. Other kernels are looked for in the program itself. */
void swap_add_module(CUmodule module, const char *ptx);

/* Lets checked variants read and write this memory, in which blocks may not race. They may touch no other. */
void swap_add_view(void *memory, size_t bytes);

/* Prints which run this is, so that compare.py can name the one that fails. */
void swap_announce(int case_number, const char *case_name, variant_kind kind);

/* Swaps the graph's kernels, launches it in the current context, and waits for it. The graph itself is not changed.
 * Prints the verdict on each kernel that has not been seen before. */
void swap_and_run(CUgraph graph, variant_kind kind);
}

#endif
