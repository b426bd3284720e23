/* A part of kedge.hpp: what a node can take besides plain views, values, sizes and run parameters. Each function means
 * what the C function of the same name does. */
#ifndef KEDGE_CPP_ARGUMENTS_HPP
#define KEDGE_CPP_ARGUMENTS_HPP

#include <kedge/cpp/sizes.hpp>
#include <tuple>

namespace kedge {
namespace detail {

enum class mode { inferred, read, write, update, reduce };

template <class T, mode Mode> struct access {
  view_facts of;
  kedge_reduction reduction;
};

template <mode Mode, class T> access<T, Mode> access_to(const view<T> &part, kedge_reduction reduction = {}) {
  static_assert(Mode == mode::read || !std::is_const_v<T>, "kedge: a constant or const buffer can only be read");
  return {part.facts_, reduction};
}

template <class Access> struct based_access {
  Access inner;
  kedge_view origin;
};
template <bool Writes> struct unpassed_argument {
  explicit unpassed_argument(const kedge_arg &made) : arg(made) {}
  kedge_arg arg;
};
struct workspace_argument {
  size_t bytes;
};
struct pitch_argument {
  explicit pitch_argument(const kedge_arg &made) : arg(made) {}
  kedge_arg arg;
};
template <class T> struct unchecked_pointer { T *pointer; };
template <class Struct, class Member, class Argument> struct field_argument {
  size_t offset;
  Argument argument;
};
template <class Struct, class... Fields> struct struct_argument {
  Struct value;
  std::tuple<Fields...> fields;
};

/* A buffer is passed as the view that it derives from. */
template <class T> view<T> as_argument(const view<T> *);
template <class T, class = void> struct plain_argument { using type = T; };
template <class T> struct plain_argument<T, std::void_t<decltype(detail::as_argument(std::declval<T *>()))>> {
  using type = decltype(detail::as_argument(std::declval<T *>()));
};
template <class T> using argument_t = typename plain_argument<T>::type;

} // namespace detail

/* These three override the access that would be inferred from the parameter. */
template <class T> auto read(const view<T> &part) { return detail::access_to<detail::mode::read>(part); }
template <class T> auto write(const view<T> &part) { return detail::access_to<detail::mode::write>(part); }
template <class T> auto update(const view<T> &part) { return detail::access_to<detail::mode::update>(part); }

template <class T> auto reduce(const view<T> &part, kedge_reduction reduction = KEDGE_REDUCE_SUM) {
  return detail::access_to<detail::mode::reduce>(part, reduction);
}

/* It fits a pointer to any type. */
inline detail::workspace_argument workspace(size_t bytes) { return {bytes}; }

template <class T> auto pitch(const view<T> &part) { return detail::pitch_argument(kedge_pitch(part.facts_.handle)); }
template <class T> auto stride(const view<T> &part) { return detail::pitch_argument(kedge_stride(part.facts_.handle)); }

/* `given` is a view, or a read, a write or an update of one. */
template <class Access, class T> auto based(const Access &given, const view<T> &origin) {
  return detail::based_access<detail::argument_t<Access>>{given, origin.facts_.handle};
}

/* These two, like tokens, take up no parameter. */
template <class T, detail::mode Mode> auto implicit(const detail::access<T, Mode> &given) {
  static_assert(Mode != detail::mode::reduce, "kedge: a reduction cannot be implicit");
  const auto declare = Mode == detail::mode::read    ? kedge_read
                       : Mode == detail::mode::write ? kedge_write
                                                     : kedge_update;
  return detail::unpassed_argument<Mode != detail::mode::read>(kedge_implicit(declare(given.of.handle)));
}
template <class T> auto clobber(const view<T> &part) {
  return detail::unpassed_argument<false>(kedge_clobber(part.facts_.handle));
}

/* Passes a raw pointer. kedge neither moves nor orders what the node reaches through it. */
template <class T> detail::unchecked_pointer<T> unchecked(T *pointer) { return {pointer}; }

/* Passes a struct, some of whose members are views, pitches, sizes or run parameters:
 *
 *   kedge::with(image{nullptr, width}, kedge::field(&image::pixels, x)) */
template <class Struct, class Member, class Argument> auto field(Member Struct::*member, const Argument &argument) {
  return detail::field_argument<Struct, Member, detail::argument_t<Argument>>{detail::offset_of(member), argument};
}
template <class Struct, class... Members, class... Arguments>
auto with(const Struct &value, const detail::field_argument<Struct, Members, Arguments> &...fields) {
  return detail::struct_argument<Struct, detail::field_argument<Struct, Members, Arguments>...>{value, {fields...}};
}

} // namespace kedge

#endif
