/* Checks that data and order survive the trip between any two memories. */
#include "selftest.h"

#include "links.h"
#include "planned.h"

#include <kedge/kernel.h>
#include <vector>

/* A plan's first run goes on streams, its second builds CUDA Graphs, and its third replays them. */
constexpr int RUNS = 3;
constexpr unsigned BLOCK = 256;

static kedge_view add_words(kedge_graph *graph, const void *home, size_t count, size_t rows = 1) {
  return KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_U32, .count = count, .rows = rows);
}

/* Copies ----------------------------------------------------------------------------------------------------------- */

/* The second copy of each pair takes only these columns, so its rows have gaps. */
constexpr unsigned COLUMNS = 1024, FIRST_COLUMN = 3, PART_COLUMNS = 997;

KEDGE_DEVICE_FUNCTION unsigned pattern_at(unsigned index, unsigned seed) { return (index + 1) * 2654435761U + seed; }

KEDGE_DEFINE_KERNEL(write_pattern, (unsigned *, words), (unsigned, seed)) {
  unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  words[i] = pattern_at(i, seed);
}

KEDGE_DEFINE_KERNEL(count_wrong, (const unsigned *, words), (unsigned, seed), (int *, wrong)) {
  unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  bool is_in_part = i % COLUMNS - FIRST_COLUMN < PART_COLUMNS;
  if (words[i] != pattern_at(i, seed + is_in_part)) kedge_atomic_add(wrong, 1);
}

struct area {
  kedge_place place;
  void *words;
  size_t rows;

  kedge_view add_to(kedge_graph *graph) const { return add_words(graph, words, COLUMNS, rows); }
  kedge_place device() const { return place >= KEDGE_DEVICE(0) ? place : KEDGE_DEVICE(0); }
  unsigned blocks() const { return blocks_for(rows * COLUMNS, BLOCK); }
};

static void fill(kedge_runtime *runtime, const area &to, unsigned seed) {
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(write_pattern), .grid = {to.blocks()}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_write(to.add_to(graph)), KEDGE_VALUE(seed)), .place = to.device());
  run_once(graph, runtime);
}

/* Copies some columns in each of several runs, of which only the last has the bytes of `seed`. Returns its seconds. */
static double copy_columns(kedge_runtime *runtime, const area &from, const area &to, size_t first, size_t count,
                           unsigned seed) {
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_COPY(graph, .from = kedge_slice(from.add_to(graph), first, count),
                 .to = kedge_slice(to.add_to(graph), first, count));
  kedge_plan *plan = plan_graph(graph, runtime);
  for (int run = 1; run < RUNS; run++) run_plan(plan);
  fill(runtime, from, seed);
  const double started = seconds_now();
  run_plan(plan);
  const double seconds = seconds_now() - started;
  kedge_plan_destroy(plan);
  return seconds;
}

static bool has_arrived(kedge_runtime *runtime, const area &at, unsigned seed) {
  int wrong = 0;
  kedge_graph *graph = kedge_graph_create();
  kedge_view words = at.add_to(graph), count = add_ints(graph, "wrong", &wrong, 1);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(count_wrong), .grid = {at.blocks()}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_read(words), KEDGE_VALUE(seed), kedge_reduce(count, KEDGE_REDUCE_SUM)),
                   .place = at.device());
  run_once(graph, runtime);
  return !wrong;
}

bool check_copies(kedge_runtime *runtime, bool is_short) {
  const size_t rows = is_short ? 4 : 8192, bytes = rows * COLUMNS * sizeof(unsigned);
  unsigned seed = 0;
  bool right = true;
  printf("\ncopies of %zu KiB: GB/s as measured / as planned (* through the host)\n", bytes >> 10);
  print_links(runtime, [&](kedge_place source, kedge_place target) {
    const area from = {source, allocate(runtime, source, bytes), rows},
               to = {target, allocate(runtime, target, bytes), rows};
    seed += 2;
    const double seconds = copy_columns(runtime, from, to, 0, COLUMNS, seed);
    copy_columns(runtime, from, to, FIRST_COLUMN, PART_COLUMNS, seed + 1);
    const bool arrived = has_arrived(runtime, to, seed);
    const kedge_link_info link = describe_link(runtime, source, target);
    if (arrived)
      printf(" %4.0f / %4.0f%c", bytes / seconds / 1e9, bytes / (link.latency_us + bytes / link.bytes_per_us) / 1e3,
             link.through_host ? '*' : ' ');
    else printf("%13s", "WRONG ");
    right &= arrived;
    kedge_free(runtime, from.words);
    kedge_free(runtime, to.words);
  });
  return right;
}

/* Order ------------------------------------------------------------------------------------------------------------ */

/* Mixes a slice of one buffer into a slice of another. No two steps commute, so any wrong order shows in the result. */
struct step {
  kedge_place place; /* KEDGE_HOST makes a callback */
  size_t from, to, from_first, to_first;
  unsigned count;
};

struct script {
  std::vector<kedge_place> homes; /* of each buffer */
  size_t words;                   /* in each buffer */
  std::vector<step> steps;
};

KEDGE_DEVICE_FUNCTION unsigned mixed(unsigned to, unsigned from) { return (to * 31 + from + 1) ^ to >> 15; }

KEDGE_DEFINE_KERNEL(mix, (const unsigned *, from), (unsigned *, to), (unsigned, count)) {
  unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < count) to[i] = mixed(to[i], from[i]);
}

static void mix_on_host(const unsigned *from, unsigned *to, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = mixed(to[i], from[i]);
}

