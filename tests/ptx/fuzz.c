/* To run this under libFuzzer, see docs/rewriting.md. */
#include "fuzz.h"

#include "ptx/ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KERNELS = 3 };

typedef struct {
  char *names[MOST_KERNELS];
  int count;
} names_t;

static void require(bool holds, const char *promise) {
  if (holds) return;
  fprintf(stderr, "It should hold that %s.\n", promise);
  abort();
}

static void add_name(void *context, const char *name, size_t length) {
  names_t *names = context;
  if (names->count < MOST_KERNELS) names->names[names->count++] = strndup(name, length);
}

static void check_entry(const ptx_variants_t *variants, const char *name, uint32_t parameter_count) {
  ptx_code_t *code = ptx_open_image(variants->text, variants->length);
  ptx_facts_t facts;
  require(code && ptx_analyze(code, &(ptx_query_t){name, 0, 90}, &facts) == KEDGE_OK, "there is enough memory");
  require(facts.has_ptx && facts.parameter_count == parameter_count, "a variant can be read back");
  require(facts.waits && facts.releases && !facts.has_noncoherent_loads, "a variant waits, and its loads are coherent");
  require(facts.uses_variable == PTX_NO, "a variant has no copy of a user's variable");
  ptx_facts_clear(&facts);
  ptx_close(code);
}

static void rewrite_checked(ptx_code_t *code, const char *name) {
  ptx_variants_t variants;
  ptx_request_t request = {.checked = true, .max_registers = 32};
  require(ptx_rewrite(code, &(ptx_query_t){name, 0, 90}, &request, &variants) == KEDGE_OK, "there is enough memory");
  require((variants.facts.checked.reason == PTX_ACCEPTED) == !!variants.checked_name,
          "an accepted checked variant is written");
  ptx_variants_clear(&variants);
}

static bool rewrite(ptx_code_t *code, const char *name) {
  ptx_variants_t variants;
  ptx_request_t request = {.early = true, .indirect = true};
  require(ptx_rewrite(code, &(ptx_query_t){name, 0, 90}, &request, &variants) == KEDGE_OK, "there is enough memory");
  bool early = variants.facts.early.reason == PTX_ACCEPTED, indirect = variants.facts.indirect.reason == PTX_ACCEPTED;
  require(early == !!variants.early_name && indirect == !!variants.indirect_name, "each accepted variant is written");
  if (early) check_entry(&variants, variants.early_name, variants.facts.parameter_count + 1);
  if (indirect) check_entry(&variants, variants.indirect_name, 4);
  ptx_variants_clear(&variants);
  rewrite_checked(code, name);
  return early || indirect;
}

int fuzz_image(const void *image, size_t size) {
  ptx_code_t *code = ptx_open_image(image, size);
  names_t names = {0};
  require(code && ptx_list_kernels(code, 90, add_name, &names) == KEDGE_OK, "there is enough memory");
  int accepted = names.count ? 0 : rewrite(code, "k");
  for (int i = 0; i < names.count; i++) {
    accepted += rewrite(code, names.names[i]);
    free(names.names[i]);
  }
  ptx_close(code);
  return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_image(bytes, size);
  return 0;
}
