/* The driver calls that the double supplies: X(name without "cu", version of the ABI, version of the next ABI, traits).
 * A next ABI of 0 means that none came by 12.4. */
#ifndef DOUBLE_CALLS_H
#define DOUBLE_CALLS_H

#include <cuda.h>
#include <cudaTypedefs.h>

enum { DRIVER_VERSION = 12040 };

enum {
  BEFORE_INIT = 1, /* may come before cuInit */
  GIVES_BACK = 2,  /* double_fail_call passes over it */
  UNSAFE = 4       /* forbidden while a capture is open, unless the thread's capture mode allows it */
};

#define DRIVER_CALLS(X)                                    \
  X(Init, 2000, 0, BEFORE_INIT)                            \
  X(DriverGetVersion, 2020, 0, BEFORE_INIT)                \
  X(GetErrorName, 6000, 0, BEFORE_INIT | GIVES_BACK)       \
  X(DeviceGetCount, 2000, 0, 0)                            \
  X(DeviceGet, 2000, 0, 0)                                 \
  X(DeviceGetName, 2000, 0, 0)                             \
  X(DeviceGetAttribute, 2000, 0, 0)                        \
  X(DeviceCanAccessPeer, 4000, 0, 0)                       \
  X(DevicePrimaryCtxRetain, 7000, 0, 0)                    \
  X(DevicePrimaryCtxRelease, 11000, 0, GIVES_BACK)         \
  X(CtxCreate, 3020, 11040, 0)                             \
  X(CtxDestroy, 4000, 0, GIVES_BACK)                       \
  X(CtxPushCurrent, 4000, 0, 0)                            \
  X(CtxPopCurrent, 4000, 0, GIVES_BACK)                    \
  X(CtxGetCurrent, 4000, 0, 0)                             \
  X(CtxSetCurrent, 4000, 0, 0)                             \
  X(CtxSynchronize, 2000, 0, UNSAFE)                       \
  X(CtxEnablePeerAccess, 4000, 0, 0)                       \
  X(CtxGetStreamPriorityRange, 5050, 0, 0)                 \
  X(ThreadExchangeStreamCaptureMode, 10010, 0, GIVES_BACK) \
  X(MemGetInfo, 3020, 0, 0)                                \
  X(MemAlloc, 3020, 0, UNSAFE)                             \
  X(MemFree, 3020, 0, UNSAFE | GIVES_BACK)                 \
  X(MemHostAlloc, 2020, 0, UNSAFE)                         \
  X(MemFreeHost, 2000, 0, UNSAFE | GIVES_BACK)             \
  X(MemHostRegister, 6050, 0, UNSAFE)                      \
  X(MemHostUnregister, 4000, 0, UNSAFE | GIVES_BACK)       \
  X(MemAddressReserve, 10020, 0, 0)                        \
  X(MemAddressFree, 10020, 0, GIVES_BACK)                  \
  X(MemCreate, 10020, 0, 0)                                \
  X(MemRelease, 10020, 0, GIVES_BACK)                      \
  X(MemMap, 10020, 0, 0)                                   \
  X(MemUnmap, 10020, 0, GIVES_BACK)                        \
  X(MemSetAccess, 10020, 0, 0)                             \
  X(PointerGetAttributes, 7000, 0, 0)                      \
  X(MemsetD8Async, 3020, 0, 0)                             \
  X(MemsetD32Async, 3020, 0, 0)                            \
  X(MemcpyAsync, 4000, 0, 0)                               \
  X(Memcpy2DAsync, 3020, 0, 0)                             \
  X(MemcpyPeerAsync, 4000, 0, 0)                           \
  X(Memcpy3DPeerAsync, 4000, 0, 0)                         \
  X(StreamCreate, 2000, 0, 0)                              \
  X(StreamCreateWithPriority, 5050, 0, 0)                  \
  X(StreamDestroy, 4000, 0, GIVES_BACK)                    \
  X(StreamQuery, 2000, 0, 0)                               \
  X(StreamSynchronize, 2000, 0, UNSAFE)                    \
  X(StreamWaitEvent, 3020, 0, 0)                           \
  X(StreamBeginCapture, 10010, 0, 0)                       \
  X(StreamEndCapture, 10000, 0, GIVES_BACK)                \
  X(StreamIsCapturing, 10000, 0, 0)                        \
  X(EventCreate, 2000, 0, 0)                               \
  X(EventDestroy, 4000, 0, GIVES_BACK)                     \
  X(EventRecord, 2000, 0, 0)                               \
  X(EventQuery, 2000, 0, UNSAFE)                           \
  X(EventSynchronize, 2000, 0, UNSAFE)                     \
  X(EventElapsedTime, 2000, 0, 0)                          \
  X(LibraryLoadData, 12000, 0, 0)                          \
  X(LibraryUnload, 12000, 0, GIVES_BACK)                   \
  X(LibraryGetKernel, 12000, 0, 0)                         \
  X(KernelGetFunction, 12000, 0, 0)                        \
  X(FuncLoad, 12040, 0, 0)                                 \
  X(FuncGetParamInfo, 12040, 0, 0)                         \
  X(FuncGetAttribute, 2020, 0, 0)                          \
  X(FuncSetAttribute, 9000, 0, 0)                          \
  X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050, 0, 0) \
  X(OccupancyMaxActiveClusters, 11070, 0, 0)               \
  X(LaunchKernelEx, 11060, 0, 0)                           \
  X(StreamBatchMemOp, 11070, 0, 0)                         \
  X(GraphAddBatchMemOpNode, 11070, 0, 0)                   \
  X(GraphGetNodes, 10000, 0, 0)                            \
  X(GraphGetEdges, 12030, 0, 0)                            \
  X(GraphNodeGetType, 10000, 0, 0)                         \
  X(GraphChildGraphNodeGetGraph, 10000, 0, 0)              \
  X(GraphKernelNodeGetParams, 12000, 0, 0)                 \
  X(GraphKernelNodeGetAttribute, 11000, 0, 0)              \
  X(LaunchKernel, 4000, 0, 0)                              \
  X(GraphCreate, 10000, 0, 0)                              \
  X(GraphDestroy, 10000, 0, GIVES_BACK)                    \
  X(GraphAddKernelNode, 12000, 0, 0)                       \
  X(GraphAddMemcpyNode, 10000, 0, 0)                       \
  X(GraphAddEmptyNode, 10000, 0, 0)                        \
  X(GraphAddEventRecordNode, 11010, 0, 0)                  \
  X(GraphAddEventWaitNode, 11010, 0, 0)                    \
  X(GraphAddChildGraphNode, 10000, 0, 0)                   \
  X(GraphKernelNodeSetAttribute, 11000, 0, 0)              \
  X(GraphAddDependencies, 12030, 0, 0)                     \
  X(GraphInstantiateWithFlags, 11040, 0, 0)                \
  X(GraphExecDestroy, 10000, 0, GIVES_BACK)                \
  X(GraphLaunch, 10000, 0, 0)                              \
  X(GraphExecKernelNodeSetParams, 12000, 0, 0)             \
  X(GraphExecMemcpyNodeSetParams, 10020, 0, 0)             \
  X(GraphExecChildGraphNodeSetParams, 11010, 0, 0)

#endif
