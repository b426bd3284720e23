/* A CUDA Graph that is built by hand. Its first run instantiates it. */
#ifndef BENCH_CUDA_GRAPH_H
#define BENCH_CUDA_GRAPH_H

#include "platform.h"

class cuda_graph {
public:
  using node_list = std::span<const cudaGraphNode_t>;

  cuda_graph() {
    cudaGraph_t made = nullptr;
    CHECK_CUDA(cudaGraphCreate(&made, 0));
    graph.reset(made, cudaGraphDestroy);
  }

  cudaGraphNode_t add_kernel(const cudaKernelNodeParams &launch, node_list after) {
    cudaGraphNode_t node = nullptr;
    CHECK_CUDA(cudaGraphAddKernelNode(&node, graph.get(), after.data(), after.size(), &launch));
    return node;
  }

  /* Adds a launch of one thread, for a kernel with one parameter. */
  template <class T> cudaGraphNode_t add_task(void (*kernel)(T), T argument, node_list after) {
    void *arguments[] = {&argument};
    return add_kernel({reinterpret_cast<void *>(kernel), dim3(1), dim3(1), 0, arguments}, after);
  }

  cudaGraphNode_t add_host(cudaHostNodeParams call, node_list after) {
    cudaGraphNode_t node = nullptr;
    CHECK_CUDA(cudaGraphAddHostNode(&node, graph.get(), after.data(), after.size(), &call));
    return node;
  }

  /* Changes a kernel node for the runs that follow. */
  void patch_kernel(cudaGraphNode_t node, const cudaKernelNodeParams &launch) {
    CHECK_CUDA(cudaGraphExecKernelNodeSetParams(instance(), node, &launch));
  }

  void run(const owned_stream &stream) {
    CHECK_CUDA(cudaGraphLaunch(instance(), stream.get()));
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  }

private:
  std::shared_ptr<CUgraph_st> graph;
  std::shared_ptr<CUgraphExec_st> executable;

  cudaGraphExec_t instance() {
    if (!executable) {
      cudaGraphExec_t made = nullptr;
      CHECK_CUDA(cudaGraphInstantiate(&made, graph.get(), 0));
      executable.reset(made, cudaGraphExecDestroy);
    }
    return executable.get();
  }
};

#endif
