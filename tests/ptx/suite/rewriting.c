/* What the variants of handwritten PTX say. */
#include "suite.h"

#define WAIT "griddepcontrol.wait; @%__kedge_releases griddepcontrol.launch_dependents;"
#define RETURN_IF_OUTSIDE "@%__kedge_is_outside ret.uni;"

static const char *indirect_entry(const ptx_variants_t *variants) {
  cr_assert(variants->indirect_name);
  return strstr(variants->text, variants->indirect_name);
}

Test(rewriting, gives_the_early_variant_a_wait_and_the_same_directives) {
  const ptx_variants_t *variants = rewrite_text(SM_90 ".entry k(.param .u64 p) .maxntid 64, 2 .minnctapersm 3 "
                                                      ".pragma \"nounroll\"; { again: bra again; }");
  cr_expect_str_eq(variants->early_name, "k__kedge_early");
  cr_expect_str_eq(variants->indirect_name, "k__kedge_indirect");
  cr_expect(variants->length == strlen(variants->text));
  EXPECT_TEXT(variants->text,
              ".entry k__kedge_early(.param .u64 p, .param .u32 __kedge_release)"
              ".maxntid 64, 2 .minnctapersm 3 .pragma \"nounroll\"; {",
              WAIT "again: bra again; }", ".entry k__kedge_indirect(", ".maxntid 64, 2 .minnctapersm 3");
}

static const char *early_text(const char *body) {
  const ptx_variants_t *variants = rewrite_text(
      test_format("%s.entry k(.param .u64 p) {%s ld.param.u64 %%a0, [p]; %s ret; }", SM_90, REGISTERS, body));
  char *text = test_format("%s", variants->text);
  *strstr(text, variants->indirect_name) = 0;
  return text;
}

Test(rewriting, computes_before_the_wait_and_waits_on_the_way_to_an_early_return) {
  EXPECT_TEXT(early_text("mov.u32 %r0, %tid.x; setp.lt.u32 %p0, %r0, 9; @!%p0 bra done;"
                         "cvta.to.global.u64 %a1, %a0; st.global.u32 [%a1], %r0; done:"),
              "ld.param.u64 %a0, [p]; mov.u32 %r0, %tid.x; setp.lt.u32 %p0, %r0, 9;"
              "@!%p0 griddepcontrol.wait; @!%p0 bra done; cvta.to.global.u64 %a1, %a0;",
              WAIT "st.global.u32 [%a1], %r0;");
}

Test(rewriting, waits_before_anything_that_could_see_another_kernel_or_pass_the_wait_by) {
  static const char *const FIRST[] = {"ld.global.u32 %r0, [%a0];",
                                      "ld.u32 %r0, [%a0];",
                                      "@%p0 st.global.u32 [%a0], %r0;",
                                      "atom.global.add.u32 %r0, [%a0], 1;",
                                      "prefetch.global.L1 [%a0];",
                                      "mov.u32 %r0, %clock;",
                                      "mov.u64 %a1, %globaltimer;",
                                      "@%p0 ret;",
                                      "@%p0 exit;",
                                      "bra done; done:",
                                      "@%p0 bra on; on: mov.u32 %r0, 1;",
                                      "again: @%p0 bra again;",
                                      "{ mov.u32 %r0, 1; }"};
  for (size_t i = 0; i < COUNT_OF(FIRST); i++) EXPECT_TEXT(early_text(FIRST[i]), test_format("%s%s", WAIT, FIRST[i]));
}

Test(rewriting, writes_only_what_is_requested) {
  const char *module = SM_90 KERNEL("");
  ptx_code_t *code = ptx_open_image(module, strlen(module));
  for (int which = 0; which < 4; which++) {
    ptx_request_t request = {.early = which & 1, .indirect = which & 2};
    ptx_variants_t variants;
    cr_assert(ptx_rewrite(code, &K_FOR(90, 90), &request, &variants) == KEDGE_OK);
    cr_expect(!variants.text == !which && !variants.early_name == !request.early &&
              !variants.indirect_name == !request.indirect);
    if (which)
      cr_expect(HAS(variants.text, "_early(") == request.early && HAS(variants.text, "_indirect(") == request.indirect);
    ptx_variants_clear(&variants);
  }
  ptx_close(code);
}

