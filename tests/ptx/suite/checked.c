/* The checked variant's text, and what declines it. tests/suites runs its checks. */
#include "suite.h"

#define ADDRESS "[%__kedge_address]"
#define CHECK "call (%__kedge_address), __kedge_check_access"

static const ptx_variants_t *checked(const char *text) { return rewrite_checked_image(span_of(text), K_FOR(0, 90)); }

static const char *entry_of(const ptx_variants_t *variants) {
  cr_assert(variants->text, "it is declined for %s", variants->facts.checked.detail);
  return strstr(variants->text, ".entry");
}

Test(checked, every_form_of_access_goes_to_the_address_that_the_checker_gives) {
  const ptx_variants_t *variants = checked(HEADING("8.3", "sm_90") KERNEL(
      ".shared .align 16 .b8 tile[64]; .reg .b128 %q; .reg .v2 .b32 %pair; .reg .b8 %byte;\n"
      "@!%p0 ld.global.nc.L1::evict_last.v4.f32 {%f0, %f1, %f2, %f3}, [%a0+-16];\n"
      "ldu.u32 %r0, [%a0]; st.b128 [%a0], %q; st.global.v2.b32 [4096], %pair; st.u8 [%a0+1], %byte;\n"
      "st.global.L2::cache_hint.f32 [%a0], 0f3f800000, %a1; atom.cas.b64 %a1, [%a0], 1, 2;\n"
      "red.global.add.noftz.bf16x2 [%a0], %r0; red.global.add.v2.f32 [%a0], {%f0, %f1};\n"
      "cp.async.ca.shared.global [tile], [%a0], 8, %p1;\n"
      "cp.async.cg.shared.global.L2::cache_hint [tile], [%a0], 16, %r1, %a1;\n"
      "cp.async.cg.shared.global.L2::cache_hint [tile], [%a0], 16, %a1;"));
  EXPECT_TEXT(entry_of(variants), ".param .u64 p, .param .u64 __kedge_ledger)", "%a0, 0+-16;", "@!%p0 " CHECK,
              "%f3}, " ADDRESS, "ld.u32 %r0, " ADDRESS, "st.local.b128", "st.b128 " ADDRESS, "4096, 0;",
              ADDRESS ", %pair", ADDRESS ", %byte", ADDRESS ", 0f3f800000, %a1", "%a1, " ADDRESS ", 1, 2", "bytes, 4;",
              ADDRESS ", %r0", "bytes, 8;", ADDRESS ", {", "selp.u32 %__kedge_bytes, 0, 8, %p1", "[tile], " ADDRESS,
              "min.u32 %__kedge_bytes, 16, %r1", ADDRESS, "mov.u32 %__kedge_bytes, 16;", ADDRESS);
  cr_expect(variants->facts.granule == 1 && !variants->facts.orders_blocks);
}

Test(checked, other_spaces_are_left_alone) {
  const ptx_variants_t *variants =
      checked(SM_90 ".global .b8 $str[4];" KERNEL(".shared .u32 s; .local .u32 l;\n"
                                                  "st.shared.u8 [%r0], 1; ld.u32 %r0, [s]; st.local.u32 [l], 1;\n"
                                                  "ld.global.u8 %r0, [$str+1]; prefetch.global.L2 [%a0];\n"
                                                  "atom.shared.add.u32 %r0, [s], 1; cp.async.wait_all;"));
  cr_expect(!strstr(entry_of(variants), "call") && variants->facts.granule == 4);
}

Test(checked, callees_get_the_ledger_and_the_kernel_keeps_its_shape) {
  const ptx_variants_t *variants =
      checked(SM_90 ".extern .func free(.param .b64 a); .func (.param .b32 r) f(.param .b64 a); .func g { ret; }\n"
                    ".visible .entry k(.param .u64 p) .maxntid 64, 1, 1 .reqnctapercluster 2 .minnctapersm 2 {\n"
                    " .param .b64 a; .param .b32 r; call (r), f, (a); call.uni g; call g, (); call free, (a); ret; }\n"
                    ".func (.param .b32 r) f(.param .b64 a) { .param .b64 b; .param .b32 s; call (s), f, (b); ret; }");
  EXPECT_TEXT(variants->text, "f(.reg .b64 %__kedge_ledger, .param .b64 a);", "g(.reg .b64 %__kedge_ledger) {",
              "__kedge_ledger) .reqnctapercluster 2 .maxnreg 40 {", "f, (%__kedge_ledger, a);", "g, (%__kedge_ledger);",
              "g, (%__kedge_ledger);", "free, (a);");
}

