/* The direct paths between devices. The machine's `peers` are only what the driver promises. A path is opened when a
 * plan or a live graph first copies over it: peer access is enabled, and a few bytes are sent each way, since some
 * IOMMU settings drop such copies without an error. After any failure, that pair copies through the host for good.
 *
 * Any thread may call these, but those that open a path must not hold the runtime's lock. Two threads may both try a
 * new path, which does no harm. */
#ifndef KEDGE_EXEC_PEER_PATHS_H
#define KEDGE_EXEC_PEER_PATHS_H

#include "exec/runtime.h"

/* Returns whether a single copy can go between the two memories, and opens their path if it is new. */
bool peer_path_open(kedge_runtime *, memory_id_t, memory_id_t);
/* Opens each path that the program copies over. Returns false if one has failed, so that it must be planned again. */
bool peer_paths_open_for(kedge_runtime *, const program_t *);

/* The rest open nothing. */
bool peer_path_is_open(const kedge_runtime *, memory_id_t device, memory_id_t peer);
/* The device's peers, less those whose path has failed. */
uint64_t peer_paths_of(const kedge_runtime *, int device);
void peer_paths_update(const kedge_runtime *, machine_t *); /* gives each device those */
bool peer_path_may_exist(const kedge_runtime *, memory_id_t, memory_id_t);
link_t peer_path_link(const kedge_runtime *, memory_id_t from, memory_id_t to);

#endif
