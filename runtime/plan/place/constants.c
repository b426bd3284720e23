/* The constants pass gives each device that reads a constant home a copy of it, which stays there between runs.
 *
 * Each copy becomes a buffer of its own, whose home lies on the device, and the reads on that device are pointed at it.
 * So the later passes need not know of constants: they find a view at its home, and insert no transfer. The executor
 * allocates and loads the copies, and shares them among plans.
 *
 * Views that overlap or lie close together share a copy. For example, if a device reads [0, 10), [8, 20) and
 * [900000, 900010), it gets the copies [0, 20) and [900000, 900010). The reads of a copy that does not fit stay as they
 * are, and so are fetched in every run. */
#include "plan/place/place.h"
#include "plan/tuning.h"

#include <stdlib.h>

/* One use of a constant that a copy could serve. */
typedef struct {
  uint32_t buffer, use;
  memory_id_t device;
  size_t begin, end; /* see first_element */
} constant_read_t;

typedef struct {
  uint32_t buffer;
  range_t reads;
  copy_shape_t shape;
  size_t new_bytes; /* 0 if the runtime has this copy already */
} wanted_copy_t;

typedef struct {
  planner_t *planner;
  ARRAY(constant_read_t) reads;
  ARRAY(wanted_copy_t) wanted;
  /* For each buffer: some node is passed its stride, has a based view of it, or clobbers it. */
  bool *has_stride, *is_based, *is_clobbered;
} constant_planner_t;

/* These two count a buffer's elements row by row. An area lies between them. */
static size_t first_element(const buffer_decl_t *buffer, rect_t area) { return area.y0 * buffer->count + area.x0; }
static size_t end_element(const buffer_decl_t *buffer, rect_t area) { return (area.y1 - 1) * buffer->count + area.x1; }

/* Finding the reads ------------------------------------------------------------------------------------------------ */

/* A copy node that writes homes has no memory yet. It is best served on the device of the first home that it writes,
 * unless the bytes could reach another of them only through the host. */
static memory_id_t reading_memory(const planner_t *planner, const operation_t *op, const view_use_t *use) {
  if (op->kind != OP_COPY || op->memory != MEMORY_NONE) return use_memory(op, use);
  const view_use_t *target = op_use(planner->program, op, 1);
  memory_id_t first = MEMORY_NONE;
  FOR_RANGE (home, planner_homes(planner, target->buffer)) {
    if (!rect_overlaps(home_owned(planner, home), target->area)) continue;
    memory_id_t memory = planner_replica(planner, home)->memory;
    if (first == MEMORY_NONE) first = memory;
    if (!machine_connects(planner->machine, first, memory)) return MEMORY_NONE;
  }
  return first;
}

static int compare_reads(const void *left, const void *right) {
  const constant_read_t *a = left, *b = right;
  if (a->buffer != b->buffer) return a->buffer < b->buffer ? -1 : 1;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return a->use < b->use ? -1 : 1;
}

/* An implicit view is read at its home, and so is one whose home is on the reader's device. A node that
 * clobbers needs a replica of its own around its views. */
static void find_reads(constant_planner_t *constants) {
  planner_t *planner = constants->planner;
  FOR_EACH (op, planner->program->ops)
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = planner_use(planner, i);
      const buffer_decl_t *buffer = planner_buffer(planner, use->buffer);
      if (!buffer->constant || use->implicit || rect_empty(use->area) || constants->is_clobbered[use->buffer]) continue;
      memory_id_t device = reading_memory(planner, op, use);
      if (!memory_is_device(device) || device == planner->machine->homes[use->buffer]) continue;
      ARRAY_PUSH(
          &planner->scratch, constants->reads,
          (constant_read_t){use->buffer, i, device, first_element(buffer, use->area), end_element(buffer, use->area)});
    }
  if (constants->reads.count)
    qsort(constants->reads.items, constants->reads.count, sizeof(constant_read_t), compare_reads);
}

