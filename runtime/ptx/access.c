#include "ptx/access.h"

#include "ptx/ledger.h"
#include "ptx/verdict.h"

enum { LARGEST_GRANULE = 4 /* A footprint has room for the hash of one word. */ };

static bool has_any(const function_t *function, const statement_t *statement, const char *const *modifiers) {
  for (; *modifiers; modifiers++)
    if (has_modifier(function, statement, *modifiers)) return true;
  return false;
}
#define HAS_ANY(function, statement, ...) has_any(function, statement, (const char *const[]){__VA_ARGS__, NULL})

static bool is_named(const function_t *function, const statement_t *statement, const char *name) {
  return term_is(function, statement->name, name);
}

/* Accesses --------------------------------------------------------------------------------------------------------- */

/* PTX counts a volatile access as an atomic one. Older code passes messages between blocks by loads and stores that go
 * past the L1 cache, so those count too. */
static bool acts_atomically(const function_t *function, const statement_t *statement) {
  return HAS_ANY(function, statement, ".volatile", ".relaxed", ".acquire", ".release", ".cg", ".cv", ".wt");
}

static uint32_t kind_with_conflicts(uint32_t kind) {
  uint32_t conflicts = HOW_WRITES;
  if (kind == HOW_READS) conflicts |= HOW_WRITES_ATOMICALLY;
  if (kind == HOW_WRITES_ATOMICALLY) conflicts |= HOW_READS;
  if (kind == HOW_WRITES) conflicts = HOW_KINDS;
  return kind | conflicts << HOW_CONFLICTS_SHIFT;
}

/* Returns 0 if the type is not known. */
static uint32_t operand_bytes(const function_t *function, const statement_t *statement) {
  uint32_t size = 0, lanes = 1;
  for (uint32_t index = statement->name + 1; index < statement->operands; index++) {
    span_t modifier = term_at(function, index)->token.text;
    if (span_is(modifier, ".v2") || span_is(modifier, ".v4") || span_is(modifier, ".v8"))
      lanes = (uint32_t)(modifier.at[2] - '0');
    else if (span_is(modifier, ".bf16")) size = 2;
    else if (span_is(modifier, ".bf16x2")) size = 4;
    else if (type_bytes(modifier)) size = type_bytes(modifier);
  }
  return size * lanes;
}

/* `cp.async.ca.shared.global [to], [from], 16` may go on with a limit, and then with a cache policy. */
static memory_access_t describe_copy(const function_t *function, const statement_t *copy) {
  memory_access_t access = {kind_with_conflicts(HOW_READS) | HOW_NEEDS_CONTENTS,
                            .address = operand_at(function, copy, 1)};
  range_t size = operand_at(function, copy, 2);
  uint64_t bytes = 0;
  if (size.count == 1 && token_to_integer(&term_at(function, size.first)->token, &bytes) && bytes <= WIDEST_ACCESS)
    access.bytes = (uint32_t)bytes;
  range_t fourth = operand_at(function, copy, 3);
  const local_t *local = fourth.count ? term_local(function, fourth.first) : NULL;
  bool is_policy = local ? local->size == sizeof(uint64_t)
                         : has_modifier(function, copy, ".L2::cache_hint") && !operand_at(function, copy, 4).count;
  if (!is_policy) access.limit = fourth;
  return access;
}

static memory_access_t describe_simple(const function_t *function, const statement_t *statement) {
  bool is_atomic = acts_atomically(function, statement);
  uint32_t how = HOW_NEEDS_CONTENTS;
  if (statement->opcode == OPCODE_ST)
    how = kind_with_conflicts(is_atomic ? HOW_WRITES_ATOMICALLY : HOW_WRITES) | HOW_STORES;
  else if (statement->opcode != OPCODE_ATOMIC) how |= kind_with_conflicts(is_atomic ? HOW_READS_ATOMICALLY : HOW_READS);
  else if (has_modifier(function, statement, ".exch")) how = kind_with_conflicts(HOW_WRITES_ATOMICALLY);
  else how |= kind_with_conflicts(has_modifier(function, statement, ".cas") ? HOW_SWAPS : HOW_WRITES_ATOMICALLY);
  if (!has_modifier(function, statement, ".global")) how |= HOW_GENERIC;
  bool has_result = statement->opcode != OPCODE_ST && !is_named(function, statement, "red");
  return (memory_access_t){how, operand_bytes(function, statement), operand_at(function, statement, has_result)};
}

/* Whether an instruction other than a simple access or copy may touch global memory. */
static bool hides_its_addresses(const function_t *function, const statement_t *statement) {
  if (is_named(function, statement, "cp")) return HAS_ANY(function, statement, ".global", ".tensor");
  if (is_named(function, statement, "wmma"))
    return HAS_ANY(function, statement, ".load", ".store") && !has_modifier(function, statement, ".shared");
  return statement->opcode == OPCODE_TEXTURE || is_named(function, statement, "multimem") ||
         is_named(function, statement, "tensormap") || is_named(function, statement, "discard");
}