Test(rewriting, writes_only_what_the_kernel_reaches) {
  const char *text =
      rewrite_text(SM_90 ".file 1 \"{a.cu\", 5, 6 .func later(); .global .b8 $str[2] = {65};"
                         ".global .u32 spare; .func spare_function() { ret; } .entry spare_kernel() { ret; }"
                         ".func earlier() { .reg .b64 a; mov.u64 a, $str; call later, (); ret; }" KERNEL(
                             ".loc 1 2 3\n.loc 1 2 3, function_name $L+1, inlined_at 1 4 5\ncall earlier, "
                             "();") ".func later() { call earlier, (); ret; } .section .debug_str { $L: .b8 "
                                    "0 }")
          ->text;
  EXPECT_TEXT(text, ".func later();", "$str[2] = {65};", ".func earlier() {", ".func later() {", ".entry");
  cr_expect(!HAS(text, "spare") && !HAS(text, ".loc") && !HAS(text, ".file") && !HAS(text, ".section"), "%s", text);
}

Test(rewriting, makes_every_load_coherent) {
  const char *text =
      rewrite_text(SM_90 ".func f() {" REGISTERS "ld.global.cg.nc.v2.u32 {%r0, %r1}, [%a0]; ret; }" KERNEL(
                       "@!%p0 ld.global .nc.L1::no_allocate.u32 %r0, [%a0]; ldu.global.f32 %f0, [%a0]; call f;"))
          ->text;
  EXPECT_TEXT(text, "ld.global.cg.v2.u32 {%r0", "@!%p0 ld.global.L1::no_allocate.u32 %r0, [%a0]; ld.global.f32 %f0");
  cr_expect(!HAS(text, ".nc.") && !HAS(text, "ldu"), "%s", text);
}

Test(rewriting, raises_the_target_only_as_far_as_the_wait_needs) {
  EXPECT_TEXT(rewrite_text(HEADING("6.5", "sm_75") KERNEL(""))->text, ".version 7.8 .target sm_90 .address_size 64");
  EXPECT_TEXT(rewrite_text(HEADING("8.2", "sm_90a") KERNEL(""))->text, ".version 8.2 .target sm_90a .address_size");
  EXPECT_TEXT(rewrite_text(SM_90 KERNEL_WITH(".param .b8 p[4096]", ""))->text, ".version 8.1");

  const ptx_variants_t *old = rewrite_image(span_of(HEADING("6.5", "sm_75") KERNEL("")), K_FOR(75, 86));
  EXPECT_EACH(old, PTX_OLD_GPU, PTX_ACCEPTED);
  EXPECT_TEXT(old->text, ".version 6.5 .target sm_75", "__kedge_release)", RETURN_IF_OUTSIDE);
  cr_expect(!HAS(old->text, "griddepcontrol"));
}

Test(rewriting, reads_the_record_before_the_wait_unless_a_kernel_writes_it) {
  const char *module = SM_90 KERNEL_WITH(".param .u8 c, .param .align 8 .b8 s[16]",
                                         "@%p0 ld.param.s8 %r0, [c]; ld.param.v2.f32 {%f0, %f1}, [s+8];");
  ptx_code_t *code = ptx_open_image(module, strlen(module));
#define LOADS                                                                                       \
  "ld.global.v4.u32 {%__kedge_grid_x,", "ld.global.s8", "[%__kedge_record+16]", "ld.global.v2.f32", \
      "[%__kedge_record+32]"
#define COPIES "@%p0 mov.b32 %r0, %__kedge_value", "mov.f32 %f0, %__kedge_value", "mov.f32 %f1, %__kedge_value"
  EXPECT_TEXT(indirect_entry(rewrite_in(code, K_FOR(90, 90), false)), LOADS, WAIT, RETURN_IF_OUTSIDE, COPIES);
  EXPECT_TEXT(indirect_entry(rewrite_in(code, K_FOR(90, 90), true)), WAIT, LOADS, RETURN_IF_OUTSIDE, COPIES);
  ptx_close(code);
}

