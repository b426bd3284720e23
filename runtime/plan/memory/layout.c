/* Gives each replica its pitch and its lead, so that an access that is aligned in the home is aligned in the replica
 * too. model/alignment.h explains the lead. A replica gets no more padding than that takes, so rows that have no gaps
 * in the home have none in the replica. Only the views that the user's code sees count, since kedge's own copies work
 * at any alignment. */
#include "base/element.h"
#include "plan/memory/memory.h"

/* The widest loads of a GPU and of a CPU. Such a load stays aligned in every row of a view whose start is aligned for
 * it. */
enum { WIDEST_DEVICE_ACCESS = 32, WIDEST_HOST_ACCESS = 64 };

/* How a buffer lies in its home. Scratch and stores count as one array with no gaps, at address 0. */
typedef struct {
  uintptr_t address; /* of the home; 0 for an external buffer */
  size_t offset;     /* from that address to the buffer's first element */
  size_t pitch;
  uint32_t binding;  /* for an external buffer, the replica that is its home; otherwise NONE */
  bool has_pitch;    /* Some node is passed its pitch or its stride. */
  bool pitch_varies; /* from run to run */
  bool has_stride;   /* Some node is passed its stride. */
} home_layout_t;

/* The views in one replica. The anchor is the view whose start is best aligned in the home. */
typedef struct {
  alignment_needs_t needs;
  const view_use_t *anchor;
  size_t anchor_alignment;
  size_t pitch_modulus; /* The replica's pitch must equal the home's, modulo this. */
  bool keeps_pitch;     /* A node finds rows by the home's pitch, so the replica must have that very pitch. */
} replica_views_t;

typedef struct {
  planner_t *planner;
  home_layout_t *homes;   /* for each buffer */
  replica_views_t *views; /* for each replica */
} layout_t;

static size_t offset_in_home(const layout_t *layout, uint32_t buffer, size_t x, size_t y) {
  const home_layout_t *home = &layout->homes[buffer];
  return home->offset + y * home->pitch + x * planner_buffer(layout->planner, buffer)->element_size;
}

/* A reduction's partial result is laid out like the view that it is folded into. But a kernel that is not passed the
 * pitch expects rows without gaps, and gets them. */
static void follow_reduced_view(layout_t *layout, const operation_t *fold) {
  const program_t *program = layout->planner->program;
  const view_use_t *target = op_use(program, fold, 1);
  const home_layout_t *reduced = &layout->homes[target->buffer];
  home_layout_t *partial = &layout->homes[op_use(program, fold, 0)->buffer];
  partial->address = reduced->address;
  partial->offset = offset_in_home(layout, target->buffer, target->area.x0, target->area.y0);
  partial->binding = reduced->binding;
  /* No lead suits a start that moves with the pitch, so the copy gets the greatest alignment. */
  if (reduced->pitch_varies && target->area.y0) *partial = (home_layout_t){.pitch = partial->pitch, .binding = NONE};
  bool knows_pitch = partial->has_pitch || op_node(program, fold)->kind != NODE_KERNEL;
  bool is_packed = !knows_pitch || reduced->pitch_varies;
  if (!is_packed) partial->pitch = reduced->pitch;
  partial->pitch_varies = is_packed && buffer_count_varies(program->declared, use_buffer(program, target));
}

static void find_home_layouts(layout_t *layout) {
  planner_t *planner = layout->planner;
  for (uint32_t i = 0; i < planner->program->buffers.count; i++) {
    const buffer_decl_t *buffer = planner_buffer(planner, i);
    layout->homes[i] = (home_layout_t){
        .address = buffer->kind == BUFFER_HOME ? (uintptr_t)buffer->home : 0,
        .pitch = buffer->pitch,
        .pitch_varies = i < planner->declared->buffers.count && buffer_pitch_varies(planner->declared, buffer),
        .binding = buffer->kind == BUFFER_EXTERNAL ? planner_homes(planner, i).first : NONE};
  }
  FOR_EACH (argument, planner->declared->arguments) {
    if (!argument_is_pitch(argument)) continue;
    home_layout_t *home = &layout->homes[planner_use(planner, argument->source)->buffer];
    home->has_pitch = true;
    if (argument->kind == ARGUMENT_STRIDE) home->has_stride = true;
  }
  FOR_EACH (origin, planner->declared->origins)
    layout->homes[planner_use(planner, origin->use)->buffer].has_pitch = true;
  FOR_EACH (op, planner->program->ops)
    if (op->kind == OP_FOLD) follow_reduced_view(layout, op);
}

