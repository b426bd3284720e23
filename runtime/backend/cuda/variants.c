/* Learns from a kernel's PTX what the kernel does, and has the driver compile its variants. */
#include "backend/cuda/kernels.h"

#include <stdlib.h>

/* Finding code ----------------------------------------------------------------------------------------------------- */

/* The fatbins of the program, or of one of its libraries. */
typedef struct code_object {
  ptx_code_t *code;
  struct code_object *next;
} code_object_t;

static void close_object(code_object_t **link) {
  code_object_t *object = *link;
  *link = object->next;
  ptx_close(object->code);
  free(object);
}

static ptx_code_t *find_object(cuda_backend_t *cuda, const void *host_stub) {
  for (code_object_t **link = &cuda->code_objects; *link;) {
    if (ptx_serves((*link)->code, host_stub)) return (*link)->code;
    if (ptx_is_stale((*link)->code)) close_object(link);
    else link = &(*link)->next;
  }
  return NULL;
}

static ptx_code_t *open_image(cuda_scope_t *scope, cuda_library_t *library) {
  if (library->code) return library->code;
  library->code = ptx_open_image(library->image, library->size);
  if (!library->code) {
    cuda_out_of_memory(scope);
    return NULL;
  }
  library->next_open = scope->cuda->open_images;
  scope->cuda->open_images = library;
  return library->code;
}

/* Needs `code_lock`. Returns NULL if the kernel's code is not to be had, or if the scope fails. */
static ptx_code_t *open_code(cuda_scope_t *scope, cuda_kernel_t *kernel) {
  cuda_backend_t *cuda = scope->cuda;
  if (kernel->library) return open_image(scope, kernel->library);
  ptx_code_t *known = kernel->host_stub ? find_object(cuda, kernel->host_stub) : NULL;
  if (known || !kernel->host_stub) return known;

  code_object_t *object = cuda_calloc(scope, 1, sizeof *object);
  if (!object) return NULL;
  *object = (code_object_t){ptx_open_object(kernel->host_stub), cuda->code_objects};
  cuda->code_objects = object;
  if (object->code && ptx_serves(object->code, kernel->host_stub)) return object->code;
  if (!object->code) cuda_out_of_memory(scope);
  close_object(&cuda->code_objects);
  return NULL;
}

static ptx_query_t query_for(cuda_scope_t *scope, const cuda_kernel_t *kernel, int device) {
  ptx_query_t query = {"", kernel->functions[device].virtual_arch, scope->cuda->devices[device].arch};
  (void)CUDA(scope, cuFuncGetName, &query.name, kernel->functions[device].variants[VARIANT_PLAIN]);
  return query;
}

void cuda_trim_code(backend_t *base) {
  cuda_backend_t *cuda = cuda_of(base);
  mutex_lock(&cuda->code_lock);
  for (const code_object_t *object = cuda->code_objects; object; object = object->next) ptx_trim(object->code);
  for (; cuda->open_images; cuda->open_images = cuda->open_images->next_open) {
    ptx_close(cuda->open_images->code);
    cuda->open_images->code = NULL;
  }
  mutex_unlock(&cuda->code_lock);
}

void cuda_close_code(cuda_backend_t *cuda) {
  cuda_trim_code(&cuda->base);
  while (cuda->code_objects) close_object(&cuda->code_objects);
}

/* Analysis --------------------------------------------------------------------------------------------------------- */

static decline_t decline_of(ptx_verdict_t verdict) {
  decline_t decline = {0};
  if (verdict.reason == PTX_ACCEPTED) return decline;
  decline.why = ptx_explain(verdict.reason)->why;
  decline.cure = ptx_explain(verdict.reason)->cure;
  (void)snprintf(decline.detail, sizeof decline.detail, "%s", verdict.detail);
  return decline;
}

/* A macro-defined kernel waits before its body. Its header can only say that no parameter is `__restrict__`, whereas
 * its PTX shows every load that could move above the wait. Any other kernel's own wait does not count, since it may
 * come after a load, as in CUB's merge sort. */
static bool waits_by_itself(const cuda_backend_t *cuda, const cuda_kernel_t *kernel, bool header_allows_early_start) {
  FOR_DEVICES (device, cuda_devices_with_code(cuda, kernel))
    if (!kernel->functions[device].batched || kernel->functions[device].virtual_arch < FIRST_ARCH_TO_WAIT) return false;
  if (!kernel->code.has_ptx) return header_allows_early_start;
  return kernel->code.waits && !kernel->code.has_noncoherent_loads;
}

