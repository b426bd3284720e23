/* Check mode's checks of each access, with no GPU: the driver's double interprets the checked variant of a handwritten
 * kernel. Its blocks take their turns in a known order, so these tests reach orders that a GPU seldom shows. */
#include "suite.h"

#ifdef KEDGE_TEST_DOUBLE

static void open_checking(void) {
  unsetenv("KEDGE_REWRITE");
  USE_RUNTIME(.workers = WORKERS, .check = true);
  new_graph();
}

SUITE_OPENED_BY(check_accesses, open_checking);

/* A script is instructions, each guarded by the block that is to do it: A, B or C. They happen in the order written. %x
 * and %y are the two arguments. The nth instruction is at line n of "script.cu". */
#define READ(block) "@%" #block " ld.global.u32 %r, [%x+8];"
#define WRITE(block, value) "@%" #block " st.global.u32 [%x+8], " #value ";"
#define ADD(block) "@%" #block " atom.global.add.u32 %r, [%x+8], 1;"
#define FENCE(block) "@%" #block " membar.gl;"
#define SIGNAL(block) "@%" #block " atom.global.add.u32 %r, [%y], 1;"
#define HAND_OVER(from, to) FENCE(from) SIGNAL(from) SIGNAL(to)

typedef struct {
  char *text;
  size_t size;
  FILE *file;
} text_t;

static FILE *begin_text(text_t *text) { return text->file = open_memstream(&text->text, &text->size); }

static const char *end_text(text_t *text) {
  fclose(text->file);
  defer(free, text->text);
  return text->text;
}

static const char *module_of(const char *script) {
  text_t text;
  fputs(".version 8.0\n.target sm_90\n.address_size 64\n"
        ".func reader(.reg .b64 %from) { .reg .b32 %r; .loc 1 99 1\n ld.u32 %r, [%from]; ret; }\n"
        ".visible .entry " DOUBLE_INTERPRETED "(.param .u64 x, .param .u64 y) {\n"
        " .reg .pred %A, %B, %C; .reg .b32 %r, %s; .reg .b64 %x, %y;\n"
        " ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mov.u32 %r, %ctaid.x;\n"
        " setp.eq.u32 %A, %r, 0; setp.eq.u32 %B, %r, 1; setp.eq.u32 %C, %r, 2;\n",
        begin_text(&text));
  for (int line = 1; *script; script = strchr(script, ';') + 1)
    fprintf(text.file, " .loc 1 %d 1\n %.*s;\n", line++, (int)strcspn(script, ";"), script);
  fputs(" ret;\n}\n.file 1 \"/some/where/script.cu\"\n", text.file);
  return end_text(&text);
}

static void add_script(const char *script, kedge_args args, bool allows_races) {
  const char *module = module_of(script);
  KEDGE_ADD_KERNEL(
      graph, .name = "culprit", .grid = {3}, .block = {1}, .args = args, .place = KEDGE_DEVICE(0),
      .kernel = KEDGE_DESC(kedge_kernel, .name = DOUBLE_INTERPRETED, .image = module, .image_size = strlen(module)),
      .allow_races = allows_races);
}

#define SCRIPT(script, ...) add_script(script, KEDGE_ARGS(__VA_ARGS__), false)

/* Returns the run's report. `finding` is NULL if there must be none. */
static const char *expect_finding(const char *finding) {
  kedge_run *run = submit(PLAN());
  expect_end(run, finding ? KEDGE_ERROR_CHECK : KEDGE_OK);
  if (finding) expect_named("culprit");
  if (finding) expect_mention(finding);
  text_t report;
  must(kedge_run_write_report(run, begin_text(&report), NULL));
  return end_text(&report);
}

typedef struct {
  const char *script, *finding;
  kedge_arg (*declared)(kedge_view); /* default: kedge_update */
} case_t;

/* %x is elements 4 to 6 of "x", and is aligned to 16 bytes. */
static void try_cases(const case_t *cases, size_t count) {
  for (const case_t *test = cases; test < cases + count; test++) {
    begin_case("case %td", test - cases);
    kedge_view x = INTS("x", KEDGE_DEVICE(0), .value = 1);
    SCRIPT(test->script, (test->declared ? test->declared : kedge_update)(kedge_slice(x, 4, 3)),
           kedge_update(INTS("y")));
    expect(!strstr(expect_finding(test->finding), "No check"));
    if (test->finding) expect_all(x, 1);
  }
}

#define WRITE_ALL "@%A st.global.v2.u32 [%x], {1, 2}; @%A st.global.u32 [%x+8], 3;"

