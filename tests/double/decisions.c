/* Runs the decisions of device loops by interpreting their PTX. The backend writes that anew for each loop, so no
 * stand-in could take its place. This knows only the few instructions that the backend uses, and any other is a
 * violation. */
#include "../suites/support/halves.h"
#include "kernels.h"

#include <math.h>

enum { MOST_OPERANDS = 4, WORD_BYTES = 40 };

/* One statement, cut into words. Brackets and commas are dropped. */
typedef struct {
  bool is_guarded;
  char opcode[WORD_BYTES], operands[MOST_OPERANDS][WORD_BYTES];
} statement_t;

typedef struct {
  uint64_t value;
  bool is_set;
} variable_t;

typedef struct {
  const work_t *launch;
  variable_t *values, named[6];
  size_t value_count;
} machine_t;

CUkernel decision_find(CUlibrary owner, const char *text, const char *name) {
  static const kedge_parameter_ CELLS = {sizeof(void *), _Alignof(void *), KEDGE_KIND_POINTER, 0};
  static const kedge_generated_ SIGNATURE = {
      .struct_size = sizeof SIGNATURE, .parameter_count = 1, .parameters = &CELLS};
  kernel_object_t *found;
  for (size_t cursor = 0; (found = object_next(KERNEL, owner, &cursor));)
    if (strcmp(found->name, name) == 0) return found->object.handle;
  char heading[sizeof found->name];
  (void)snprintf(heading, sizeof heading, ".entry %s(.param .u64 cells) {", name);
  REQUIRE(strstr(text, heading), "the module has no decision %s", name);
  found = object_new(KERNEL, sizeof *found, owner);
  (void)snprintf(found->name, sizeof found->name, "%s", name);
  found->kind = ENTRY_DECISION;
  found->signature = &SIGNATURE;
  found->text = strstr(text, heading) + strlen(heading);
  const char *wait = strstr(found->text, "griddepcontrol.wait;");
  found->waits = wait && wait < strstr(found->text, "ret;");
  return found->object.handle;
}

/* Returns where the next statement starts. */
static const char *parse(const char *text, statement_t *statement) {
  static const char SEPARATORS[] = " \n,[](){};";
  *statement = (statement_t){0};
  for (size_t count = 0;;) {
    for (; *text != ';' && strchr(SEPARATORS, *text); text++) REQUIRE(*text, "a decision does not return");
    if (*text == ';') return text + 1;
    size_t length = strcspn(text, SEPARATORS);
    REQUIRE(length < WORD_BYTES && count <= MOST_OPERANDS, "a statement of a decision is too long");
    if (*text == '@') statement->is_guarded = true;
    else memcpy(count++ ? statement->operands[count - 2] : statement->opcode, text, length);
    text += length;
  }
}

/* Operands --------------------------------------------------------------------------------------------------------- */

static variable_t *variable_named(machine_t *machine, const char *name) {
  static const char *const NAMES[COUNT_OF(machine->named)] = {"%p", "%cells", "%word", "%half", "handle", "value"};
  for (size_t i = 0; i < COUNT_OF(NAMES); i++)
    if (strncmp(name, NAMES[i], strlen(NAMES[i])) == 0) return &machine->named[i];
  size_t index = strtoul(name + 2, NULL, 10);
  REQUIRE(strncmp(name, "%v", 2) == 0 && index < machine->value_count, "a decision has no register %s", name);
  return &machine->values[index];
}

/* A loop hands back when its time is up. That must happen at every place in short tests too, so the clock jumps by a
 * second at about one reading in 16. */
static uint64_t read_clock(void) {
  static uint64_t readings, jumps;
  readings = readings * 6364136223846793005U + 1442695040888963407U;
  if (readings >> 60 == 0) jumps++;
  return jumps * 1000000000;
}

/* It may have an offset, as an address does. */
static uint64_t value_of(machine_t *machine, const char *operand) {
  if (*operand >= '0' && *operand <= '9') return strtoull(operand, NULL, 0);
  if (strcmp(operand, "%globaltimer") == 0) return read_clock();
  const variable_t *variable = variable_named(machine, operand);
  REQUIRE(variable->is_set, "a decision reads %s before it has set it", operand);
  return variable->value + (strchr(operand, '+') ? strtoull(strchr(operand, '+') + 1, NULL, 10) : 0);
}

/* Instructions ----------------------------------------------------------------------------------------------------- */

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

static double real_of(uint64_t bits) {
  double real;
  memcpy(&real, &bits, sizeof real);
  return real;
}

static uint64_t bits_of(double real) {
  uint64_t bits;
  memcpy(&bits, &real, sizeof bits);
  return bits;
}

/* The opcode ends in a type, such as ".s16". */
static void *checked_address(const machine_t *machine, uint64_t address, const char *opcode, size_t *bytes) {
  *bytes = strtoul(strrchr(opcode, '.') + 2, NULL, 10) / 8;
  work_t user = {.context = machine->launch->context};
  const allocation_t *allocation = memory_use(&user, address_of(address), *bytes, "an access of a decision");
  memory_require_reach(&user, allocation, "an access of a decision");
  list_clear(&user.uses);
  REQUIRE(*bytes && address % *bytes == 0, "an access of a decision is not aligned");
  return address_of(address);
}

