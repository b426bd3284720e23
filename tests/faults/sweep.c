/* faults_sweep allocation|thread|call [STRIDE]: lives a runtime's life again and again, failing the first of these,
 * then the next, and so on. Each must give an error or the right result, a retry must work, and nothing may leak or
 * hang. */
#include "exec/run.h"
#include "inject.h"
#include "life.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

/* Threads make the count of calls vary a little, so one life that ends before its fault is not yet the last. */
enum { ROUNDS = 2, MISSES = 5 };

static bool fits(fault_kind_t kind, kedge_status status) {
  return status == KEDGE_ERROR_NO_MEMORY ||
         (kind == FAULT_CALL && (status == KEDGE_ERROR_DRIVER || status == KEDGE_ERROR_UNSUPPORTED));
}

/* Returns whether it took a retry. */
static bool attempt(life_t *life, life_stage_t stage, fault_kind_t kind) {
  last_error = (kedge_error){0};
  kedge_status status = stage.call(life);
  if (!status) return false;
  REQUIRE(injected(), "%s failed by itself: %s", stage.name, last_error.message);
  REQUIRE(fits(kind, status) && last_error.status == status && last_error.message[0],
          "%s reports a failed %s as %s: %s", stage.name, injected(), kedge_status_name(status), last_error.message);
  REQUIRE(!stage.call(life), "%s still fails after %s did: %s", stage.name, injected(), last_error.message);
  return true;
}

/* Else the sweep would not reach what it is meant to. */
static void require_variety(const life_t *life) {
  const kedge_plan *plan = life->mixed;
  bool batched = false;
  FOR_EACH (each, plan->program.launches) batched |= each->members.count > 1;
  REQUIRE(batched && plan->segments_replayed && plan->segments_streamed, "a life must batch, stream and replay");
}

static int live(fault_kind_t kind) {
  life_t life = {0};
  int errors = 0;
  for (const life_stage_t *stage = LIFE_SETUP; stage->name; stage++) errors += attempt(&life, *stage, kind);
  for (int round = 0; round < ROUNDS; round++) errors += attempt(&life, (life_stage_t){"run", life_run}, kind);
  if (!injected()) require_variety(&life);
  life_end(&life);
  REQUIRE(errors <= 1, "one failed %s gave %d errors", injected(), errors);
  return errors;
}

int main(int count, char **arguments) {
  static const char *const NAMES[FAULT_KINDS] = {"allocation", "thread", "call"};
  fault_kind_t kind = 0;
  while (kind < FAULT_KINDS && (count < 2 || strcmp(arguments[1], NAMES[kind]) != 0)) kind++;
  begin_case("faults_sweep");
  long stride = count > 2 ? strtol(arguments[2], NULL, 10) : 1;
  REQUIRE(kind < FAULT_KINDS && stride > 0, "give allocation, thread or call, and then perhaps a stride");

  const holdings_t before = holdings_now();
  int faults = 0, errors = 0;
  for (long nth = 1, misses = 0; misses < MISSES; nth += stride) {
    begin_case("%s %ld", NAMES[kind], nth);
    inject(kind, nth);
    errors += live(kind);
    require_holdings(before, (holdings_t){0});
    faults += injected() != NULL;
    misses = injected() ? 0 : misses + 1;
  }
  REQUIRE(errors, "no fault reached the library");
  printf("%d %ss failed: %d gave an error, and the rest the right result\n", faults, NAMES[kind], errors);
  return 0;
}
