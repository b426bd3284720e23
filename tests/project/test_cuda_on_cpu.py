"""Programs of a user's that include <kedge/cuda_on_cpu.h>."""
import re

from support import BUILD, CXX, ROOT, InFolder, run, write
from test_manual import examples

LIBRARY = BUILD / "runtime"
COMPILE = [CXX, "-std=c++20", "-I", ROOT / "include"]
LINK = ["-L", LIBRARY, f"-Wl,-rpath,{LIBRARY}", "-lkedge"]
HEADER = "#include <kedge/cuda_on_cpu.h>\n"
ON_CPU = {"KEDGE_BACKEND": "cpu"}

# Its argument says which mistake the kernel makes.
SANITIZED = HEADER + """
#include <atomic>
std::atomic<unsigned> writes;
__device__ int last_block;
__global__ void wide(int *sum, int mistake) {
  __shared__ int tile[1024];
  int own[4] = {1, 1, 1, 1};
  int *volatile cells = own;
  tile[threadIdx.x] = 1;
  __syncthreads();
  if (mistake == 1 && threadIdx.x == 700) cells[4] = 0;
  if (mistake == 2 && threadIdx.x == 700) __trap();
  if (mistake == 3 && threadIdx.x == 700) {
    // ThreadSanitizer can miss two writes at the same moment, so the blocks
    // take turns, with relaxed atomics that it does not count as an order.
    // They wait for each other, so they are on two host threads.
    while (writes.load(std::memory_order_relaxed) < blockIdx.x) continue;
    last_block = blockIdx.x;
    writes.fetch_add(1, std::memory_order_relaxed);
    while (writes.load(std::memory_order_relaxed) < 2) continue;
  }
  atomicAdd(sum, __shfl_xor_sync(~0U, cells[3], 1) * tile[1023 - threadIdx.x]);
}

int main(int, char **argv) {
  int sum = 0;
  kedge_runtime *runtime;
  kedge_error error;
  if (kedge_runtime_open(NULL, &runtime, &error)) return 2;
  kedge_graph *graph = kedge_graph_create();
  kedge_view view =
      KEDGE_ADD_BUFFER(graph, .home = &sum, .type = KEDGE_I32, .count = 1);
  KEDGE_ADD_KERNEL(
      graph, .kernel = KEDGE_GLOBAL(wide), .grid = {2}, .block = {1024},
      .args = KEDGE_ARGS(kedge_update(view), KEDGE_VALUE(atoi(argv[1]))));
  if (kedge_graph_run(graph, runtime, &error)) puts(error.message);
  else printf("%d\\n", sum);
  kedge_graph_destroy(graph);
  kedge_runtime_close(runtime);
}
"""

# The standard headers come last, where the qualifiers' macros affect them.
EXTERN_SHARED = HEADER + """
#include <algorithm>
#include <memory>
using namespace std;
typedef float row[4];
KEDGE_EXTERN_SHARED(float, of_t);
KEDGE_EXTERN_SHARED(row, rows);
KEDGE_EXTERN_SHARED(volatile int, flags);
KEDGE_EXTERN_SHARED(float4, quads);
extern __shared__ float4 quads[];
template <class T> void *a() { extern __shared__ T of_t[]; return of_t; }
void *b() { extern __shared__ float rows[][4]; return rows; }
void *c() { extern volatile __shared__ int flags[]; return (void *)flags; }
namespace named {
KEDGE_EXTERN_SHARED(int, inner);
template <int> void *d() { extern __shared__ int inner[]; return inner; }
}
int main() {
  for (void *start : {a<float>(), b(), c(), named::d<1>()})
    printf("%d", min(start == quads, 2));
}
"""

UNSUPPORTED = {"__half value;": "__half",
               "cooperative_groups::this_grid().sync();": "cooperative_groups",
               "__nanosleep(1);": "__nanosleep",
               "cudaDeviceSynchronize();": "cudaDeviceSynchronize",
               "__shfl_sync(~0U, float2{}, 0);": "__shfl_sync",
               "atomicMax((float *)0, 1.0F);": "atomicMax",
               "refused<<<1, 1>>>();": "expected"}


class Programs(InFolder):
    def build(self, text, *options, status=0):
        source = write(self.folder / "program.cpp", text)
        return run(*COMPILE, *options, source, "-o", self.folder / "program",
                   *LINK, status=status)

    def start(self, *arguments, status=0, **env):
        return run(self.folder / "program", *arguments, status=status,
                   env={**ON_CPU, **env})

    def build_sanitized(self, sanitizer):
        """The library has no sanitizer, as an installed one has none."""
        option = f"-fsanitize={sanitizer}"
        if self.build("int main() {}", option, status=None).returncode:
            self.skipTest(f"this compiler has no library for {option}")
        self.build(SANITIZED, option, "-g1")

    def expect_no_report(self, **env):
        for mistake, printed in (0, "^2048\n$"), (2, r"\(700, 0, 0\) at __tr"):
            done = self.start(mistake, **env)
            self.assertRegex(done.stdout, printed)
            self.assertEqual(done.stderr, "")

    def test_address_sanitizer_sees_an_overrun_after_a_barrier(self):
        self.build_sanitized("address")
        self.expect_no_report(ASAN_OPTIONS="detect_stack_use_after_return=0")
        self.expect_no_report(ASAN_OPTIONS="detect_stack_use_after_return=1")
        self.assertRegex(self.start(1, status=1).stderr,
                         r"(?s)stack-buffer-overflow.*#0 [^\n]*wide")

    def test_thread_sanitizer_sees_a_race_between_blocks(self):
        self.build_sanitized("thread")
        self.expect_no_report()
        self.assertRegex(self.start(3, status=66).stderr,
                         r"(?s)data race.*last_block")

    def test_the_manuals_program_prints_what_the_manual_says(self):
        (code, session), = examples("cuda on_cpu")
        self.build(code)
        self.assertEqual(self.start().stdout, session.split("\n", 1)[1])

    def test_all_extern_shared_arrays_begin_at_one_byte(self):
        self.build(EXTERN_SHARED, "-Wall", "-Wextra", "-Wpedantic", "-Werror")
        self.assertEqual(self.start().stdout, "1111")

    def test_extern_shared_array_that_has_no_memory_does_not_link(self):
        text = HEADER + "int main() { extern __shared__ int s[]; return *s; }"
        self.assertRegex(self.build(text, status=1).stderr,
                         r"undefined reference to .s'")

    def test_what_is_not_covered_does_not_compile(self):
        kernels = "".join(f"__global__ void k{index}() {{ {code} }}\n"
                          for index, code in enumerate(UNSUPPORTED))
        text = HEADER + "__global__ void refused() {}\n" + kernels
        complaints = self.build(text, "-fsyntax-only", status=1).stderr
        for line, word in enumerate(UNSUPPORTED.values(), start=3):
            self.assertRegex(
                complaints, rf"cpp:{line}:\d+: error: .*{re.escape(word)}")
