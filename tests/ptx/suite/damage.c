/* Damaged, huge and deeply nested input is declined, and running out of memory is reported. */
#include "suite.h"

#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(damage, .timeout = 300);

#define RICH_MODULE                                                                                                    \
  SM_90 ".file 1 \"a.cu\" .pragma \"nounroll\"; .global .align 1 .b8 $str[3] = {65, 10}; .extern .shared .b8 s[];\n"   \
        ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n"                                       \
        ".func (.param .b32 y) f(.param .b64 x) {" REGISTERS "ld.param.u64 %a0, [x]; ld.global.nc.u32 %r0, [%a0+4];\n" \
        "st.param.b32 [y], %r0; ret; } /* a comment */\n" KERNEL_WITH(                                                 \
            ".param .u64 .ptr .align 4 p, .param .align 8 .b8 q[16]",                                                  \
            ".loc 1 2 3\nld.param.v2.u32 {%r0, %r1}, [q+8]; mov.b64 %a1, q; ld.param.u8 %h0, [%a1+-1]; // why\n"       \
            "cvta.param.u64 %a2, %a1; mov.u32 %r2, %nctaid.x; again: @!%p0 bra again; mov.u64 %a3, $str;\n"            \
            "{ .param .b64 x; .param .b32 y; st.param.b64 [x], %a2; call.uni (y), f, (x); call (y), vprintf, (x, x); " \
            "}\n"                                                                                                      \
            "st.shared.u8 [s], %h0; mul.f32 %f0, %f1, 0f3F800000;") ".section .debug_str { .b8 0 }"

static span_t rich_fatbin(uint64_t packing) {
  return FATBIN({make_cubin("v", ".nv.global"), 90, packing},
                {span_of(RICH_MODULE), 90, packing, "--fmad false -maxrregcount=32"});
}

/* Changes a byte, puts an extreme number in a field, or copies one part over another. */
static void mutate(char *bytes, size_t size, uint64_t *seed) {
  static const char SYNTAX[] = "{}[]();,.%@:<>+-\"/*\n 0_$";
  static const uint64_t EXTREMES[] = {0,       1,         63,         0x7fffffff,     0xffffffff,
                                      1 << 28, INT64_MAX, UINT64_MAX, UINT64_MAX - 63};
  size_t at = random_below(seed, (uint32_t)size), from = random_below(seed, (uint32_t)size);
  size_t field = at & ~(size_t)3, length = 1 + random_below(seed, 24), width = (size_t)2 << random_below(seed, 3);
  switch (random_below(seed, 5)) {
  case 0: bytes[at] = (char)random_below(seed, 256); break;
  case 1: bytes[at] = SYNTAX[random_below(seed, sizeof SYNTAX - 1)]; break;
  case 2: memcpy(bytes + field, &EXTREMES[random_below(seed, COUNT_OF(EXTREMES))], MIN(width, size - field)); break;
  case 3: memset(bytes + at, ' ', MIN(length, size - at)); break;
  default: memmove(bytes + at, bytes + from, MIN(length, size - MAX(at, from))); break;
  }
}

/* Each copy has a block of its exact size, so that a sanitizer sees a read past its end. */
static int fuzz_copy(span_t original, size_t size, uint32_t mutations, uint64_t *seed) {
  char *copy = malloc(size);
  cr_assert(copy);
  memcpy(copy, original.at, size);
  for (uint32_t i = 0; i < mutations; i++) mutate(copy, size, seed);
  int accepted = fuzz_image(copy, size);
  free(copy);
  return accepted;
}

/* Returns how many of the damaged copies were still accepted. */
static int fuzz(span_t original, uint64_t seed) {
  enum { TRIALS = 4000 };
  int accepted = 0;
  for (size_t size = 1; size < original.size; size++) fuzz_copy(original, size, 0, &seed);
  for (int trial = 0; trial < TRIALS; trial++)
    accepted += fuzz_copy(original, original.size, 1 + random_below(&seed, 3), &seed);
  cr_expect(accepted < TRIALS / 2, "only %d of %d were declined", TRIALS - accepted, TRIALS);
  return accepted;
}

