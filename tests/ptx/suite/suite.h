/* What the tests of runtime/ptx share: handwritten modules, made-up fatbins and cubins, and checks of verdicts. */
#ifndef TESTS_PTX_SUITE_H
#define TESTS_PTX_SUITE_H

#include "ptx/ptx.h"
#include "ptx/span.h"

#include <criterion/criterion.h>

#define HEADING(version, target) ".version " version "\n.target " target "\n.address_size 64\n"
#define SM_90 HEADING("8.0", "sm_90")

/* The kernel `k`, with one parameter `p` and some registers. */
#define REGISTERS ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<9>; .reg .f32 %f<9>; .reg .b64 %a<9>;\n"
#define KERNEL_WITH(parameters, body) ".visible .entry k(" parameters ") {\n" REGISTERS body "\nret;\n}\n"
#define KERNEL(body) KERNEL_WITH(".param .u64 p", "ld.param.u64 %a0, [p];\n" body)

/* Memory that lasts until the test ends. */
void *test_alloc(size_t size);
char *test_format(const char *format, ...) FORMAT(1, 2);
char *repeated(const char *text, size_t count);
span_t read_file(const char *path);

/* One entry of a made-up fatbin. */
typedef struct {
  span_t contents; /* a cubin or PTX */
  unsigned arch;
  uint64_t flags;      /* beyond those that every entry has */
  const char *options; /* for ptxas, or NULL */
} entry_t;

enum { DEBUG = 0x2, LZ4 = 0x2000, ZSTD = 0x8000, ARCH_SPECIFIC = 0x100000, FAMILY_SPECIFIC = 0x200000 };

span_t make_fatbin(const entry_t *, size_t count);
#define FATBIN(...) make_fatbin((entry_t[]){__VA_ARGS__}, COUNT_OF(((entry_t[]){__VA_ARGS__})))
span_t joined(span_t first, span_t second);
/* A cubin with the kernel `k`, and a variable of four bytes in a section, unless the variable is NULL. */
span_t make_cubin(const char *variable, const char *section);

/* Each rewrites into both variants, and keeps the result until the test ends. Where there is a ptxas, it must take the
 * module. */
const ptx_variants_t *rewrite_in(ptx_code_t *, ptx_query_t, bool reads_record_late);
const ptx_variants_t *rewrite_image(span_t image, ptx_query_t);
const ptx_variants_t *rewrite_text(const char *text); /* the kernel `k`, for sm_90 */

/* The same for the checked variant. */
const ptx_variants_t *rewrite_checked_image(span_t image, ptx_query_t);

#define K_FOR(virtual_arch, device_arch) ((ptx_query_t){"k", virtual_arch, device_arch})

/* Checks each variant's reason, that only accepted variants were written, and the detail unless that is NULL. */
void expect_verdicts(const ptx_variants_t *, ptx_reason_t early, ptx_reason_t indirect, const char *detail, int line);
#define EXPECT_EACH(variants, early, indirect) expect_verdicts(variants, early, indirect, NULL, __LINE__)
#define EXPECT_ACCEPTED(variants) EXPECT_EACH(variants, PTX_ACCEPTED, PTX_ACCEPTED)
#define EXPECT_DECLINED(variants, reason, detail) expect_verdicts(variants, reason, reason, detail, __LINE__)

/* Whether the text has these pieces in this order, whatever the spaces in either. */
bool has_in_order(const char *text, const char *const *pieces);
#define HAS(text, ...) has_in_order(text, (const char *[]){__VA_ARGS__, NULL})
#define EXPECT_TEXT(text, ...) cr_expect(HAS(text, __VA_ARGS__), "the module is:\n%s", text)

#endif
