/* Every rank draws the same serial script for all the ranks, and adds the nodes of its own part. It then compares the
 * result of running them with that of playing the whole script line by line. */
#include "ranks.h"

enum { MOST_RANKS = 8, BUFFERS = 4, LINES = 30, SEEDS = 40 };

/* What became of a buffer's last writer in this run. A worse fate has a higher number. */
typedef enum { FINE, SKIPPED, FAILED } fate_t;

/* The model of one buffer on one rank. All its elements have the same value. */
typedef struct {
  int value;
  bool known;
  fate_t fate;
} cell_t;

typedef enum { MESSAGE, MAXIMUM, APPEND, OVERWRITE, SKIP, FAIL } line_kind_t;

typedef struct {
  line_kind_t kind;
  int rank, buffer;
  int to_rank, to_buffer; /* of a message */
  int tag, digit, side;
} line_t;

static line_t draw_line(unsigned *seed, bool with_mishaps) {
  static const line_kind_t KINDS[] = {MESSAGE, MESSAGE, MESSAGE,   MESSAGE,   MESSAGE, MAXIMUM, APPEND,
                                      APPEND,  APPEND,  OVERWRITE, OVERWRITE, SKIP,    FAIL};
  size_t choices = with_mishaps ? LENGTH(KINDS) : LENGTH(KINDS) - 2;
  line_t line = {.kind = KINDS[rand_r(seed) % choices]};
  line.rank = rand_r(seed) % ranks;
  line.to_rank = rand_r(seed) % ranks;
  line.buffer = rand_r(seed) % BUFFERS;
  line.to_buffer = (line.buffer + SIZES * (rand_r(seed) % 2)) % BUFFERS; /* which has the same size */
  line.tag = rand_r(seed) % 2;
  line.digit = rand_r(seed) % 10;
  line.side = rand_r(seed) % SIDES;
  return line;
}

/* Adds the nodes that this rank has in the line, if it has any. */
static void add_line(line_t line, const kedge_view *views) {
  kedge_view x = views[line.buffer];
  if (line.kind == MAXIMUM) ALLREDUCE(x, .reduction = KEDGE_REDUCE_MAX, .tag = line.tag);
  if (rank == line.rank && line.kind == MESSAGE) SEND(x, .peer = line.to_rank, .tag = line.tag);
  if (rank == line.to_rank && line.kind == MESSAGE) RECEIVE(views[line.to_buffer], .peer = line.rank, .tag = line.tag);
  if (rank != line.rank) return;
  if (line.kind == APPEND) STEP("append", side(line.side), .updates = x, .digit = line.digit);
  if (line.kind == OVERWRITE) STEP("overwrite", side(line.side), .writes = x, .digit = line.digit);
  if (line.kind == SKIP) STEP("mishap", KEDGE_HOST, .writes = x, .gate = gate_returning(KEDGE_SKIP));
  if (line.kind == FAIL) STEP("mishap", KEDGE_HOST, .writes = x, .gate = gate_returning(1));
}

/* What the model says of one run on this rank. */
typedef struct {
  bool fails;
  bool is_uncertain; /* one rank skipped an all-reduce and another failed it, so this rank may hear of either */
} prediction_t;

static void play_maximum(cell_t cells[][BUFFERS], int buffer, prediction_t *prediction) {
  cell_t result = {.value = 0, .known = true, .fate = FINE};
  bool any_skipped = false;
  FOR_RANGE (i, ranks) {
    const cell_t part = cells[i][buffer];
    if (part.value > result.value) result.value = part.value;
    if (!part.known) result.known = false;
    if (part.fate > result.fate) result.fate = part.fate;
    if (part.fate == SKIPPED) any_skipped = true;
  }
  FOR_RANGE (i, ranks) cells[i][buffer] = result;
  if (result.fate == FAILED) prediction->fails = true;
  if (result.fate == FAILED && any_skipped) prediction->is_uncertain = true;
}

static void play_line(line_t line, cell_t cells[][BUFFERS], prediction_t *prediction) {
  cell_t *cell = &cells[line.rank][line.buffer];
  switch (line.kind) {
  case MESSAGE:
    cells[line.to_rank][line.to_buffer] = *cell;
    if (rank == line.to_rank && cell->fate == FAILED) prediction->fails = true;
    break;
  case MAXIMUM: play_maximum(cells, line.buffer, prediction); break;
  case APPEND: cell->value = append_digit(cell->value, line.digit); break;
  case OVERWRITE: *cell = (cell_t){.value = line.digit, .known = true, .fate = FINE}; break;
  case SKIP: *cell = (cell_t){.fate = SKIPPED}; break;
  case FAIL:
    *cell = (cell_t){.fate = FAILED};
    if (rank == line.rank) prediction->fails = true;
    break;
  }
}

static prediction_t play_run(const line_t *script, cell_t cells[][BUFFERS]) {
  prediction_t prediction = {0};
  FOR_RANGE (i, LINES) play_line(script[i], cells, &prediction);
  FOR_RANGE (i, ranks * BUFFERS) cells[i / BUFFERS][i % BUFFERS].fate = FINE;
  return prediction;
}

/* Returns how many of this rank's buffers had a value that the model knew. */
static int try_script(int number) {
  begin_case("seed %d", number);
  cell_t cells[MOST_RANKS][BUFFERS];
  FOR_RANGE (i, ranks * BUFFERS) cells[i / BUFFERS][i % BUFFERS] = (cell_t){.value = i, .known = true, .fate = FINE};
  kedge_view views[BUFFERS];
  FOR_RANGE (i, BUFFERS)
    views[i] = INTS("x", home_place((number + rank + i) % HOMES), size_at(i), .value = rank * BUFFERS + i);
  unsigned seed = number;
  line_t script[LINES];
  FOR_EACH (line, script) {
    *line = draw_line(&seed, number % 2);
    add_line(*line, views);
  }

  kedge_plan *plan = PLAN(.max_in_flight = 1 + (number + rank) % RUNS);
  kedge_run *runs[RUNS];
  FOR_EACH (run, runs) *run = submit(plan);
  FOR_EACH (run, runs) {
    prediction_t prediction = play_run(script, cells);
    kedge_status status = kedge_run_wait(*run, PATIENCE_MS, &last_error);
    if (!prediction.is_uncertain || status == KEDGE_ERROR_TIMEOUT)
      expect_status(status, prediction.fails ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  }
  int compared = 0;
  FOR_RANGE (i, BUFFERS) {
    if (!cells[rank][i].known) continue;
    expect_all(views[i], cells[rank][i].value);
    compared++;
  }
  return compared;
}

TEST(random, scripts_give_the_result_of_running_them_line_by_line) {
  if (ranks > MOST_RANKS) return;
  const char *asked = getenv("KEDGE_TEST_SEEDS");
  int seeds = asked ? (int)strtol(asked, NULL, 10) : SEEDS;
  int compared = 0;
  FOR_RANGE (number, seeds) compared += try_script(number);
  expect(compared > seeds * BUFFERS / 2);
}
