/* Which code a lookup takes, from made-up fatbins and from a library that is loaded. */
#include "suite.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

/* A module whose variants show where they came from. */
static span_t marked(const char *target, int mark) {
  return span_of(test_format(".version 8.0\n.target %s\n.address_size 64\n"
                             ".entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.u32 [a], %d; ret; }",
                             target, mark));
}

static span_t cubin(void) { return make_cubin(NULL, NULL); }

Test(finding, unpacks_each_kind_of_entry) {
  const uint64_t packings[] = {0, LZ4, ZSTD};
  for (size_t i = 0; i < COUNT_OF(packings); i++) {
    span_t fatbin = FATBIN({cubin(), 90, packings[i]}, {marked("sm_90", 1), 90, packings[i]});
    EXPECT_TEXT(rewrite_image(fatbin, K_FOR(90, 90))->text, "[a], 1;");
  }
}

Test(finding, takes_the_ptx_that_the_plain_kernel_came_from) {
  span_t fatbin = FATBIN({marked("sm_75", 75), 75}, {cubin(), 80}, {marked("sm_80", 80), 80}, {cubin(), 90});
  EXPECT_TEXT(rewrite_image(fatbin, K_FOR(75, 90))->text, "[a], 75;");
  EXPECT_TEXT(rewrite_image(fatbin, K_FOR(80, 86))->text, "[a], 80;");
  EXPECT_TEXT(rewrite_image(fatbin, K_FOR(0, 90))->text, "[a], 80;");
  EXPECT_DECLINED(rewrite_image(fatbin, K_FOR(90, 90)), PTX_NO_PTX, "compute_90");
  EXPECT_DECLINED(rewrite_image(fatbin, K_FOR(70, 70)), PTX_NOT_FOUND, NULL);
  EXPECT_DECLINED(rewrite_image(fatbin, (ptx_query_t){"other", 80, 80}), PTX_NOT_FOUND, NULL);
}

Test(finding, tells_90_from_90a) {
  entry_t generic = {marked("sm_90", 1), 90}, specific = {marked("sm_90a", 2), 90, ARCH_SPECIFIC};
  entry_t specific_cubin = {cubin(), 90, ARCH_SPECIFIC};
  EXPECT_TEXT(rewrite_image(FATBIN(generic, specific_cubin, specific), K_FOR(90, 90))->text, "sm_90a", "[a], 2;");
  EXPECT_TEXT(rewrite_image(FATBIN(generic, specific_cubin, specific), K_FOR(90, 100))->text, "[a], 1;");
  EXPECT_TEXT(rewrite_image(FATBIN(generic, {cubin(), 90}, specific), K_FOR(90, 90))->text, "[a], 1;");
  EXPECT_DECLINED(rewrite_image(FATBIN(generic, specific_cubin), K_FOR(90, 90)), PTX_NO_PTX, "compute_90a");

  span_t family = FATBIN({cubin(), 100, FAMILY_SPECIFIC});
  EXPECT_DECLINED(rewrite_image(family, K_FOR(100, 103)), PTX_NO_PTX, "compute_100f");
  EXPECT_DECLINED(rewrite_image(family, K_FOR(100, 120)), PTX_NOT_FOUND, NULL);
}

static const ptx_variants_t *rewrite_pair(const char *first, const char *second) {
  return rewrite_image(joined(FATBIN({span_of(first), 90}), FATBIN({span_of(second), 90})), K_FOR(90, 90));
}

Test(finding, accepts_copies_of_a_kernel_and_declines_namesakes) {
#define COPY(string, letter, label, body)      \
  SM_90 ".global .b8 " string "[2] = {" letter \
        "};" KERNEL("mov.u64 %a1, " string "; " label ": @%p0 bra " label ";" body)
  const char *original = COPY("$str", "65", "$L0", "mov.u32 %r1, 1;");
  EXPECT_ACCEPTED(rewrite_pair(original, COPY("$str$7", "65", "$L9", "mov.u32 %r1, 1;")));
  EXPECT_DECLINED(rewrite_pair(original, COPY("$str", "66", "$L0", "mov.u32 %r1, 1;")), PTX_AMBIGUOUS, NULL);
  EXPECT_DECLINED(rewrite_pair(original, COPY("$str", "65", "$L0", "mov.u32 %r2, 1;")), PTX_AMBIGUOUS, NULL);
  EXPECT_DECLINED(
      rewrite_pair(SM_90 ".func f() { ret; }" KERNEL("call f;"), SM_90 ".func f() { trap; }" KERNEL("call f;")),
      PTX_AMBIGUOUS, NULL);

  span_t plain = FATBIN({span_of(original), 90});
  EXPECT_DECLINED(rewrite_image(joined(plain, FATBIN({span_of(original), 90, 0, "--fmad false"})), K_FOR(90, 90)),
                  PTX_AMBIGUOUS, NULL);
  EXPECT_DECLINED(rewrite_image(joined(plain, FATBIN({cubin(), 90})), K_FOR(90, 90)), PTX_NO_PTX, NULL);
  cr_expect(rewrite_pair(original, SM_90 ".global .u32 v;" KERNEL("mov.u64 %a1, v;"))->facts.uses_variable == PTX_YES);
}

Test(finding, survives_the_cache_being_emptied_during_a_lookup) {
  span_t large = span_of(test_format("%s%s", SM_90 ".entry other() { ret; }", repeated(" ", 33 << 20)));
  span_t image = joined(FATBIN({marked("sm_90", 1), 90}), FATBIN({large, 90, ZSTD}));
  ptx_code_t *code = ptx_open_image(image.at, image.size);
  const char *first = rewrite_in(code, K_FOR(90, 90), false)->text;
  EXPECT_TEXT(first, "[a], 1;");
  ptx_trim(code);
  cr_expect_str_eq(rewrite_in(code, K_FOR(90, 90), false)->text, first);
  ptx_close(code);
}

