/* Runs each case of the corpus on a GPU, with its plain kernels and then with each kind of variant, and compares the
 * outputs. A case is captured as a CUDA Graph, in which each kernel is swapped for its variant. */
#include "kernels/corpus.h"

#include <kedge.h>
extern "C" {
#include "ptx/ptx.h"
}

#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

static void check(int result, const char *call) {
  if (result == 0) return;
  fprintf(stderr, "%s gave %d\n", call, result);
  exit(2);
}

/* The driver is loaded at run time, so that this program can be linked on a machine with none. */
static void *driver_function(const char *name) {
  static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : nullptr;
  check(!function, name);
  return function;
}

#define QUOTE(name) #name
#define CHECK(call) check(call, #call)
#define DRIVER(function, ...) check(((decltype(&function))driver_function(QUOTE(function)))(__VA_ARGS__), #function)

enum variant_kind { PLAIN, EARLY, INDIRECT, INDIRECT_PADDED, KIND_COUNT };
static const char *const KIND_NAMES[KIND_COUNT] = {"plain", "early", "indirect", "indirect in a larger launch"};

struct compiled_variants {
  ptx_variants_t variants;
  CUfunction early, indirect;
};

static std::map<std::string, compiled_variants> kernels;
static std::vector<void *> records;

static int attribute_of(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  DRIVER(cuFuncGetAttribute, &value, which, function);
  return value;
}

