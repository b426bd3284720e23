/* A part of kedge.hpp: how buffers, sizes, nodes and bodies are added, which is the same for both kinds of graph. */
#ifndef KEDGE_CPP_GRAPH_BASE_HPP
#define KEDGE_CPP_GRAPH_BASE_HPP

#include <kedge/cpp/buffer.hpp>
#include <kedge/cpp/kernels.hpp>
#include <kedge/cpp/options.hpp>
#include <kedge/cpp/runtime.hpp>

namespace kedge {

/* A function that takes a reference to this serves both a kedge::graph and a kedge::live_graph. Once the library has
 * refused an addition, that one and all later ones throw its error. */
class graph_base {
  template <class Function, class Options>
  using if_function = std::enable_if_t<!std::is_same_v<std::decay_t<Function>, Options>, node>;

public:
  kedge_graph *get() const { return state_->handle; }
  /* Gives a view for a node that is added through the C API. Scratch counts as written from then on. */
  template <class T> kedge_view get(const view<T> &part) {
    state_->scratch.note_write(part.facts_.scratch, part.facts_.part());
    return part.facts_.handle;
  }

  /* Buffers -------------------------------------------------------------------------------------------------------- */

  /* The home is host or device memory, given by a pointer, or as a vector, an array or a span. It must stay where it is
   * while the graph may use it. */
  template <class T> kedge::buffer<T> buffer(T *home, size_t count, const buffer_options &options = {}) {
    return add_home(home, count, options, false);
  }
  template <class Range>
  kedge::buffer<detail::element_of<Range>> buffer(Range &&home, const buffer_options &options = {}) {
    const size_t count = count_in_row(std::size(home), options);
    return add_home(detail::lasting_data(std::forward<Range>(home)), count, options, false);
  }

  /* The same, with a promise that nothing changes the home, so that each device gets it only once. */
  template <class T> kedge::buffer<const T> constant(const T *home, size_t count, const buffer_options &options = {}) {
    return add_home(home, count, options, true);
  }
  template <class Range>
  kedge::buffer<const detail::element_of<Range>> constant(Range &&home, const buffer_options &options = {}) {
    const size_t count = count_in_row(std::size(home), options);
    return constant(detail::lasting_data(std::forward<Range>(home)), count, options);
  }

  template <class T> kedge::buffer<T> scratch(size_t count, const buffer_options &options = {}) {
    kedge_buffer_desc desc = describe_buffer<T>(count, options);
    desc.scratch = true;
    detail::view_facts facts = {added(kedge_add_buffer(get(), &desc))};
    facts.scratch = state_->scratch.add_buffer();
    return {facts, lease(facts)};
  }

  template <class T> kedge::buffer<T> buffer(store<T> &data) { return add_store<T>(data.get()); }
  template <class T> kedge::buffer<const T> buffer(const store<T> &data) { return add_store<const T>(data.get()); }

  kedge::token token(const char *name = nullptr) {
    const detail::view_facts facts = {added(kedge_add_token(get(), name))};
    return {facts, lease(facts)};
  }

  /* Sizes ---------------------------------------------------------------------------------------------------------- */

  /* A size from 0 to `most` that follows a run parameter, or an element that each node reads in its own turn. */
  template <class T> kedge::size size(const param<T> &from, size_t most, const char *name = nullptr) {
    return add_size<T>(from.get(), most, name);
  }
  template <class T> kedge::size size(const view<T> &from, size_t most, const char *name = nullptr) {
    return add_size<T>(kedge_read(from.facts_.handle), most, name);
  }

  /* A view that moves or grows within `bounds`. A start that is left out is 0, and an extent is the rest. */
  template <class T> view<T> window(const view<T> &bounds, const window_options &options) {
    auto desc = detail::blank<kedge_window_desc>();
    desc.bounds = bounds.facts_.handle;
    desc.first = options.first.in(get());
    desc.count = options.count.in(get());
    desc.first_row = options.first_row.in(get());
    desc.rows = options.rows.in(get());
    return view<T>(
        {added(kedge_add_window(get(), &desc)), desc.bounds.first, desc.bounds.first_row, bounds.facts_.scratch});
  }

  /* Kernels -------------------------------------------------------------------------------------------------------- */

