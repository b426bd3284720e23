#include "mutant.h"

const char *const MUTANT_NAMES[MUTANT_KINDS] = {"wait", "need", "link", "carried link", "carried mark", "transfer"};

static uint32_t owner_count(const program *program, mutant_kind kind) {
  if (kind == LOST_WAIT || kind == LOST_NEED) return program->launches.count;
  if (kind == LOST_LINK || kind == LOST_CARRIED_LINK) return program->steps.count;
  return kind == LOST_CARRIED_MARK ? program->segments.count : program->ops.count;
}

static range *links_of(program *program, const mutant *self) {
  switch (self->kind) {
  case LOST_WAIT: return &program->launches.items[self->owner].waits;
  case LOST_NEED: return &program->launches.items[self->owner].needs;
  case LOST_LINK: return &program->steps.items[self->owner].next;
  case LOST_CARRIED_LINK: return &program->steps.items[self->owner].carried;
  default: return &program->segments.items[self->owner].carried;
  }
}

static uint32_t choices(program *program, const mutant *self) {
  return self->kind == LOST_TRANSFER ? op_is_transfer(&program->ops.items[self->owner])
                                     : links_of(program, self)->count;
}

bool mutant_next(program *program, mutant *self) {
  for (; self->kind < MUTANT_KINDS; self->kind++, self->owner = 0)
    for (; self->owner < owner_count(program, self->kind); self->owner++, self->nth = 0)
      if (self->nth++ < choices(program, self)) return true;
  return false;
}

/* Swaps the link with the last of a whole range, and returns what is then last. */
static uint32_t swap_last(program *program, range whole, uint32_t nth) {
  uint32_t *links = program->links.items + whole.first, moved = links[nth - 1];
  links[nth - 1] = links[whole.count - 1];
  return links[whole.count - 1] = moved;
}

void mutant_apply(program *program, mutant *self) {
  if (self->kind == LOST_TRANSFER) {
    operation *transfer = &program->ops.items[self->owner];
    self->removed = *transfer;
    transfer->kind = OP_JOIN; /* it keeps the order, and moves nothing */
    transfer->uses.count = 0;
    return;
  }
  range *links = links_of(program, self);
  uint32_t lost = swap_last(program, *links, self->nth);
  links->count--;
  if (self->kind == LOST_LINK) program->steps.items[lost].needs--; /* or the verifier need only count */
}

void mutant_undo(program *program, const mutant *self) {
  if (self->kind == LOST_TRANSFER) {
    program->ops.items[self->owner] = self->removed;
    return;
  }
  range *links = links_of(program, self);
  if (self->kind == LOST_LINK) program->steps.items[program->links.items[links->first + links->count]].needs++;
  links->count++;
  swap_last(program, *links, self->nth);
}
