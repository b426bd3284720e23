/* Opening, descriptors, and what is refused. */
#include "ranks.h"

static void expect_refused(kedge_status status, const char *mention) {
  expect_refusal(status, NULL, NULL);
  expect_mention(mention);
}

TEST(refusal, of_a_node_names_it_and_the_cure) {
  SEND(INTS("x"), .peer = ranks, .name = "far");
  expect_refused(KEDGE_ERROR_INVALID, "callback \"far\": its peer is");
  RECEIVE(INTS("x"), .peer = MPI_ANY_SOURCE);
  expect_refused(KEDGE_ERROR_INVALID, "MPI_ANY_SOURCE");
  RECEIVE(INTS("x"), .tag = MPI_ANY_TAG);
  expect_refused(KEDGE_ERROR_INVALID, "MPI_ANY_TAG");
  SEND((kedge_view){0});
  expect_refused(KEDGE_ERROR_INVALID, "callback \"send to rank 0\": it has no `view`");
  SEND(SPARE(.value = 1));
  expect_refused(KEDGE_ERROR_INVALID, "the view is not of this graph");
  SEND(kedge_slice(INTS("x"), 1, COUNT));
  expect_refused(KEDGE_ERROR_INVALID, "outside buffer \"x\"");
  SEND(KEDGE_ADD_WINDOW(graph, .bounds = INTS("x"), .count = kedge_constant_size(graph, 1)));
  expect_refused(KEDGE_ERROR_INVALID, "its `view` follows a size");
  SEND(SCRATCH("x"));
  expect_refused(KEDGE_ERROR_INVALID, "which no earlier node writes");
  ALLREDUCE(INTS("x"));
  expect_refused(KEDGE_ERROR_INVALID, "callback \"all-reduce\": its `reduction` is 0");
  ALLREDUCE(KEDGE_ADD_BUFFER(graph, .name = "x", .external = true, .element_size = 4, .count = 1),
            .reduction = KEDGE_REDUCE_MAX);
  expect_refused(KEDGE_ERROR_INVALID, "\"x\" has no element type");
  KEDGE_MPI_ADD_SEND(graph, NULL, .view = INTS("x"));
  expect_refused(KEDGE_ERROR_INVALID, "its kedge_mpi is NULL");
  kedge_mpi_add_receive(graph, mpi, NULL);
  expect_refused(KEDGE_ERROR_INVALID, "the kedge_mpi_message_desc is NULL");
  kedge_mpi_add_allreduce(graph, mpi, NULL);
  expect_refused(KEDGE_ERROR_INVALID, "the kedge_mpi_allreduce_desc is NULL");
  expect(!KEDGE_MPI_ADD_SEND(NULL, mpi, .view = INTS("x")).graph);
}

TEST(refusal, to_open_on_one_rank_is_every_ranks) {
  kedge_mpi *opened = mpi;
  expect_status(kedge_mpi_open(MPI_COMM_WORLD, &(kedge_mpi_desc){rank == 1 ? 3 : 0}, &opened, &last_error),
                KEDGE_ERROR_INVALID);
  expect_mention(rank == 1 ? "kedge_mpi_desc has struct_size 3" : "on rank 1, kedge_mpi_desc has struct_size 3");
  expect(!opened);
  expect_status(kedge_mpi_open(MPI_COMM_WORLD, NULL, rank ? &opened : NULL, NULL), KEDGE_ERROR_INVALID);
  expect_status(kedge_mpi_open(MPI_COMM_NULL, NULL, &opened, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_mpi_close(NULL, NULL), KEDGE_OK);
}

TEST(opening, on_part_of_the_ranks_counts_within_that_part) {
  MPI_Comm part, both;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &part);
  MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, !(rank % 2), 0, &both);
  must(close_mpi());
  expect_status(kedge_mpi_open(both, NULL, &mpi, &last_error), KEDGE_ERROR_UNSUPPORTED);
  must(kedge_mpi_open(part, NULL, &mpi, &last_error));
  MPI_Comm_free(&both);
  MPI_Comm_free(&part);
  kedge_view x = INTS("x", .value = 1);
  ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM);
  run_once(PLAN());
  expect_all(x, (ranks + 1 - rank % 2) / 2);
}

TEST(opening, gives_the_ranks_of_a_machine_its_devices_in_turn) {
  int count = kedge_device_count(runtime);
  int ordinal = describe_device(rank % count).ordinal;
  expect_eq(kedge_mpi_device(mpi), KEDGE_DEVICE(rank));
  USE_RUNTIME(.only_device = kedge_mpi_device(mpi));
  expect_eq(kedge_device_count(runtime), 1);
  expect_eq(describe_device(0).ordinal, ordinal);
}

TEST(descriptors, may_be_shorter_or_longer) {
  kedge_view in = INTS("in");
  struct {
    kedge_mpi_message_desc known;
    uint64_t unknown;
  } longer = {{sizeof longer, .view = INTS("out", .value = 4), .peer = next}};
  kedge_mpi_add_send(graph, mpi, &longer.known);
  kedge_mpi_add_receive(
      graph, mpi,
      &(kedge_mpi_message_desc){offsetof(kedge_mpi_message_desc, tag), .view = in, .peer = previous, .tag = -5});
  run_once(PLAN());
  expect_all(in, 4);
  longer.unknown = UINT64_C(1) << 63;
  kedge_mpi_add_send(graph, mpi, &longer.known);
  expect_refused(KEDGE_ERROR_UNSUPPORTED, "upgrade");
}

TEST(descriptors, have_their_released_size_when_it_is_0) {
  enum { RELEASED_BYTES = 80, JUNK = 0xA5 };
  union {
    kedge_mpi_message_desc desc;
    char bytes[2 * sizeof(kedge_mpi_message_desc)];
  } old = {{.view = INTS("out", .value = 4), .peer = next, .tag = 7}};
  memset(old.bytes + RELEASED_BYTES, JUNK, sizeof old - RELEASED_BYTES);
  kedge_mpi_add_send(graph, mpi, &old.desc);
  kedge_view in = INTS("in");
  RECEIVE(in, .peer = previous, .tag = 7);
  run_once(PLAN());
  expect_all(in, 4);
}

TEST(descriptors, keep_their_layout) {
  PIN(kedge_mpi_desc, 16, AT(struct_size, 0), AT(backlog_limit, 8));
  PIN(kedge_mpi_message_desc, 80, AT(struct_size, 0), AT(name, 8), AT(view, 16), AT(peer, 56), AT(tag, 60),
      AT(after, 64));
  PIN(kedge_mpi_allreduce_desc, 80, AT(struct_size, 0), AT(name, 8), AT(view, 16), AT(reduction, 56), AT(tag, 60),
      AT(after, 64));
}
