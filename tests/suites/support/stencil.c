#include "stencil.h"

#include "../kernels/kernels.h"
#include "homes.h"

void add_stencil(kedge_view from, kedge_view to, size_t first_row, size_t rows, kedge_place on) {
  int above = first_row > 0, below = first_row + rows < from.rows;
  kedge_view read = kedge_rows(from, first_row - above, above + rows + below);
  kedge_view written = kedge_rows(to, first_row, rows);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(sum_neighbours), .grid = {rows}, .block = {to.count},
                   .args = KEDGE_ARGS(kedge_read(read), kedge_stride(read), KEDGE_VALUE((int)read.rows),
                                      KEDGE_VALUE(above), kedge_write(written), kedge_stride(written)),
                   .place = on, .cost_us = 1000);
}

int *stencil_of(const int *field, size_t count, size_t rows) {
  int *next = repeat(0, count * rows);
  for (size_t i = 0; i < count * rows; i++) {
    int above = i >= count ? field[i - count] : 0, below = i + count < count * rows ? field[i + count] : 0;
    next[i] = (above + field[i] + below) % STENCIL_MODULUS;
  }
  return next;
}

void expect_moved_between_devices(const kedge_plan *plan, size_t bytes) {
  kedge_plan_info info = describe(plan);
  expect_equal(info.bytes_between_devices + info.bytes_to_device, bytes, "the count of bytes that reach a device");
  expect_that(info.bytes_to_host <= info.bytes_to_device, "%zu bytes go to the host, but only %zu come back",
              info.bytes_to_host, info.bytes_to_device);
  expect_that(info.bytes_to_host || !info.bytes_to_device, "bytes come from the host, but none went there");
}