Test(rewriting, lets_only_far_blocks_with_no_work_return_before_the_wait) {
  const char *entry = indirect_entry(rewrite_text(SM_90 KERNEL("")));
  EXPECT_TEXT(entry, "%__kedge_scratch, %ctaid.x;", "setp.ge.u32 %__kedge_is_outside, %__kedge_scratch, 128;",
              "@%__kedge_is_outside ld.relaxed", RETURN_IF_OUTSIDE, WAIT, RETURN_IF_OUTSIDE);
}

/* A kernel that loads more of its parameter than is preloaded, and then does `more`. */
static const char *entry_with_many_loads(unsigned parameter_size, const char *more) {
  return indirect_entry(
      rewrite_text(test_format("%s.entry k(.param .align 8 .b8 s[%u]) {%s%s ld.param.u64 %%a1, [s+8]; %s ret; }", SM_90,
                               parameter_size, REGISTERS, repeated("ld.param.u64 %a0, [s];", 16), more)));
}

Test(rewriting, copies_a_record_with_many_loads_to_shared_memory) {
  EXPECT_TEXT(entry_with_many_loads(16, ""), ".b8 __kedge_copy[32];", "cp.async.ca.shared.global", WAIT,
              "cp.async.wait_all; bar.sync 0;", RETURN_IF_OUTSIDE, "ld.shared.u64 %a1, [%__kedge_parameter0+8];");
}

Test(rewriting, loads_the_rest_of_a_large_parameter_where_the_kernel_did) {
  const char *entries[] = {entry_with_many_loads(2048, ""), entry_with_many_loads(16, "st.shared.u32 [%r1], %r0;"),
                           entry_with_many_loads(16, "cvta.param.u64 %a3, s;")};
  for (size_t i = 0; i < COUNT_OF(entries); i++)
    EXPECT_TEXT(entries[i],
                RETURN_IF_OUTSIDE "  .reg .b64 %__kedge_parameter0;"
                                  "add.u64 %__kedge_parameter0, %__kedge_record, 16;",
                "ld.global.u64 %a1, [%__kedge_parameter0+8];");
}

Test(rewriting, says_whether_a_kernel_may_print) {
  const char *printing = SM_90 ".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);" KERNEL(
      "{ .param .b64 f; .param .b64 v; .param .b32 r; call (r), vprintf, (f, v); }");
  cr_expect(rewrite_text(printing)->facts.calls_system);
  cr_expect(!rewrite_text(SM_90 KERNEL(""))->facts.calls_system);
}

Test(rewriting, moves_addresses_of_parameters_into_the_record) {
  const char *entry =
      indirect_entry(rewrite_text(HEADING("8.3", "sm_90") ".func (.param .b32 y) f(.param .b64 x) { ret; }" KERNEL(
          "mov.b64 %a1, p; ld.param::entry.u32 %r0, [%a1+-4]; cvta.param.u64 %a2, %a1; cvta.param.u64 %a3, p;"
          "{ .param .b64 x; .param .b32 r; st.param.b64 [x], %a2; call (r), f, (x); ld.param.b32 %r0, [r]; }")));
  EXPECT_TEXT(entry,
              "mov.b64 %a1, %__kedge_parameter0; ld.global.u32 %r0, [%a1+-4]; cvta.global.u64 %a2, %a1;"
              "cvta.global.u64 %a3, %__kedge_parameter0;"
              "{ .param .b64 x; .param .b32 r; st.param.b64 [x], %a2; call (r), f, (x); ld.param.b32 %r0, [r]; }");
}

