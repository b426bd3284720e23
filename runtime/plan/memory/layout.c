/* Gives each replica its pitch and its lead, so that what is aligned in the home is aligned in the replica.
 * model/alignment.h explains the lead. A replica is padded no more than that takes, so one whose rows have no gaps in
 * the home has none either. Only the views that the user's code sees count: kedge's own copies take any alignment. */
#include "base/element.h"
#include "plan/memory/memory.h"

/* In a view whose start is aligned that much, accesses stay aligned up to these widths: the widest load of a GPU, and
 * that of a CPU. */
enum { WIDEST_DEVICE_ACCESS = 32, WIDEST_HOST_ACCESS = 64 };

/* How a buffer lies in its home. Scratch and stores count as one array with no gaps, at address 0. */
typedef struct {
  uintptr_t address; /* 0 for an external buffer */
  size_t offset;     /* from there to the buffer's first element */
  size_t pitch;
  uint32_t binding; /* the replica that is the home, if each run binds it; else NONE */
  bool has_pitch;   /* some node takes its pitch or its stride */
  bool has_stride;
} home_layout_t;

/* The views in one replica. The anchor is the one whose start is best aligned in the home. */
typedef struct {
  alignment_needs_t needs;
  const view_use_t *anchor;
  size_t anchor_alignment;
  size_t pitch_modulus; /* the replica's pitch must equal the home's, modulo this */
} replica_views_t;

typedef struct {
  planner_t *planner;
  home_layout_t *homes;   /* of each buffer */
  replica_views_t *views; /* of each replica */
} layouter_t;

static size_t offset_in_home(const layouter_t *state, uint32_t buffer, size_t x, size_t y) {
  const home_layout_t *home = &state->homes[buffer];
  return home->offset + y * home->pitch + x * planner_buffer(state->planner, buffer)->element_size;
}

/* A reduction's private copy lies as the view that it stands for. But a kernel need not take the copy's pitch, and then
 * the copy has no gaps. */
static void follow_reduced_view(layouter_t *state, const operation_t *fold) {
  const program_t *program = state->planner->program;
  const view_use_t *target = op_use(program, fold, 1);
  const home_layout_t *model = &state->homes[target->buffer];
  home_layout_t *copy = &state->homes[op_use(program, fold, 0)->buffer];
  copy->address = model->address;
  copy->offset = offset_in_home(state, target->buffer, target->area.x0, target->area.y0);
  copy->binding = model->binding;
  if (copy->has_pitch || op_node(program, fold)->kind != NODE_KERNEL) copy->pitch = model->pitch;
}

static void find_home_layouts(layouter_t *state) {
  planner_t *planner = state->planner;
  for (uint32_t i = 0; i < planner->program->buffers.count; i++) {
    const buffer_decl_t *buffer = planner_buffer(planner, i);
    state->homes[i] =
        (home_layout_t){.address = buffer->kind == BUFFER_HOME ? (uintptr_t)buffer->home : 0,
                        .pitch = buffer->pitch,
                        .binding = buffer->kind == BUFFER_EXTERNAL ? planner_homes(planner, i).first : NONE};
  }
  FOR_EACH (given, planner->declared->arguments) {
    if (given->kind != ARGUMENT_PITCH && given->kind != ARGUMENT_STRIDE) continue;
    home_layout_t *home = &state->homes[planner_use(planner, given->source)->buffer];
    home->has_pitch = true;
    home->has_stride |= given->kind == ARGUMENT_STRIDE;
  }
  FOR_EACH (op, planner->program->ops)
    if (op->kind == OP_FOLD) follow_reduced_view(state, op);
}

/* Views ------------------------------------------------------------------------------------------------------------ */

static void visit_views(layouter_t *state, void (*visit)(layouter_t *, const view_use_t *)) {
  const planner_t *planner = state->planner;
  FOR_EACH (op, planner->program->ops) {
    if (!op_info(op)->runs_user_code) continue;
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = planner_use(planner, i);
      if (use->replica != NONE && !planner_replica(planner, use->replica)->is_home) visit(state, use);
    }
  }
}

/* A binding may put any view's start at the best alignment. */
static size_t start_alignment(const layouter_t *state, const view_use_t *use) {
  const home_layout_t *home = &state->homes[use->buffer];
  if (home->binding != NONE) return REPLICA_ALIGNMENT;
  return alignment_of(home->address + offset_in_home(state, use->buffer, use->area.x0, use->area.y0));
}

