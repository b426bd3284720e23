#include "mutant.h"

const char *const MUTANT_NAMES[MUTANT_KINDS] = {"wait", "need", "link", "cross-run link", "cross-run mark", "transfer"};

static uint32_t owner_count(const program_t *program, mutant_kind_t kind) {
  if (kind == LOST_WAIT || kind == LOST_NEED) return program->launches.count;
  if (kind == LOST_LINK || kind == LOST_CROSS_RUN_LINK) return program->steps.count;
  return kind == LOST_CROSS_RUN_MARK ? program->segments.count : program->ops.count;
}

static range_t *links_of(program_t *program, const mutant_t *mutant) {
  switch (mutant->kind) {
  case LOST_WAIT: return &program->launches.items[mutant->owner].waits;
  case LOST_NEED: return &program->launches.items[mutant->owner].needs;
  case LOST_LINK: return &program->steps.items[mutant->owner].next;
  case LOST_CROSS_RUN_LINK: return &program->steps.items[mutant->owner].cross_run;
  default: return &program->segments.items[mutant->owner].cross_run;
  }
}

static uint32_t choices(program_t *program, const mutant_t *mutant) {
  return mutant->kind == LOST_TRANSFER ? op_is_transfer(&program->ops.items[mutant->owner])
                                       : links_of(program, mutant)->count;
}

bool mutant_next(program_t *program, mutant_t *mutant) {
  for (; mutant->kind < MUTANT_KINDS; mutant->kind++, mutant->owner = 0)
    for (; mutant->owner < owner_count(program, mutant->kind); mutant->owner++, mutant->nth = 0)
      if (mutant->nth++ < choices(program, mutant)) return true;
  return false;
}

/* Swaps the nth link of a range, counting from 1, with its last link. Returns the link that is then last. */
static uint32_t swap_last(program_t *program, range_t whole, uint32_t nth) {
  uint32_t *links = program->links.items + whole.first, moved = links[nth - 1];
  links[nth - 1] = links[whole.count - 1];
  links[whole.count - 1] = moved;
  return moved;
}

void mutant_apply(program_t *program, mutant_t *mutant) {
  if (mutant->kind == LOST_TRANSFER) {
    operation_t *transfer = &program->ops.items[mutant->owner];
    mutant->removed = *transfer;
    transfer->kind = OP_JOIN; /* A join keeps the order, and moves nothing. */
    transfer->uses.count = 0;
    return;
  }
  range_t *links = links_of(program, mutant);
  uint32_t lost = swap_last(program, *links, mutant->nth);
  links->count--;
  /* Without this, the verifier could catch the mutant by merely counting. */
  if (mutant->kind == LOST_LINK) program->steps.items[lost].needs--;
}

void mutant_undo(program_t *program, const mutant_t *mutant) {
  if (mutant->kind == LOST_TRANSFER) {
    program->ops.items[mutant->owner] = mutant->removed;
    return;
  }
  range_t *links = links_of(program, mutant);
  if (mutant->kind == LOST_LINK) program->steps.items[program->links.items[links->first + links->count]].needs++;
  links->count++;
  swap_last(program, *links, mutant->nth);
}
