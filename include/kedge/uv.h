/* Drives a runtime's `on_loop` callbacks from a libuv loop. It is header-only, so it uses the host's own libuv.
 * A live run keeps the loop alive, and an idle runtime does not.
 *
 *   kedge_uv link;
 *   kedge_uv_start(&link, loop, runtime);
 *   uv_run(loop, UV_RUN_DEFAULT);
 *   kedge_uv_close(&link, NULL);
 *   kedge_runtime_close(runtime);
 *   uv_run(loop, UV_RUN_DEFAULT);   (finishes closing the handle)
 */
#ifndef KEDGE_UV_H
#define KEDGE_UV_H

#include <kedge.h>
#include <uv.h>

/* The link between one runtime and one loop. You allocate it, and it must not move while it is in use. */
typedef struct kedge_uv {
  uv_poll_t handle; /* kedge leaves the handle's `data` for you to use */
  kedge_runtime *runtime;
} kedge_uv;

static inline void kedge_uv_readable_(uv_poll_t *handle, int status, int events) {
  (void)status;
  (void)events;
  kedge_runtime_dispatch(((kedge_uv *)handle)->runtime);
}

static inline void kedge_uv_busy_(bool busy, void *handle) {
  if (busy) uv_ref((uv_handle_t *)handle);
  else uv_unref((uv_handle_t *)handle);
}

/* Makes the loop run the `on_loop` callbacks of the runtime `served` as they fall due. Returns 0 or a libuv error code.
 * After an error there is nothing to close. Call it on the loop's thread, which must have opened the runtime. */
static inline int kedge_uv_start(kedge_uv *link, uv_loop_t *loop, kedge_runtime *served) {
  int code = kedge_runtime_fd(served) < 0 ? UV_EINVAL : uv_poll_init(loop, &link->handle, kedge_runtime_fd(served));
  if (code) return code;
  link->runtime = served;
  uv_poll_start(&link->handle, UV_READABLE, kedge_uv_readable_);
  kedge_runtime_on_busy(served, kedge_uv_busy_, &link->handle);
  return 0;
}

/* Takes the runtime off the loop; call it before kedge_runtime_close. As with uv_close, the link must last until the
 * loop has closed the handle, and `closed` is then called unless it is NULL. Call it on the loop's thread, also inside
 * an `on_loop` callback. */
static inline void kedge_uv_close(kedge_uv *link, uv_close_cb closed) {
  kedge_runtime_on_busy(link->runtime, NULL, NULL);
  uv_close((uv_handle_t *)&link->handle, closed);
}

#endif
