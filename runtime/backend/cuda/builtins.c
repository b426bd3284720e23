/* The built-in kernels are PTX, so that the library builds without nvcc and runs on any GPU that the driver knows. */
#include "backend/cuda/builtins.h"

#include "backend/cuda/libraries.h"
#include "backend/tuning.h"

enum { TEXT_BYTES = 2048 };

/* The frame of the fills and the folds, which visits each element of a rectangle. %1$s names the kernel, %2$d is the
 * size of an element, %3$s the last parameter and %4$s what is done at %at, in column %x of row %y. */
static const char FRAME[] =
    ".version 7.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry %1$s(.param .u64 to, .param .u64 pitch, .param .u64 count, .param .u64 rows, .param .u64 fifth,\n"
    "                     %3$s) {\n"
    "  .reg .u64 %%to, %%pitch, %%count, %%end, %%fifth, %%sixth, %%i, %%step, %%x, %%y, %%at, %%from;\n"
    "  .reg .u32 %%block, %%threads, %%thread, %%blocks;\n"
    "  .reg .pred %%p;\n"
    "  ld.param.u64 %%to, [to]; ld.param.u64 %%pitch, [pitch]; ld.param.u64 %%count, [count];\n"
    "  ld.param.u64 %%end, [rows]; ld.param.u64 %%fifth, [fifth]; mul.lo.u64 %%end, %%end, %%count;\n"
    "  mov.u32 %%block, %%ctaid.x; mov.u32 %%threads, %%ntid.x; mov.u32 %%thread, %%tid.x; mov.u32 %%blocks, "
    "%%nctaid.x;\n"
    "  cvt.u64.u32 %%i, %%thread; mad.wide.u32 %%i, %%block, %%threads, %%i; mul.wide.u32 %%step, %%blocks, "
    "%%threads;\n"
    "next:\n"
    "  setp.ge.u64 %%p, %%i, %%end; @%%p ret;\n"
    "  mov.u64 %%y, 0; setp.ge.u64 %%p, %%i, %%count; @%%p div.u64 %%y, %%i, %%count;\n"
    "  mul.lo.u64 %%x, %%y, %%count; sub.u64 %%x, %%i, %%x;\n"
    "  mad.lo.u64 %%at, %%y, %%pitch, %%to; mad.lo.u64 %%at, %%x, %2$d, %%at;\n"
    "  { %4$s }\n"
    "  add.u64 %%i, %%i, %%step; bra next;\n"
    "}\n";

/* `fifth` is the pattern's length. %1$s is the type of a word, and %2$d its size. */
static const char FILL[] =
    ".reg .b32 %%word; mov.u64 %%sixth, 0; setp.gt.u64 %%p, %%fifth, 1; @%%p rem.u64 %%sixth, %%x, %%fifth;\n"
    "mov.u64 %%from, sixth; mad.lo.u64 %%from, %%sixth, %2$d, %%from;\n"
    "ld.param.%1$s %%word, [%%from]; st.%1$s [%%at], %%word;";

/* `fifth` and `sixth` are the partial result and its pitch. %3$s is the type in registers, and %4$s combines. */
static const char FOLD[] = ".reg .%3$s %%old, %%new; ld.param.u64 %%sixth, [sixth];\n"
                           "mad.lo.u64 %%from, %%y, %%sixth, %%fifth; mad.lo.u64 %%from, %%x, %2$d, %%from;\n"
                           "ld.%1$s %%old, [%%at]; ld.%1$s %%new, [%%from]; %4$s st.%1$s [%%at], %%old;";

