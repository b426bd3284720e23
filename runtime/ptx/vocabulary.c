#include "ptx/vocabulary.h"

#include <stdlib.h>

typedef struct {
  const char *name;
  int meaning;
} word_t;

/* Both tables are in ASCII order, for a binary search. */
/* clang-format off */

/* Some instructions are left out on purpose. setmaxnreg depends on how many registers the kernel was given, which differs
 * in a variant. The tcgen05 family has not been tried. */
static const word_t OPCODES[] = {
    {"abs", OPCODE_PLAIN}, {"activemask", OPCODE_ACTIVEMASK}, {"add", OPCODE_FUSIBLE}, {"addc", OPCODE_PLAIN},
    {"alloca", OPCODE_PLAIN}, {"and", OPCODE_PLAIN}, {"applypriority", OPCODE_PLAIN}, {"atom", OPCODE_ATOMIC},
    {"bar", OPCODE_BARRIER}, {"barrier", OPCODE_BARRIER}, {"bfe", OPCODE_PLAIN}, {"bfi", OPCODE_PLAIN},
    {"bfind", OPCODE_PLAIN}, {"bmsk", OPCODE_PLAIN}, {"bra", OPCODE_PLAIN}, {"brev", OPCODE_PLAIN},
    {"brkpt", OPCODE_PLAIN}, {"brx", OPCODE_PLAIN}, {"call", OPCODE_CALL}, {"clusterlaunchcontrol", OPCODE_CLUSTER},
    {"clz", OPCODE_PLAIN}, {"cnot", OPCODE_PLAIN}, {"copysign", OPCODE_PLAIN}, {"cos", OPCODE_PLAIN},
    {"cp", OPCODE_PLAIN}, {"createpolicy", OPCODE_PLAIN}, {"cvt", OPCODE_CVT}, {"cvta", OPCODE_CVTA},
    {"discard", OPCODE_PLAIN}, {"div", OPCODE_PLAIN}, {"dp2a", OPCODE_PLAIN}, {"dp4a", OPCODE_PLAIN},
    {"elect", OPCODE_PLAIN}, {"ex2", OPCODE_PLAIN}, {"exit", OPCODE_PLAIN}, {"fence", OPCODE_PLAIN},
    {"fma", OPCODE_PLAIN}, {"fns", OPCODE_PLAIN}, {"getctarank", OPCODE_CLUSTER},
    {"griddepcontrol", OPCODE_GRIDDEPCONTROL}, {"isspacep", OPCODE_ISSPACEP}, {"istypep", OPCODE_TEXTURE},
    {"ld", OPCODE_LD}, {"ldmatrix", OPCODE_PLAIN}, {"ldu", OPCODE_LDU}, {"lg2", OPCODE_PLAIN}, {"lop3", OPCODE_PLAIN},
    {"mad", OPCODE_PLAIN}, {"mad24", OPCODE_PLAIN}, {"madc", OPCODE_PLAIN}, {"mapa", OPCODE_CLUSTER},
    {"match", OPCODE_PLAIN}, {"max", OPCODE_PLAIN}, {"mbarrier", OPCODE_PLAIN}, {"membar", OPCODE_PLAIN},
    {"min", OPCODE_PLAIN}, {"mma", OPCODE_PLAIN}, {"mov", OPCODE_MOV}, {"movmatrix", OPCODE_PLAIN},
    {"mul", OPCODE_FUSIBLE}, {"mul24", OPCODE_PLAIN}, {"multimem", OPCODE_PLAIN}, {"nanosleep", OPCODE_PLAIN},
    {"neg", OPCODE_PLAIN}, {"not", OPCODE_PLAIN}, {"or", OPCODE_PLAIN}, {"pmevent", OPCODE_PLAIN},
    {"popc", OPCODE_PLAIN}, {"prefetch", OPCODE_PLAIN}, {"prefetchu", OPCODE_PLAIN}, {"prmt", OPCODE_PLAIN},
    {"rcp", OPCODE_PLAIN}, {"red", OPCODE_ATOMIC}, {"redux", OPCODE_PLAIN}, {"rem", OPCODE_PLAIN},
    {"ret", OPCODE_PLAIN}, {"rsqrt", OPCODE_PLAIN}, {"sad", OPCODE_PLAIN}, {"selp", OPCODE_PLAIN},
    {"set", OPCODE_PLAIN}, {"setp", OPCODE_PLAIN}, {"shf", OPCODE_PLAIN}, {"shfl", OPCODE_WARP}, {"shl", OPCODE_PLAIN},
    {"shr", OPCODE_PLAIN}, {"sin", OPCODE_PLAIN}, {"slct", OPCODE_PLAIN}, {"sqrt", OPCODE_PLAIN}, {"st", OPCODE_ST},
    {"stackrestore", OPCODE_PLAIN}, {"stacksave", OPCODE_PLAIN}, {"stmatrix", OPCODE_PLAIN}, {"sub", OPCODE_FUSIBLE},
    {"subc", OPCODE_PLAIN}, {"suld", OPCODE_TEXTURE}, {"suq", OPCODE_TEXTURE}, {"sured", OPCODE_TEXTURE},
    {"sust", OPCODE_TEXTURE}, {"szext", OPCODE_PLAIN}, {"tanh", OPCODE_PLAIN}, {"tensormap", OPCODE_PLAIN},
    {"testp", OPCODE_PLAIN}, {"tex", OPCODE_TEXTURE}, {"tld4", OPCODE_TEXTURE}, {"trap", OPCODE_PLAIN},
    {"txq", OPCODE_TEXTURE}, {"vabsdiff", OPCODE_PLAIN}, {"vabsdiff2", OPCODE_PLAIN}, {"vabsdiff4", OPCODE_PLAIN},
    {"vadd", OPCODE_PLAIN}, {"vadd2", OPCODE_PLAIN}, {"vadd4", OPCODE_PLAIN}, {"vavrg2", OPCODE_PLAIN},
    {"vavrg4", OPCODE_PLAIN}, {"vmad", OPCODE_PLAIN}, {"vmax", OPCODE_PLAIN}, {"vmax2", OPCODE_PLAIN},
    {"vmax4", OPCODE_PLAIN}, {"vmin", OPCODE_PLAIN}, {"vmin2", OPCODE_PLAIN}, {"vmin4", OPCODE_PLAIN},
    {"vote", OPCODE_WARP}, {"vset", OPCODE_PLAIN}, {"vset2", OPCODE_PLAIN}, {"vset4", OPCODE_PLAIN},
    {"vshl", OPCODE_PLAIN}, {"vshr", OPCODE_PLAIN}, {"vsub", OPCODE_PLAIN}, {"vsub2", OPCODE_PLAIN},
    {"vsub4", OPCODE_PLAIN}, {"wgmma", OPCODE_PLAIN}, {"wmma", OPCODE_PLAIN}, {"xor", OPCODE_PLAIN},
};

