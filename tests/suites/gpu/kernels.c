/* Kernels that only a GPU can run, launched from plain C. The CPU backend must refuse each by name. */
#include "suite.h"

SUITE(gpu_kernels);

/* Plans the graph, or checks the CPU backend's refusal of this node and returns NULL. */
static kedge_plan *plan_on_gpu(const char *node) {
  if (on_cuda()) return PLAN();
  expect_refusal(KEDGE_ERROR_UNSUPPORTED, node, NULL);
  return NULL;
}

/* Each run reverses every `span` elements. */
static void expect_reversals(kedge_plan *plan, kedge_view x, int span) {
  int *forward = ramp(0, x.count), *backward = ramp(0, x.count);
  FOR_RANGE (i, x.count) backward[i] = i - i % span + span - 1 - i % span;
  set_ints(x, forward);
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_ints(x, run % 2 ? forward : backward);
  }
}

Test(gpu_kernels, static_shared_memory_and_barriers) {
  kedge_view x = INTS("x", .count = 1024);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(reverse_in_block), .grid = {4}, .block = {256},
                   .args = KEDGE_ARGS(kedge_update(x)));
  kedge_plan *plan = plan_on_gpu("reverse_in_block");
  if (plan) expect_reversals(plan, x, 256);
}

Test(gpu_kernels, cooperative_grid_synchronizes) {
  kedge_view x = INTS("x", .count = 4096);
  FOR_RANGE (i, 3)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(reverse_across_grid), .grid = {32}, .block = {128},
                     .args = KEDGE_ARGS(kedge_update(x)), .cooperative = true);
  kedge_plan *plan = plan_on_gpu("reverse_grid");
  if (plan) expect_reversals(plan, x, 4096);
}

static void add_pairs(kedge_view blocks, unsigned grid, unsigned cluster) {
  KEDGE_ADD_KERNEL(graph, .name = "pairs", .kernel = KERNEL(compiled_for_pairs), .grid = {grid}, .block = {1},
                   .args = KEDGE_ARGS(kedge_write(blocks)), .cluster = {cluster});
}

Test(gpu_kernels, cluster_that_was_compiled_in_must_fit_the_node) {
  if (!on_cuda() || describe_device(0).capability_major < 9) cr_skip("clusters need compute capability 9.0");
  add_pairs(INTS("blocks", .count = 1), 3, 0);
  expect_refusal(KEDGE_ERROR_INVALID, "pairs", NULL);
  add_pairs(INTS("blocks", .count = 1), 8, 4);
  expect_refusal(KEDGE_ERROR_INVALID, "pairs", NULL);
  kedge_view blocks[] = {INTS("implied", .count = 1), INTS("given", .count = 1)};
  FOR_RANGE (i, 2) add_pairs(blocks[i], 8, 2 * i);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_EACH (view, blocks) expect_all(*view, 2);
}

/* Past 48 KB a kernel must opt in on each device. A later, smaller plan must not take that away. */
Test(gpu_kernels, dynamic_shared_memory_past_48_kb) {
  static const int COUNTS[] = {1000, 15000, 13000};
  kedge_plan *plans[LENGTH(COUNTS)];
  kedge_view views[LENGTH(COUNTS)];
  FOR_RANGE (i, LENGTH(COUNTS)) {
    new_graph();
    views[i] = INTS("x", .count = COUNTS[i]);
    FOR_RANGE (k, 3)
      KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(reverse_in_shared), .grid = {1}, .block = {256},
                       .shared_bytes = COUNTS[i] * sizeof(int),
                       .args = KEDGE_ARGS(kedge_update(views[i]), KEDGE_VALUE(COUNTS[i])), .place = side(1 + k % 2));
    plans[i] = plan_on_gpu("reverse_in_shared");
  }
  FOR_RANGE (i, LENGTH(COUNTS))
    if (plans[i]) expect_reversals(plans[i], views[i], COUNTS[i]);
}

