/* A part of kedge.hpp: how each kind of argument is checked against its parameter, and passed.
 *
 * `passing<Argument>` has these members, where P is the parameter's type:
 *
 *   is_passed       whether it takes up a parameter
 *   width           how many kedge_args it becomes
 *   fault_for<P>    why it does not fit P, if it does not
 *   writes<P>       whether the node writes a buffer through it
 *   prepare<P>      what `emit` needs, which lasts until the node has been added
 *   emit<P>         makes its kedge_args
 *   receive<P>      what a host or enqueue function is given for it
 *
 * `emit` uses placement new so that a kedge_arg is made where it is needed, and is not copied there. */
#ifndef KEDGE_CPP_PASSING_HPP
#define KEDGE_CPP_PASSING_HPP

#include <cstring>
#include <kedge/cpp/arguments.hpp>
#include <new>

/* Adding a node must cost no more than in C, so the steps from the user's call to the descriptor leave no calls. */
#ifdef __OPTIMIZE__
#define KEDGE_INLINE_ inline __attribute__((always_inline))
#else
#define KEDGE_INLINE_ inline
#endif

namespace kedge::detail {

/* The parameter of a generic lambda, or of a kernel that is known only by its kedge_kernel. */
struct unknown_parameter {};
template <class P> constexpr bool is_unknown = std::is_same_v<P, unknown_parameter>;

enum class fault {
  none,
  view_for_value,
  element_type,
  writes_through_const,
  raw_pointer,
  not_plain_data,
  drops_fraction,
  not_convertible,
  needs_integer,
  param_type
};

/* What a parameter points to, or void if it takes no view. Only host and enqueue functions may take spans. */
template <class P, class = void> struct target {
  static constexpr bool takes_view = false;
  using element = void;
};
template <class T> struct target<T *> {
  static constexpr bool takes_view = true;
  using element = T;
};
template <class Span>
struct target<Span, std::enable_if_t<std::is_constructible_v<Span, typename Span::element_type *, size_t>>>
    : target<typename Span::element_type *> {};

template <class Argument> struct one_argument {
  static constexpr bool is_passed = true, gives_pitch = false;
  static constexpr size_t width = 1;
  template <class P> static constexpr bool writes = false;
  template <class P> static const Argument &prepare(const Argument &argument) { return argument; }
};

/* Values ----------------------------------------------------------------------------------------------------------- */

/* A node's values are packed, and T may have no default constructor. */
template <class T> T load(const void *bytes) {
  alignas(T) unsigned char aligned[sizeof(T)] = {};
  if (!std::is_empty_v<T>) std::memcpy(aligned, bytes, sizeof(T));
  return *std::launder(reinterpret_cast<T *>(aligned));
}

template <class Value> struct passing : one_argument<Value> {
  template <class P> using passed = std::conditional_t<is_unknown<P>, Value, P>;

  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    constexpr bool hides_pointer =
        target<P>::takes_view && std::is_class_v<Value> && std::is_convertible_v<const Value &, P>;
    if constexpr (std::is_pointer_v<Value> || std::is_array_v<Value> || hides_pointer) return fault::raw_pointer;
    else if constexpr (!std::is_convertible_v<const Value &, passed<P>>) return fault::not_convertible;
    else if constexpr (!is_plain_data<passed<P>>) return fault::not_plain_data;
    else return drops_fraction<Value, P> ? fault::drops_fraction : fault::none;
  }
  template <class P> static passed<P> prepare(const Value &value) { return convert<passed<P>>(value); }
  /* A value's kind is there for the library to check, so it is left out where the compiler has done that. */
  template <class P> static void emit(const passed<P> &value, kedge_arg *to, scratch_tracker &) {
    new (to) kedge_arg{is_unknown<P> ? kedge_value_(value) : kedge_value(&value, sizeof value)};
  }
  template <class P, bool KnowsPitch> static passed<P> receive(const kedge_span &given) {
    return load<passed<P>>(given.data);
  }
};

template <class T> struct passing<unchecked_pointer<T>> : one_argument<unchecked_pointer<T>> {
  template <class P> using passed = std::conditional_t<is_unknown<P>, T *, P>;

  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    return std::is_pointer_v<passed<P>> && std::is_convertible_v<T *, passed<P>> ? fault::none : fault::not_convertible;
  }
  template <class P> static passed<P> prepare(const unchecked_pointer<T> &given) { return given.pointer; }
  template <class P> static void emit(const passed<P> &pointer, kedge_arg *to, scratch_tracker &) {
    *to = kedge_value(&pointer, sizeof pointer);
  }
  template <class P, bool KnowsPitch> static passed<P> receive(const kedge_span &given) {
    return load<passed<P>>(given.data);
  }
};