memory_access_t memory_access(const function_t *function, const statement_t *statement) {
  const memory_access_t none = {0}, untraceable = {.is_untraceable = true};
  if (statement->kind != STATEMENT_INSTRUCTION) return none;
  opcode_t opcode = statement->opcode;
  memory_access_t access;
  if (opcode == OPCODE_LD || opcode == OPCODE_LDU || opcode == OPCODE_ST || opcode == OPCODE_ATOMIC) {
    if (HAS_ANY(function, statement, ".shared", ".local", ".param", ".const")) return none;
    if (HAS_ANY(function, statement, ".async", ".bulk")) return untraceable;
    access = describe_simple(function, statement);
  } else if (is_named(function, statement, "cp") && HAS_ANY(function, statement, ".ca", ".cg")) {
    access = describe_copy(function, statement);
  } else {
    return hides_its_addresses(function, statement) ? untraceable : none;
  }

  range_t address = access.address;
  if (address.count < 3 || !term_is(function, address.first, "[") ||
      !term_is(function, address.first + address.count - 1, "]"))
    return untraceable;
  /* A variable that the instruction names is in shared or local memory, or is one of the compiler's constants. */
  const local_t *base = term_local(function, address.first + 1);
  if (term_at(function, address.first + 1)->meaning == MEANS_ITEM || (base && base->space != SPACE_REGISTER))
    return none;
  bool has_known_size = access.bytes && access.bytes <= WIDEST_ACCESS && !(access.bytes & (access.bytes - 1));
  if (!has_known_size || (base && base->size != sizeof(uint64_t))) return untraceable;
  access.how |= (uint32_t)__builtin_ctz(access.bytes) << HOW_WIDTH_SHIFT;
  return access;
}

/* Order among blocks ----------------------------------------------------------------------------------------------- */

static bool is_fence(const function_t *function, const statement_t *statement) {
  return is_named(function, statement, "fence") || is_named(function, statement, "membar");
}

/* These order the blocks of a cluster, even where they do not say `.release` or `.acquire`. */
static bool is_cluster_barrier(const function_t *function, const statement_t *statement) {
  return (statement->opcode == OPCODE_BARRIER || is_named(function, statement, "mbarrier")) &&
         HAS_ANY(function, statement, ".cluster", ".shared::cluster");
}

bool may_release(const function_t *function, const statement_t *statement) {
  if (statement->kind != STATEMENT_INSTRUCTION) return false;
  if (is_cluster_barrier(function, statement)) return !has_modifier(function, statement, ".wait");
  return !has_modifier(function, statement, ".cta") &&
         (is_fence(function, statement) || HAS_ANY(function, statement, ".release", ".acq_rel"));
}

/* A read by itself does not acquire. But CUDA's own examples leave out the fence after one, and work. */
bool may_acquire(const function_t *function, const statement_t *statement) {
  if (statement->kind != STATEMENT_INSTRUCTION) return false;
  if (is_fence(function, statement)) return !has_modifier(function, statement, ".cta");
  if (is_cluster_barrier(function, statement) || is_named(function, statement, "mbarrier")) return true;
  if (has_modifier(function, statement, ".shared")) return HAS_ANY(function, statement, ".acquire", ".acq_rel");
  return is_named(function, statement, "atom") ||
         (statement->opcode == OPCODE_LD && acts_atomically(function, statement));
}

/* The kernel as a whole -------------------------------------------------------------------------------------------- */

static bool takes_carry(const function_t *function, const statement_t *statement) {
  return is_named(function, statement, "addc") || is_named(function, statement, "subc") ||
         is_named(function, statement, "madc");
}

static void analyze_function(parsed_kernel_t *kernel, const function_t *function, ptx_verdict_t *verdict) {
  /* The checker lies outside the function, and so cannot name a constant that the function declares. */
  FOR_EACH (local, function->locals)
    if (local->space == SPACE_MODULE) verdict_note(verdict, PTX_UNTRACEABLE, local->name);

  bool has_lost_carry = false; /* A check is a call, which need not keep the carry flag. */
  FOR_EACH (statement, function->statements) {
    if (statement->kind != STATEMENT_INSTRUCTION) continue;
    memory_access_t access = memory_access(function, statement);
    if (access.is_untraceable || (has_lost_carry && takes_carry(function, statement)))
      verdict_note(verdict, PTX_UNTRACEABLE, statement_head(function, statement));
    if (access.how) has_lost_carry = true;
    if (has_modifier(function, statement, ".cc")) has_lost_carry = false;
    if (access.how & HOW_ANY_WRITE) kernel->facts.granule = MIN(kernel->facts.granule, access.bytes);
    if (may_release(function, statement)) kernel->facts.orders_blocks = true;
  }
}

void accesses_analyze(parsed_kernel_t *kernel, ptx_verdict_t *verdict) {
  kernel->facts.granule = LARGEST_GRANULE;
  FOR_EACH (reached, kernel->reached)
    if (reached->function) analyze_function(kernel, reached->function, verdict);
}
