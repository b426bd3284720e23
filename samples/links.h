/* Prints tables over all pairs of a runtime's memories. */
#ifndef LINKS_H
#define LINKS_H

#include "sample.h"

/* The memories are numbered with the devices first, and then pinned and pageable memory. */
inline int count_memories(const kedge_runtime *runtime) { return kedge_device_count(runtime) + 2; }

inline kedge_place place_of(const kedge_runtime *runtime, int memory) {
  const int devices = kedge_device_count(runtime);
  if (memory < devices) return KEDGE_DEVICE(memory);
  return memory == devices ? KEDGE_PINNED : KEDGE_HOST;
}

inline kedge_link_info describe_link(const kedge_runtime *runtime, kedge_place from, kedge_place to) {
  kedge_link_info link = {.struct_size = sizeof(kedge_link_info)};
  kedge_error error;
  require(kedge_link_describe(runtime, from, to, &link, &error), &error);
  return link;
}

inline void print_memory(kedge_place place, int width) {
  if (place >= KEDGE_DEVICE(0)) printf("%*d", width, place - KEDGE_DEVICE(0));
  else printf("%*s", width, place == KEDGE_PINNED ? "pinned" : "pageable");
}

/* `print_cell(from, to)` prints 13 characters. It is not called for two kinds of host memory. */
template <class Printer> void print_links(const kedge_runtime *runtime, Printer print_cell) {
  constexpr int LABEL = 9, CELL = 13;
  printf("%*s", LABEL, "from \\ to");
  for (int to = 0; to < count_memories(runtime); to++) print_memory(place_of(runtime, to), CELL);
  for (int row = 0; row < count_memories(runtime); row++) {
    const kedge_place from = place_of(runtime, row);
    printf("\n");
    print_memory(from, LABEL);
    for (int column = 0; column < count_memories(runtime); column++) {
      const kedge_place to = place_of(runtime, column);
      if (from >= KEDGE_DEVICE(0) || to >= KEDGE_DEVICE(0)) print_cell(from, to);
      else printf("%*s", CELL, "-");
    }
  }
  printf("\n");
}

#endif
