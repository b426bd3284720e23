#include "check/refused_access.h"

#include "check/findings.h"
#include "model/checked.h"

#include <inttypes.h>
#include <stdlib.h>

#define FINDING(...) error_set(error, KEDGE_ERROR_CHECK, __VA_ARGS__)

/* An index that is wrong by more than this many bytes cannot be told from a pointer to something else. */
#define FARTHEST_STRAY ((uint64_t)1 << 35)

/* Who made the access ---------------------------------------------------------------------------------------------- */

/* Shows as many of the coordinates as the launch has. */
static label_t index_label(const uint32_t index[3], kedge_dim size) {
  label_t result;
  const char *format = size.z > 1 ? "(%u, %u, %u)" : size.y > 1 ? "(%u, %u)" : "%u";
  (void)snprintf(result.text, sizeof result.text, format, index[0], index[1], index[2]);
  return result;
}

static label_t line_label(const char *files, const ledger_finding_t *finding) {
  label_t result = {""};
  for (const char *line = files; finding->line && *line; line = strchr(line, '\n') + 1) {
    char *name;
    if (strtoul(line, &name, 10) != finding->how >> HOW_FILE_SHIFT) continue;
    (void)snprintf(result.text, sizeof result.text, ", at%.*s:%u", (int)strcspn(name, "\n"), name, finding->line);
  }
  return result;
}

typedef struct {
  char text[3 * sizeof(label_t) + 32];
} culprit_t;

static culprit_t culprit_of(const program_t *program, const node_decl_t *node, kedge_dim grid,
                            const ledger_finding_t *finding) {
  culprit_t result;
  (void)snprintf(result.text, sizeof result.text, "(thread %s of block %s%s)",
                 index_label(finding->thread, node->block).text, index_label(finding->block, grid).text,
                 line_label(node_checked_facts(program, node)->files, finding).text);
  return result;
}

/* In a grid so large that blocks share numbers, a number does not tell the block. */
static label_t other_block_label(uint32_t number, kedge_dim grid) {
  label_t result = {"another block"};
  if (number == UINT32_MAX || dim_volume(grid) > bit(BLOCK_NUMBER_BITS)) return result;
  const uint32_t index[] = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
  (void)snprintf(result.text, sizeof result.text, "block %.40s", index_label(index, grid).text);
  return result;
}

/* Where it went ---------------------------------------------------------------------------------------------------- */

typedef struct {
  uint32_t buffer; /* NONE if the address is near no buffer */
  position_t at;
  const sandbox_t *box; /* the sandbox that `at` is counted from, or NULL */
  uint64_t distance;    /* from the memory that `at` is counted from; 0 if the address lies in it */
} place_t;

static uint64_t distance_from(uint64_t address, const void *begin, size_t bytes) {
  uint64_t first = (uintptr_t)begin;
  if (address < first) return first - address;
  return address - first < bytes ? 0 : address - first - bytes + 1;
}

static void try_replica(const check_context_t *check, uint32_t index, uint64_t address, uint64_t farthest,
                        place_t *best) {
  const program_t *program = check->program;
  const replica_t *replica = &program->replicas.items[index];
  const char *base = check->bases[index];
  if (!base || rect_empty(replica->area) || !replica->pitch) return;
  uint64_t distance = distance_from(address, base, replica_extent(program, replica));
  if (distance > farthest || distance >= best->distance) return;
  position_t at = position_from(&program->buffers.items[replica->buffer], replica->area, replica->pitch,
                                (ptrdiff_t)(address - (uintptr_t)base));
  *best = (place_t){replica->buffer, at, NULL, distance};
}

/* A body or a chunk has no replica of a buffer that it does not use, though the graph around a body knows its home. */
static bool find_in_whole_graph(const program_t *program, uint64_t address, label_t *name, label_t *offset) {
  const declaration_t *whole = declared_whole(program->declared);
  for (uint32_t i = 0; i < whole->buffers.count; i++) {
    const buffer_decl_t *buffer = &whole->buffers.items[i];
    if (buffer->kind != BUFFER_HOME || distance_from(address, buffer->home, buffer_extent(buffer))) continue;
    *name = buffer_label(whole, i);
    *offset = offset_label(buffer, position_from(buffer, buffer_area(buffer), buffer->pitch,
                                                 (ptrdiff_t)(address - (uintptr_t)buffer->home)));
    return true;
  }
  return false;
}

/* Gives the sandbox or the home that has the address, or else the nearest of the node's own views. */
static place_t locate(const check_context_t *check, const operation_t *op, uint64_t address) {
  const program_t *program = check->program;
  place_t best = {.buffer = NONE, .distance = FARTHEST_STRAY};
  for (const sandbox_t *box = check->sandboxes[op->node]; box; box = box->next) {
    uint64_t distance = distance_from(address, box->block, box->size);
    if (distance < best.distance)
      best = (place_t){box->whole.buffer, position_of(program, box, address - (uintptr_t)box->block), box, distance};
  }
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (use->replica != NONE && !*moved_address(check, use))
      try_replica(check, use->replica, address, FARTHEST_STRAY, &best);
  }
  for (uint32_t i = 0; i < program->replicas.count; i++)
    if (program->replicas.items[i].is_home) try_replica(check, i, address, 0, &best);
  return best;
}

/* What the node declared of the place's buffer. */
typedef struct {
  rect_t around;            /* empty if it has no view of it */
  bool is_read, is_written; /* at that very place */
} declared_t;