/* The barrier makes what earlier kernels wrote to pinned memory reach the host before the flag does. */
static const char SET_FLAG[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                               ".visible .entry kedge_set_flag(.param .u64 word) {\n"
                               "  .reg .u64 %at; ld.param.u64 %at, [word]; membar.sys; st.volatile.u32 [%at], 1; ret;\n"
                               "}\n";
_Static_assert(FLAG_SET == 1, "as the kernel stores it");

/* Each thread copies one word. The host may have written the source since any earlier kernel read it. */
static const char COPY[] =
    ".version 7.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry kedge_copy(.param .u64 to, .param .u64 from, .param .u64 bytes) {\n"
    "  .reg .u64 %to, %from, %bytes, %offset; .reg .u32 %block, %threads, %thread, %word; .reg .pred %p;\n"
    "  ld.param.u64 %to, [to]; ld.param.u64 %from, [from]; ld.param.u64 %bytes, [bytes];\n"
    "  mov.u32 %block, %ctaid.x; mov.u32 %threads, %ntid.x; mov.u32 %thread, %tid.x;\n"
    "  mad.lo.u32 %thread, %block, %threads, %thread; mul.wide.u32 %offset, %thread, 4;\n"
    "  setp.ge.u64 %p, %offset, %bytes; @%p ret;\n"
    "  add.u64 %to, %to, %offset; add.u64 %from, %from, %offset;\n"
    "  ld.volatile.global.u32 %word, [%from]; st.global.u32 [%to], %word; ret;\n"
    "}\n";

typedef struct {
  char text[16];
} ptx_type_t;

/* Spells a type as PTX does, such as "s32". `size` may be more than the element's own, for a register that holds it. */
static ptx_type_t ptx_type(const element_type_t *element, size_t size) {
  const char *integer_kind = element->is_signed ? "s" : "u", *float_kind = element->half == HALF_BFLOAT ? "bf" : "f";
  ptx_type_t spelling;
  (void)snprintf(spelling.text, sizeof spelling.text, "%s%d", element->is_float ? float_kind : integer_kind,
                 8 * (int)size);
  return spelling;
}

static int fold_index(kedge_type type, kedge_reduction reduction) {
  return BUILTIN_FOLDS + ((int)reduction - 1) * ELEMENT_TYPE_COUNT + (int)type - 1;
}

/* The formats above number their arguments, which is POSIX and not ISO C. */
static void format_text(char *text, size_t size, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, size, format, arguments);
  va_end(arguments);
}

/* The caller holds `builtins_lock`, for this and for the other loading functions. */
static void load_framed(cuda_scope_t *scope, int index, const char *name, int size, const char *last_parameter,
                        const char *body) {
  char text[2 * TEXT_BYTES];
  format_text(text, sizeof text, FRAME, name, size, last_parameter, body);
  scope->cuda->devices[scope->device].builtins[index] = cuda_load_ptx(scope, text, name);
}

static void load_fill(cuda_scope_t *scope, int index, kedge_type word) {
  char name[32], body[TEXT_BYTES], pattern[48];
  if (scope->cuda->devices[scope->device].builtins[index]) return;
  const element_type_t *element = element_type(word);
  const ptx_type_t stored = ptx_type(element, element->size);
  format_text(name, sizeof name, "kedge_fill_%s", stored.text);
  format_text(body, sizeof body, FILL, stored.text, (int)element->size);
  format_text(pattern, sizeof pattern, ".param .align 4 .b8 sixth[%d]", MAX_FILL_BYTES);
  load_framed(scope, index, name, (int)element->size, pattern, body);
}

/* The minimum or the maximum of floats, bit for bit as KEDGE_MIN_ and KEDGE_MAX_ give it. Two equal numbers differ at
 * most in the sign of zero, which the bitwise operation %3$s settles. Then %new replaces %old if it is no NaN and the
 * comparison %2$s holds, which it also does where %old is a NaN. %1$d is the number of bits. The registers that are
 * compared have %4$d bits, and their names start with %5$s. %6$c is the letter of %old's type. */
static const char FLOAT_EXTREME[] =
    "setp.eq.f%4$d %%p, %%%5$snew, %%%5$sold; @%%p %3$s.b%1$d %%old, %%old, %%new;\n"
    "setp.num.f%4$d %%p, %%%5$snew, %%%5$snew; setp.%2$s.and.f%4$d %%p, %%%5$snew, %%%5$sold, %%p;\n"
    "selp.%6$c%1$d %%old, %%new, %%old, %%p;";

/* The oldest GPUs have no arithmetic on floats of 16 bits, so those are widened to f32 first. %1$s widens, %2$s
 * combines, and %3$s narrows a sum again. */
static const char HALF_FOLD[] = ".reg .f32 %%wide_old, %%wide_new; %1$s\n%2$s\n%3$s";
static const char HALF_SUM[] = "add.rn.f32 %wide_old, %wide_old, %wide_new; setp.nan.f32 %p, %wide_old, %wide_old;";
static const char WIDEN_F16[] = "cvt.f32.f16 %wide_old, %old; cvt.f32.f16 %wide_new, %new;";
static const char NARROW_F16[] = "cvt.rn.f16.f32 %old, %wide_old; @%p mov.b16 %old, 0x7fff;";

/* They cannot convert a bfloat16 either, but that is just the top half of an f32. Adding 0x7fff and the last bit that
 * is kept rounds to the nearest, and a tie to even. */
