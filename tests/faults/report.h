/* Checks for plain programs. The first that fails ends the program. */
#ifndef FAULTS_REPORT_H
#define FAULTS_REPORT_H

#include <kedge.h>

/* Tests pass this to every call that takes an error. */
extern kedge_error last_error;

/* Names what follows in any report, and ends the program if it hangs. */
void begin_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void fail_test(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail_test(__VA_ARGS__))
void must(kedge_status);

#endif