static void note_start(layouter_t *state, const view_use_t *use) {
  replica_views_t *views = &state->views[use->replica];
  alignment_add_start(&views->needs, offset_in_home(state, use->buffer, use->area.x0, use->area.y0));
  if (start_alignment(state, use) <= views->anchor_alignment) return;
  views->anchor = use;
  views->anchor_alignment = start_alignment(state, use);
}

/* The lead aligns the anchor's row. A view that starts n rows from it is off by n times the difference between the
 * pitches, which must therefore be a multiple of that view's alignment. */
static void note_row(layouter_t *state, const view_use_t *use) {
  replica_views_t *views = &state->views[use->replica];
  size_t modulus = start_alignment(state, use) / alignment_of(use->area.y0 - views->anchor->area.y0);
  views->pitch_modulus = MAX(views->pitch_modulus, modulus);
}

/* Replicas --------------------------------------------------------------------------------------------------------- */

/* The widest access that must stay aligned in every row. */
static size_t widest_access(const home_layout_t *home, const replica_t *held, const replica_views_t *views) {
  size_t width = memory_is_device(held->memory) ? WIDEST_DEVICE_ACCESS : WIDEST_HOST_ACCESS;
  while (width > views->anchor_alignment || width > views->needs.row_bytes) width /= 2;
  return MAX(width, alignment_widest_access(&views->needs, home->address));
}

/* Rows are padded by whole elements where the home's are, and where a node takes a stride. Only in the second case can
 * there be no such pitch, and then the rows stay packed. */
static size_t choose_pitch(const home_layout_t *home, size_t row_bytes, size_t element_size, size_t modulus) {
  size_t step = home->pitch % element_size == 0 || home->has_stride ? element_size : 1;
  for (size_t steps = 0; steps < modulus; steps++)
    if ((row_bytes + steps * step - home->pitch) % modulus == 0) return row_bytes + steps * step;
  return row_bytes;
}

/* Plans for a binding that is aligned to REPLICA_ALIGNMENT, and leaves room for any other. */
static void allow_for_bindings(layouter_t *state, uint32_t index) {
  planner_t *planner = state->planner;
  replica_t *held = planner_replica(planner, index);
  const alignment_needs_t *needs = &state->views[index].needs;
  const element_type_t *element = element_type(planner_buffer(planner, held->buffer)->type);
  size_t step = element ? element->size : 1;
  for (uintptr_t address = step; address < REPLICA_ALIGNMENT; address += step) {
    size_t lead = alignment_lead(needs, address, held->lead);
    held->shifts |= lead != held->lead;
    held->greatest_lead = (uint8_t)MAX(held->greatest_lead, lead);
  }
  if (held->shifts)
    ARRAY_PUSH(planner->keep, planner->program->shifting,
               (shifting_replica_t){index, state->homes[held->buffer].binding, *needs});
}

static void lay_out(layouter_t *state, uint32_t index) {
  replica_t *held = planner_replica(state->planner, index);
  replica_views_t *views = &state->views[index];
  alignment_needs_t *needs = &views->needs;
  const home_layout_t *home = &state->homes[held->buffer];
  size_t element_size = planner_buffer(state->planner, held->buffer)->element_size;
  needs->row_bytes = rect_width(held->area) * element_size;
  needs->row_alignment = REPLICA_ALIGNMENT;
  needs->corner = offset_in_home(state, held->buffer, held->area.x0, held->area.y0);
  if (rect_height(held->area) > 1) {
    needs->row_alignment = alignment_of(home->pitch);
    size_t modulus = MAX(views->pitch_modulus, widest_access(home, held, views));
    held->pitch = choose_pitch(home, needs->row_bytes, element_size, modulus);
    needs->corner += (views->anchor->area.y0 - held->area.y0) * (home->pitch - held->pitch);
  }
  held->lead = held->greatest_lead = (uint8_t)alignment_lead(needs, home->address, 0);
  if (home->binding != NONE) allow_for_bindings(state, index);
}

void layout_replicas(planner_t *planner) {
  layouter_t state = {.planner = planner,
                      .homes = SCRATCH(planner, home_layout_t, planner->program->buffers.count),
                      .views = SCRATCH(planner, replica_views_t, planner->program->replicas.count)};
  find_home_layouts(&state);
  visit_views(&state, note_start);
  visit_views(&state, note_row);
  for (uint32_t i = 0; i < planner->program->replicas.count; i++)
    if (state.views[i].anchor) lay_out(&state, i);
}