static const char WIDEN_BF16[] = "mov.b32 %wide_old, {0, %old}; mov.b32 %wide_new, {0, %new};";
static const char NARROW_BF16[] = ".reg .b32 %bits, %last; mov.b32 %bits, %wide_old; bfe.u32 %last, %bits, 16, 1;\n"
                                  "add.u32 %bits, %bits, %last; add.u32 %bits, %bits, 0x7fff;\n"
                                  "shr.u32 %bits, %bits, 16; cvt.u16.u32 %old, %bits; @%p mov.b16 %old, 0x7fff;";
_Static_assert(HALF_NAN == 0x7fff, "as the kernels store it");

static void write_extreme(char text[TEXT_BYTES], const element_type_t *element, kedge_reduction reduction) {
  bool least = reduction == KEDGE_REDUCE_MIN;
  int bits = 8 * (int)element->size;
  format_text(text, TEXT_BYTES, FLOAT_EXTREME, bits, least ? "ltu" : "gtu", least ? "or" : "and", MAX(bits, 32),
              element->half ? "wide_" : "", element->half ? 'b' : 'f');
}

static void write_half_fold(char text[TEXT_BYTES], const element_type_t *element, kedge_reduction reduction) {
  bool is_ieee = element->half == HALF_IEEE;
  const char *widen = is_ieee ? WIDEN_F16 : WIDEN_BF16;
  if (reduction == KEDGE_REDUCE_SUM) {
    format_text(text, TEXT_BYTES, HALF_FOLD, widen, HALF_SUM, is_ieee ? NARROW_F16 : NARROW_BF16);
    return;
  }
  char extreme[TEXT_BYTES];
  write_extreme(extreme, element, reduction);
  format_text(text, TEXT_BYTES, HALF_FOLD, widen, extreme, "");
}

static void load_fold(cuda_scope_t *scope, kedge_type type, kedge_reduction reduction) {
  static const char REDUCTIONS[][4] = {[KEDGE_REDUCE_SUM] = "sum", "min", "max"};
  static const ptx_type_t HALF_BITS = {"b16"};
  char name[32], body[TEXT_BYTES], combine[TEXT_BYTES];
  if (scope->cuda->devices[scope->device].builtins[fold_index(type, reduction)]) return;
  const element_type_t *element = element_type(type);
  const ptx_type_t stored = element->half ? HALF_BITS : ptx_type(element, element->size);
  /* PTX has no arithmetic on 8 bits. */
  const ptx_type_t wide = element->size == 1 ? ptx_type(element, 2) : stored;
  if (element->half) write_half_fold(combine, element, reduction);
  else if (reduction == KEDGE_REDUCE_SUM)
    format_text(combine, sizeof combine, "add.%s %%old, %%old, %%new;", wide.text);
  else if (element->is_float) write_extreme(combine, element, reduction);
  else format_text(combine, sizeof combine, "%s.%s %%old, %%old, %%new;", REDUCTIONS[reduction], wide.text);
  format_text(name, sizeof name, "kedge_fold_%s_%s", REDUCTIONS[reduction], ptx_type(element, element->size).text);
  format_text(body, sizeof body, FOLD, stored.text, (int)element->size, wide.text, combine);
  load_framed(scope, fold_index(type, reduction), name, (int)element->size, ".param .u64 sixth", body);
}

void builtin_prepare(cuda_scope_t *scope, const program_t *program, const operation_t *op) {
  const view_use_t *target = op_use(program, op, op->uses.count - 1);
  cuda_use(scope, op->memory);
  mutex_lock(&scope->cuda->builtins_lock);
  if (op->kind == OP_FOLD) {
    load_fold(scope, program->buffers.items[target->buffer].type, target->reduction);
  } else {
    load_fill(scope, BUILTIN_FILL_BYTES, KEDGE_U8);
    load_fill(scope, BUILTIN_FILL_WORDS, KEDGE_U32);
  }
  mutex_unlock(&scope->cuda->builtins_lock);
}

static void load_once(cuda_scope_t *scope, int device, int index, const char *text, const char *name) {
  CUfunction *function = &scope->cuda->devices[device].builtins[index];
  cuda_use(scope, device);
  mutex_lock(&scope->cuda->builtins_lock);
  if (!*function) *function = cuda_load_ptx(scope, text, name);
  mutex_unlock(&scope->cuda->builtins_lock);
}

void builtin_prepare_flag(cuda_scope_t *scope, int device) {
  load_once(scope, device, BUILTIN_SET_FLAG, SET_FLAG, "kedge_set_flag");
}

void builtin_prepare_copy(cuda_scope_t *scope, int device) {
  load_once(scope, device, BUILTIN_COPY, COPY, "kedge_copy");
}

