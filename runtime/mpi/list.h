/* An intrusive, circular, doubly linked list. A list's head and the links in its items have the same type.
 * A link that is in no list points to itself, so it may be removed twice. */
#ifndef KEDGE_MPI_LIST_H
#define KEDGE_MPI_LIST_H

#include <stdbool.h>

typedef struct list {
  struct list *next, *previous;
} list_t;

static inline void list_init(list_t *head) { *head = (list_t){head, head}; }
static inline bool list_is_empty(const list_t *head) { return head->next == head; }

static inline void list_remove(list_t *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  list_init(link);
}

/* Puts the link at the end of the list, after taking it out of whichever list it was in. */
static inline void list_move_to_end(list_t *head, list_t *link) {
  list_remove(link);
  *link = (list_t){.next = head, .previous = head->previous};
  head->previous->next = link;
  head->previous = link;
}

/* Removes and returns the first link. The list must not be empty. */
static inline list_t *list_pop(list_t *head) {
  list_t *first = head->next;
  head->next = first->next;
  head->next->previous = head;
  list_init(first);
  return first;
}

/* Moves all links of `from` to the end of `to`, in constant time. */
static inline void list_splice(list_t *to, list_t *from) {
  if (list_is_empty(from)) return;
  from->next->previous = to->previous;
  from->previous->next = to;
  to->previous->next = from->next;
  to->previous = from->previous;
  list_init(from);
}

/* The body may remove the current link, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its first argument. */
#define FOR_LINKS(link, head)                                                  \
  for (list_t *link = (head)->next, *link##_next = link->next; link != (head); \
       link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
