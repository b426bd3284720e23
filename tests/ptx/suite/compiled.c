/* Kernels as nvcc really compiles and packs them. */
#include "suite.h"

#include <dlfcn.h>

static span_t built(const char *name) { return read_file(test_format("%s/%s", BUILT_KERNELS, name)); }

static const ptx_variants_t *rewrite_feature(const char *name) {
  return rewrite_image(built("features.fatbin"), (ptx_query_t){name, 90, 90});
}

Test(compiled, kernels_with_variables_are_declined) {
  EXPECT_DECLINED(rewrite_feature("reads_device"), PTX_VARIABLE, "on_device");
  EXPECT_DECLINED(rewrite_feature("reads_constant"), PTX_VARIABLE, "in_constant");
  EXPECT_DECLINED(rewrite_feature("reads_managed"), PTX_VARIABLE, "managed");
  EXPECT_DECLINED(rewrite_feature("has_static"), PTX_VARIABLE, "calls");
}

Test(compiled, kernels_with_only_the_compilers_constants_are_accepted) {
  const char *const names[] = {"prints", "takes_sines", "has_table", "allocates", "takes_address", "ranks"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    const ptx_variants_t *variants = rewrite_feature(names[i]);
    EXPECT_ACCEPTED(variants);
    cr_expect(variants->facts.uses_variable == PTX_NO && variants->facts.syncs_grid == PTX_NO, "%s", names[i]);
  }
}

Test(compiled, kernels_with_other_features_are_declined) {
  EXPECT_DECLINED(rewrite_feature("syncs"), PTX_GRID_SYNC, NULL);
  cr_expect(rewrite_feature("syncs")->facts.syncs_grid == PTX_YES);
  EXPECT_DECLINED(rewrite_feature("clusters"), PTX_CLUSTERS, NULL);
  EXPECT_DECLINED(rewrite_feature("calls_virtual"), PTX_FUNCTION_ADDRESS, NULL);
  EXPECT_DECLINED(rewrite_feature("releases"), PTX_OWN_RELEASE, NULL);
  EXPECT_DECLINED(rewrite_feature("samples"), PTX_TEXTURE, NULL);
  EXPECT_EACH(rewrite_feature("counts_in_callee"), PTX_ACCEPTED, PTX_GRID_REGISTER);
}

Test(compiled, checked_variant_takes_kernels_that_the_others_decline) {
  const char *const names[] = {"prints", "takes_sines", "allocates", "takes_address",
                               "syncs",  "clusters",    "releases",  "counts_in_callee"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    const ptx_variants_t *variants = rewrite_checked_image(built("features.fatbin"), (ptx_query_t){names[i], 90, 90});
    cr_expect(variants->checked_name, "%s", names[i]);
    cr_expect(variants->facts.uses_heap == !strcmp(names[i], "allocates"), "%s", names[i]);
    cr_expect(variants->facts.orders_blocks == !strcmp(names[i], "syncs"), "%s", names[i]);
  }
  cr_expect(strstr(rewrite_checked_image(built("tuned.fatbin"), K_FOR(90, 90))->files, " unit.cu\n"));
}

Test(compiled, options_are_honoured_or_declined) {
  EXPECT_TEXT(rewrite_image(built("tuned.fatbin"), K_FOR(90, 90))->text, "sm_90a", ".maxnreg 40", "mul.rn.f32");
  EXPECT_DECLINED(rewrite_image(built("debug.fatbin"), K_FOR(90, 90)), PTX_DEBUG, NULL);
  EXPECT_DECLINED(rewrite_image(built("unoptimized.fatbin"), K_FOR(90, 90)), PTX_OPTIONS, "-O0");
}

Test(compiled, a_cubin_alone_tells_of_variables) {
  const ptx_variants_t *with = rewrite_image(built("with_variable.cubin"), K_FOR(90, 90));
  const ptx_variants_t *without = rewrite_image(built("without_variable.cubin"), (ptx_query_t){"renumbers", 90, 90});
  EXPECT_DECLINED(with, PTX_NO_PTX, NULL);
  EXPECT_DECLINED(without, PTX_NO_PTX, NULL);
  cr_expect(with->facts.uses_variable == PTX_MAYBE && strcmp(with->facts.variable, "factor") == 0);
  cr_expect(without->facts.uses_variable == PTX_NO, "it took %s for one", without->facts.variable);
}

static ptx_code_t *open_library(const char *name) {
  void *library = dlopen(test_format("%s/%s", BUILT_KERNELS, name), RTLD_NOW);
  cr_assert(library, "%s", dlerror());
  const void *const *stub = dlsym(library, "stub_of_k");
  return ptx_open_object(*stub);
}

Test(compiled, a_library_of_two_files_has_copies_and_namesakes) {
  ptx_code_t *code = open_library("two_units.so");
  EXPECT_ACCEPTED(rewrite_in(code, K_FOR(0, 90), false));
  EXPECT_ACCEPTED(rewrite_in(code, (ptx_query_t){"renumbers", 0, 90}, false));
  EXPECT_ACCEPTED(rewrite_in(code, (ptx_query_t){"_Z6commonILi1EEvPKi", 0, 90}, false));
  EXPECT_DECLINED(rewrite_in(code, (ptx_query_t){"_Z8namesakePi", 0, 90}, false), PTX_AMBIGUOUS, NULL);
  ptx_close(code);
}

Test(compiled, relocatable_code_is_declined) {
  ptx_code_t *code = open_library("relocatable.so");
  const ptx_variants_t *scales = rewrite_in(code, (ptx_query_t){"scales", 90, 90}, false);
  EXPECT_DECLINED(scales, PTX_RELOCATABLE, NULL);
  cr_expect(scales->facts.uses_variable != PTX_NO);
  EXPECT_DECLINED(rewrite_in(code, (ptx_query_t){"launches", 90, 90}, false), PTX_RELOCATABLE, NULL);
  ptx_close(code);
}
