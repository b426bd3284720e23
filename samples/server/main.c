/* The mistake this makes impossible: an event loop that stalls on the GPU, or replies that overtake each other, or
 * outlive their client, once the waiting has been moved off it. Here the loop never waits, and there is no lock and no
 * queue to put replies back in order.
 *
 * connection.c holds the graph, motion.cu its kernels, protocol.h the messages, and camera.c a client. */
#include "camera.h"
#include "connection.h"

#include "planned.h"

#include <arpa/inet.h>
#include <kedge/uv.h>
#include <string.h>

static const char USAGE[] =
    "usage: server                  serves three cameras of its own, checks their replies, and exits\n"
    "       server --listen [PORT]  serves 127.0.0.1 until Ctrl-C; the default, 0, takes any free port\n"
    "\n"
    "Finds what moves in each client's frames. samples/server/protocol.h describes the messages.\n"
    "Ctrl-C answers the frames in flight. Clients that remain after 5 s, or at a second Ctrl-C, are dropped.\n";

enum { EXIT_USAGE = 2, CAMERAS = 3, TICK_MS = 1, GRACE_MS = 5000 };

typedef struct {
  kedge_runtime *runtime;
  kedge_uv link;
  uv_tcp_t listener;
  struct sockaddr_in address;
  connection_list clients;
  uv_signal_t interrupt;
  uv_timer_t tick, grace;
  double last_tick, worst_delay;
  _Atomic int cameras_done, cameras_right;
} server;

static void require_uv(int code, const char *action) {
  if (code == 0) return;
  fprintf(stderr, "cannot %s: %s\n", action, uv_strerror(code));
  exit(EXIT_FAILURE);
}

/* While there are clients, measures how late a timer fires: any other event could have waited as long. */
static void on_tick(uv_timer_t *tick) {
  server *self = tick->loop->data;
  double now = seconds_now(), delay = now - self->last_tick - TICK_MS * 1e-3;
  if (delay > self->worst_delay) self->worst_delay = delay;
  self->last_tick = now;
  if (LIST_EMPTY(&self->clients)) uv_timer_stop(tick);
}

static void on_connection(uv_stream_t *listener, int status) {
  server *self = listener->loop->data;
  if (status) return;
  if (!uv_is_active((uv_handle_t *)&self->tick)) {
    self->last_tick = seconds_now();
    uv_timer_start(&self->tick, on_tick, TICK_MS, TICK_MS);
  }
  connection_accept(&self->clients, listener, self->runtime);
}

static void on_grace_over(uv_timer_t *grace) { connections_drop(&((server *)grace->loop->data)->clients); }

/* Nothing stops the loop: it ends by itself with the last socket and the last run. */
static void on_interrupt(uv_signal_t *interrupt, int number) {
  server *self = interrupt->loop->data;
  (void)number;
  if (uv_is_closing((uv_handle_t *)&self->listener)) {
    connections_drop(&self->clients);
    return;
  }
  uv_close((uv_handle_t *)&self->listener, NULL);
  connections_drain(&self->clients);
  uv_timer_start(&self->grace, on_grace_over, GRACE_MS, 0);
  puts("draining");
}

static void start(server *self, uv_loop_t *loop, int port) {
  loop->data = self;
  uv_timer_init(loop, &self->tick);
  uv_timer_init(loop, &self->grace);
  uv_unref((uv_handle_t *)&self->grace);
  require_uv(uv_signal_init(loop, &self->interrupt), "watch signals");
  require_uv(uv_signal_start(&self->interrupt, on_interrupt, SIGINT), "watch Ctrl-C");
  uv_unref((uv_handle_t *)&self->interrupt);

  struct sockaddr *address = (struct sockaddr *)&self->address;
  int size = sizeof self->address;
  uv_ip4_addr("127.0.0.1", port, &self->address);
  uv_tcp_init(loop, &self->listener);
  require_uv(uv_tcp_bind(&self->listener, address, 0), "listen");
  require_uv(uv_listen((uv_stream_t *)&self->listener, SOMAXCONN, on_connection), "listen");
  require_uv(uv_tcp_getsockname(&self->listener, address, &size), "find the port");
  self->runtime = open_runtime();
  require_uv(kedge_uv_start(&self->link, loop, self->runtime), "watch the runtime");
  printf("listening on %s:%d\n", inet_ntoa(self->address.sin_addr), ntohs(self->address.sin_port));
}

static void stop(server *self, uv_loop_t *loop) {
  kedge_uv_close(&self->link, NULL);
  kedge_runtime_close(self->runtime);
  uv_close((uv_handle_t *)&self->tick, NULL);
  uv_close((uv_handle_t *)&self->grace, NULL);
  uv_close((uv_handle_t *)&self->interrupt, NULL);
  uv_run(loop, UV_RUN_DEFAULT);
  require_uv(uv_loop_close(loop), "close the loop");
}

/* The last camera to finish presses Ctrl-C. */
static void run_camera(void *user) {
  server *self = user;
  self->cameras_right += camera_film(&self->address);
  if (++self->cameras_done == CAMERAS) raise(SIGINT);
}

int main(int argc, char **argv) {
  if (argc > 3 || (argc > 1 && strcmp(argv[1], "--listen") != 0)) {
    bool asked = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
    fputs(USAGE, asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
  }
  int port = argc == 3 ? parse_size("PORT", argv[2], 0, UINT16_MAX) : 0, cameras = argc == 1 ? CAMERAS : 0;
  setvbuf(stdout, NULL, _IOLBF, 0);
  signal(SIGPIPE, SIG_IGN); /* a write to a client that has gone then only fails */

  static server self;
  uv_loop_t *loop = uv_default_loop();
  uv_thread_t threads[CAMERAS];
  start(&self, loop, port);
  for (int i = 0; i < cameras; i++) require_uv(uv_thread_create(&threads[i], run_camera, &self), "start a camera");
  uv_run(loop, UV_RUN_DEFAULT);
  for (int i = 0; i < cameras; i++) uv_thread_join(&threads[i]);
  stop(&self, loop);
  printf("the loop's worst delay was %.1f ms\n", self.worst_delay * 1e3);
  return self.cameras_right != cameras;
}
