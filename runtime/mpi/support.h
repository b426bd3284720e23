/* Errors, descriptors and lists. The core's own are not public, and this library stands on what is. */
#ifndef KEDGE_MPI_SUPPORT_H
#define KEDGE_MPI_SUPPORT_H

#include "package/released.h"

#include <kedge/mpi.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT(index, first) __attribute__((format(printf, index, first)))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Each takes a NULL `error`, and returns the status. */
kedge_status complain(kedge_error *error, kedge_status, const char *format, ...) FORMAT(3, 4);
kedge_status complain_of_memory(kedge_error *error);
kedge_status check_call(kedge_error *error, int code, const char *call); /* leaves `error` alone after success */
kedge_status hand_over(kedge_error *error, const kedge_error *found);

/* Copies a descriptor that may be NULL, or shorter or longer than ours. */
kedge_status read_desc(void *ours, const void *theirs, desc_type, kedge_error *);

/* A list is a ring through its head. */
typedef struct ring {
  struct ring *next, *previous;
} ring;

static inline void ring_init(ring *head) { *head = (ring){head, head}; }
static inline bool ring_is_empty(const ring *head) { return head->next == head; }

static inline void ring_append(ring *head, ring *link) {
  *link = (ring){head, head->previous};
  head->previous = head->previous->next = link;
}

static inline void ring_remove(ring *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
}

static inline ring *ring_pop(ring *head) {
  ring *first = head->next;
  head->next = first->next;
  head->next->previous = head;
  return first;
}

/* The body may remove the current link, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its first argument. */
#define FOR_RING(link, head)                                                 \
  for (ring *link = (head)->next, *link##_next = link->next; link != (head); \
       link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
