/* Views with more bytes or rows than MPI can count in an int. */
#include "mpi/region.h"
#include "ranks.h"

#include <sys/mman.h>

/* A test cannot afford to send this many rows, so it checks only the datatype. */
TEST(datatypes, cover_billions_of_rows) {
  const region_t rows = {.row_bytes = 3, .rows = 5000000001, .pitch = 8};
  MPI_Datatype type;
  MPI_Count bytes, first, extent;
  expect_eq(region_datatype(rows, &type), MPI_SUCCESS);
  MPI_Type_size_x(type, &bytes);
  MPI_Type_get_true_extent_x(type, &first, &extent);
  MPI_Type_free(&type);
  expect(bytes == 15000000003 && first == 0 && extent == 40000000003);
}

/* Only some bytes are marked and checked. They lie less than a page apart, and each holds its index modulo a prime. */
enum { MARK_STRIDE = 4093, MARK_MODULUS = 251 };

static void expect_huge_message(size_t rows, kedge_place through) {
  const size_t bytes = ((size_t)2 << 30) + 6000, count = bytes / rows, pitch = count + 3;
  uint8_t *home = map_pages(pitch * rows);
  madvise(home, pitch * rows, MADV_HUGEPAGE);
  const size_t first_mark = (bytes - 1) % MARK_STRIDE; /* so that the last byte is marked */
  if (rank == 0)
    for (size_t i = first_mark; i < bytes; i += MARK_STRIDE) home[i / count * pitch + i % count] = i % MARK_MODULUS;

  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_U8, .count = count, .rows = rows, .pitch = pitch);
  if (through) {
    kedge_view moved =
        KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_U8, .count = count, .rows = rows, .place = through);
    KEDGE_ADD_COPY(graph, .from = x, .to = moved);
    x = moved;
  }
  if (rank) RECEIVE(x, .peer = 0);
  else SEND(x, .peer = 1);
  run_once(PLAN());

  size_t wrong = 0;
  for (size_t i = first_mark; i < bytes; i += MARK_STRIDE)
    if (home[i / count * pitch + i % count] != i % MARK_MODULUS) wrong++;
  expect_eq(wrong, 0);
  munmap(home, pitch * rows);
}

TEST(large, one_row_on_the_host_goes_into_pitched_rows) {
  if (rank < 2) expect_huge_message(rank ? 8 : 1, 0);
}

TEST(large, rows_on_a_device_go_into_one_row) {
  if (rank < 2) expect_huge_message(rank ? 1 : 4, rank ? 0 : KEDGE_DEVICE(0));
}
