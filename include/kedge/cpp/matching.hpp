/* A part of kedge.hpp: pairs a node's arguments with its function's parameters, and refuses those that do not fit. */
#ifndef KEDGE_CPP_MATCHING_HPP
#define KEDGE_CPP_MATCHING_HPP

#include <kedge/cpp/passing.hpp>

namespace kedge::detail {

template <class... T> struct types {};
struct unknown_signature {};

/* The compiler names the template arguments of these two beside the message, which tells the user what is wrong. */
template <size_t Parameters, size_t Arguments> constexpr bool check_count() {
  static_assert(Arguments >= Parameters, "kedge: too few arguments");
  static_assert(Arguments <= Parameters, "kedge: too many arguments");
  return Arguments == Parameters;
}

template <size_t Position, class Parameter, class Argument, bool TakesSpans> constexpr bool check_argument() {
  constexpr fault found = passing<Argument>::template fault_for<Parameter, TakesSpans>();
  static_assert(found != fault::view_for_value, "kedge: a view is given for a parameter that is no pointer");
  static_assert(found != fault::element_type, "kedge: a view's element type is not the parameter's");
  static_assert(found != fault::writes_through_const, "kedge: a view is written through a pointer to const");
  static_assert(found != fault::raw_pointer, "kedge: a raw pointer cannot be ordered: make it a buffer");
  static_assert(found != fault::not_plain_data, "kedge: a value must be trivially copyable");
  static_assert(found != fault::drops_fraction, "kedge: a float is given for an integer parameter");
  static_assert(found != fault::not_convertible, "kedge: a value does not convert to its parameter's type");
  static_assert(found != fault::needs_integer, "kedge: a size or a pitch needs an integer parameter");
  static_assert(found != fault::param_type, "kedge: a run parameter must have its parameter's type");
  return found == fault::none;
}

/* An argument with its parameter, and with the index of its first kedge_arg. */
template <class Parameter, class Argument, size_t Index> struct match {};

/* `all` has a match for each argument, and `passed` for each that takes up a parameter. For example, the arguments
 * (view, token, int) for the parameters (float *, size_t) have the indices 0, 1 and 2, of which 0 and 2 are passed. */
template <class Parameters, class Arguments, size_t Index = 0, class All = types<>, class Passed = types<>>
struct pairing {
  using all = All;
  using passed = Passed;
};

template <class Parameters> struct first_of {
  using type = unknown_parameter;
  using rest = Parameters;
};
template <class First, class... Rest> struct first_of<types<First, Rest...>> {
  using type = First;
  using rest = types<Rest...>;
};

template <class Parameters, class A, class... Rest, size_t Index, class... All, class... Passed>
struct pairing<Parameters, types<A, Rest...>, Index, types<All...>, types<Passed...>>
    : std::conditional_t<passing<A>::is_passed,
                         pairing<typename first_of<Parameters>::rest, types<Rest...>, Index + passing<A>::width,
                                 types<All..., match<typename first_of<Parameters>::type, A, Index>>,
                                 types<Passed..., match<typename first_of<Parameters>::type, A, Index>>>,
                         pairing<Parameters, types<Rest...>, Index + passing<A>::width,
                                 types<All..., match<unknown_parameter, A, Index>>, types<Passed...>>> {};

template <size_t Passed, class... Parameters> constexpr bool check_count_for(types<Parameters...>) {
  return check_count<sizeof...(Parameters), Passed>();
}
template <size_t Passed> constexpr bool check_count_for(unknown_signature) { return true; }

template <bool TakesSpans, class... P, class... A, size_t... I, size_t... Position>
constexpr bool check_each(types<match<P, A, I>...>, std::index_sequence<Position...>) {
  return (check_argument<Position + 1, P, A, TakesSpans>() && ...);
}

template <class Parameters, class... Arguments> using matches = pairing<Parameters, types<argument_t<Arguments>...>>;

/* A caller does nothing more if this is false, so that the message of the failed check is the only one. */
template <bool TakesSpans, class Parameters, class... Arguments> constexpr bool arguments_fit() {
  constexpr size_t passed = (0 + ... + size_t{passing<argument_t<Arguments>>::is_passed});
  if constexpr (!check_count_for<passed>(Parameters())) return false;
  else
    return check_each<TakesSpans>(typename matches<Parameters, Arguments...>::all(),
                                  std::index_sequence_for<Arguments...>());
}

/* The kedge_args of a node. There is room for one more, which `add` is given. */
template <class Matches> struct argument_list;
template <class... P, class... A, size_t... I> struct argument_list<types<match<P, A, I>...>> {
  static constexpr size_t count = (0 + ... + passing<A>::width);
  static constexpr bool writes = (passing<A>::template writes<P> || ...);
  static constexpr bool has_pitch = (passing<A>::gives_pitch || ...);

  /* Points `list` to the arguments while it calls `add`, since they and what they point to last only that long. */
  template <class Add>
  static KEDGE_INLINE_ kedge_node pass(kedge_args &list, scratch_tracker &scratch, const Add &add,
                                       const A &...arguments) {
    return emit(list, scratch, add, passing<A>::template prepare<P>(arguments)...);
  }

private:
  template <class Add, class... Prepared>
  static KEDGE_INLINE_ kedge_node emit(kedge_args &list, [[maybe_unused]] scratch_tracker &scratch, const Add &add,
                                       const Prepared &...prepared) {
    kedge_arg items[count + 1];
    (passing<A>::template emit<P>(prepared, &items[I], scratch), ...);
    list = {items, count};
    const kedge_node added = add(items[count]);
    list = {};
    return added;
  }
};

} // namespace kedge::detail

#endif