template <class T> struct passing<param<T>> : one_argument<param<T>> {
  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    return is_unknown<P> || std::is_same_v<P, std::remove_cv_t<T>> ? fault::none : fault::param_type;
  }
  template <class P> static void emit(const param<T> &given, kedge_arg *to, scratch_tracker &) { *to = given.get(); }
  template <class P, bool KnowsPitch> static auto receive(const kedge_span &given) {
    return load<std::remove_cv_t<T>>(given.data);
  }
};

/* Sizes and pitches ------------------------------------------------------------------------------------------------ */

template <class Argument> struct passing_integer : one_argument<Argument> {
  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    return is_unknown<P> || std::is_integral_v<P> ? fault::none : fault::needs_integer;
  }
  template <class P, bool KnowsPitch> static auto receive(const kedge_span &given) {
    return convert<std::conditional_t<is_unknown<P>, size_t, P>>(load<size_t>(given.data));
  }
};

template <> struct passing<size> : passing_integer<size> {
  template <class P> static void emit(const size &given, kedge_arg *to, scratch_tracker &) {
    new (to) kedge_arg{kedge_size_value(given.get())};
  }
};

template <> struct passing<pitch_argument> : passing_integer<pitch_argument> {
  static constexpr bool gives_pitch = true;
  template <class P> static void emit(const pitch_argument &given, kedge_arg *to, scratch_tracker &) {
    *to = given.arg;
  }
};

/* Views ------------------------------------------------------------------------------------------------------------ */

template <class T, mode Mode, class Argument> struct passing_view : one_argument<Argument> {
  static constexpr bool is_passed = !std::is_same_v<std::remove_cv_t<T>, no_data>;
  template <class P>
  static constexpr bool is_read_only = std::is_const_v<T> || std::is_const_v<typename target<P>::element>;
  template <class P> static constexpr bool reads = Mode == mode::read || (Mode == mode::inferred && is_read_only<P>);
  template <class P> static constexpr bool writes = is_passed && !reads<P>;

  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    using wanted = std::remove_cv_t<typename target<P>::element>;
    if (is_unknown<P>) return fault::none;
    if (!target<P>::takes_view || (!TakesSpans && !std::is_pointer_v<P>)) return fault::view_for_value;
    const bool fits_any = std::is_pointer_v<P> && (std::is_void_v<T> || std::is_void_v<wanted>);
    if (!fits_any && !std::is_same_v<wanted, std::remove_cv_t<T>>) return fault::element_type;
    return is_read_only<P> && (Mode == mode::write || Mode == mode::reduce) ? fault::writes_through_const : fault::none;
  }

  template <class P>
  static KEDGE_INLINE_ kedge_arg declare(const view_facts &of, kedge_reduction reduction, scratch_tracker &scratch) {
    if (reads<P>) return kedge_read(of.handle);
    if (Mode == mode::reduce) return kedge_reduce(of.handle, reduction);
    if (Mode == mode::update || (Mode == mode::inferred && !of.scratch)) return kedge_update(of.handle);
    if (Mode == mode::write) scratch.note_write(of.scratch, of.part());
    else if (!scratch.write_if_unwritten(of.scratch, of.part())) return kedge_update(of.handle);
    return kedge_write(of.handle);
  }

  template <class P, bool KnowsPitch> static auto receive(const kedge_span &given) {
    using element = std::conditional_t<Mode == mode::read, const T, T>;
    if constexpr (std::is_void_v<T>) {
      return static_cast<std::conditional_t<is_unknown<P>, element *, P>>(given.data);
    } else {
      using plain = std::remove_cv_t<T>;
      const span<plain> all(static_cast<plain *>(given.data), given.count, given.rows, given.pitch);
      if constexpr (is_unknown<P>) return span<element>(all);
      else if constexpr (std::is_pointer_v<P>) return static_cast<P>(KnowsPitch ? all.row(0).data() : all.data());
      else if constexpr (std::is_same_v<P, span<typename P::element_type>>) return P(all);
      else return P(all.data(), all.size());
    }
  }
};

