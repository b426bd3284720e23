#include "play.h"

#include "model.h"
#include "work.h"

#include <stdlib.h>
#include <string.h>

/* One node, of the root or of a body, as it was added once. */
typedef struct {
  int step;
  int token_drops; /* how often the token had been dropped by then */
  kedge_node handle;
  task_context_t context;
  run_recipe_t run;
  node_record_t record;
  node_state_t expected;
} added_t;

typedef struct {
  trial_t *trial;
  const script_t *script;
  recipe_t recipe; /* Tasks read this, so it does not change. The model's has the kernels as they have moved. */
  uint64_t follows[MOST_NODES]; /* the edges of the root, with a bit for each earlier node */
  model_t model;
  played_t played;

  int step, token_drops;
  added_t added[MOST_ROUNDS * MOST_NODES];
  int added_count, checked_count;
  added_t *first_added[MOST_NODES], *last_added[MOST_NODES]; /* NULL until the node is added */

  uv_mutex_t lock;
  uv_cond_t has_released;
  int releases, releases_due;
} player_t;

#define REQUIRE(player, ...) require(&(player)->played.verdict, __VA_ARGS__)

static _Noreturn void report_hang(const player_t *player) {
  fprintf(stderr, "stress: step %d of this script hangs\n", player->step);
  script_print(player->script, stderr);
  kedge_graph_write_report(player->trial->graph, stderr, NULL);
  abort();
}

/* Adding ----------------------------------------------------------------------------------------------------------- */

/* A view moves round within its buffer. Scratch stays, since another part of it may be unwritten. */
static void move_kernel(player_t *player, const step_t *step) {
  node_recipe_t *node = &player->model.recipe.nodes[step->node];
  *node = player->recipe.nodes[step->node];
  if (node->kind != KERNEL || reduces(node->uses[OUTPUT]) || !step->moved_by) return;
  player->played.events[EVENT_MOVED_KERNEL]++;
  for (use_t *use = node->uses; use < node->uses + OPERANDS; use++) {
    const buffer_recipe_t *buffer = &player->recipe.buffers[use->buffer];
    if (!size_of(*use) || buffer->kind == SCRATCH) continue;
    use->column = (use->column + step->moved_by) % (buffer->columns - use->columns + 1);
    use->row = (use->row + step->moved_by) % (buffer->rows - use->rows + 1);
  }
}

static void begin_round(player_t *player, const step_t *step) {
  run_recipe_t *run = player->model.recipe.runs;
  const uint64_t second_homes = run->second_homes;
  const short old_shift = run->shift;
  *run = player->recipe.runs[step->round % player->recipe.run_count];
  run->second_homes = second_homes;
  run->param = step->param;
  if (run->shift != old_shift) player->trial->shared_sizes = 0;
}

/* A replayable node keeps its first context, since another `user` would give it another plan. */
static task_context_t *note_added(player_t *player, int index) {
  added_t *added = &player->added[player->added_count++];
  *added = (added_t){player->step, player->token_drops,
                     .context = {player->trial, &player->recipe, index, &added->run, &added->record},
                     .run = player->model.recipe.runs[0], .expected = player->model.serial.nodes[index]};
  player->last_added[index] = added;
  if (!player->first_added[index]) player->first_added[index] = added;
  return player->recipe.nodes[index].replayable ? &player->first_added[index]->context : &added->context;
}

static void add(player_t *player, const step_t *step) {
  static const event_t EVENT_OF[] = {[KEDGE_NODE_UNKNOWN] = EVENT_LEFT_OUT,
                                     [KEDGE_NODE_DONE] = EVENT_DONE,
                                     [KEDGE_NODE_FAILED] = EVENT_FAILED,
                                     [KEDGE_NODE_SKIPPED] = EVENT_SKIPPED};
  const recipe_t *recipe = &player->recipe;
  if (!recipe->nodes[step->node].kind || recipe->nodes[step->node].body != ROOT) return;
  kedge_node handles[MOST_EDGES];
  int steps[MOST_EDGES], count = 0;
  FOR_RANGE (i, recipe->node_count) {
    if (!(player->follows[step->node] & BIT(i)) || !player->last_added[i]) continue;
    handles[count] = player->last_added[i]->handle;
    steps[count++] = player->last_added[i]->step;
  }
  begin_round(player, step);
  move_kernel(player, step);
  model_add(&player->model, player->step, step->node, steps, count);
  const kedge_outcome outcome = player->model.fates[player->step].outcome;
  player->played.events[EVENT_OF[outcome]]++;
  if (!outcome) return;

  player->played.events[EVENT_AFTER_EDGE] += count;
  addition_t addition = {player->model.recipe.runs, .after = {handles, count}};
  const int first = player->added_count;
  FOR_RANGE (i, recipe->node_count)
    if (recipe->nodes[i].kind && root_stand_in(recipe, i) == step->node) addition.contexts[i] = note_added(player, i);
  trial_add_node(player->trial, step->node, &addition);
  for (added_t *added = &player->added[first]; added < &player->added[player->added_count]; added++)
    added->handle = player->trial->nodes[added->context.index];
}

