/* What a message costs when thousands of others are pending. Each case runs at two sizes, and the larger has ten times
 * the messages. The unit of work is one message, and the time is the CPU time of both ranks. */
#include "handles.h"

#include <ctime>
#include <kedge/mpi.h>

namespace {

enum { SENDER, RECEIVER };

/* Counts of ints for the eager and the rendezvous protocol. */
constexpr size_t EAGER_INTS = 1, RENDEZVOUS_INTS = 4096;

int rank;
owned_runtime runtime;

double cpu_us() { return 1e6 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

using owned_run = std::shared_ptr<kedge_run>;

template <class AddNodes> owned_plan make_plan(AddNodes add_nodes) {
  const owned_graph graph = create_graph();
  add_nodes(graph.get());
  return create_plan(runtime, graph);
}

owned_run submit(const owned_plan &plan) {
  kedge_run *run = nullptr;
  kedge_error error;
  require(kedge_plan_submit(plan.get(), nullptr, &run, &error), error);
  return {run, kedge_run_release};
}

/* What happens ten times less often than the messages, while the first rank's nodes are pending. */
enum class meanwhile { nothing, cancels, loopbacks };

struct load_spec {
  std::string name;
  size_t ints;
  int first_rank; /* its nodes are all pending before the other rank submits */
  bool distinct_tags;
  meanwhile extra;
  int messages;
};

struct load {
  const load_spec spec;
  std::vector<int> values = std::vector<int>(spec.messages * spec.ints);
  std::shared_ptr<kedge_mpi> mpi;
  owned_plan messages, loopback, lone_receive;

  explicit load(load_spec given) : spec(std::move(given)) {
    kedge_mpi *opened = nullptr;
    kedge_error error;
    require(kedge_mpi_open(MPI_COMM_WORLD, nullptr, &opened, &error), error);
    mpi.reset(opened, [](kedge_mpi *done) { kedge_mpi_close(done, nullptr); });
    messages = make_plan([&](kedge_graph *graph) { add_messages(graph); });
    loopback = make_plan([&](kedge_graph *graph) {
      KEDGE_MPI_ADD_SEND(graph, opened, .view = kedge_add_token(graph, "out"), .peer = rank);
      KEDGE_MPI_ADD_RECEIVE(graph, opened, .view = kedge_add_token(graph, "in"), .peer = rank);
    });
    lone_receive = make_plan([&](kedge_graph *graph) {
      KEDGE_MPI_ADD_RECEIVE(graph, opened, .view = kedge_add_token(graph, "in"), .peer = rank, .tag = 1);
    });
  }

  /* With distinct tags, the receives are added in the opposite order to the sends. */
  void add_messages(kedge_graph *graph) {
    const kedge_view all = KEDGE_ADD_BUFFER(graph, .home = values.data(), .type = KEDGE_I32, .count = values.size());
    for (int i = 0; i < spec.messages; i++) {
      const int index = spec.distinct_tags && rank == RECEIVER ? spec.messages - 1 - i : i;
      const kedge_view view = kedge_slice(all, index * spec.ints, spec.ints);
      const int tag = spec.distinct_tags ? index : 0;
      if (rank == SENDER) KEDGE_MPI_ADD_SEND(graph, mpi.get(), .view = view, .peer = RECEIVER, .tag = tag);
      else KEDGE_MPI_ADD_RECEIVE(graph, mpi.get(), .view = view, .peer = SENDER, .tag = tag);
    }
  }

  double units() const { return spec.messages; }

  void reset() {
    for (int i = 0; i < spec.messages; i++) values[i * spec.ints] = rank == SENDER ? i : -1;
    MPI_Barrier(MPI_COMM_WORLD);
  }

  bool is_right() const {
    int right = true;
    for (int i = 0; i < spec.messages; i++) right &= values[i * spec.ints] == i;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return right;
  }

  /* Nodes are served in turn, so a message from a rank to itself arrives after the earlier nodes have begun. */
  void send_to_itself() const { run_plan(loopback); }

  void cancel_a_pending_receive() const {
    const owned_run run = submit(lone_receive);
    send_to_itself();
    kedge_run_cancel(run.get());
    expect(kedge_run_wait(run.get(), -1, nullptr) == KEDGE_ERROR_CANCELLED, "a cancelled run ended otherwise");
  }

  /* MPI_Barrier would spin, and that would count as CPU time. */
  static void meet_asleep() {
    const timespec nap = {.tv_sec = 0, .tv_nsec = 500000};
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; !done; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE)) nanosleep(&nap, nullptr);
  }

  double sample() const {
    const double started = cpu_us();
    owned_run run;
    if (rank == spec.first_rank) {
      run = submit(messages);
      send_to_itself();
      for (int i = 0; i < spec.messages / 10; i++) {
        if (spec.extra == meanwhile::cancels) cancel_a_pending_receive();
        if (spec.extra == meanwhile::loopbacks) send_to_itself();
      }
    }
    meet_asleep();
    if (!run) run = submit(messages);
    kedge_error error;
    require(kedge_run_wait(run.get(), -1, &error), error);
    double us = cpu_us() - started;
    MPI_Allreduce(MPI_IN_PLACE, &us, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return us;
  }
};

/* Both ranks must take equally many samples, so no clock decides that. */
double measure(const load_spec &spec) {
  load work(spec);
  const size_t samples = spec.messages < 10000 ? 3 : 1; /* a long sample evens out brief noise by itself */
  return median_of(work, [&] { return work.sample(); }, {.warm_ups = 1, .fewest = samples, .most = samples});
}

} // namespace

int main(int argc, char **argv) {
  const load_spec specs[] = {{"receives", EAGER_INTS, RECEIVER},
                             {"large-receives", RENDEZVOUS_INTS, RECEIVER},
                             {"sends", EAGER_INTS, SENDER},
                             {"large-sends", RENDEZVOUS_INTS, SENDER},
                             {"tags", RENDEZVOUS_INTS, SENDER, true},
                             {"cancels", EAGER_INTS, RECEIVER, false, meanwhile::cancels},
                             {"bystanders", RENDEZVOUS_INTS, SENDER, false, meanwhile::loopbacks}};
  std::vector<row> rows;
  for (const load_spec &shape : specs) {
    for (const int scale : {1, 10}) {
      load_spec spec = shape;
      spec.name = "load-mpi-" + shape.name + "-x" + std::to_string(scale);
      spec.messages = 2000 * scale;
      add_row(rows, spec, "kedge", measure);
    }
  }
  if (argc == 2 && argv[1] == std::string("--list")) return run_rows(rows, argc, argv);

  int thread_level = 0, ranks = 0, status = 2;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const kedge_runtime_desc desc = {.struct_size = sizeof desc, .backend = KEDGE_BACKEND_CPU, .workers = 1};
  kedge_runtime *opened = nullptr;
  kedge_error error;
  if (!kedge_runtime_open(&desc, &opened, &error)) runtime.reset(opened, kedge_runtime_close);
  if (ranks != 2) fprintf(stderr, "start two ranks\n");
  else if (!runtime) fprintf(stderr, "%s\n", error.message);
  else if (rank == 0 || freopen("/dev/null", "w", stdout)) status = run_rows(rows, argc, argv);
  runtime.reset();
  MPI_Finalize();
  return status;
}
