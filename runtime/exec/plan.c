/* The beginning and the end of a plan's life. build.c fills a plan in. */
#include "exec/plan.h"

#include "exec/constants.h"
#include "exec/device_loop.h"
#include "exec/prepare.h"
#include "exec/run_order.h"

#include <stdlib.h>

kedge_plan *plan_new(kedge_runtime *runtime) {
  kedge_plan *plan = calloc(1, sizeof *plan);
  if (!plan) return NULL;
  runtime_retain(runtime);
  plan->runtime = runtime;
  plan->root = plan;
  plan->arena.trap = &plan->trap;
  plan->references = 1;
  mutex_init(&plan->preparing);
  mutex_init(&plan->creating_slot);
  mutex_order_after(&plan->creating_slot, &plan->preparing);
  return plan;
}

void plan_free(kedge_plan *plan) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  if (!plan) return;
  kedge_runtime *runtime = plan->runtime;
  assert(!plan->oldest && mutex_none_held_from(&runtime->lock));
  while (plan->spare_runs) {
    kedge_run *run = plan->spare_runs;
    plan->spare_runs = run->older;
    run_free(run);
  }
  order_forget_plan(plan);
  FOR_EACH (slot, plan->slots)
    for (uint32_t i = 0; slot->controls && i < plan->control_ops.count; i++)
      for (size_t j = 0; j < COUNT_OF(slot->controls[i].launchers); j++)
        device_loop_free(slot->controls[i].launchers[j], runtime);
  FOR_EACH (slot, plan->slots)
    FOR_EACH (body, slot->bodies) plan_free(*body);
  slots_destroy(plan);
  constants_release(plan);
  preparation_free(plan->preparation, plan);
  if (!plan->borrows_kernels) kernels_release(&plan->kernels, runtime->backend);
  mutex_destroy(&plan->preparing);
  mutex_destroy(&plan->creating_slot);
  if (!plan->control) declaration_release(plan->declared);
  arena_clear(&plan->arena);
  free(plan);
  runtime_trim_pool(runtime);
  runtime_release(runtime);
}

void kedge_plan_destroy(kedge_plan *plan) {
  DEFER_CANCELLATION();
  if (!plan || runtime_check(plan->runtime, NULL)) return;
  kedge_runtime *runtime = plan->runtime;
  constants_forget(plan);
  mutex_lock(&runtime->lock);
  plan->references--;
  bool last = !plan->references;
  mutex_unlock(&runtime->lock);
  if (last) plan_free(plan);
}
