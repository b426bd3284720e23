/* The CPU backend. Each device has memory of its own, and lanes are queues that run concurrently. */
#ifndef KEDGE_BACKEND_CPU_CPU_H
#define KEDGE_BACKEND_CPU_CPU_H

#include "backend/cpu/engine.h"

/* A mark or a fence. The engine's lock guards `reached` and `next`. */
typedef struct cpu_event {
  backend_event_t base;
  work_ref_t reached; /* The event is reached when this work is done. */
  struct cpu_event *next;
} cpu_event_t;

typedef struct {
  backend_t base;
  cpu_engine_t engine;
  cpu_event_t *spare_fences;             /* under the engine's lock */
  size_t memory;                         /* the bytes that each device claims to have */
  atomic_size_t allocated[MEMORY_COUNT]; /* only for reporting free memory, so it orders nothing */
  int ordinals[MAX_DEVICES];
} cpu_backend_t;

static inline cpu_backend_t *cpu_of(backend_t *base) { return (cpu_backend_t *)base; }

/* launch.c */
kedge_status cpu_create_slot(backend_t *, const program_t *, const slot_memory_t *, backend_slot_t **, kedge_error *);
void cpu_destroy_slot(backend_slot_t *);
kedge_status cpu_launch(backend_slot_t *, const launch_request_t *, bool *replayed, kedge_error *);
kedge_status cpu_fence(backend_slot_t *, bool is_timed, backend_event_t **, kedge_error *);
backend_event_t *cpu_mark(backend_slot_t *, uint32_t event);
kedge_status cpu_poll(backend_t *, backend_event_t *, kedge_error *);
void cpu_recycle(backend_t *, backend_event_t *);

#endif
