/* What the dump, the picture and the report say about a replay. */
#include "inspect/dot.h"
#include "inspect/dump.h"
#include "inspect/report.h"
#include "replay_suite.h"

static replay_scene_t *replays;
static reported_scope_t root;
static reported_plan_t plan;
static char *text;
static size_t text_size;

static void begin(void) {
  replays = replay_scene_create(2);
  root = (reported_scope_t){&replays->scene->program, &replays->replay};
  plan = (reported_plan_t){{&root, 1}, .device_count = 2};
}

static void end(void) {
  replay_scene_destroy(replays);
  free(text);
}

TestSuite(replay_text, .init = begin, .fini = end);

static FILE *open_text(void) {
  free(text);
  plan_and_verify_replay(replays);
  return open_memstream(&text, &text_size);
}

static void write_report(void) {
  FILE *out = open_text();
  cr_assert_eq(report_write_untraced(&plan, 1, &(kedge_error){0}, out, NULL), KEDGE_OK);
  cr_assert_eq(fclose(out), 0);
}

static void write_picture(void) {
  FILE *out = open_text();
  cr_assert_eq(dot_write(&plan, out, NULL), KEDGE_OK);
  cr_assert_eq(fclose(out), 0);
}

static void expect_times(int expected, const char *words) {
  int found = 0;
  for (const char *at = strstr(text, words); at; at = strstr(at + 1, words)) found++;
  cr_expect_eq(found, expected, "'%s' is %d times in:\n%s", words, found, text);
}

/* The example of docs/rewriting.md. */
Test(replay_text, the_dump_shows_nodes_edges_and_tables) {
  replay_scene_add_stencil(replays, (test_launch_t){.name = "heat"}, 3, 2, 1);
  FILE *out = open_text();
  replay_dump(root.program, root.replay, out);
  cr_assert_eq(fclose(out), 0);
  cr_expect_str_eq(
      text,
      "nodes:\n"
      "  0: kernel \"heat\", segment 0, indirect, launches 0 1 2, releases, 3 records at 0 in table 0, grid 1x1x1\n"
      "  1: kernel \"heat\", segment 0, indirect, launches 3 4 5, programmatic edges from 0, 3 records at 72 in table "
      "0, grid 1x1x1\n"
      "tables:\n"
      "  0: device 0, offset 0, 144 bytes\n");
}

Test(replay_text, the_picture_marks_variants_and_merged_launches) {
  replay_scene_add_stencil(replays, (test_launch_t){0}, 3, 2, 1);
  replay_scene_add_stencil(replays, (test_launch_t){.kernel = KERNEL_WIDE}, 1, 2, 0);
  write_picture();
  expect_times(6, "\\nindirect variant, one of 3 in replay node");
  expect_times(2, "\\nearly variant");
  expect_times(4, "\\nstarts early");
  root.replay = NULL;
  write_picture();
  expect_times(0, "variant");
}

Test(replay_text, a_summary_counts_variants) {
  replay_scene_add_stencil(replays, (test_launch_t){0}, 30, 10, 1);
  write_picture();
  expect_times(1, "\\n300 with a variant, in 10 launches");
}

Test(replay_text, the_report_counts_launches_and_lists_each_declined_kernel_once) {
  replay_scene_add_stencil(replays, (test_launch_t){0}, 4, 3, 1);
  replay_scene_add_stencil(replays, (test_launch_t){.kernel = KERNEL_DECLINED}, 1, 2, 0);
  write_report();
  expect_times(1, "Prepared: a replay has 5 launches in place of 14, and starts 2 early.");
  expect_times(1, "No variant for kernel \"declined\" (table): It uses a variable. Pass the data as an argument.\n");
  expect_times(0, "\"ordinary\"");
  expect_times(0, "stay on device 0");
  plan.no_rewrite = true;
  write_report();
  expect_times(0, "\"declined\"");
  expect_times(1, "turns rewriting off");
}

Test(replay_text, the_report_names_a_single_declined_variant_and_keeps_its_detail_on_one_line) {
  ADD_LAUNCH(replays, 0);
  replays->variants[0].declined[VARIANT_INDIRECT] = (decline_t){"Why.", "Cure.", "a\nb %s"};
  write_report();
  expect_times(1, "No indirect variant for kernel \"ordinary\" (a\\nb %s): Why. Cure.\n");
  expect_times(0, "No early");
}

Test(replay_text, the_report_says_when_a_variable_keeps_a_kernel_on_the_first_device) {
  replay_scene_add_stencil(replays, (test_launch_t){.kernel = KERNEL_DECLINED, .device = -1}, 4, 1, 0);
  root.replay = NULL;
  write_report();
  expect_times(1,
               "Unplaced nodes of kernel \"declined\" stay on device 0, since its code has a module variable (table)");
  plan.device_count = 1;
  write_report();
  expect_times(0, "stay on device 0");
}

Test(replay_text, the_report_suggests_preparing_only_where_it_may_help) {
  root.replay = NULL;
  plan.preparing_may_help = true;
  ADD_LAUNCH(replays, 0);
  write_report();
  expect_times(0, "kedge_plan_prepare");
  replay_scene_add_stencil(replays, (test_launch_t){0}, 1, 50, 0);
  write_report();
  expect_times(1, "kedge_plan_prepare");
  plan.preparing_may_help = false;
  write_report();
  expect_times(0, "kedge_plan_prepare");
}

Test(replay_text, preparing_is_the_cure_for_tiny_kernels) {
  replay_scene_add_stencil(replays, (test_launch_t){0}, 1, 50, 0);
  root.replay = NULL;
  for (int may_help = 0; may_help < 2; may_help++) {
    plan.preparing_may_help = may_help;
    FILE *out = open_text();
    op_time_t ops[50];
    timeline_t times = {root.program, .workers = 1, .submitted = 1, .started = 1, .ended = 1, .ops = ops};
    FOR_EACH (index, root.program->order) {
      ops[*index] = (op_time_t){.start = times.ended + 1000, .end = times.ended + 2000};
      times.ended = ops[*index].end;
    }
    cr_assert_eq(report_write(&plan, &times, out, NULL), KEDGE_OK);
    cr_assert_eq(fclose(out), 0);
    expect_times(1, "goes on tiny launches of");
    expect_times(may_help, "kedge_plan_prepare");
  }
}