/* Besides the special registers, PTX predefines the constant WARP_SZ and the sink `_`. */
static const word_t SPECIALS[] = {
    {"%aggr_smem_size", SPECIAL_CLUSTER}, {"%clock", SPECIAL_PLAIN}, {"%clock64", SPECIAL_PLAIN},
    {"%clock_hi", SPECIAL_PLAIN}, {"%cluster_ctaid", SPECIAL_CLUSTER}, {"%cluster_ctarank", SPECIAL_CLUSTER},
    {"%cluster_nctaid", SPECIAL_CLUSTER}, {"%cluster_nctarank", SPECIAL_CLUSTER}, {"%clusterid", SPECIAL_CLUSTER},
    {"%ctaid", SPECIAL_CTAID}, {"%dynamic_smem_size", SPECIAL_PLAIN}, {"%envreg0", SPECIAL_COOPERATIVE},
    {"%envreg1", SPECIAL_COOPERATIVE}, {"%envreg2", SPECIAL_COOPERATIVE}, {"%globaltimer", SPECIAL_PLAIN},
    {"%globaltimer_hi", SPECIAL_PLAIN}, {"%globaltimer_lo", SPECIAL_PLAIN}, {"%gridid", SPECIAL_GRIDID},
    {"%is_explicit_cluster", SPECIAL_CLUSTER}, {"%laneid", SPECIAL_PLAIN}, {"%lanemask_eq", SPECIAL_PLAIN},
    {"%lanemask_ge", SPECIAL_PLAIN}, {"%lanemask_gt", SPECIAL_PLAIN}, {"%lanemask_le", SPECIAL_PLAIN},
    {"%lanemask_lt", SPECIAL_PLAIN}, {"%nclusterid", SPECIAL_CLUSTER}, {"%nctaid", SPECIAL_NCTAID},
    {"%nsmid", SPECIAL_PLAIN}, {"%ntid", SPECIAL_PLAIN}, {"%nwarpid", SPECIAL_PLAIN},
    {"%reserved_smem_offset_0", SPECIAL_PLAIN}, {"%reserved_smem_offset_1", SPECIAL_PLAIN},
    {"%reserved_smem_offset_begin", SPECIAL_PLAIN}, {"%reserved_smem_offset_cap", SPECIAL_PLAIN},
    {"%reserved_smem_offset_end", SPECIAL_PLAIN}, {"%smid", SPECIAL_PLAIN}, {"%tid", SPECIAL_PLAIN},
    {"%total_smem_size", SPECIAL_PLAIN}, {"%warpid", SPECIAL_PLAIN}, {"WARP_SZ", SPECIAL_PLAIN}, {"_", SPECIAL_PLAIN},
};
/* clang-format on */