Test(gpu_kernels, unmodified_functions_and_template_instances) {
  kedge_view x = INTS("x");
  KEDGE_ADD_KERNEL(graph, .name = "plain", .kernel = KERNEL(plain_double_plus), .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(kedge_update(x), KEDGE_PARAM(step_params_t, digit)), .place = side(1));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(multiply_ints_by_3), .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(kedge_update(x)), .place = side(2));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(multiply_ints_by_5), .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(kedge_update(x)));
  expect(!strcmp(KERNEL(multiply_ints_by_3)->name, "multiply<int, 3>"));
  kedge_plan *plan = plan_on_gpu("plain");
  for (int run = 0; plan && run < RUNS; run++) {
    set_all(x, 2);
    finish(submit_digit(plan, run));
    expect_all(x, (2 * 2 + run) * 15);
  }
}

/* Checks a kernel that takes (int *values, int extra). Hand-made ones have only the driver to tell their sizes. */
static void expect_arguments_checked(const kedge_kernel *kernel) {
  FOR_RANGE (count, 3) {
    kedge_arg args[] = {kedge_update(INTS("x")), count == 2 ? KEDGE_VALUE(1L) : KEDGE_VALUE(1), KEDGE_VALUE(1)};
    KEDGE_ADD_KERNEL(graph, .name = "wrong", .kernel = kernel, .grid = {1}, .block = {1},
                     .args = {args, (size_t[]){1, 3, 2}[count]});
    expect_refusal(KEDGE_ERROR_INVALID, "wrong", NULL);
  }
  expect_mention("is 8 bytes, but the kernel takes 4");
}

Test(gpu_kernels, unmodified_functions_are_checked_too) {
  if (!on_cuda()) cr_skip("only CUDA loads these kernels");
  expect_arguments_checked(KERNEL(plain_double_plus));

  KEDGE_ADD_KERNEL(graph, .name = "float", .kernel = KERNEL(plain_double_plus), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(INTS("x")), KEDGE_VALUE(1.0F)));
  expect_refusal(KEDGE_ERROR_INVALID, "float", NULL);

  KEDGE_ADD_KERNEL(graph, .name = "past its bounds", .kernel = KERNEL(small_blocks_only), .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(kedge_write(INTS("x"))));
  expect_refusal(KEDGE_ERROR_LIMIT, "past its bounds", NULL);
}

/* add_extra(int *values, int extra) { values[threadIdx.x] += extra; } */
static const char PTX[] = ".version 7.0\n"
                          ".target sm_52\n"
                          ".address_size 64\n"
                          ".visible .entry add_extra(.param .u64 values, .param .u32 extra) {\n"
                          "  .reg .u32 thread, value, addend;\n"
                          "  .reg .u64 address;\n"
                          "  ld.param.u64 address, [values];\n"
                          "  ld.param.u32 addend, [extra];\n"
                          "  mov.u32 thread, %tid.x;\n"
                          "  mad.wide.u32 address, thread, 4, address;\n"
                          "  ld.u32 value, [address];\n"
                          "  add.u32 value, value, addend;\n"
                          "  st.u32 [address], value;\n"
                          "  ret;\n"
                          "}\n";

static void add_extra(const kedge_kernel *kernel, kedge_view x, kedge_place on) {
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(kedge_update(x), KEDGE_PARAM(step_params_t, digit)), .place = on);
}

static void expect_extra_added_twice(kedge_plan *plan, kedge_view x) {
  FOR_RANGE (run, RUNS) finish(submit_digit(plan, run + 1));
  expect_all(x, 2 * (1 + 2 + 3));
}

Test(gpu_kernels, image_is_copied_and_needs_no_final_zero) {
  char *image = memcpy(allocate(KEDGE_HOST, sizeof PTX), PTX, sizeof PTX);
  image[sizeof PTX - 1] = '?';
  kedge_kernel kernel = {.name = "add_extra", .image = image, .image_size = sizeof PTX - 1};
  kedge_view x = INTS("x");
  add_extra(&kernel, x, side(1));
  add_extra(&kernel, x, side(2));
  memset(image, '?', sizeof PTX);
  kernel = (kedge_kernel){0};
  kedge_plan *plan = plan_on_gpu("add_extra");
  if (plan) expect_extra_added_twice(plan, x);
}

