/* A part of kedge.hpp: graphs that are planned, their plans, and runs. */
#ifndef KEDGE_CPP_PLAN_HPP
#define KEDGE_CPP_PLAN_HPP

#include <kedge/cpp/live_graph.hpp>

namespace kedge {

/* A buffer to which each submit binds a home. */
template <class T> class external : public view<T> {
public:
  using view<T>::view;

  /* The home is a pointer and a number of elements, or a vector, an array or a span. It must last until the run ends.
   */
  kedge_binding bind(T *home, size_t count) const { return {this->facts_.handle, home, count * sizeof(T)}; }
  template <class Range> kedge_binding bind(Range &&home) const {
    const size_t count = std::size(home);
    return bind(detail::lasting_data(std::forward<Range>(home)), count);
  }
};

/* A graph that is declared first, and then compiled into plans. */
class graph : public graph_base {
public:
  graph() {
    state_->handle = kedge_graph_create();
    if (!state_->handle) throw error(KEDGE_ERROR_NO_MEMORY, "there is no memory for a graph");
  }

  template <class T> kedge::external<T> external(size_t count, const buffer_options &options = {}) {
    kedge_buffer_desc desc = describe_buffer<T>(count, options);
    desc.external = true;
    return kedge::external<T>(detail::view_facts{added(kedge_add_buffer(get(), &desc))});
  }

  /* Makes `after` follow `before`, whichever was added first. */
  void edge(node before, node after) {
    kedge_add_edge(get(), before, after);
    detail::call_or_throw(kedge_graph_status, get());
  }

  /* Plans the graph with the defaults, runs it once, and waits. */
  void run(const runtime &owner) const;

private:
  friend class plan;
};

struct run_options {
  std::vector<kedge_binding> bindings = {}; /* for when their number is not known to the compiler */
  std::vector<kedge_stream> after = {};
  /* It is called once at the end, with what the wait would throw, or with null. What it throws, the wait throws. */
  std::function<void(std::exception_ptr)> on_done = nullptr;
  bool on_loop = false;
  bool trace = false;
};

namespace detail {

/* A run's `user`. Its exceptions are kept for as long as this is: until its handle is gone and its on_done has
 * returned. */
struct run_state {
  std::shared_ptr<function_store> functions; /* null if the graph has none */
  std::function<void(std::exception_ptr)> on_done;
  std::exception_ptr thrown_by_on_done;
  std::shared_ptr<run_state> for_on_done;

  explicit run_state(std::shared_ptr<function_store> of_graph) : functions(std::move(of_graph)) {
    if (functions) functions->log.watch(this);
  }
  run_state(const run_state &) = delete;
  run_state &operator=(const run_state &) = delete;
  ~run_state() {
    if (functions) functions->log.unwatch(this);
  }

  static std::exception_ptr explain(const run_state *optional, const kedge_error &failure) {
    if (optional && optional->functions) return optional->functions->log.explain(optional, failure);
    return std::make_exception_ptr(error(failure));
  }

  static void call_on_done(const kedge_error *result, void *user) noexcept {
    const std::shared_ptr<run_state> state = std::move(static_cast<run_state *>(user)->for_on_done);
    try {
      std::exchange(state->on_done, nullptr)(result->status ? explain(state.get(), *result) : nullptr);
    } catch (...) {
      state->thrown_by_on_done = std::current_exception();
    }
  }
};

} // namespace detail

/* One execution of a plan. The destructor waits for it, so that its homes may go out of scope next, but reports no
 * failure. If an exception is what destroys the handle, the run is cancelled first. */
class run {
public:
  run() = default;
  run(run &&) noexcept = default;
  run &operator=(run other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(state_, other.state_);
    std::swap(exceptions_at_submit_, other.exceptions_at_submit_);
    return *this;
  }
  ~run() {
    if (!handle_) return;
    if (std::uncaught_exceptions() > exceptions_at_submit_) cancel();
    kedge_run_wait(get(), -1, nullptr);
  }

  kedge_run *get() const { return handle_.get(); }

  /* Throws the run's failure, which may be a function's own exception, each time that it is called. */
  void wait() const { (void)wait_for(no_timeout); }
  /* The same, but returns false if the run has not ended in time. A limit of 0 may be used anywhere. */
  [[nodiscard]] bool wait_for(timeout limit) const {
    kedge_error failure;
    const kedge_status status = kedge_run_wait(get(), limit.count(), &failure);
    if (status == KEDGE_ERROR_TIMEOUT) return false;
    if (status) std::rethrow_exception(detail::run_state::explain(state_.get(), failure));
    if (state_ && state_->thrown_by_on_done) std::rethrow_exception(state_->thrown_by_on_done);
    return true;
  }
  /* Makes later work on one of the application's streams wait for the run. */
  void join(CUstream_st *stream, kedge_place device = 0) const {
    kedge_error failure;
    if (kedge_run_join(get(), {stream, device}, &failure))
      std::rethrow_exception(detail::run_state::explain(state_.get(), failure));
  }

