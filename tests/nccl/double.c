/* A test double of NCCL, built as libnccl.so.2, for ranks that are processes on the driver's double.
 *
 * A group of calls becomes one kernel on its stream, so it can be captured and replayed. A message is a file in the
 * folder that the unique id names, and a collective is a message from each rank to each other. Every message starts
 * with the call that sent it. If that differs from the call that receives it, or two kernels of one communicator run at
 * once, the double prints "nccl double: violation: ..." and aborts.
 *
 * A kernel that waits for a rank which has aborted or exited raises an asynchronous error, and as in NCCL, goes on
 * waiting until its own communicator is aborted. Unlike in NCCL, a send never waits for its receive. Every communicator
 * is of GPU 0, and only 32-bit integers and floats can be reduced. */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <double.h>
#include <fcntl.h>
#include <kedge/kernel.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_RANKS = 8, MOST_CALLS = 64, POLL_US = 50 };

typedef enum { SEND_OR_RECEIVE, ALLREDUCE, ALLGATHER, REDUCE_SCATTER, BROADCAST } kind_t;

/* What the calls of two ranks must agree on. */
typedef struct {
  size_t count;
  int kind, type, reduction, root;
} signature_t;

typedef struct {
  signature_t signature;
  const char *from;
  char *to;
  int peer;
} call_t;

typedef struct group {
  ncclComm_t communicator;
  cudaStream_t stream;
  struct group *older;
  int count;
  call_t calls[MOST_CALLS];
} group_t;

struct ncclComm {
  ncclUniqueId folder;
  int rank, ranks;
  int presence; /* a file that this rank keeps locked for as long as it takes part */
  unsigned sent[MOST_RANKS], received[MOST_RANKS];
  atomic_bool is_running, is_aborted, has_lost_peer;
  group_t *groups; /* CUDA Graphs may refer to any of them. */
  struct ncclComm *older;
};

static _Thread_local group_t *open_group;
static struct ncclComm *communicators; /* None is freed, so that a late call is a violation and no crash. */

static void require(bool holds, const char *violation) {
  if (holds) return;
  fprintf(stderr, "nccl double: violation: %s\n", violation);
  abort();
}

/* Messages --------------------------------------------------------------------------------------------------------- */

typedef struct {
  char text[sizeof(ncclUniqueId) + 64];
} path_t;

static path_t path_of(ncclComm_t self, const char *kind, int from, int to, unsigned number) {
  path_t path;
  (void)snprintf(path.text, sizeof path.text, "%s/%s-%d-%d-%u", self->folder.internal, kind, from, to, number);
  return path;
}

static bool is_present(ncclComm_t self, int rank) {
  int file = open(path_of(self, "rank", rank, 0, 0).text, O_RDONLY);
  bool present = file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0;
  if (file >= 0) close(file);
  return present;
}

static size_t bytes_of(const call_t *call) {
  return call->signature.count * (call->signature.type == ncclUint8 ? 1 : 4);
}

static void send_to(ncclComm_t self, int peer, const call_t *call, const char *bytes) {
  const path_t draft = path_of(self, "draft", self->rank, peer, 0);
  FILE *file = fopen(draft.text, "w");
  require(file && fwrite(&call->signature, sizeof call->signature, 1, file) == 1 &&
              fwrite(bytes, 1, bytes_of(call), file) == bytes_of(call) && !fclose(file) &&
              !rename(draft.text, path_of(self, "message", self->rank, peer, self->sent[peer]++).text),
          "a message cannot be written");
}