/* Views ------------------------------------------------------------------------------------------------------------ */

/* Visits each view that the user's code or a body sees in a replica other than a home. */
static void visit_views(layout_t *layout, void (*visit)(layout_t *, const view_use_t *)) {
  const planner_t *planner = layout->planner;
  FOR_EACH (op, planner->program->ops) {
    if (!op_info(op)->runs_user_code && op->kind != OP_CONTROL) continue;
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = planner_use(planner, i);
      if (op->kind == OP_CONTROL && use->mode) continue; /* Each loan has one use with no mode. */
      if (use->replica != NONE && !planner_replica(planner, use->replica)->is_home) visit(layout, use);
    }
  }
}

/* Whether a view's place in its home differs from run to run. A loan counts as such a view, since a body's views may
 * start anywhere in it. */
static bool can_move(const layout_t *layout, const view_use_t *use) {
  if (layout->homes[use->buffer].pitch_varies || !use->mode) return true;
  if (!use->window) return false;
  const window_decl_t *window = &layout->planner->declared->windows.items[use->window - 1];
  return window->columns.first != NONE || window->rows.first != NONE;
}

/* For an external buffer or a view that moves, this assumes the greatest alignment, which some run can give it. */
static size_t start_alignment(const layout_t *layout, const view_use_t *use) {
  const home_layout_t *home = &layout->homes[use->buffer];
  if (home->binding != NONE || can_move(layout, use)) return REPLICA_ALIGNMENT;
  return alignment_of(home->address + offset_in_home(layout, use->buffer, use->area.x0, use->area.y0));
}

static void note_start(layout_t *layout, const view_use_t *use) {
  replica_views_t *views = &layout->views[use->replica];
  alignment_add_start(&views->needs, offset_in_home(layout, use->buffer, use->area.x0, use->area.y0));
  if (can_move(layout, use)) { /* It can start anywhere, and in any row. */
    memset(views->needs.starts, 0xff, sizeof views->needs.starts);
    views->pitch_modulus = REPLICA_ALIGNMENT;
  }
  if (start_alignment(layout, use) <= views->anchor_alignment) return;
  views->anchor = use;
  views->anchor_alignment = start_alignment(layout, use);
}

/* The lead aligns the anchor's row. A view that starts n rows from it is off by n times the difference between the
 * pitches, which must therefore be a multiple of that view's alignment. */
static void note_row(layout_t *layout, const view_use_t *use) {
  replica_views_t *views = &layout->views[use->replica];
  size_t modulus = start_alignment(layout, use) / alignment_of(use->area.y0 - views->anchor->area.y0);
  views->pitch_modulus = MAX(views->pitch_modulus, modulus);
}

/* An origin lies outside its replica, but its address is aligned as the start of a view is. */
static void note_origin(layout_t *layout, const origin_t *origin) {
  const view_use_t *use = planner_use(layout->planner, origin->use);
  if (use->replica == NONE) return;
  replica_views_t *views = &layout->views[use->replica];
  views->keeps_pitch = true;
  alignment_add_start(&views->needs,
                      offset_in_home(layout, use->buffer, use->area.x0, use->area.y0) - origin->distance);
}

static bool takes_pitch(const planner_t *planner, const operation_t *op, uint32_t buffer) {
  if (op->kind != OP_KERNEL) return true; /* A task's spans have the pitch. */
  FOR_RANGE (i, op_node(planner->program, op)->arguments) {
    const argument_t *argument = &planner->declared->arguments.items[i];
    if (argument_is_pitch(argument) && planner_use(planner, argument->source)->buffer == buffer) return true;
  }
  return false;
}

/* A kernel that is passed no pitch can only find the rows that it clobbers where the home has them. */
static void note_clobbers(layout_t *layout, const operation_t *op) {
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(layout->planner, i);
    if (use->mode == MODE_CLOBBER && use->replica != NONE && !takes_pitch(layout->planner, op, use->buffer))
      layout->views[use->replica].keeps_pitch = true;
  }
}

