#include "swap.h"

#include <kedge.h>
extern "C" {
#include "ptx/ledger.h"
#include "ptx/ptx.h"
}

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

static void check(int result, const char *call) {
  if (result == 0) return;
  fprintf(stderr, "%s gave %d\n", call, result);
  exit(2);
}

/* The driver is loaded at run time, so that this file can be linked on a machine with none. */
static void *driver_function(const char *name) {
  static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : nullptr;
  check(!function, name);
  return function;
}

#define QUOTE(name) #name
#define DRIVER(function, ...) check(((decltype(&function))driver_function(QUOTE(function)))(__VA_ARGS__), #function)

struct compiled_variants {
  ptx_variants_t variants;
  CUfunction early, indirect, checked;
};

static std::map<CUmodule, std::string> module_texts;
static std::map<CUfunction, compiled_variants> kernels;
static std::vector<CUdeviceptr> tables, ledgers;
static std::vector<ledger_view_t> views;

void swap_add_module(CUmodule module, const char *ptx) { module_texts[module] = ptx; }

void swap_add_view(void *memory, size_t bytes) {
  const uint32_t flags = VIEW_READABLE | VIEW_WRITABLE | VIEW_HAS_FOOTPRINTS | VIEW_FORBIDS_RACES;
  views.push_back({(uintptr_t)memory, bytes, bytes, bytes, 0, 0, flags, {}});
}

