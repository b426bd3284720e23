/* kedge for C++17 and later. It uses only the C API, and needs no further library. docs/cpp.md is its manual.
 *
 *   kedge::runtime runtime;
 *   kedge::live_graph graph(runtime);
 *   auto x = graph.buffer(numbers);               // a std::vector<float>
 *   graph.launch(scale, blocks, 256, x, 2, n);    // __global__ void scale(float *, float, int)
 *   float first = graph.read(x)[0];
 *
 * Errors throw kedge::error. A method may be called where the C function behind it may, and `get` gives the C handle.
 * A handle that has been moved from may only be assigned to or destroyed. The namespace kedge::detail is private. */
#ifndef KEDGE_HPP
#define KEDGE_HPP

#if __cplusplus < 201703L
#error "kedge.hpp needs C++17: compile with -std=c++17 or later"
#endif

#include <kedge/cpp/live_graph.hpp>
#include <kedge/cpp/plan.hpp>

#endif
