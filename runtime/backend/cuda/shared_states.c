/* The stream states that plans share.
 *
 * A state is opened for one stream, so a shared one stays with that stream, and goes wherever the stream goes. A stream
 * belongs to one slot at a time, so two streams that may run at once never have the same state. A CUDA Graph keeps
 * pointers into the states that it was captured with, such as a workspace. A slot destroys its graphs before it gives
 * its streams back, so no graph outlives the slot's hold on a state.
 *
 * Idle streams that have states wait in a list of their own, for a lane that wants one of those states. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

typedef struct shared_state {
  kedge_stream_state functions;
  stream_state_t state;
  struct shared_state *next;
} shared_state_t;

static shared_state_t *find_state(const cuda_stream_t *stream, const kedge_stream_state *wanted) {
  shared_state_t *shared = stream->shared_states;
  while (shared && (shared->functions.open != wanted->open || shared->functions.user != wanted->user))
    shared = shared->next;
  return shared;
}

stream_state_t *shared_states_get(cuda_stream_t *stream, const kedge_stream_state *wanted) {
  shared_state_t *shared = find_state(stream, wanted);
  if (!shared) {
    shared = calloc(1, sizeof *shared);
    if (!shared) return NULL;
    shared->next = stream->shared_states;
    stream->shared_states = shared;
  }
  if (!shared->state.open) shared->functions = *wanted; /* The `close` is that of the node that opens the state. */
  return &shared->state;
}

cuda_stream_t *shared_states_take_stream(cuda_scope_t *scope, const lane_t *lane, const kedge_stream_state *wanted) {
  cuda_backend_t *cuda = scope->cuda;
  if (scope->result) return NULL;
  mutex_lock(&cuda->lock);
  cuda_stream_t **link = &cuda->devices[lane->device].streams_with_states;
  while (*link && ((*link)->high_priority != lane->high_priority || !find_state(*link, wanted))) link = &(*link)->next;
  cuda_stream_t *stream = *link;
  if (stream) *link = stream->next;
  mutex_unlock(&cuda->lock);
  return stream ? stream : cuda_take_stream(scope, lane->device, lane->high_priority);
}

void stream_state_close(cuda_scope_t *scope, const cuda_stream_t *stream, const kedge_stream_state *functions,
                        const stream_state_t *state) {
  if (!state->open || !functions->close) return;
  cuda_use(scope, stream->device);
  functions->close(state->value);
  cuda_restore_context(scope);
}

static void close_one(cuda_scope_t *scope, cuda_stream_t *stream, shared_state_t *closed) {
  shared_state_t **link = &stream->shared_states;
  while (*link != closed) link = &(*link)->next;
  *link = closed->next;
  stream_state_close(scope, stream, &closed->functions, &closed->state);
  free(closed);
}

static void close_and_give_back(cuda_scope_t *scope, cuda_stream_t *stream) {
  while (stream->shared_states) close_one(scope, stream, stream->shared_states);
  cuda_give_stream(scope->cuda, stream);
}

void shared_states_give_stream(cuda_scope_t *scope, cuda_stream_t *stream) {
  cuda_backend_t *cuda = scope->cuda;
  if (!stream) return;
  bool kept = false;
  if (stream->shared_states) {
    mutex_lock(&cuda->lock);
    kept = !cuda->stopped;
    if (kept) {
      stream->next = cuda->devices[stream->device].streams_with_states;
      cuda->devices[stream->device].streams_with_states = stream;
    }
    mutex_unlock(&cuda->lock);
  }
  if (!kept) close_and_give_back(scope, stream);
}

/* Closes the wanted state, if there is one, on each spare stream, and gives the stream back. */
static void give_spares_again(cuda_backend_t *cuda, const kedge_stream_state *wanted) {
  for (int device = 0; device < cuda->base.machine.device_count; device++) {
    mutex_lock(&cuda->lock);
    cuda_stream_t *idle = cuda->devices[device].streams_with_states;
    cuda->devices[device].streams_with_states = NULL;
    mutex_unlock(&cuda->lock);
    if (!idle) continue;
    cuda_scope_t scope = cuda_enter(cuda, device);
    while (idle) {
      cuda_stream_t *stream = idle;
      idle = stream->next;
      shared_state_t *found = wanted ? find_state(stream, wanted) : NULL;
      if (found) close_one(&scope, stream, found);
      shared_states_give_stream(&scope, stream);
    }
    cuda_leave(&scope, NULL);
  }
}

void shared_states_close_one(backend_t *base, const kedge_stream_state *wanted) {
  give_spares_again(cuda_of(base), wanted);
}

/* A backend that has stopped closes all the states of each stream that it is given. */
void shared_states_close_all(cuda_backend_t *cuda) {
  mutex_lock(&cuda->lock);
  cuda->stopped = true;
  mutex_unlock(&cuda->lock);
  give_spares_again(cuda, NULL);
}