/* Does nothing once the communicator is aborted. */
static void receive_from(ncclComm_t self, int peer, const call_t *call, char *bytes) {
  const path_t path = path_of(self, "message", peer, self->rank, self->received[peer]++);
  FILE *file = NULL;
  while (!file && !self->is_aborted) {
    const bool may_still_send = is_present(self, peer);
    file = fopen(path.text, "r");
    if (!file && !may_still_send) self->has_lost_peer = true;
    if (!file) usleep(POLL_US);
  }
  if (!file) return;
  signature_t theirs;
  require(fread(&theirs, sizeof theirs, 1, file) == 1 && !memcmp(&theirs, &call->signature, sizeof theirs),
          "two ranks have made different calls, or the same calls in different orders");
  require(fread(bytes, 1, bytes_of(call), file) == bytes_of(call), "a message cannot be read");
  (void)fclose(file);
  unlink(path.text);
}

/* The kernel ------------------------------------------------------------------------------------------------------- */

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define FOLD(type)                                                                     \
  for (size_t i = 0; i < call->signature.count; i++) {                                 \
    type *into = (type *)call->to + i, other = ((const type *)theirs)[i];              \
    if (call->signature.reduction == ncclSum) *into += other;                          \
    else if ((other > *into) == (call->signature.reduction == ncclMax)) *into = other; \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

static void fold(const call_t *call, const void *theirs) {
  /* An absent rank's bytes may be anything, so sums of integers must be allowed to wrap around. */
  if (call->signature.type == ncclFloat32) FOLD(float)
  else if (call->signature.reduction == ncclSum) FOLD(uint32_t)
  else FOLD(int32_t)
}

static void run_collective(ncclComm_t self, const call_t *call) {
  const kind_t kind = call->signature.kind;
  const size_t bytes = bytes_of(call);
  for (int peer = 0; peer < self->ranks; peer++)
    send_to(self, peer, call, call->from + (kind == REDUCE_SCATTER ? peer * bytes : 0));
  const bool is_root_in_place = self->rank == call->signature.root && call->from == call->to;
  char *theirs = calloc(1, bytes);
  require(theirs, "there is no memory");
  for (int peer = 0; peer < self->ranks; peer++) {
    receive_from(self, peer, call, theirs);
    if (kind == ALLGATHER) memcpy(call->to + peer * bytes, theirs, bytes);
    else if (kind != BROADCAST && peer) fold(call, theirs);
    else if (kind != BROADCAST || (peer == call->signature.root && !is_root_in_place)) memcpy(call->to, theirs, bytes);
  }
  free(theirs);
}

KEDGE_DEFINE_KERNEL(run_group, (uintptr_t, address)) {
  const group_t *group = (const group_t *)address; /* NOLINT(performance-no-int-to-ptr): it is no device pointer */
  ncclComm_t self = group->communicator;
  require(!atomic_exchange(&self->is_running, true), "two groups of one communicator run at once");
  for (const call_t *call = group->calls; call < group->calls + group->count; call++)
    if (call->signature.kind != SEND_OR_RECEIVE) run_collective(self, call);
    else if (call->from) send_to(self, call->peer, call, call->from);
  for (const call_t *call = group->calls; call < group->calls + group->count; call++)
    if (call->signature.kind == SEND_OR_RECEIVE && call->to) receive_from(self, call->peer, call, call->to);
  self->is_running = false;
}

/* Calls ------------------------------------------------------------------------------------------------------------ */

static bool overlap(const char *a, size_t a_bytes, const char *b, size_t b_bytes) {
  return a && b && a < b + b_bytes && b < a + a_bytes;
}

static ncclResult_t add_call(ncclComm_t self, cudaStream_t stream, call_t call) {
  group_t *group = open_group;
  require(group && group->count < MOST_CALLS, "the double takes calls only in groups of up to 64");
  require(!self->is_aborted, "the communicator is gone");
  require(!group->count || (group->communicator == self && group->stream == stream), "a group has several streams");
  const int type = call.signature.type;
  require(type == ncclUint8 || type == ncclInt32 || type == ncclUint32 || type == ncclFloat32,
          "the double lacks this type");
  const size_t part = bytes_of(&call), whole = part * self->ranks;
  if (call.signature.kind == ALLGATHER && overlap(call.from, part, call.to, whole))
    require(call.from == call.to + self->rank * part, "an all-gather's buffers overlap, and it is not in place");
  if (call.signature.kind == REDUCE_SCATTER && overlap(call.from, whole, call.to, part))
    require(call.to == call.from + self->rank * part, "a reduce-scatter's buffers overlap, and it is not in place");
  for (const call_t *other = group->calls; other < group->calls + group->count; other++)
    require(!overlap(call.to, part, other->from, bytes_of(other)) &&
                !overlap(call.from, part, other->to, bytes_of(other)),
            "one call of a group writes what another reads");
  group->communicator = self;
  group->stream = stream;
  group->calls[group->count++] = call;
  return ncclSuccess;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t self, cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, ALLREDUCE, type, reduction}, from, to});
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                               ncclComm_t self, cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, REDUCE_SCATTER, type, reduction}, from, to});
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t self,
                           cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, ALLGATHER, type}, from, to});
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t self,
                           cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, BROADCAST, type, .root = root}, from, to});
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t self,
                      cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, SEND_OR_RECEIVE, type}, .from = from, .peer = peer});
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t self, cudaStream_t stream) {
  return add_call(self, stream, (call_t){{count, SEND_OR_RECEIVE, type}, .to = to, .peer = peer});
}