static const ptx_facts_t *facts_without_ptx(span_t image) {
  const ptx_variants_t *variants = rewrite_image(image, K_FOR(90, 90));
  EXPECT_DECLINED(variants, PTX_NO_PTX, NULL);
  cr_expect(!variants->facts.has_ptx);
  return &variants->facts;
}

Test(finding, learns_of_variables_from_a_cubin) {
  const char *const sections[] = {".nv.global", ".nv.global.init", ".nv.constant3"};
  for (size_t i = 0; i < COUNT_OF(sections); i++) {
    const ptx_facts_t *facts = facts_without_ptx(make_cubin("table", sections[i]));
    cr_expect(facts->uses_variable == PTX_MAYBE && strcmp(facts->variable, "table") == 0);
  }
  cr_expect(facts_without_ptx(make_cubin("$str$1", ".nv.global.init"))->uses_variable == PTX_NO);
  cr_expect(facts_without_ptx(make_cubin("tile", ".nv.shared.k"))->uses_variable == PTX_NO);
  cr_expect(facts_without_ptx(cubin())->syncs_grid == PTX_MAYBE);
}

Test(finding, believes_ptx_for_another_architecture_only_when_it_says_yes) {
  span_t uses = span_of(HEADING("7.0", "sm_75") ".global .u32 v;" KERNEL(
      "mov.u32 %r0, %envreg1; bar.sync 0; atom.add.u32 %r0, [v], 1; ld.volatile.u32 %r0, [v];"));
  entry_t machine_code = {make_cubin("v", ".nv.global"), 90};
  const ptx_facts_t *yes = facts_without_ptx(FATBIN({uses, 75}, machine_code));
  const ptx_facts_t *no = facts_without_ptx(FATBIN({marked("sm_75", 1), 75}, machine_code));
  cr_expect(yes->uses_variable == PTX_YES && yes->syncs_grid == PTX_YES);
  cr_expect(no->uses_variable == PTX_MAYBE && no->syncs_grid == PTX_MAYBE);
}

Test(finding, declines_an_entry_that_is_flagged_for_debugging) {
  EXPECT_DECLINED(rewrite_image(FATBIN({marked("sm_90", 1), 90, DEBUG}), K_FOR(90, 90)), PTX_DEBUG, NULL);
}

/* Loaded objects ----------------------------------------------------------------------------------------------- */

/* Loads a copy of kernels/library.c, and then deletes the copy. */
static void *load_deleted_library(void) {
  char path[] = "/tmp/kedge-library-XXXXXX";
  span_t bytes = read_file(HANDMADE_LIBRARY);
  int file = mkstemp(path);
  cr_assert(file >= 0 && write(file, bytes.at, bytes.size) == (ssize_t)bytes.size);
  close(file);
  void *library = dlopen(path, RTLD_NOW);
  unlink(path);
  cr_assert(library, "%s", dlerror());
  return library;
}

Test(finding, reads_a_stripped_library_whose_file_is_gone) {
  void *library = load_deleted_library();
  ptx_code_t *code = ptx_open_object(dlsym(library, "stub"));
  EXPECT_ACCEPTED(rewrite_in(code, (ptx_query_t){"whole", 90, 90}, false));
  EXPECT_DECLINED(rewrite_in(code, (ptx_query_t){"linked", 90, 90}, false), PTX_RELOCATABLE, NULL);
  ptx_close(code);

  span_t wrapper = {dlsym(library, "whole_wrapper"), 24};
  EXPECT_ACCEPTED(rewrite_image(wrapper, (ptx_query_t){"whole", 90, 90}));
  EXPECT_DECLINED(rewrite_image((span_t){wrapper.at, 23}, K_FOR(90, 90)), PTX_MALFORMED, "cut short");
  span_t dangling = joined(wrapper, span_of(""));
  dlclose(library);
  EXPECT_DECLINED(rewrite_image(dangling, K_FOR(90, 90)), PTX_MALFORMED, "outside");
}

Test(finding, knows_when_a_library_may_have_been_replaced) {
  static const char IN_MAIN_PROGRAM = 1;
  void *library = load_deleted_library();
  const void *stub = dlsym(library, "stub");
  ptx_code_t *code = ptx_open_object(stub), *program = ptx_open_object(&IN_MAIN_PROGRAM);
  cr_expect(ptx_serves(code, stub) && !ptx_is_stale(code) && !ptx_serves(code, &IN_MAIN_PROGRAM) &&
            !ptx_serves(program, stub));

  dlclose(library);
  library = load_deleted_library();
  cr_expect(ptx_is_stale(code) && !ptx_serves(code, stub) && !ptx_serves(code, dlsym(library, "stub")));
  cr_expect(!ptx_is_stale(program) && ptx_serves(program, &IN_MAIN_PROGRAM));
  dlclose(library);
  ptx_close(code);
  ptx_close(program);
}

Test(finding, knows_nothing_of_an_address_in_no_object) {
  ptx_code_t *code = ptx_open_object(test_alloc(1));
  const ptx_variants_t *variants = rewrite_in(code, K_FOR(90, 90), false);
  EXPECT_DECLINED(variants, PTX_NOT_FOUND, NULL);
  cr_expect(variants->facts.uses_variable == PTX_MAYBE && variants->facts.syncs_grid == PTX_MAYBE);
  ptx_close(code);
}
