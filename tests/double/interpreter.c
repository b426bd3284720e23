/* Runs a kernel of an image by interpreting its PTX, as double.h describes. That is how the checks in a checked variant
 * are tested with no GPU. It knows only unsigned integers and the instructions that those checks use, and any other is
 * a violation. */
#include "kernels.h"

enum { MOST_OPERANDS = 8, MOST_REGISTERS = 48, WORD_BYTES = 48, MOST_BLOCKS = 8 };

/* One statement, cut at its commas. Brackets and spaces are dropped. */
typedef struct {
  char guard[WORD_BYTES], opcode[WORD_BYTES], operands[MOST_OPERANDS][WORD_BYTES];
  size_t count;
  bool starts_with_list; /* as `mov.b64 {%low, %high}, %both` and a call with a result do */
} statement_t;

/* One call of a function, in a block's only thread. */
typedef struct {
  const work_t *launch;
  unsigned block;
  const char *next; /* NULL once it has returned */
  struct {
    char name[WORD_BYTES];
    uint64_t value;
  } registers[MOST_REGISTERS];
  size_t register_count;
  uint64_t local[2];
} frame_t;

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* Text ------------------------------------------------------------------------------------------------------------- */

static const char *take_word(const char *text, char *word) {
  text += strspn(text, " \n{}");
  size_t length = strcspn(text, " \n;");
  REQUIRE(*text && length < WORD_BYTES, "an interpreted function does not return, or has a long word");
  memcpy(word, text, length);
  word[length] = 0;
  return text + length;
}

static const char *take_operands(const char *text, char end, statement_t *statement) {
  text += strspn(text, " ");
  statement->starts_with_list = *text == '{' || *text == '(';
  for (size_t length = 0; *text != end; text++) {
    if (*text == ',') length = 0;
    if (strchr(" \n,[]{}()", *text)) continue;
    statement->count += !length;
    REQUIRE(statement->count <= MOST_OPERANDS && length + 1 < WORD_BYTES, "an interpreted statement is too long");
    statement->operands[statement->count - 1][length++] = *text;
  }
  return text + 1;
}

/* Passes over labels and directives. Returns where the next statement starts. */
static const char *parse(const char *text, statement_t *statement) {
  *statement = (statement_t){0};
  for (;;) {
    text = take_word(text, statement->opcode);
    if (statement->opcode[0] == '.') text = strchr(text, ';') + 1;
    else if (statement->opcode[0] == '@') memcpy(statement->guard, statement->opcode + 1, WORD_BYTES - 1);
    else if (statement->opcode[0] != '$') return take_operands(text, ';', statement);
  }
}

/* Braces let a function have one label twice, and the nearer one is then meant. */
static const char *find_label(const frame_t *frame, const char *name) {
  char label[WORD_BYTES + 1];
  (void)snprintf(label, sizeof label, "%s:", name);
  const char *best = NULL;
  for (const char *at = frame->launch->kernel.text; (at = strstr(at, label)); at++)
    if (!best || labs(at - frame->next) < labs(best - frame->next)) best = at;
  REQUIRE(best, "there is no label %s", name);
  return best;
}

/* Registers and memory --------------------------------------------------------------------------------------------- */

static size_t find_register(const frame_t *frame, const char *name) {
  size_t index = 0;
  while (index < frame->register_count && strcmp(frame->registers[index].name, name) != 0) index++;
  return index;
}

static void set(frame_t *frame, const char *name, uint64_t value) {
  size_t index = find_register(frame, name);
  REQUIRE(index < MOST_REGISTERS, "an interpreted function has too many registers");
  if (index == frame->register_count) frame->register_count++;
  (void)snprintf(frame->registers[index].name, WORD_BYTES, "%s", name);
  frame->registers[index].value = value;
}

static uint64_t term_value(const frame_t *frame, const char *term) {
  const kedge_dim grid = ((const kedge_record_head_ *)frame->launch->kernel.record)->grid;
  if (!*term || (*term >= '0' && *term <= '9')) return strtoull(term, NULL, 0);
  if (strcmp(term, "%ctaid.x") == 0) return frame->block % grid.x;
  if (strcmp(term, "%ctaid.y") == 0) return frame->block / grid.x;
  if (strcmp(term, "%nctaid.x") == 0) return grid.x;
  if (strcmp(term, "%nctaid.y") == 0) return grid.y;
  if (strcmp(term, "%ctaid.z") == 0 || starts_with(term, "%tid.") || strcmp(term, "%globaltimer") == 0) return 0;
  if (strcmp(term, "__kedge_stored") == 0) return (uintptr_t)frame->local;
  size_t index = find_register(frame, term);
  REQUIRE(index < frame->register_count, "an interpreted function reads %s before it has set it", term);
  return frame->registers[index].value;
}

/* An operand may join terms by +, - and <<, which count from left to right. */
static uint64_t value_of(const frame_t *frame, const char *operand) {
  const bool is_negated = *operand == '!';
  uint64_t value = 0;
  char operation = '+';
  for (const char *at = operand + is_negated; operation; at += operation == '<' ? 2 : 1) {
    char term[WORD_BYTES] = "";
    size_t length = strcspn(at, "+-<");
    uint64_t next = term_value(frame, memcpy(term, at, length));
    value = operation == '+' ? value + next : operation == '-' ? value - next : value << next;
    at += length;
    operation = *at;
  }
  return is_negated ? !value : value;
}