template <class T> struct passing<view<T>> : passing_view<T, mode::inferred, view<T>> {
  template <class P> static KEDGE_INLINE_ void emit(const view<T> &given, kedge_arg *to, scratch_tracker &scratch) {
    new (to) kedge_arg{passing::template declare<P>(given.facts_, {}, scratch)};
  }
};

template <class T, mode Mode> struct passing<access<T, Mode>> : passing_view<T, Mode, access<T, Mode>> {
  template <class P>
  static KEDGE_INLINE_ void emit(const access<T, Mode> &given, kedge_arg *to, scratch_tracker &scratch) {
    new (to) kedge_arg{passing::template declare<P>(given.of, given.reduction, scratch)};
  }
};

/* Only a pointer can stand for an origin, since a span would claim the elements from there on. */
template <class Access> struct passing<based_access<Access>> : passing<Access> {
  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    return passing<Access>::template fault_for<P, false>();
  }
  template <class P> static const based_access<Access> &prepare(const based_access<Access> &given) { return given; }
  template <class P> static void emit(const based_access<Access> &given, kedge_arg *to, scratch_tracker &scratch) {
    passing<Access>::template emit<P>(given.inner, to, scratch);
    *to = kedge_based(*to, given.origin);
  }
  template <class P, bool KnowsPitch> static auto receive(const kedge_span &given) {
    return static_cast<std::conditional_t<is_unknown<P>, void *, P>>(given.data);
  }
};

template <> struct passing<workspace_argument> : passing_view<void, mode::write, workspace_argument> {
  template <class P> static constexpr bool writes = false;
  template <class P> static void emit(const workspace_argument &given, kedge_arg *to, scratch_tracker &) {
    *to = kedge_workspace(given.bytes);
  }
};

template <bool Writes> struct passing<unpassed_argument<Writes>> : one_argument<unpassed_argument<Writes>> {
  static constexpr bool is_passed = false;
  template <class P> static constexpr bool writes = Writes;
  template <class P, bool TakesSpans> static constexpr fault fault_for() { return fault::none; }
  template <class P> static void emit(const unpassed_argument<Writes> &given, kedge_arg *to, scratch_tracker &) {
    *to = given.arg;
  }
};

/* Structs with fields ---------------------------------------------------------------------------------------------- */

template <class Struct, class... Members, class... Arguments>
struct passing<struct_argument<Struct, field_argument<Struct, Members, Arguments>...>>
    : one_argument<struct_argument<Struct, field_argument<Struct, Members, Arguments>...>> {
  using whole = struct_argument<Struct, field_argument<Struct, Members, Arguments>...>;
  static constexpr size_t width = 1 + sizeof...(Arguments);
  template <class P> static constexpr bool writes = (passing<Arguments>::template writes<Members> || ...);

  /* A value needs no field, since it can be put in the struct itself. */
  template <class Member, class Argument> static constexpr fault fault_of_field() {
    using prepared = decltype(passing<Argument>::template prepare<Member>(std::declval<const Argument &>()));
    if (!std::is_reference_v<prepared> || !passing<Argument>::is_passed || passing<Argument>::width != 1)
      return fault::not_convertible;
    return passing<Argument>::template fault_for<Member, false>();
  }

  template <class P, bool TakesSpans> static constexpr fault fault_for() {
    for (const fault found : {fault::none, fault_of_field<Members, Arguments>()...})
      if (found != fault::none) return found;
    if (!is_plain_data<Struct>) return fault::not_plain_data;
    return is_unknown<P> || std::is_same_v<P, Struct> ? fault::none : fault::not_convertible;
  }

  template <class Member, class Argument>
  static void emit_field(const field_argument<Struct, Member, Argument> &given, kedge_arg *to,
                         scratch_tracker &scratch) {
    passing<Argument>::template emit<Member>(given.argument, to, scratch);
    *to = kedge_field(*to, given.offset, sizeof(Member));
  }
  template <class P> static void emit(const whole &given, kedge_arg *to, scratch_tracker &scratch) {
    *to = kedge_value(&given.value, sizeof(Struct));
    std::apply([&](const auto &...fields) { (emit_field(fields, ++to, scratch), ...); }, given.fields);
  }
  template <class P, bool KnowsPitch> static Struct receive(const kedge_span &given) {
    return load<Struct>(given.data);
  }
};

} // namespace kedge::detail

#endif