Test(check_accesses, each_access_must_lie_in_a_view_that_allows_it) {
  static const case_t CASES[] = {
      {READ(A) READ(B), NULL, kedge_read},
      {READ(A) "@%B ld.global.u32 %r, [%x+12];", "reads buffer \"x\" at offset 7, outside its view [4, 7) (thread 0 of "
                                                 "block 1, at script.cu:2): mend its bounds, or widen the view"},
      {"@%C st.u8 [%x+-1], 0;", "writes buffer \"x\" at offset 3, outside its view [4, 7) (thread 0 of block 2, "},
      {"@%A red.global.add.u32 [%x+12], 1;", "updates buffer \"x\" at offset 7, outside"},
      {"add.u64 %x, %x, 12; @%A call reader, (%x);",
       "offset 7, outside its view [4, 7) (thread 0 of block 0, at script.cu:99)"},
      {"@%A ld.global.v2.u32 {%r, %s}, [%x+8];", NULL},
      {"@%A st.global.v2.u32 [%x+8], {1, 1};", "writes buffer \"x\" at offset 7, outside"},
      {"@%A ld.global.v2.u32 {%r, %s}, [%x+4];", "at offset 5, which is not aligned to 8 bytes"},
      {"@%A st.global.u32 [%x+1000000], 1;", "which is outside its views, and would be offset "},
      {"@%A ld.global.u32 %r, [16];", "reads the address 0x10, which is outside its views"},
      {WRITE(A, 1), "writes buffer \"x\" at offset 6, but declared it as read", kedge_read},
      {ADD(A), "updates buffer \"x\" at offset 6, but declared it as read", kedge_read},
      {WRITE_ALL READ(A), NULL, kedge_write},
      {READ(A) WRITE_ALL, "reads buffer \"x\" at offset 6 before it has written there", kedge_write},
      {ADD(A) WRITE_ALL, "updates buffer \"x\" at offset 6 before it has written there", kedge_write},
      {"@%A atom.global.exch.b32 %r, [%x], 1;" WRITE_ALL, NULL, kedge_write},
      {WRITE(A, 1) "@%A ld.global.v2.u32 {%r, %s}, [%x+8];" WRITE_ALL, NULL, kedge_write},
      {WRITE(A, 1), "leaves buffer \"x\" unwritten at offset 4", kedge_write},
  };
  try_cases(CASES, LENGTH(CASES));
}

Test(check_accesses, blocks_race_unless_they_agree_use_atomics_or_are_ordered) {
  static const case_t CASES[] = {
      {WRITE(A, 5) READ(C), "reads buffer \"x\" at offset 6 in a race with block 0 (thread 0 of block 2, at "
                            "script.cu:2): use atomics"},
      {READ(B) WRITE(A, 5), "writes buffer \"x\" at offset 6 in a race with block 1"},
      {READ(A) READ(B) WRITE(A, 5), "in a race with another block"},
      {READ(A) WRITE(A, 5) READ(A) WRITE(A, 6) ADD(A), NULL},
      {WRITE(A, 5) WRITE(B, 6), "in a race with block 0"},
      {WRITE(A, 5) READ(A) WRITE(B, 5) READ(B) WRITE(C, 5) WRITE(A, 5), NULL},
      {WRITE(A, 5) WRITE(B, 5) WRITE(A, 6), "in a race with another block"},
      {READ(A) WRITE(A, 5) WRITE(B, 5), "in a race with block 0"},
      {"@%A st.global.u64 [%x], 0x700000005; @%B st.global.u32 [%x+4], 7;", NULL},
      {"@%A st.global.u64 [%x], 0x700000005; @%B st.global.u32 [%x+4], 5;", "at offset 5 in a race"},
      {"@%A st.global.u8 [%x], 5; @%B st.global.u8 [%x+1], 6;", NULL},
      {"@%A st.global.u8 [%x+3], 5; @%B ld.global.u32 %r, [%x];", "at offset 4 in a race"},
      {ADD(A) ADD(B) "@%C ld.volatile.global.u32 %r, [%x+8];", NULL},
      {ADD(A) READ(B), "in a race with block 0"},
      {ADD(A) ADD(B) READ(A), "in a race with another block"},
      {WRITE(A, 5) ADD(B), "updates buffer \"x\" at offset 6 in a race"},
      {READ(A) READ(B) "@%A atom.global.cas.b32 %r, [%x+8], 1, 2;" READ(C), NULL},

      {WRITE(A, 5) HAND_OVER(A, B) READ(B) WRITE(B, 6) HAND_OVER(B, C) WRITE(C, 7), NULL},
      {READ(A) READ(B) HAND_OVER(B, A) WRITE(A, 5), NULL},
      {READ(A) FENCE(A) WRITE(A, 5) SIGNAL(A) SIGNAL(B) READ(B), "in a race with block 0"},
      {WRITE(A, 5) SIGNAL(A) SIGNAL(B) READ(B), "in a race with block 0"},
      {WRITE(A, 5) "@%A membar.cta;" SIGNAL(A) SIGNAL(B) READ(B), "in a race with block 0"},
      {WRITE(A, 5) HAND_OVER(A, B) READ(C), "in a race with block 0"},
      {WRITE(A, 5) HAND_OVER(A, B) SIGNAL(C) WRITE(B, 6) READ(C), "in a race with block 1"},
      {WRITE(A, 5) "@%A st.release.gpu.u32 [%y], 1; @%B ld.acquire.gpu.u32 %r, [%y];" READ(B), NULL},
  };
  try_cases(CASES, LENGTH(CASES));

  begin_case("races are allowed");
  add_script(WRITE(A, 5) WRITE(B, 6) READ(C), KEDGE_ARGS(kedge_update(INTS("x")), kedge_update(INTS("y"))), true);
  expect_finding(NULL);
}

