/* The tests can fail: the verifier objects to every mutant that lacks something needed, and shuffling catches many. */
#include "exec/run.h"
#include "mutant.h"
#include "suite.h"

#include <kedge/kernel.h>

enum { BUFFERS = 4, COUNT = 4, NODES = 8, RUNS = 4, VERIFIED_SEEDS = 100, SHUFFLED_SEEDS = 6, TRIES = 10 };

typedef struct {
  int needed[MUTANT_KINDS], caught[MUTANT_KINDS];
} tally_t;

static void report(const tally_t *counts, const char *judge) {
  int needed = 0, caught = 0;
  for (int kind = 0; kind < MUTANT_KINDS; kind++) {
    cr_expect(counts->needed[kind], "no mutant lacks a %s", MUTANT_NAMES[kind]);
    printf("%s catches %d of %d that lack a %s\n", judge, counts->caught[kind], counts->needed[kind],
           MUTANT_NAMES[kind]);
    needed += counts->needed[kind];
    caught += counts->caught[kind];
  }
  printf("%s catches %d of %d mutants: %.0f%%\n", judge, caught, needed, 100.0 * caught / needed);
  fflush(stdout);
}

/* Seeded programs on the CPU backend ------------------------------------------------------------------------------- */

typedef struct {
  unsigned salt;
} params_t;

/* It loses nothing of the old value, so any wrong order or stale input reaches a home. */
static unsigned mixed(unsigned old, unsigned input, unsigned salt) {
  return (old ^ old >> 15) * 2654435761U + input * 40503U + salt;
}

KEDGE_DEFINE_KERNEL(mix, (const unsigned *, from), (unsigned *, to), (unsigned, salt)) {
  to[threadIdx.x] = mixed(to[threadIdx.x], from[threadIdx.x], salt);
}

static int mix_on_host(kedge_task *task) {
  unsigned *from = task->args[0].data, *to = task->args[1].data;
  for (int i = 0; i < COUNT; i++) to[i] = mixed(to[i], from[i], *(unsigned *)task->args[2].data);
  return 0;
}

typedef unsigned contents_t[BUFFERS][COUNT];

typedef struct {
  kedge_runtime *runtime;
  kedge_graph *graph;
  kedge_plan *plan;
  unsigned *homes[BUFFERS]; /* pageable, pinned, and one on each device */
  struct {
    int from, to;
  } nodes[NODES];
  unsigned salt; /* never the same twice, so that nothing left in memory is right by chance */
} subject_t;

static void open_subject(subject_t *subject, uint64_t shuffle_seed) {
  static const kedge_place PLACES[BUFFERS] = {KEDGE_HOST, KEDGE_PINNED, KEDGE_DEVICE(0), KEDGE_DEVICE(1)};
  unsetenv("KEDGE_CHECK"); /* it would turn replay off */
  *subject = (subject_t){0};
  cr_assert(
      !kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CPU, .ordinals = (int[]){0, 0},
                                     .device_count = 2, .workers = 4, .spin_us = -1, .shuffle_seed = shuffle_seed),
                          &subject->runtime, NULL));
  for (int i = 0; i < BUFFERS; i++)
    cr_assert(!kedge_alloc(subject->runtime, PLACES[i], COUNT * sizeof(unsigned), (void **)&subject->homes[i], NULL));
}

static void close_subject(subject_t *subject) {
  kedge_plan_destroy(subject->plan);
  kedge_graph_destroy(subject->graph);
  for (int i = 0; i < BUFFERS; i++) kedge_free(subject->runtime, subject->homes[i]);
  kedge_runtime_close(subject->runtime);
}

