/* The driver calls that the double supplies: X(name, version of the ABI, version of the next ABI, traits).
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

#define DRIVER_CALLS(X)                                      \
  X(cuInit, 2000, 0, BEFORE_INIT)                            \
  X(cuDriverGetVersion, 2020, 0, BEFORE_INIT)                \
  X(cuGetErrorName, 6000, 0, BEFORE_INIT | GIVES_BACK)       \
  X(cuDeviceGetCount, 2000, 0, 0)                            \
  X(cuDeviceGet, 2000, 0, 0)                                 \
  X(cuDeviceGetName, 2000, 0, 0)                             \
  X(cuDeviceGetAttribute, 2000, 0, 0)                        \
  X(cuDeviceCanAccessPeer, 4000, 0, 0)                       \
  X(cuDeviceGetP2PAttribute, 8000, 0, 0)                     \
  X(cuDevicePrimaryCtxGetState, 7000, 0, 0)                  \
  X(cuDevicePrimaryCtxRetain, 7000, 0, 0)                    \
  X(cuDevicePrimaryCtxRelease, 11000, 0, GIVES_BACK)         \
  X(cuCtxCreate, 3020, 11040, 0)                             \
  X(cuCtxDestroy, 4000, 0, GIVES_BACK)                       \
  X(cuCtxPushCurrent, 4000, 0, 0)                            \
  X(cuCtxPopCurrent, 4000, 0, GIVES_BACK)                    \
  X(cuCtxGetCurrent, 4000, 0, 0)                             \
  X(cuCtxSetCurrent, 4000, 0, 0)                             \
  X(cuCtxSynchronize, 2000, 0, UNSAFE)                       \
  X(cuCtxEnablePeerAccess, 4000, 0, 0)                       \
  X(cuCtxGetStreamPriorityRange, 5050, 0, 0)                 \
  X(cuThreadExchangeStreamCaptureMode, 10010, 0, GIVES_BACK) \
  X(cuMemGetInfo, 3020, 0, 0)                                \
  X(cuMemAlloc, 3020, 0, UNSAFE)                             \
  X(cuMemFree, 3020, 0, UNSAFE | GIVES_BACK)                 \
  X(cuMemAllocManaged, 6000, 0, UNSAFE)                      \
  X(cuMemAllocAsync, 11020, 0, 0)                            \
  X(cuMemPoolSetAccess, 11020, 0, 0)                         \
  X(cuMemHostAlloc, 2020, 0, UNSAFE)                         \
  X(cuMemFreeHost, 2000, 0, UNSAFE | GIVES_BACK)             \
  X(cuMemHostRegister, 6050, 0, UNSAFE)                      \
  X(cuMemHostUnregister, 4000, 0, UNSAFE | GIVES_BACK)       \
  X(cuMemAddressReserve, 10020, 0, 0)                        \
  X(cuMemAddressFree, 10020, 0, GIVES_BACK)                  \
  X(cuMemCreate, 10020, 0, 0)                                \
  X(cuMemRelease, 10020, 0, GIVES_BACK)                      \
  X(cuMemMap, 10020, 0, 0)                                   \
  X(cuMemUnmap, 10020, 0, GIVES_BACK)                        \
  X(cuMemSetAccess, 10020, 0, 0)                             \
  X(cuPointerGetAttributes, 7000, 0, 0)                      \
  X(cuMemsetD8Async, 3020, 0, 0)                             \
  X(cuMemsetD32Async, 3020, 0, 0)                            \
  X(cuMemcpyAsync, 4000, 0, 0)                               \
  X(cuMemcpy2DAsync, 3020, 0, 0)                             \
  X(cuMemcpyPeerAsync, 4000, 0, 0)                           \
  X(cuMemcpy3DPeerAsync, 4000, 0, 0)                         \
  X(cuStreamCreate, 2000, 0, 0)                              \
  X(cuStreamCreateWithPriority, 5050, 0, 0)                  \
  X(cuStreamDestroy, 4000, 0, GIVES_BACK)                    \
  X(cuStreamQuery, 2000, 0, 0)                               \
  X(cuStreamSynchronize, 2000, 0, UNSAFE)                    \
  X(cuStreamWaitEvent, 3020, 0, 0)                           \
  X(cuStreamBeginCapture, 10010, 0, 0)                       \
  X(cuStreamEndCapture, 10000, 0, GIVES_BACK)                \
  X(cuStreamIsCapturing, 10000, 0, 0)                        \
  X(cuEventCreate, 2000, 0, 0)                               \
  X(cuEventDestroy, 4000, 0, GIVES_BACK)                     \
  X(cuEventRecord, 2000, 0, 0)                               \
  X(cuEventQuery, 2000, 0, UNSAFE)                           \
  X(cuEventSynchronize, 2000, 0, UNSAFE)                     \
  X(cuEventElapsedTime, 2000, 0, 0)                          \
  X(cuLibraryLoadData, 12000, 0, 0)                          \
  X(cuLibraryUnload, 12000, 0, GIVES_BACK)                   \
  X(cuLibraryGetKernel, 12000, 0, 0)                         \
  X(cuKernelGetFunction, 12000, 0, 0)                        \
  X(cuFuncGetName, 12030, 0, 0)                              \
  X(cuGraphUpload, 11010, 0, 0)                              \
  X(cuFuncLoad, 12040, 0, 0)                                 \
  X(cuFuncGetParamInfo, 12040, 0, 0)                         \
  X(cuFuncGetAttribute, 2020, 0, 0)                          \
  X(cuFuncSetAttribute, 9000, 0, 0)                          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, 0, 0) \
  X(cuOccupancyMaxActiveClusters, 11070, 0, 0)               \
  X(cuLaunchKernelEx, 11060, 0, 0)                           \
  X(cuStreamBatchMemOp, 11070, 0, 0)                         \
  X(cuGraphAddBatchMemOpNode, 11070, 0, 0)                   \
  X(cuGraphGetNodes, 10000, 0, 0)                            \
  X(cuGraphGetEdges, 12030, 0, 0)                            \
  X(cuGraphNodeGetType, 10000, 0, 0)                         \
  X(cuGraphChildGraphNodeGetGraph, 10000, 0, 0)              \
  X(cuGraphKernelNodeGetParams, 12000, 0, 0)                 \
  X(cuGraphKernelNodeGetAttribute, 11000, 0, 0)              \
  X(cuGraphMemcpyNodeGetParams, 10000, 0, 0)                 \
  X(cuLaunchKernel, 4000, 0, 0)                              \
  X(cuGraphCreate, 10000, 0, 0)                              \
  X(cuGraphDestroy, 10000, 0, GIVES_BACK)                    \
  X(cuGraphAddKernelNode, 12000, 0, 0)                       \
  X(cuGraphAddMemcpyNode, 10000, 0, 0)                       \
  X(cuGraphAddEmptyNode, 10000, 0, 0)                        \
  X(cuGraphAddEventRecordNode, 11010, 0, 0)                  \
  X(cuGraphAddEventWaitNode, 11010, 0, 0)                    \
  X(cuGraphAddNode, 12030, 0, 0)                             \
  X(cuGraphConditionalHandleCreate, 12030, 0, 0)             \
  X(cuGraphAddChildGraphNode, 10000, 0, 0)                   \
  X(cuGraphKernelNodeSetAttribute, 11000, 0, 0)              \
  X(cuGraphAddDependencies, 12030, 0, 0)                     \
  X(cuGraphInstantiateWithFlags, 11040, 0, 0)                \
  X(cuGraphExecDestroy, 10000, 0, GIVES_BACK)                \
  X(cuGraphLaunch, 10000, 0, 0)                              \
  X(cuGraphExecKernelNodeSetParams, 12000, 0, 0)             \
  X(cuGraphExecMemcpyNodeSetParams, 10020, 0, 0)             \
  X(cuGraphExecChildGraphNodeSetParams, 11010, 0, 0)

#endif