  /* `kernel` is a __global__ function, whose parameters tell how each view is accessed and what each value is converted
   * to. It may also be a `const kedge_kernel *`. Values are then passed as they are, and views are updated unless they
   * are const. The grid and the block are each an integer, two or three in braces, or a dim3. A grid may have sizes. */
  template <class Kernel, class... Arguments, class File = detail::this_file>
  KEDGE_INLINE_ node launch(Kernel *kernel, const detail::shape &grid, const detail::shape &block,
                            const Arguments &...arguments) {
    auto desc = detail::blank<kedge_kernel_desc>();
    return add_kernel<File>(desc, kernel, grid, block, arguments...);
  }
  template <class Kernel, class... Arguments, class File = detail::this_file>
  KEDGE_INLINE_ node launch(const launch_options &options, Kernel *kernel, const detail::shape &grid,
                            const detail::shape &block, const Arguments &...arguments) {
    auto desc = describe_node<kedge_kernel_desc>(options);
    desc.shared_bytes = options.shared_bytes.fixed();
    desc.run_shared_bytes = options.shared_bytes.varying().get();
    desc.place = options.place;
    desc.cost_us = options.cost_us;
    desc.cooperative = options.cooperative;
    desc.cluster = options.cluster;
    desc.allow_races = options.allow_races;
    return add_kernel<File>(desc, kernel, grid, block, arguments...);
  }

  /* Copies and fills ----------------------------------------------------------------------------------------------- */

  template <class From, class To> node copy(const view<From> &from, const view<To> &to) {
    return add_copy(detail::blank<kedge_copy_desc>(), from, to);
  }
  template <class From, class To> node copy(const node_options &options, const view<From> &from, const view<To> &to) {
    return add_copy(describe_node<kedge_copy_desc>(options), from, to);
  }

  /* `value` is converted to the element type, or is a run parameter or a size. */
  template <class T, class Value = T> node fill(const view<T> &to, const Value &value = {}) {
    return add_fill(detail::blank<kedge_fill_desc>(), to, value);
  }
  template <class T, class Value = T>
  node fill(const node_options &options, const view<T> &to, const Value &value = {}) {
    return add_fill(describe_node<kedge_fill_desc>(options), to, value);
  }

  /* Functions ------------------------------------------------------------------------------------------------------ */

  /* Calls a function on the host. It takes each view as a span or a pointer, and may take a `kedge::task &` first. The
   * function is copied or moved, and destroyed on any thread once it can no longer be called. */
  template <class Function, class... Arguments>
  KEDGE_INLINE_ if_function<Function, host_options> host(Function &&function, const Arguments &...arguments) {
    auto desc = detail::blank<kedge_callback_desc>();
    return add_function(desc, std::forward<Function>(function), arguments...);
  }
  template <class Function, class... Arguments>
  KEDGE_INLINE_ node host(const host_options &options, Function &&function, const Arguments &...arguments) {
    auto desc = describe_node<kedge_callback_desc>(options);
    desc.on_loop = options.on_loop;
    desc.rendezvous = options.rendezvous;
    desc.cost_us = options.cost_us;
    return add_function(desc, std::forward<Function>(function), arguments...);
  }

  /* The same for a function that puts device work on a stream. It takes the stream or its task first. */
  template <class Function, class... Arguments>
  if_function<Function, enqueue_options> enqueue(Function &&function, const Arguments &...arguments) {
    return enqueue(enqueue_options(), std::forward<Function>(function), arguments...);
  }
  template <class Function, class... Arguments>
  KEDGE_INLINE_ node enqueue(const enqueue_options &options, Function &&function, const Arguments &...arguments) {
    enqueue_request request = {describe_node<kedge_enqueue_desc>(options), options.on_cpu};
    request.state = options.state;
    request.place = options.place;
    request.replayable = options.replayable;
    request.cost_us = options.cost_us;
    request.shares_state = options.shares_state;
    request.rendezvous = options.rendezvous;
    return add_function(request, std::forward<Function>(function), arguments...);
  }

  /* A node that only orders others. */
  node join(const std::vector<node> &after) {
    auto desc = detail::blank<kedge_callback_desc>();
    desc.after = {after.data(), after.size()};
    return added(kedge_add_callback(get(), &desc));
  }

