/* The mistake this makes impossible: `clear` unloading code that threads still run, or a device reading an array that
 * Octave has since freed. A call binds its arrays for one run, and closing the runtime ends all its threads.
 *
 *   [y, devices, runs] = kedge_relay(x)
 *
 * passes x along all the devices: number d, counting from 1, doubles it and adds d. `runs` counts the runs of the plan,
 * which is kept for as long as x has the same number of elements.
 *
 * It uses only the documented MEX API, so MATLAB should build it too, but it is tested only with Octave. */
#include <kedge/kernel.h>
#include <mex.h>

enum { BLOCK = 256 };

KEDGE_DECLARE_KERNEL(pass_on);

static struct {
  kedge_runtime *runtime;
  kedge_plan *plan;
  kedge_view x, y;
  size_t runs;
} kept;

static void clean_up(void) {
  kedge_plan_destroy(kept.plan);
  kedge_runtime_close(kept.runtime);
  kept.plan = NULL;
  kept.runtime = NULL;
}

/* A MEX error does not return, so the caller must hold nothing that clean_up would miss. */
static void require(kedge_status status, const kedge_error *error) {
  if (status != KEDGE_OK) mexErrMsgIdAndTxt("kedge:failed", "%s", error->message);
}

static void open_runtime(void) {
  kedge_error error;
  require(kedge_runtime_open(NULL, &kept.runtime, &error), &error);
  mexAtExit(clean_up);
}

static void make_plan(size_t count) {
  kedge_plan_destroy(kept.plan);
  kept.plan = NULL;
  kept.runs = 0;

  kedge_graph *graph = kedge_graph_create();
  kept.x = KEDGE_ADD_BUFFER(graph, .name = "x", .external = true, .type = KEDGE_F64, .count = count);
  kept.y = KEDGE_ADD_BUFFER(graph, .name = "y", .external = true, .type = KEDGE_F64, .count = count);
  kedge_view from = kept.x;
  for (int i = 0, last = kedge_device_count(kept.runtime) - 1; i <= last; i++) {
    kedge_view to = i == last ? kept.y : KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_F64, .count = count);
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(pass_on), .grid = {(count + BLOCK - 1) / BLOCK}, .block = {BLOCK},
                     .args = KEDGE_ARGS(kedge_read(from), kedge_write(to), KEDGE_VALUE(i + 1), KEDGE_VALUE(count)),
                     .place = KEDGE_DEVICE(i));
    from = to;
  }
  kedge_error error;
  kedge_status status = kedge_plan_create(kept.runtime, graph, NULL, &kept.plan, &error);
  kedge_graph_destroy(graph);
  require(status, &error);
}

static void relay(const double *x, double *y, size_t count) {
  if (!kept.plan || kept.x.count != count) make_plan(count);
  kedge_binding bindings[] = {{kept.x, x, count * sizeof *x}, {kept.y, y, count * sizeof *y}};
  kedge_run *run = NULL;
  kedge_error error;
  require(
      kedge_plan_submit(kept.plan, KEDGE_DESC(kedge_run_desc, .bindings = bindings, .binding_count = 2), &run, &error),
      &error);
  kedge_status status = kedge_run_wait(run, -1, &error);
  kedge_run_release(run);
  require(status, &error);
  kept.runs++;
}

void mexFunction(int nlhs, mxArray *plhs[], int nrhs, const mxArray *prhs[]) {
  if (nrhs != 1 || nlhs > 3) mexErrMsgIdAndTxt("kedge:usage", "usage: [y, devices, runs] = kedge_relay(x)");
  const mxArray *x = prhs[0];
  if (!mxIsDouble(x) || mxIsComplex(x) || mxIsSparse(x))
    mexErrMsgIdAndTxt("kedge:usage", "x must be a full array of real doubles");
  if (!kept.runtime) open_runtime();

  plhs[0] = mxCreateNumericArray(mxGetNumberOfDimensions(x), mxGetDimensions(x), mxDOUBLE_CLASS, mxREAL);
  if (!mxIsEmpty(x)) relay(mxGetPr(x), mxGetPr(plhs[0]), mxGetNumberOfElements(x));
  if (nlhs > 1) plhs[1] = mxCreateDoubleScalar(kedge_device_count(kept.runtime));
  if (nlhs > 2) plhs[2] = mxCreateDoubleScalar((double)kept.runs);
}
