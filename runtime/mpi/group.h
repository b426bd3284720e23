/* A kedge_mpi, and how its parts call each other.
 *
 * A node's task becomes an errand, which the serving thread takes through its legs: one for a send or a receive, and
 * those of a tree for an all-reduce. Each leg is an exchange of one message with one peer. Only that thread calls MPI
 * between opening and closing, so exchanges need no lock. */
#ifndef KEDGE_MPI_GROUP_H
#define KEDGE_MPI_GROUP_H

#include "mpi/notice.h"
#include "mpi/wire.h"

#include <stdatomic.h>
#include <uv.h>

typedef enum { ROLE_SEND, ROLE_RECEIVE, ROLE_ALLREDUCE } role;

/* What a node is given as a value, so that its graph and plans hold it. */
typedef struct {
  role role;
  int peer;
  series series;
  size_t element_size;
  cargo cargo;
} duty;

typedef struct {
  int peer;
  bool sends, folds; /* folds: what it receives goes into the sum */
} leg;

/* One task of a node. Once its verdict is not OFFER, its legs only pass that on. */
typedef struct {
  ring link;
  kedge_task *task;
  bool skipped; /* it is on_skip that waits */
  duty duty;
  region view;
  char *sum, *part; /* of an all-reduce */
  int legs_done;
  struct exchange *exchange; /* the current leg's */
  notice_kind verdict;
  char reason[sizeof((kedge_error *)0)->message];
} errand;

typedef struct {
  int ahead; /* exchanges with it that their errands have left */
  bool closed;
} peer_state;

enum { MOST_LEGS = 2 * 32 };

struct kedge_mpi {
  atomic_int references; /* the user's, and each node's */
  int rank, size, rank_on_machine;
  int keyval; /* of the attribute by which MPI_Finalize closes it */
  size_t backlog_limit;
  leg tree[MOST_LEGS];
  int tree_size;
  uv_thread_t thread;

  uv_mutex_t lock;
  uv_cond_t woken;
  void *counters; /* nodes.c: a tree of them */
  ring inbox;
  bool cancels, closing;
  kedge_error trouble; /* why it is closing unasked */
  atomic_bool news;    /* any of those has changed */
  bool stopped;

  /* The serving thread's. */
  wire wire;
  bool leaving;        /* it has seen `closing` */
  ring errands, ready; /* those in an exchange, and those between two */
  void *exchange_tree;
  ring exchanges;
  size_t backlog;       /* bytes of the copies that are set aside */
  size_t unanswered;    /* exchanges whose peer may yet ask for data */
  size_t moving;        /* those whose data is in flight */
  uint64_t next_review; /* of the errands that wait, and need not */
  uint64_t crowded_until;
  transfer listener;
  notice heard[1 + (MOST_ENCLOSED + sizeof(notice) - 1) / sizeof(notice)];
  bool listening;
  peer_state *peers;
  int peers_closed, peers_told;
  kedge_error first_lost;
  size_t lost; /* messages that no receive took */
};

/* group.c */
void group_release(void *context);

/* server.c */
void server_run(void *context);
kedge_status server_post(kedge_mpi *, errand *, kedge_error *); /* refused once it is closing */
void server_note_cancel(kedge_mpi *);
void server_close(kedge_mpi *, const kedge_error *optional_trouble);

/* errand.c */
void errands_plant_tree(kedge_mpi *);
void errand_fail(errand *, const char *format, ...) FORMAT(2, 3); /* unless it has a verdict */
void errand_end_leg(kedge_mpi *, errand *);
bool errands_advance(kedge_mpi *); /* returns whether any was ready */
void errands_abandon(kedge_mpi *); /* those that are cancelled, or all once it is leaving */

/* exchange.c */
void exchange_begin(kedge_mpi *, errand *, leg, region);
bool exchange_is_moving(const struct exchange *); /* its data is in flight, so it will soon end, and cannot sooner */
void exchange_abandon(kedge_mpi *, struct exchange *);
void exchanges_hear(kedge_mpi *, int peer, const notice *);
void exchanges_drop(kedge_mpi *, int peer); /* it has closed */
void exchanges_free(kedge_mpi *);

/* ahead.c */
void ahead_review(kedge_mpi *, uint64_t now);

/* nodes.c */
void nodes_free_counters(kedge_mpi *);

#endif
