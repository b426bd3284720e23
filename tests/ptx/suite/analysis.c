/* What the analysis finds in handwritten PTX, and each reason to decline that the text can give. */
#include "suite.h"

#define CALLS(callee) "call.uni " callee ", ();"
#define FUNCTION(name, body) ".func " name "() {\n" REGISTERS body "\nret;\n}\n"

Test(analysis, explains_every_reason) {
  for (int reason = 0; reason < PTX_REASON_COUNT; reason++) {
    const ptx_explanation_t *explanation = ptx_explain((ptx_reason_t)reason);
    cr_assert(explanation->name && explanation->why && explanation->cure, "reason %d", reason);
    const char *row = test_format("| %s |", explanation->name);
    cr_expect(reason == PTX_ACCEPTED || span_contains(read_file(MANUAL_PAGE), row), "the manual lacks %s", row);
  }
}

Test(analysis, lays_out_parameters) {
  const ptx_facts_t *facts = &rewrite_text(SM_90 KERNEL_WITH(".param .u8 a, .param .u64 .ptr .global .align 256 b, "
                                                             ".param .align 2 .b8 c[6], .param .f32 d, "
                                                             ".param .align 32 .b8 e[0x20], .param .u16 f[3]",
                                                             ""))
                                  ->facts;
  const ptx_parameter_t expected[] = {{1, 1, 0, 16},  {8, 8, 8, 24},    {6, 2, 16, 32},
                                      {4, 4, 24, 40}, {32, 32, 32, 64}, {6, 2, 64, 96}};
  cr_assert(facts->has_ptx && facts->parameter_count == COUNT_OF(expected));
  cr_expect_arr_eq(facts->parameters, expected, sizeof expected);
  cr_expect(facts->record_size == 128 && facts->record_alignment == 32);

  facts = &rewrite_text(SM_90 ".entry k { ret; }")->facts;
  cr_expect(facts->parameter_count == 0 && facts->record_size == 16 && facts->record_alignment == 16);
}

Test(analysis, finds_a_users_variable_however_it_is_reached) {
  const char *const modules[] = {
      SM_90 ".global .u32 v;" KERNEL("ld.global.u32 %r0, [v];"),
      SM_90 ".const .align 4 .b8 u[4] = {1}, v[8];" KERNEL("ld.const.u32 %r0, [v+4];"),
      SM_90 ".global .attribute(.managed) .u32 v;" KERNEL("mov.u64 %a1, v;"),
      SM_90 ".extern .global .u32 v;" KERNEL("mov.u64 %a1, v;"),
      SM_90 ".global .u32 v;" FUNCTION("g", "mov.u64 %a1, v;") FUNCTION("f", CALLS("g")) KERNEL(CALLS("f")),
      SM_90 ".global .u32 v; .global .u64 __const_$_t[1] = {generic(v)};" KERNEL("mov.u64 %a1, __const_$_t;"),
      SM_90 KERNEL(".global .u32 v; st.global.u32 [v], 1;"),
      SM_90 ".global .u32 v;" KERNEL("{ .reg .b32 v; mov.b32 v, 0; } st.global.u32 [v], 1;"),
      SM_90 ".global .u32 v;" KERNEL("{ st.global.u32 [v], 1; .reg .b32 v; }"),
  };
  for (size_t i = 0; i < COUNT_OF(modules); i++) {
    const ptx_variants_t *variants = rewrite_text(modules[i]);
    EXPECT_DECLINED(variants, PTX_VARIABLE, "v");
    cr_expect(variants->facts.uses_variable == PTX_YES && strcmp(variants->facts.variable, "v") == 0, "module %zu", i);
  }
}

