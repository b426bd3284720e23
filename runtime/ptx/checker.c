/* An access is first looked up among the ledger's views. If the view has footprints, each granule of the access is
 * then compared with its footprint, and added to it by a compare-and-swap.
 *
 * A footprint keeps the accesses of one block, its *owner*, and only the kinds of the other blocks' accesses:
 *
 *   low word    the owner's number, the owner's kinds, the others' kinds, and whether any block has written
 *   high word   how often the owner had released, and a hash of the value that was stored, or 0
 *
 * Say that blocks 3 and 5 each read a sum and then store it. Block 3 reads first, and becomes the owner. The read of
 * block 5 joins the others' kinds. If block 5 stores next, it races with the owner's read. If block 3 does, it races
 * with the others' read. But if block 3 had released since its access, and block 5 had acquired, the two may be
 * ordered. Then block 5 becomes the owner, and nothing is found. Whatever a footprint forgets can only hide a race. */
#include "ptx/checker.h"

#include "ptx/ledger.h"

#include <inttypes.h>

enum {
  KINDS_SHIFT = BLOCK_NUMBER_BITS,
  OTHERS_SHIFT = KINDS_SHIFT + HOW_KIND_BITS,
  WRITTEN_SHIFT = OTHERS_SHIFT + HOW_KIND_BITS,
  GRID_WORKSPACE_BYTES = 64,
  /* An access that was refused may leave a thread waiting for ever. Threads that exit early can make the others fault,
   * though, so a kernel first gets this long to end by itself. */
  PATIENCE_NS = 2000000000,
};
_Static_assert(WRITTEN_SHIFT == 31, "the fields fill the low word");
_Static_assert(sizeof(ledger_t) % WIDEST_ACCESS == 0 && sizeof(ledger_view_t) % WIDEST_ACCESS == 0,
               "views are loaded as vectors");

