/* A part of kedge.hpp: the options of buffers, nodes and loops. Each field means what the field of the same name does
 * in the C descriptor. */
#ifndef KEDGE_CPP_OPTIONS_HPP
#define KEDGE_CPP_OPTIONS_HPP

#include <kedge/cpp/sizes.hpp>
#include <vector>

namespace kedge {

struct buffer_options {
  const char *name = nullptr;
  size_t rows = 1; /* A container is divided into so many rows. Beside a pointer or a count, it multiplies the count. */
  size_t pitch = 0;
  kedge_place place = 0;
  size run_count = {}, run_rows = {}, run_pitch = {};
};

struct window_options {
  amount first = {}, count = {}, first_row = {}, rows = {};
};

struct node_options {
  const char *name = nullptr;
  std::vector<node> after = {};
};

struct launch_options {
  const char *name = nullptr;
  amount shared_bytes = {};
  std::vector<node> after = {};
  kedge_place place = 0;
  double cost_us = 0;
  bool cooperative = false;
  kedge_dim cluster = {};
  bool allow_races = false;
};

struct host_options {
  const char *name = nullptr;
  std::vector<node> after = {};
  bool on_loop = false;
  bool rendezvous = false;
  double cost_us = 0;
};

struct enqueue_options {
  const char *name = nullptr;
  const kedge_stream_state *state = nullptr;
  std::vector<node> after = {};
  kedge_place place = 0;
  bool replayable = false;
  double cost_us = 0;
  bool shares_state = false;
  bool rendezvous = false;
  /* The function also serves the CPU backend, where its stream is NULL and it does the work itself. */
  bool on_cpu = false;
};

struct loop_options {
  const char *name = nullptr;
  amount count = {};
  kedge::condition condition = {};
  bool at_least_once = false;
  bool must_converge = false;
  std::vector<node> after = {};
};

} // namespace kedge

#endif