  /* Loops and branches --------------------------------------------------------------------------------------------- */

  /* `body` is called once, at once, to add the nodes of an iteration. It may take the iteration, as a kedge::size. */
  template <class Body> node loop(const loop_options &options, Body &&body) {
    const kedge::size iteration = begin_loop(options);
    add_body([&] {
      if constexpr (std::is_invocable_v<Body &>) body();
      else body(iteration);
    });
    return end_body();
  }
  /* These two run as `for (i = 0; i < count && goes_on; i++)`. */
  template <class Count, class Body, class = std::enable_if_t<std::is_convertible_v<Count, amount>>>
  node loop(const Count &count, Body &&body) {
    return loop(loop_options{nullptr, count}, body);
  }
  template <class Body> node loop(const amount &count, const condition &goes_on, Body &&body) {
    return loop(loop_options{nullptr, count, goes_on}, body);
  }

  /* Each body is called once, at once, to add its nodes. */
  template <class Then> node branch(const condition &test, Then &&then) { return branch(node_options(), test, then); }
  template <class Then, class Else> node branch(const condition &test, Then &&then, Else &&otherwise) {
    return branch(node_options(), test, then, otherwise);
  }
  template <class Then> node branch(const node_options &options, const condition &test, Then &&then) {
    begin_branch(options, test);
    add_body(then);
    state_->scratch.end_branch();
    return end_body();
  }
  template <class Then, class Else>
  node branch(const node_options &options, const condition &test, Then &&then, Else &&otherwise) {
    return branch(options, test, [&] {
      then();
      kedge_begin_else(get());
      state_->scratch.begin_else();
      otherwise();
    });
  }

protected:
  graph_base() : state_(std::make_shared<detail::graph_state>()) {}
  graph_base(graph_base &&) noexcept = default;
  graph_base &operator=(graph_base &&other) noexcept {
    graph_base taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~graph_base() {
    if (state_) state_->destroy();
  }

  template <class Handle> Handle added(Handle handle) const { return detail::added_to(get(), handle); }

  /* To the library 0 rows mean 1, so a buffer with no rows is given no columns instead. */
  template <class T> static kedge_buffer_desc describe_buffer(size_t count, const buffer_options &options) {
    auto desc = detail::blank<kedge_buffer_desc>();
    detail::describe_elements<T>(desc);
    desc.name = options.name;
    desc.count = options.rows ? count : 0;
    desc.rows = options.rows;
    desc.pitch = options.pitch;
    desc.place = options.place;
    desc.run_count = options.run_count.get();
    desc.run_rows = options.run_rows.get();
    desc.run_pitch = options.run_pitch.get();
    return desc;
  }

  std::shared_ptr<detail::graph_state> state_;

private:
  struct enqueue_request : kedge_enqueue_desc {
    bool on_cpu;
  };

  template <class Desc, class Options> static KEDGE_INLINE_ Desc describe_node(const Options &options) {
    auto desc = detail::blank<Desc>();
    desc.name = options.name;
    desc.after = {options.after.data(), options.after.size()};
    return desc;
  }

  static size_t count_in_row(size_t elements, const buffer_options &options) {
    if (options.pitch)
      detail::refuse("a container has no gaps between its rows: give a pointer and a count with a `pitch`");
    if (options.rows ? elements % options.rows : elements)
      detail::refuse("a container's size is no multiple of its `rows`");
    return elements ? elements / options.rows : 0;
  }

  detail::buffer_lease lease(const detail::view_facts &facts, const kedge_store *data = nullptr) {
    if (!state_->is_live) return {};
    if (data) state_->store_uses[data]++;
    return {state_, {facts.handle, facts.scratch, facts.home != nullptr, data}};
  }

  template <class T> kedge::buffer<T> add_home(T *home, size_t count, const buffer_options &options, bool is_constant) {
    kedge_buffer_desc desc = describe_buffer<T>(count, options);
    desc.home = home;
    desc.constant = is_constant;
    detail::view_facts facts = {added(kedge_add_buffer(get(), &desc))};
    facts.home = static_cast<char *>(const_cast<void *>(desc.home));
    facts.pitch = desc.pitch ? desc.pitch : desc.count * sizeof(T);
    return {facts, lease(facts)};
  }

  template <class T> kedge::buffer<T> add_store(kedge_store *data) {
    const detail::view_facts facts = {added(kedge_add_store(get(), data))};
    return {facts, lease(facts, data)};
  }

  template <class T> kedge::size add_size(const kedge_arg &from, size_t most, const char *name) {
    static_assert(std::is_integral_v<T>, "kedge: a size follows an integer");
    auto desc = detail::blank<kedge_size_desc>();
    desc.name = name;
    desc.from = from;
    desc.most = most;
    return {get(), kedge_add_size(get(), &desc)};
  }

  template <class File, class... P, class... Arguments>
  KEDGE_INLINE_ node add_kernel(kedge_kernel_desc &desc, void (*kernel)(P...), const detail::shape &grid,
                                const detail::shape &block, const Arguments &...arguments) {
    const detail::launch_site *site =
        detail::sites_of<File>.find(reinterpret_cast<void (*)()>(kernel), grid.written_at);
    if (!site) site = detail::add_site<File>(kernel, grid.written_at);
    desc.kernel = site->kernel;
    if (!desc.name) desc.name = site->name;
    return add_launch<detail::types<kedge_plain_t_<P>...>>(desc, grid, block, arguments...);
  }
  template <class File, class... Arguments>
  KEDGE_INLINE_ node add_kernel(kedge_kernel_desc &desc, const kedge_kernel *kernel, const detail::shape &grid,
                                const detail::shape &block, const Arguments &...arguments) {
    desc.kernel = kernel;
    return add_launch<detail::unknown_signature>(desc, grid, block, arguments...);
  }

  template <class Parameters, class... Arguments>
  KEDGE_INLINE_ node add_launch([[maybe_unused]] kedge_kernel_desc &desc, const detail::shape &grid,
                                const detail::shape &block, [[maybe_unused]] const Arguments &...arguments) {
    if (block.varies()) detail::refuse("a block cannot follow a size: only a grid can");
    desc.grid = grid.fixed;
    desc.run_grid = grid.varying;
    desc.block = block.fixed;
    if constexpr (detail::arguments_fit<false, Parameters, Arguments...>()) {
      const auto add = [&](kedge_arg &) { return kedge_add_kernel(get(), &desc); };
      using list = detail::argument_list<typename detail::matches<Parameters, Arguments...>::all>;
      return added(list::pass(desc.args, state_->scratch, add, arguments...));
    } else {
      return {};
    }
  }

  template <class From, class To> node add_copy(kedge_copy_desc desc, const view<From> &from, const view<To> &to) {
    static_assert(!std::is_const_v<To>, "kedge: a constant or const buffer can only be read");
    static_assert(std::is_same_v<const From, const To> || std::is_void_v<From> || std::is_void_v<To>,
                  "kedge: a copy's views have different element types");
    desc.from = from.facts_.handle;
    desc.to = get(to);
    return added(kedge_add_copy(get(), &desc));
  }

  /* Zeros need no value, and so fill elements of any size. */
  template <class T, class Value> node add_fill(kedge_fill_desc desc, const view<T> &to, const Value &value) {
    static_assert(!std::is_const_v<T>, "kedge: a constant or const buffer can only be read");
    using parameters = detail::types<std::remove_cv_t<T>>;
    if constexpr (detail::arguments_fit<false, parameters, Value>()) {
      kedge_args given = {};
      const auto add = [&](kedge_arg &) {
        if (!is_zero<T>(value)) desc.value = given.items[0];
        desc.to = get(to);
        return kedge_add_fill(get(), &desc);
      };
      using list = detail::argument_list<typename detail::matches<parameters, Value>::all>;
      return added(list::pass(given, state_->scratch, add, value));
    } else {
      return {};
    }
  }

  template <class T, class Value> static bool is_zero([[maybe_unused]] const Value &value) {
    static constexpr char ZEROS[sizeof(Value)] = {};
    return std::is_same_v<T, Value> && std::memcmp(static_cast<const void *>(&value), ZEROS, sizeof value) == 0;
  }

  node add_described(kedge_callback_desc &desc) { return kedge_add_callback(get(), &desc); }
  node add_described(enqueue_request &request) {
    if (request.on_cpu) request.cpu_call = request.call;
    return kedge_add_enqueue(get(), &request);
  }

  /* In a live graph, a function that is only bytes goes with its node as a further value, which needs no allocation. A
   * capture is then made again just when those bytes change. But each call gets a fresh copy, which will not do in a
   * loop, where the function may keep count of its calls. */
  bool passes_bytes(const kedge_callback_desc &) const { return state_->is_live && !state_->open_bodies; }
  bool passes_bytes(const enqueue_request &request) const {
    return state_->is_live && (!state_->open_bodies || request.replayable);
  }

  template <class Desc, class Given, class... Arguments>
  KEDGE_INLINE_ node add_function([[maybe_unused]] Desc &desc, [[maybe_unused]] Given &&given,
                                  [[maybe_unused]] const Arguments &...arguments) {
    using Function = std::decay_t<Given>;
    constexpr bool is_enqueue = std::is_same_v<Desc, enqueue_request>;
    if constexpr (detail::function_fits<Function, is_enqueue, Arguments...>()) {
      using matches =
          detail::matches<typename detail::function_traits<Function, is_enqueue>::for_arguments, Arguments...>;
      using list = detail::argument_list<typename matches::all>;
      using caller = detail::caller<Function, is_enqueue, list, typename matches::passed>;
      const auto add = [&]([[maybe_unused]] kedge_arg &further) {
        if constexpr (detail::can_pass_bytes<Function, is_enqueue>) {
          if (passes_bytes(desc)) {
            const Function function(given);
            further = kedge_value(std::addressof(function), sizeof function);
            if (!std::is_empty_v<Function>) desc.args.count++;
            desc.call = caller::call_copy;
            desc.user = &state_->functions->log;
            return add_described(desc);
          }
        }
        /* A live graph would take a new function at an old one's address for the same, and replay the old capture. */
        if constexpr (is_enqueue) desc.replayable = desc.replayable && !state_->is_live;
        desc.call = caller::call_held;
        desc.user = hold<Function>(std::forward<Given>(given));
        return add_described(desc);
      };
      return added(list::pass(desc.args, state_->scratch, add, arguments...));
    } else {
      return {};
    }
  }

  /* A live graph releases what it is given to keep once the next node has ended, so its memory stays flat. */
  template <class Function, class Given> KEDGE_INLINE_ void *hold(Given &&given) {
    using Held = detail::held_function<Function>;
    detail::function_store &functions = state_->functions ? *state_->functions : state_->need_functions();
    if (detail::function_store::can_pack<Held> && !state_->is_live)
      return new (functions.allocate(sizeof(Held))) Held{&functions.log, std::forward<Given>(given)};
    auto *held = new Held{&functions.log, std::forward<Given>(given)};
    const auto release = [](void *kept) { delete static_cast<Held *>(kept); };
    kedge_graph_keep(get(), release, held);
    return held;
  }

  /* To the library a count of 0 is no count, so that one is given as a size. */
  kedge::size begin_loop(const loop_options &options) {
    auto desc = describe_node<kedge_loop_desc>(options);
    desc.count = options.count.fixed();
    if (!desc.count) desc.run_count = options.count.in(get());
    desc.condition = options.condition.get();
    desc.at_least_once = options.at_least_once;
    desc.must_converge = options.must_converge;
    return {get(), kedge_begin_loop(get(), &desc)};
  }

  void begin_branch(const node_options &options, const condition &test) {
    auto desc = describe_node<kedge_if_desc>(options);
    desc.condition = test.get();
    kedge_begin_if(get(), &desc);
    detail::call_or_throw(kedge_graph_status, get());
    state_->scratch.begin_branch();
  }

  /* Half a body must never run, so an exception that leaves one fails the graph. */
  template <class Body> void add_body(Body &&body) {
    state_->open_bodies++;
    try {
      body();
    } catch (...) {
      kedge_graph_fail(get(), KEDGE_ERROR_INVALID, "an exception left the body of a loop or a branch unfinished");
      state_->end_body();
      throw;
    }
  }

  node end_body() {
    const node whole = kedge_end(get());
    state_->end_body();
    return added(whole);
  }
};

} // namespace kedge

#endif
