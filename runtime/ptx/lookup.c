/* Answers ptx_analyze and ptx_rewrite.
 *
 * A host stub does not tell which source file it came from, and several files may have a kernel of one name: copies of
 * a template, or static kernels that differ. So each fatbin with the name is a *candidate*. All are analysed, and a
 * kernel is accepted only if they all are, and all are the same. */
#include "ptx/checked.h"
#include "ptx/code.h"
#include "ptx/rewrite.h"
#include "ptx/verdict.h"
#include "ptx/writer.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
  ptx_code_t *code;
  const ptx_query_t *query;
  span_t name;
  ptx_request_t request;
  ptx_variants_t *result; /* whose memory is from malloc, so that it outlives the handle */

  ptx_verdict_t verdict; /* against all variants */
  bool has_candidate;
  bool has_fingerprint;
  uint64_t fingerprint;

  /* The entry that is being analysed. */
  uint32_t entry;
  parsed_kernel_t kernel;
} lookup_t;

/* Joins two spans, with a NUL after them. */
static void *keep(lookup_t *lookup, span_t start, span_t end) {
  char *copy = malloc(start.size + end.size + 1);
  if (!copy) {
    error_no_memory(&lookup->code->trap.error);
    trap_spring(&lookup->code->trap);
  }
  memcpy(copy, start.at, start.size);
  memcpy(copy + start.size, end.at, end.size);
  copy[start.size + end.size] = 0;
  return copy;
}

static void merge_variable(ptx_facts_t *facts, ptx_answer_t answer, const char *name) {
  if (answer <= facts->uses_variable) return;
  facts->uses_variable = answer;
  copy_printable(facts->variable, sizeof facts->variable, span_of(name));
}

static void parse_entry(void *context) {
  lookup_t *lookup = context;
  ptx_code_t *code = lookup->code;
  arena_clear(&code->scratch);
  const module_t *module = code_module(code, lookup->entry);
  uint32_t item = module_find_kernel(module, lookup->name);
  if (item == NONE) give_up(&code->trap, PTX_NO_PTX, "the PTX for sm_%u lacks it", module->arch);
  kernel_analyze(&lookup->kernel, module, item, code->entries.items[lookup->entry].options, lookup->query->device_arch,
                 &code->scratch);
}

static bool try_entry(lookup_t *lookup, uint32_t entry, ptx_verdict_t *verdict) {
  lookup->entry = entry;
  return verdict_try(&lookup->code->trap, parse_entry, lookup, verdict);
}

static void merge_kernel(lookup_t *lookup) {
  const parsed_kernel_t *kernel = &lookup->kernel;
  ptx_facts_t *facts = &lookup->result->facts;
  if (lookup->code->entries.items[lookup->entry].is_debug) verdict_note(&lookup->verdict, PTX_DEBUG, span_of(""));
  verdict_merge(&facts->early, &kernel->facts.early);
  verdict_merge(&facts->indirect, &kernel->facts.indirect);
  verdict_merge(&facts->checked, &kernel->facts.checked);
  merge_variable(facts, kernel->facts.uses_variable, kernel->facts.variable);
  facts->syncs_grid = MAX(facts->syncs_grid, kernel->facts.syncs_grid);
  facts->calls_system |= kernel->facts.calls_system;
  facts->uses_heap |= kernel->facts.uses_heap;
  facts->has_noncoherent_loads |= kernel->facts.has_noncoherent_loads;
  facts->releases |= kernel->facts.releases;
  if (lookup->has_fingerprint) {
    if (kernel->fingerprint == lookup->fingerprint) return;
    verdict_note(&lookup->verdict, PTX_AMBIGUOUS, span_of(""));
    facts->has_ptx = false;
    return;
  }
  lookup->has_fingerprint = true;
  lookup->fingerprint = kernel->fingerprint;
  facts->has_ptx = true;
  facts->waits = kernel->facts.waits;
  facts->orders_blocks = kernel->facts.orders_blocks;
  facts->granule = kernel->facts.granule;
  facts->record_size = kernel->facts.record_size;
  facts->record_alignment = kernel->facts.record_alignment;
  span_t parameters = {(const char *)kernel->facts.parameters, kernel->facts.parameter_count * sizeof(ptx_parameter_t)};
  facts->parameters = keep(lookup, parameters, span_of(""));
  facts->parameter_count = kernel->facts.parameter_count;
}

