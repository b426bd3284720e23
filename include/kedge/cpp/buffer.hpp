/* A part of kedge.hpp: buffers, and the state of a graph that they share with it. */
#ifndef KEDGE_CPP_BUFFER_HPP
#define KEDGE_CPP_BUFFER_HPP

#include <kedge/cpp/callables.hpp>

namespace kedge {
namespace detail {

/* What is needed to take a buffer out of a live graph. */
struct drop_request {
  kedge_view whole;
  uint32_t scratch;
  bool has_home;
  const kedge_store *store;
};

/* A live graph's buffers may outlive it, so they share this, and find `handle` NULL once the graph is destroyed. */
struct graph_state {
  kedge_graph *handle = nullptr;
  bool is_live = false;
  unsigned open_bodies = 0;
  scratch_tracker scratch;
  std::shared_ptr<function_store> functions; /* A graph that is planned has none until a function is added. */
  std::vector<drop_request> drops_after_body;
  std::map<const kedge_store *, size_t> store_uses; /* A store that is added twice is still one buffer. */

  function_store &need_functions() {
    if (functions) return *functions;
    functions = std::make_shared<function_store>();
    function_store::keep_for(handle, functions);
    return *functions;
  }

  /* The library refuses a drop within a body. One that frees none of the user's memory can wait for the body's end. */
  void drop(const drop_request &request, bool discards) {
    if (!handle) return;
    if (open_bodies && !request.has_home) return drops_after_body.push_back(request);
    if (request.store && --store_uses[request.store]) return;
    store_uses.erase(request.store);
    auto desc = blank<kedge_drop_desc>();
    desc.buffer = request.whole;
    desc.discard = discards;
    kedge_drop_buffer(handle, &desc);
    if (request.scratch) scratch.drop_buffer(request.scratch);
  }

  void end_body() {
    if (--open_bodies) return;
    for (const drop_request &request : std::exchange(drops_after_body, {})) drop(request, false);
  }

  /* Inside a callback, a live graph is destroyed only later, and its nodes need their log until then. A graph that has
   * failed takes no finalizer, so in that one case the log is never freed. */
  void destroy() noexcept {
    if (is_live && !kedge_graph_status(handle, nullptr)) function_store::keep_for(handle, functions);
    else if (is_live && kedge_graph_finish(handle, -1, nullptr) == KEDGE_ERROR_DEADLOCK)
      function_store::keep_for_ever(functions);
    kedge_graph_destroy(std::exchange(handle, nullptr));
    functions.reset();
  }
};

/* Drops a buffer of a live graph when it is destroyed or assigned to. */
class buffer_lease {
public:
  buffer_lease() = default;
  buffer_lease(std::shared_ptr<graph_state> graph, const drop_request &request)
      : graph_(std::move(graph)), request_(request) {}
  buffer_lease(buffer_lease &&) noexcept = default;
  buffer_lease &operator=(buffer_lease &&other) noexcept {
    buffer_lease taken(std::move(other));
    std::swap(graph_, taken.graph_);
    std::swap(request_, taken.request_);
    return *this;
  }
  ~buffer_lease() { end(false); }

  void end(bool discards) noexcept {
    if (!graph_) return;
    try {
      graph_->drop(request_, discards);
    } catch (const std::bad_alloc &) {
      kedge_graph_fail(graph_->handle, KEDGE_ERROR_NO_MEMORY, "there was no memory to drop a buffer");
    }
    graph_.reset();
  }

private:
  std::shared_ptr<graph_state> graph_;
  drop_request request_ = {};
};

} // namespace detail

/* The view of a whole buffer. In a live graph it also owns the buffer: its destructor brings the contents home, and
 * waits until the home may be freed. In a graph that is planned, the buffer lasts as long as the graph. */
template <class T> class buffer : public view<T> {
public:
  buffer() = default;
  buffer(const detail::view_facts &facts, detail::buffer_lease lease) : view<T>(facts), lease_(std::move(lease)) {}

  /* Drops it now. The second leaves the home's contents unspecified, which saves their way home. */
  void drop() noexcept { lease_.end(false); }
  void discard() noexcept { lease_.end(true); }

private:
  detail::buffer_lease lease_;
};

/* It only orders the nodes that take it, and takes up no parameter. It is updated unless it is given by kedge::read. */
using token = buffer<detail::no_data>;

} // namespace kedge

#endif
