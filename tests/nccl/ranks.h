/* The tests of kedge::nccl. Each rank is a process that runs every test, with the real NCCL or with its double. */
#ifndef RANKS_H
#define RANKS_H

#include <kedge/nccl.h>
#include <stdatomic.h>

enum { MOST_RANKS = 4, PATIENCE_MS = 20000 };

extern int rank, ranks;
extern kedge_runtime *runtime;
extern kedge_nccl *nccl;
extern kedge_error error;
extern bool on_double;
extern atomic_int *shared_word; /* All ranks see the same one. It is 0 when a test starts. */

/* A failed check ends the rank, and so the program. */
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
void check(bool holds, const char *text, const char *file, int line);
#define MUST(call) CHECK((call) == KEDGE_OK)
bool error_mentions(const char *text);
void begin_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

void meet_ranks(void);
void await_value(const atomic_int *, int least);

/* Every rank calls this. It replaces `nccl`, which must be NULL, by one with a new communicator. */
void open_communicator(uint32_t timeout_ms);
/* Closes `nccl`, and destroys its communicator unless that was aborted. Returns what the close did. */
kedge_status close_communicator(void);
ncclComm_t current_communicator(void);

kedge_view add_ints(kedge_graph *, const char *name, int *home, size_t count, size_t rows);
kedge_graph *open_graph(bool is_live);
kedge_plan *plan_graph(const kedge_graph *, const kedge_plan_desc *);
kedge_run *submit(kedge_plan *);
kedge_status end_run(kedge_run *); /* waits for it, and releases it */
int do_nothing(kedge_task *);

/* An operation of each kind, on rows of WIDTH ints. Rank 0 is the root, and an exchange sends to the next rank. */
typedef enum { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, BROADCAST, EXCHANGE, KINDS } kind_t;
typedef enum { PACKED, PITCHED, OVERLAPPING, LAYOUTS } layout_t;
enum { WIDTH = 5, PART_ROWS = 2, MOST_ROWS = 2 * MOST_RANKS * PART_ROWS, STRIDE = WIDTH + 3 };

typedef struct {
  kind_t kind;
  layout_t layout;
  kedge_view whole, from, to;
  int cells[MOST_ROWS * STRIDE];
} sheet_t;

void sheet_declare(sheet_t *, kedge_graph *);
kedge_node sheet_add_operation(const sheet_t *, kedge_graph *, kedge_node earlier);
void sheet_fill(sheet_t *, int round);
bool sheet_is(const sheet_t *, int round, bool is_done); /* It has the result if `is_done`, or else is as filled. */

void test_results(void), test_barrier(void), test_order(void), test_memory_limit(void), test_overlap(void);
void test_absence(void), test_spoiling_spreads(void), test_refusals(void), test_other_device(void);
void test_stale_bytes(void), test_timeout(void), test_lost_rank(void), test_stopped_live_graph(void);

#endif
