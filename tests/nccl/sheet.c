/* One operation of any kind, whose views lie in one buffer, and what that buffer must hold afterwards. */
#include "ranks.h"

static size_t stride_of(const sheet_t *sheet) { return sheet->layout == PITCHED ? STRIDE : WIDTH; }
static int first_value(int of_rank, int round, size_t cell) { return 1000 * (of_rank + 1) + 7 * round + (int)cell; }

void sheet_declare(sheet_t *sheet, kedge_graph *graph) {
  const size_t from_rows = PART_ROWS * (size_t)(sheet->kind == REDUCE_SCATTER ? ranks : 1);
  const size_t to_rows = PART_ROWS * (size_t)(sheet->kind == ALLGATHER ? ranks : 1);
  sheet->whole = add_ints(graph, "sheet", sheet->cells, stride_of(sheet), MOST_ROWS);
  const kedge_view columns = kedge_slice(sheet->whole, stride_of(sheet) - WIDTH, WIDTH);
  sheet->from = kedge_rows(columns, 0, from_rows);
  sheet->to = kedge_rows(columns, sheet->layout == OVERLAPPING ? 1 : MOST_ROWS / 2, to_rows);
  if (sheet->kind == ALLREDUCE || sheet->kind == BROADCAST) sheet->to = sheet->from;
}

/* The first node brings the whole buffer to the device, so that a part of its columns has gaps there. */
kedge_node sheet_add_operation(const sheet_t *sheet, kedge_graph *graph, kedge_node earlier) {
  KEDGE_ADD_ENQUEUE(graph, .call = do_nothing, .args = KEDGE_ARGS(kedge_update(sheet->whole)), .replayable = true);
  const kedge_nodes after = {&earlier, earlier.graph ? 1 : 0};
  const char *name = "operation";
  switch (sheet->kind) {
  case ALLREDUCE: return KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .name = name, sheet->from, KEDGE_REDUCE_SUM, after);
  case ALLGATHER: return KEDGE_NCCL_ADD_ALLGATHER(graph, nccl, .name = name, sheet->from, sheet->to, after);
  case REDUCE_SCATTER:
    return KEDGE_NCCL_ADD_REDUCE_SCATTER(graph, nccl, .name = name, sheet->from, sheet->to, KEDGE_REDUCE_MAX, after);
  case BROADCAST: return KEDGE_NCCL_ADD_BROADCAST(graph, nccl, .name = name, sheet->from, 0, after);
  default:
    return KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .name = name, KEDGE_NCCL_MESSAGES({sheet->from, (rank + 1) % ranks}),
                                   KEDGE_NCCL_MESSAGES({sheet->to, (rank + ranks - 1) % ranks}), after);
  }
}

void sheet_fill(sheet_t *sheet, int round) {
  for (size_t cell = 0; cell < MOST_ROWS * stride_of(sheet); cell++)
    sheet->cells[cell] = first_value(rank, round, cell);
}

/* `row` counts from the start of `to`. */
static int result(const sheet_t *sheet, int round, size_t row, size_t column) {
  const size_t stride = stride_of(sheet), cell = row * stride + column;
  int sum = 0;
  for (int other = 0; other < ranks; other++) sum += first_value(other, round, cell);
  switch (sheet->kind) {
  case ALLREDUCE: return sum;
  case ALLGATHER: return first_value((int)(row / PART_ROWS), round, row % PART_ROWS * stride + column);
  case REDUCE_SCATTER: return first_value(ranks - 1, round, cell + (size_t)rank * PART_ROWS * stride);
  case BROADCAST: return first_value(0, round, cell);
  default: return first_value((rank + ranks - 1) % ranks, round, cell);
  }
}

bool sheet_is(const sheet_t *sheet, int round, bool is_done) {
  const size_t stride = stride_of(sheet);
  for (size_t cell = 0; cell < MOST_ROWS * stride; cell++) {
    const size_t row = cell / stride - sheet->to.first_row, column = cell % stride;
    const bool is_written = is_done && row < sheet->to.rows && column >= sheet->to.first;
    if (sheet->cells[cell] != (is_written ? result(sheet, round, row, column) : first_value(rank, round, cell)))
      return false;
  }
  return true;
}
