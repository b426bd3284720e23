/* A part of kedge.hpp: one call of a host or enqueue function. */
#ifndef KEDGE_CPP_TASK_HPP
#define KEDGE_CPP_TASK_HPP

#include <kedge/cpp/exceptions.hpp>
#include <memory>

struct CUstream_st; /* cudaStream_t and CUstream both point to this. */

namespace kedge {
namespace detail {

struct node_traits {
  bool is_enqueue;
  bool has_results; /* It writes a buffer, so an acquire may come to depend on it. */
};

/* A deferred task ends when its function has returned and its kedge::pending is gone, whichever is later. Each of the
 * two has a field of its own, since they may be on different threads. */
struct deferral {
  kedge_task *handle;
  exception_log *log;
  bool has_results;
  std::exception_ptr thrown_by_function = nullptr, given_to_pending = nullptr;
  int result_of_function = 0;
  bool was_finished = false;

  deferral(kedge_task *task, exception_log *exceptions, bool writes)
      : handle(task), log(exceptions), has_results(writes) {}
  deferral(const deferral &) = delete;
  deferral &operator=(const deferral &) = delete;
  ~deferral() { kedge_task_finish(handle, result()); }

  int result() const noexcept {
    if (thrown_by_function) return log->keep(handle, thrown_by_function, has_results);
    if (given_to_pending) return log->keep(handle, given_to_pending, has_results);
    if (result_of_function || was_finished) return result_of_function;
    return kedge_task_fail(handle, "its kedge::pending was destroyed before `finish` or `fail` was called");
  }
};

} // namespace detail

/* A host function's task that goes on without a thread. Its views stay valid until one of these calls, which any thread
 * may make. Later calls do nothing. Destroying it before that fails the node. */
class pending {
public:
  pending() = default;
  explicit pending(std::shared_ptr<detail::deferral> state) : state_(std::move(state)) {}
  pending(pending &&) noexcept = default;
  pending &operator=(pending &&) noexcept = default;

  void finish() noexcept {
    if (state_) state_->was_finished = true;
    state_.reset();
  }
  /* Fails the node as if its function had thrown this. */
  void fail(std::exception_ptr thrown) noexcept {
    if (state_) state_->given_to_pending = std::move(thrown);
    state_.reset();
  }
  bool cancelled() const { return state_ && kedge_task_cancelled(state_->handle); }

private:
  std::shared_ptr<detail::deferral> state_;
};

/* A function may take a reference to this as its first parameter. It is valid until the function returns. */
class task {
public:
  task(const task &) = delete;
  task &operator=(const task &) = delete;

  kedge_task *get() const { return handle_; }
  uint64_t run_index() const { return handle_->run_index; }
  bool cancelled() const { return kedge_task_cancelled(handle_); }
  kedge_place place() const { return handle_->place; }
  /* For an enqueue node: its stream, which is NULL on the CPU backend, and what its kedge_stream_state has opened. */
  CUstream_st *stream() const { return static_cast<CUstream_st *>(handle_->stream); }
  void *state() const { return handle_->state; }

  /* Lets a host function return before its node has ended. */
  [[nodiscard]] pending defer() {
    if (traits_.is_enqueue || deferral_) detail::refuse("only a host function can defer its task, and only once");
    deferral_ = std::make_shared<detail::deferral>(handle_, &log_, traits_.has_results);
    return pending(deferral_);
  }

  /* This is private to kedge.hpp. It calls `body`, and turns what that returns or throws into the node's result. */
  static int call_(kedge_task *handle, detail::exception_log &log, detail::node_traits traits,
                   int (*body)(void *, task &), void *function) noexcept {
    task current(handle, log, traits);
    std::exception_ptr thrown;
    int result = 0;
    try {
      result = body(function, current);
    } catch (...) {
      thrown = std::current_exception();
    }
    if (current.deferral_) {
      current.deferral_->thrown_by_function = std::move(thrown);
      current.deferral_->result_of_function = result == KEDGE_PENDING ? 0 : result;
      return KEDGE_PENDING;
    }
    /* A failure under a capture may be the capture's doing. If it is not, the call on a stream fails again. */
    if ((thrown || result) && traits.is_enqueue && kedge_task_abandon_capture(handle)) return 1;
    return thrown ? log.keep(handle, thrown, traits.has_results) : result;
  }

private:
  task(kedge_task *handle, detail::exception_log &log, detail::node_traits traits)
      : handle_(handle), log_(log), traits_(traits) {}

  kedge_task *handle_;
  detail::exception_log &log_;
  detail::node_traits traits_;
  std::shared_ptr<detail::deferral> deferral_;
};

} // namespace kedge

#endif
