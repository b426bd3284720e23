#include "base/pages.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static char *page_of(uintptr_t address) { return (char *)(address & ~(uintptr_t)(page_size() - 1)); }

static bool are_mapped(char *first, size_t count) {
  return msync(first, count * page_size(), MS_ASYNC) == 0 || errno != ENOMEM;
}

bool page_permits(uintptr_t address, bool writing) {
  enum { POPULATE_READ = 22, POPULATE_WRITE = 23 };
  int advice = writing ? POPULATE_WRITE : POPULATE_READ;
  if (madvise(page_of(address), 1, advice) == 0) return true;
  /* Linux before 5.14 refuses this advice for any page, even the stack's. It can only say what is mapped. */
  bool can_ask = madvise(page_of((uintptr_t)&advice), 1, advice) == 0;
  return !can_ask && are_mapped(page_of(address), 1);
}

/* A mapping has one set of permissions. Asked to grow a range that spans two mappings, mremap gives EFAULT. The request
 * never succeeds, because the page that the range would grow into is mapped already. */
static bool are_one_mapping(char *first, size_t count) {
  if (!are_mapped(first, count + 1)) return false;
  return mremap(first, count * page_size(), (count + 1) * page_size(), 0) == MAP_FAILED && errno != EFAULT;
}

uintptr_t pages_alike_until(uintptr_t begin, uintptr_t end) {
  char *first = page_of(begin);
  size_t count = (size_t)(page_of(end - 1) - first) / page_size(); /* The last page is left for the next call. */
  while (count > 1 && !are_one_mapping(first, count)) count /= 2;
  return (uintptr_t)first + (count ? count : 1) * page_size();
}