static void draw_program(subject_t *subject, unsigned seed) {
  kedge_plan_destroy(subject->plan);
  kedge_graph_destroy(subject->graph);
  subject->graph = kedge_graph_create();
  kedge_view views[BUFFERS];
  for (int i = 0; i < BUFFERS; i++)
    views[i] = KEDGE_ADD_BUFFER(subject->graph, .home = subject->homes[i], .type = KEDGE_U32, .count = COUNT);
  for (int i = 0; i < NODES; i++) {
    int from = rand_r(&seed) % BUFFERS, to = (from + 1 + rand_r(&seed) % (BUFFERS - 1)) % BUFFERS;
    int device = rand_r(&seed) % 3;
    subject->nodes[i].from = from;
    subject->nodes[i].to = to;
    kedge_args args = KEDGE_ARGS(kedge_read(views[from]), kedge_update(views[to]), KEDGE_PARAM(params_t, salt));
    if (device == 2) KEDGE_ADD_CALLBACK(subject->graph, .call = mix_on_host, .args = args);
    else
      KEDGE_ADD_KERNEL(subject->graph, .kernel = KEDGE_KERNEL(mix), .grid = {1}, .block = {COUNT}, .args = args,
                       .place = KEDGE_DEVICE(device));
  }
  kedge_error error;
  cr_assert(!kedge_plan_create(subject->runtime, subject->graph, KEDGE_DESC(kedge_plan_desc, .max_in_flight = 2),
                               &subject->plan, &error),
            "%s", error.message);
}

/* The verifier --------------------------------------------------------------------------------------------------- */

static void verify_mutants(program_t *program, const kedge_graph *graph, const machine_t *machine, tally_t *counts) {
  cr_assert(waits_imply_edges(program));
  for (mutant_t mutant = {0}; mutant_next(program, &mutant); mutant_undo(program, &mutant)) {
    mutant_apply(program, &mutant);
    if (!mutant_lacks_needed(program, &mutant)) continue;
    bool objects = verify_program(program, graph->declared, machine, NULL) == KEDGE_ERROR_CHECK;
    if (!objects)
      cr_expect_fail("the verifier misses %s %u of %u", MUTANT_NAMES[mutant.kind], mutant.nth, mutant.owner);
    counts->needed[mutant.kind]++;
    counts->caught[mutant.kind] += objects;
  }
  cr_expect_eq(verify_program(program, graph->declared, machine, NULL), KEDGE_OK);
}

static void verify_scene(bool heat, int devices, int max_in_flight, bool guards, tally_t *counts) {
  scene_t *scene = nvlink_scene(devices);
  scene->machine.max_in_flight = max_in_flight;
  scene->machine.guards = guards;
  if (devices > 2) scene->machine.devices[2].peers = 0;
  if (heat) add_heat(scene, 16, 3);
  else add_cholesky(scene, 24, 8, 1);
  plan_and_verify(scene);
  verify_mutants(&scene->program, scene->graph, &scene->machine, counts);
  scene_destroy(scene);
}

Test(mutation, verifier_objects_to_each_needed_wait_or_transfer_removed, .timeout = 300) {
  tally_t counts = {0};
  for (int devices = 1; devices <= 3; devices++)
    for (int variant = 0; variant < 4; variant++) verify_scene(variant % 2, devices, 1 + variant / 2, false, &counts);

  subject_t subject;
  open_subject(&subject, 0);
  machine_t machine = subject.runtime->backend->machine;
  machine.max_in_flight = 2;
  for (unsigned seed = 1; seed <= VERIFIED_SEEDS; seed++) {
    draw_program(&subject, seed);
    verify_mutants(&subject.plan->program, subject.graph, &machine, &counts);
  }
  close_subject(&subject);
  report(&counts, "the verifier");
}

Test(mutation, verifier_objects_to_the_same_in_the_programs_of_check_mode, .timeout = 300) {
  tally_t counts = {0};
  for (int variant = 0; variant < 4; variant++) verify_scene(variant % 2, 2, 1 + variant / 2, true, &counts);
  cr_expect(counts.caught[LOST_LINK] && counts.caught[LOST_CROSS_RUN_LINK] && counts.caught[LOST_TRANSFER]);
}

