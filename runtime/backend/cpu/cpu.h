/* The CPU backend. Each device has memory of its own, and lanes are queues that run concurrently. */
#ifndef KEDGE_BACKEND_CPU_CPU_H
#define KEDGE_BACKEND_CPU_CPU_H

#include "backend/cpu/engine.h"

typedef struct cpu_event {
  backend_event base;
  work_ref reached;
  struct cpu_event *next;
} cpu_event;

typedef struct {
  backend base;
  cpu_engine engine;
  cpu_event *spare_fences; /* under the engine's lock */
  size_t memory;
  atomic_size_t allocated[MEMORY_COUNT];
  int ordinals[MAX_DEVICES];
} cpu_backend;

static inline cpu_backend *cpu_of(backend *base) { return (cpu_backend *)base; }

/* launch.c */
kedge_status cpu_prepare(backend *, const program *, const slot_memory *, backend_slot **, kedge_error *);
void cpu_release(backend_slot *);
kedge_status cpu_launch(backend_slot *, const launch_request *, bool *replayed, kedge_error *);
kedge_status cpu_fence(backend_slot *, backend_event **, kedge_error *);
backend_event *cpu_mark(backend_slot *, uint32_t event);
kedge_status cpu_poll(backend *, backend_event *, kedge_error *);
void cpu_recycle(backend *, backend_event *);

#endif