static kedge_arg pointer_to(kedge_view view) {
  kedge_view holder = INTS("holder", .count = 2);
  memcpy(address_of(holder), &(int *){address_of(view)}, sizeof(int *));
  return kedge_read(holder);
}

#define THROUGH_POINTER "ld.global.u64 %x, [%y];"

Test(check_accesses, stored_pointer_may_lead_only_to_what_is_declared) {
  FOR_RANGE (is_live, 2)
    FOR_RANGE (way, 5) {
      begin_case("way %d, live %d", way, is_live);
      kedge_view spare = SPARE(.at = KEDGE_DEVICE(0), .value = 1);
      if (is_live) OPEN_LIVE();
      kedge_view z = way == 4 ? spare : INTS("z", KEDGE_DEVICE(0), .value = 1);
      const kedge_arg other = kedge_read(INTS("other")), token = kedge_update(kedge_add_token(graph, "token"));
      const char *script = THROUGH_POINTER WRITE(A, 7), *finding = NULL;
      if (way == 0) SCRIPT(script, other, pointer_to(z));
      if (way == 1) SCRIPT(script, other, pointer_to(z), kedge_implicit(kedge_read(z)), token);
      if (way == 2) SCRIPT(script, other, pointer_to(z), kedge_implicit(kedge_update(z)));
      if (way == 3) SCRIPT(script, kedge_update(z), pointer_to(z));
      if (way == 4) SCRIPT(script, other, pointer_to(z), token);
      if (way == 0) finding = is_live ? "declare" : "writes buffer \"z\" at offset 2, of which it declares no view";
      if (way == 1) finding = "writes buffer \"z\" at offset 2, but declared it as read";
      if (!is_live) expect_finding(finding);
      else end_live(finding ? KEDGE_ERROR_CHECK : KEDGE_OK);
      if (finding && is_live) expect_mention(finding);
      expect_eq(get_ints(z)[2], finding ? 1 : 7);
    }
}

Test(check_accesses, raw_pointer_may_lead_to_memory_that_is_in_no_buffer) {
  FOR_RANGE (way, 4) {
    begin_case("way %d", way);
    kedge_view z = way == 1 ? INTS("z", KEDGE_DEVICE(0)) : SPARE(.at = KEDGE_DEVICE(0));
    const int *pointer = address_of(z) + 5;
    static const char *const SCRIPTS[] = {"@%A st.global.u32 [%x+-12], 7;", "@%A st.global.u32 [%x+-12], 7;",
                                          "@%A st.global.u32 [%y+400], 7;", "@%A st.global.u32 [8], 7;"};
    static const char *const FINDINGS[] = {NULL, "buffer \"z\" at offset 2, of which it declares no view",
                                           "buffer \"y\" at offset 100, outside its view [0, 100) (", "address 0x8,"};
    SCRIPT(SCRIPTS[way], kedge_value(&pointer, sizeof pointer), kedge_update(INTS("y")));
    expect_finding(FINDINGS[way]);
    expect_eq(get_ints(z)[2], way ? 0 : 7);
  }
}

