/* What every program of the benchmark shares: its rows, how one is timed, and the command line.
 *
 *   PROGRAM --list    prints CASE/SYSTEM for each row
 *   PROGRAM GLOB...   measures the rows whose CASE/SYSTEM matches, and prints a line of JSON for each */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fnmatch.h>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

constexpr int WORKERS = 8;

inline double now_us() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Body> double elapsed_us(Body &&body) {
  const double started = now_us();
  body();
  return now_us() - started;
}

inline void spin_us(double us) {
  for (const double end = now_us() + us; now_us() < end;) continue;
}

inline void expect(bool holds, const char *otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/* Thrown where this machine cannot measure a row. That is no failure. */
struct absent : std::runtime_error {
  using runtime_error::runtime_error;
};

/* Timing --------------------------------------------------------------------------------------------------------- */

/* Warming up goes on for at least `warm_up_us`. Past `fewest` samples, more are taken only while the budget lasts. */
struct repeats {
  int warm_ups = 1;
  size_t fewest = 3, most = 41;
  double budget_us = 60e3, warm_up_us = 0;
};

/* `sample` does the work once, and returns the time of the part that counts. Every result is checked, and starts from
 * fresh data, so that no run can pass on an earlier one's. Returns the median for one of the workload's units. */
template <class Workload, class Sample> double median_of(Workload &work, Sample &&sample, repeats wanted = {}) {
  auto checked = [&] {
    work.reset();
    const double us = sample();
    expect(work.is_right(), "wrong result");
    return us;
  };
  const double warm_at = now_us() + wanted.warm_up_us;
  for (int i = 0; i < wanted.warm_ups || now_us() < warm_at; i++) checked();
  std::vector<double> times;
  const double end = now_us() + wanted.budget_us;
  while (times.size() < wanted.fewest || (times.size() < wanted.most && now_us() < end)) times.push_back(checked());
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2 / work.units();
}

/* The same, where all of `body` counts. */
template <class Workload, class Body> double median_time(Workload &work, Body &&body, repeats wanted = {}) {
  auto sample = [&] { return elapsed_us(body); };
  return median_of(work, sample, wanted);
}

/* Rows ----------------------------------------------------------------------------------------------------------- */

struct figures {
  double us;
  std::map<std::string, double> further;
};

struct row {
  std::string name, system;
  std::function<figures()> measure;

  std::string path() const { return name + "/" + system; }
};

/* Adds a row that calls `measure(spec)`, which returns figures or just a time. */
template <class Spec, class Measure>
void add_row(std::vector<row> &rows, const Spec &spec, const char *system, Measure measure) {
  rows.push_back({spec.name, system, [=] { return figures{measure(spec)}; }});
}

inline std::string json_text(const std::string &text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return quoted + '"';
}

/* Returns false if the row failed. */
inline bool print_row(const row &wanted) {
  std::string fields;
  bool failed = false;
  try {
    const figures measured = wanted.measure();
    fields = std::to_string(measured.us);
    for (const auto &[key, value] : measured.further) fields += ", " + json_text(key) + ": " + std::to_string(value);
  } catch (const absent &why) {
    fields = "null, \"absent\": " + json_text(why.what());
  } catch (const std::exception &why) {
    fields = "null, \"error\": " + json_text(why.what());
    failed = true;
  }
  printf("{\"case\": \"%s\", \"system\": \"%s\", \"us\": %s}\n", wanted.name.c_str(), wanted.system.c_str(),
         fields.c_str());
  fflush(stdout);
  return !failed;
}

inline int run_rows(const std::vector<row> &rows, int argc, char **argv) {
  const std::span globs(argv + 1, argv + argc);
  const bool listing = globs.size() == 1 && globs[0] == std::string("--list");
  size_t chosen = 0, failed = 0;
  for (const row &each : rows) {
    auto matches = [&](const char *glob) { return fnmatch(glob, each.path().c_str(), 0) == 0; };
    if (!listing && std::none_of(globs.begin(), globs.end(), matches)) continue;
    chosen++;
    if (listing) puts(each.path().c_str());
    else failed += !print_row(each);
  }
  if (!chosen) fprintf(stderr, "no row is chosen: give globs of CASE/SYSTEM, or --list\n");
  return chosen ? failed > 0 : 2;
}

#endif
