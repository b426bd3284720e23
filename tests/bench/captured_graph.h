/* CUDA Graphs that are captured from a stream. In each function, `issue` puts the work on that stream. */
#ifndef BENCH_CAPTURED_GRAPH_H
#define BENCH_CAPTURED_GRAPH_H

#include "platform.h"

using owned_cuda_graph = std::shared_ptr<CUgraph_st>;
using owned_instance = std::shared_ptr<CUgraphExec_st>;

template <class Issue> owned_cuda_graph capture(cudaStream_t stream, Issue issue) {
  cudaGraph_t graph = nullptr;
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  issue();
  CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
  owned_cuda_graph owned(graph, cudaGraphDestroy);
  CHECK_CUDA(cudaGetLastError());
  return owned;
}

/* Returns a graph of one while node, whose body runs at least once. `issue` gets the handle of its condition. */
template <class Issue> owned_cuda_graph capture_while(cudaStream_t stream, Issue issue) {
  cudaGraph_t graph = nullptr;
  CHECK_CUDA(cudaGraphCreate(&graph, 0));
  owned_cuda_graph owned(graph, cudaGraphDestroy);
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  CHECK_CUDA(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
  CHECK_CUDA(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
  CHECK_CUDA(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif
  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CHECK_CUDA(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeThreadLocal));
  issue(loop.conditional.handle);
  CHECK_CUDA(cudaStreamEndCapture(stream, &body));
  CHECK_CUDA(cudaGetLastError());
  return owned;
}

/* The instance keeps its graph. */
inline owned_instance instantiate(const owned_cuda_graph &graph) {
  cudaGraphExec_t instance = nullptr;
  CHECK_CUDA(cudaGraphInstantiate(&instance, graph.get(), 0));
  return {instance, [graph](cudaGraphExec_t ended) { cudaGraphExecDestroy(ended); }};
}

inline void launch_and_wait(const owned_instance &instance, cudaStream_t stream) {
  CHECK_CUDA(cudaGraphLaunch(instance.get(), stream));
  CHECK_CUDA(cudaStreamSynchronize(stream));
}

#endif
