/* Order and data together: seeded graphs on overlapping rectangles equal their nodes done one at a time. */
#include "suite.h"

enum { BUFFERS = 4, SIZE = 8, NODES = 40, SEEDS = 12 };

typedef enum { STEP_ACROSS, STEP_IN_PLACE, SUM, COPY, FILL, ACTIONS } action;

typedef struct {
  int buffer, column, row;
} corner;

typedef struct {
  action action;
  corner from, to;
  int count, rows, digit;
} move;

static int draw(unsigned *seed, int end) { return rand_r(seed) % end; }

static corner draw_corner(unsigned *seed, int buffer, const move *self) {
  int column = draw(seed, SIZE - self->count + 1);
  return (corner){buffer, column, draw(seed, SIZE - self->rows + 1)};
}

static move draw_move(unsigned *seed) {
  move self = {.action = (action)draw(seed, ACTIONS)};
  self.count = 1 + draw(seed, SIZE);
  self.rows = 1 + draw(seed, SIZE);
  self.digit = 1 + draw(seed, 9);
  self.to = draw_corner(seed, draw(seed, BUFFERS), &self);
  self.from = draw_corner(seed, (self.to.buffer + 1 + draw(seed, BUFFERS - 1)) % BUFFERS, &self);
  return self;
}

static void add_move(const move *self, const kedge_view *buffers, kedge_place on) {
  kedge_view from = area(buffers[self->from.buffer], self->from.column, self->count, self->from.row, self->rows);
  kedge_view to = area(buffers[self->to.buffer], self->to.column, self->count, self->to.row, self->rows);
  switch (self->action) {
  case STEP_ACROSS: STEP("across", on, .reads = from, .writes = to, .digit = self->digit); break;
  case STEP_IN_PLACE: STEP("in place", on, .updates = to, .digit = self->digit); break;
  case SUM: STEP("sum", on, .sums = to, .digit = self->digit); break;
  case COPY: KEDGE_ADD_COPY(graph, .from = from, .to = to); break;
  default: KEDGE_ADD_FILL(graph, .to = to, .value = KEDGE_VALUE(self->digit));
  }
}

static void interpret(const move *self, int *const *model) {
  FOR_RANGE (row, self->rows)
    FOR_RANGE (column, self->count) {
      int from = model[self->from.buffer][(self->from.row + row) * SIZE + self->from.column + column];
      int *to = &model[self->to.buffer][(self->to.row + row) * SIZE + self->to.column + column];
      const int results[ACTIONS] = {append_digit(from, self->digit), append_digit(*to, self->digit), *to + self->digit,
                                    from, self->digit};
      *to = results[self->action];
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

  move moves[NODES] = {{FILL, .to = {HOMES}, .count = SIZE, .rows = SIZE, .digit = 1}};
  for (int i = 1; i < NODES; i++) moves[i] = draw_move(&seed);
  FOR_EACH (each, moves) add_move(each, buffers, draw(&seed, 4) ? side(draw(&seed, SIDES)) : 0);

  kedge_plan *plan = PLAN(.max_in_flight = 1 + draw(&seed, RUNS));
  kedge_run *runs[RUNS];
  FOR_EACH (run, runs) *run = submit(plan);
  FOR_EACH (run, runs) {
    finish(*run);
    FOR_EACH (each, moves) interpret(each, model);
  }
  FOR_RANGE (i, HOMES) expect_ints(buffers[i], model[i]);
}

Test(order, seeded_graphs_equal_their_nodes_done_in_turn) {
  FOR_RANGE (seed, SEEDS) {
    begin_case("seed %d", seed);
    check_seed(seed);
  }
}