void cuda_analyze_kernel(cuda_scope_t *scope, cuda_kernel_t *kernel, bool header_allows_early_start) {
  cuda_backend_t *cuda = scope->cuda;
  ptx_facts_t *code = &kernel->code;
  kernel_facts_t *facts = &kernel->facts;
  code->early.reason = code->indirect.reason = PTX_NOT_FOUND;
  ptx_query_t query = query_for(scope, kernel, scope->device);
  mutex_lock(&cuda->code_lock);
  ptx_code_t *source = scope->result ? NULL : open_code(scope, kernel);
  if (source && ptx_analyze(source, &query, code)) cuda_out_of_memory(scope);
  mutex_unlock(&cuda->code_lock);

  kernel->outlives_plans |= source != NULL;
  if (code->uses_variable == PTX_YES || code->variable[0]) facts->variable = code->variable;
  facts->uses_heap = code->uses_heap;
  facts->synchronizes_grid = code->syncs_grid == PTX_YES;
  if (facts->synchronizes_grid) facts->max_batched_threads = 0;
  facts->waits = waits_by_itself(cuda, kernel, header_allows_early_start);
  kernel->variants.declined[VARIANT_EARLY] = decline_of(code->early);
  kernel->variants.declined[VARIANT_INDIRECT] = decline_of(code->indirect);
  kernel->variants.record_size = code->record_size;
  kernel->variants.record_alignment = code->record_alignment;
  if (code->record_alignment > REPLAY_TABLE_ALIGNMENT)
    kernel->variants.declined[VARIANT_INDIRECT] = decline_of((ptx_verdict_t){PTX_TOO_LARGE});
}

void cuda_describe_variants(backend_t *base, const kernel_facts_t *facts, variant_facts_t *variants) {
  const cuda_kernel_t *kernel = facts->loaded;
  mutex_lock(&cuda_of(base)->compiling);
  *variants = kernel->variants;
  mutex_unlock(&cuda_of(base)->compiling);
}

/* Compiling -------------------------------------------------------------------------------------------------------- */

