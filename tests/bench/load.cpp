/* How the cost of a call grows with the number of plans, runs, allocations or waiting threads, on the CPU backend. Each
 * row is the CPU time for one call, in a process of its own, and each workload has a row for two sizes. */
#include "child.h"
#include "handles.h"

#include <atomic>
#include <ctime>
#include <thread>

namespace {

double cpu_us(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
}

/* The CPU time that `body` takes on this thread, or with CLOCK_PROCESS_CPUTIME_ID on all. */
template <class Body> double cost_us(clockid_t clock, Body &&body) {
  const double before = cpu_us(clock);
  body();
  return cpu_us(clock) - before;
}

void await(const std::function<bool()> &happened) {
  while (!happened()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

int do_nothing(kedge_task *) { return 0; }

void submit(const owned_plan &plan, const kedge_run_desc *desc = nullptr, kedge_run **run = nullptr) {
  kedge_error error;
  require(kedge_plan_submit(plan.get(), desc, run, &error), error);
}

void wait_and_release(kedge_run *run) {
  kedge_error error;
  require(kedge_run_wait(run, -1, &error), error);
  kedge_run_release(run);
}

/* A plan of one callback that updates a cell. If `cell` is null, each run binds one to `view`. */
struct cell_plan {
  owned_plan plan;
  kedge_view view;

  cell_plan(const owned_runtime &runtime, int *cell, bool on_loop) {
    const owned_graph graph = create_graph();
    view = cell ? KEDGE_ADD_BUFFER(graph.get(), .home = cell, .type = KEDGE_I32, .count = 1)
                : KEDGE_ADD_BUFFER(graph.get(), .external = true, .type = KEDGE_I32, .count = 1);
    KEDGE_ADD_CALLBACK(graph.get(), .call = do_nothing, .args = KEDGE_ARGS(kedge_update(view)), .on_loop = on_loop);
    plan = create_plan(runtime, graph);
  }
};

/* Workloads: each returns the time for `count` calls. Callbacks on the loop stay due until a wait dispatches them,
 * which is how these build up a backlog. */

/* Many plans with one live run each, on homes of their own or all on one. */
template <bool Shared> double live_plans(size_t count) {
  const owned_runtime runtime = open_runtime(KEDGE_BACKEND_CPU);
  std::vector<int> cells(count);
  std::vector<cell_plan> plans;
  plans.reserve(count);
  for (size_t i = 0; i < count; i++) plans.emplace_back(runtime, &cells[Shared ? 0 : i], true);
  std::vector<kedge_run *> runs(count);
  return cost_us(CLOCK_PROCESS_CPUTIME_ID, [&] {
    for (size_t i = 0; i < count; i++) submit(plans[i].plan, nullptr, &runs[i]);
    for (kedge_run *run : runs) wait_and_release(run);
  });
}

enum class homes { APART, SHARED, BOUND };

/* Two plans with many queued runs. */
template <homes Homes> double queued_runs(size_t count) {
  const owned_runtime runtime = open_runtime(KEDGE_BACKEND_CPU);
  std::vector<int> cells(count);
  const bool bound = Homes == homes::BOUND;
  const cell_plan plans[] = {{runtime, bound ? nullptr : &cells[0], true},
                             {runtime, bound ? nullptr : &cells[Homes == homes::APART], true}};
  std::vector<kedge_run *> runs(count);
  return cost_us(CLOCK_PROCESS_CPUTIME_ID, [&] {
    for (size_t i = 0; i < count; i++) {
      const cell_plan &chosen = plans[i >= count / 2];
      const kedge_binding binding = {chosen.view, &cells[i], sizeof(int)};
      submit(chosen.plan, KEDGE_DESC(kedge_run_desc, .bindings = &binding, .binding_count = bound), &runs[i]);
    }
    std::for_each(runs.rbegin(), runs.rend(), wait_and_release);
  });
}

int hold_worker(kedge_task *task) {
  await([task] { return static_cast<std::atomic_bool *>(task->user)->load(); });
  return 0;
}

/* Runs are submitted and cancelled, while as many callbacks of another run wait for workers. */
double cancels(size_t count) {
  const owned_runtime runtime = open_runtime(KEDGE_BACKEND_CPU);
  const owned_graph graph = create_graph();
  std::atomic_bool released = false;
  for (size_t i = 0; i < count; i++) KEDGE_ADD_CALLBACK(graph.get(), .call = hold_worker, .user = &released);
  int cell = 0;
  const cell_plan small(runtime, &cell, false);
  kedge_run *bulk = nullptr;
  submit(create_plan(runtime, graph), nullptr, &bulk);
  std::this_thread::sleep_for(std::chrono::milliseconds(20)); /* for each worker to take a callback */
  const double us = cost_us(CLOCK_THREAD_CPUTIME_ID, [&] {
    for (size_t i = 0; i < count; i++) {
      kedge_run *run = nullptr;
      submit(small.plan, nullptr, &run);
      kedge_run_cancel(run);
      kedge_run_release(run);
    }
  });
  released = true;
  wait_and_release(bulk);
  return us;
}

/* Blocks are allocated and freed twice, so the second time they come from the pool. */
double allocations(size_t count) {
  const owned_runtime runtime = open_runtime(KEDGE_BACKEND_CPU);
  std::vector<void *> blocks(count);
  kedge_error error;
  return cost_us(CLOCK_THREAD_CPUTIME_ID, [&] {
    for (int pass = 0; pass < 2; pass++) {
      for (void *&block : blocks) require(kedge_alloc(runtime.get(), KEDGE_DEVICE(0), 256, &block, &error), error);
      for (void *block : blocks) kedge_free(runtime.get(), block);
    }
  });
}

/* Each of many threads waits for a run of its own, and the runs end one by one. */
double waiters(size_t count) {
  const owned_runtime runtime = open_runtime(KEDGE_BACKEND_CPU);
  int cell = 0;
  const cell_plan queue(runtime, &cell, true);
  std::vector<kedge_run *> runs(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (kedge_run *&run : runs) {
    submit(queue.plan, nullptr, &run);
    threads.emplace_back(wait_and_release, run);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(100)); /* for them to fall asleep */
  return cost_us(CLOCK_PROCESS_CPUTIME_ID, [&] {
    for (std::thread &thread : threads) {
      kedge_runtime_dispatch(runtime.get());
      thread.join();
    }
  });
}

struct load_spec {
  std::string name;
  double (*workload)(size_t);
  size_t count;
};

figures measure(const load_spec &spec) {
  std::vector<double> samples(3);
  for (double &us : samples) us = result_of_child([&] { return spec.workload(spec.count); });
  std::sort(samples.begin(), samples.end());
  return {samples[samples.size() / 2] / static_cast<double>(spec.count)};
}

} // namespace

int main(int argc, char **argv) {
  const load_spec workloads[] = {{"live-plans", live_plans<false>, 1000},
                                 {"live-plans-shared", live_plans<true>, 1000},
                                 {"queued-apart", queued_runs<homes::APART>, 3000},
                                 {"queued-shared", queued_runs<homes::SHARED>, 3000},
                                 {"queued-bound", queued_runs<homes::BOUND>, 3000},
                                 {"cancels", cancels, 4000},
                                 {"allocations", allocations, 5000},
                                 {"waiters", waiters, 50}};
  std::vector<row> rows;
  for (const load_spec &each : workloads) {
    add_row(rows, load_spec{"load-" + each.name + "-x1", each.workload, each.count}, "kedge", measure);
    add_row(rows, load_spec{"load-" + each.name + "-x10", each.workload, 10 * each.count}, "kedge", measure);
  }
  return run_rows(rows, argc, argv);
}