/* Whether an entry is the PTX that `loaded` was compiled from. A cubin for sm_90a comes from the PTX for compute_90a,
 * and the PTX for compute_90 beside it may be different code. */
static bool is_source_of(const fatbin_entry_t *entry, const fatbin_entry_t *loaded, unsigned virtual_arch) {
  if (!entry->is_ptx || entry->suffix != loaded->suffix) return false;
  return virtual_arch ? entry->arch == virtual_arch : entry->arch <= loaded->arch;
}

static uint32_t find_source(const lookup_t *lookup, const fatbin_t *fatbin, uint32_t loaded) {
  const fatbin_entry_t *entries = lookup->code->entries.items;
  if (fatbin->is_bare) return entries[loaded].is_ptx ? loaded : NONE;
  uint32_t source = NONE;
  FOR_RANGE (index, fatbin->entries) {
    if (!is_source_of(&entries[index], &entries[loaded], lookup->query->virtual_arch)) continue;
    if (source == NONE || entries[index].arch > entries[source].arch) source = index;
  }
  return source;
}

/* Learns what it can of a candidate whose own PTX is missing or unreadable. PTX for another architecture may differ
 * from the code that runs, so it is believed only when it says yes. */
static void guess_facts(lookup_t *lookup, const fatbin_t *fatbin, uint32_t loaded) {
  const ptx_code_t *code = lookup->code;
  ptx_facts_t *facts = &lookup->result->facts;
  const char *variable = code->states[loaded].variable;
  if (variable || code->entries.items[loaded].is_ptx) merge_variable(facts, PTX_MAYBE, variable ? variable : "");
  facts->syncs_grid = MAX(facts->syncs_grid, PTX_MAYBE);
  FOR_RANGE (index, fatbin->entries) {
    ptx_verdict_t ignored = {0};
    if (!code->entries.items[index].is_ptx) continue;
    if (!try_entry(lookup, index, &ignored)) return;
    const ptx_facts_t *other = &lookup->kernel.facts;
    if (other->uses_variable == PTX_YES) merge_variable(facts, PTX_YES, other->variable);
    facts->syncs_grid = MAX(facts->syncs_grid, other->syncs_grid);
    return;
  }
}

static void note_missing_ptx(lookup_t *lookup, const fatbin_entry_t *loaded) {
  char detail[32] = "";
  if (lookup->query->virtual_arch)
    (void)snprintf(detail, sizeof detail, "compute_%u%.1s", lookup->query->virtual_arch, &loaded->suffix);
  verdict_note(&lookup->verdict, PTX_NO_PTX, span_of(detail));
}

static void examine_candidate(lookup_t *lookup, const fatbin_t *fatbin, uint32_t loaded) {
  const fatbin_entry_t *entries = lookup->code->entries.items;
  lookup->has_candidate = true;
  if (fatbin->is_linked || lookup->code->states[loaded].is_relocatable)
    verdict_note(&lookup->verdict, PTX_RELOCATABLE, span_of(""));
  if (entries[loaded].is_debug) verdict_note(&lookup->verdict, PTX_DEBUG, span_of(""));

  uint32_t source = find_source(lookup, fatbin, loaded);
  if (source == NONE) note_missing_ptx(lookup, &entries[loaded]);
  if (source != NONE && try_entry(lookup, source, &lookup->verdict)) merge_kernel(lookup);
  else guess_facts(lookup, fatbin, loaded);
}