static bool allows_fewer_threads(cuda_scope_t *scope, CUfunction variant, CUfunction plain) {
  return cuda_function_attribute(scope, variant, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) <
         cuda_function_attribute(scope, plain, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
}

/* A variant must take every launch that the plain kernel takes, and must not be slowed by spilled registers. */
static ptx_reason_t compare_with_plain(cuda_scope_t *scope, CUfunction variant, CUfunction plain) {
  if (cuda_function_attribute(scope, variant, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) >
      cuda_function_attribute(scope, plain, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES))
    return PTX_SPILLS;
  return allows_fewer_threads(scope, variant, plain) ? PTX_FEWER_THREADS : PTX_ACCEPTED;
}

static ptx_verdict_t load_variant(cuda_scope_t *scope, const char *text, const char *name, CUfunction *function) {
  ptx_verdict_t verdict = {PTX_ACCEPTED};
  *function = cuda_load_ptx(scope, text, name);
  kedge_error cause;
  if (scope->result != CUDA_ERROR_OUT_OF_MEMORY && cuda_clear_error(scope, &cause)) {
    verdict.reason = PTX_NOT_COMPILED;
    (void)snprintf(verdict.detail, sizeof verdict.detail, "%.95s", cause.message);
  }
  return verdict;
}

/* Devices may differ in their architecture, so each gets its own rewrite. Equal texts are compiled once. */
static ptx_variants_t rewrite_for_device(cuda_scope_t *scope, cuda_kernel_t *kernel, const ptx_request_t *request) {
  cuda_backend_t *cuda = scope->cuda;
  const ptx_verdict_t not_found = {PTX_NOT_FOUND};
  ptx_query_t query = query_for(scope, kernel, scope->device);
  ptx_variants_t rewritten = {.facts = {.early = not_found, .indirect = not_found, .checked = not_found}};
  mutex_lock(&cuda->code_lock);
  ptx_code_t *source = scope->result ? NULL : open_code(scope, kernel);
  if (source && ptx_rewrite(source, &query, request, &rewritten)) cuda_out_of_memory(scope);
  mutex_unlock(&cuda->code_lock);
  return rewritten;
}

static ptx_verdict_t compile_on_device(cuda_scope_t *scope, cuda_kernel_t *kernel, variant_t variant) {
  const ptx_request_t request = {.early = variant == VARIANT_EARLY, .indirect = variant == VARIANT_INDIRECT};
  CUfunction *functions = kernel->functions[scope->device].variants, function = NULL;
  ptx_variants_t rewritten = rewrite_for_device(scope, kernel, &request);
  ptx_verdict_t verdict = request.early ? rewritten.facts.early : rewritten.facts.indirect;
  const char *name = request.early ? rewritten.early_name : rewritten.indirect_name;
  if (!scope->result && verdict.reason == PTX_ACCEPTED) verdict = load_variant(scope, rewritten.text, name, &function);
  if (function) verdict.reason = compare_with_plain(scope, function, functions[VARIANT_PLAIN]);
  if (!scope->result && verdict.reason == PTX_ACCEPTED) functions[variant] = function;
  ptx_variants_clear(&rewritten);
  return verdict;
}

static void change_attribute(cuda_scope_t *scope, CUfunction function, CUfunction_attribute which, int value) {
  if (cuda_function_attribute(scope, function, which) != value)
    (void)CUDA(scope, cuFuncSetAttribute, function, which, value);
}

/* The user, or a later plan, may have changed these on the plain kernel, so each prepare copies them again. Kernels
 * with the same code share a variant, so its limit on shared memory is only ever raised. */
static void copy_attributes(cuda_scope_t *scope, CUfunction to, CUfunction from) {
  /* A variant may keep its record in shared memory, which leaves that much less for the launch to ask for. */
  int room = (int)scope->cuda->base.machine.devices[scope->device].max_shared_bytes -
             cuda_function_attribute(scope, to, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  int wanted = cuda_function_attribute(scope, from, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  int allowed = cuda_function_attribute(scope, to, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  int shared_bytes = MAX(wanted, allowed);
  change_attribute(scope, to, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MIN(shared_bytes, room));
  change_attribute(scope, to, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                   cuda_function_attribute(scope, from, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT));
}

kedge_status cuda_compile_variant(backend_t *base, const kernel_facts_t *facts, variant_t variant,
                                  variant_facts_t *variants, kedge_error *error) {
  cuda_backend_t *cuda = cuda_of(base);
  cuda_kernel_t *kernel = facts->loaded;
  decline_t *decline = &kernel->variants.declined[variant];
  cuda_scope_t scope = cuda_enter(cuda, 0);
  mutex_lock(&cuda->compiling);
  FOR_DEVICES (device, cuda_devices_with_code(cuda, kernel)) {
    if (decline->why || scope.result) break;
    const CUfunction *functions = kernel->functions[device].variants;
    cuda_use(&scope, (int)device);
    ptx_verdict_t verdict = {PTX_ACCEPTED};
    if (!functions[variant]) verdict = compile_on_device(&scope, kernel, variant);
    if (!scope.result) *decline = decline_of(verdict);
    if (functions[variant]) copy_attributes(&scope, functions[variant], functions[VARIANT_PLAIN]);
  }
  *variants = kernel->variants;
  mutex_unlock(&cuda->compiling);
  return cuda_leave(&scope, error);
}

/* The checked variant ---------------------------------------------------------------------------------------------- */

/* Blocks that wait for each other must all be resident, so the variant may not take more registers than the plain
 * kernel is given. It spills instead. */
static uint32_t registers_allowed(cuda_scope_t *scope, CUfunction plain) {
  enum { ALLOCATION_UNIT = 8, ALWAYS_FREE = 32, MOST = 255 };
  size_t used = (size_t)cuda_function_attribute(scope, plain, CU_FUNC_ATTRIBUTE_NUM_REGS);
  return (uint32_t)MIN(MAX(align_up(used, ALLOCATION_UNIT), ALWAYS_FREE), MOST);
}

/* The devices share their facts, so those must suit every device's variant. */
static ptx_verdict_t compile_checked_on_device(cuda_scope_t *scope, cuda_kernel_t *kernel) {
  cuda_functions_t *functions = &kernel->functions[scope->device];
  CUfunction plain = functions->variants[VARIANT_PLAIN];
  checked_facts_t *facts = &kernel->checked;
  const ptx_request_t request = {.checked = true, .max_registers = registers_allowed(scope, plain)};
  ptx_variants_t rewritten = rewrite_for_device(scope, kernel, &request);
  ptx_verdict_t verdict = rewritten.facts.checked;
  if (rewritten.text && !facts->files) {
    facts->granule = rewritten.facts.granule;
    facts->files = rewritten.files;
    rewritten.files = NULL;
  }
  facts->orders_blocks |= rewritten.facts.orders_blocks;
  if (rewritten.text && facts->granule != rewritten.facts.granule) verdict.reason = PTX_AMBIGUOUS;
  if (!scope->result && verdict.reason == PTX_ACCEPTED)
    verdict = load_variant(scope, rewritten.text, rewritten.checked_name, &functions->checked);
  if (functions->checked && allows_fewer_threads(scope, functions->checked, plain)) verdict.reason = PTX_FEWER_THREADS;
  ptx_variants_clear(&rewritten);
  return verdict;
}

void cuda_compile_checked(cuda_scope_t *scope, cuda_kernel_t *kernel) {
  decline_t *decline = &kernel->checked.declined;
  kernel->facts.checked = &kernel->checked;
  if (!kernel->library && !kernel->host_stub) *decline = decline_of((ptx_verdict_t){PTX_NOT_FOUND});
  FOR_DEVICES (device, cuda_devices_with_code(scope->cuda, kernel)) {
    if (decline->why || scope->result) break;
    cuda_use(scope, (int)device);
    *decline = decline_of(compile_checked_on_device(scope, kernel));
  }
}

kedge_status cuda_allow_checked(cuda_backend_t *cuda, const cuda_kernel_t *kernel, int device, kedge_error *error) {
  CUfunction checked = kernel->functions[device].checked, plain = kernel->functions[device].variants[VARIANT_PLAIN];
  cuda_scope_t scope = cuda_enter(cuda, device);
  mutex_lock(&cuda->compiling);
  copy_attributes(&scope, checked, plain);
  if (!cuda->base.machine.devices[device].lacks_clusters)
    change_attribute(&scope, checked, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                     cuda_function_attribute(&scope, plain, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED));
  mutex_unlock(&cuda->compiling);
  return cuda_leave(&scope, error);
}
