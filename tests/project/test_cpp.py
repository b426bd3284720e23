"""What <kedge.hpp> must refuse to compile, and the examples of its manual.

A test has only one compilation, since the header is most of what that costs.
"""
import re
import unittest

from support import (BUILD, CXX, NVCC, ROOT, SAMPLES, InFolder, backends, run,
                     sample)
from test_manual import examples, is_program

LIBRARY = BUILD / "runtime"
INCLUDES = "#include <kedge.hpp>\n#include <kedge/cuda_on_cpu.h>\n"

DECLARATIONS = INCLUDES + """
__global__ void scale(const float *, float *, int) {}
struct settings { double gain; };
extern kedge::graph g;
extern kedge::view<float> x;
extern kedge::view<const float> constant;
extern kedge::view<int> ints;
extern kedge::size n;
extern float *raw;
"""
REFUSED = {
    "g.launch(scale, 1, 1, x, x)": "too few arguments",
    "g.launch(scale, 1, 1, x, x, 1, 2)": "too many arguments",
    "g.launch(scale, 1, 1, ints, x, 1)": "element type is not the parameter's",
    "g.launch(scale, 1, 1, x, x, ints)": "a parameter that is no pointer",
    "g.launch(scale, 1, 1, x, raw, 1)": "a raw pointer cannot be ordered",
    "g.launch(scale, 1, 1, x, 5, 1)": "does not convert",
    "g.launch(scale, 1, 1, x, n, 1)": "needs an integer parameter",
    "g.launch(scale, 1, 1, x, x, 1.5)": "a float is given for an integer",
    "g.launch(scale, 1.5, 1, x, x, 1)": "is counted in integers",
    "g.launch(scale, 1, 1, kedge::write(x), x, 1)": "a pointer to const",
    "g.launch(scale, 1, 1, x, x, kedge::param(&settings::gain))":
        "must have its parameter's type",
    "kedge::write(constant)": "can only be read",
    "g.buffer(std::vector<float>(4))": "a temporary container",
    "g.copy(x, ints)": "different element types",
    "g.host([](kedge::span<double>) {}, x)": "is not the parameter's",
    "g.host([](std::vector<int>) {}, std::vector<int>())":
        "must be trivially copyable",
    "g.host([] { return true; })": "returns nothing, or a status",
    "g.enqueue([](float *) {}, x)": "takes a cudaStream_t",
}

# The manual's fragments may use these.
PREAMBLE = INCLUDES + """
using cudaStream_t = CUstream_st *;
extern kedge::graph graph;
extern kedge::view<float> x, y;
extern int n;
"""


class Cpp(InFolder):
    @unittest.skipUnless(NVCC and SAMPLES.exists(), "needs nvcc and samples")
    def test_the_first_sample_from_nvcc_runs_on_a_gpu_alone(self):
        """test_install.py builds it for the CPU backend, and runs it."""
        self.assertRegex(sample("first_cpp", status=1).stderr,
                         r'kernel "first.cpp:\d+": it has no entry')
        if "cuda" in backends():
            self.assertEqual(sample("first_cpp", backend="cuda").stdout,
                             "z[999] = 2997\n")

    def test_each_mistake_gets_one_short_error(self):
        text = DECLARATIONS + "".join(
            f"void mistake{index}() {{ {call}; }}\n"
            for index, call in enumerate(REFUSED))
        refused = run(CXX, "-std=c++17", "-I", ROOT / "include", "-xc++",
                      "-fsyntax-only", "-", input=text, status=1)
        errors = re.findall(r"error: (.*)", refused.stderr)
        self.assertEqual(len(errors), len(REFUSED), refused.stderr)
        messages = [error.partition("kedge: ")[2] for error in errors]
        for call, words in REFUSED.items():
            with self.subTest(call):
                found = next(each for each in messages if words in each)
                messages.remove(found)
                self.assertLess(len(found), 80)

    def test_the_manuals_examples_compile_and_print_what_it_says(self):
        text, calls, printed = PREAMBLE, "", ""
        for index, (code, output) in enumerate(examples("cpp")):
            if is_program(code):
                code = code.replace("int main(", "void start(")
                text += f"namespace program{index} {{\n{code}}}\n"
                calls += f"program{index}::start();"
                printed += output
            else:  # Nothing calls it, so what it declares need not be linked.
                text += f"inline void fragment{index}() {{\n{code}}}\n"
        program = self.folder / "program"
        run(CXX, "-std=c++17", "-Wall", "-Wextra", "-Werror",
            "-I", ROOT / "include", "-xc++", "-", "-o", program, "-L", LIBRARY,
            f"-Wl,-rpath,{LIBRARY}", "-lkedge",
            input=f"{text}int main() {{ {calls} }}\n")
        done = run(program, env={"KEDGE_BACKEND": "cpu"})
        self.assertEqual(done.stdout, printed)