/* Shaping the copies ----------------------------------------------------------------------------------------------- */

/* Whether one copy of both areas is hardly larger than a copy of each. */
static bool are_close(rect_t a, rect_t b, size_t element_size) {
  return rect_size(rect_around(a, b)) <= rect_size(a) + rect_size(b) + CONSTANT_GAP_BYTES / element_size;
}

/* Views that overlap must share a copy, since they alias in the home. Their ranges of elements overlap too, so in the
 * sorted order such a view begins before `reach`. */
static void group_reads(constant_planner_t *constants) {
  planner_t *planner = constants->planner;
  wanted_copy_t *last = NULL;
  size_t reach = 0;
  for (uint32_t i = 0; i < constants->reads.count; i++) {
    const constant_read_t *read = &constants->reads.items[i];
    rect_t area = planner_use(planner, read->use)->area;
    size_t element_size = planner_buffer(planner, read->buffer)->element_size;
    bool joins_last = last && last->buffer == read->buffer && last->shape.device == read->device &&
                      (read->begin < reach || are_close(last->shape.area, area, element_size));
    if (!joins_last) {
      uint32_t index = ARRAY_PUSH(&planner->scratch, constants->wanted,
                                  (wanted_copy_t){read->buffer, {i, 0}, {.area = area, .device = read->device}});
      last = &constants->wanted.items[index];
      reach = 0;
    }
    last->shape.area = rect_around(last->shape.area, area);
    last->reads.count++;
    reach = MAX(reach, read->end);
  }
}

/* A later plan may read any view of a copy, so every row must keep all the alignment that it has in the home. */
static size_t pitch_of_copy(const constant_planner_t *constants, uint32_t index, rect_t area) {
  const buffer_decl_t *buffer = planner_buffer(constants->planner, index);
  size_t row_bytes = rect_width(area) * buffer->element_size;
  if (constants->is_based[index]) return buffer->pitch;
  if (rect_height(area) == 1) return row_bytes;
  return alignment_pitch(buffer->pitch, row_bytes, buffer->element_size, constants->has_stride[index],
                         REPLICA_ALIGNMENT);
}

/* Returns a copy that the runtime has and that serves all the reads, or NULL. Both kinds of copy come in the order of
 * their first elements, so those before `*passed` are of no use to a later call for this buffer and device. */
static const copy_shape_t *find_existing(const constant_planner_t *constants, const wanted_copy_t *wanted,
                                         uint32_t *passed) {
  const planner_t *planner = constants->planner;
  if (!planner->machine->constant_copies) return NULL;
  const copy_shapes_t copies = planner->machine->constant_copies[wanted->buffer];
  const buffer_decl_t *buffer = planner_buffer(planner, wanted->buffer);
  size_t begin = first_element(buffer, wanted->shape.area);
  for (uint32_t i = *passed; i < copies.count && first_element(buffer, copies.items[i].area) <= begin; i++) {
    const copy_shape_t *copy = &copies.items[i];
    if (copy->device != wanted->shape.device || end_element(buffer, copy->area) <= begin) {
      if (i == *passed) *passed = i + 1;
    } else if (rect_contains(copy->area, wanted->shape.area) &&
               copy->pitch == pitch_of_copy(constants, wanted->buffer, copy->area)) {
      return copy;
    }
  }
  return NULL;
}

static void shape_copies(constant_planner_t *constants) {
  uint32_t passed = 0;
  const wanted_copy_t *previous = NULL;
  FOR_EACH (wanted, constants->wanted) {
    if (previous && (previous->buffer != wanted->buffer || previous->shape.device != wanted->shape.device)) passed = 0;
    previous = wanted;
    const copy_shape_t *existing = find_existing(constants, wanted, &passed);
    if (existing) {
      wanted->shape = *existing;
      continue;
    }
    wanted->shape.pitch = pitch_of_copy(constants, wanted->buffer, wanted->shape.area);
    wanted->new_bytes = align_up(copy_shape_bytes(planner_buffer(constants->planner, wanted->buffer), &wanted->shape),
                                 REPLICA_ALIGNMENT);
  }
}

