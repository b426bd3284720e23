/* A part of kedge.hpp: what it needs to know of element types, and of the containers that hold elements. */
#ifndef KEDGE_CPP_ELEMENTS_HPP
#define KEDGE_CPP_ELEMENTS_HPP

#include <kedge.h>
#include <type_traits>
#include <vector> /* for std::data and std::size */

struct __half;
struct __nv_bfloat16;

namespace kedge::detail {

/* kedge moves elements and values as bytes. std::is_trivially_copyable would refuse a std::pair for its assignment. */
template <class T>
constexpr bool is_plain_data =
    std::conjunction_v<std::is_trivially_copy_constructible<T>, std::is_trivially_destructible<T>>;

/* Gives 0 for a type that kedge knows only by its size. */
template <class T> constexpr kedge_type type_of() {
  if (std::is_same_v<T, float>) return KEDGE_F32;
  if (std::is_same_v<T, double>) return KEDGE_F64;
  if (std::is_same_v<T, __half>) return KEDGE_F16;
  if (std::is_same_v<T, __nv_bfloat16>) return KEDGE_BF16;
  if (!std::is_integral_v<T>) return kedge_type();
  if (sizeof(T) == 1) return std::is_signed_v<T> ? KEDGE_I8 : KEDGE_U8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? KEDGE_I16 : KEDGE_U16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? KEDGE_I32 : KEDGE_U32;
  if (sizeof(T) == 8) return std::is_signed_v<T> ? KEDGE_I64 : KEDGE_U64;
  return kedge_type();
}

/* Fills in the element type of a buffer's or a store's descriptor. */
template <class T, class Desc> void describe_elements(Desc &desc) {
  static_assert(is_plain_data<std::remove_cv_t<T>>, "kedge: an element must be trivially copyable");
  desc.type = type_of<std::remove_cv_t<T>>();
  desc.element_size = desc.type ? 0 : sizeof(T);
}

/* A thrust::device_vector's `data` gives a wrapper, whose `get` gives the pointer. */
template <class T> T *raw_pointer(T *pointer) { return pointer; }
template <class Wrapper> auto raw_pointer(const Wrapper &wrapper) -> decltype(wrapper.get()) { return wrapper.get(); }

template <class Range>
using element_of = std::remove_pointer_t<decltype(detail::raw_pointer(std::data(std::declval<Range &>())))>;

/* Spans have an `element_type`, and containers do not. kedge::memory has none either. */
template <class T, class = void> constexpr bool is_span = false;
template <class T> inline constexpr bool is_span<T, std::void_t<typename T::element_type>> = true;

/* Gives the first element of a range that kedge will use after the call has returned. */
template <class Range> element_of<Range> *lasting_data(Range &&range) {
  static_assert(std::is_lvalue_reference_v<Range> || is_span<Range>,
                "kedge: a temporary container would be gone before its nodes run: give it a name");
  return detail::raw_pointer(std::data(range));
}

} // namespace kedge::detail

#endif
