/* Writes a device loop's decisions as one module of PTX. Each is a kernel of one thread, which takes the address of the
 * cells, and has a register for each value. */
#include "backend/cuda/loop.h"

#include <inttypes.h>
#include <stdlib.h>

#define NAME "kedge_decide_%" PRIu32

/* The driver supplies the function. */
static const char HEADING[] = ".version 8.3\n.target sm_%d\n.address_size 64\n"
                              ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n";

/* It has the number of the decision, and that of its values. */
static const char OPENING[] =
    ".visible .entry " NAME "(.param .u64 cells) {\n"
    ".reg .b64 %%cells, %%v<%" PRIu32 ">; .reg .b32 %%word; .reg .b16 %%half; .reg .pred %%p;\n"
    "ld.param.u64 %%cells, [cells];\n";

typedef struct {
  FILE *text;
  uint32_t first; /* instruction of the decision at hand */
} writer_t;

FORMAT(2, 3) static void write_line(const writer_t *writer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vfprintf(writer->text, format, arguments);
  va_end(arguments);
  (void)fputc('\n', writer->text);
}

/* Returns what goes before an instruction that the guard covers. */
static const char *write_guard(const writer_t *writer, const instruction_t *instruction) {
  if (instruction->guard == NONE) return "";
  write_line(writer, "setp.ne.u64 %%p, %%v%u, 0;", instruction->guard - writer->first);
  return "@%p ";
}

/* A load into a wider register extends an integer by itself. A bfloat16 is the top half of a float. */
static void write_read(const writer_t *writer, const instruction_t *read, uint32_t value) {
  const element_type_t *type = element_type(read->type);
  const char *guard = write_guard(writer, read);
  uint32_t address = read->left - writer->first;
  if (!type->is_float || type->size == sizeof(double)) {
    write_line(writer, "mov.u64 %%v%u, 0; %sld.volatile.global.%c%zu %%v%u, [%%v%u];", value, guard,
               type->is_signed && !type->is_float ? 's' : 'u', type->size * 8, value, address);
  } else if (type->half == HALF_IEEE) {
    write_line(writer, "mov.b16 %%half, 0; %sld.volatile.global.b16 %%half, [%%v%u];", guard, address);
    write_line(writer, "cvt.f64.f16 %%v%u, %%half;", value);
  } else {
    write_line(writer, "mov.b32 %%word, 0; %sld.volatile.global.u%zu %%word, [%%v%u];", guard, type->size * 8, address);
    if (type->half) write_line(writer, "shl.b32 %%word, %%word, 16;");
    write_line(writer, "cvt.f64.f32 %%v%u, %%word;", value);
  }
}

/* These comparisons of floats are the ordered ones, which a NaN makes false. */
static void write_comparison(const writer_t *writer, const instruction_t *comparison, uint32_t value) {
  static const char NAMES[][3] = {
      [KEDGE_UNEQUAL] = "ne", [KEDGE_EQUAL] = "eq", [KEDGE_LESS] = "lt", [KEDGE_GREATER] = "gt"};
  const element_type_t *type = element_type(comparison->type);
  char integer_kind = type->is_signed ? 's' : 'u';
  write_line(writer, "setp.%s.%c64 %%p, %%v%u, %%v%u; selp.u64 %%v%u, 1, 0, %%p;", NAMES[comparison->number],
             type->is_float ? 'f' : integer_kind, comparison->left - writer->first, comparison->right - writer->first,
             value);
}

