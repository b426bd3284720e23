/* Fibers from the C library. makecontext starts one. swapcontext would make a system call at each switch, to set a
 * signal mask that never changes here, so _setjmp and _longjmp do the switching. */
#undef _FORTIFY_SOURCE /* Its longjmp refuses to go to another stack. */

#include "backend/cpu/fiber.h"

#include "backend/tuning.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* A program may be built with a sanitizer though the library is not, so these are looked for at run time. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **fake_stack, const void *stack, size_t bytes);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *fake_stack, const void **stack, size_t *bytes);
__attribute__((weak)) void __asan_handle_no_return(void);
__attribute__((weak)) void __tsan_init(void);

static bool has_address_sanitizer(void) { return __asan_handle_no_return && __sanitizer_start_switch_fiber; }

/* Sanitizers take a longjmp for the end of the frames that it leaves, and so stop checking those. Under them, switches
 * use getcontext and setcontext, which they let pass. */
static bool has_sanitizer(void) { return has_address_sanitizer() || __tsan_init; }

/* It must have no frame of its own, since ThreadSanitizer counts calls against returns, and this never returns. */
__attribute__((always_inline)) static inline void set_context(fiber_t *running, fiber_t *to) {
  to->resumed_by = running;
  if (has_address_sanitizer())
    __sanitizer_start_switch_fiber(running->must_end ? NULL : &running->fake_stack, to->stack, to->stack_bytes);
  setcontext(&to->context);
}

/* AddressSanitizer tells where the stack lies that was left, which is how that of the thread itself becomes known. */
static void arrive(fiber_t *fiber) {
  fiber->is_new = false;
  if (!has_address_sanitizer()) return;
  __sanitizer_finish_switch_fiber(fiber->fake_stack, &fiber->resumed_by->stack, &fiber->resumed_by->stack_bytes);
  if (!fiber->must_end) return;
  __asan_handle_no_return(); /* Otherwise the stack's red zones would stay, for whatever is mapped there next. */
  set_context(fiber, fiber->resumed_by);
}

static void switch_under_sanitizer(fiber_t *running, fiber_t *to) {
  volatile bool has_left = false;
  getcontext(&running->context);
  if (!has_left) {
    has_left = true;
    set_context(running, to);
  }
  arrive(running);
}

void fiber_switch(fiber_t *running, fiber_t *to) {
  if (has_sanitizer()) {
    switch_under_sanitizer(running, to);
    return;
  }
  if (_setjmp(running->registers)) return;
  if (to->is_new) set_context(running, to);
  else _longjmp(to->registers, 1);
}

/* makecontext passes only integers, so the address comes in halves. */
static void start(unsigned high, unsigned low) {
  fiber_t *fiber = (fiber_t *)(uintptr_t)((uint64_t)high << 32 | low);
  arrive(fiber);
  fiber->entry(fiber->argument);
}

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static size_t mapping_bytes(void) { return page_bytes() + FIBER_STACK_BYTES; }

/* The lowest page is a guard, on Linux 6.13 and later. mprotect is no way to make one elsewhere: it splits the mapping,
 * and a few dozen threads with 1,024 fibers each would use up all the mappings that the process may have. */
static char *map_stack(void) {
  enum { INSTALL_GUARD = 102 };
  char *mapping = mmap(NULL, mapping_bytes(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  madvise(mapping, mapping_bytes(), MADV_NOHUGEPAGE);
  madvise(mapping, page_bytes(), INSTALL_GUARD);
  return mapping;
}

static void make_context(fiber_t *fiber) {
  getcontext(&fiber->context);
  fiber->context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = fiber->stack_bytes};
  uint64_t address = (uintptr_t)fiber;
  makecontext(&fiber->context, (void (*)(void))start, 2, (unsigned)(address >> 32), (unsigned)address);
}

fiber_t *fiber_create(void (*entry)(void *), void *argument) {
  enum { STAGGERS = 8, STAGGER_BYTES = 256 };
  char *mapping = map_stack();
  if (!mapping) return NULL;
  /* If all stacks began at the same place in a page, they would compete for a few sets of the cache. */
  size_t stagger = (uintptr_t)mapping / page_bytes() % STAGGERS * STAGGER_BYTES;
  fiber_t *fiber = (fiber_t *)(mapping + mapping_bytes() - stagger) - 1;
  const char *stack = mapping + page_bytes();
  *fiber = (fiber_t){.is_new = true,
                     .entry = entry,
                     .argument = argument,
                     .mapping = mapping,
                     .stack = stack,
                     .stack_bytes = (size_t)((char *)fiber - stack)};
  make_context(fiber);
  return fiber;
}

void fiber_destroy(fiber_t *fiber, fiber_t *running) {
  /* AddressSanitizer frees what it keeps for a fiber only when told so on that fiber. */
  fiber->must_end = true;
  if (has_address_sanitizer()) fiber_switch(running, fiber);
  munmap(fiber->mapping, mapping_bytes());
}