/* Checking --------------------------------------------------------------------------------------------------------- */

static bool is_error_of(const player_t *player, const kedge_error *error, int step) {
  const fate_t *fate = &player->model.fates[step];
  if (fate->outcome == KEDGE_NODE_SKIPPED) return error->status == KEDGE_ERROR_CANCELLED;
  for (const added_t *added = player->added; added < player->added + player->added_count; added++)
    if (added->step == step && added->context.index == fate->blamed)
      return error->status == fate->status && memcmp(&error->node, &added->handle, sizeof error->node) == 0;
  return false;
}

static void check_cell(player_t *player, int buffer, int home, int cell, uint32_t found) {
  const cell_t *expected = &player->model.serial.cells[buffer][home][cell];
  const int stride = stride_of(&player->recipe.buffers[buffer]);
  if (expected->exact) player->played.verdict.exact++;
  else player->played.verdict.approximate++;
  if (expected->exact && found != expected->latest)
    REQUIRE(player, false, "step %d: b%d[%d][%d] in home %d holds %#x, not %#x", player->step, buffer, cell / stride,
            cell % stride, home, found, expected->latest);
}

static void check_home(player_t *player, int buffer, int home) {
  const uint32_t *cells = trial_fetch(player->trial, buffer, home);
  FOR_RANGE (i, cells_of(&player->recipe.buffers[buffer])) check_cell(player, buffer, home, i, cells[i]);
}

/* Edges and tokens leave no trace in the data, but callbacks can see their order. */
static void check_order(player_t *player, const added_t *second) {
  const node_recipe_t *nodes = player->recipe.nodes, *later = &nodes[second->context.index];
  uint64_t follows = player->follows[second->context.index];
  for (int i = (int)(second - player->added) - 1; i >= 0; i--) {
    const added_t *first = &player->added[i];
    const node_recipe_t *earlier = &nodes[first->context.index];
    const bool has_edge = follows & BIT(first->context.index);
    follows &= ~BIT(first->context.index);
    if (earlier->kind != CALLBACK || !first->record.calls || first->step == second->step) continue;
    if (has_edge ||
        (first->token_drops == second->token_drops && conflict(earlier->uses[TOKEN_USE], later->uses[TOKEN_USE])))
      REQUIRE(player, first->record.ended < second->record.first_began,
              "n%d of step %d began before n%d of step %d ended", second->context.index, second->step,
              first->context.index, first->step);
  }
}

/* All nodes must have ended, and all drops. */
static void check_calls(player_t *player) {
  for (; player->checked_count < player->added_count; player->checked_count++) {
    const added_t *added = &player->added[player->checked_count];
    const node_record_t *found = &added->record;
    const node_state_t *expected = &added->expected;
    const int index = added->context.index;
    REQUIRE(player, found->calls == expected->calls && found->on_skips == expected->on_skips,
            "step %d: n%d had %d calls and %d of on_skip, not %d and %d", added->step, index, found->calls,
            found->on_skips, expected->calls, expected->on_skips);
    if (player->recipe.nodes[index].kind != CALLBACK || !found->calls) continue;
    REQUIRE(player, expected->has_read_unspecified || found->digest == expected->digest, "step %d: n%d read wrong data",
            added->step, index);
    check_order(player, added);
  }
  REQUIRE(player, player->releases == player->releases_due, "step %d: %d of %d drops have called their `release`",
          player->step, player->releases, player->releases_due);
}

/* The host's steps ------------------------------------------------------------------------------------------------- */

static bool host_can_touch(const player_t *player, int buffer) {
  const buffer_kind_t kind = player->recipe.buffers[buffer].kind;
  return kind <= PINNED || (kind == ON_DEVICE && player->trial->rig->backend == KEDGE_BACKEND_CPU);
}

static use_t use_of(const player_t *player, const step_t *step) {
  use_t use = step->use;
  if (use.mode && (player->recipe.buffers[use.buffer].constant || !host_can_touch(player, use.buffer))) use.mode = READ;
  return use;
}

static void use_home(player_t *player, use_t use, uint32_t salt) {
  if (!size_of(use) || !host_can_touch(player, use.buffer)) return;
  const int home = model_home(&player->model, use.buffer);
  uint32_t *cells = trial_home(player->trial, use.buffer, home);
  FOR_RANGE (i, size_of(use)) {
    const int cell = cell_of(&player->recipe, use, i);
    if (reads(use)) check_cell(player, use.buffer, home, cell, cells[cell]);
    if (!writes(use)) continue;
    cells[cell] = next_value(use.mode, cells[cell], salt, OUTPUT, i);
    player->model.serial.cells[use.buffer][home][cell] = (cell_t){cells[cell], true};
  }
}

