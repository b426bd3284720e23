/* Order and data together: seeded graphs on overlapping rectangles equal their nodes done one at a time. */
#include "suite.h"

enum { BUFFERS = 4, SIZE = 8, NODES = 40, SEEDS = 12 };

typedef enum { STEP_ACROSS, STEP_IN_PLACE, SUM, COPY, FILL, ACTIONS } action_t;

typedef struct {
  int buffer, column, row;
} corner_t;

typedef struct {
  action_t action;
  corner_t from, to;
  int count, rows, digit;
} move_t;

static int draw(unsigned *seed, int end) { return rand_r(seed) % end; }

static corner_t draw_corner(unsigned *seed, int buffer, const move_t *move) {
  int column = draw(seed, SIZE - move->count + 1);
  return (corner_t){buffer, column, draw(seed, SIZE - move->rows + 1)};
}

static move_t draw_move(unsigned *seed) {
  move_t move = {.action = (action_t)draw(seed, ACTIONS)};
  move.count = 1 + draw(seed, SIZE);
  move.rows = 1 + draw(seed, SIZE);
  move.digit = 1 + draw(seed, 9);
  move.to = draw_corner(seed, draw(seed, BUFFERS), &move);
  move.from = draw_corner(seed, (move.to.buffer + 1 + draw(seed, BUFFERS - 1)) % BUFFERS, &move);
  return move;
}

static void add_move(const move_t *move, const kedge_view *buffers, kedge_place on) {
  kedge_view from = area(buffers[move->from.buffer], move->from.column, move->count, move->from.row, move->rows);
  kedge_view to = area(buffers[move->to.buffer], move->to.column, move->count, move->to.row, move->rows);
  switch (move->action) {
  case STEP_ACROSS: STEP("across", on, .reads = from, .writes = to, .digit = move->digit); break;
  case STEP_IN_PLACE: STEP("in place", on, .updates = to, .digit = move->digit); break;
  case SUM: STEP("sum", on, .sums = to, .digit = move->digit); break;
  case COPY: KEDGE_ADD_COPY(graph, .from = from, .to = to); break;
  default: KEDGE_ADD_FILL(graph, .to = to, .value = KEDGE_VALUE(move->digit));
  }
}

static void interpret(const move_t *move, int *const *model) {
  FOR_RANGE (row, move->rows)
    FOR_RANGE (column, move->count) {
      int from = model[move->from.buffer][(move->from.row + row) * SIZE + move->from.column + column];
      int *to = &model[move->to.buffer][(move->to.row + row) * SIZE + move->to.column + column];
      const int results[ACTIONS] = {append_digit(from, move->digit), append_digit(*to, move->digit), *to + move->digit,
                                    from, move->digit};
      *to = results[move->action];
    }
}

static void check_seed(unsigned seed) {
  kedge_view buffers[BUFFERS];
  int *model[BUFFERS];
  FOR_RANGE (i, HOMES) {
    buffers[i] = INTS("home", home_place(i), SIZE, SIZE, .stride = SIZE + draw(&seed, 3));
    model[i] = ramp(100 * i, SIZE * SIZE);
    set_ints(buffers[i], model[i]);
  }
  buffers[HOMES] = SCRATCH("scratch", .count = SIZE, .rows = SIZE);
  model[HOMES] = repeat(0, SIZE * SIZE);

  move_t moves[NODES] = {{FILL, .to = {HOMES}, .count = SIZE, .rows = SIZE, .digit = 1}};
  for (int i = 1; i < NODES; i++) moves[i] = draw_move(&seed);
  FOR_EACH (move, moves) add_move(move, buffers, draw(&seed, 4) ? side(draw(&seed, SIDES)) : 0);

  kedge_plan *plan = PLAN(.max_in_flight = 1 + draw(&seed, RUNS));
  kedge_run *runs[RUNS];
  FOR_EACH (run, runs) *run = submit(plan);
  FOR_EACH (run, runs) {
    finish(*run);
    FOR_EACH (move, moves) interpret(move, model);
  }
  FOR_RANGE (i, HOMES) expect_ints(buffers[i], model[i]);
}

Test(order, seeded_graphs_equal_their_nodes_done_in_turn) {
  FOR_RANGE (seed, SEEDS) {
    begin_case("seed %d", seed);
    check_seed(seed);
  }
}
