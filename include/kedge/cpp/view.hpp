/* A part of kedge.hpp: typed views. */
#ifndef KEDGE_CPP_VIEW_HPP
#define KEDGE_CPP_VIEW_HPP

#include <kedge/cpp/scratch.hpp>
#include <kedge/cpp/span.hpp>

namespace kedge {
namespace detail {

/* The element type of a token. */
struct no_data {};

/* A view without its element type. */
struct view_facts {
  kedge_view handle = {};
  /* What `handle` counts its columns and rows from. That is not 0 only for a window, which counts from its bounds. */
  size_t left = 0, top = 0;
  uint32_t scratch = 0; /* its buffer's number in the scratch_tracker */
  char *home = nullptr;
  size_t pitch = 0;

  area part() const {
    const size_t column = left + handle.first, row = top + handle.first_row;
    return {column, column + handle.count, row, row + handle.rows};
  }
};

} // namespace detail

/* A rectangle of a buffer, which is cheap to copy and owns nothing. A view of const elements is only ever read. */
template <class T> class view {
public:
  view() = default;
  explicit view(const detail::view_facts &facts) : facts_(facts) {}
  template <class Other, class = std::enable_if_t<std::is_same_v<const Other, T>>>
  view(const view<Other> &other) : facts_(other.facts_) {}

  size_t columns() const { return facts_.handle.count; }
  size_t rows() const { return facts_.handle.rows; }
  size_t size() const { return columns() * rows(); }

  /* These narrow the view. A result that reaches outside it is refused when a node uses it. */
  view slice(size_t first, size_t count) const { return narrowed(kedge_slice(facts_.handle, first, count)); }
  view rows(size_t first, size_t count) const { return narrowed(kedge_rows(facts_.handle, first, count)); }
  view row(size_t index) const { return rows(index, 1); }

  /* The same view for a pointer to any type, such as a `float4 *`. */
  auto untyped() const { return view<std::conditional_t<std::is_const_v<T>, const void, void>>(facts_); }

  detail::view_facts facts_; /* This is private to kedge.hpp. */

private:
  view narrowed(const kedge_view &handle) const {
    view result = *this;
    result.facts_.handle = handle;
    return result;
  }
};

} // namespace kedge

#endif
