/* A part of kedge.hpp: kedge::error, and the checks that throw it. */
#ifndef KEDGE_CPP_ERROR_HPP
#define KEDGE_CPP_ERROR_HPP

#include <kedge.h>
#include <stdexcept>
#include <type_traits>

namespace kedge {

using node = kedge_node;

/* What a failed call throws. `what` gives the message. */
class error : public std::runtime_error {
public:
  explicit error(const kedge_error &failure)
      : std::runtime_error(failure.message), status_(failure.status), code_(failure.code), node_(failure.node) {}
  error(kedge_status status, const char *message) : std::runtime_error(message), status_(status) {}

  kedge_status status() const noexcept { return status_; }
  int code() const noexcept { return code_; }        /* what the driver or the node's function returned, or 0 */
  kedge_node node() const noexcept { return node_; } /* the node at fault, or all zero */

private:
  kedge_status status_;
  int code_ = 0;
  kedge_node node_ = {};
};

namespace detail {

[[noreturn]] inline void refuse(const char *message) { throw error(KEDGE_ERROR_INVALID, message); }

/* Calls a C function whose last parameter is a kedge_error, and throws if it fails. */
template <class Function, class... Arguments> void call_or_throw(Function function, Arguments... arguments) {
  kedge_error failure;
  if (function(arguments..., &failure)) throw error(failure);
}

[[noreturn]] inline void throw_error_of(const kedge_graph *graph) {
  kedge_error failure;
  kedge_graph_status(graph, &failure);
  throw error(failure);
}

/* A node, a view or a size is all zero if its graph has failed. */
template <class Handle> Handle added_to(const kedge_graph *graph, Handle handle) {
  if (!handle.graph) throw_error_of(graph);
  return handle;
}

/* An unscoped enumerator counts, as in `enum { BLOCK = 256 }`. */
template <class T>
constexpr bool is_integer = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

template <class From, class To>
constexpr bool drops_fraction = std::conjunction_v<std::is_floating_point<From>, std::is_integral<To>>;

/* Converts as a call would, except that an integer must keep its value. */
template <class To, class From>
To convert(const From &value, const char *refusal = "an integer does not fit the type that takes it: cast it") {
  if constexpr (is_integer<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    To converted;
    if (__builtin_add_overflow(+value, 0, &converted)) refuse(refusal);
    return converted;
  } else {
    (void)refusal;
    return static_cast<To>(value);
  }
}

/* A C descriptor whose fields all have their defaults. */
template <class Desc> Desc blank() {
  Desc desc = {};
  desc.struct_size = sizeof desc;
  return desc;
}

} // namespace detail
} // namespace kedge

#endif
