/* Sets of rectangles of one buffer. Unlike the planner's maps, they give memory back piece by piece, so they can be
 * used for ever. */
#ifndef KEDGE_LIVE_PIECES_H
#define KEDGE_LIVE_PIECES_H

#include "base/tree.h"
#include "live/tuning.h"
#include "model/machine.h"

#include <sys/queue.h>

/* The error of a node that failed. Its status is KEDGE_OK if the node chose to skip. */
typedef struct failure {
  size_t references;
  kedge_error error;
  struct failure *next_spare;
} failure_t;

/* What became of a node. `cause` is NULL if it succeeded. */
typedef struct {
  failure_t *cause;
  bool was_skipped; /* because of the cause, which is then another node's */
} result_t;

/* What is known of some bytes, once the nodes that have been admitted have run. */
typedef struct {
  uint64_t devices;    /* the replicas that have the latest value; none has for scratch that is unwritten */
  bool on_host;        /* likewise for the replica in host memory */
  bool is_overwritten; /* A running node overwrites them in the buffer's backing, so no transfer may. */
  bool is_acquired;    /* in check mode: the host may write them in the home */
  bool had_writer;     /* They are unwritten, but only since a node failed or was skipped. So they may be read. */
  result_t result;     /* of the node that was to write them last */
} contents_t;

/* An item or a chunk, which others may have to wait for. */
typedef struct owner {
  LIST_HEAD(, piece) pieces;
  ARRAY(struct item *) waiters;
  /* Its pieces no longer count, and a search removes those that it meets. The thread that adds nodes removes the rest
   * later, since it has them in its cache. */
  bool has_ended;
} owner_t;

typedef struct piece {
  tree_node_t node; /* Its range covers the area's elements, counted row after row, and may be wider. */
  rect_t area;
  struct piece_set *set;  /* NULL for a spare */
  LIST_ENTRY(piece) link; /* among its owner's, or the spares */
  LIST_ENTRY(piece) among_loose;
  bool is_loose;
  owner_t *owner; /* NULL unless it is an access of an item or a chunk */
  union {
    uint32_t member; /* of a chunk: the one that makes the access */
    contents_t contents;
    struct {
      kedge_stream stream; /* on which the host has acquired it, and how */
      uint8_t mode;
    };
  };
} piece_t;

/* Where pieces and failures come from. */
typedef struct {
  arena_t *arena;
  LIST_HEAD(, piece) spares;
  failure_t *spare_failures;
  uint64_t made;
  /* Most views come again exactly. So each piece of a set where none overlap is noted here, by its set and its corner.
   * An entry is only a hint, since its piece may have changed. */
  piece_t *hints[PIECE_HINTS];
} piece_pool_t;

typedef struct piece_set {
  piece_pool_t *pool;
  size_t width; /* of the buffer */
  bool may_overlap, has_contents;
  tree_t tree;
  /* Most accesses end before anything has to search for them. So unless it has contents, a new piece is *loose*: it
   * enters the tree only once a search overlaps the rectangle around all such pieces. */
  LIST_HEAD(, piece) loose;
  rect_t around_loose;
} piece_set_t;

/* A failure starts with one reference. These two take NULL too. */
failure_t *failure_new(piece_pool_t *, const kedge_error *);
static inline void failure_retain(failure_t *failure) {
  if (failure) failure->references++;
}
void failure_release(piece_pool_t *, failure_t *);

/* Adds a piece, and leaves the rest of it to the caller. No area may be empty. */
piece_t *pieces_add(piece_set_t *, rect_t, owner_t *optional);
void pieces_remove(piece_t *);
void pieces_remove_all(owner_t *);
/* Takes an area out of every piece. */
void pieces_carve(piece_set_t *, rect_t);
/* Gives an area these contents, and merges it with its neighbours that have the same. */
void pieces_set_contents(piece_set_t *, rect_t, contents_t);

static inline bool pieces_may_exist(const piece_set_t *set) { return set->tree.root || !LIST_EMPTY(&set->loose); }

typedef struct {
  const piece_set_t *set; /* NULL once there can be no more */
  rect_t area;
  tree_query_t query;
} piece_search_t;

/* These two do the work of the next two, where that is not trivial. */
piece_t *pieces_begin_search(piece_search_t *);
piece_t *pieces_continue_search(piece_search_t *);

/* Most sets are empty, or have one piece that covers all of the buffer. */
static inline piece_t *pieces_first(piece_search_t *search, const piece_set_t *set, rect_t area) {
  piece_t *root = set->tree.root ? CONTAINER_OF(set->tree.root, piece_t, node) : NULL;
  search->set = NULL;
  if (!pieces_may_exist(set)) return NULL;
  if (root && set->has_contents && rect_contains(root->area, area) && !rect_empty(area)) return root;
  search->set = set;
  search->area = area;
  return pieces_begin_search(search);
}

static inline piece_t *pieces_next(piece_search_t *search) {
  return search->set ? pieces_continue_search(search) : NULL;
}

static inline bool pieces_any(const piece_set_t *set, rect_t area) {
  piece_search_t search;
  return pieces_first(&search, set, area) != NULL;
}

/* Declares `piece`, and gives it each piece that overlaps the area. The body may change or remove what the piece has of
 * that area. The loop may then meet the new pieces too. It may also miss a later piece that has merged with one of
 * those, so the body must set only contents that it would leave as they are. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares its first argument. */
#define FOR_PIECES(piece, pieces, within)                                                                 \
  for (piece_search_t piece##_search, *piece##_once = &piece##_search; piece##_once; piece##_once = NULL) \
    for (piece_t *piece = pieces_first(piece##_once, pieces, within); piece; piece = pieces_next(piece##_once))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The accesses that later ones may have to follow: the last write of each byte, and the reads since then. */
typedef struct {
  piece_set_t writes, reads;
} users_t;

/* Notes an access, which must follow those that it conflicts with, since a write then stands for them. */
void users_note(users_t *, rect_t, bool writes, owner_t *, uint32_t member);

static inline bool users_conflict(const users_t *users, rect_t area, bool writes) {
  return pieces_any(&users->writes, area) || (writes && pieces_any(&users->reads, area));
}

#endif