static int call_mix(kedge_task *task) {
  mix_on_host(static_cast<const unsigned *>(task->args[0].data), static_cast<unsigned *>(task->args[1].data),
              task->args[1].count);
  return 0;
}

static void add_steps(kedge_graph *graph, const script &played, const std::vector<void *> &homes) {
  std::vector<kedge_view> buffers(homes.size());
  for (size_t i = 0; i < homes.size(); i++) buffers[i] = add_words(graph, homes[i], played.words);
  for (const step &each : played.steps) {
    const kedge_arg from = kedge_read(kedge_slice(buffers[each.from], each.from_first, each.count));
    const kedge_arg to = kedge_update(kedge_slice(buffers[each.to], each.to_first, each.count));
    if (each.place == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .call = call_mix, .args = KEDGE_ARGS(from, to));
    else
      KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(mix), .grid = {blocks_for(each.count, BLOCK)}, .block = {BLOCK},
                       .args = KEDGE_ARGS(from, to, KEDGE_VALUE(each.count)), .place = each.place);
  }
}

static void copy_words(kedge_runtime *runtime, void *to, const void *from, size_t count) {
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_COPY(graph, .from = add_words(graph, from, count), .to = add_words(graph, to, count));
  run_once(graph, runtime);
}

/* Runs the script as a plan and then as a live graph, and compares the result with that of one step after another. */
static bool plays_right(kedge_runtime *runtime, const script &played) {
  std::vector<void *> homes;
  std::vector<std::vector<unsigned>> expected;
  for (kedge_place place : played.homes) {
    std::vector<unsigned> &words = expected.emplace_back(played.words);
    for (size_t i = 0; i < words.size(); i++) words[i] = pattern_at(i, homes.size());
    homes.push_back(allocate(runtime, place, played.words * sizeof(unsigned)));
    copy_words(runtime, homes.back(), words.data(), played.words);
  }
  kedge_graph *graph = kedge_graph_create();
  add_steps(graph, played, homes);
  kedge_plan *plan = plan_graph(graph, runtime);
  for (int run = 0; run < RUNS; run++) run_plan(plan);
  kedge_plan_destroy(plan);

  kedge_error error;
  graph = open_graph(runtime);
  add_steps(graph, played, homes);
  require(kedge_graph_finish(graph, -1, &error), &error);
  kedge_graph_destroy(graph);

  for (int run = 0; run < RUNS + 1; run++)
    for (const step &each : played.steps)
      mix_on_host(&expected[each.from][each.from_first], &expected[each.to][each.to_first], each.count);
  bool right = true;
  std::vector<unsigned> found(played.words);
  for (size_t i = 0; i < homes.size(); i++) {
    copy_words(runtime, found.data(), homes[i], played.words);
    right &= found == expected[i];
    kedge_free(runtime, homes[i]);
  }
  return right;
}

/* Each device reads every other's buffer between two writes of it, so each pair has each kind of hazard. */
bool check_order(kedge_runtime *runtime, bool is_short) {
  const size_t devices = kedge_device_count(runtime);
  const unsigned words = is_short ? 1 << 10 : 1 << 20;
  script played = {{}, words, {}};
  for (size_t device = 0; device < devices; device++) played.homes.push_back(KEDGE_DEVICE(device));
  played.homes.push_back(KEDGE_PINNED);
  for (size_t writer = 0; writer < devices; writer++)
    for (size_t reader = 0; reader < devices; reader++) {
      played.steps.push_back({played.homes[writer], devices, writer, 0, 0, words});
      played.steps.push_back({played.homes[reader], writer, reader == writer ? devices : reader, 0, 0, words});
    }
  const bool right = plays_right(runtime, played);
  printf("\norder of %zu nodes across %zu devices: %s\n", played.steps.size(), devices, right ? "right" : "WRONG");
  return right;
}

/* Random graphs ---------------------------------------------------------------------------------------------------- */

static script random_script(const kedge_runtime *runtime, unsigned seed) {
  constexpr size_t BUFFERS = 5, STEPS = 40;
  auto below = [&](size_t end) { return (size_t)rand_r(&seed) % end; };
  script made = {{}, (size_t)1 << (8 + below(9)), {}};
  for (size_t i = 0; i < BUFFERS; i++) made.homes.push_back(place_of(runtime, below(count_memories(runtime))));
  for (size_t i = 0; i < STEPS; i++) {
    const kedge_place place = place_of(runtime, below(count_memories(runtime)));
    const size_t from = below(BUFFERS), to = (from + 1 + below(BUFFERS - 1)) % BUFFERS, count = 1 + below(made.words);
    /* No node runs in pinned memory, so that draw leaves the choice to the planner. */
    made.steps.push_back({place == KEDGE_PINNED ? 0 : place, from, to, below(made.words - count + 1),
                          below(made.words - count + 1), (unsigned)count});
  }
  return made;
}

bool check_random_graphs(kedge_runtime *runtime, bool is_short) {
  const unsigned most_graphs = is_short ? 3 : 200;
  const double deadline = seconds_now() + 5;
  unsigned graphs = 0, wrong = 0;
  for (; graphs < most_graphs && seconds_now() < deadline; graphs++) {
    if (plays_right(runtime, random_script(runtime, graphs))) continue;
    printf("random graph %u: WRONG\n", graphs);
    wrong++;
  }
  printf("%u random graphs, each as a plan and as a live graph: %u wrong\n", graphs, wrong);
  return !wrong;
}