static declared_t declared_at(const check_context_t *check, const operation_t *op, const place_t *place) {
  declared_t result = {.around = {SIZE_MAX, 0, SIZE_MAX, 0}};
  const size_t x = (size_t)place->at.x, y = (size_t)place->at.y;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &check->program->uses.items[i];
    if (use->buffer != place->buffer || (place->box && !sandbox_contains(check, place->box, use))) continue;
    rect_t area = use_area(check->program, use, check->sizes);
    result.around = rect_around(result.around, area);
    if (x < area.x0 || x >= area.x1 || y < area.y0 || y >= area.y1) continue;
    if (use->mode & MODES_THAT_STORE) result.is_written = true;
    else result.is_read = true;
  }
  return result;
}

/* The messages ----------------------------------------------------------------------------------------------------- */

static const char *verb_of(const ledger_finding_t *finding) {
  if (!(finding->how & HOW_ANY_WRITE)) return "reads";
  return finding->how & HOW_NEEDS_CONTENTS ? "updates" : "writes";
}

static kedge_status explain_undeclared(const char *verb, label_t name, label_t offset, const char *culprit,
                                       kedge_error *error) {
  return FINDING("%s %s at %s, of which it declares no view %s: pass one, or declare it with kedge_implicit", verb,
                 name.text, offset.text, culprit);
}

static kedge_status explain_stranger(const program_t *program, const ledger_finding_t *finding, const place_t *nearest,
                                     const char *culprit, kedge_error *error) {
  label_t name, offset;
  if (find_in_whole_graph(program, finding->address, &name, &offset))
    return explain_undeclared(verb_of(finding), name, offset, culprit, error);
  char guess[2 * sizeof(label_t) + 32] = "";
  if (nearest->buffer != NONE)
    (void)snprintf(guess, sizeof guess, ", and would be %s of %s",
                   offset_label(&program->buffers.items[nearest->buffer], nearest->at).text,
                   program_buffer_label(program, nearest->buffer).text);
  return FINDING("%s the address 0x%" PRIx64 ", which is outside its views%s %s: mend its bounds or its pointer, or "
                 "declare that memory with kedge_implicit or a token",
                 verb_of(finding), finding->address, guess, culprit);
}

static kedge_status explain_outside(const check_context_t *check, const operation_t *op,
                                    const ledger_finding_t *finding, const place_t *place, const char *culprit,
                                    kedge_error *error) {
  const buffer_decl_t *buffer = &check->program->buffers.items[place->buffer];
  const label_t name = program_buffer_label(check->program, place->buffer), offset = offset_label(buffer, place->at);
  const declared_t declared = declared_at(check, op, place);
  const char *verb = verb_of(finding);
  if (buffer->is_workspace)
    return FINDING("%s at %s, outside its workspace of %zu bytes %s: mend its bounds, or ask for more", verb,
                   offset.text, buffer->count, culprit);
  if (declared.around.x0 == SIZE_MAX) return explain_undeclared(verb, name, offset, culprit, error);
  if (declared.is_written || (declared.is_read && !(finding->how & HOW_ANY_WRITE)))
    return FINDING("%s %s at %s in its home, but works on a copy of it %s: use the pointer that it is passed", verb,
                   name.text, offset.text, culprit);
  if (declared.is_read)
    return FINDING("%s %s at %s, but declared it as read %s: pass kedge_update", verb, name.text, offset.text, culprit);
  return FINDING("%s %s at %s, outside its view %s %s: mend its bounds, or widen the view", verb, name.text,
                 offset.text, rect_label(declared.around).text, culprit);
}

kedge_status explain_refused_access(const check_context_t *check, const operation_t *op,
                                    const ledger_finding_t *finding, kedge_error *error) {
  const program_t *program = check->program;
  const node_decl_t *node = op_node(program, op);
  const kedge_dim grid = node_launch_shape(program->declared, node, check->sizes).grid;
  const culprit_t culprit = culprit_of(program, node, grid, finding);
  const place_t place = locate(check, op, finding->address);
  if (place.distance) return explain_stranger(program, finding, &place, culprit.text, error);
  if (finding->fault == FAULT_OUTSIDE) return explain_outside(check, op, finding, &place, culprit.text, error);

  const buffer_decl_t *buffer = &program->buffers.items[place.buffer];
  const label_t name = program_buffer_label(program, place.buffer), offset = offset_label(buffer, place.at);
  const char *verb = verb_of(finding);
  if (finding->fault == FAULT_MISALIGNED)
    return FINDING("%s %s at %s, which is not aligned to %u bytes %s: align the view, or use a narrower type", verb,
                   name.text, offset.text, 1U << (finding->how >> HOW_WIDTH_SHIFT & 7), culprit.text);
  if (finding->fault == FAULT_UNWRITTEN)
    return FINDING("%s %s at %s before it has written there %s: %s", verb, name.text, offset.text, culprit.text,
                   buffer->is_workspace ? "write it first, since a workspace starts uninitialized"
                                        : "pass kedge_update, since kedge_write brings no contents");
  return FINDING("%s %s at %s in a race with %s %s: use atomics, give each block its own elements, or set "
                 "`allow_races` if the race is harmless",
                 verb, name.text, offset.text, other_block_label(finding->other_block, grid).text, culprit.text);
}
