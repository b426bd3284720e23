/* The halos and the residual travel as NCCL nodes, and stay on the GPUs. MPI only introduces the ranks. */
#include "links.h"

#include <kedge/nccl.h>

static ncclComm_t communicator;
static kedge_nccl *nccl;

static void require_nccl(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
  exit(EXIT_FAILURE);
}

/* NCCL refuses two ranks on one GPU, unless it takes them for different machines. They then talk over sockets, slowly.
 * Each machine is taken to have as many GPUs as this one, and as many ranks. */
static void allow_shared_gpus(const member *self) {
  MPI_Comm machine;
  int local_ranks = 0, gpus = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &local_ranks);
  MPI_Comm_free(&machine);
  if (cudaGetDeviceCount(&gpus) || local_ranks <= gpus) return;
  char name[32];
  snprintf(name, sizeof name, "heat-rank-%d", self->rank);
  setenv("NCCL_HOSTID", name, 0);
  if (local_ranks < self->ranks) return;
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

void links_open(const member *self) {
  const kedge_device_info device = describe_device(self->runtime, 0);
  if (device.backend != KEDGE_BACKEND_CUDA) {
    if (!self->rank) fprintf(stderr, "heat needs a GPU for --nccl: leave that out\n");
    leave_ranks(self);
    exit(EXIT_NEEDS_GPU);
  }
  allow_shared_gpus(self);
  setenv("NCCL_GRAPH_REGISTER", "0", 0); /* See "Replays" in docs/nccl.md. */
  ncclUniqueId id = {{0}};
  if (!self->rank) require_nccl(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  cudaSetDevice(device.ordinal); /* If this fails, so does one of the next two calls. */
  require_nccl(ncclCommInitRank(&communicator, self->ranks, id, self->rank));
  kedge_error error;
  require(kedge_nccl_open(communicator, self->runtime, NULL, &nccl, &error), &error);
}

void links_close(void) {
  kedge_error error;
  require(kedge_nccl_close(nccl, &error), &error);
  require_nccl(ncclCommDestroy(communicator));
}

void links_add_halo_exchange(const member *self, kedge_graph *graph, seam above, seam below) {
  (void)self;
  const kedge_nccl_message sends[] = {{above.edge, above.peer}, {below.edge, below.peer}};
  const kedge_nccl_message receives[] = {{above.halo, above.peer}, {below.halo, below.peer}};
  const size_t first = above.peer == MPI_PROC_NULL, count = 2 - first - (below.peer == MPI_PROC_NULL);
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .name = "halos", .sends = {sends + first, count},
                          .receives = {receives + first, count});
}

void links_add_maximum(const member *self, kedge_graph *graph, kedge_view view) {
  (void)self;
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = view, .reduction = KEDGE_REDUCE_MAX);
}