static void write_instruction(const writer_t *writer, const instruction_t *instruction, uint32_t value) {
  static const char *const ARITHMETIC[] = {
      [DO_ADD] = "add.u64",       [DO_SUBTRACT] = "sub.u64", [DO_MULTIPLY] = "mul.lo.u64", [DO_DIVIDE] = "div.u64",
      [DO_REMAINDER] = "rem.u64", [DO_MIN] = "min.u64",      [DO_AND] = "and.b64",         [DO_OR] = "or.b64"};
  const uint32_t left = instruction->left - writer->first, right = instruction->right - writer->first;
  const uint64_t number = instruction->number, cell = number * sizeof(uint64_t);
  const char *guard = instruction->kind >= DO_STORE ? write_guard(writer, instruction) : "";
  switch (instruction->kind) {
  case DO_CONSTANT: write_line(writer, "mov.u64 %%v%u, 0x%" PRIx64 ";", value, number); break;
  case DO_INPUT: write_line(writer, "ld.global.u64 %%v%u, [%%cells+%" PRIu64 "];", value, cell); break;
  case DO_LOAD: write_line(writer, "ld.volatile.global.u64 %%v%u, [%%cells+%" PRIu64 "];", value, cell); break;
  case DO_CLOCK: write_line(writer, "mov.u64 %%v%u, %%globaltimer;", value); break;
  case DO_COMPARE: write_comparison(writer, instruction, value); break;
  case DO_READ: write_read(writer, instruction, value); break;
  case DO_STORE: write_line(writer, "%sst.global.u64 [%%cells+%" PRIu64 "], %%v%u;", guard, cell, left); break;
  case DO_WRITE:
    write_line(writer, "%sst.global.u%zu [%%v%u+%" PRIu64 "], %%v%u;", guard, element_type(instruction->type)->size * 8,
               right, number, left);
    break;
  case DO_SET:
    write_line(writer, "cvt.u32.u64 %%word, %%v%u;", left);
    write_line(writer,
               "{ .param .b64 handle; .param .b32 value; st.param.b64 [handle], %%v%u; st.param.b32 [value], %%word;\n"
               "call.uni cudaGraphSetConditional, (handle, value); }",
               right);
    break;
  default: write_line(writer, "%s %%v%u, %%v%u, %%v%u;", ARITHMETIC[instruction->kind], value, left, right);
  }
}

/* A decision lies on its loop's critical path, so its trips to memory must overlap. It loads its inputs before it waits
 * for the kernels that it follows, and then all its state at once. */
static int phase_of(const instruction_t *instruction) {
  if (instruction->kind == DO_CONSTANT || instruction->kind == DO_INPUT) return 0;
  return instruction->kind == DO_LOAD ? 1 : 2;
}

static void write_decision(writer_t *writer, const device_loop_t *loop, uint32_t index, bool waits) {
  const range_t instructions = loop->decisions.items[index];
  writer->first = instructions.first;
  (void)fprintf(writer->text, OPENING, index, instructions.count);
  for (int phase = 0; phase < 3; phase++) {
    if (phase == 1 && waits) write_line(writer, "griddepcontrol.wait;");
    FOR_RANGE (i, instructions)
      if (phase_of(&loop->instructions.items[i]) == phase)
        write_instruction(writer, &loop->instructions.items[i], i - instructions.first);
  }
  write_line(writer, "ret;\n}");
}

/* Returns NULL if memory ran out. */
static char *write_module(const device_loop_t *loop, bool waits, size_t *size) {
  enum { OLDEST_ARCH = 50 };
  char *text = NULL;
  writer_t writer = {open_memstream(&text, size)};
  if (!writer.text) return NULL;
  (void)fprintf(writer.text, HEADING, waits ? FIRST_ARCH_TO_WAIT : OLDEST_ARCH);
  for (uint32_t i = 0; i < loop->decisions.count; i++) write_decision(&writer, loop, i, waits);
  bool failed = ferror(writer.text);
  if (fclose(writer.text) == 0 && !failed) return text;
  free(text);
  return NULL;
}

void loop_load_decisions(cuda_scope_t *scope, cuda_loop_t *loop) {
  const device_loop_t *planned = loop->planned;
  size_t size;
  char *text = write_module(planned, scope->cuda->base.machine.devices[planned->device].has_early_starts, &size);
  if (!text) cuda_out_of_memory(scope);
  const cuda_library_t *library = text ? cuda_load_library(scope, text, size) : NULL;
  free(text);
  loop->decisions = cuda_calloc(scope, planned->decisions.count, sizeof(CUfunction));
  for (uint32_t i = 0; i < planned->decisions.count && !scope->result; i++) {
    char name[32];
    (void)snprintf(name, sizeof name, NAME, i);
    loop->decisions[i] = cuda_load_function(scope, cuda_library_kernel(scope, library, name));
  }
}
