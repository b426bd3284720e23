#include "plan/planner.h"

uint32_t planner_add_op(planner_t *planner, operation_t op) {
  op.segment = NONE;
  op.next_in_batch = NONE;
  op.launch = NONE;
  op.step = NONE;
  return ARRAY_PUSH(planner->keep, planner->program->ops, op);
}

uint32_t planner_add_join(planner_t *planner) {
  return planner_add_op(planner, (operation_t){.kind = OP_JOIN, .node = NONE, .whole = NONE, .memory = MEMORY_NONE});
}

void planner_add_edge(planner_t *planner, edge_list_t *edges, edge_t edge) {
  if (edges->count >= MAX_EDGES)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT, "the graph needs more than %d edges: order groups of nodes by joins",
              MAX_EDGES);
  ARRAY_PUSH(planner->keep, *edges, edge);
}

void planner_add_part_edge(planner_t *planner, uint32_t from, uint32_t to) {
  planner_add_edge(planner, &planner->program->edges,
                   (edge_t){.from = from, .to = to, .reason = REASON_PART, .propagates_skip = true});
}

uint32_t planner_add_replica(planner_t *planner, uint32_t buffer, rect_t area, memory_id_t memory) {
  size_t pitch = rect_width(area) * planner_buffer(planner, buffer)->element_size;
  return ARRAY_PUSH(planner->keep, planner->program->replicas,
                    (replica_t){.area = area, .pitch = pitch, .buffer = buffer, .memory = memory});
}
