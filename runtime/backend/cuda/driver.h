/* The CUDA driver, loaded at run time so that the library starts on any machine. */
#ifndef KEDGE_BACKEND_CUDA_DRIVER_H
#define KEDGE_BACKEND_CUDA_DRIVER_H

#include "base/error.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <uv.h>

enum { OLDEST_DRIVER = 12040 };

/* Each function is listed with the version of its ABI, since a later driver may give the same name another signature.
 */
#define DRIVER_FUNCTIONS(X)                            \
  X(cuInit, 2000)                                      \
  X(cuGetErrorName, 6000)                              \
  X(cuDeviceGetCount, 2000)                            \
  X(cuDeviceGet, 2000)                                 \
  X(cuDeviceGetName, 2000)                             \
  X(cuDeviceGetAttribute, 2000)                        \
  X(cuDeviceCanAccessPeer, 4000)                       \
  X(cuDeviceGetP2PAttribute, 8000)                     \
  X(cuDevicePrimaryCtxGetState, 7000)                  \
  X(cuDevicePrimaryCtxRetain, 7000)                    \
  X(cuDevicePrimaryCtxRelease, 11000)                  \
  X(cuCtxCreate, 3020)                                 \
  X(cuCtxDestroy, 4000)                                \
  X(cuCtxPushCurrent, 4000)                            \
  X(cuCtxPopCurrent, 4000)                             \
  X(cuCtxSetCurrent, 4000)                             \
  X(cuCtxEnablePeerAccess, 4000)                       \
  X(cuCtxGetStreamPriorityRange, 5050)                 \
  X(cuThreadExchangeStreamCaptureMode, 10010)          \
  X(cuMemGetInfo, 3020)                                \
  X(cuMemAlloc, 3020)                                  \
  X(cuMemFree, 3020)                                   \
  X(cuMemHostAlloc, 2020)                              \
  X(cuMemFreeHost, 2000)                               \
  X(cuMemPoolSetAccess, 11020)                         \
  X(cuMemSetAccess, 10020)                             \
  X(cuPointerGetAttributes, 7000)                      \
  X(cuMemsetD8Async, 3020)                             \
  X(cuMemcpyAsync, 4000)                               \
  X(cuMemcpy2DAsync, 3020)                             \
  X(cuMemcpyPeerAsync, 4000)                           \
  X(cuMemcpy3DPeerAsync, 4000)                         \
  X(cuStreamCreateWithPriority, 5050)                  \
  X(cuStreamDestroy, 4000)                             \
  X(cuStreamQuery, 2000)                               \
  X(cuStreamSynchronize, 2000)                         \
  X(cuStreamWaitEvent, 3020)                           \
  X(cuStreamBeginCapture, 10010)                       \
  X(cuStreamEndCapture, 10000)                         \
  X(cuStreamIsCapturing, 10000)                        \
  X(cuEventCreate, 2000)                               \
  X(cuEventDestroy, 4000)                              \
  X(cuEventRecord, 2000)                               \
  X(cuEventQuery, 2000)                                \
  X(cuEventSynchronize, 2000)                          \
  X(cuEventElapsedTime, 2000)                          \
  X(cuLibraryLoadData, 12000)                          \
  X(cuLibraryUnload, 12000)                            \
  X(cuLibraryGetKernel, 12000)                         \
  X(cuKernelGetFunction, 12000)                        \
  X(cuFuncGetName, 12030)                              \
  X(cuGraphUpload, 11010)                              \
  X(cuFuncLoad, 12040)                                 \
  X(cuFuncGetParamInfo, 12040)                         \
  X(cuFuncGetAttribute, 2020)                          \
  X(cuFuncSetAttribute, 9000)                          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(cuOccupancyMaxActiveClusters, 11070)               \
  X(cuLaunchKernel, 4000)                              \
  X(cuLaunchKernelEx, 11060)                           \
  X(cuStreamBatchMemOp, 11070)                         \
  X(cuGraphAddBatchMemOpNode, 11070)                   \
  X(cuGraphGetNodes, 10000)                            \
  X(cuGraphGetEdges, 12030)                            \
  X(cuGraphNodeGetType, 10000)                         \
  X(cuGraphChildGraphNodeGetGraph, 10000)              \
  X(cuGraphKernelNodeGetParams, 12000)                 \
  X(cuGraphKernelNodeGetAttribute, 11000)              \
  X(cuGraphMemcpyNodeGetParams, 10000)                 \
  X(cuGraphCreate, 10000)                              \
  X(cuGraphDestroy, 10000)                             \
  X(cuGraphAddKernelNode, 12000)                       \
  X(cuGraphAddMemcpyNode, 10000)                       \
  X(cuGraphAddEmptyNode, 10000)                        \
  X(cuGraphAddEventRecordNode, 11010)                  \
  X(cuGraphAddEventWaitNode, 11010)                    \
  X(cuGraphAddNode, 12030)                             \
  X(cuGraphConditionalHandleCreate, 12030)             \
  X(cuGraphAddChildGraphNode, 10000)                   \
  X(cuGraphKernelNodeSetAttribute, 11000)              \
  X(cuGraphAddDependencies, 12030)                     \
  X(cuGraphInstantiateWithFlags, 11040)                \
  X(cuGraphExecDestroy, 10000)                         \
  X(cuGraphLaunch, 10000)                              \
  X(cuGraphExecKernelNodeSetParams, 12000)             \
  X(cuGraphExecMemcpyNodeSetParams, 10020)             \
  X(cuGraphExecChildGraphNodeSetParams, 11010)

typedef struct {
  int version;
#define DECLARE(name, abi) PFN_##name##_v##abi name; /* NOLINT(bugprone-macro-parentheses) */
  DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} cuda_driver_t;

/* Loads and initializes the driver, or says why it cannot with KEDGE_ERROR_UNSUPPORTED. The driver is never unloaded,
 * because its threads go on running. */
kedge_status driver_load(cuda_driver_t *, kedge_error *);

/* Whether the result means that CUDA is ruined for the whole process. */
bool driver_is_fatal(CUresult);
/* Describes the failure of a driver function, and returns its status. */
kedge_status driver_error(const cuda_driver_t *, CUresult, const char *function, kedge_error *);

#endif
