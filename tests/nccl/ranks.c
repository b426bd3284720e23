/* usage: nccl_suite RANKS [GLOB]. It forks the ranks, which all use GPU 0, and ends them all if one fails. */
#include "ranks.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int rank, ranks;
kedge_runtime *runtime;
kedge_nccl *nccl;
kedge_error error;
bool on_double;
atomic_int *shared_word;

static struct {
  pthread_barrier_t barrier;
  ncclUniqueId id;
  atomic_int word;
} * shared;
static ncclComm_t communicator;
static const char *test_name = "start";
static char case_name[128];

void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "FAIL %s (%s) on rank %d, %s:%d: %s\n  last error: %s\n", test_name, case_name, rank,
          strrchr(file, '/') ? strrchr(file, '/') + 1 : file, line, text, error.message);
  _exit(EXIT_FAILURE);
}

bool error_mentions(const char *text) { return strstr(error.message, text); }

void begin_case(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(case_name, sizeof case_name, format, arguments);
  va_end(arguments);
}

void meet_ranks(void) { pthread_barrier_wait(&shared->barrier); }

void await_value(const atomic_int *word, int least) {
  for (int waited_ms = 0; *word < least; waited_ms++) {
    CHECK(waited_ms < PATIENCE_MS);
    usleep(1000);
  }
}

/* Graphs ----------------------------------------------------------------------------------------------------------- */

kedge_view add_ints(kedge_graph *graph, const char *name, int *home, size_t count, size_t rows) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .home = home, .scratch = !home, .type = KEDGE_I32, .count = count,
                          .rows = rows);
}

kedge_graph *open_graph(bool is_live) {
  kedge_graph *graph = is_live ? NULL : kedge_graph_create();
  if (is_live) MUST(kedge_graph_open(runtime, NULL, &graph, &error));
  return graph;
}

kedge_plan *plan_graph(const kedge_graph *graph, const kedge_plan_desc *desc) {
  kedge_plan *plan = NULL;
  MUST(kedge_plan_create(runtime, graph, desc, &plan, &error));
  return plan;
}

kedge_run *submit(kedge_plan *plan) {
  kedge_run *run = NULL;
  MUST(kedge_plan_submit(plan, NULL, &run, &error));
  return run;
}

kedge_status end_run(kedge_run *run) {
  kedge_status status = kedge_run_wait(run, PATIENCE_MS, &error);
  if (status == KEDGE_ERROR_TIMEOUT) (void)kedge_run_write_report(run, stderr, NULL);
  CHECK(status != KEDGE_ERROR_TIMEOUT);
  kedge_run_release(run);
  return status;
}

int do_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

/* Communicators ---------------------------------------------------------------------------------------------------- */

void open_communicator(uint32_t timeout_ms) {
  if (!rank) CHECK(!ncclGetUniqueId(&shared->id));
  meet_ranks();
  CHECK(!ncclCommInitRank(&communicator, ranks, shared->id, rank));
  MUST(kedge_nccl_open(communicator, runtime, KEDGE_DESC(kedge_nccl_desc, .timeout_ms = timeout_ms), &nccl, &error));
  meet_ranks();
}

kedge_status close_communicator(void) {
  kedge_status status = kedge_nccl_close(nccl, &error);
  if (!status) CHECK(!ncclCommDestroy(communicator));
  nccl = NULL;
  return status;
}

ncclComm_t current_communicator(void) { return communicator; }

/* Running ---------------------------------------------------------------------------------------------------------- */

/* A test that has its own communicator opens and closes it. The last leaves the ranks unable to meet. */
static const struct {
  const char *name;
  void (*run)(void);
  bool has_own_communicator;
} TESTS[] = {{"results", test_results},
             {"barrier", test_barrier},
             {"order", test_order},
             {"memory_limit", test_memory_limit},
             {"absence", test_absence},
             {"spoiling_spreads", test_spoiling_spreads},
             {"refusals", test_refusals},
             {"overlap", test_overlap},
             {"other_device", test_other_device, true},
             {"stopped_live_graph", test_stopped_live_graph, true},
             {"stale_bytes", test_stale_bytes, true},
             {"timeout", test_timeout, true},
             {"lost_rank", test_lost_rank, true}};

/* NCCL lets ranks share a GPU only if it takes them for different machines. */
static void run_rank(const char *glob) {
  char host[32];
  (void)snprintf(host, sizeof host, "rank-%d", rank);
  setenv("NCCL_HOSTID", host, 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_GRAPH_REGISTER", "0", 0);
  MUST(
      kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CUDA, .device_count = 1, .workers = 6),
                         &runtime, &error));
  for (size_t i = 0; i < sizeof TESTS / sizeof *TESTS; i++) {
    if (fnmatch(glob, TESTS[i].name, FNM_EXTMATCH)) continue;
    test_name = TESTS[i].name;
    case_name[0] = '\0';
    meet_ranks();
    shared->word = 0;
    meet_ranks();
    if (nccl && TESTS[i].has_own_communicator) MUST(close_communicator());
    if (!nccl && !TESTS[i].has_own_communicator) open_communicator(0);
    TESTS[i].run();
    if (!rank) printf("%s; ", test_name);
    (void)fflush(stdout);
  }
  if (nccl) MUST(close_communicator());
  MUST(kedge_runtime_close(runtime));
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status;
  (void)kind;
  (void)walk;
  return remove(path);
}

static bool await_ranks(pid_t *children) {
  bool passed = true;
  int status;
  for (pid_t ended; (ended = wait(&status)) > 0;) {
    if (passed && WIFSIGNALED(status)) fprintf(stderr, "FAIL: a rank got signal %d\n", WTERMSIG(status));
    passed &= !status;
    for (int i = 0; i < ranks; i++)
      if (children[i] == ended) children[i] = 0;
      else if (children[i] && !passed) kill(children[i], SIGKILL);
  }
  return passed;
}

int main(int argc, char **argv) {
  ranks = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
  CHECK(ranks >= 2 && ranks <= MOST_RANKS);
  on_double = dlsym(RTLD_DEFAULT, "double_kernel");
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(shared != MAP_FAILED);
  shared_word = &shared->word;
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, ranks);
  char folder[] = P_tmpdir "/nccl-suite-XXXXXX";
  CHECK(mkdtemp(folder));
  setenv("TMPDIR", folder, 1);

  pid_t children[MOST_RANKS] = {0};
  for (rank = 0; rank < ranks; rank++) {
    children[rank] = fork();
    CHECK(children[rank] >= 0);
    if (children[rank]) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_rank(argc > 2 ? argv[2] : "*");
    return EXIT_SUCCESS;
  }
  const bool passed = await_ranks(children);
  nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
  printf("%s on %d ranks\n", passed ? "passed" : "FAILED", ranks);
  return !passed;
}
