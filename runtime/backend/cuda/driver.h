/* The CUDA driver, loaded at run time so that the library starts on any machine. */
#ifndef KEDGE_BACKEND_CUDA_DRIVER_H
#define KEDGE_BACKEND_CUDA_DRIVER_H

#include "base/error.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <uv.h>

enum { OLDEST_DRIVER = 12040 };

/* Each with the version of its ABI: a name alone would mean whatever a later driver makes of it. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
  X(Init, 2000) X(GetErrorName, 6000) \
  X(DeviceGetCount, 2000) X(DeviceGet, 2000) X(DeviceGetName, 2000) X(DeviceGetAttribute, 2000) \
  X(DeviceCanAccessPeer, 4000) X(DevicePrimaryCtxRetain, 7000) X(DevicePrimaryCtxRelease, 11000) \
  X(CtxCreate, 3020) X(CtxDestroy, 4000) X(CtxPushCurrent, 4000) X(CtxPopCurrent, 4000) X(CtxSetCurrent, 4000) \
  X(CtxEnablePeerAccess, 4000) X(CtxGetStreamPriorityRange, 5050) \
  X(ThreadExchangeStreamCaptureMode, 10010) \
  X(MemGetInfo, 3020) X(MemAlloc, 3020) X(MemFree, 3020) X(MemHostAlloc, 2020) X(MemFreeHost, 2000) \
  X(PointerGetAttributes, 7000) X(MemsetD8Async, 3020) \
  X(MemcpyAsync, 4000) X(Memcpy2DAsync, 3020) X(MemcpyPeerAsync, 4000) X(Memcpy3DPeerAsync, 4000) \
  X(StreamCreateWithPriority, 5050) X(StreamDestroy, 4000) X(StreamQuery, 2000) X(StreamSynchronize, 2000) X(StreamWaitEvent, 3020) \
  X(StreamBeginCapture, 10010) X(StreamEndCapture, 10000) X(StreamIsCapturing, 10000) \
  X(EventCreate, 2000) X(EventDestroy, 4000) X(EventRecord, 2000) X(EventQuery, 2000) X(EventSynchronize, 2000) \
  X(EventElapsedTime, 2000) \
  X(LibraryLoadData, 12000) X(LibraryUnload, 12000) X(LibraryGetKernel, 12000) X(KernelGetFunction, 12000) \
  X(FuncLoad, 12040) X(FuncGetParamInfo, 12040) X(FuncGetAttribute, 2020) X(FuncSetAttribute, 9000) \
  X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050) X(OccupancyMaxActiveClusters, 11070) \
  X(LaunchKernel, 4000) X(LaunchKernelEx, 11060) X(StreamBatchMemOp, 11070) X(GraphAddBatchMemOpNode, 11070) \
  X(GraphGetNodes, 10000) X(GraphGetEdges, 12030) X(GraphNodeGetType, 10000) X(GraphChildGraphNodeGetGraph, 10000) \
  X(GraphKernelNodeGetParams, 12000) X(GraphKernelNodeGetAttribute, 11000) \
  X(GraphCreate, 10000) X(GraphDestroy, 10000) X(GraphAddKernelNode, 12000) X(GraphAddMemcpyNode, 10000) \
  X(GraphAddEmptyNode, 10000) X(GraphAddEventRecordNode, 11010) X(GraphAddEventWaitNode, 11010) \
  X(GraphAddChildGraphNode, 10000) X(GraphKernelNodeSetAttribute, 11000) X(GraphAddDependencies, 12030) \
  X(GraphInstantiateWithFlags, 11040) X(GraphExecDestroy, 10000) X(GraphLaunch, 10000) \
  X(GraphExecKernelNodeSetParams, 12000) X(GraphExecMemcpyNodeSetParams, 10020) \
  X(GraphExecChildGraphNodeSetParams, 11010)
/* clang-format on */

typedef struct {
  int version;
#define DECLARE(name, abi) PFN_cu##name##_v##abi name; /* NOLINT(bugprone-macro-parentheses) */
  DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} cuda_driver_t;

/* Loads and initializes it, or says why not with KEDGE_ERROR_UNSUPPORTED. It is never unloaded: its threads stay. */
kedge_status driver_load(cuda_driver_t *, kedge_error *);

/* Whether the result means that CUDA is ruined for the whole process. */
bool driver_is_fatal(CUresult);
kedge_status driver_error(const cuda_driver_t *, CUresult, const char *function, kedge_error *);

#endif