/* Write-combined memory may have another address on the device, and on some machines so may registered memory. */
static bool has_same_address_on_device(cuda_scope_t *scope, const char *pinned) {
  CUdeviceptr on_device = 0;
  (void)CUDA(scope, cuPointerGetAttributes, 1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_DEVICE_POINTER},
             &(void *){&on_device}, (uintptr_t)pinned);
  return on_device == (uintptr_t)pinned;
}

void builtin_copy(cuda_scope_t *scope, const cuda_stream_t *stream, region_t to, region_t from, size_t most_bytes) {
  cuda_use(scope, stream->device);
  bool crosses_bus = (to.memory == MEMORY_PINNED && from.memory == stream->device) ||
                     (from.memory == MEMORY_PINNED && to.memory == stream->device);
  bool has_whole_words = ((uintptr_t)to.data | (uintptr_t)from.data | to.row_bytes) % sizeof(uint32_t) == 0;
  if (!crosses_bus || !has_whole_words || to.rows > 1 || to.row_bytes > most_bytes ||
      !has_same_address_on_device(scope, to.memory == MEMORY_PINNED ? to.data : from.data)) {
    cuda_copy_async(scope, stream, to, from);
    return;
  }
  void *parameters[] = {&to.data, &from.data, &to.row_bytes};
  unsigned blocks = (unsigned)((to.row_bytes / sizeof(uint32_t) + BUILTIN_THREADS - 1) / BUILTIN_THREADS);
  (void)CUDA(scope, cuLaunchKernel, scope->cuda->devices[stream->device].builtins[BUILTIN_COPY], blocks, 1, 1,
             BUILTIN_THREADS, 1, 1, 0, stream->handle, parameters, NULL);
}

/* Repeats a short pattern to make a whole word of it, and says whether the fill can then go by words. */
static bool widen_pattern(data_work_t *work) {
  while (work->pattern_size == 1 || work->pattern_size == 2) {
    memcpy(work->pattern + work->pattern_size, work->pattern, work->pattern_size);
    work->pattern_size *= 2;
  }
  return ((uintptr_t)work->to.data | work->to.pitch | work->to.row_bytes | work->pattern_size) % sizeof(uint32_t) == 0;
}

static CUDA_KERNEL_NODE_PARAMS linear_launch(CUfunction function, unsigned blocks, unsigned threads,
                                             void **parameters) {
  return (CUDA_KERNEL_NODE_PARAMS){.func = function,
                                   .gridDimX = blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .kernelParams = parameters};
}

static void point_to_numbers(builtin_arguments_t *arguments) {
  for (size_t i = 0; i < COUNT_OF(arguments->numbers); i++) arguments->pointers[i] = &arguments->numbers[i];
}

CUDA_KERNEL_NODE_PARAMS builtin_describe(const cuda_device_t *device, data_work_t *work,
                                         builtin_arguments_t *arguments) {
  bool folds = work->kind == OP_FOLD;
  int index = BUILTIN_FILL_BYTES;
  size_t size = 1;
  if (folds) {
    index = fold_index(work->type, work->reduction);
    size = element_type(work->type)->size;
  } else if (widen_pattern(work)) {
    index = BUILTIN_FILL_WORDS;
    size = sizeof(uint32_t);
  }
  size_t count = work->to.row_bytes / size;
  uint64_t fifth = folds ? (uintptr_t)work->from.data : work->pattern_size / size;
  *arguments = (builtin_arguments_t){
      .numbers = {(uintptr_t)work->to.data, work->to.pitch, count, work->to.rows, fifth, work->from.pitch}};
  point_to_numbers(arguments);
  if (!folds) arguments->pointers[5] = work->pattern;
  unsigned blocks = (unsigned)MIN((count * work->to.rows + BUILTIN_THREADS - 1) / BUILTIN_THREADS, MOST_BUILTIN_BLOCKS);
  return linear_launch(device->builtins[index], blocks, BUILTIN_THREADS, arguments->pointers);
}

CUDA_KERNEL_NODE_PARAMS builtin_describe_flag(const cuda_device_t *device, void **parameters) {
  return linear_launch(device->builtins[BUILTIN_SET_FLAG], 1, 1, parameters);
}

CUDA_KERNEL_NODE_PARAMS builtin_describe_idle(const cuda_device_t *device, builtin_arguments_t *arguments) {
  *arguments = (builtin_arguments_t){0};
  point_to_numbers(arguments);
  return linear_launch(device->builtins[BUILTIN_COPY], 1, 1, arguments->pointers);
}