static CUfunction entry_of(CUmodule module, const char *name, CUfunction plain) {
  CUfunction function = nullptr;
  if (!name) return nullptr;
  DRIVER(cuModuleGetFunction, &function, module, name);
  DRIVER(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
         attribute_of(plain, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  return function;
}

static const compiled_variants &variants_of(CUfunction plain) {
  static ptx_code_t *code = ptx_open_object((const void *)&corpus_cases);
  const char *name = nullptr;
  DRIVER(cuFuncGetName, &name, plain);
  if (kernels.count(name)) return kernels[name];

  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  ptx_query_t query = {name, (unsigned)attribute_of(plain, CU_FUNC_ATTRIBUTE_PTX_VERSION),
                       (unsigned)(device.major * 10 + device.minor)};
  ptx_request_t request = {true, true, false};
  compiled_variants &compiled = kernels[name];
  CHECK(ptx_rewrite(code, &query, &request, &compiled.variants));
  const ptx_verdict_t &verdict = compiled.variants.facts.indirect;
  if (verdict.reason) printf("declined, %s (%s): %s\n", ptx_explain(verdict.reason)->name, verdict.detail, name);
  if (!compiled.variants.text) return compiled;

  CUmodule module = nullptr;
  DRIVER(cuModuleLoadData, &module, compiled.variants.text);
  compiled.early = entry_of(module, compiled.variants.early_name, plain);
  compiled.indirect = entry_of(module, compiled.variants.indirect_name, plain);
  return compiled;
}

/* Uploads records, of which only the last has any blocks. */
static void *upload_records(const CUDA_KERNEL_NODE_PARAMS &launch, const ptx_facts_t &facts, unsigned count) {
  std::vector<char> bytes(count * facts.record_size);
  char *record = &bytes[(count - 1) * facts.record_size];
  ptx_record_head_t head = {{launch.gridDimX, launch.gridDimY, launch.gridDimZ}, 0};
  memcpy(record, &head, sizeof head);
  for (uint32_t i = 0; i < facts.parameter_count; i++)
    memcpy(record + facts.parameters[i].record_offset, launch.kernelParams[i], facts.parameters[i].size);
  void *table = nullptr;
  CHECK(cudaMalloc(&table, bytes.size()));
  CHECK(cudaMemcpy(table, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  records.push_back(table);
  return table;
}

/* Returns whether the node is a kernel that has the variant. */
static bool swap_kernel(CUgraphNode node, variant_kind kind) {
  CUgraphNodeType type;
  CUDA_KERNEL_NODE_PARAMS launch = {};
  DRIVER(cuGraphNodeGetType, node, &type);
  if (type != CU_GRAPH_NODE_TYPE_KERNEL) return false;
  DRIVER(cuGraphKernelNodeGetParams, node, &launch);
  if (!launch.func) DRIVER(cuKernelGetFunction, &launch.func, launch.kern);
  const compiled_variants &compiled = variants_of(launch.func);
  const ptx_facts_t &facts = compiled.variants.facts;
  launch.func = kind == EARLY ? compiled.early : compiled.indirect;
  launch.kern = nullptr;
  if (!launch.func) return false;

  unsigned padding = kind == INDIRECT_PADDED, count = 1 + padding;
  unsigned stride = facts.record_size, depth = launch.gridDimZ + padding, release = 1;
  void *table = kind == EARLY ? nullptr : upload_records(launch, facts, count);
  std::vector<void *> arguments = {&table, &stride, &depth};
  if (kind == EARLY) {
    arguments.assign(launch.kernelParams, launch.kernelParams + facts.parameter_count);
  } else {
    launch.gridDimX += padding;
    launch.gridDimY += padding;
    launch.gridDimZ = count * depth;
  }
  arguments.push_back(&release);

  /* The node owns the old arguments, and may free them before it has read the new ones. */
  std::vector<std::vector<char>> copies;
  copies.reserve(facts.parameter_count);
  for (uint32_t i = 0; kind == EARLY && i < facts.parameter_count; i++) {
    copies.emplace_back((char *)arguments[i], (char *)arguments[i] + facts.parameters[i].size);
    arguments[i] = copies.back().data();
  }
  launch.kernelParams = arguments.data();
  DRIVER(cuGraphKernelNodeSetParams, node, &launch);
  return true;
}

/* Swaps the kernels, and makes each edge between two early variants or two indirect ones programmatic. */
static void use_variants(CUgraph graph, variant_kind kind) {
  size_t count = 0;
  DRIVER(cuGraphGetNodes, graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  DRIVER(cuGraphGetNodes, graph, nodes.data(), &count);
  std::set<CUgraphNode> swapped;
  for (CUgraphNode node : nodes)
    if (swap_kernel(node, kind)) swapped.insert(node);

  int major = 0;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 9) return;
  DRIVER(cuGraphGetEdges_v2, graph, nullptr, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count), to(count);
  std::vector<CUgraphEdgeData> data(count);
  DRIVER(cuGraphGetEdges_v2, graph, from.data(), to.data(), data.data(), &count);
  CUgraphEdgeData programmatic = {};
  programmatic.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
  programmatic.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  for (size_t i = 0; i < count; i++) {
    if (!swapped.count(from[i]) || !swapped.count(to[i])) continue;
    DRIVER(cuGraphRemoveDependencies_v2, graph, &from[i], &to[i], &data[i], 1);
    DRIVER(cuGraphAddDependencies_v2, graph, &from[i], &to[i], &programmatic, 1);
  }
}

static std::vector<char> output_of(const corpus_case &test, const workspace &space, variant_kind kind) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(space.stream, cudaStreamCaptureModeRelaxed));
  test.issue(space);
  CHECK(cudaStreamEndCapture(space.stream, &graph));
  if (kind != PLAIN) use_variants(graph, kind);
  CHECK(cudaGraphInstantiate(&executable, graph, 0));

  /* A kernel that did not wait would read these zeros instead of its input. */
  CHECK(cudaMemset(space.input, 0, BUFFER_BYTES));
  CHECK(cudaMemset(space.output, 0, BUFFER_BYTES));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaGraphLaunch(executable, space.stream));
  CHECK(cudaStreamSynchronize(space.stream));
  std::vector<char> output(BUFFER_BYTES);
  CHECK(cudaMemcpy(output.data(), space.output, BUFFER_BYTES, cudaMemcpyDeviceToHost));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
  for (void *table : records) CHECK(cudaFree(table));
  records.clear();
  return output;
}

int main() {
  workspace space = {};
  CHECK(cudaStreamCreate(&space.stream));
  CHECK(cudaMalloc(&space.input, BUFFER_BYTES));
  CHECK(cudaMalloc(&space.output, BUFFER_BYTES));
  CHECK(cudaMalloc(&space.scratch, SCRATCH_BYTES));
  int failures = 0, rewritten = 0;
  for (const corpus_case &test : corpus_cases()) {
    std::vector<char> expected = output_of(test, space, PLAIN);
    for (variant_kind kind : {PLAIN, EARLY, INDIRECT, INDIRECT_PADDED}) {
      bool wrote_nothing = kind == PLAIN && expected == std::vector<char>(BUFFER_BYTES);
      if (!wrote_nothing && output_of(test, space, kind) == expected) continue;
      printf("%s: %s, %s\n", wrote_nothing ? "EMPTY" : "DIFFERENT", test.name.c_str(), KIND_NAMES[kind]);
      failures++;
    }
  }
  for (const auto &kernel : kernels) rewritten += kernel.second.indirect != nullptr;
  printf("%d of the %zu kernels that ran were rewritten; %d failures\n", rewritten, kernels.size(), failures);
  return failures || !rewritten;
}
