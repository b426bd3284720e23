/* A part of kedge.hpp: the shape of a launch, and the kedge_kernel of a __global__ function. */
#ifndef KEDGE_CPP_KERNELS_HPP
#define KEDGE_CPP_KERNELS_HPP

#include <atomic>
#include <cstdio>
#include <cstring>
#include <kedge/cpp/sizes.hpp>
#include <kedge/kernel.h>

namespace kedge::detail {

/* Grids and blocks ------------------------------------------------------------------------------------------------- */

/* As a default argument, `here()` is the line that makes the call. */
struct source_line {
  const char *file;
  unsigned number;

  static constexpr source_line here(const char *file = __builtin_FILE(), unsigned number = __builtin_LINE()) {
    return {file, number};
  }
};

/* One dimension of a grid or a block. */
struct extent {
  unsigned fixed = 1;
  kedge_size varying = {};

  extent() = default;
  extent(const size &given) : varying(given.get()) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number> || is_integer<Number>>>
  extent(Number given) : fixed(convert<unsigned>(given, "a dimension of a grid or a block is negative, or too large")) {
    static_assert(is_integer<Number>, "kedge: a grid or a block is counted in integers");
  }
};

/* What a launch takes as its grid or its block: an extent, two or three of them in braces, or a dim3. */
class shape {
public:
  template <class X, class = std::enable_if_t<std::is_convertible_v<X, extent>>>
  shape(const X &x, source_line line = source_line::here()) : shape(x, {}, {}, line) {}
  template <class Dim, class = decltype(Dim::z), class = void>
  shape(const Dim &dim, source_line line = source_line::here()) : shape(dim.x, dim.y, dim.z, line) {}
  shape(const kedge_dim &dim, source_line line = source_line::here()) : fixed(dim), written_at(line) {}
  /* To kedge a `y` or a `z` of 0 means 1, whereas here it means that nothing is launched. */
  shape(extent x, extent y, extent z = {}, source_line line = source_line::here())
      : fixed{y.fixed && z.fixed ? x.fixed : 0, y.fixed, z.fixed}, varying{y.fixed && z.fixed ? x.varying
                                                                                              : kedge_size(),
                                                                           y.varying, z.varying},
        written_at(line) {}

  bool varies() const { return varying.x.graph || varying.y.graph || varying.z.graph; }

  kedge_dim fixed;
  kedge_run_dim varying = {};
  source_line written_at;
};

/* Kernels ---------------------------------------------------------------------------------------------------------- */

/* A kernel's entries depend on the compiler of the file that launches it, and on the copy of the CUDA runtime that is
 * linked with that file. A template that takes this type is instantiated for each file, and the linker merges none. */
namespace { /* NOLINT(cert-dcl59-cpp) */
struct this_file {};
} // namespace

#ifdef __CUDACC__
template <class File, class... P> kedge_generated_ generate_entries(void (*function)(P...)) {
  return kedge_generate_(function);
}
#else
template <class File, class Function, class = void> constexpr bool has_cpu_entry = false;
template <class File, class Function>
inline constexpr bool
    has_cpu_entry<File, Function, std::void_t<decltype(kedge_generate_on_cpu_(kedge_on_cpu_tag_(), Function()))>> =
        true;

template <class File, class... P> kedge_generated_ generate_entries(void (*function)(P...)) {
  constexpr bool can_run = has_cpu_entry<File, void (*)(P...)>;
  static_assert(can_run, "kedge: to launch a function, compile with nvcc or include <kedge/cuda_on_cpu.h>");
  if constexpr (can_run) return kedge_generate_on_cpu_(kedge_on_cpu_tag_(), function);
  else return {};
}
#endif

/* A function's address does not tell its name, so a node is named for the line that launches it, as "solver.cu:42".
 * Graphs and plans point to a site's kernel, so a site lasts as long as the process, as KEDGE_GLOBAL's statics do. */
struct launch_site {
  void (*function)();
  source_line line;
  const launch_site *next;
  const kedge_kernel *kernel; /* The sites of one function share the `own_kernel` of the first. */
  char name[64];
  kedge_kernel own_kernel;
  kedge_generated_ own_entries;
};

/* A hash table that only grows, and so needs no lock. If two threads add one site, either copy will do. */
class site_table {
public:
  const launch_site *find(void (*function)(), source_line line) const {
    const launch_site *site = buckets_[bucket_of(function, line)].load(std::memory_order_acquire);
    while (site && (site->function != function || site->line.number != line.number || site->line.file != line.file))
      site = site->next;
    return site;
  }

  const launch_site *add(void (*function)(), source_line line, const kedge_generated_ &entries) {
    auto *site = new launch_site{function, line, nullptr, find_kernel(function), {}, blank<kedge_kernel>(), entries};
    const char *slash = std::strrchr(line.file, '/');
    std::snprintf(site->name, sizeof site->name, "%.52s:%u", slash ? slash + 1 : line.file, line.number);
    site->own_kernel.name = site->name;
    site->own_kernel.generated = &site->own_entries;
    if (!site->kernel) site->kernel = &site->own_kernel;
    auto &bucket = buckets_[bucket_of(function, line)];
    while (!bucket.compare_exchange_weak(site->next, site)) continue;
    return site;
  }

private:
  static constexpr size_t BUCKETS = 128;

  static size_t bucket_of(void (*function)(), source_line line) {
    return (reinterpret_cast<uintptr_t>(function) / 16 + line.number) % BUCKETS;
  }

  const kedge_kernel *find_kernel(void (*function)()) const {
    for (const auto &bucket : buckets_)
      for (const launch_site *site = bucket.load(); site; site = site->next)
        if (site->function == function) return site->kernel;
    return nullptr;
  }

  std::atomic<const launch_site *> buckets_[BUCKETS] = {};
};

template <class File> site_table sites_of;

template <class File, class... P>
__attribute__((cold)) const launch_site *add_site(void (*function)(P...), source_line line) {
  return sites_of<File>.add(reinterpret_cast<void (*)()>(function), line, generate_entries<File>(function));
}

} // namespace kedge::detail

#endif
