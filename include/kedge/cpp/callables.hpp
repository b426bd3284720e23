/* A part of kedge.hpp: turns any callable into a kedge_function, and keeps it for as long as it may be called. */
#ifndef KEDGE_CPP_CALLABLES_HPP
#define KEDGE_CPP_CALLABLES_HPP

#include <cstddef>
#include <functional>
#include <kedge/cpp/matching.hpp>
#include <kedge/cpp/task.hpp>

namespace kedge::detail {

/* Signatures ------------------------------------------------------------------------------------------------------- */

template <class... P> using parameters = types<std::remove_cv_t<std::remove_reference_t<P>>...>;
template <class Result, class... P> parameters<P...> parameters_of(Result (*)(P...));
template <class Result, class Class, class... P> parameters<P...> parameters_of(Result (Class::*)(P...));
template <class Result, class Class, class... P> parameters<P...> parameters_of(Result (Class::*)(P...) const);

template <class Function, class = void> struct signature { using type = unknown_signature; };
template <class Function>
struct signature<Function, std::void_t<decltype(detail::parameters_of(&Function::operator()))>> {
  using type = decltype(detail::parameters_of(&Function::operator()));
};
template <class Function> struct signature<Function *, std::enable_if_t<std::is_function_v<Function>>> {
  using type = decltype(detail::parameters_of(std::declval<Function *>()));
};
template <class Function> struct signature<std::reference_wrapper<Function>> : signature<std::decay_t<Function>> {};

/* A host function may take its task first. An enqueue function takes either that or its stream. */
template <class Function, bool IsEnqueue> struct function_traits {
  using all = typename signature<Function>::type;
  using first = typename first_of<all>::type;
  static constexpr bool takes_task = std::is_same_v<first, task>, takes_stream = IsEnqueue && !takes_task;
  static constexpr bool starts_well = !takes_stream || std::is_same_v<all, unknown_signature> ||
                                      std::is_same_v<first, CUstream_st *> || std::is_same_v<first, void *>;
  using for_arguments = std::conditional_t<takes_task || takes_stream, typename first_of<all>::rest, all>;
};

template <class Function, bool IsEnqueue, class... Arguments> constexpr bool function_fits() {
  using traits = function_traits<Function, IsEnqueue>;
  static_assert(traits::starts_well, "kedge: an enqueue function takes a cudaStream_t or a kedge::task & first");
  if constexpr (traits::starts_well) return arguments_fit<true, typename traits::for_arguments, Arguments...>();
  else return false;
}

/* Lifetimes -------------------------------------------------------------------------------------------------------- */

/* A host function that takes its task may defer it, and must then outlast its call. */
template <class Function, bool IsEnqueue>
constexpr bool can_pass_bytes = is_plain_data<Function> && sizeof(Function) <= 1024 &&
                                (IsEnqueue || !function_traits<Function, false>::takes_task);

/* What a node's `user` points to. */
template <class Function> struct held_function {
  exception_log *log;
  Function function;
};

/* What the functions of a graph share with its plans and runs. */
class function_store {
public:
  exception_log log;

  /* Makes the store outlast whatever the graph may still call. */
  static void keep_for(kedge_graph *graph, const std::shared_ptr<function_store> &store) {
    store->for_library_ = store;
    const auto release = [](void *kept) { std::exchange(static_cast<function_store *>(kept)->for_library_, nullptr); };
    kedge_graph_keep(graph, release, store.get());
  }
  static void keep_for_ever(const std::shared_ptr<function_store> &store) { store->for_library_ = store; }

  /* Small functions that need no destructor are packed into blocks, which spares each an allocation and a finalizer. */
  template <class Held>
  static constexpr bool can_pack = std::is_trivially_destructible_v<Held> && sizeof(Held) <= 256 &&
                                   alignof(Held) <= alignof(std::max_align_t);

  void *allocate(size_t bytes) {
    const size_t units = (bytes + sizeof(std::max_align_t) - 1) / sizeof(std::max_align_t);
    if (units > units_left_) add_block();
    units_left_ -= units;
    return blocks_.back()->units + units_left_;
  }

private:
  static constexpr size_t BLOCK_UNITS = 128;
  struct block {
    std::max_align_t units[BLOCK_UNITS];
  };

  void add_block() {
    blocks_.push_back(std::unique_ptr<block>(new block));
    units_left_ = BLOCK_UNITS;
  }

  std::shared_ptr<function_store> for_library_;
  std::vector<std::unique_ptr<block>> blocks_;
  size_t units_left_ = 0;
};

/* Calling ---------------------------------------------------------------------------------------------------------- */

/* `Arguments` is the node's argument_list, and `Passed` has the matches that take up a parameter. */
template <class Function, bool IsEnqueue, class Arguments, class Passed> struct caller;
template <class Function, bool IsEnqueue, class Arguments, class... P, class... A, size_t... I>
struct caller<Function, IsEnqueue, Arguments, types<match<P, A, I>...>> {
  /* For a node whose `user` is a held_function. */
  static int call_held(kedge_task *handle) noexcept {
    auto *held = static_cast<held_function<Function> *>(handle->user);
    return call(handle, *held->log, held->function);
  }

  /* For a node whose `user` is the log, and whose last argument has the function's bytes unless there are none. */
  static int call_copy(kedge_task *handle) noexcept {
    Function function = load<Function>(std::is_empty_v<Function> ? nullptr : handle->args[Arguments::count].data);
    return call(handle, *static_cast<exception_log *>(handle->user), function);
  }

private:
  static int call(kedge_task *handle, exception_log &log, Function &function) noexcept {
    const int result = task::call_(handle, log, {IsEnqueue, Arguments::writes}, invoke, std::addressof(function));
#ifdef __CUDACC__
    /* Thrust and CUB would take an error that this call has left behind for one of their own, in the next call. */
    if (IsEnqueue && result && handle->stream) (void)cudaGetLastError();
#endif
    return result;
  }

  static int invoke(void *erased, task &current) {
    using traits = function_traits<Function, IsEnqueue>;
    Function &function = *static_cast<Function *>(erased);
    if constexpr (traits::takes_task) return invoke_with(function, current.get()->args, current);
    else if constexpr (traits::takes_stream) return invoke_with(function, current.get()->args, current.stream());
    else return invoke_with(function, current.get()->args);
  }

  template <class... First>
  static int invoke_with(Function &function, [[maybe_unused]] const kedge_span *spans, First &&...first) {
    const auto apply = [&] {
      return function(std::forward<First>(first)...,
                      passing<A>::template receive<P, Arguments::has_pitch>(spans[I])...);
    };
    using result = decltype(apply());
    constexpr bool is_status = std::is_same_v<result, int> || std::is_enum_v<result>;
    static_assert(is_status || std::is_void_v<result>,
                  "kedge: a function returns nothing, or a status that is 0 for success");
    if constexpr (is_status) {
      return static_cast<int>(apply());
    } else {
      apply();
      return 0;
    }
  }
};

} // namespace kedge::detail

#endif
