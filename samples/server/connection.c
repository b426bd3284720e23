#include "connection.h"

#include "motion.h"
#include "protocol.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  connection *client;
  kedge_run *run;    /* until it ends */
  kedge_task *reply; /* pending, while its pixels are written */
  bool writing;
  uv_write_t write;
  uint32_t prefix;         /* the length of the frame, then of the reply, as it is on the wire */
  size_t length, received; /* `received` counts the prefix too */
  const char *fault;
  char picture[PICTURE_BYTES];
} frame;

struct connection {
  LIST_ENTRY(connection) link;
  uv_tcp_t socket;
  uv_shutdown_t shutdown;
  kedge_plan *plan;
  frame frames[IN_FLIGHT], *arriving;
  bool draining, input_ended, output_ended, closed;
  size_t answered, failed, cancelled;
};

static void advance(connection *client);

static uv_stream_t *stream_of(connection *client) { return (uv_stream_t *)&client->socket; }
static bool is_closing(const connection *client) { return uv_is_closing((const uv_handle_t *)&client->socket); }
static bool is_busy(const frame *job) { return job->run || job->writing; }

static void on_closed(uv_handle_t *socket) {
  connection *client = socket->data;
  client->closed = true;
  advance(client);
}

/* Closing fails the writes that are under way, which finishes their pending tasks. */
static void drop(connection *client) {
  if (is_closing(client)) return;
  for (int i = 0; i < IN_FLIGHT; i++)
    if (client->frames[i].run) kedge_run_cancel(client->frames[i].run);
  uv_close((uv_handle_t *)&client->socket, on_closed);
}

/* The graph of one frame --------------------------------------------------------------------------------------- */

/* On a worker. Its failure skips the kernels, so a bad frame never reaches the background. */
static int decode(kedge_task *task) {
  frame *job = task->run_user;
  if (job->length > PICTURE_BYTES) job->fault = "error: the frame is too long";
  else if (job->length < PICTURE_BYTES) job->fault = "error: the frame is too short";
  else if (memcmp(job->picture, PICTURE_HEADER, HEADER_BYTES) != 0) job->fault = "error: the header is wrong";
  else memcpy(task->args[0].data, job->picture + HEADER_BYTES, PIXELS);
  return job->fault ? kedge_task_fail(task, job->fault) : 0;
}

static void on_written(uv_write_t *write, int status) {
  frame *job = write->data;
  if (status) drop(job->client);
  job->writing = false;
  if (job->reply) kedge_task_finish(job->reply, 0);
  job->reply = NULL;
  advance(job->client);
}

/* Starts to write `text`, then the mask if there is one. Returns whether on_written will follow. */
static bool write_reply(frame *job, const char *text, void *mask) {
  if (is_closing(job->client)) return false;
  uv_buf_t parts[] = {uv_buf_init((char *)&job->prefix, sizeof job->prefix), uv_buf_init((char *)text, strlen(text)),
                      uv_buf_init(mask, mask ? PIXELS : 0)};
  job->prefix = htonl(parts[1].len + parts[2].len);
  job->write.data = job;
  job->writing = uv_write(&job->write, stream_of(job->client), parts, 3, on_written) == 0;
  if (!job->writing) drop(job->client);
  return job->writing;
}

/* On the loop. The task stays pending, and its view valid, for as long as the client takes to read: no copy is made,
 * and no thread waits. */
static int reply(kedge_task *task) {
  frame *job = task->run_user;
  if (!write_reply(job, PICTURE_HEADER, task->args[0].data)) return 0;
  job->reply = task;
  return KEDGE_PENDING;
}

/* Sends an error in place of a reply that is skipped, at the same point in the order. */
static int reply_with_error(kedge_task *task) {
  frame *job = task->run_user;
  write_reply(job, job->fault ? job->fault : "error: the device failed", NULL);
  return 0;
}

static kedge_status plan_frames(kedge_runtime *runtime, kedge_plan **plan, kedge_error *error) {
  kedge_store *background = NULL;
  kedge_status status = kedge_store_create(
      runtime, KEDGE_DESC(kedge_store_desc, .name = "background", .type = KEDGE_U8, .count = PIXELS, .devices = 1),
      &background, error);
  if (status) return status;

  kedge_graph *graph = kedge_graph_create();
  kedge_view pixels = KEDGE_ADD_BUFFER(graph, .name = "frame", .scratch = true, .type = KEDGE_U8, .count = PIXELS);
  kedge_view mask = KEDGE_ADD_BUFFER(graph, .name = "mask", .scratch = true, .type = KEDGE_U8, .count = PIXELS);
  kedge_view turn = kedge_add_token(graph, "turn"); /* frames overlap, but each reply waits for the one before */
  KEDGE_ADD_CALLBACK(graph, .name = "decode", .call = decode, .args = KEDGE_ARGS(kedge_write(pixels)));
  motion_add(graph, pixels, kedge_add_store(graph, background), mask);
  KEDGE_ADD_CALLBACK(graph, .name = "reply", .call = reply, .on_skip = reply_with_error, .on_loop = true,
                     .args = KEDGE_ARGS(kedge_read(mask), kedge_update(turn)));

  status = kedge_plan_create(runtime, graph, KEDGE_DESC(kedge_plan_desc, .max_in_flight = IN_FLIGHT), plan, error);
  kedge_graph_destroy(graph);
  kedge_store_destroy(background); /* the plan keeps it alive */
  return status;
}

