#include "verify/witness.h"

/* A moment is the start or the end of a point. */
static uint32_t start_of(uint32_t point) { return 2 * point; }
static uint32_t end_of(uint32_t point) { return 2 * point + 1; }
static uint32_t point_of(uint32_t moment) { return moment / 2; }

witness_t witness_of_point(uint32_t point) { return (witness_t){1, {end_of(point)}}; }

/* If the moment's path to the target meets that of one of the witness's moments, the meeting point replaces both. */
static bool merge_moment(dag_t *dag, witness_t *witness, uint32_t moment, uint32_t target) {
  for (uint32_t i = 0; i < witness->count; i++) {
    if (witness->moments[i] == moment) return true;
    uint32_t meeting = dag_meeting_point(dag, point_of(witness->moments[i]), point_of(moment), target);
    if (meeting == target) continue;
    witness->moments[i] = end_of(meeting);
    return true;
  }
  return false;
}

/* Where there would be too many moments, the start of the target serves for all. */
void witness_unite(dag_t *dag, witness_t *witness, const witness_t *other, uint32_t target) {
  for (uint32_t i = 0; i < other->count; i++) {
    uint32_t moment = other->moments[i];
    if (witness->count && witness->moments[0] == start_of(target)) return;
    if (merge_moment(dag, witness, moment, target)) continue;
    if (witness->count == MOST_MOMENTS || moment == start_of(target)) *witness = (witness_t){1, {start_of(target)}};
    else witness->moments[witness->count++] = moment;
  }
}

/* Each item of a list of witnesses is a list of moments. The latest comes first, and a full list loses its oldest. */
uint32_t witness_keep(dag_t *dag, list_cells_t *cells, uint32_t list, const witness_t *witness) {
  uint32_t moments = NONE;
  for (uint32_t i = 0; i < witness->count; i++)
    moments = list_push(&dag->verifier->arena, cells, witness->moments[i], moments);
  list = list_push(&dag->verifier->arena, cells, moments, list);
  list_cell_t *last = &cells->items[list];
  int most = dag->verifier->machine->device_count + SPARE_WITNESSES;
  for (int kept = 1; kept < most && last->tail != NONE; kept++) last = &cells->items[last->tail];
  last->tail = NONE;
  return list;
}

static bool try_witness(dag_t *dag, const list_cells_t *cells, uint32_t moments, uint32_t target, uint64_t steps,
                        witness_t *found) {
  found->count = 0;
  FOR_LIST (moment, *cells, moments) {
    if (moment != start_of(target) && !dag_reaches_soon(dag, point_of(moment), target, steps)) return false;
    found->moments[found->count++] = moment;
  }
  return true;
}

/* A search from a witness that does not precede the target can be long. So all witnesses get a short search before any
 * gets a longer one. */
bool witness_find(dag_t *dag, const list_cells_t *cells, uint32_t list, uint32_t target, uint64_t steps,
                  witness_t *found) {
  uint64_t granted = 0;
  for (uint64_t steps_each = 1; list != NONE && granted < steps; steps_each *= 4)
    FOR_LIST (moments, *cells, list) {
      if (try_witness(dag, cells, moments, target, steps_each, found)) return true;
      granted += steps_each;
    }
  return false;
}
