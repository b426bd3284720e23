/* The tuning constants of the MPI library, and what too much and too little of each would cost.
 * docs/mpi.md quotes several of them. */
#ifndef KEDGE_MPI_TUNING_H
#define KEDGE_MPI_TUNING_H

/* Messages ----------------------------------------------------------------------------------------------------------*/

/* The most bytes that go by the eager protocol. With its header, such a message is within the 4 KiB that MPIs send
 * without waiting for the receiver. More would make MPI wait anyway, and less would cost a round trip for small views.
 */
enum { EAGER_LIMIT = 3072 };

/* The default of kedge_mpi_desc's `backlog_limit`. More lets a fast rank fill memory with copies. With less, ranks
 * that each send several large views before they receive get stuck sooner. */
enum { DEFAULT_BACKLOG_LIMIT = 256 << 20 };

/* How many exchanges with one peer may be detached at once. Each takes memory on both ranks,
 * while a low limit would make a sender of many small messages wait for its receiver. */
enum { MOST_DETACHED_PER_PEER = 1024 };

/* The grace period: how long a rendezvous send waits for its receive before its bytes are copied. It is about the time
 * of a few such copies. A shorter one would copy for receives that are only just late, and a longer one would delay
 * ranks that send a view and then receive into it. */
enum { GRACE_NS = 1000000, GRACE_NS_PER_BYTE = 1 };

/* How often the server looks for exchanges to detach. A longer gap adds to the grace period, and a shorter one takes
 * time from polling. */
enum { REVIEW_GAP_NS = 250000 };

/* Polling -----------------------------------------------------------------------------------------------------------*/

/* How many requests of one queue MPI is given at once. Open MPI walks its unfinished requests in every poll, so a high
 * limit makes each message pay for the others. A low one leaves the network idle between polls. */
enum { MOST_POSTED_PER_QUEUE = 32 };

/* How many control messages the server takes in one round, and how many peers' queues of each tag it tests. Higher
 * numbers make new tasks wait behind unrelated traffic, and lower ones spend more rounds on the same traffic. */
enum { CONTROL_MESSAGES_PER_ROUND = 64, QUEUES_PER_ROUND = 8 };

/* How long the server spins after it last had work. Longer wastes a core, and shorter adds a wake-up to each message
 * of a quick conversation. */
enum { SPIN_NS = 1000000 };

/* After spinning, each nap lasts a sixteenth of the quiet time so far, within these bounds. So a nap adds little to a
 * wait that is already long. Longer naps delay messages, and shorter ones use more CPU time. */
enum { QUIET_PER_NAP = 16, SHORTEST_NAP_NS = 10000, LONGEST_NAP_NS = 1000000 };

/* A thread that yields to a busy thread loses a whole time slice, while a thread that sleeps gets its core back at
 * once. So after a yield that takes SLOW_YIELD_NS, the server takes the shortest naps in place of spinning, for
 * CROWDED_NS. A longer period goes on napping after the core is free, and a shorter one loses more time slices. */
enum { SLOW_YIELD_NS = 2000000, CROWDED_NS = 30000000 };

/* The least time between two polls while only detached exchanges are waiting. A longer gap delays a late receive.
 * A shorter one makes it likelier that MPI_Finalize finds the server inside MPI, which server.c explains. */
enum { BACKGROUND_POLL_GAP_NS = 100000 };

/* After a failure the group only closes, and it may fail this many times at that before it stops calling MPI. Too few
 * tries would leave peers waiting after a passing fault, and no limit would make a lasting fault hang the close. */
enum { MOST_FAILURES = 100 };

#endif