Test(analysis, takes_nothing_else_for_a_users_variable) {
  const char *const modules[] = {
      SM_90 ".global .u32 v;" FUNCTION("f", "mov.u64 %a1, v;") KERNEL("/* [v] */ // v\n"),
      SM_90 ".global .u32 v;" KERNEL("{ .reg .b32 v; mov.b32 v, 0; }"),
      SM_90 ".global .u32 v;" KERNEL("bra v; v:"),
      SM_90 ".shared .u32 v; .extern .shared .b8 w[];" KERNEL("st.shared.u32 [v], 1; st.shared.u8 [w], 1;"),
      SM_90 ".global .b8 $str[2] = {65}, $str$1[2] = {66};" KERNEL("mov.u64 %a1, $str; mov.u64 %a2, $str$1;"),
      SM_90 ".global .b8 __cudart_i2opi_f[2] = {65};" KERNEL("mov.u64 %a1, __cudart_i2opi_f;"),
      SM_90 ".global .b8 _ZN6thrust3seqE[1];" KERNEL("mov.u64 %a1, _ZN6thrust3seqE;"),
  };
  for (size_t i = 0; i < COUNT_OF(modules); i++) {
    const ptx_variants_t *variants = rewrite_text(modules[i]);
    EXPECT_ACCEPTED(variants);
    cr_expect(variants->facts.uses_variable == PTX_NO && variants->facts.syncs_grid == PTX_NO, "module %zu", i);
  }
}

Test(analysis, tells_a_grid_sync_from_a_look_at_the_workspace) {
#define MEETING "barrier.sync 0; atom.add.release.gpu.u32 %r1, [%a0], 1; ld.acquire.gpu.u32 %r1, [%a0];"
  const ptx_variants_t *syncs = rewrite_text(SM_90 FUNCTION("f", MEETING) KERNEL("mov.u32 %r0, %envreg1;" CALLS("f")));
  const ptx_variants_t *looks = rewrite_text(SM_90 KERNEL("mov.u32 %r0, %envreg1; bar.sync 0; red.add.u32 [%a0], 1;"));
  const ptx_variants_t *counts = rewrite_text(SM_90 KERNEL(MEETING));
  EXPECT_DECLINED(syncs, PTX_GRID_SYNC, "%envreg1");
  EXPECT_DECLINED(looks, PTX_GRID_SYNC, "%envreg1");
  EXPECT_ACCEPTED(counts);
  cr_expect(syncs->facts.syncs_grid == PTX_YES && looks->facts.syncs_grid == PTX_NO &&
            counts->facts.syncs_grid == PTX_NO);
}

Test(analysis, reports_loads_and_griddepcontrol) {
  const ptx_facts_t *plain = &rewrite_text(SM_90 KERNEL("ld.global.u32 %r0, [%a0];"))->facts;
  cr_expect(!plain->has_noncoherent_loads && !plain->waits && !plain->releases);
  cr_expect(rewrite_text(SM_90 FUNCTION("f", "ld.global.nc.u32 %r0, [%a0];") KERNEL(CALLS("f")))
                ->facts.has_noncoherent_loads);
  cr_expect(rewrite_text(SM_90 KERNEL("ldu.global.u32 %r0, [%a0];"))->facts.has_noncoherent_loads);

  const ptx_variants_t *waits = rewrite_text(SM_90 KERNEL("griddepcontrol.wait;"));
  const ptx_variants_t *releases =
      rewrite_text(SM_90 FUNCTION("f", "griddepcontrol.launch_dependents;") KERNEL(CALLS("f")));
  EXPECT_ACCEPTED(waits);
  EXPECT_DECLINED(releases, PTX_OWN_RELEASE, NULL);
  cr_expect(waits->facts.waits && !waits->facts.releases && releases->facts.releases && !releases->facts.waits);
}

Test(analysis, declines_clusters) {
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("mov.u32 %r0, %clusterid.x;")), PTX_CLUSTERS, "%clusterid");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("barrier.cluster.arrive;")), PTX_CLUSTERS, ".cluster");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("ld.shared::cluster.u32 %r0, [%r1];")), PTX_CLUSTERS, "::cluster");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("mapa.u64 %a1, %a0, 1;")), PTX_CLUSTERS, "mapa");
  EXPECT_DECLINED(rewrite_text(SM_90 ".entry k() .reqnctapercluster 2, 1, 1 { ret; }"), PTX_CLUSTERS, "percluster");
}

