/* Every rank draws the same serial script for all of them, adds its own part, and checks that against the script. */
#include "ranks.h"

enum { MOST_RANKS = 8, BUFFERS = 4, LINES = 30, SEEDS = 40 };

/* How a buffer's last writer went in this run; the worse comes later. */
typedef enum { FINE, SKIPPED, FAILED } fate;

typedef struct {
  int value;
  bool known;
  fate fate;
} cell;

typedef struct {
  enum { MESSAGE, MAXIMUM, APPEND, OVERWRITE, SKIP, FAIL } kind;
  int rank, buffer, to_rank, to_buffer, tag, digit, side;
} line;

static line draw_line(unsigned *seed, bool troubled) {
  static const int KINDS[] = {MESSAGE, MESSAGE, MESSAGE,   MESSAGE,   MESSAGE, MAXIMUM, APPEND,
                              APPEND,  APPEND,  OVERWRITE, OVERWRITE, SKIP,    FAIL};
  line made = {KINDS[rand_r(seed) % (LENGTH(KINDS) - (troubled ? 0 : 2))]};
  made.rank = rand_r(seed) % ranks;
  made.to_rank = rand_r(seed) % ranks;
  made.buffer = rand_r(seed) % BUFFERS;
  made.to_buffer = (made.buffer + SIZES * (rand_r(seed) % 2)) % BUFFERS; /* of the same size */
  made.tag = rand_r(seed) % 2;
  made.digit = rand_r(seed) % 10;
  made.side = rand_r(seed) % SIDES;
  return made;
}

static void add_line(line self, const kedge_view *views) {
  kedge_view x = views[self.buffer];
  if (self.kind == MAXIMUM) ALLREDUCE(x, .reduction = KEDGE_REDUCE_MAX, .tag = self.tag);
  if (rank == self.rank && self.kind == MESSAGE) SEND(x, .peer = self.to_rank, .tag = self.tag);
  if (rank == self.to_rank && self.kind == MESSAGE) RECEIVE(views[self.to_buffer], .peer = self.rank, .tag = self.tag);
  if (rank != self.rank) return;
  if (self.kind == APPEND) STEP("append", side(self.side), .updates = x, .digit = self.digit);
  if (self.kind == OVERWRITE) STEP("overwrite", side(self.side), .writes = x, .digit = self.digit);
  if (self.kind >= SKIP)
    STEP("mishap", KEDGE_HOST, .writes = x, .gate = gate_returning(self.kind == SKIP ? KEDGE_SKIP : 1));
}

/* Where one rank skips an all-reduce and another fails it, each rank may hear of either. Returns false then. */
static bool play_maximum(cell cells[][BUFFERS], int buffer, bool *fails) {
  cell result = {0, true, FINE};
  bool any_skipped = false;
  FOR_RANGE (i, ranks) {
    const cell part = cells[i][buffer];
    result = (cell){part.value > result.value ? part.value : result.value, result.known && part.known,
                    part.fate > result.fate ? part.fate : result.fate};
    any_skipped |= part.fate == SKIPPED;
  }
  FOR_RANGE (i, ranks) cells[i][buffer] = result;
  *fails |= result.fate == FAILED;
  return !(any_skipped && result.fate == FAILED);
}

/* Plays one run, and gives whether it fails on this rank. `sure` is cleared if that could go either way. */
static bool play(const line *script, cell cells[][BUFFERS], bool *sure) {
  bool fails = false;
  for (const line *each = script; each < script + LINES; each++) {
    cell *own = &cells[each->rank][each->buffer];
    if (each->kind == MESSAGE) cells[each->to_rank][each->to_buffer] = *own;
    if (each->kind == MAXIMUM) *sure &= play_maximum(cells, each->buffer, &fails);
    if (each->kind == APPEND) own->value = append_digit(own->value, each->digit);
    if (each->kind == OVERWRITE) *own = (cell){each->digit, true, FINE};
    if (each->kind >= SKIP) *own = (cell){0, false, each->kind == SKIP ? SKIPPED : FAILED};
    fails |=
        each->kind == MESSAGE ? rank == each->to_rank && own->fate == FAILED : rank == each->rank && each->kind == FAIL;
  }
  FOR_RANGE (i, ranks * BUFFERS) cells[i / BUFFERS][i % BUFFERS].fate = FINE;
  return fails;
}

TEST(random, scripts_give_the_result_of_running_them_line_by_line) {
  if (ranks > MOST_RANKS) return;
  const char *asked = getenv("KEDGE_TEST_SEEDS");
  int compared = 0, seeds = asked ? (int)strtol(asked, NULL, 10) : SEEDS;
  FOR_RANGE (number, seeds) {
    begin_case("seed %d", number);
    unsigned seed = number;
    cell cells[MOST_RANKS][BUFFERS];
    kedge_view views[BUFFERS];
    line script[LINES];
    FOR_RANGE (i, ranks * BUFFERS) cells[i / BUFFERS][i % BUFFERS] = (cell){i, true, FINE};
    FOR_RANGE (i, BUFFERS)
      views[i] = INTS("x", home_place((number + rank + i) % HOMES), size_at(i), .value = rank * BUFFERS + i);
    FOR_EACH (each, script) add_line(*each = draw_line(&seed, number % 2), views);

    kedge_plan *plan = PLAN(.max_in_flight = 1 + (number + rank) % RUNS);
    kedge_run *runs[RUNS];
    FOR_EACH (run, runs) *run = submit(plan);
    FOR_EACH (run, runs) {
      bool sure = true, fails = play(script, cells, &sure);
      kedge_status status = kedge_run_wait(*run, PATIENCE_MS, &last_error);
      if (sure || status == KEDGE_ERROR_TIMEOUT) expect_status(status, fails ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
    }
    FOR_RANGE (i, BUFFERS)
      if (cells[rank][i].known) expect_all(views[i], cells[rank][i].value), compared++;
  }
  expect(compared > seeds * BUFFERS / 2);
}