static void analyze_candidates(lookup_t *lookup) {
  ptx_code_t *code = lookup->code;
  ptx_facts_t *facts = &lookup->result->facts;
  uint64_t hash = span_hash(0, lookup->name);
  /* Code that cannot be read may hold the kernel that is meant, even if some other has its name. */
  ptx_verdict_t unreadable = code->listing_verdict;
  FOR_EACH (fatbin, code->fatbins) {
    uint32_t loaded = code_loaded_entry(code, fatbin, lookup->query->device_arch);
    if (loaded != NONE && code_entry_has_kernel(code, loaded, hash, &unreadable))
      examine_candidate(lookup, fatbin, loaded);
  }
  if (!lookup->has_candidate) verdict_note(&unreadable, PTX_NOT_FOUND, span_of(""));
  if (unreadable.reason != PTX_ACCEPTED) {
    merge_variable(facts, PTX_MAYBE, "");
    facts->syncs_grid = MAX(facts->syncs_grid, PTX_MAYBE);
  }
  verdict_merge(&lookup->verdict, &unreadable);
  verdict_merge(&facts->early, &lookup->verdict);
  verdict_merge(&facts->indirect, &lookup->verdict);
  verdict_merge(&facts->checked, &lookup->verdict);
}

/* A message has no room for a file's folders. */
static span_t list_files(const parsed_kernel_t *kernel, arena_t *arena) {
  writer_t writer = {.kernel = kernel, .arena = arena};
  write_text(&writer, "");
  FOR_EACH (file, kernel->module->files) {
    const char *slash = memrchr(file->path.at, '/', file->path.size);
    char name[64];
    copy_printable(name, sizeof name, span_after(file->path, slash ? (size_t)(slash + 1 - file->path.at) : 0));
    write_format(&writer, "%u %s\n", file->number, name);
  }
  return (span_t){writer.text.items, writer.text.count};
}

static void look_up(void *context) {
  lookup_t *lookup = context;
  ptx_variants_t *result = lookup->result;
  analyze_candidates(lookup);
  ptx_request_t request = lookup->request;
  request.early &= !request.checked && result->facts.early.reason == PTX_ACCEPTED;
  request.indirect &= !request.checked && result->facts.indirect.reason == PTX_ACCEPTED;
  request.checked &= result->facts.checked.reason == PTX_ACCEPTED;
  if (!request.early && !request.indirect && !request.checked) return;

  /* The last candidate stands for all. Indexing the fatbins after it may have pushed its module out of the cache. */
  if (!lookup->code->states[lookup->entry].module) parse_entry(lookup);
  arena_t *scratch = &lookup->code->scratch;
  span_t text = request.checked ? rewrite_checked(&lookup->kernel, request.max_registers, scratch)
                                : rewrite_kernel(&lookup->kernel, &request, scratch);
  result->text = keep(lookup, text, span_of(""));
  result->length = text.size;
  if (request.early) result->early_name = keep(lookup, lookup->name, span_of(EARLY_SUFFIX));
  if (request.indirect) result->indirect_name = keep(lookup, lookup->name, span_of(INDIRECT_SUFFIX));
  if (!request.checked) return;
  result->checked_name = keep(lookup, lookup->name, span_of(CHECKED_SUFFIX));
  result->files = keep(lookup, list_files(&lookup->kernel, scratch), span_of(""));
}

kedge_status ptx_rewrite(ptx_code_t *code, const ptx_query_t *query, const ptx_request_t *request,
                         ptx_variants_t *variants) {
  *variants = (ptx_variants_t){0};
  lookup_t lookup = {
      .code = code, .query = query, .name = span_of(query->name), .request = *request, .result = variants};
  kedge_status status = code_call(code, look_up, &lookup);
  if (status != KEDGE_OK) ptx_variants_clear(variants);
  return status;
}

kedge_status ptx_analyze(ptx_code_t *code, const ptx_query_t *query, ptx_facts_t *facts) {
  ptx_variants_t variants;
  kedge_status status = ptx_rewrite(code, query, &(ptx_request_t){0}, &variants);
  *facts = variants.facts;
  return status;
}

void ptx_facts_clear(ptx_facts_t *facts) {
  free(facts->parameters);
  *facts = (ptx_facts_t){0};
}

void ptx_variants_clear(ptx_variants_t *variants) {
  ptx_facts_clear(&variants->facts);
  free(variants->text);
  free(variants->early_name);
  free(variants->indirect_name);
  free(variants->checked_name);
  free(variants->files);
  *variants = (ptx_variants_t){0};
}
