/* Loads the library, runs a graph, closes the runtime and unloads it, several times, as a plug-in's host does.
 * The thread that did so ends afterwards, so a destructor left behind for it would be a call into unmapped code. */
#include <dlfcn.h>
#include <kedge.h>
#include <pthread.h>
#include <stdlib.h>

enum { LIVES = 3 };

static void require(bool holds, const char *what) {
  if (holds) return;
  (void)fprintf(stderr, "unload: failed at: %s\n", what);
  exit(1);
}

static void *find(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  require(symbol, name);
  return symbol;
}

#define CALL(name, ...) (__extension__(__typeof__(&(name))) find(library, #name))(__VA_ARGS__)

static int copy_out(kedge_task *task) {
  *(int *)task->user = *(const int *)task->args[0].data;
  return 0;
}

static void use(void *library, int value) {
  kedge_runtime *runtime = NULL;
  kedge_error error;
  require(!CALL(kedge_runtime_open, NULL, &runtime, &error), error.message);
  kedge_graph *graph = CALL(kedge_graph_create, );
  kedge_view x =
      CALL(kedge_add_buffer, graph, KEDGE_DESC(kedge_buffer_desc, .scratch = true, .type = KEDGE_I32, .count = 1));
  CALL(kedge_add_fill, graph, KEDGE_DESC(kedge_fill_desc, .to = x, .value = CALL(kedge_value, &value, sizeof value)));
  int seen[2] = {0};
  kedge_arg read = CALL(kedge_read, x);
  for (int i = 0; i < 2; i++)
    CALL(kedge_add_callback, graph,
         KEDGE_DESC(kedge_callback_desc, .call = copy_out, .user = &seen[i], .args = {&read, 1}, .on_loop = i));
  require(!CALL(kedge_graph_run, graph, runtime, NULL), "the run to succeed");
  require(seen[0] == value && seen[1] == value, "both callbacks to see the value");
  CALL(kedge_graph_destroy, graph);
  require(!CALL(kedge_runtime_close, runtime), "the runtime to close");
}

static void *load_use_and_unload(void *path) {
  for (int life = 1; life <= LIVES; life++) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library, "the library to load");
    use(library, life);
    require(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD), "the library to be gone");
  }
  return NULL;
}

int main(int argc, char **argv) {
  require(argc == 2, "the library's path as the only argument");
  pthread_t thread;
  require(!pthread_create(&thread, NULL, load_use_and_unload, argv[1]) && !pthread_join(thread, NULL), "a thread");
  return 0;
}