static int compare_word(const void *key, const void *element) {
  const span_t *name = key;
  const word_t *word = element;
  for (size_t i = 0; i < name->size; i++)
    if (name->at[i] != word->name[i]) return name->at[i] - word->name[i];
  return word->name[name->size] ? -1 : 0;
}

opcode_t opcode_named(span_t name) {
  const word_t *word = bsearch(&name, OPCODES, COUNT_OF(OPCODES), sizeof *word, compare_word);
  return word ? (opcode_t)word->meaning : OPCODE_UNKNOWN;
}

special_t special_named(span_t name) {
  const word_t *word = bsearch(&name, SPECIALS, COUNT_OF(SPECIALS), sizeof *word, compare_word);
  return word ? (special_t)word->meaning : SPECIAL_UNKNOWN;
}

uint32_t type_bytes(span_t keyword) {
  static const word_t TYPES[] = {{".b8", 1},  {".u8", 1},  {".s8", 1},  {".b16", 2}, {".u16", 2},  {".s16", 2},
                                 {".f16", 2}, {".b32", 4}, {".u32", 4}, {".s32", 4}, {".f32", 4},  {".f16x2", 4},
                                 {".b64", 8}, {".u64", 8}, {".s64", 8}, {".f64", 8}, {".b128", 16}};
  for (size_t i = 0; i < COUNT_OF(TYPES); i++)
    if (span_is(keyword, TYPES[i].name)) return (uint32_t)TYPES[i].meaning;
  return 0;
}

bool is_float_type(span_t keyword) {
  static const char *const TYPES[] = {".f16", ".f16x2", ".bf16", ".bf16x2", ".f32", ".f32x2", ".f64"};
  return SPAN_IS_AMONG(keyword, TYPES);
}

/* Thrust and libcu++ define empty objects, such as thrust::seq, in every file that includes them. */
static bool is_empty_library_object(span_t name, uint64_t size) {
  if (size != 1 || !span_starts_with(name, "_ZN")) return false;
  return span_contains(name, "4cuda3std") || span_contains(name, "6thrust");
}

bool is_compilers_constant(span_t name, uint64_t size) {
  /* These are string literals, the names of functions for assert, the tables of the mathematical functions, the initial
   * values of local arrays, and the tables of switches. C++ reserves each prefix, or cannot spell it. */
  static const char *const PREFIXES[] = {
      "$str$",     "_$_str",    "__unnamed_",    "__func___$_", "__PRETTY_FUNCTION___$_",
      "__cudart_", "__const_$", "switch_$_table"};
  for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
    if (span_starts_with(name, PREFIXES[i])) return true;
  return span_is(name, "$str") || is_empty_library_object(name, size);
}

bool is_system_call(span_t name) {
  static const char *const NAMES[] = {"vprintf", "malloc", "free", "__assertfail"};
  return SPAN_IS_AMONG(name, NAMES);
}

bool uses_device_heap(span_t function_name) {
  return span_is(function_name, "malloc") || span_is(function_name, "free");
}

bool launches_from_device(span_t function_name) {
  return span_starts_with(function_name, "__cudaCDP") || span_starts_with(function_name, "cudaLaunchDevice") ||
         span_starts_with(function_name, "cudaGetParameterBuffer") || span_is(function_name, "cudaGraphLaunch");
}
