/* What a `struct_size` of 0 means: the size that each public struct had when it was first released.
 *
 * A line here never changes once its struct is released, however the struct grows. A new struct gets a new line,
 * without which DESC_TYPE does not compile. All the libraries include this file, so it needs nothing but the public
 * headers. */
#ifndef KEDGE_PACKAGE_RELEASED_H
#define KEDGE_PACKAGE_RELEASED_H

#include <stddef.h>
#include <stdint.h>

/* The size that a struct would have if it ended after this field, with its tail padding. */
#define SIZE_THROUGH(type, field) \
  ((offsetof(type, field) + KEDGE_MEMBER_SIZE_(type, field) + _Alignof(type) - 1) / _Alignof(type) * _Alignof(type))

#define RELEASED_SIZE(type) SIZE_THROUGH(type, LAST_RELEASED_FIELD_##type)

#define LAST_RELEASED_FIELD_kedge_runtime_desc only_device
#define LAST_RELEASED_FIELD_kedge_device_info peers
#define LAST_RELEASED_FIELD_kedge_link_info bytes_per_us
#define LAST_RELEASED_FIELD_kedge_buffer_desc place
#define LAST_RELEASED_FIELD_kedge_buffer_info label
#define LAST_RELEASED_FIELD_kedge_store_desc replicated
#define LAST_RELEASED_FIELD_kedge_size_desc most
#define LAST_RELEASED_FIELD_kedge_window_desc rows
#define LAST_RELEASED_FIELD_kedge_kernel generated
#define LAST_RELEASED_FIELD_kedge_generated_ batched_entry
#define LAST_RELEASED_FIELD_kedge_kernel_desc cost_us
#define LAST_RELEASED_FIELD_kedge_copy_desc after
#define LAST_RELEASED_FIELD_kedge_fill_desc after
#define LAST_RELEASED_FIELD_kedge_callback_desc tickets
#define LAST_RELEASED_FIELD_kedge_enqueue_desc cost_us
#define LAST_RELEASED_FIELD_kedge_loop_desc after
#define LAST_RELEASED_FIELD_kedge_if_desc after
#define LAST_RELEASED_FIELD_kedge_live_desc max_pending
#define LAST_RELEASED_FIELD_kedge_drop_desc user
#define LAST_RELEASED_FIELD_kedge_live_info device_memory
#define LAST_RELEASED_FIELD_kedge_plan_desc no_replay
#define LAST_RELEASED_FIELD_kedge_plan_info segments_replayed
#define LAST_RELEASED_FIELD_kedge_run_desc trace
#define LAST_RELEASED_FIELD_kedge_mpi_desc backlog_limit
#define LAST_RELEASED_FIELD_kedge_mpi_message_desc after
#define LAST_RELEASED_FIELD_kedge_mpi_allreduce_desc after
#define LAST_RELEASED_FIELD_kedge_nccl_desc timeout_ms
#define LAST_RELEASED_FIELD_kedge_nccl_allreduce_desc after
#define LAST_RELEASED_FIELD_kedge_nccl_allgather_desc after
#define LAST_RELEASED_FIELD_kedge_nccl_reduce_scatter_desc after
#define LAST_RELEASED_FIELD_kedge_nccl_broadcast_desc after
#define LAST_RELEASED_FIELD_kedge_nccl_exchange_desc after

/* A public struct that starts with `struct_size`. */
typedef struct {
  const char *name;
  size_t size; /* in this version */
  size_t released_size;
} desc_type_t;

#define DESC_TYPE(type) ((desc_type_t){#type, sizeof(type), RELEASED_SIZE(type)})

/* How many bytes the user's struct says that it has. */
static inline size_t desc_claimed_size(const void *theirs, desc_type_t type) {
  uint32_t struct_size = *(const uint32_t *)theirs;
  return struct_size ? struct_size : type.released_size;
}

#endif