/* The opcode ends in a type, such as ".u16". */
static size_t bytes_of(const statement_t *statement) {
  const char *type = strrchr(statement->opcode, '.');
  return strcmp(type, ".pred") == 0 ? 1 : strtoul(type + 2, NULL, 10) / 8;
}

static void *memory_at(const frame_t *frame, const statement_t *statement, size_t operand, size_t bytes) {
  uint64_t address = value_of(frame, statement->operands[operand]);
  REQUIRE(bytes && address % bytes == 0, "an interpreted access is not aligned");
  if (strstr(statement->opcode, ".local")) return address_of(address);
  work_t user = {.context = frame->launch->context};
  memory_require_reach(&user, memory_use(&user, address_of(address), bytes, "an interpreted access"),
                       "an interpreted access");
  list_clear(&user.uses);
  return address_of(address);
}

/* Instructions ----------------------------------------------------------------------------------------------------- */

static void load(frame_t *frame, const statement_t *statement) {
  const size_t lanes = statement->count - 1, bytes = bytes_of(statement);
  if (starts_with(statement->opcode, "ld.param.")) {
    set(frame, statement->operands[0], value_of(frame, statement->operands[1]));
    return;
  }
  const char *from = memory_at(frame, statement, lanes, lanes * bytes);
  for (size_t lane = 0; lane < lanes; lane++) {
    uint64_t value = 0;
    memcpy(&value, from + lane * bytes, bytes);
    set(frame, statement->operands[lane], value);
  }
}

static void store(const frame_t *frame, const statement_t *statement) {
  const size_t lanes = statement->count - 1, bytes = bytes_of(statement);
  char *to = memory_at(frame, statement, 0, lanes * bytes);
  for (size_t lane = 0; lane < lanes; lane++)
    memcpy(to + lane * bytes, &(uint64_t){value_of(frame, statement->operands[lane + 1])}, bytes);
}

static void update(frame_t *frame, const statement_t *statement) {
  const size_t address = starts_with(statement->opcode, "atom."), bytes = bytes_of(statement);
  void *target = memory_at(frame, statement, address, bytes);
  uint64_t old = 0, value = value_of(frame, statement->operands[address + 1]);
  memcpy(&old, target, bytes);
  if (strstr(statement->opcode, ".cas.")) value = old == value ? value_of(frame, statement->operands[3]) : old;
  else if (strstr(statement->opcode, ".or.")) value |= old;
  else if (strstr(statement->opcode, ".add.")) value += old;
  else REQUIRE(strstr(statement->opcode, ".exch."), "the double has no %s", statement->opcode);
  memcpy(target, &value, bytes);
  if (address) set(frame, statement->operands[0], old);
}

static bool compare(const char *opcode, uint64_t a, uint64_t b) {
  if (starts_with(opcode, "setp.lt.")) return a < b;
  if (starts_with(opcode, "setp.gt.")) return a > b;
  if (starts_with(opcode, "setp.ge.")) return a >= b;
  REQUIRE(starts_with(opcode, "setp.eq.") || starts_with(opcode, "setp.ne."), "the double has no %s", opcode);
  return (a == b) == starts_with(opcode, "setp.eq.");
}

static uint64_t low_bits(uint64_t count) { return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX; }

static uint64_t compute(const frame_t *frame, const statement_t *statement) {
  const char *opcode = statement->opcode;
  const uint64_t a = value_of(frame, statement->operands[1]), b = value_of(frame, statement->operands[2]),
                 c = value_of(frame, statement->operands[3]), d = value_of(frame, statement->operands[4]);
  if (starts_with(opcode, "mov.")) return a | b << 32;
  if (starts_with(opcode, "cvta.")) return a;
  if (starts_with(opcode, "cvt.")) return (uint32_t)a;
  if (starts_with(opcode, "isspacep.")) return strcmp(opcode, "isspacep.global") == 0;
  if (starts_with(opcode, "setp.")) return compare(opcode, a, b) && (!strstr(opcode, ".and.") || c);
  if (starts_with(opcode, "selp.")) return c ? a : b;
  if (starts_with(opcode, "add.")) return a + b;
  if (starts_with(opcode, "sub.")) return a - b;
  if (starts_with(opcode, "mad.")) return a * b + c;
  if (starts_with(opcode, "div.") && b) return a / b;
  if (starts_with(opcode, "rem.") && b) return a % b;
  if (starts_with(opcode, "min.")) return a < b ? a : b;
  if (starts_with(opcode, "max.")) return a > b ? a : b;
  if (starts_with(opcode, "and.")) return a & b;
  if (starts_with(opcode, "or.")) return a | b;
  if (starts_with(opcode, "not.")) return ~a;
  if (starts_with(opcode, "shl.")) return a << b;
  if (starts_with(opcode, "shr.")) return a >> b;
  if (starts_with(opcode, "bfe.")) return a >> b & low_bits(c);
  REQUIRE(starts_with(opcode, "bfi."), "the double has no %s, or it divides by 0", opcode);
  return (b & ~(low_bits(d) << c)) | (a & low_bits(d)) << c;
}