Test(analysis, declines_code_that_it_cannot_follow) {
  const ptx_variants_t *indirect =
      rewrite_text(SM_90 KERNEL("prototype: .callprototype _ (); call %a0, (), prototype;"));
  const ptx_variants_t *external = rewrite_text(SM_90 ".extern .func f();" KERNEL(CALLS("f")));
  EXPECT_DECLINED(indirect, PTX_FUNCTION_ADDRESS, "indirect call");
  EXPECT_DECLINED(external, PTX_EXTERNAL_FUNCTION, "f");
  cr_expect(indirect->facts.uses_variable == PTX_MAYBE && external->facts.syncs_grid == PTX_MAYBE);

  EXPECT_DECLINED(rewrite_text(SM_90 FUNCTION("f", "") KERNEL("mov.u64 %a1, f;")), PTX_FUNCTION_ADDRESS, "f");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("mov.u64 %a1, k;")), PTX_FUNCTION_ADDRESS, "k");
  EXPECT_DECLINED(
      rewrite_text(SM_90 FUNCTION("f", "") ".global .u64 __const_$[1] = {f};" KERNEL("mov.u64 %a1, __const_$;")),
      PTX_FUNCTION_ADDRESS, "f");
  EXPECT_DECLINED(
      rewrite_text(SM_90 ".extern .func __cudaCDP2LaunchDeviceV2();" KERNEL(CALLS("__cudaCDP2LaunchDeviceV2"))),
      PTX_DYNAMIC_PARALLELISM, "LaunchDevice");
  EXPECT_DECLINED(rewrite_text(SM_90 FUNCTION("g", "") ".func f(); .alias f, g;" KERNEL(CALLS("f"))), PTX_UNKNOWN, "f");
}

Test(analysis, declines_what_it_does_not_know) {
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("frobnicate.u32 %r0;")), PTX_UNKNOWN, "frobnicate");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("mov.u32 %r0, %envreg7;")), PTX_UNKNOWN, "%envreg7");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("mov.u32 %r0, %r9;")), PTX_UNKNOWN, "%r9");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("@%q ret;")), PTX_UNKNOWN, "%q");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL(".novel 3;")), PTX_UNKNOWN, ".novel");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("cp.async.nc [%r0], [%a0], 4;")), PTX_UNKNOWN, ".nc");
  EXPECT_DECLINED(rewrite_text(SM_90 ".entry k() .novel { ret; }"), PTX_UNKNOWN, ".novel");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL_WITH(".param .texref t", "")), PTX_UNKNOWN, ".texref");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL(".reg .b32 %__kedge_flag;")), PTX_UNKNOWN, "__kedge_flag");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("{ .param .b64 p; }")), PTX_UNKNOWN, "second parameter");
  EXPECT_DECLINED(rewrite_text(HEADING("3.0", "sm_30") KERNEL("")), PTX_UNKNOWN, "sm_30");
  EXPECT_DECLINED(rewrite_text(HEADING("8.0", "sm_90, debug") KERNEL("")), PTX_DEBUG, NULL);
  EXPECT_ACCEPTED(rewrite_text(SM_90 FUNCTION("f", "frobnicate;") KERNEL("")));
}

Test(analysis, declines_only_the_wait_for_textures_and_old_warps) {
  const char *texture = HEADING("7.0", "sm_75") KERNEL("tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%a0, {%r0}];");
  EXPECT_DECLINED(rewrite_text(texture), PTX_TEXTURE, "tex");
  EXPECT_EACH(rewrite_image(span_of(texture), K_FOR(75, 80)), PTX_OLD_GPU, PTX_ACCEPTED);

  EXPECT_DECLINED(rewrite_text(HEADING("6.0", "sm_60") KERNEL("shfl.up.b32 %r0, %r1, 1, 0;")), PTX_OLD_WARPS, "sm_60");
  EXPECT_DECLINED(rewrite_text(HEADING("6.0", "sm_52") KERNEL("ld.volatile.u32 %r0, [%a0];")), PTX_OLD_WARPS, "sm_52");
  EXPECT_ACCEPTED(rewrite_text(HEADING("6.0", "sm_52") KERNEL("shfl.sync.up.b32 %r0, %r1, 1, 0, -1;")));
  EXPECT_ACCEPTED(rewrite_text(HEADING("6.0", "sm_70") KERNEL("ld.volatile.u32 %r0, [%a0];")));
}