static unsigned device_arch() {
  CUdevice device = 0;
  int major = 0, minor = 0;
  DRIVER(cuCtxGetDevice, &device);
  DRIVER(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  DRIVER(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return (unsigned)(major * 10 + minor);
}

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

/* The text is empty for a kernel of the program itself. */
static void rewrite(CUfunction plain, const char *name, const std::string &text, const ptx_request_t &request,
                    ptx_variants_t *variants) {
  static ptx_code_t *program = ptx_open_object((const void *)&swap_and_run);
  ptx_code_t *image = text.empty() ? nullptr : ptx_open_image(text.c_str(), text.size() + 1);
  const ptx_query_t query = {name, (unsigned)attribute_of(plain, CU_FUNC_ATTRIBUTE_PTX_VERSION), device_arch()};
  check(ptx_rewrite(image ? image : program, &query, &request, variants), "ptx_rewrite");
  ptx_close(image);
}

/* A prepared plan would not use a variant that compiled worse than the plain kernel. It is compared all the same. */
static std::string verdict_on(CUfunction variant, CUfunction plain, const ptx_verdict_t &verdict) {
  const auto gain = [&](CUfunction_attribute which) {
    return attribute_of(variant, which) - attribute_of(plain, which);
  };
  ptx_reason_t reason = verdict.reason;
  if (variant && gain(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) < 0) reason = PTX_FEWER_THREADS;
  if (variant && gain(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) > 0) reason = PTX_SPILLS;
  return ptx_explain(reason)->name + (verdict.detail[0] ? " (" + std::string(verdict.detail) + ")" : "");
}

static const compiled_variants &variants_of(CUfunction plain) {
  if (kernels.count(plain)) return kernels[plain];
  compiled_variants &compiled = kernels[plain];
  const char *name = nullptr;
  CUmodule plain_module = nullptr, module = nullptr;
  DRIVER(cuFuncGetName, &name, plain);
  DRIVER(cuFuncGetModule, &plain_module, plain);
  const std::string &text = module_texts[plain_module];
  rewrite(plain, name, text, {true, true, false, false, 0}, &compiled.variants);
  if (compiled.variants.text) DRIVER(cuModuleLoadData, &module, compiled.variants.text);
  compiled.early = entry_of(module, compiled.variants.early_name, plain);
  compiled.indirect = entry_of(module, compiled.variants.indirect_name, plain);

  ptx_variants_t checked;
  const uint32_t registers = std::max(attribute_of(plain, CU_FUNC_ATTRIBUTE_NUM_REGS), 32);
  rewrite(plain, name, text, {false, false, false, true, registers}, &checked);
  if (checked.text) DRIVER(cuModuleLoadData, &module, checked.text);
  compiled.checked = entry_of(module, checked.checked_name, plain);
  ptx_variants_clear(&checked);

  /* CuPy and Triton give one name to different kernels, so a hash of the module's PTX goes with it. */
  printf("kernel %s/%zx: early %s, indirect %s, checked %s\n", name, std::hash<std::string>()(text),
         verdict_on(compiled.early, plain, compiled.variants.facts.early).c_str(),
         verdict_on(compiled.indirect, plain, compiled.variants.facts.indirect).c_str(),
         verdict_on(nullptr, plain, compiled.variants.facts.checked).c_str());
  return compiled;
}

/* Uploads records, of which only the last has any blocks. */
static CUdeviceptr upload_records(const CUDA_KERNEL_NODE_PARAMS &launch, const ptx_facts_t &facts, unsigned count) {
  std::vector<char> bytes(count * facts.record_size);
  char *record = &bytes[(count - 1) * facts.record_size];
  ptx_record_head_t head = {{launch.gridDimX, launch.gridDimY, launch.gridDimZ}, 0};
  memcpy(record, &head, sizeof head);
  for (uint32_t i = 0; i < facts.parameter_count; i++)
    memcpy(record + facts.parameters[i].record_offset, launch.kernelParams[i], facts.parameters[i].size);
  CUdeviceptr table = 0;
  DRIVER(cuMemAlloc_v2, &table, bytes.size());
  DRIVER(cuMemcpyHtoD_v2, table, bytes.data(), bytes.size());
  tables.push_back(table);
  return table;
}

static CUdeviceptr upload_ledger(const CUDA_KERNEL_NODE_PARAMS &launch, const ptx_facts_t &facts) {
  std::vector<ledger_view_t> listed = views;
  listed.push_back({});
  const size_t states = sizeof(ledger_t) + listed.size() * sizeof(ledger_view_t);
  size_t bytes = states + (size_t)launch.gridDimX * launch.gridDimY * launch.gridDimZ * FOOTPRINT_BYTES;
  for (size_t i = 0; i < views.size(); i++) {
    listed[i].footprints = bytes - views[i].begin / facts.granule * FOOTPRINT_BYTES;
    bytes += views[i].extent / facts.granule * FOOTPRINT_BYTES;
  }
  CUdeviceptr ledger = 0;
  DRIVER(cuMemAlloc_v2, &ledger, bytes);
  for (ledger_view_t &view : listed) view.footprints += ledger;
  ledger_t head = {};
  head.block_states = ledger + states;
  DRIVER(cuMemsetD8_v2, ledger, 0, bytes);
  DRIVER(cuMemcpyHtoD_v2, ledger, &head, sizeof head);
  DRIVER(cuMemcpyHtoD_v2, ledger + sizeof head, listed.data(), listed.size() * sizeof(ledger_view_t));
  ledgers.push_back(ledger);
  return ledger;
}

static void close_ledgers() {
  for (size_t i = 0; i < ledgers.size(); i++) {
    ledger_t head;
    DRIVER(cuMemcpyDtoH_v2, &head, ledgers[i], sizeof head);
    DRIVER(cuMemFree_v2, ledgers[i]);
    const ledger_finding_t &found = head.finding;
    if (found.fault)
      printf("failed: kernel %zu has fault %u in an access of kind %#x, at %#llx from the first view\n", i, found.fault,
             found.how, (unsigned long long)(found.address - views[0].begin));
  }
  ledgers.clear();
}

static bool is_kernel(CUgraphNode node) {
  CUgraphNodeType type;
  DRIVER(cuGraphNodeGetType, node, &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

/* Returns whether the kernel has the variant. */
static bool swap_kernel(CUgraphNode node, variant_kind kind) {
  CUDA_KERNEL_NODE_PARAMS launch = {};
  DRIVER(cuGraphKernelNodeGetParams, node, &launch);
  if (!launch.func) DRIVER(cuKernelGetFunction, &launch.func, launch.kern);
  const compiled_variants &compiled = variants_of(launch.func);
  const ptx_facts_t &facts = compiled.variants.facts;
  const bool keeps_parameters = kind == EARLY || kind == CHECKED;
  launch.func = kind == EARLY ? compiled.early : kind == CHECKED ? compiled.checked : compiled.indirect;
  launch.kern = nullptr;
  if (!launch.func) return false;

  unsigned padding = kind == INDIRECT_PADDED, count = 1 + padding;
  unsigned stride = facts.record_size, depth = launch.gridDimZ + padding, release = 1;
  CUdeviceptr table = keeps_parameters ? 0 : upload_records(launch, facts, count);
  std::vector<void *> arguments = {&table, &stride, &depth};
  if (keeps_parameters) {
    arguments.assign(launch.kernelParams, launch.kernelParams + facts.parameter_count);
  } else {
    launch.gridDimX += 130 * padding; /* Blocks that far out return before they wait. */
    launch.gridDimY += padding;
    launch.gridDimZ = count * depth;
  }
  CUdeviceptr ledger = kind == CHECKED ? upload_ledger(launch, facts) : 0;
  arguments.push_back(ledger ? (void *)&ledger : &release);

  /* The node owns the old arguments, and may free them before it has read the new ones. */
  std::vector<std::vector<char>> copies;
  copies.reserve(facts.parameter_count);
  for (uint32_t i = 0; keeps_parameters && i < facts.parameter_count; i++) {
    copies.emplace_back((char *)arguments[i], (char *)arguments[i] + facts.parameters[i].size);
    arguments[i] = copies.back().data();
  }
  launch.kernelParams = arguments.data();
  DRIVER(cuGraphKernelNodeSetParams, node, &launch);
  return true;
}

/* As in a prepared plan, an edge is programmatic if it leads from a kernel to a variant that waits, and is otherwise
 * full. A library's own programmatic edges must go: CUB's merge kernel reads its partitions before it waits, and so
 * relies on the kernel before it not to release, which a variant does. */
static void choose_edges(CUgraph graph, const std::set<CUgraphNode> &swapped) {
  size_t count = 0;
  DRIVER(cuGraphGetEdges_v2, graph, nullptr, nullptr, nullptr, &count);
  if (count == 0) return;
  std::vector<CUgraphNode> from(count), to(count);
  std::vector<CUgraphEdgeData> captured(count);
  DRIVER(cuGraphGetEdges_v2, graph, from.data(), to.data(), captured.data(), &count);
  for (size_t i = 0; i < count; i++) {
    CUgraphEdgeData edge = {};
    if (is_kernel(from[i]) && swapped.count(to[i])) {
      edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    DRIVER(cuGraphRemoveDependencies_v2, graph, &from[i], &to[i], &captured[i], 1);
    DRIVER(cuGraphAddDependencies_v2, graph, &from[i], &to[i], &edge, 1);
  }
}

static void use_variants(CUgraph graph, variant_kind kind) {
  size_t count = 0;
  DRIVER(cuGraphGetNodes, graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  DRIVER(cuGraphGetNodes, graph, nodes.data(), &count);
  std::set<CUgraphNode> swapped;
  for (CUgraphNode node : nodes)
    if (is_kernel(node) && swap_kernel(node, kind) && kind != CHECKED) swapped.insert(node);
  if (device_arch() >= 90) choose_edges(graph, swapped);
}

void swap_announce(int case_number, const char *case_name, variant_kind kind) {
  static const char *const NAMES[KIND_COUNT] = {"plain", "early", "indirect", "indirect in a larger launch", "checked"};
  printf("case %d: %s, %s\n", case_number, case_name, NAMES[kind]);
  fflush(stdout);
}

void swap_and_run(CUgraph graph, variant_kind kind) {
  CUgraph copy = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER(cuGraphClone, &copy, graph);
  if (kind != PLAIN) use_variants(copy, kind);
  fflush(stdout);
  DRIVER(cuGraphInstantiateWithFlags, &executable, copy, 0);
  DRIVER(cuStreamSynchronize, nullptr);
  DRIVER(cuGraphLaunch, executable, nullptr);
  DRIVER(cuStreamSynchronize, nullptr);
  fflush(stdout);
  DRIVER(cuGraphExecDestroy, executable);
  DRIVER(cuGraphDestroy, copy);
  for (CUdeviceptr table : tables) DRIVER(cuMemFree_v2, table);
  tables.clear();
  close_ledgers();
  fflush(stdout);
}