Test(gpu_kernels, image_that_is_wrong_is_refused) {
  if (!on_cuda()) cr_skip("only CUDA loads images");
  expect_arguments_checked(KEDGE_DESC(kedge_kernel, .name = "add_extra", .image = PTX, .image_size = sizeof PTX));

  const kedge_kernel WRONG[] = {{.name = "not_in_it", .image = PTX, .image_size = sizeof PTX},
                                {.name = "add_extra", .image = PTX, .image_size = sizeof PTX / 2}};
  FOR_EACH (kernel, WRONG) {
    new_graph();
    add_extra(kernel, INTS("x"), 0);
    kedge_status status = kedge_graph_run(graph, runtime, &last_error);
    expect(status == KEDGE_ERROR_INVALID || status == KEDGE_ERROR_DRIVER);
    expect_named(kernel->name);
  }
}

/* What these two load lasts until the test's process ends. */
static void *load_cukernel(void) {
  int (*load)(void **, const void *, void *, void *, unsigned, void *, void *, unsigned);
  int (*get)(void **, void *, const char *);
  void *library = NULL, *handle = NULL;
  driver_find("cuLibraryLoadData", &load);
  driver_find("cuLibraryGetKernel", &get);
  if (load(&library, PTX, NULL, NULL, 0, NULL, NULL, 0) || get(&handle, library, "add_extra")) give_up("no CUkernel");
  return handle;
}

static void *load_cufunction(void) {
  int (*load)(void **, const void *);
  int (*get)(void **, void *, const char *);
  void *module = NULL, *handle = NULL;
  driver_find("cuModuleLoadData", &load);
  driver_find("cuModuleGetFunction", &get);
  if (load(&module, PTX) || get(&handle, module, "add_extra")) give_up("no CUfunction");
  return handle;
}

Test(gpu_kernels, handles_that_the_host_loaded) {
  if (!on_cuda()) cr_skip("only CUDA has handles");
  driver_enter(0);
  FOR_RANGE (is_function, 2) {
    begin_case("%s", is_function ? "CUfunction" : "CUkernel");
    const kedge_kernel kernel = {.name = "add_extra", .handle = is_function ? load_cufunction() : load_cukernel()};
    expect_arguments_checked(&kernel);
    kedge_view x = INTS("x");
    add_extra(&kernel, x, KEDGE_DEVICE(0));
    /* A CUfunction belongs to one context. */
    add_extra(&kernel, x, is_function ? KEDGE_DEVICE(0) : side(2));
    expect_extra_added_twice(PLAN(), x);
  }
}

/* The kernel takes pointers to __half, __nv_bfloat16, float4, unsigned short and double. */
Test(gpu_kernels, check_mode_compares_the_element_types_of_a_plain_kernel) {
  static const uint8_t RECORDED[] = {KEDGE_F16, KEDGE_BF16, 0, KEDGE_U16, KEDGE_F64};
  static const kedge_type RIGHT[] = {KEDGE_F16, KEDGE_BF16, KEDGE_F32, KEDGE_F16, KEDGE_F64};
  static const kedge_type WRONG[] = {KEDGE_BF16, KEDGE_F32, 0, KEDGE_U32, KEDGE_I64};
  const kedge_generated_ *entries = KERNEL(take_five_pointers)->generated;
  expect(memcmp(entries->pointee_types, RECORDED, sizeof RECORDED) == 0);
  if (!on_cuda()) return;
  USE_RUNTIME(.check = true);
  FOR_RANGE (odd, LENGTH(WRONG)) {
    begin_case("argument %d", odd + 1);
    kedge_arg args[LENGTH(RIGHT)];
    FOR_RANGE (i, LENGTH(args))
      args[i] = kedge_read(KEDGE_ADD_BUFFER(graph, .name = i == odd ? "odd" : "x", .home = allocate(KEDGE_HOST, 32),
                                            .type = i == odd && WRONG[i] ? WRONG[i] : RIGHT[i], .count = 4));
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(take_five_pointers), .grid = {1}, .block = {1},
                     .args = {args, LENGTH(args)});
    if (WRONG[odd]) expect_refusal(KEDGE_ERROR_CHECK, "take_pointers", "odd");
    else run_once(PLAN());
  }
}