/* Gives the parameters of the function that is defined with this name their values. Returns its body. */
static const char *enter(frame_t *frame, const char *name, const uint64_t *arguments) {
  char heading[WORD_BYTES + 2];
  (void)snprintf(heading, sizeof heading, " %s(", name);
  const char *at = strstr(frame->launch->kernel.text, heading);
  while (at && at[strcspn(at, ";{")] == ';') at = strstr(at + 1, heading);
  REQUIRE(at, "there is no function %s", name);
  for (at += strlen(heading); at[-1] != ')'; arguments++) {
    char parameter[WORD_BYTES] = "";
    const char *end = at + strcspn(at, ",)"), *start = (const char *)memrchr(at, ' ', (size_t)(end - at)) + 1;
    set(frame, memcpy(parameter, start, (size_t)(end - start)), *arguments);
    at = end + 1;
  }
  return strchr(at, '{');
}

static void step(frame_t *frame);

/* Only the checker has a result, which it leaves in %target. */
static void call(frame_t *frame, const statement_t *statement) { /* NOLINT(misc-no-recursion): as the PTX does */
  const size_t name = statement->starts_with_list;
  uint64_t arguments[MOST_OPERANDS] = {0};
  for (size_t i = name + 1; i < statement->count; i++)
    arguments[i - name - 1] = value_of(frame, statement->operands[i]);
  frame_t callee = {frame->launch, frame->block};
  callee.next = enter(&callee, statement->operands[name], arguments);
  while (callee.next) step(&callee);
  if (name) set(frame, statement->operands[0], value_of(&callee, "%target"));
}

static void step(frame_t *frame) { /* NOLINT(misc-no-recursion): likewise */
  statement_t statement;
  frame->next = parse(frame->next, &statement);
  const char *opcode = statement.opcode, *first = statement.operands[0];
  if ((*statement.guard && !value_of(frame, statement.guard)) || starts_with(opcode, "membar.")) return;
  if (strcmp(opcode, "ret") == 0) {
    frame->next = NULL;
  } else if (strcmp(opcode, "bra") == 0) {
    frame->next = find_label(frame, first);
  } else if (strcmp(opcode, "call") == 0) {
    call(frame, &statement);
  } else if (starts_with(opcode, "ld.")) {
    load(frame, &statement);
  } else if (starts_with(opcode, "st.")) {
    store(frame, &statement);
  } else if (starts_with(opcode, "atom.") || starts_with(opcode, "red.")) {
    update(frame, &statement);
  } else if (statement.starts_with_list) {
    set(frame, first, (uint32_t)value_of(frame, statement.operands[2]));
    set(frame, statement.operands[1], value_of(frame, statement.operands[2]) >> 32);
  } else {
    bool is_wide = bytes_of(&statement) == 8 || strstr(opcode, ".wide.");
    set(frame, first, compute(frame, &statement) & low_bits(is_wide ? 64 : 32));
  }
}

/* Launches --------------------------------------------------------------------------------------------------------- */

CUkernel interpreted_find(CUlibrary owner, const char *text, const char *name) {
  static const kedge_parameter_ ADDRESSES[] = {{8, 8}, {8, 8}, {8, 8}};
  static const kedge_generated_ SIGNATURES[] = {{sizeof(kedge_generated_), 2, ADDRESSES},
                                                {sizeof(kedge_generated_), 3, ADDRESSES}};
  kernel_object_t *found;
  for (size_t cursor = 0; (found = object_next(KERNEL, owner, &cursor));)
    if (strcmp(found->name, name) == 0) return found->object.handle;
  found = object_new(KERNEL, sizeof *found, owner);
  (void)snprintf(found->name, sizeof found->name, "%s", name);
  found->kind = ENTRY_INTERPRETED;
  found->signature = &SIGNATURES[strstr(name, CHECKED_SUFFIX) != NULL];
  found->text = text;
  return found->object.handle;
}

void interpreted_execute(const work_t *launch) {
  const kedge_record_head_ *head = launch->kernel.record;
  const unsigned blocks = head->grid.x * head->grid.y;
  REQUIRE(blocks <= MOST_BLOCKS && head->grid.z == 1, "an interpreted kernel has too many blocks");
  frame_t *frames = zeroed(blocks * sizeof *frames);
  const char *name = launch->kernel.code->parameter_count == 3 ? DOUBLE_INTERPRETED CHECKED_SUFFIX : DOUBLE_INTERPRETED;
  driver_lock();
  for (unsigned block = 0; block < blocks; block++) {
    frames[block] = (frame_t){launch, block};
    frames[block].next = enter(&frames[block], name, (const uint64_t *)(head + 1));
  }
  for (unsigned turn = 0, idle = 0; idle < blocks; turn = (turn + 1) % blocks) {
    idle = frames[turn].next ? 0 : idle + 1;
    if (frames[turn].next) step(&frames[turn]);
  }
  driver_unlock();
  free(frames);
}
