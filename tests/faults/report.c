#include "report.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_S = 60 };

kedge_error last_error;
static char case_name[128];

static void report_hang(int signal_number) {
  static const char VERDICT[] = " hangs\n";
  (void)signal_number;
  (void)!write(STDERR_FILENO, case_name, strlen(case_name));
  (void)!write(STDERR_FILENO, VERDICT, sizeof VERDICT - 1);
  _exit(1);
}

void begin_case(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(case_name, sizeof case_name, format, arguments);
  va_end(arguments);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_hang}, NULL);
  alarm(PATIENCE_S);
}

void fail_test(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", case_name);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  _exit(1);
}

void must(kedge_status status) { REQUIRE(!status, "%s: %s", kedge_status_name(status), last_error.message); }