Test(damage, to_ptx_never_crashes) {
  EXPECT_ACCEPTED(rewrite_text(RICH_MODULE));
  cr_expect(fuzz(span_of(RICH_MODULE), 1) > 0);
}

Test(damage, to_a_fatbin_never_crashes) {
  EXPECT_ACCEPTED(rewrite_image(rich_fatbin(0), K_FOR(90, 90)));
  cr_expect(fuzz(rich_fatbin(0), 2) > 0 && fuzz(rich_fatbin(LZ4), 3) > 0 && fuzz(rich_fatbin(ZSTD), 4) > 0);
}

Test(damage, to_a_cubin_never_crashes) { cr_expect(fuzz(make_cubin("v", ".nv.global"), 5) == 0); }

static const ptx_variants_t *rewrite_patched(uint64_t packing, size_t offset, size_t size, uint64_t value) {
  span_t fatbin = FATBIN({span_of(SM_90 KERNEL("")), 90, packing});
  memcpy((char *)fatbin.at + offset, &value, size);
  return rewrite_image(fatbin, K_FOR(0, 90));
}

Test(damage, to_each_field_of_a_fatbin_is_noticed) {
  enum { ENTRY = 16 };
  EXPECT_DECLINED(rewrite_patched(0, 4, 2, 2), PTX_MALFORMED, "version");
  EXPECT_DECLINED(rewrite_patched(0, 8, 8, UINT64_MAX - 8), PTX_MALFORMED, "size");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 2, 2, 0x102), PTX_MALFORMED, "version of an entry");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 4, 4, 0), PTX_MALFORMED, "size of an entry");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 8, 8, UINT64_MAX - 8), PTX_MALFORMED, "size of an entry");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 20, 4, 4000), PTX_MALFORMED, "options");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 28, 4, 80), PTX_MALFORMED, "holds PTX for sm_90");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 36, 4, 4000), PTX_MALFORMED, "file name");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 40, 8, 0x1011), PTX_MALFORMED, "flag");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 48, 8, 1), PTX_MALFORMED, "flag");
  EXPECT_DECLINED(rewrite_patched(0, ENTRY + 68, 4, 4000), PTX_MALFORMED, "options");
  EXPECT_DECLINED(rewrite_patched(ZSTD, ENTRY + 16, 4, 4000), PTX_MALFORMED, "compressed size");
  EXPECT_DECLINED(rewrite_patched(ZSTD, ENTRY + 56, 8, 4000), PTX_MALFORMED, "zstd");
  EXPECT_DECLINED(rewrite_patched(LZ4, ENTRY + 56, 8, 4000), PTX_MALFORMED, "LZ4");
  EXPECT_DECLINED(rewrite_patched(ZSTD, ENTRY + 56, 8, 1ULL << 40), PTX_TOO_LARGE, "MiB");
}

Test(damage, to_one_fatbin_declines_the_kernels_of_the_others) {
  span_t image = joined(FATBIN({span_of(SM_90 KERNEL("")), 90}), FATBIN({span_of("not PTX"), 90}));
  const ptx_variants_t *variants = rewrite_image(image, K_FOR(90, 90));
  EXPECT_DECLINED(variants, PTX_MALFORMED, "not");
  cr_expect(variants->facts.uses_variable == PTX_MAYBE);
}

Test(damage, to_the_syntax_is_named) {
  EXPECT_DECLINED(rewrite_text(SM_90 ".entry k() { ret;"), PTX_MALFORMED, "cut short");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("") "/* "), PTX_MALFORMED, "comment");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL(".pragma \"a;")), PTX_MALFORMED, "string");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("ld.u32 %r0, [%a0);")), PTX_MALFORMED, ")");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("#if 0")), PTX_MALFORMED, "0x23");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("a: a:")), PTX_MALFORMED, "twice");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL("") KERNEL("")), PTX_MALFORMED, "twice");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL_WITH(".param .align 3 .b8 p[3]", "")), PTX_MALFORMED, "alignment");
  EXPECT_DECLINED(rewrite_text(".version 8.0 .target sm_90 .address_size 32" KERNEL("")), PTX_MALFORMED, "32");
  EXPECT_ACCEPTED(
      rewrite_text("// saved on Windows\r\n.version 8.0\r\n.target sm_90\r\n.address_size 64\r\n" KERNEL("")));
}