/* Replicas --------------------------------------------------------------------------------------------------------- */

/* The widest access that must stay aligned in every row. */
static size_t widest_access(const home_layout_t *home, const replica_t *replica, const replica_views_t *views) {
  size_t width = memory_is_device(replica->memory) ? WIDEST_DEVICE_ACCESS : WIDEST_HOST_ACCESS;
  while (width > views->anchor_alignment || width > views->needs.row_bytes) width /= 2;
  return MAX(width, alignment_widest_access(&views->needs, home->address));
}

/* Plans for a binding that is aligned to REPLICA_ALIGNMENT, and leaves room for any other. */
static void allow_for_bindings(layout_t *layout, uint32_t index) {
  planner_t *planner = layout->planner;
  replica_t *replica = planner_replica(planner, index);
  const alignment_needs_t *needs = &layout->views[index].needs;
  const element_type_t *element = element_type(planner_buffer(planner, replica->buffer)->type);
  size_t step = element ? element->size : 1;
  for (uintptr_t address = step; address < REPLICA_ALIGNMENT; address += step) {
    size_t lead = alignment_lead(needs, address, replica->lead);
    if (lead != replica->lead) replica->shifts = true;
    replica->greatest_lead = (uint8_t)MAX(replica->greatest_lead, lead);
  }
  if (replica->shifts)
    ARRAY_PUSH(planner->keep, planner->program->shifting,
               (shifting_replica_t){index, layout->homes[replica->buffer].binding, *needs});
}

static void lay_out(layout_t *layout, uint32_t index) {
  replica_t *replica = planner_replica(layout->planner, index);
  replica_views_t *views = &layout->views[index];
  alignment_needs_t *needs = &views->needs;
  const home_layout_t *home = &layout->homes[replica->buffer];
  size_t element_size = planner_buffer(layout->planner, replica->buffer)->element_size;
  needs->row_bytes = rect_width(replica->area) * element_size;
  needs->row_alignment = REPLICA_ALIGNMENT;
  needs->corner = offset_in_home(layout, replica->buffer, replica->area.x0, replica->area.y0);
  if (rect_height(replica->area) > 1) needs->row_alignment = alignment_of(home->pitch);
  replica->pitch_varies = home->pitch_varies;
  if (views->keeps_pitch || home->pitch_varies) {
    replica->pitch = home->pitch;
  } else if (rect_height(replica->area) > 1) {
    size_t modulus = MAX(views->pitch_modulus, widest_access(home, replica, views));
    replica->pitch = alignment_pitch(home->pitch, needs->row_bytes, element_size, home->has_stride, modulus);
    /* The lead must align the anchor, so the corner makes up for the difference in pitch over the rows above it. */
    needs->corner += (views->anchor->area.y0 - replica->area.y0) * (home->pitch - replica->pitch);
  }
  replica->lead = (uint8_t)alignment_lead(needs, home->address, 0);
  replica->greatest_lead = replica->lead;
  if (home->binding != NONE) allow_for_bindings(layout, index);
}

void layout_replicas(planner_t *planner) {
  layout_t layout = {.planner = planner,
                     .homes = SCRATCH(planner, home_layout_t, planner->program->buffers.count),
                     .views = SCRATCH(planner, replica_views_t, planner->program->replicas.count)};
  find_home_layouts(&layout);
  visit_views(&layout, note_start);
  visit_views(&layout, note_row);
  FOR_EACH (origin, planner->declared->origins) note_origin(&layout, origin);
  if (planner->declared->has_clobbers)
    FOR_EACH (op, planner->program->ops) note_clobbers(&layout, op);
  for (uint32_t i = 0; i < planner->program->replicas.count; i++)
    if (layout.views[i].anchor) lay_out(&layout, i);
}

bool layout_give_up_room_to_shift(planner_t *planner, uint32_t index) {
  if (declared_whole(planner->declared)->is_chunk)
    return false; /* A live graph binds any address, and cannot refuse a run. */
  replica_t *replica = planner_replica(planner, index);
  size_t space = replica_space(planner->program, replica);
  replica->greatest_lead = replica->lead;
  bool saved = replica_space(planner->program, replica) < space;
  if (saved) planner->program->cramped = true;
  return saved;
}
