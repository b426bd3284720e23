#include "harness.h"

#include <stdlib.h>

SUITE(engine);

enum { CHAINS = 3, LINKS = 3, SEEDS = 12 };

static void print_order(void) {
  OK(driver.cuCtxSynchronize());
  for (int i = 1; i <= pinned[0]; i++) fputc('a' + pinned[i], stderr);
}

/* The chains all become ready at once, when the gate opens. */
static void chains_on_streams(void) {
  CUevent start = new_event();
  OK(launch(NULL, CALL(gate, pinned + CELLS - 1, 0)));
  OK(driver.cuEventRecord(start, NULL));
  for (int chain = 0; chain < CHAINS; chain++) {
    CUstream stream = new_stream();
    OK(driver.cuStreamWaitEvent(stream, start, 0));
    for (int link = 0; link < LINKS; link++) OK(launch(stream, CALL(append, pinned, chain * LINKS + link)));
  }
  open_gate(pinned + CELLS - 1);
  print_order();
}

static void chains_in_a_graph(void) {
  CUgraph graph = new_graph();
  CUgraphNode last = NULL;
  for (int i = 0; i < CHAINS * LINKS; i++)
    OK(driver.cuGraphAddKernelNode(&last, graph, &(CUgraphNode){last}, i % LINKS ? 1 : 0, CALL(append, pinned, i)));
  CUgraphExec exec;
  OK(driver.cuGraphInstantiateWithFlags(&exec, graph, 0));
  OK(driver.cuGraphLaunch(exec, devices[0].stream));
  print_order();
}

static void expect_legal(const char *order) {
  cr_assert_eq(strlen(order), CHAINS * LINKS, "%s", order);
  for (int i = 0; i < CHAINS * LINKS; i++) {
    cr_assert_not_null(strchr(order, 'a' + i), "%s", order);
    if (i % LINKS) cr_assert_lt(strchr(order, 'a' + i - 1), strchr(order, 'a' + i), "%s", order);
  }
}

static void expect_varied_legal_orders(void (*chains)(void)) {
  char orders[SEEDS][256];
  int distinct = 0;
  for (int seed = 0; seed < SEEDS; seed++) {
    char text[16];
    snprintf(text, sizeof text, "%d", seed);
    setenv("DOUBLE_SEED", text, 1);
    cr_assert_eq(run_in_child(chains, orders[seed], sizeof orders[seed]), 0);
    expect_legal(orders[seed]);
    int first = 0;
    while (strcmp(orders[first], orders[seed]) != 0) first++;
    distinct += first == seed;
  }
  cr_assert_geq(distinct, SEEDS / 2);
}

Test(engine, seeds_vary_the_order_of_streams) { expect_varied_legal_orders(chains_on_streams); }

Test(engine, seeds_vary_the_order_of_a_graph) { expect_varied_legal_orders(chains_in_a_graph); }

LEGAL(engine, a_stream_goes_on_while_many_others_spin) {
  for (int i = 0; i < 12; i++) {
    CUstream stream = new_stream();
    OK(launch(stream, CALL(gate, pinned, 0)));
    OK(driver.cuStreamDestroy(stream));
  }
  for (int i = 0; i < 20; i++) {
    OK(launch(devices[0].stream, CALL(append, pinned + 1, i)));
    OK(driver.cuStreamSynchronize(devices[0].stream));
  }
  cr_assert_eq(pinned[1], 20);
  open_gate(pinned);
  OK(driver.cuCtxSynchronize());
}
