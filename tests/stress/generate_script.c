/* Scripts from seeds. */
#include "generator.h"
#include "script.h"

/* A live graph has no run shapes, and nothing to cancel. */
static void fit_to_live_graph(recipe_t *recipe) {
  FOR_RANGE (i, recipe->buffer_count) {
    recipe->buffers[i].loses_columns = false;
    recipe->buffers[i].loses_rows = false;
  }
  FOR_RANGE (i, recipe->run_count) {
    recipe->runs[i].cancel = NEVER;
    recipe->runs[i].second_homes = 0;
  }
  recipe->memory_limit /= recipe->max_in_flight;
}

/* Most recipes have many nodes that need a run of their own. Without those, chunks grow long. */
static void keep_only_members(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  const bool keeps_enqueues = one_in(generator, 2), keeps_places = one_in(generator, 2);
  FOR_RANGE (i, recipe->node_count) {
    node_recipe_t *node = &recipe->nodes[i];
    if (is_control(node)) *node = (node_recipe_t){JOIN, .device = ANYWHERE, .blocks = 1};
    if (node->kind == CALLBACK || (node->kind >= ENQUEUED_COPY && !keeps_enqueues)) node->kind = KERNEL;
    if (node->kind == COPY && node->late.source) node->kind = KERNEL;
    if (node->kind == KERNEL)
      FOR_RANGE (run, recipe->run_count) {
        recipe->runs[run].failing &= ~BIT(i);
        recipe->runs[run].skipping &= ~BIT(i);
      }
    if (!keeps_places) node->device = ANYWHERE;
    node->body = ROOT;
    node->late = (size_recipe_t){0};
    node->blocks = greater(node->blocks, 1);
    node->halo = 0;
    node->pending = false;
    node->has_on_skip = false;
  }
}

/* A recipe's failures are many, and one that is not cleared soon has everything skipped. */
static void draw_failures(generator_t *generator) {
  recipe_t *recipe = &generator->recipe;
  FOR_RANGE (i, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[i];
    if (node->kind >= ENQUEUED_COPY && !node->replayable && one_in(generator, 4))
      recipe->runs[below(generator, recipe->run_count)].failing |= BIT(i);
  }
}

static step_t any_step(generator_t *generator) {
  static const step_kind_t KINDS[] = {STEP_FLUSH,   STEP_FLUSH, STEP_ACQUIRE, STEP_ACQUIRE, STEP_ACQUIRE,
                                      STEP_ACQUIRE, STEP_DROP,  STEP_DROP,    STEP_FINISH};
  step_t step = {KINDS[below(generator, sizeof KINDS / sizeof *KINDS)]};
  int buffer = below(generator, generator->recipe.buffer_count);
  /* Only a home can be acquired. */
  for (int tries = MOST_BUFFERS; tries && step.kind != STEP_DROP && generator->recipe.buffers[buffer].kind > ON_DEVICE;
       tries--)
    buffer = below(generator, generator->recipe.buffer_count);
  const use_mode_t mode = one_in(generator, 2) ? READ : WRITE + below(generator, 2);
  step.use = any_part(generator, buffer, mode);
  step.param = draw(generator);
  step.polls = one_in(generator, 4);
  step.discards = one_in(generator, 4);
  step.has_release = one_in(generator, 2);
  step.awaits_release = step.has_release && one_in(generator, 3);
  step.changes_home = generator->recipe.buffers[buffer].external && !one_in(generator, 4);
  return step;
}

static void append(script_t *script, step_t step) {
  if (script->step_count < MOST_STEPS) script->steps[script->step_count++] = step;
}

/* Steps between rounds only leave the chunks alike, so that their plans are used again. */
static void draw_steps(generator_t *generator, script_t *script, int rounds) {
  static const int RARITIES[] = {0, 0, 2, 5, 15, 100};
  const int rarity = RARITIES[below(generator, sizeof RARITIES / sizeof *RARITIES)];
  const int round_rarity = one_in(generator, 3) ? MOST_ROUNDS : 1 + below(generator, 3);
  const bool moves = one_in(generator, 2);
  FOR_RANGE (round, rounds) {
    step_t add = {STEP_ADD, draw(generator), .round = round, .moved_by = moves ? round : 0};
    for (; add.node < generator->recipe.node_count; add.node++) {
      if (generator->recipe.nodes[add.node].body != ROOT) continue;
      append(script, add);
      while (rarity && one_in(generator, rarity)) append(script, any_step(generator));
    }
    if (one_in(generator, round_rarity)) append(script, any_step(generator));
  }
  if (!one_in(generator, 4)) append(script, (step_t){STEP_FINISH});
}

void script_generate(script_t *script, uint64_t seed) {
  generator_t generator = generator_from(~seed);
  script->recipe = recipe_generate(seed);
  fit_to_live_graph(&script->recipe);
  generator.recipe = script->recipe;
  const bool has_long_chunks = one_in(&generator, 3);
  if (has_long_chunks) keep_only_members(&generator);
  if (one_in(&generator, 3)) draw_failures(&generator);
  script->max_pending = one_in(&generator, 4) ? 1 + below(&generator, 8) : 0;
  script->step_count = 0;
  draw_steps(&generator, script, 1 + below(&generator, has_long_chunks && one_in(&generator, 2) ? MOST_ROUNDS : 8));
  script->recipe = generator.recipe;
}