  void cancel() const { kedge_run_cancel(get()); }
  /* Lets the run go on without this handle. */
  void detach() {
    handle_.reset();
    state_.reset();
  }

  kedge_outcome outcome(node of) const { return kedge_run_outcome(get(), of); }
  size_t iterations(node loop_or_branch) const { return kedge_run_iterations(get(), loop_or_branch); }

private:
  friend class plan;
  std::unique_ptr<kedge_run, detail::releaser<kedge_run_release>> handle_;
  std::shared_ptr<detail::run_state> state_; /* null if there is neither a function nor an on_done */
  int exceptions_at_submit_ = std::uncaught_exceptions();
};

/* A compiled graph. It needs neither the graph nor the runtime's handle to last, and its runs do not need it to. */
class plan {
public:
  plan(const runtime &owner, const graph &source, kedge_plan_desc options = {}) : functions_(source.state_->functions) {
    options.struct_size = sizeof options;
    kedge_plan *created = nullptr;
    detail::call_or_throw(kedge_plan_create, owner.get(), source.get(), &options, &created);
    handle_.reset(created);
  }

  kedge_plan *get() const { return handle_.get(); }
  void prepare() const { detail::call_or_throw(kedge_plan_prepare, get()); }
  kedge_plan_info describe() const {
    auto info = detail::blank<kedge_plan_info>();
    kedge_plan_describe(get(), &info);
    return info;
  }

  /* Queues a run. The inputs are a binding for each external buffer, and the struct of the run parameters if there are
   * any, in any order. */
  template <class... Inputs> [[nodiscard]] kedge::run submit(const Inputs &...inputs) const {
    return submit(run_options(), inputs...);
  }
  template <class... Inputs>
  [[nodiscard]] kedge::run submit(const run_options &options, const Inputs &...inputs) const {
    static_assert((0 + ... + int{!std::is_same_v<Inputs, kedge_binding>}) <= 1,
                  "kedge: a submit takes bindings, and at most one struct of run parameters");
    auto desc = detail::blank<kedge_run_desc>();
    kedge_binding bindings[sizeof...(Inputs) + 1] = {};
    (take(inputs, desc, bindings), ...);
    desc.bindings = bindings;
    return submit_described(desc, options);
  }

  /* Submits a run and waits for it. */
  template <class... Inputs> void run(const Inputs &...inputs) const { submit(inputs...).wait(); }

private:
  static void take(const kedge_binding &binding, kedge_run_desc &desc, kedge_binding *bindings) {
    bindings[desc.binding_count++] = binding;
  }
  template <class Params> static void take(const Params &params, kedge_run_desc &desc, kedge_binding *) {
    static_assert(std::is_class_v<Params> && detail::is_plain_data<Params>,
                  "kedge: run parameters are a trivially copyable struct");
    desc.params = &params;
    desc.params_size = sizeof params;
  }

  kedge::run submit_described(kedge_run_desc desc, const run_options &options) const {
    std::vector<kedge_binding> all_bindings = options.bindings;
    if (!all_bindings.empty()) {
      for (size_t i = 0; i < desc.binding_count; i++) all_bindings.push_back(desc.bindings[i]);
      desc.bindings = all_bindings.data();
      desc.binding_count = all_bindings.size();
    }
    desc.after = options.after.data();
    desc.after_count = options.after.size();
    desc.on_loop = options.on_loop;
    desc.trace = options.trace;

    kedge::run submitted;
    if (functions_ || options.on_done) submitted.state_ = std::make_shared<detail::run_state>(functions_);
    desc.user = submitted.state_.get();
    if (options.on_done) {
      submitted.state_->on_done = options.on_done;
      submitted.state_->for_on_done = submitted.state_;
      desc.on_done = detail::run_state::call_on_done;
    }
    kedge_run *handle = nullptr;
    kedge_error failure;
    if (kedge_plan_submit(get(), &desc, &handle, &failure)) {
      if (submitted.state_) submitted.state_->for_on_done.reset();
      throw error(failure);
    }
    submitted.handle_.reset(handle);
    return submitted;
  }

  std::unique_ptr<kedge_plan, detail::releaser<kedge_plan_destroy>> handle_;
  std::shared_ptr<detail::function_store> functions_;
};

inline void graph::run(const runtime &owner) const { plan(owner, *this).run(); }

} // namespace kedge

#endif
