/* What the files that draw a recipe share. No expression draws twice, so a seed means the same under every compiler. */
#ifndef GENERATOR_H
#define GENERATOR_H

#include "recipe.h"

typedef struct {
  uint64_t state;
  recipe_t recipe;
  use_t written[MOST_BUFFERS]; /* for each scratch buffer, a rectangle that has been written, and so may be read */
  use_t readable[MOST_NODES];  /* for each node, a view that it could take a size from */
  bool host_work;
  int control_rarity;     /* One node in so many is a control, or none if this is 0. */
  bool has_device_bodies; /* Most bodies have only kernels, copies and fills, on one device. */

  int body, depth; /* where the next node goes */
  int only_device; /* the device of such a body while it is open, or else ANYWHERE */
} generator_t;

/* SplitMix64. */
static inline uint32_t draw(generator_t *generator) {
  generator->state += 0x9e3779b97f4a7c15;
  uint64_t bits = generator->state;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (uint32_t)((bits ^ bits >> 31) >> 32);
}

static inline generator_t generator_from(uint64_t seed) {
  generator_t generator = {.state = seed, .only_device = ANYWHERE};
  generator.state = (uint64_t)draw(&generator) << 32 ^ seed;
  return generator;
}

static inline int below(generator_t *generator, int end) {
  return end > 0 ? (int)(draw(generator) % (uint32_t)end) : 0;
}
static inline bool one_in(generator_t *generator, int count) { return !below(generator, count); }

/* generate.c */
use_t any_readable(generator_t *);
/* Returns a rectangle of the buffer, which now and then is empty. */
use_t any_part(generator_t *, int buffer, use_mode_t);
/* Adds nodes to the open body until the recipe has at least so many. */
void add_nodes(generator_t *, int wanted);

/* generate_controls.c; the control and its bodies take up to `room` nodes */
void add_control(generator_t *, int room);

/* generate_sizes.c; the size is for that node, and any element of it is in `within` */
size_recipe_t any_size(generator_t *, int node, use_t within);
size_recipe_t any_element(generator_t *, int node, use_t within);
void add_sizes(generator_t *);

#endif
