/* A part of kedge.hpp: live graphs. */
#ifndef KEDGE_CPP_LIVE_GRAPH_HPP
#define KEDGE_CPP_LIVE_GRAPH_HPP

#include <chrono>
#include <kedge/cpp/graph_base.hpp>

namespace kedge {

/* How long a call may wait. A negative time means no limit. */
using timeout = std::chrono::milliseconds;
inline constexpr timeout no_timeout{-1};

/* A graph whose nodes run as they are added. Its destructor waits for them all, but reports no failure: `finish` does.
 */
class live_graph : public graph_base {
public:
  explicit live_graph(const runtime &owner, kedge_live_desc options = {}) {
    options.struct_size = sizeof options;
    state_->functions = std::make_shared<detail::function_store>();
    log().watch(nullptr);
    detail::call_or_throw(kedge_graph_open, owner.get(), &options, &state_->handle);
    state_->is_live = true;
  }

  /* These three acquire a view, and give its elements in the home. The host may use those in that way until it adds a
   * node that conflicts with the use. If a function's exception kept them from being written, it is thrown again here.
   * So is an exception of any function that writes no buffer, once. */
  template <class T> span<const T> read(const view<T> &part, timeout limit = no_timeout) {
    return acquire<const T>(part.facts_, kedge_read, limit);
  }
  template <class T> span<T> update(const view<T> &part, timeout limit = no_timeout) {
    return acquire<T>(kedge::update(part).of, kedge_update, limit);
  }
  /* The caller must write all the elements. */
  template <class T> span<T> write(const view<T> &part, timeout limit = no_timeout) {
    return acquire<T>(kedge::write(part).of, kedge_write, limit);
  }

  /* The same for work on one of the application's streams, and a home on that stream's device. `given` is a
   * kedge::read, a kedge::write or a kedge::update. */
  template <class T, detail::mode Mode>
  auto acquire_on(const detail::access<T, Mode> &given, CUstream_st *stream, kedge_place device = 0) {
    kedge_error failure;
    const kedge_arg access = detail::passing<detail::access<T, Mode>>::template declare<detail::unknown_parameter>(
        given.of, given.reduction, state_->scratch);
    if (kedge_acquire_on(get(), access, {stream, device}, &failure))
      std::rethrow_exception(log().explain(nullptr, failure));
    return hand_over<std::conditional_t<Mode == detail::mode::read, const T, T>>(given.of);
  }

  void flush() { kedge_graph_flush(get()); }

  /* Waits until every node has ended and every home is final. Throws the earliest failure since the last call, after
   * which the graph can go on. */
  void finish(timeout limit = no_timeout) {
    kedge_error failure;
    const kedge_status status = kedge_graph_finish(get(), limit.count(), &failure);
    const std::exception_ptr thrown = status ? log().explain(nullptr, failure) : nullptr;
    const bool was_refused = status == KEDGE_ERROR_DEADLOCK || state_->open_bodies;
    if (status != KEDGE_ERROR_TIMEOUT && !was_refused) log().clear_live_failures();
    if (thrown) std::rethrow_exception(thrown);
  }

  kedge_live_info describe() const {
    auto info = detail::blank<kedge_live_info>();
    kedge_graph_describe(get(), &info);
    return info;
  }

private:
  detail::exception_log &log() const { return state_->functions->log; }

  template <class T> span<T> acquire(const detail::view_facts &of, kedge_arg (*declare)(kedge_view), timeout limit) {
    kedge_error failure;
    if (kedge_acquire(get(), declare(of.handle), limit.count(), &failure))
      std::rethrow_exception(log().explain(nullptr, failure));
    return hand_over<T>(of);
  }

  template <class T> span<T> hand_over(const detail::view_facts &of) {
    if (const std::exception_ptr thrown = log().take_unclaimed()) std::rethrow_exception(thrown);
    char *first = of.home + of.handle.first_row * of.pitch + of.handle.first * sizeof(T);
    return {reinterpret_cast<T *>(first), of.handle.count, of.handle.rows, of.pitch};
  }
};

} // namespace kedge

#endif
