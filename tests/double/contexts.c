/* Contexts, each thread's stack of them, and peer access. */
#include "driver.h"

static context_t *primaries[MAX_DEVICES];

/* The stack --------------------------------------------------------------------------------------------------- */

static CUcontext stack_top(const caller_t *caller) {
  return caller->depth ? caller->stack[caller->depth - 1].context : NULL;
}

static void stack_add(caller_t *caller, CUcontext added, bool pushed) {
  REQUIRE(caller->depth < COUNT_OF(caller->stack), "%zu contexts were pushed and not popped", caller->depth);
  caller->stack[caller->depth].context = added;
  caller->stack[caller->depth++].pushed = pushed;
}

void caller_require_balance(const caller_t *caller) {
  for (size_t i = 0; i < caller->depth; i++) REQUIRE(!caller->stack[i].pushed, "a context was pushed and not popped");
}

context_t *context_current(void) {
  CUcontext top = stack_top(caller_self());
  REQUIRE(top, "no context is current");
  return object_of(CONTEXT, top);
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  ENTER(cuCtxPushCurrent);
  object_of(CONTEXT, ctx);
  stack_add(caller_self(), ctx, true);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
  ENTER(cuCtxPopCurrent);
  caller_t *caller = caller_self();
  REQUIRE(caller->depth && caller->stack[caller->depth - 1].pushed, "this pop matches no push");
  if (pctx) *pctx = stack_top(caller);
  caller->depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
  ENTER(cuCtxGetCurrent);
  *pctx = stack_top(caller_self());
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  ENTER(cuCtxSetCurrent);
  caller_t *caller = caller_self();
  bool pushed = caller->depth && caller->stack[--caller->depth].pushed;
  if (!ctx) return CUDA_SUCCESS;
  object_of(CONTEXT, ctx);
  stack_add(caller, ctx, pushed);
  return CUDA_SUCCESS;
}

/* Lifetimes --------------------------------------------------------------------------------------------------- */

static context_t *context_new(CUdevice device) {
  if (!object_count(CONTEXT)) engine_start();
  context_t *made = object_new(CONTEXT, sizeof *made, NULL);
  made->device = device;
  made->legacy = (stream_t){.object.owner = made->object.handle, .blocking = true};
  return made;
}

/* The driver would free what a context still owns, but not in a process whose host keeps that context. */
static void context_delete(context_t *ended) {
  objects_require_none(ended->object.handle);
  object_t *function;
  for (size_t cursor = 0; (function = object_next(FUNCTION, ended->object.handle, &cursor));) object_delete(function);
  op_hold(&ended->legacy.tail, NULL);
  list_clear(&ended->peers);
  object_delete(&ended->object);
  if (object_count(CONTEXT)) return;
  objects_require_none(NULL);
  caller_require_balance(caller_self());
  engine_stop();
}

CUdevice context_device(CUcontext handle) { return ((const context_t *)object_of(CONTEXT, handle))->device; }

static CUresult admit_context(CUdevice device) {
  if (!device_exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (device_traits(device)->is_prohibited) return CUDA_ERROR_UNKNOWN;
  if (device_traits(device)->is_taken) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return primaries[device] || memory_has_room_for_context(device) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active) {
  ENTER(cuDevicePrimaryCtxGetState);
  if (!device_exists(dev)) return CUDA_ERROR_INVALID_DEVICE;
  *flags = 0;
  *active = primaries[dev] != NULL;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  ENTER(cuDevicePrimaryCtxRetain);
  CUresult refusal = admit_context(dev);
  if (refusal) return refusal;
  if (!primaries[dev]) primaries[dev] = context_new(dev);
  *pctx = primaries[dev]->object.handle;
  object_new(RETAIN, sizeof(object_t), *pctx);
  return CUDA_SUCCESS;
}

static object_t *any_retain(const context_t *primary) {
  return object_next(RETAIN, primary->object.handle, &(size_t){0});
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  ENTER(cuDevicePrimaryCtxRelease);
  if (!device_exists(dev)) return CUDA_ERROR_INVALID_DEVICE;
  context_t *primary = primaries[dev];
  REQUIRE(primary, "this release of device %d matches no retain", dev);
  object_delete(any_retain(primary));
  if (any_retain(primary)) return CUDA_SUCCESS;
  primaries[dev] = NULL;
  CUresult result = engine_drain(primary->object.handle);
  if (!result) context_delete(primary);
  return result;
}

CUresult cuCtxCreate(CUcontext *made, unsigned flags, CUdevice device) {
  ENTER(cuCtxCreate);
  if (flags & ~(unsigned)CU_CTX_FLAGS_MASK) return CUDA_ERROR_INVALID_VALUE;
  CUresult refusal = admit_context(device);
  if (refusal) return refusal;
  *made = context_new(device)->object.handle;
  stack_add(caller_self(), *made, true);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext ctx) {
  ENTER(cuCtxDestroy);
  context_t *ended = object_of(CONTEXT, ctx);
  REQUIRE(ended != primaries[ended->device], "a primary context is released, never destroyed");
  caller_t *caller = caller_self();
  if (stack_top(caller) == ctx) caller->depth--;
  CUresult result = engine_drain(ctx);
  if (!result) context_delete(ended);
  return result;
}

/* The current context ----------------------------------------------------------------------------------------- */

CUresult cuCtxSynchronize(void) {
  ENTER(cuCtxSynchronize);
  return output_flush(engine_drain(context_current()->object.handle));
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
  ENTER(cuCtxGetStreamPriorityRange);
  context_current();
  if (leastPriority) *leastPriority = 0;
  if (greatestPriority) *greatestPriority = -5;
  return CUDA_SUCCESS;
}

bool context_reaches(CUcontext from, CUcontext to) {
  const context_t *user = object_of(CONTEXT, from);
  const context_t *owner = object_of(CONTEXT, to);
  return user->device == owner->device || list_find(&user->peers, to) < user->peers.count;
}

bool double_has_peer_access(int ordinal, int other) {
  driver_lock();
  bool has_access = primaries[ordinal] && primaries[other] &&
                    context_reaches(primaries[ordinal]->object.handle, primaries[other]->object.handle);
  driver_unlock();
  return has_access;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags) {
  ENTER(cuCtxEnablePeerAccess);
  context_t *user = context_current();
  const context_t *owner = object_of(CONTEXT, peerContext);
  if (Flags) return CUDA_ERROR_INVALID_VALUE;
  if (user == owner) return CUDA_ERROR_INVALID_CONTEXT;
  if (!device_reaches(user->device, owner->device)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  if (context_reaches(user->object.handle, peerContext)) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  if (device_path(user->device, owner->device) == DOUBLE_TOO_MANY_PEERS) return CUDA_ERROR_TOO_MANY_PEERS;
  list_add(&user->peers, peerContext);
  return CUDA_SUCCESS;
}
