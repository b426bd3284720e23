/* A part of kedge.hpp: the runtime, and the memory and stores that it allocates. */
#ifndef KEDGE_CPP_RUNTIME_HPP
#define KEDGE_CPP_RUNTIME_HPP

#include <kedge/cpp/elements.hpp>
#include <kedge/cpp/error.hpp>
#include <memory>
#include <mutex>
#include <utility>

namespace kedge {
namespace detail {

template <auto Release> struct releaser {
  template <class Handle> void operator()(Handle *handle) const { Release(handle); }
};

/* A runtime's memory may outlive it, so the two share the handle, which is NULL once the runtime is closed. */
struct shared_runtime {
  std::mutex lock;
  kedge_runtime *handle = nullptr;

  kedge_status close() {
    std::unique_lock<std::mutex> guard(lock);
    kedge_runtime *closing = std::exchange(handle, nullptr);
    guard.unlock(); /* The close waits for callbacks, which may free memory. */
    const kedge_status status = kedge_runtime_close(closing);
    guard.lock();
    const bool is_closed = status == KEDGE_OK || status == KEDGE_ERROR_IO || status == KEDGE_ERROR_CHECK;
    if (!is_closed) handle = closing;
    return status;
  }
};

/* Closing a runtime takes care of the memory that has not been freed by then. */
struct memory_releaser {
  std::shared_ptr<shared_runtime> runtime;

  void operator()(void *memory) const {
    const std::lock_guard<std::mutex> guard(runtime->lock);
    if (runtime->handle) kedge_free(runtime->handle, memory);
  }
};

} // namespace detail

/* Devices and worker threads. The destructor cancels the runs that are left, and waits for them. */
class runtime {
public:
  explicit runtime(kedge_runtime_desc options = {}) : shared_(std::make_shared<detail::shared_runtime>()) {
    options.struct_size = sizeof options;
    detail::call_or_throw(kedge_runtime_open, &options, &shared_->handle);
    handle_ = shared_->handle;
  }
  runtime(runtime &&) noexcept = default;
  runtime &operator=(runtime other) noexcept {
    std::swap(shared_, other.shared_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~runtime() {
    if (shared_) shared_->close();
  }

  kedge_runtime *get() const { return handle_; }
  int device_count() const { return kedge_device_count(get()); }
  kedge_device_info describe(kedge_place device = KEDGE_DEVICE(0)) const {
    auto info = detail::blank<kedge_device_info>();
    detail::call_or_throw(kedge_device_describe, get(), device, &info);
    return info;
  }

  /* Does what the destructor does, but throws if kedge_runtime_close has something to report. */
  void close() {
    const kedge_status status = shared_->close();
    if (!shared_->handle) handle_ = nullptr;
    if (status == KEDGE_ERROR_IO) throw error(status, "the runtime could not write a file that the environment names");
    if (status == KEDGE_ERROR_CHECK) throw error(status, "check mode found a fault that no run has reported");
    if (status) throw error(status, "a runtime cannot be closed inside its own callback, or in a forked child");
  }

private:
  template <class> friend class memory;
  std::shared_ptr<detail::shared_runtime> shared_;
  kedge_runtime *handle_ = nullptr; /* Callbacks may still ask for it while the runtime is being closed. */
};

/* Uninitialized elements from kedge_alloc. They must not be used once the runtime is closed. */
template <class T> class memory {
public:
  memory(const runtime &owner, size_t count, kedge_place place = KEDGE_PINNED) : count_(count) {
    static_assert(detail::is_plain_data<T>, "kedge: an element must be trivially copyable");
    if (count > SIZE_MAX / sizeof(T)) throw error(KEDGE_ERROR_NO_MEMORY, "no memory holds so many elements");
    void *allocated = nullptr;
    detail::call_or_throw(kedge_alloc, owner.get(), place, count * sizeof(T), &allocated);
    first_ = {allocated, detail::memory_releaser{owner.shared_}};
  }

  size_t size() const { return count_; }
  T *data() { return static_cast<T *>(first_.get()); }
  const T *data() const { return static_cast<const T *>(first_.get()); }
  T *begin() { return data(); }
  const T *begin() const { return data(); }
  T *end() { return data() + count_; }
  const T *end() const { return data() + count_; }
  T &operator[](size_t index) { return data()[index]; }
  const T &operator[](size_t index) const { return data()[index]; }

private:
  std::unique_ptr<void, detail::memory_releaser> first_;
  size_t count_;
};

/* The fields mean what those of a kedge_store_desc do. */
struct store_options {
  const char *name = nullptr;
  size_t rows = 1;
  uint64_t devices = 0;
  size_t halo = 0;
  bool replicated = false;
};

/* Data that stays on the devices between runs. It starts as zeros. */
template <class T> class store {
public:
  struct shard_bounds {
    size_t first, count;
  };

  /* `count` is the number of elements in each row. */
  store(const runtime &owner, size_t count, const store_options &options = {}) : size_(count * options.rows) {
    if (!options.rows) detail::refuse("a store needs at least one row");
    auto desc = detail::blank<kedge_store_desc>();
    detail::describe_elements<T>(desc);
    desc.name = options.name;
    desc.count = count;
    desc.rows = options.rows;
    desc.devices = options.devices;
    desc.halo = options.halo;
    desc.replicated = options.replicated;
    kedge_store *created = nullptr;
    detail::call_or_throw(kedge_store_create, owner.get(), &desc, &created);
    handle_.reset(created);
  }

  kedge_store *get() const { return handle_.get(); }
  size_t size() const { return size_; }
  /* Gives a device's rows, or its elements if the store has one row. */
  shard_bounds shard(kedge_place device) const {
    shard_bounds bounds = {};
    kedge_store_shard(get(), device, &bounds.first, &bounds.count);
    return bounds;
  }

  /* These copy the whole store from or to a range of the same size, after the runs that they must follow. */
  template <class Range> void write(const Range &from) {
    const T *first = detail::raw_pointer(std::data(from));
    check_size(std::size(from));
    detail::call_or_throw(kedge_store_write, get(), first);
  }
  template <class Range> void read(Range &&to) const {
    T *first = detail::raw_pointer(std::data(to));
    check_size(std::size(to));
    detail::call_or_throw(kedge_store_read, get(), first);
  }
  std::vector<T> read() const {
    std::vector<T> contents(size_);
    read(contents);
    return contents;
  }

private:
  void check_size(size_t given) const {
    if (given != size_)
      detail::refuse("a store is copied as a whole, so the range must have as many elements as it has");
  }

  std::unique_ptr<kedge_store, detail::releaser<kedge_store_destroy>> handle_;
  size_t size_;
};

} // namespace kedge

#endif
