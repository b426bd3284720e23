"""What the public headers must refuse to compile."""
import unittest

from support import CC, CXX, ROOT, run

LANGUAGES = [(CC, "-xc", "-std=c11"), (CXX, "-xc++", "-std=c++20")]
PROGRAM = """#include <kedge.h>
typedef struct { int array[4], number; } params;
kedge_arg make(void) {
  static params all;
  return %s;
}
"""


def compile_argument(language, argument, status):
    return run(*language, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic",
               "-Wno-unused-variable", "-Werror", "-I", ROOT / "include", "-",
               input=PROGRAM % argument, status=status)


class Arrays(unittest.TestCase):
    def test_an_array_is_no_value(self):
        for language in LANGUAGES:
            for array in ("KEDGE_VALUE(all.array)", 'KEDGE_VALUE("text")',
                          "KEDGE_PARAM(params, array)"):
                with self.subTest(language=language, argument=array):
                    refused = compile_argument(language, array, status=1)
                    self.assertIn("wrap it in a struct", refused.stderr)

    def test_what_holds_or_points_to_one_is(self):
        for language in LANGUAGES:
            for value in ("KEDGE_VALUE(all)", "KEDGE_VALUE(all.array[0])",
                          "KEDGE_VALUE(&all.array[0])",
                          "KEDGE_PARAM(params, number)"):
                with self.subTest(language=language, argument=value):
                    compile_argument(language, value, status=0)