static bool has_timed_out(const player_t *player, const step_t *step, kedge_status status) {
  if (status == KEDGE_ERROR_TIMEOUT && !step->polls) report_hang(player);
  return status == KEDGE_ERROR_TIMEOUT;
}

/* Of several nodes that were to write the view, any one may be named. */
static void acquire(player_t *player, const step_t *step) {
  const use_t use = use_of(player, step);
  if (player->recipe.buffers[use.buffer].kind > ON_DEVICE) return;
  const kedge_view view =
      kedge_slice(kedge_rows(player->trial->views[use.buffer], use.row, use.rows), use.column, use.columns);
  const kedge_arg access = use.mode == READ    ? kedge_read(view)
                           : use.mode == WRITE ? kedge_write(view)
                                               : kedge_update(view);
  kedge_error error = {0};
  const kedge_status status = kedge_acquire(player->trial->graph, access, step->polls ? 0 : PATIENCE_MS, &error);
  if (has_timed_out(player, step, status)) return;

  int spoiler = NEVER;
  bool is_explained = false;
  FOR_RANGE (i, reads(use) ? size_of(use) : 0) {
    const int found = player->model.cells[use.buffer][cell_of(&player->recipe, use, i)].spoiler;
    if (found == NEVER || found == spoiler) continue;
    spoiler = found;
    is_explained |= is_error_of(player, &error, spoiler);
  }
  REQUIRE(player, spoiler == NEVER ? !status : is_explained,
          "step %d: the acquire gave status %d, and the view was spoiled by step %d: %s", player->step, status, spoiler,
          error.message);
  if (status) {
    player->played.events[status == KEDGE_ERROR_CANCELLED ? EVENT_ACQUIRED_SKIPPED : EVENT_ACQUIRED_FAILED]++;
    return;
  }
  player->played.events[EVENT_ACQUIRED_READ + (use.mode - READ)]++;
  model_acquire(&player->model, use);
  use_home(player, use, step->param);
}

static void finish(player_t *player, const step_t *step) {
  kedge_error error = {0};
  const kedge_status status = kedge_graph_finish(player->trial->graph, step->polls ? 0 : PATIENCE_MS, &error);
  if (has_timed_out(player, step, status)) return;
  const int failure = player->model.first_failure;
  REQUIRE(player, failure == NEVER ? !status : is_error_of(player, &error, failure),
          "step %d: the finish gave status %d, and the first failure was in step %d: %s", player->step, status, failure,
          error.message);
  player->played.events[status ? EVENT_FINISHED_FAILED : EVENT_FINISHED]++;
  model_finish(&player->model, player->step);
  check_calls(player);
  FOR_RANGE (i, player->recipe.buffer_count) {
    const buffer_recipe_t *buffer = &player->recipe.buffers[i];
    use_home(player, (use_t){READ, i, 0, buffer->columns, 0, buffer->rows}, 0);
  }
  use_home(player, use_of(player, step), step->param);
}

static void count_release(void *user) {
  player_t *player = user;
  uv_mutex_lock(&player->lock);
  player->releases++;
  uv_cond_signal(&player->has_released);
  uv_mutex_unlock(&player->lock);
}

/* No call to the graph comes meanwhile, so the graph must start its nodes by itself. */
static void await_releases(player_t *player) {
  uv_mutex_lock(&player->lock);
  while (player->releases < player->releases_due)
    if (uv_cond_timedwait(&player->has_released, &player->lock, PATIENCE_MS * UINT64_C(1000000))) report_hang(player);
  uv_mutex_unlock(&player->lock);
}

/* A home that is known to be free is checked at once. Otherwise later steps read it. */
static void drop(player_t *player, const step_t *step) {
  const int index = step->use.buffer;
  const buffer_recipe_t *buffer = &player->recipe.buffers[index];
  player->releases_due += step->has_release;
  KEDGE_DROP_BUFFER(player->trial->graph, .buffer = player->trial->views[index], .discard = step->discards,
                    .release = step->has_release ? count_release : NULL, .user = player);
  model_drop(&player->model, index, step->discards);
  if (step->awaits_release) await_releases(player);
  if (has_home(buffer) && (!step->has_release || step->awaits_release))
    check_home(player, index, model_home(&player->model, index));
  player->token_drops += buffer->kind == TOKEN;
  player->played.events[step->discards ? EVENT_DISCARDED : EVENT_DROPPED]++;
  player->played.events[EVENT_RELEASED] += step->has_release;
  player->played.events[EVENT_CHANGED_HOME] += step->changes_home;
  if (step->changes_home) player->model.recipe.runs[0].second_homes ^= BIT(index);
  trial_add_buffer(player->trial, index, model_home(&player->model, index));
}

