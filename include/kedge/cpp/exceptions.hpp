/* A part of kedge.hpp: carries an exception from a node's function to the wait or acquire that throws it again.
 *
 * No exception may pass through the library, which is C. So the exception is kept here under a new code, and the node
 * fails with that code. The library decides which failure a wait reports, and its code then finds the exception. */
#ifndef KEDGE_CPP_EXCEPTIONS_HPP
#define KEDGE_CPP_EXCEPTIONS_HPP

#include <exception>
#include <kedge/cpp/error.hpp>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace kedge::detail {

/* A run is known by its `run_user`, which is never followed, since a run that C has submitted may have any. All the
 * nodes of a live graph count as one run, whose `run_user` is NULL. */
class exception_log {
public:
  /* Exceptions are kept only between these two calls, which is while somebody could still wait for the run. */
  void watch(const void *run) {
    const std::lock_guard<std::mutex> guard(lock_);
    runs_.try_emplace(run);
  }
  void unwatch(const void *run) noexcept {
    const std::lock_guard<std::mutex> guard(lock_);
    runs_.erase(run);
  }

  /* Gives the task the exception's message, and returns the code that the node must fail with. */
  int keep(kedge_task *task, const std::exception_ptr &thrown, bool has_results) noexcept {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::exception &exception) {
      kedge_task_fail(task, exception.what());
    } catch (...) {
      kedge_task_fail(task, "threw something that is no std::exception");
    }
    const std::lock_guard<std::mutex> guard(lock_);
    const int code = FIRST_CODE + static_cast<int>(count_++ % FIRST_CODE);
    const auto run = runs_.find(task->run_user);
    if (run == runs_.end()) return code;
    if (!run->first && !has_results && !unclaimed_) unclaimed_ = thrown;
    if (!run->first && run->second.size() == MOST_LIVE) run->second.erase(run->second.begin() + MOST_LIVE / 2);
    try {
      run->second.push_back({code, thrown});
    } catch (const std::bad_alloc &) {
      return 1; /* The wait then throws a kedge::error with the same message. */
    }
    return code;
  }

  /* Returns the exception behind a failure, or else a kedge::error. */
  std::exception_ptr explain(const void *run, const kedge_error &failure) {
    const std::lock_guard<std::mutex> guard(lock_);
    const auto found = runs_.find(run);
    if (found != runs_.end())
      for (const entry &kept : found->second) {
        if (kept.code != failure.code) continue;
        if (kept.thrown == unclaimed_) unclaimed_ = nullptr;
        return kept.thrown;
      }
    return std::make_exception_ptr(error(failure));
  }

  /* In a live graph, no acquire depends on a node that has no results. This takes the first exception of such a node
   * since the last call, so that a loop which only acquires does not run on unaware. */
  std::exception_ptr take_unclaimed() {
    const std::lock_guard<std::mutex> guard(lock_);
    return std::exchange(unclaimed_, nullptr);
  }

  void clear_live_failures() {
    const std::lock_guard<std::mutex> guard(lock_);
    runs_[nullptr].clear();
    unclaimed_ = nullptr;
  }

private:
  /* The codes lie above those that drivers and libraries use. */
  static constexpr int FIRST_CODE = 1 << 30;
  /* A live graph may go on failing for ever, so it keeps only its earliest and its latest exceptions. */
  static constexpr size_t MOST_LIVE = 4096;

  struct entry {
    int code;
    std::exception_ptr thrown;
  };

  std::mutex lock_;
  unsigned count_ = 0;
  std::map<const void *, std::vector<entry>> runs_;
  std::exception_ptr unclaimed_;
};

} // namespace kedge::detail

#endif
