/* What ranks tell each other. For each message the sender gives one notice, and the receiver one:
 *
 *   sender    OFFER, with the bytes if they are few; or SKIPPED, or FAILED with the reason
 *   receiver  ACCEPT, upon which the other bytes follow; REFUSE, if they do not fit; or DECLINE, even before the offer
 *
 * Accepts and data keep their order between two ranks, so one tag serves all data. Data with no bytes takes an offer
 * back. A notice with no bytes is a rank's last: it has closed. All ranks lay out these structs alike. */
#ifndef KEDGE_MPI_NOTICE_H
#define KEDGE_MPI_NOTICE_H

#include <kedge.h>

/* With its head, this is within what MPIs send without waiting for the receiver. */
enum { MOST_ENCLOSED = 3072 };

/* Which messages count together. Each rank has one for each peer and way. */
typedef struct {
  int32_t tag;
  uint32_t of_allreduce;
} series;

/* What a view holds. */
typedef struct {
  uint64_t bytes;
  uint32_t type, reduction;
  char label[sizeof((kedge_buffer_info *)0)->label];
} cargo;

typedef enum { NOTICE_OFFER, NOTICE_SKIPPED, NOTICE_FAILED, NOTICE_ACCEPT, NOTICE_REFUSE, NOTICE_DECLINE } notice_kind;

/* Its enclosed bytes follow it. */
typedef struct {
  series series;
  uint64_t ticket;
  uint32_t kind, enclosed_bytes;
  cargo cargo;
} notice;

static inline bool notice_is_answer(const notice *self) { return self->kind >= NOTICE_ACCEPT; }
static inline const char *notice_enclosed(const notice *self) { return (const char *)(self + 1); }
static inline size_t notice_size(const notice *self) { return sizeof *self + self->enclosed_bytes; }

#endif