static const ptx_variants_t *rewrite_body(const char *start, const char *piece, size_t count, const char *end) {
  return rewrite_text(test_format("%s.entry k() { %s%s%s }", SM_90, start, repeated(piece, count), end));
}

Test(damage, past_a_limit_is_declined) {
  EXPECT_ACCEPTED(rewrite_body("", "{", 63, repeated("}", 63)));
  EXPECT_DECLINED(rewrite_body("", "{", 1000000, repeated("}", 1000000)), PTX_TOO_LARGE, "nest");
  EXPECT_DECLINED(rewrite_body("mov.u32 _, ", "(", 1000000, ";"), PTX_TOO_LARGE, "nest");
  const char *constants = test_format("%s.global .b8 $str, $str$1 %s;", SM_90, repeated(" ", 9 << 20));
  EXPECT_DECLINED(rewrite_text(test_format("%s%s", constants, KERNEL("mov.u64 %a1, $str;"))), PTX_TOO_LARGE,
                  "constants");
  EXPECT_DECLINED(rewrite_body("bra ", "1 ", 1 << 22, ";"), PTX_TOO_LARGE, "tokens");
  EXPECT_DECLINED(rewrite_text(test_format("%s%s", SM_90, repeated(".func f();", (1 << 20) + 1))), PTX_TOO_LARGE,
                  "functions");
  EXPECT_DECLINED(rewrite_text(SM_90 KERNEL_WITH(".param .b64 p[4294967295][4294967]", "")), PTX_TOO_LARGE,
                  "parameters");
}

Test(damage, by_a_long_chain_of_calls_overflows_no_stack) {
  enum { DEPTH = 50000, LINE_BYTES = 64 };
  char *module = test_alloc((size_t)DEPTH * LINE_BYTES);
  char *end = module + sprintf(module, "%s.global .u32 v; .func f0() { st.global.u32 [v], 1; }", SM_90);
  for (int i = 1; i < DEPTH; i++) end += sprintf(end, ".func f%d() { call f%d; }", i, i - 1);
  sprintf(end, ".entry k() { call f%d; }", DEPTH - 1);
  EXPECT_DECLINED(rewrite_text(module), PTX_VARIABLE, "v");
}

/* The linker sends the library's allocations through these. */
static int allocations_until_failure;
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
static bool fails(void) { return allocations_until_failure > 0 && --allocations_until_failure == 0; }
void *__wrap_malloc(size_t size) { return fails() ? NULL : __real_malloc(size); }
void *__wrap_calloc(size_t count, size_t size) { return fails() ? NULL : __real_calloc(count, size); }
void *__wrap_realloc(void *block, size_t size) { return fails() ? NULL : __real_realloc(block, size); }

Test(damage, by_running_out_of_memory_leaves_the_handle_usable) {
  span_t image = joined(rich_fatbin(ZSTD), rich_fatbin(LZ4));
  const char *expected = rewrite_image(image, K_FOR(90, 90))->text;
  ptx_request_t request = {.early = true, .indirect = true};
  int failures = 0;
  for (kedge_status status = KEDGE_ERROR_NO_MEMORY; status != KEDGE_OK; failures++) {
    ptx_code_t *code = ptx_open_image(image.at, image.size);
    ptx_variants_t variants;
    allocations_until_failure = failures + 1;
    status = ptx_rewrite(code, &K_FOR(90, 90), &request, &variants);
    bool failed = allocations_until_failure == 0;
    allocations_until_failure = 0;
    cr_assert(status == (failed ? KEDGE_ERROR_NO_MEMORY : KEDGE_OK) && !variants.text == failed);
    if (failed) cr_assert(ptx_rewrite(code, &K_FOR(90, 90), &request, &variants) == KEDGE_OK);
    cr_assert_str_eq(variants.text, expected);
    ptx_variants_clear(&variants);
    ptx_close(code);
  }
  cr_expect(failures > 20);
}
