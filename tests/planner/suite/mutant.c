#include "mutant.h"

const char *const MUTANT_NAMES[MUTANT_KINDS] = {"wait", "need", "link", "carried link", "carried mark", "transfer"};

static uint32_t owner_count(const program_t *program, mutant_kind_t kind) {
  if (kind == LOST_WAIT || kind == LOST_NEED) return program->launches.count;
  if (kind == LOST_LINK || kind == LOST_CARRIED_LINK) return program->steps.count;
  return kind == LOST_CARRIED_MARK ? program->segments.count : program->ops.count;
}

static range_t *links_of(program_t *program, const mutant_t *mutant) {
  switch (mutant->kind) {
  case LOST_WAIT: return &program->launches.items[mutant->owner].waits;
  case LOST_NEED: return &program->launches.items[mutant->owner].needs;
  case LOST_LINK: return &program->steps.items[mutant->owner].next;
  case LOST_CARRIED_LINK: return &program->steps.items[mutant->owner].cross_run;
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

/* Swaps the link with the last of a whole range, and returns what is then last. */
static uint32_t swap_last(program_t *program, range_t whole, uint32_t nth) {
  uint32_t *links = program->links.items + whole.first, moved = links[nth - 1];
  links[nth - 1] = links[whole.count - 1];
  return links[whole.count - 1] = moved;
}

void mutant_apply(program_t *program, mutant_t *mutant) {
  if (mutant->kind == LOST_TRANSFER) {
    operation_t *transfer = &program->ops.items[mutant->owner];
    mutant->removed = *transfer;
    transfer->kind = OP_JOIN; /* it keeps the order, and moves nothing */
    transfer->uses.count = 0;
    return;
  }
  range_t *links = links_of(program, mutant);
  uint32_t lost = swap_last(program, *links, mutant->nth);
  links->count--;
  if (mutant->kind == LOST_LINK) program->steps.items[lost].needs--; /* or the verifier need only count */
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