static void take_step(player_t *player, const step_t *step) {
  switch (step->kind) {
  case STEP_ADD: add(player, step); break;
  case STEP_ACQUIRE: acquire(player, step); break;
  case STEP_FINISH: finish(player, step); break;
  case STEP_DROP: drop(player, step); break;
  case STEP_FLUSH: kedge_graph_flush(player->trial->graph); player->played.events[EVENT_FLUSHED]++;
  }
  kedge_error error = {0};
  const kedge_status status = kedge_graph_status(player->trial->graph, &error);
  REQUIRE(player, !status, "step %d: the graph has failed with status %d: %s", player->step, status, error.message);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

/* An edge of the root becomes an `after`, which cannot make a cycle. The others stay unless they do. */
static void take_recipe(player_t *player) {
  const recipe_t *given = &player->script->recipe;
  recipe_t *recipe = &player->recipe;
  *recipe = *given;
  recipe->edge_count = 0;
  for (const edge_recipe_t *edge = given->edges; edge < given->edges + given->edge_count; edge++) {
    if (given->nodes[edge->after].body == ROOT) player->follows[edge->after] |= BIT(edge->before);
    else recipe->edges[recipe->edge_count++] = *edge;
  }
  if (recipe->edge_count && relations_of(recipe).cyclic) recipe->edge_count = 0;
}

static void open_graph(player_t *player, size_t memory_limit) {
  trial_t *trial = player->trial;
  kedge_error error;
  take_recipe(player);
  model_begin(&player->model, &player->recipe);
  trial_load(trial, &player->model.recipe);
  must(kedge_graph_open(
           trial->memory->runtime,
           KEDGE_DESC(kedge_live_desc, .memory_limit = memory_limit, .max_pending = player->script->max_pending),
           &trial->graph, &error),
       &error);
  FOR_RANGE (i, player->recipe.buffer_count) trial_add_buffer(trial, i, 0);
}

static void close_graph(player_t *player, size_t memory_limit) {
  kedge_live_info *info = &player->played.info;
  info->struct_size = sizeof *info;
  kedge_graph_describe(player->trial->graph, info);
  kedge_graph_destroy(player->trial->graph);
  REQUIRE(player, !memory_limit || info->device_memory <= memory_limit, "the graph took %zu bytes, past its limit",
          info->device_memory);
  check_calls(player);
  FOR_RANGE (buffer, player->recipe.buffer_count)
    FOR_RANGE (home, homes_of(&player->recipe.buffers[buffer])) check_home(player, buffer, home);
  trial_unload(player->trial);
}

static player_t *new_player(trial_t *trial, const script_t *script, size_t memory_limit) {
  player_t *player = calloc(1, sizeof *player);
  if (!player || uv_mutex_init(&player->lock) || uv_cond_init(&player->has_released)) abort();
  player->trial = trial;
  player->script = script;
  open_graph(player, memory_limit);
  return player;
}

static played_t end_player(player_t *player, size_t memory_limit) {
  close_graph(player, memory_limit);
  const played_t played = player->played;
  uv_cond_destroy(&player->has_released);
  uv_mutex_destroy(&player->lock);
  free(player);
  return played;
}

static played_t play_within(trial_t *trial, const script_t *script, size_t memory_limit) {
  player_t *player = new_player(trial, script, memory_limit);
  for (; player->step < script->step_count && !*player->played.verdict.mismatch; player->step++)
    take_step(player, &script->steps[player->step]);
  return end_player(player, memory_limit);
}

/* The model cannot tell whether a node fits. So this runs each node alone, and asks the graph. */
static bool each_node_fits(trial_t *trial, const script_t *script, size_t memory_limit) {
  player_t *player = new_player(trial, script, memory_limit);
  bool fits = true;
  for (; player->step < script->step_count && fits; player->step++) {
    take_step(player, &script->steps[player->step]);
    fits = kedge_graph_finish(trial->graph, PATIENCE_MS, NULL) != KEDGE_ERROR_NO_MEMORY;
    model_finish(&player->model, player->step);
  }
  end_player(player, memory_limit);
  return fits;
}

/* A node that fits alone must fit in any company. Any node of a recipe fits into ENOUGH. */
played_t play_script(trial_t *trial, const script_t *script) {
  enum { ENOUGH = 32 << 10 };
  size_t limit = script->recipe.memory_limit;
  played_t played = play_within(trial, script, limit);
  while (*played.verdict.mismatch && limit && limit < ENOUGH && !each_node_fits(trial, script, limit)) {
    limit += limit / 2;
    played = play_within(trial, script, limit);
    played.has_raised_limit = true;
  }
  return played;
}
