/* The verifier checks a finished program. It shares no code with the planner, and does not trust the edges that the
 * planner derived: it reads only what the executor and the backends read. */
#ifndef KEDGE_VERIFY_VERIFY_H
#define KEDGE_VERIFY_VERIFY_H

#include "model/device_loop.h"

/* Shows that the program orders each pair of conflicting operations, both on streams and on replay, that each read gets
 * the right bytes, and that each view is aligned as in its home. Otherwise returns KEDGE_ERROR_CHECK. */
kedge_status verify_program(const program_t *, const declaration_t *, const machine_t *, kedge_error *);

/* Shows that a control operation of the first program covers what the program of one of its bodies does with the data
 * that it borrows, and that the body keeps the nodes' uses as they were declared. Otherwise returns KEDGE_ERROR_CHECK.
 * `users` is from verify_find_users. */
kedge_status verify_body(const program_t *around, uint32_t op, const program_t *body, const range_t *users,
                         kedge_error *);
/* Returns, for each buffer of a whole graph, the nodes from the first to the last that use it. */
const range_t *verify_find_users(const declaration_t *, arena_t *);

/* Shows that a replay of a verified program does each launch once, keeps its order, and uses variants safely. Otherwise
 * returns KEDGE_ERROR_CHECK. `most_queued` is how many runs with no host work a slot may have on the device. */
kedge_status verify_replay(const replay_t *, const program_t *, const machine_t *, uint32_t most_queued, kedge_error *);

/* Shows that the stages of a device loop do each step of its verified bodies once, in their order. Otherwise returns
 * KEDGE_ERROR_CHECK. */
kedge_status verify_device_loop(const device_loop_t *, kedge_error *);

/* The same as verify_program and verify_replay, for tests of growth. They set `work` to the number of edges and tree
 * nodes that the checks visit. */
kedge_status verify_program_counted(const program_t *, const declaration_t *, const machine_t *, uint64_t *work,
                                    kedge_error *);
kedge_status verify_replay_counted(const replay_t *, const program_t *, const machine_t *, uint32_t most_queued,
                                   uint64_t *work, kedge_error *);

#endif