static uint64_t load(const machine_t *machine, uint64_t address, const char *opcode) {
  size_t bytes;
  uint64_t value = 0;
  const void *from = checked_address(machine, address, opcode, &bytes);
  memcpy(&value, from, bytes);
  uint64_t sign = strrchr(opcode, '.')[1] == 's' ? (uint64_t)1 << (8 * bytes - 1) : 0;
  return (value ^ sign) - sign;
}

/* The opcode is such as "setp.lt.s64". */
static bool compare(const char *opcode, uint64_t a, uint64_t b) {
  char kind = strrchr(opcode, '.')[1];
  bool is_less = kind == 's' ? (int64_t)a < (int64_t)b : a < b, is_equal = a == b;
  if (kind == 'f') {
    if (isnan(real_of(a)) || isnan(real_of(b))) return false;
    is_less = real_of(a) < real_of(b);
    is_equal = real_of(a) == real_of(b);
  }
  if (starts_with(opcode, "setp.lt.")) return is_less;
  if (starts_with(opcode, "setp.gt.")) return !is_less && !is_equal;
  REQUIRE(starts_with(opcode, "setp.eq.") || starts_with(opcode, "setp.ne."), "the double has no %s", opcode);
  return is_equal == starts_with(opcode, "setp.eq.");
}

static uint64_t convert(const char *opcode, uint64_t a) {
  float narrow;
  memcpy(&narrow, &a, sizeof narrow);
  if (strcmp(opcode, "cvt.f64.f32") == 0) return bits_of(narrow);
  if (strcmp(opcode, "cvt.f64.f16") == 0) return bits_of(half_value(KEDGE_F16, (uint16_t)a));
  REQUIRE(strcmp(opcode, "cvt.u32.u64") == 0, "the double has no %s", opcode);
  return (uint32_t)a;
}

static uint64_t compute(machine_t *machine, const statement_t *statement) {
  const char *opcode = statement->opcode;
  if (strcmp(opcode, "ld.param.u64") == 0)
    return *(const uint64_t *)((const kedge_record_head_ *)machine->launch->kernel.record + 1);
  uint64_t a = value_of(machine, statement->operands[1]);
  if (starts_with(opcode, "mov.") || starts_with(opcode, "st.param.")) return a;
  if (starts_with(opcode, "ld.global.") || starts_with(opcode, "ld.volatile.global.")) return load(machine, a, opcode);
  if (starts_with(opcode, "cvt.")) return convert(opcode, a);
  uint64_t b = value_of(machine, statement->operands[2]);
  if (starts_with(opcode, "setp.")) return compare(opcode, a, b);
  if (strcmp(opcode, "selp.u64") == 0) return value_of(machine, statement->operands[3]) ? a : b;
  if (strcmp(opcode, "add.u64") == 0) return a + b;
  if (strcmp(opcode, "sub.u64") == 0) return a - b;
  if (strcmp(opcode, "mul.lo.u64") == 0) return a * b;
  if (strcmp(opcode, "div.u64") == 0 && b) return a / b;
  if (strcmp(opcode, "rem.u64") == 0 && b) return a % b;
  if (strcmp(opcode, "min.u64") == 0) return a < b ? a : b;
  if (strcmp(opcode, "and.b64") == 0) return a & b;
  if (strcmp(opcode, "or.b64") == 0) return a | b;
  REQUIRE(strcmp(opcode, "shl.b32") == 0, "the double has no %s, or it divides by 0", opcode);
  return (uint32_t)(a << b);
}

static void execute(machine_t *machine, const statement_t *statement) {
  const char *opcode = statement->opcode;
  if (*opcode == '.' || strcmp(opcode, "griddepcontrol.wait") == 0) return;
  if (statement->is_guarded && !value_of(machine, "%p")) return;
  if (starts_with(opcode, "st.global.")) {
    size_t bytes;
    void *to = checked_address(machine, value_of(machine, statement->operands[0]), opcode, &bytes);
    memcpy(to, &(uint64_t){value_of(machine, statement->operands[1])}, bytes);
  } else if (strcmp(opcode, "call.uni") == 0 && strcmp(statement->operands[0], "cudaGraphSetConditional") == 0) {
    condition_set(value_of(machine, statement->operands[1]), (unsigned)value_of(machine, statement->operands[2]),
                  machine->launch->context);
  } else {
    uint64_t result = compute(machine, statement);
    *variable_named(machine, statement->operands[0]) = (variable_t){result, true};
  }
}

/* The lock makes a decision one step for all others, which is one of the orders that a GPU may take. */
void decision_execute(const work_t *launch) {
  machine_t machine = {launch, .value_count = strtoul(strstr(launch->kernel.text, "%v<") + 3, NULL, 10)};
  machine.values = zeroed(machine.value_count * sizeof *machine.values);
  driver_lock();
  statement_t statement;
  for (const char *next = parse(launch->kernel.text, &statement); strcmp(statement.opcode, "ret") != 0;
       next = parse(next, &statement))
    execute(&machine, &statement);
  driver_unlock();
  free(machine.values);
}