Test(rewriting, takes_the_grid_from_the_record) {
#define READS_GRID                                                                                                   \
  "mov.u32 %r0, %nctaid.x; mov.u32 %r1, %nctaid.y; cvt.u64.u32 %a1, %nctaid.z; mov.u32 %r2, %ctaid.z; mov.u32 %r3, " \
  "%ctaid.y;"
  const ptx_variants_t *variants = rewrite_text(SM_90 KERNEL(READS_GRID));
  EXPECT_TEXT(variants->text, READS_GRID, variants->indirect_name,
              "mov.u32 %r0, %__kedge_grid_x; mov.u32 %r1, %__kedge_grid_y; cvt.u64.u32 %a1, %__kedge_grid_z;"
              "mov.u32 %r2, %__kedge_block_z; mov.u32 %r3, %ctaid.y;");
}

static const ptx_variants_t *rewrite_with(const char *options, const char *module) {
  return rewrite_image(FATBIN({span_of(module), 90, 0, options}), K_FOR(90, 90));
}

Test(rewriting, honours_options_or_declines) {
#define ARITHMETIC "mul.f32 %f0, %f1, 1.5e-3; add.ftz.f32 %f0, %f0, %f2; sub.rz.f32 %f0, %f0, %f2; add.s32 %r0, %r0, 1;"
  const char *module = SM_90 KERNEL(ARITHMETIC);
  EXPECT_TEXT(rewrite_with(" --fmad false ", module)->text,
              "mul.rn.f32 %f0, %f1, 1.5e-3; add.rn.ftz.f32 %f0, %f0, %f2; sub.rz.f32 %f0, %f0, %f2; add.s32");
  EXPECT_TEXT(rewrite_with("-v -O3 --opt-level 3 -fmad=true -warn-spills --generate-line-info", module)->text,
              ARITHMETIC);
  EXPECT_TEXT(rewrite_with("-maxrregcount=40", module)->text, ".maxnreg 40 {", ".maxnreg 40 {");
  cr_expect(!HAS(rewrite_with("-maxrregcount=40", SM_90 ".entry k() .maxntid 32 { ret; }")->text, ".maxnreg"));

  EXPECT_DECLINED(rewrite_with("-v -O0", module), PTX_OPTIONS, "-O0");
  EXPECT_DECLINED(rewrite_with("--opt-level 1", module), PTX_OPTIONS, "--opt-level");
  EXPECT_DECLINED(rewrite_with("-dlcm=cg", module), PTX_OPTIONS, "-dlcm");
  EXPECT_DECLINED(rewrite_with("--maxrregcount", module), PTX_OPTIONS, "--maxrregcount");
  EXPECT_DECLINED(rewrite_with(" -g --return-at-end", module), PTX_DEBUG, NULL);
  EXPECT_DECLINED(rewrite_with("--compile-only", module), PTX_RELOCATABLE, NULL);
}

Test(rewriting, keeps_a_name_from_becoming_syntax) {
  span_t module = span_of(SM_90 KERNEL(""));
  EXPECT_DECLINED(rewrite_image(module, (ptx_query_t){"k(.param .u64 p) { trap; } .entry k", 90, 90}), PTX_NOT_FOUND,
                  NULL);
  EXPECT_DECLINED(rewrite_image(module, (ptx_query_t){"", 90, 90}), PTX_NOT_FOUND, NULL);
  EXPECT_ACCEPTED(rewrite_image(span_of(SM_90 ".entry $s$n() { ret; }"), (ptx_query_t){"$s$n", 90, 90}));
  EXPECT_DECLINED(rewrite_with("-\033[2J\n", SM_90 KERNEL("")), PTX_OPTIONS, "-?[2J?");
}