Test(checked, only_what_reaches_past_the_block_orders_blocks) {
  const char *const ordering[] = {"membar.gl;", "fence.acq_rel.cluster;", "barrier.cluster.arrive;",
                                  "red.release.gpu.add.u32 [%a0], 1;"};
  for (size_t i = 0; i < COUNT_OF(ordering); i++) {
    const char *entry = entry_of(checked(test_format(SM_90 ".entry k { .reg .b64 %%a0; %s ret; }", ordering[i])));
    EXPECT_TEXT(entry, "call __kedge_note_order", test_format("%.12s", ordering[i]));
  }
  cr_expect(!checked(SM_90 KERNEL("membar.cta; bar.sync 0; st.release.cta.u32 [%a0], 1;"))->facts.orders_blocks);
}

Test(checked, inlined_code_takes_the_line_of_the_kernels_own_file) {
  const ptx_variants_t *variants = checked(SM_90 KERNEL(
      ".loc 2 10 1\n .loc 1 500 1, function_name a, inlined_at 2 11 1\n"
      ".loc 1 600 1, function_name b, inlined_at 1 500 1\n ld.u32 %r0, [%a0];\n"
      ".loc 2 5 1, function_name c, inlined_at 2 12 1\n ld.u32 %r0, [%a0];") ".file 1 \"/usr/include/atomic.h\"\n.file "
                                                                             "2 \"my\xc3 dir/ke\trnel.cu\"");
  EXPECT_TEXT(entry_of(variants), "bytes, 11, 0);", "bytes, 5, 0);");
  cr_expect_str_eq(variants->files, "1 atomic.h\n2 ke?rnel.cu\n");
}

Test(checked, declines_what_it_cannot_follow) {
  static const struct {
    const char *text;
    ptx_reason_t reason;
  } CASES[] = {
      {SM_90 KERNEL("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r0], [%a0], 64, [%r1];"),
       PTX_UNTRACEABLE},
      {SM_90 KERNEL("wmma.load.c.sync.aligned.row.m16n16k16.f16 {%r0, %r1, %r2, %r3}, [%a0];"), PTX_UNTRACEABLE},
      {SM_90 KERNEL("multimem.st.u32 [%a0], 1;"), PTX_UNTRACEABLE},
      {SM_90 KERNEL("tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%a0, {%r0}];"), PTX_UNTRACEABLE},
      {SM_90 KERNEL("ld.global.v4.b64 {%a1, %a2, %a3, %a4}, [%a0];"), PTX_UNTRACEABLE},
      {SM_90 KERNEL("add.cc.u32 %r0, %r0, 1; ld.u32 %r1, [%a0]; addc.u32 %r1, %r1, 0;"), PTX_UNTRACEABLE},
      {SM_90 KERNEL("ld.u32 %r1, [%a0]; add.cc.u32 %r0, %r0, 1; addc.u32 %r1, %r1, 0;"), PTX_ACCEPTED},
      {SM_90 ".global .u32 v;" KERNEL("barrier.cluster.wait; ld.global.u32 %r0, [v];"), PTX_VARIABLE},
      {HEADING("6.0", "sm_52") KERNEL("ld.volatile.shared.u32 %r0, [%r0];"), PTX_OLD_WARPS},
      {HEADING("8.1", "sm_90") KERNEL_WITH(".param .b8 p[32760]", ""), PTX_PARAMETERS_FULL},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    const ptx_variants_t *variants = checked(CASES[i].text);
    cr_expect_eq(variants->facts.checked.reason, CASES[i].reason, "case %zu", i);
    cr_expect_eq(!variants->text, CASES[i].reason != PTX_ACCEPTED, "case %zu", i);
  }
}