Test(mutation, verifier_objects_to_a_guard_or_an_inspection_that_is_lost_swapped_or_narrowed) {
  scene_t *scene = nvlink_scene(2);
  scene->machine.guards = true;
  add_heat(scene, 16, 2);
  plan_and_verify(scene);
  int checks = 0;
  FOR_EACH (op, scene->program.ops) {
    if (!op_info(op)->is_check) continue;
    const operation_t original = *op;
    operation_t damaged[] = {original, original, original};
    damaged[0].kind = OP_JOIN;
    damaged[1].kind = original.kind == OP_GUARD ? OP_INSPECT : OP_GUARD;
    damaged[2].uses.count--;
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
      *op = damaged[i];
      cr_expect_eq(scene_verify(scene), KEDGE_ERROR_CHECK);
      cr_expect(strstr(scene->error.message, "do not match"), "%s", scene->error.message);
    }
    *op = original;
    checks++;
  }
  cr_expect_gt(checks, 0);
  scene_destroy(scene);
}

/* Shuffled execution ----------------------------------------------------------------------------------------------- */

/* A slot's counts come from the program as it was when the slot was made, so a mutant needs new slots. Their first runs
 * also go on streams again. */
static void renew_slots(kedge_plan *plan) {
  slots_destroy(plan);
  plan->roots.count = 0;
  plan->cross_run_steps.count = 0;
  plan->sink_count = 0;
  plan->started = 0;
  plan->last_started = NULL;
  slots_create(plan, (int)plan->slots.count, NULL);
}

static bool runs_right(subject_t *subject) {
  contents_t expected;
  kedge_run *runs[RUNS];
  renew_slots(subject->plan);
  for (int i = 0; i < BUFFERS * COUNT; i++) {
    subject->salt++;
    expected[i / COUNT][i % COUNT] = mixed(subject->salt, 0, 0);
    subject->homes[i / COUNT][i % COUNT] = expected[i / COUNT][i % COUNT];
  }
  for (int run = 0; run < RUNS; run++) {
    const params_t given = {++subject->salt};
    cr_assert(!kedge_plan_submit(
        subject->plan, KEDGE_DESC(kedge_run_desc, .params = &given, .params_size = sizeof given), &runs[run], NULL));
    for (int i = 0; i < NODES * COUNT; i++) {
      unsigned *to = &expected[subject->nodes[i / COUNT].to][i % COUNT];
      *to = mixed(*to, expected[subject->nodes[i / COUNT].from][i % COUNT], given.salt);
    }
  }
  for (int run = 0; run < RUNS; run++) {
    cr_assert(!kedge_run_wait(runs[run], -1, NULL));
    kedge_run_release(runs[run]);
  }
  subject->runtime->backend->ops->synchronize(subject->runtime->backend, NULL, &(launch_request_t){0},
                                              NULL); /* a mutant's run may end before its work */
  bool right = true;
  for (int i = 0; i < BUFFERS; i++) right &= !memcmp(subject->homes[i], expected[i], sizeof expected[i]);
  return right;
}

static bool ever_runs_wrong(subject_t *subject) {
  for (int i = 0; i < TRIES; i++)
    if (!runs_right(subject)) return true;
  return false;
}

/* The share of lost waits depends on timing, so it is only printed. */
Test(mutation, shuffled_runs_catch_every_lost_transfer_and_some_lost_waits, .timeout = 300) {
  tally_t counts = {0};
  subject_t subject;
  open_subject(&subject, 1);
  for (unsigned seed = 1; seed <= SHUFFLED_SEEDS; seed++) {
    draw_program(&subject, seed);
    program_t *program = &subject.plan->program;
    for (mutant_t mutant = {0}; mutant_next(program, &mutant); mutant_undo(program, &mutant)) {
      mutant_apply(program, &mutant);
      if (!mutant_lacks_needed(program, &mutant)) continue;
      counts.needed[mutant.kind]++;
      counts.caught[mutant.kind] += ever_runs_wrong(&subject);
    }
    cr_expect(!ever_runs_wrong(&subject), "program %u runs wrong when it is whole", seed);
  }
  close_subject(&subject);
  report(&counts, "shuffling");
  cr_expect_eq(counts.caught[LOST_TRANSFER], counts.needed[LOST_TRANSFER]);
  cr_expect(counts.caught[LOST_WAIT] && counts.caught[LOST_NEED] && counts.caught[LOST_LINK]);
}