Test(analysis, declines_only_the_early_variant_when_the_parameters_are_full) {
  EXPECT_ACCEPTED(rewrite_text(HEADING("8.1", "sm_90") KERNEL_WITH(".param .align 4 .b8 p[32760]", "")));
  EXPECT_EACH(rewrite_text(HEADING("8.1", "sm_90") KERNEL_WITH(".param .b8 p[32761]", "")), PTX_PARAMETERS_FULL,
              PTX_ACCEPTED);
}

static void expect_only_early(const char *module, ptx_reason_t reason) {
  ptx_code_t *code = ptx_open_image(module, strlen(module));
  ptx_facts_t facts;
  cr_assert(ptx_analyze(code, &K_FOR(0, 90), &facts) == KEDGE_OK);
  cr_expect(facts.early.reason == PTX_ACCEPTED && facts.indirect.reason == reason, "%s gave %s and %s", module,
            ptx_explain(facts.early.reason)->name, ptx_explain(facts.indirect.reason)->name);
  ptx_facts_clear(&facts);
  ptx_close(code);
}

Test(analysis, declines_only_the_indirect_variant_for_a_parameter_that_cannot_move) {
  const char *const modules[] = {
      SM_90 KERNEL("ld.param.u32 %r0, [p+2];"),
      SM_90 KERNEL("ld.param.u32 %r0, [p+8];"),
      SM_90 KERNEL("ld.param.u32 %r0, [p+2*2];"),
      SM_90 KERNEL("mov.u32 %r0, p; ld.param.u32 %r1, [%r0];"),
      SM_90 KERNEL("mov.u64 %a1, p+4;"),
      SM_90 KERNEL("cvta.to.param.u64 %a1, %a0;"),
      SM_90 KERNEL("st.param.u32 [p], 1;"),
      SM_90 KERNEL("cvta.param.u64 %a1, p; isspacep.global %p0, %a1;"),
      SM_90 KERNEL("cvta.param.u64 %a1, p; prefetch.tensormap [%a1];"),
      SM_90 FUNCTION("f", "ld.param.u32 %r0, [%a0];") KERNEL("mov.u64 %a1, p;" CALLS("f")),
      SM_90 ".func f(.param .u64 x) { ret; }" KERNEL("call f, (p);"),
  };
  for (size_t i = 0; i < COUNT_OF(modules); i++) expect_only_early(modules[i], PTX_PARAMETER_ADDRESS);
}

Test(analysis, declines_only_the_indirect_variant_for_a_grid_that_it_cannot_supply) {
  expect_only_early(SM_90 FUNCTION("f", "mov.u32 %r0, %nctaid.x;") KERNEL(CALLS("f")), PTX_GRID_REGISTER);
  expect_only_early(SM_90 FUNCTION("f", "mov.u32 %r0, %ctaid.z;") KERNEL(CALLS("f")), PTX_GRID_REGISTER);
  expect_only_early(SM_90 KERNEL("mov.v4.u32 {%r0, %r1, %r2, %r3}, %ctaid;"), PTX_GRID_REGISTER);
  expect_only_early(SM_90 KERNEL("mov.u32 %r0, %ctaid.b;"), PTX_GRID_REGISTER);
  expect_only_early(SM_90 KERNEL("mov.u16 %h0, %nctaid.x;"), PTX_GRID_REGISTER);
  expect_only_early(SM_90 KERNEL("mov.u64 %a1, %gridid;"), PTX_GRID_REGISTER);
  EXPECT_ACCEPTED(
      rewrite_text(SM_90 FUNCTION("f", "mov.u32 %r0, %ctaid.x; mov.u32 %r0, %ctaid.y;") KERNEL(CALLS("f"))));
}
