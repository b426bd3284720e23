/* Draws loops and branches. */
#include "generator.h"

#include <string.h>

static size_recipe_t any_size_or_shift(generator_t *generator, int control, use_t within) {
  if (generator->recipe.has_sizes && one_in(generator, 3)) return (size_recipe_t){FROM_SHIFT, NEVER};
  return any_size(generator, control, within);
}

/* It holds more often than not, so that loops have several iterations. */
static condition_recipe_t any_condition(generator_t *generator, int control, use_t within) {
  static const comparison_t LIKELY[] = {UNEQUAL, LESS, LESS, GREATER};
  static const uint32_t FOR_ELEMENTS[COMPARISONS] = {[LESS] = UINT32_MAX - UINT32_MAX / 4, [GREATER] = UINT32_MAX / 4};
  condition_recipe_t condition = {.is_on_view = one_in(generator, 2)};
  condition.is = one_in(generator, 10) ? EQUAL : LIKELY[below(generator, sizeof LIKELY / sizeof *LIKELY)];
  condition.takes_param = one_in(generator, 8);
  if (condition.is_on_view) {
    condition.size = any_element(generator, control, within);
    condition.than = FOR_ELEMENTS[condition.is];
  } else {
    condition.size = any_size_or_shift(generator, control, within);
    condition.than = condition.is == LESS ? MOST_SHIFT : below(generator, 2);
  }
  return condition;
}

/* Returns a view that the loop's body writes, so that a condition on it changes, or else `otherwise`. */
static use_t any_result(generator_t *generator, int loop, use_t otherwise) {
  const recipe_t *recipe = &generator->recipe;
  for (int i = recipe->node_count - 1; i > loop; i--) {
    use_t output = recipe->nodes[i].uses[OUTPUT];
    bool is_sure = recipe->nodes[loop].at_least_once && recipe->nodes[i].body == body_of(loop, false);
    bool can_be_read = is_sure || recipe->buffers[output.buffer].kind != SCRATCH;
    if (size_of(output) && can_be_read && !one_in(generator, 3)) return output;
  }
  return otherwise;
}

static void add_body(generator_t *generator, int body, int room) { /* NOLINT(misc-no-recursion): as add_nodes */
  int around = generator->body, count = one_in(generator, 30) ? 0 : 1 + below(generator, lesser(room, 9));
  generator->body = body;
  generator->depth++;
  add_nodes(generator, generator->recipe.node_count + lesser(count, room));
  generator->depth--;
  generator->body = around;
}

/* Returns whether the body is sure to run. */
static bool draw_loop(generator_t *generator, int index, int end) { /* NOLINT(misc-no-recursion): as add_nodes */
  node_recipe_t *loop = &generator->recipe.nodes[index];
  use_t readable = any_readable(generator);
  if (one_in(generator, 3)) {
    loop->run_count = any_size_or_shift(generator, index, any_readable(generator));
    if (loop->run_count.modulus || loop->run_count.source == FROM_SHIFT) loop->run_count.plus = below(generator, 3);
  } else {
    loop->count = 1 + below(generator, generator->depth > 1 ? 2 : MOST_ITERATIONS);
  }
  loop->at_least_once = one_in(generator, 3);
  add_body(generator, body_of(index, false), end - generator->recipe.node_count);
  if (one_in(generator, 2)) loop->condition = any_condition(generator, index, any_result(generator, index, readable));
  loop->must_converge = loop->condition.size.source && one_in(generator, 8);
  return loop->at_least_once || (loop->count && !loop->condition.size.source);
}

/* Lets the second body begin by writing some scratch that only the first has written. Later nodes may then read it. */
static void write_in_both(generator_t *generator, int body, use_t written, use_t *after) {
  recipe_t *recipe = &generator->recipe;
  if (recipe->node_count == MOST_NODES || !size_of(written) || recipe->buffers[written.buffer].kind != SCRATCH) return;
  written.mode = WRITE;
  generator->readable[recipe->node_count] = any_readable(generator);
  recipe->nodes[recipe->node_count++] =
      (node_recipe_t){FILL, body, .uses[OUTPUT] = written, .device = ANYWHERE, .salt = draw(generator)};
  after[written.buffer] = written;
}

/* `sure` has what is written before the branch, and gets what is written after it. */
static void draw_branch(generator_t *generator, int index, int end, use_t *sure) { /* NOLINT(misc-no-recursion) */
  node_recipe_t *branch = &generator->recipe.nodes[index];
  branch->condition = any_condition(generator, index, any_readable(generator));
  branch->has_else = one_in(generator, 2);
  add_body(generator, body_of(index, false),
           (end - generator->recipe.node_count + branch->has_else) / (1 + branch->has_else));
  if (!branch->has_else) return;
  use_t by_first[MOST_BUFFERS];
  memcpy(by_first, generator->written, sizeof by_first);
  memcpy(generator->written, sure, sizeof by_first);
  FOR_RANGE (i, MOST_BUFFERS)
    if (size_of(by_first[i]) > size_of(sure[i]) && one_in(generator, 2))
      write_in_both(generator, body_of(index, true), by_first[i], sure);
  add_body(generator, body_of(index, true), end - generator->recipe.node_count);
}

/* Rarely it lets later nodes read what a body may not have written, which planning must refuse. */
void add_control(generator_t *generator, int room) { /* NOLINT(misc-no-recursion): as add_nodes */
  recipe_t *recipe = &generator->recipe;
  int index = recipe->node_count++, device_around = generator->only_device;
  use_t sure[MOST_BUFFERS];
  memcpy(sure, generator->written, sizeof sure);
  recipe->nodes[index] = (node_recipe_t){one_in(generator, 3) ? BRANCH : LOOP, generator->body, .device = ANYWHERE};
  if (generator->has_device_bodies && device_around == ANYWHERE && !one_in(generator, 6))
    generator->only_device = below(generator, recipe->devices);
  bool keeps_writes = false;
  if (recipe->nodes[index].kind == LOOP) keeps_writes = draw_loop(generator, index, index + room);
  else draw_branch(generator, index, index + room, sure);
  if (!keeps_writes && !one_in(generator, 20)) memcpy(generator->written, sure, sizeof sure);
  generator->only_device = device_around;
}