static void on_run_done(const kedge_error *result, void *user) {
  frame *job = user;
  connection *client = job->client;
  if (result->status == KEDGE_OK) client->answered++;
  else if (result->status == KEDGE_ERROR_CANCELLED) client->cancelled++;
  else client->failed++;
  if (result->status && result->status != KEDGE_ERROR_CANCELLED && !job->fault)
    fprintf(stderr, "%s\n", result->message);
  kedge_run_release(job->run);
  job->run = NULL;
  advance(client);
}

static void submit(frame *job) {
  kedge_error error;
  job->received = 0;
  job->fault = NULL;
  const kedge_run_desc *run = KEDGE_DESC(kedge_run_desc, .on_done = on_run_done, .user = job, .on_loop = true);
  if (kedge_plan_submit(job->client->plan, run, &job->run, &error) == KEDGE_OK) return;
  fprintf(stderr, "%s\n", error.message);
  drop(job->client);
}

/* The socket --------------------------------------------------------------------------------------------------- */

/* Never reads past the end of a frame. A frame that is too long is discarded as it arrives, so it costs no memory. */
static void choose_buffer(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
  static char discarded[1 << 16];
  connection *client = socket->data;
  frame *job = client->arriving;
  (void)suggested;
  if (client->draining) {
    *buffer = uv_buf_init(discarded, sizeof discarded);
  } else if (job->received < sizeof job->prefix) {
    *buffer = uv_buf_init((char *)&job->prefix + job->received, sizeof job->prefix - job->received);
  } else {
    size_t done = job->received - sizeof job->prefix, left = job->length - done, at = done % PICTURE_BYTES;
    *buffer = uv_buf_init(job->picture + at, left < PICTURE_BYTES - at ? left : PICTURE_BYTES - at);
  }
}

static void take_bytes(connection *client, size_t count) {
  frame *job = client->arriving;
  job->received += count;
  job->length = ntohl(job->prefix);
  if (job->received < sizeof job->prefix + job->length) return;
  client->arriving = NULL;
  submit(job);
}

/* A client that has only stopped sending still gets its replies. If it has gone, a write will fail. */
static void on_read(uv_stream_t *socket, ssize_t count, const uv_buf_t *buffer) {
  connection *client = socket->data;
  (void)buffer;
  if (count == UV_EOF) client->draining = client->input_ended = true;
  else if (count < 0) drop(client);
  else if (!client->draining) take_bytes(client, count);
  advance(client);
}

static void destroy(connection *client) {
  printf("a client left: %zu frames answered, %zu failed, %zu cancelled\n", client->answered, client->failed,
         client->cancelled);
  LIST_REMOVE(client, link);
  kedge_plan_destroy(client->plan);
  free(client);
}

/* Closing a socket with input unread would reset it and lose the last replies, so the client must close first. */
static void hang_up(connection *client) {
  if (client->input_ended) drop(client);
  else if (!client->output_ended) uv_shutdown(&client->shutdown, stream_of(client), NULL);
  client->output_ended = true;
}

/* Follows every event. With no frame free it stops reading, so TCP holds back a client that is too fast. */
static void advance(connection *client) {
  bool idle = true;
  for (frame *job = client->frames; job < client->frames + IN_FLIGHT; job++)
    if (is_busy(job)) idle = false;
    else if (!client->arriving) client->arriving = job;

  if (is_closing(client)) {
    if (idle && client->closed) destroy(client);
    return;
  }
  if (client->draining ? client->input_ended : !client->arriving) uv_read_stop(stream_of(client));
  else uv_read_start(stream_of(client), choose_buffer, on_read);
  if (idle && client->draining) hang_up(client);
}

void connection_accept(connection_list *list, uv_stream_t *listener, kedge_runtime *runtime) {
  connection *client = calloc(1, sizeof *client);
  if (!client) {
    fputs("there is no memory for a client\n", stderr);
    exit(EXIT_FAILURE);
  }
  for (int i = 0; i < IN_FLIGHT; i++) client->frames[i].client = client;
  LIST_INSERT_HEAD(list, client, link);
  uv_tcp_init(listener->loop, &client->socket);
  client->socket.data = client;

  kedge_error error;
  if (uv_accept(listener, stream_of(client)) || uv_tcp_nodelay(&client->socket, true)) {
    drop(client);
  } else if (plan_frames(runtime, &client->plan, &error)) {
    fprintf(stderr, "%s\n", error.message);
    drop(client);
  }
  advance(client);
}

void connections_drain(connection_list *list) {
  for (connection *client = LIST_FIRST(list), *next; client; client = next) {
    next = LIST_NEXT(client, link);
    client->draining = true;
    advance(client);
  }
}

void connections_drop(connection_list *list) {
  for (connection *client = LIST_FIRST(list); client; client = LIST_NEXT(client, link)) drop(client);
}
