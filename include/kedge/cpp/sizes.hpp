/* A part of kedge.hpp: run parameters, sizes, and the conditions of loops and branches. */
#ifndef KEDGE_CPP_SIZES_HPP
#define KEDGE_CPP_SIZES_HPP

#include <kedge/cpp/elements.hpp>
#include <kedge/cpp/view.hpp>

namespace kedge {
namespace detail {

template <class Struct, class Member> size_t offset_of(Member Struct::*member) {
  union storage {
    char bytes[sizeof(Struct)];
    Struct unmade;
    storage() : bytes() {}
  } both;
  return static_cast<size_t>(reinterpret_cast<const char *>(&(both.unmade.*member)) - both.bytes);
}

} // namespace detail

/* A member of the struct that each submit is given, as in `kedge::param(&settings::gain)`. */
template <class T> class param {
public:
  template <class Struct> explicit param(T Struct::*member) : offset_(detail::offset_of(member)) {}

  kedge_arg get() const { return kedge_typed(kedge_param(offset_, sizeof(T)), kedge_kind_<T>()); }

private:
  size_t offset_;
};

/* A number that differs from run to run, or within a run. It must not be used after its graph is gone. */
class size {
public:
  size() = default;
  size(kedge_graph *graph, kedge_size handle) : graph_(graph), handle_(detail::added_to(graph, handle)) {}

  kedge_size get() const { return handle_; }
  kedge_graph *graph() const { return graph_; }

private:
  kedge_graph *graph_ = nullptr;
  kedge_size handle_ = {};
};

/* An integer or a size, where either will do. */
class amount {
public:
  amount() = default;
  amount(const size &varying) : varying_(varying), is_given_(true) {}
  template <class Integer, class = std::enable_if_t<detail::is_integer<Integer>>>
  amount(Integer fixed)
      : fixed_(detail::convert<size_t>(fixed, "a count or a position is negative")), is_given_(true) {}

  size_t fixed() const { return fixed_; }
  const size &varying() const { return varying_; }
  /* Gives it as a size of this graph, or no size if it was left out. */
  kedge_size in(kedge_graph *graph) const {
    return is_given_ && !varying_.graph() ? kedge_constant_size(graph, fixed_) : varying_.get();
  }

private:
  size varying_;
  size_t fixed_ = 0;
  bool is_given_ = false;
};

namespace detail {

inline size combine(const amount &left, kedge_size_operator op, const amount &right) {
  kedge_graph *graph = left.varying().graph() ? left.varying().graph() : right.varying().graph();
  if (!graph) refuse("arithmetic on sizes needs a size on one side: take one from the graph's `size`");
  return {graph, kedge_combine_sizes(graph, left.in(graph), op, right.in(graph))};
}

} // namespace detail

inline size operator+(const amount &left, const amount &right) { return detail::combine(left, KEDGE_SIZE_PLUS, right); }
/* A difference is never below 0. */
inline size operator-(const amount &left, const amount &right) {
  return detail::combine(left, KEDGE_SIZE_MINUS, right);
}
inline size operator*(const amount &left, const amount &right) {
  return detail::combine(left, KEDGE_SIZE_TIMES, right);
}
inline size operator%(const size &left, size_t right) { return detail::combine(left, KEDGE_SIZE_MODULO, right); }
inline size divide_up(const size &left, size_t right) { return detail::combine(left, KEDGE_SIZE_DIVIDE_UP, right); }
inline size min(const amount &left, const amount &right) { return detail::combine(left, KEDGE_SIZE_MIN, right); }

/* A test that the graph makes when it runs, such as `residual > 1e-6`. Its left side is a view of one element, or a
 * size, and its right side is a number or a run parameter. A view or a size alone holds if it is not 0. */
class condition {
public:
  condition() = default;
  template <class T> condition(const view<T> &element) {
    static_assert(detail::type_of<std::remove_cv_t<T>>() != 0, "kedge: a condition's element must be a number");
    test_.view = element.facts_.handle;
  }
  condition(const size &number) { test_.size = number.get(); }

  template <class T, class Number>
  condition(const view<T> &left, kedge_comparison is, const Number &right) : condition(left) {
    /* kedge compares the floats of 16 bits with a float. */
    compare<std::conditional_t<std::is_arithmetic_v<T>, std::remove_cv_t<T>, float>>(is, right);
  }
  template <class Number> condition(const size &left, kedge_comparison is, const Number &right) : condition(left) {
    compare<size_t>(is, right);
  }

  const kedge_condition &get() const { return test_; }

private:
  template <class T, class Number> void compare(kedge_comparison is, const Number &right) {
    static_assert(!detail::drops_fraction<Number, T>, "kedge: an integer is compared with a float: cast the float");
    test_.is = is;
    test_.than = kedge_value_(detail::convert<T>(right));
  }
  template <class T, class Number> void compare(kedge_comparison is, const param<Number> &right) {
    test_.is = is;
    test_.than = right.get();
  }

  kedge_condition test_ = {};
};

namespace detail {

template <class T> constexpr bool is_param = false;
template <class T> inline constexpr bool is_param<param<T>> = true;

template <class Left, class Right>
using comparison = std::enable_if_t<std::is_convertible_v<const Left &, condition> &&
                                        (std::is_arithmetic_v<Right> || is_integer<Right> || is_param<Right>),
                                    condition>;

} // namespace detail

template <class Left, class Right> detail::comparison<Left, Right> operator<(const Left &left, const Right &right) {
  return {left, KEDGE_LESS, right};
}
template <class Left, class Right> detail::comparison<Left, Right> operator>(const Left &left, const Right &right) {
  return {left, KEDGE_GREATER, right};
}
template <class Left, class Right> detail::comparison<Left, Right> operator==(const Left &left, const Right &right) {
  return {left, KEDGE_EQUAL, right};
}
template <class Left, class Right> detail::comparison<Left, Right> operator!=(const Left &left, const Right &right) {
  return {left, KEDGE_UNEQUAL, right};
}

} // namespace kedge

#endif