/* In the texts below, #NAME stands for one of these numbers. */
#define NUMBER(name) \
  { #name, name }
#define FINDING_FIELD(field) \
  { "finding_" #field, offsetof(ledger_t, finding.field) }
#define FIELD(prefix, type, field) \
  { #prefix #field, offsetof(type, field) }
static const struct {
  const char *name;
  uint64_t value;
} NUMBERS[] = {
    NUMBER(HOW_WRITES),
    NUMBER(HOW_WRITES_ATOMICALLY),
    NUMBER(HOW_KINDS),
    NUMBER(HOW_ANY_WRITE),
    NUMBER(HOW_KIND_BITS),
    NUMBER(HOW_CONFLICTS_SHIFT),
    NUMBER(HOW_STORES),
    NUMBER(HOW_NEEDS_CONTENTS),
    NUMBER(HOW_GENERIC),
    NUMBER(HOW_WIDTH_SHIFT),
    NUMBER(VIEW_READABLE),
    NUMBER(VIEW_WRITABLE),
    NUMBER(VIEW_HAS_FOOTPRINTS),
    NUMBER(VIEW_STARTS_UNWRITTEN),
    NUMBER(VIEW_FORBIDS_RACES),
    NUMBER(VIEW_OFF_LIMITS),
    NUMBER(FAULT_OUTSIDE),
    NUMBER(FAULT_MISALIGNED),
    NUMBER(FAULT_UNWRITTEN),
    NUMBER(FAULT_RACE),
    NUMBER(ORDER_ACQUIRES),
    NUMBER(ORDER_RELEASES),
    NUMBER(KINDS_SHIFT),
    NUMBER(OTHERS_SHIFT),
    NUMBER(WRITTEN_SHIFT),
    NUMBER(FOOTPRINT_BYTES),
    NUMBER(BLOCK_STATE_BYTES),
    NUMBER(GRID_WORKSPACE_BYTES),
    NUMBER(PATIENCE_NS),
    {"BLOCK_MASK", (1U << BLOCK_NUMBER_BITS) - 1},
    {"LEDGER_BYTES", sizeof(ledger_t)},
    {"VIEW_BYTES", sizeof(ledger_view_t)},
    FIELD(ledger_, ledger_t, zeros),
    FIELD(ledger_, ledger_t, discarded),
    FIELD(ledger_, ledger_t, deadline),
    FIELD(ledger_, ledger_t, block_states),
    FIELD(ledger_, ledger_t, allows_strangers),
    FIELD(view_, ledger_view_t, begin),
    FIELD(view_, ledger_view_t, pitch),
    FIELD(view_, ledger_view_t, shift),
    FIELD(view_, ledger_view_t, flags),
    FINDING_FIELD(fault),
    FINDING_FIELD(how),
    FINDING_FIELD(line),
    FINDING_FIELD(other_block),
    FINDING_FIELD(block),
    FINDING_FIELD(thread),
    FINDING_FIELD(address),
};

static uint64_t number_named(const writer_t *writer, span_t name) {
  uint32_t granule = writer->kernel->facts.granule;
  if (span_is(name, "GRANULE")) return granule;
  if (span_is(name, "GRANULE_BITS")) return (uint64_t)granule * 8;
  size_t index = 0;
  while (!span_is(name, NUMBERS[index].name)) index++;
  return NUMBERS[index].value;
}

static void write_template(writer_t *writer, const char *text) {
  for (const char *mark; (mark = strchr(text, '#'));) {
    write_span(writer, (span_t){text, (size_t)(mark - text)});
    span_t name = {mark + 1, strspn(mark + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")};
    write_format(writer, "%" PRIu64, number_named(writer, name));
    text = name.at + name.size;
  }
  write_text(writer, text);
}

/* clang-format off */

/* Pieces that are used more than once ------------------------------------------------------------------------------ */

/* Sets %p to whether a register has any of these bits. */
#define TEST(register, bits) " and.b32 %t, " register ", " bits ";\n setp.ne.u32 %p, %t, 0;\n"

#define FIND_BLOCK                       \
  " mov.u32 %block, %ctaid.z;\n"         \
  " mov.u32 %t, %nctaid.y;\n"            \
  " mov.u32 %u, %ctaid.y;\n"             \
  " mad.lo.u32 %block, %block, %t, %u;\n" \
  " mov.u32 %t, %nctaid.x;\n"            \
  " mov.u32 %u, %ctaid.x;\n"             \
  " mad.lo.u32 %block, %block, %t, %u;\n" \
  " and.b32 %block, %block, #BLOCK_MASK;\n"

/* Loads a block's state into %t, and leaves its address in %x. */
#define LOAD_STATE(block)                                      \
  " ld.global.nc.u64 %x, [%ledger+#ledger_block_states];\n"    \
  " mad.wide.u32 %x, " block ", #BLOCK_STATE_BYTES, %x;\n"     \
  " ld.volatile.global.u32 %t, [%x];\n"

/* Finds the first view that has the byte at %at and one of the flags in %u. It sets %view and %flags, and %y to the
 * bytes that are left in the row. If there is none, it goes to the label. */
#define FIND_VIEW(missed)                                    \
  " add.u64 %view, %ledger, #LEDGER_BYTES-#VIEW_BYTES;\n"    \
  " {\n"                                                     \
  "$next_view: .pragma \"nounroll\";\n"                      \
  " add.u64 %view, %view, #VIEW_BYTES;\n"                    \
  " ld.global.nc.v2.u64 {%x, %y}, [%view+#view_begin];\n"    \
  " setp.eq.u64 %p, %y, 0;\n"                                \
  " @%p bra " missed ";\n"                                   \
  " sub.u64 %x, %at, %x;\n"                                  \
  " setp.ge.u64 %p, %x, %y;\n"                               \
  " @%p bra $next_view;\n"                                   \
  " ld.global.nc.u32 %flags, [%view+#view_flags];\n"         \
  TEST("%flags", "%u")                                       \
  " @!%p bra $next_view;\n"                                  \
  " ld.global.nc.v2.u64 {%z, %y}, [%view+#view_pitch];\n"    \
  " setp.lt.u64 %p, %x, %z;\n"                               \
  " @%p bra $in_row;\n"                                      \
  " rem.u64 %x, %x, %z;\n"                                   \
  "$in_row:\n"                                               \
  " setp.ge.u64 %p, %x, %y;\n"                               \
  " @%p bra $next_view;\n"                                   \
  " sub.u64 %y, %y, %x;\n"                                   \
  " }\n"

/* Noting order ----------------------------------------------------------------------------------------------------- */

#define NOTE_ORDER_HEADER ".func " NOTE_ORDER "(.reg .b64 %ledger, .reg .b32 %flags)"

/* The instruction that follows makes the new state visible to whoever it orders. */
static const char NOTE_ORDER_TEXT[] =
    NOTE_ORDER_HEADER "\n{\n"
    " .reg .pred %p;\n"
    " .reg .b32 %t, %u, %block;\n"
    " .reg .b64 %x;\n"
    FIND_BLOCK
    LOAD_STATE("%block")
    " not.b32 %t, %t;\n"
    " and.b32 %t, %t, %flags;\n"
    TEST("%t", "#ORDER_ACQUIRES")
    " @%p red.global.or.b32 [%x], #ORDER_ACQUIRES;\n"
    TEST("%flags", "#ORDER_RELEASES")
    " @%p red.global.add.u32 [%x], #ORDER_RELEASES;\n"
    " ret;\n"
    "}\n";

/* Checking an access ----------------------------------------------------------------------------------------------- */

#define CHECK_ACCESS_HEADER                                                                             \
  ".func (.reg .b64 %target) " CHECK_ACCESS "(.reg .b64 %ledger, .reg .b64 %address, .reg .b32 %how, " \
  ".reg .b32 %bytes, .reg .b32 %line, .reg .b64 %value)"

/* %p, %t, %u, %x, %y and %z hold nothing for long. */
static const char BEGIN[] =
    CHECK_ACCESS_HEADER "\n{\n"
    " .reg .pred %p, %stores, %writes, %has_acquired, %is_unwritten;\n"
    " .reg .b32 %t, %u, %flags, %fault, %done, %block, %releases, %owner, %low, %high, %hash, %conflicts;\n"
    " .reg .b64 %x, %y, %z, %at, %view, %footprint, %old;\n"
    " mov.b64 %target, %address;\n"
    " setp.eq.u32 %p, %bytes, 0;\n"
    " @%p ret;\n"
    TEST("%how", "#HOW_GENERIC")
    " @%p isspacep.global %stores, %address;\n"
    " @!%p bra $is_global;\n"
    " @!%stores ret;\n"
    "$is_global:\n"
    " ld.volatile.global.u64 %x, [%ledger+#ledger_deadline];\n"
    " setp.eq.u64 %p, %x, 0;\n"
    " @%p bra $in_time;\n"
    " mov.u64 %y, %globaltimer;\n"
    " setp.gt.u64 %p, %y, %x;\n"
    " @%p exit;\n"
    "$in_time:\n"
    TEST("%how", "#HOW_STORES")
    " mov.pred %stores, %p;\n"
    TEST("%how", "#HOW_ANY_WRITE")
    " mov.pred %writes, %p;\n";

/* Each byte of a store must lie in a view. For another access one byte will do: an aligned vector may rightly reach past
 * the end of a view, and an atomic on a byte works on the whole word. */
static const char SEARCH_VIEWS[] =
    " mov.b64 %at, %address;\n"
    " selp.b32 %u, #VIEW_WRITABLE, #VIEW_READABLE, %writes;\n"
    "$search:\n"
    FIND_VIEW("$missed")
    " @!%stores bra $in_view;\n"
    " add.u64 %at, %at, %y;\n"
    " sub.u64 %x, %at, %address;\n"
    " cvt.u64.u32 %y, %bytes;\n"
    " setp.lt.u64 %p, %x, %y;\n"
    " @%p bra $search;\n"
    " bra $in_view;\n"
    "$missed:\n"
    " @%stores bra $in_no_view;\n"
    " add.u64 %at, %at, 1;\n"
    " sub.u64 %x, %at, %address;\n"
    " cvt.u32.u64 %t, %x;\n"
    " setp.lt.u32 %p, %t, %bytes;\n"
    " @%p bra $search;\n"
    " mov.b64 %at, %address;\n"
    "$in_no_view:\n";

static const char ALLOW_CONSTANT_SPACE[] =
    " isspacep.const %p, %address;\n"
    " @%p ret;\n";

static const char ALLOW_PARAMETERS[] =
    " isspacep.param %p, %address;\n"
    " @%p ret;\n";

/* The blocks of a cooperative launch meet in memory of the driver's. */
static const char ALLOW_GRID_WORKSPACE[] =
    " mov.u32 %t, %envreg2;\n"
    " mov.u32 %u, %envreg1;\n"
    " mov.b64 %x, {%t, %u};\n"
    " sub.u64 %y, %address, %x;\n"
    " setp.ne.u64 %p, %x, 0;\n"
    " setp.lt.and.u64 %p, %y, #GRID_WORKSPACE_BYTES, %p;\n"
    " @%p ret;\n";

static const char JUDGE_STRANGER[] =
    " ld.global.nc.u32 %t, [%ledger+#ledger_allows_strangers];\n"
    " setp.eq.u32 %p, %t, 0;\n"
    " @%p bra $outside;\n"
    " mov.b32 %u, #VIEW_OFF_LIMITS;\n"
    FIND_VIEW("$leave")
    "$outside:\n"
    " mov.b32 %fault, #FAULT_OUTSIDE;\n"
    " bra $refuse;\n";

static const char ENTER_VIEW[] =
    "$in_view:\n"
    " ld.global.nc.v2.u64 {%x, %footprint}, [%view+#view_shift];\n"
    " add.u64 %target, %address, %x;\n"
    " bfe.u32 %t, %how, #HOW_WIDTH_SHIFT, 3;\n"
    " cvt.u32.u64 %u, %target;\n"
    " bfe.u32 %u, %u, 0, %t;\n"
    " setp.ne.u32 %p, %u, 0;\n"
    " mov.b32 %fault, #FAULT_MISALIGNED;\n"
    " mov.b32 %done, 0;\n"
    " @%p bra $refuse_here;\n"
    TEST("%flags", "#VIEW_HAS_FOOTPRINTS")
    " @!%p ret;\n"
    " div.u64 %x, %target, #GRANULE;\n"
    " mad.lo.u64 %footprint, %x, #FOOTPRINT_BYTES, %footprint;\n"
    TEST("%flags", "#VIEW_STARTS_UNWRITTEN")
    " and.b32 %t, %how, #HOW_NEEDS_CONTENTS;\n"
    " setp.ne.and.u32 %is_unwritten, %t, 0, %p;\n"
    FIND_BLOCK;

static const char ASSUME_NO_ORDER[] =
    " mov.b32 %releases, 0;\n"
    " setp.ne.u32 %has_acquired, 0, 0;\n";

/* A count that has outgrown its field differs from every later one, so the block then always seems to have released. */
static const char LOAD_OWN_STATE[] =
    LOAD_STATE("%block")
    " div.u32 %releases, %t, #ORDER_RELEASES;\n"
    " min.u32 %releases, %releases, 0xffff;\n"
    " and.b32 %t, %t, #ORDER_ACQUIRES;\n"
    " setp.ne.u32 %has_acquired, %t, 0;\n";

/* Sets %conflicts to the kinds that would be a race. Two stores of one value are none. Once blocks have agreed on a value
 * in that way, a block that reads it may have stored it too, so the read is let through. */
static const char READ_FOOTPRINT[] =
    "$granule: .pragma \"nounroll\";\n"
    " mov.b32 %hash, 0;\n"
    " @!%stores bra $hashed;\n"
    " mad.wide.u32 %x, %done, 1, %value;\n"
    " ld.local.u#GRANULE_BITS %hash, [%x];\n"
    " mad.lo.u32 %hash, %hash, 0x9e3779b1, 0x7f4a7c15;\n"
    " shr.u32 %hash, %hash, 16;\n"
    " max.u32 %hash, %hash, 1;\n"
    "$hashed:\n"
    " ld.volatile.global.b64 %old, [%footprint];\n"
    "$retry:\n"
    " mov.b64 {%low, %high}, %old;\n"
    TEST("%low", "1<<#WRITTEN_SHIFT")
    " @%p setp.ne.u32 %is_unwritten, 0, 0;\n"
    TEST("%low", "#HOW_WRITES<<#OTHERS_SHIFT")
    " @%writes bra $compare;\n"
    " @%p bra $next_granule;\n"
    "$compare:\n"
    " bfe.u32 %conflicts, %how, #HOW_CONFLICTS_SHIFT, #HOW_KIND_BITS;\n"
    TEST("%flags", "#VIEW_FORBIDS_RACES")
    " selp.b32 %conflicts, %conflicts, 0, %p;\n"
    " shr.u32 %t, %high, 16;\n"
    " setp.eq.and.u32 %p, %t, %hash, %stores;\n"
    " @%p and.b32 %conflicts, %conflicts, #HOW_KINDS-#HOW_WRITES-#HOW_WRITES_ATOMICALLY;\n"
    TEST("%low", "#HOW_KINDS<<#KINDS_SHIFT")
    " @!%p bra $take;\n"
    " and.b32 %owner, %low, #BLOCK_MASK;\n"
    " setp.eq.u32 %p, %owner, %block;\n"
    " @%p bra $own;\n";

static const char TAKE_IF_ORDERED[] =
    " @!%has_acquired bra $unordered;\n"
    LOAD_STATE("%owner")
    " div.u32 %t, %t, #ORDER_RELEASES;\n"
    " and.b32 %u, %high, 0xffff;\n"
    " setp.ne.u32 %p, %t, %u;\n"
    " @%p bra $take;\n"
    "$unordered:\n";

/* Blocks that write different values leave a hash of 0, and so soon stop changing the footprint. */
static const char JOIN_OTHERS[] =
    " shr.u32 %u, %low, #KINDS_SHIFT;\n"
    TEST("%u", "%conflicts")
    " @%p bra $race;\n"
    " and.b32 %t, %how, #HOW_KINDS;\n"
    " shl.b32 %t, %t, #OTHERS_SHIFT;\n"
    " or.b32 %low, %low, %t;\n"
    " shr.u32 %t, %high, 16;\n"
    " setp.eq.u32 %p, %t, %hash;\n"
    " selp.b32 %u, %hash, 0, %p;\n"
    " bra $commit;\n";

/* The others' releases are not known, so a block that has acquired may follow them. What the owner did before its last
 * release is forgotten. A read of its own store is not kept, since another block may yet store the same value. */
static const char JOIN_OWN[] =
    "$take:\n"
    " and.b32 %low, %low, 1<<#WRITTEN_SHIFT;\n"
    " or.b32 %low, %low, %block;\n"
    " mov.b32 %high, %releases;\n"
    "$own:\n"
    " shr.u32 %u, %low, #OTHERS_SHIFT;\n"
    " and.b32 %t, %u, %conflicts;\n"
    " setp.ne.and.u32 %p, %t, 0, !%has_acquired;\n"
    " mov.b32 %owner, 0xffffffff;\n"
    " @%p bra $race;\n"
    " and.b32 %t, %high, 0xffff;\n"
    " setp.gt.u32 %p, %releases, %t;\n"
    " @%p bfi.b32 %low, 0, %low, #KINDS_SHIFT, #HOW_KIND_BITS;\n"
    " @%p bfi.b32 %high, %releases, %high, 0, 16;\n"
    " and.b32 %t, %low, #HOW_WRITES<<#KINDS_SHIFT;\n"
    " setp.ne.and.u32 %p, %t, 0, !%writes;\n"
    " @%p bra $next_granule;\n"
    " and.b32 %t, %how, #HOW_KINDS;\n"
    " shl.b32 %t, %t, #KINDS_SHIFT;\n"
    " or.b32 %low, %low, %t;\n"
    " mov.b32 %u, %hash;\n";

/* %u has the hash that a write leaves. A read counts as unwritten only if all of it is, since a struct has padding. */
static const char COMMIT[] =
    "$commit:\n"
    " @%writes bfi.b32 %high, %u, %high, 16, 16;\n"
    " @%writes or.b32 %low, %low, 1<<#WRITTEN_SHIFT;\n"
    " mov.b64 %x, {%low, %high};\n"
    " setp.eq.u64 %p, %x, %old;\n"
    " @%p bra $next_granule;\n"
    " atom.global.cas.b64 %x, [%footprint], %old, %x;\n"
    " setp.ne.u64 %p, %x, %old;\n"
    " mov.b64 %old, %x;\n"
    " @%p bra $retry;\n"
    "$next_granule:\n"
    " add.u64 %footprint, %footprint, #FOOTPRINT_BYTES;\n"
    " add.u32 %done, %done, #GRANULE;\n"
    " setp.lt.u32 %p, %done, %bytes;\n"
    " @%p bra $granule;\n"
    " @!%is_unwritten ret;\n"
    " mov.b32 %fault, #FAULT_UNWRITTEN;\n"
    " mov.b32 %done, 0;\n"
    " bra $refuse_here;\n";

#define KEEP(special, field) " mov.u32 %t, " special ";\n st.global.u32 [%ledger+" field "], %t;\n"

static const char REFUSE[] =
    "$race:\n"
    " mov.b32 %fault, #FAULT_RACE;\n"
    "$refuse_here:\n"
    " mad.wide.u32 %at, %done, 1, %target;\n"
    "$refuse:\n"
    " selp.b64 %x, #ledger_discarded, #ledger_zeros, %writes;\n"
    " add.u64 %x, %ledger, %x;\n"
    " cvta.global.u64 %target, %x;\n"
    " ld.volatile.global.u32 %t, [%ledger+#finding_fault];\n"
    " setp.ne.u32 %p, %t, 0;\n"
    " @%p ret;\n"
    " atom.global.cas.b32 %t, [%ledger+#finding_fault], 0, %fault;\n"
    " setp.ne.u32 %p, %t, 0;\n"
    " @%p ret;\n"
    " st.global.u32 [%ledger+#finding_how], %how;\n"
    " st.global.u32 [%ledger+#finding_line], %line;\n"
    " st.global.u64 [%ledger+#finding_address], %at;\n"
    " setp.eq.u32 %p, %fault, #FAULT_RACE;\n"
    " @%p st.global.u32 [%ledger+#finding_other_block], %owner;\n"
    KEEP("%ctaid.x", "#finding_block") KEEP("%ctaid.y", "#finding_block+4") KEEP("%ctaid.z", "#finding_block+8")
    KEEP("%tid.x", "#finding_thread") KEEP("%tid.y", "#finding_thread+4") KEEP("%tid.z", "#finding_thread+8")
    " mov.u64 %x, %globaltimer;\n"
    " add.u64 %x, %x, #PATIENCE_NS;\n"
    " st.volatile.global.u64 [%ledger+#ledger_deadline], %x;\n"
    "$leave:\n"
    " ret;\n"
    "}\n";

/* clang-format on */

/* Such as string literals, and the tables behind sinf. */
static void allow_compilers_constants(writer_t *writer) {
  const parsed_kernel_t *kernel = writer->kernel;
  FOR_EACH (reached, kernel->reached) {
    const item_t *item = &kernel->module->items.items[reached->item];
    if (item->kind != ITEM_VARIABLE || !item->is_global) continue;
    write_text(writer, " cvta.global.u64 %x, ");
    write_span(writer, item->name);
    write_format(writer, ";\n sub.u64 %%x, %%address, %%x;\n setp.lt.u64 %%p, %%x, %" PRIu64 ";\n @%%p ret;\n",
                 item->size);
  }
}

static bool converts_address_of(const parsed_kernel_t *kernel, const char *space) {
  FOR_EACH (reached, kernel->reached) {
    if (!reached->function) continue;
    FOR_EACH (statement, reached->function->statements)
      if (statement->opcode == OPCODE_CVTA && has_modifier(reached->function, statement, space)) return true;
  }
  return false;
}

void checker_declare(writer_t *writer) {
  write_text(writer, CHECK_ACCESS_HEADER ";\n");
  if (writer->kernel->facts.orders_blocks) write_template(writer, NOTE_ORDER_TEXT);
}

void checker_define(writer_t *writer) {
  const parsed_kernel_t *kernel = writer->kernel;
  write_template(writer, BEGIN);
  write_template(writer, SEARCH_VIEWS);
  /* The generic addresses of these two spaces count as global ones. */
  if (converts_address_of(kernel, ".const")) write_template(writer, ALLOW_CONSTANT_SPACE);
  if (converts_address_of(kernel, ".param")) write_template(writer, ALLOW_PARAMETERS);
  if (kernel->reads_grid_workspace) write_template(writer, ALLOW_GRID_WORKSPACE);
  allow_compilers_constants(writer);
  write_template(writer, JUDGE_STRANGER);
  write_template(writer, ENTER_VIEW);
  write_template(writer, kernel->facts.orders_blocks ? LOAD_OWN_STATE : ASSUME_NO_ORDER);
  write_template(writer, READ_FOOTPRINT);
  if (kernel->facts.orders_blocks) write_template(writer, TAKE_IF_ORDERED);
  write_template(writer, JOIN_OTHERS);
  write_template(writer, JOIN_OWN);
  write_template(writer, COMMIT);
  write_template(writer, REFUSE);
}
