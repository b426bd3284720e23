/* What ranks say to each other. All ranks must lay out these structs alike.
 *
 * For each of the user's messages, the sender sends exactly one control message, and so does the receiver:
 *
 *   sender    OFFER    It has the bytes. Up to EAGER_LIMIT of them follow in the same MPI message (the eager protocol).
 *             SKIPPED  Its node was skipped by a KEDGE_SKIP.
 *             FAILED   Its node failed or was cancelled. The reason follows as text.
 *   receiver  ACCEPT   The offer fits. If its bytes did not come with it, they are now sent (the rendezvous protocol).
 *             REFUSE   The size, the type or the reduction does not fit.
 *             DECLINE  It wants no bytes, or there are none to be had. This answer may be sent before the offer comes.
 *
 * A control message names the user's message by its series and ticket, so control messages may come in any order.
 *
 * For example, rank 0 adds two sends to rank 1 with tag 7, of 1 MiB and of 8 bytes. They draw tickets 0 and 1, and so
 * do the two receives on rank 1. Suppose that the second send is ready first, and that the receives are ready last:
 *
 *   rank 0                                            rank 1
 *   OFFER, tag 7, ticket 1, with the 8 bytes  ---->   No task has come for ticket 1, so the offer is stored.
 *   The second send ends.
 *   OFFER, tag 7, ticket 0, of 1 MiB          ---->   This offer is stored too.
 *                                                     The first receive begins. It posts a receive into its view.
 *                                             <----   ACCEPT, tag 7, ticket 0
 *   The 1 MiB, with TAG_DATA                  ---->   The first receive ends.
 *   The first send ends.                              The second receive begins, copies the 8 bytes, and ends.
 *                                             <----   ACCEPT, tag 7, ticket 1
 *
 * Data needs no ticket. A receiver posts its receives in the order of its ACCEPTs, a sender sends data in the order in
 * which those arrive, and MPI keeps the order of messages that have one tag.
 *
 * Two MPI messages have no bytes. Empty data withdraws an offer, because its send was cancelled before the ACCEPT came.
 * An empty control message is a rank's goodbye: the rank is closing, and will send no further control message. */
#ifndef KEDGE_MPI_PROTOCOL_H
#define KEDGE_MPI_PROTOCOL_H

#include <kedge.h>

/* The tags that MPI sees. The user's tags travel inside control messages. */
typedef enum { TAG_CONTROL, TAG_DATA, TAG_COUNT } transport_tag_t;

/* The messages in one direction between two ranks that draw their tickets from the same counter. */
typedef struct {
  int32_t tag; /* the user's */
  uint32_t is_allreduce;
} series_t;

/* What a view holds, so that the receiver can check it and name it. */
typedef struct {
  uint64_t bytes;
  uint32_t type;      /* a kedge_type, or 0 */
  uint32_t reduction; /* a kedge_reduction in an all-reduce, and otherwise 0 */
  char label[sizeof((kedge_buffer_info *)0)->label];
} payload_info_t;

typedef enum {
  CONTROL_OFFER,
  CONTROL_SKIPPED,
  CONTROL_FAILED,
  CONTROL_ACCEPT,
  CONTROL_REFUSE,
  CONTROL_DECLINE
} control_kind_t;

/* The header of a control message. Its body follows directly, and holds eager bytes or the reason for a failure. */
typedef struct {
  series_t series;
  uint64_t ticket;
  uint32_t kind; /* a control_kind_t */
  uint32_t body_bytes;
  payload_info_t payload;
} control_message_t;

static inline bool control_is_from_receiver(const control_message_t *message) {
  return message->kind >= CONTROL_ACCEPT;
}
static inline const char *control_body(const control_message_t *message) { return (const char *)(message + 1); }
static inline size_t control_size(const control_message_t *message) { return sizeof *message + message->body_bytes; }

#endif
