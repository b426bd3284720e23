/* Copies between pageable memory and the device. The unit of work is the whole upload, or the whole round trip. */
#ifndef BENCH_UPLOAD_H
#define BENCH_UPLOAD_H

#include "platform.h"

#include <numeric>

struct upload_spec {
  std::string name = "pageable-in";
  size_t bytes = 256 << 20;
};

struct upload {
  const platform &place;
  const size_t bytes;
  std::vector<unsigned> source, seen;
  const std::shared_ptr<void> target;

  upload(const upload_spec &spec, const platform &where)
      : place(where), bytes(spec.bytes), source(bytes / sizeof(unsigned)), seen(source.size()),
        target(where.allocate(memory::device, bytes)) {
    std::iota(source.begin(), source.end(), 1U);
  }

  static double units() { return 1; }
  void reset() const { place.clear(target.get(), bytes); }
  bool is_right() {
    place.copy(seen.data(), target.get(), bytes);
    return seen == source;
  }
};

/* The upload, and then a download of its target into other pageable memory. */
struct upload_and_download : upload {
  using upload::upload;

  void reset() {
    upload::reset();
    std::fill(seen.begin(), seen.end(), 0U);
  }
  bool is_right() const { return seen == source; }
};

inline upload_spec first_use_spec() { return {"pageable-first", 32 << 20}; }

constexpr repeats UPLOAD_REPEATS = {.warm_ups = 2, .fewest = 5};

#endif