Test(check_accesses, follows_rectangles_clobbers_origins_workspaces_and_windows) {
  FOR_RANGE (strays, 2) {
    begin_case("a rectangle");
    kedge_view x = INTS("x", KEDGE_DEVICE(0), 8, 6, 10), part = area(x, 2, 3, 1, 2);
    SCRIPT(strays ? "@%A ld.global.u32 %r, [%x+52];" : "@%A ld.global.u32 %r, [%x+48];", kedge_read(part),
           kedge_pitch(part));
    expect_finding(strays ? "at offset 5 of row 2, outside its view [2, 5) of rows [1, 3)" : NULL);

    begin_case("a clobbered halo, in which blocks may race");
    x = INTS("x");
    SCRIPT(strays ? "@%A st.global.u32 [%x+12], 1;" : WRITE(A, 1) WRITE(B, 2), kedge_update(kedge_slice(x, 4, 2)),
           kedge_update(INTS("y")), kedge_clobber(kedge_slice(x, 6, 1)));
    expect_finding(strays ? "at offset 7, outside" : NULL);

    begin_case("an origin");
    x = INTS("x");
    SCRIPT(READ(A), kedge_based(kedge_read(kedge_slice(x, 2 + strays, 5)), x), kedge_update(INTS("y")));
    expect_finding(strays ? "at offset 2, outside its view [3, 8)" : NULL);

    begin_case("a workspace");
    SCRIPT(strays ? READ(A) : WRITE(A, 1) READ(A), kedge_workspace(12), kedge_update(INTS("y")));
    expect_finding(strays ? "at offset 8 before it has written there (thread 0 of block 0, at script.cu:1): write it"
                          : NULL);

    begin_case("a window that is written");
    x = INTS("x");
    kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 3);
    SCRIPT(strays ? READ(A) : WRITE(A, 1) READ(A), kedge_write(elements_at(x, iteration, 3)), kedge_update(INTS("y")));
    kedge_end(graph);
    expect_finding(strays ? "at offset 2 before it has written there" : NULL);
  }
}

static void add_stray_scribbler(void) {
  kedge_view x = INTS("x");
  const scribbling_t how = {COUNT, 1, 1};
  KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(scribble), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(x), kedge_stride(x), KEDGE_VALUE(how)));
}

Test(check_accesses, declined_kernel_keeps_its_sandboxes_and_the_report_says_why) {
  static const char LINE[] = "No checked variant for kernel \"scribble\"";
  double_spoil_variants("checked", DOUBLE_REFUSED);
  add_stray_scribbler();
  const char *report = expect_finding("at offset 100, outside its view [0, 100): mend");
  expect(strstr(report, LINE) && strstr(report, "The driver could not compile its variant."));

  OPEN_LIVE();
  add_stray_scribbler();
  expect(strstr(live_report(), LINE));
  end_live(KEDGE_ERROR_CHECK);

  USE_RUNTIME(.check = true, .no_rewrite = true);
  new_graph();
  SCRIPT(WRITE(A, 5) WRITE(B, 6), kedge_update(INTS("x")), kedge_update(INTS("y")));
  expect(strstr(expect_finding(NULL), "turns rewriting off"));
}

/* The view and its sandbox fit, but not footprints of eight times its size. */
Test(check_accesses, views_are_still_checked_when_footprints_do_not_fit) {
  double_leave_free(0, 24 << 20);
  FOR_RANGE (strays, 2) {
    begin_case("strays %d", strays);
    SCRIPT(strays ? "@%A st.global.u8 [%x+-4], 5;" : "@%A st.global.u8 [%x], 5; @%B st.global.u8 [%x], 6;",
           kedge_update(INTS("x", .count = 1 << 20)), kedge_update(INTS("y")));
    const char *report = expect_finding(strays ? "at offset -1, outside" : NULL);
    expect(strstr(report, "No check for races or unwritten reads in some launch of kernel"));
  }
}

/* Only the checked variant can see this fault, so a launch that had quietly lost its checks would succeed. */
Test(check_accesses, driver_that_runs_out_of_memory_never_hides_a_finding) {
  enum { OUT_OF_MEMORY = 2 };
  for (uint64_t nth = 1; nth == 1 || double_failed_call(); nth++) {
    begin_case("call %d fails", (int)nth);
    USE_RUNTIME(.workers = 1, .device_count = 1, .check = true);
    new_graph();
    SCRIPT(FENCE(A) READ(A), kedge_update(INTS("x", .count = 2)), kedge_update(INTS("y")));
    double_fail_call(nth, OUT_OF_MEMORY);
    kedge_status status = kedge_graph_run(graph, runtime, &last_error);
    expect_that(status == KEDGE_ERROR_CHECK || (status == KEDGE_ERROR_NO_MEMORY && double_failed_call()),
                "it gave %s: %s", kedge_status_name(status), last_error.message);
  }
  double_fail_call(0, 0);
}

#endif
