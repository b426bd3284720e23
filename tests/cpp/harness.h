/* A small harness, since Criterion's C++ macros would take longer to compile than the tests do.
 *
 *   PROGRAM [GLOB]   runs the tests whose names match, each with a runtime of its own */
#ifndef CPP_HARNESS_H
#define CPP_HARNESS_H

#include <kedge.hpp>

#include <cstdlib>
#include <dlfcn.h>
#include <fnmatch.h>
#include <semaphore.h>

struct test {
  const char *name;
  void (*body)(kedge::runtime &);
  test *next = nullptr;
  static inline test *first = nullptr, **last = &first;

  test(const char *title, void (*function)(kedge::runtime &)) noexcept : name(title), body(function) {
    *last = this;
    last = &next;
  }
};

#define TEST(name)                      \
  static void name(kedge::runtime &);   \
  static test name##_test(#name, name); \
  static void name([[maybe_unused]] kedge::runtime &runtime)

inline std::atomic<int> failed_expectations;

inline void expect_at(int line, bool holds, const char *text) {
  if (holds) return;
  fprintf(stderr, "  line %d: expected %s\n", line, text);
  failed_expectations++;
}
#define EXPECT(...) expect_at(__LINE__, (__VA_ARGS__), #__VA_ARGS__)

/* The statement must throw this type, with these words in its message. */
#define EXPECT_THROWS(type, words, ...)              \
  try {                                              \
    __VA_ARGS__;                                     \
    expect_at(__LINE__, false, "an exception");      \
  } catch (const type &expected_) {                  \
    expect_words(__LINE__, expected_.what(), words); \
  }

inline void expect_words(int line, const char *message, const char *words) {
  if (strstr(message, words)) return;
  fprintf(stderr, "  line %d: expected \"%s\" in: %s\n", line, words, message);
  failed_expectations++;
}

/* An exception that kedge cannot have made up. */
struct own_error : std::runtime_error {
  using runtime_error::runtime_error;
};

/* Holds a function until the test lets it go on. */
class gate {
public:
  gate() { sem_init(&semaphore_, 0, 0); }
  void open() { sem_post(&semaphore_); }
  void pass() {
    while (sem_wait(&semaphore_)) continue;
  }

private:
  sem_t semaphore_;
};

inline bool on_cuda(const kedge::runtime &runtime) { return runtime.describe().backend == KEDGE_BACKEND_CUDA; }

inline void *driver_function(const char *name) {
  enum { DRIVER_VERSION = 12040, LEGACY_STREAM = 1 };
  void *look_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"), *found = nullptr;
  reinterpret_cast<int (*)(const char *, void **, int, uint64_t, void *)>(look_up)(name, &found, DRIVER_VERSION,
                                                                                   LEGACY_STREAM, nullptr);
  return found;
}

/* Does an enqueue node's work on either backend, and returns its status. */
inline int set_ints(CUstream_st *stream, int *to, int value, size_t count) {
  if (!stream) {
    for (size_t i = 0; i < count; i++) to[i] = value;
    return 0;
  }
  static void *const function = driver_function("cuMemsetD32Async");
  return reinterpret_cast<int (*)(void *, int, size_t, void *)>(function)(to, value, count, stream);
}

inline int run_tests(int argc, char **argv) {
  int ran = 0;
  for (const test *each = test::first; each; each = each->next) {
    if (argc > 1 && fnmatch(argv[1], each->name, 0)) continue;
    fprintf(stderr, "%s\n", each->name);
    ran++;
    try {
      kedge::runtime runtime;
      each->body(runtime);
      runtime.close();
    } catch (const std::exception &thrown) {
      fprintf(stderr, "  threw: %s\n", thrown.what());
      failed_expectations++;
    }
  }
  fprintf(stderr, "%d tests, %d failed expectations\n", ran, failed_expectations.load());
  return !ran || failed_expectations;
}

#endif