/* Adding them to the program --------------------------------------------------------------------------------------- */

static void add_copy(const constant_planner_t *constants, const wanted_copy_t *wanted) {
  planner_t *planner = constants->planner;
  program_t *program = planner->program;
  const buffer_decl_t original = *planner_buffer(planner, wanted->buffer);
  uint32_t buffer = ARRAY_PUSH(planner->keep, program->buffers, original);
  const replica_t home = {.area = wanted->shape.area,
                          .pitch = wanted->shape.pitch,
                          .home = buffer_address(&original, wanted->shape.area),
                          .buffer = buffer,
                          .memory = wanted->shape.device,
                          .is_home = true};
  uint32_t replica = ARRAY_PUSH(planner->keep, program->replicas, home);
  program->homes[buffer] = (range_t){replica, 1};
  ARRAY_PUSH(planner->keep, program->constant_copies, (planned_copy_t){wanted->buffer, replica, wanted->new_bytes});
  FOR_RANGE (i, wanted->reads) planner_use(planner, constants->reads.items[i].use)->buffer = buffer;
}

/* If a device cannot hold all its copies, the constants that are left over must stream through it. So the copies then
 * leave a part of its memory free. The later passes see a machine with only the memory that is left. */
static void add_copies_that_fit(const constant_planner_t *constants) {
  planner_t *planner = constants->planner;
  machine_t *reduced = arena_copy(planner->keep, planner->machine, 1, sizeof *reduced);
  size_t wanted_bytes[MAX_DEVICES] = {0}, room[MAX_DEVICES] = {0};
  FOR_EACH (wanted, constants->wanted) wanted_bytes[wanted->shape.device] += wanted->new_bytes;
  for (int device = 0; device < reduced->device_count; device++) {
    size_t limit =
        reduced->no_new_copies ? 0 : reduced->devices[device].memory_limit - reduced->devices[device].headroom;
    room[device] = wanted_bytes[device] <= limit ? limit : limit / 100 * CONSTANT_PERCENT_IF_CROWDED;
  }
  FOR_EACH (wanted, constants->wanted) {
    memory_id_t device = wanted->shape.device;
    if (wanted->new_bytes > room[device]) continue;
    room[device] -= wanted->new_bytes;
    reduced->devices[device].memory_limit -= wanted->new_bytes;
    add_copy(constants, wanted);
  }
  planner->machine = reduced;
}

static bool has_constant(const program_t *program) {
  FOR_EACH (buffer, program->buffers)
    if (buffer->constant) return true;
  return false;
}

void pass_constants(planner_t *planner) {
  program_t *program = planner->program;
  if (!has_constant(program)) return;
  constant_planner_t constants = {.planner = planner,
                                  .has_stride = SCRATCH(planner, bool, program->buffers.count),
                                  .is_based = SCRATCH(planner, bool, program->buffers.count),
                                  .is_clobbered = SCRATCH(planner, bool, program->buffers.count)};
  FOR_EACH (origin, planner->declared->origins) constants.is_based[planner_use(planner, origin->use)->buffer] = true;
  FOR_EACH (use, program->uses)
    if (use->mode == MODE_CLOBBER) constants.is_clobbered[use->buffer] = true;
  FOR_EACH (argument, planner->declared->arguments)
    if (argument->kind == ARGUMENT_STRIDE) constants.has_stride[planner_use(planner, argument->source)->buffer] = true;
  find_reads(&constants);
  group_reads(&constants);
  shape_copies(&constants);

  range_t *homes = ARENA_NEW(planner->keep, range_t, (size_t)program->buffers.count + constants.wanted.count);
  program->homes = memcpy(homes, program->homes, program->buffers.count * sizeof *homes);
  add_copies_that_fit(&constants);
}