ncclResult_t ncclGroupStart(void) {
  require(!open_group, "the double takes no nested groups");
  open_group = calloc(1, sizeof *open_group);
  return open_group ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclGroupEnd(void) {
  group_t *group = open_group;
  require(group && group->count, "a group is empty");
  open_group = NULL;
  group->older = group->communicator->groups;
  group->communicator->groups = group;
  void *address = NULL;
  PFN_cuLaunchKernel_v4000 launch;
  require(!cuGetProcAddress("cuLaunchKernel", &address, 4000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL), "no driver");
  memcpy(&launch, &address, sizeof launch);
  void *parameters[] = {&(uintptr_t){(uintptr_t)group}};
  CUfunction kernel = double_kernel(KEDGE_KERNEL(run_group))->handle;
  return launch(kernel, 1, 1, 1, 1, 1, 1, 0, group->stream, parameters, NULL) ? ncclUnhandledCudaError : ncclSuccess;
}

/* Communicators ---------------------------------------------------------------------------------------------------- */

/* The folder is left behind, so TMPDIR should name one that the test removes. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  (void)snprintf(id->internal, sizeof id->internal, "%s/nccl-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
  return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int ranks, ncclUniqueId id, int rank) {
  ncclComm_t self = calloc(1, sizeof *self);
  require(self && ranks <= MOST_RANKS, "the double takes up to 8 ranks");
  *self = (struct ncclComm){id, rank, ranks, .older = communicators};
  communicators = self;
  const path_t draft = path_of(self, "draft", rank, rank, 0);
  self->presence = open(draft.text, O_CREAT | O_RDWR, 0600);
  require(self->presence >= 0 && !flock(self->presence, LOCK_EX) &&
              !rename(draft.text, path_of(self, "rank", rank, 0, 0).text),
          "the unique id names no folder");
  for (int peer = 0; peer < ranks; peer++)
    while (access(path_of(self, "rank", peer, 0, 0).text, F_OK)) usleep(POLL_US);
  *made = self;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t self) {
  require(!atomic_exchange(&self->is_aborted, true), "the communicator is gone");
  close(self->presence);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t self) {
  require(!self->is_running, "a communicator is destroyed while it runs");
  return ncclCommAbort(self);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t self, ncclResult_t *state) {
  require(!self->is_aborted, "the communicator is gone");
  *state = self->has_lost_peer ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t self, int *ranks) {
  *ranks = self->ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t self, int *rank) {
  *rank = self->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t self, int *ordinal) {
  (void)self;
  *ordinal = 0;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) { return result == ncclRemoteError ? "a rank is gone" : "other"; }
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
