"""The ABI check passes what keeps old programs working, and nothing else.

Each case makes one change to a small library that has the shapes of kedge's.
"""
import sys
import tempfile
import unittest
from pathlib import Path

from support import CC, ROOT, InFolder, run, write

FILES = {
    "include/kedge.h": """
#include <stdint.h>
typedef struct kedge_graph kedge_graph;
typedef enum { KEDGE_OK, KEDGE_BAD, KEDGE_LAST } kedge_status;
enum { KEDGE_HOST = -1 };
typedef struct kedge_dim { unsigned x, y; } kedge_dim;
typedef struct kedge_task { void *user; } kedge_task;
typedef struct kedge_desc {
  uint32_t struct_size;
  int (*call)(kedge_task *);
  int first, second;
  kedge_dim grid;
  char last;
} kedge_desc;
typedef struct { uint32_t size; } kedge_parameter_;
typedef struct { uint32_t struct_size; void *entry; } kedge_generated_;
""",
    "source/kedge.c": """
#include <kedge.h>
struct kedge_graph { int secret; };
kedge_status kedge_add(kedge_graph *graph, const kedge_desc *desc) {
  return KEDGE_OK;
}
int kedge_count(int place) { return 0; }
""",
    "source/released.h": """
#define RELEASED_SIZE(type) SIZE_OF_##type
#define SIZE_OF_kedge_desc 40
#define SIZE_OF_kedge_generated_ 16
""",
}
APPENDED = "} kedge_desc;", "double more; char most; } kedge_desc;"

HARMLESS = [
    APPENDED,
    ("void *entry;", "void *entry; char more;"),
    ("KEDGE_LAST", "KEDGE_LAST, KEDGE_NEW"),
    ("int secret;", "double other, secret;"),
    ("int kedge_count", "void kedge_new(void) {} int kedge_count"),
]
# The text, what replaces it, and what the complaint must name.
BREAKING = {
    "a removed function": ("int kedge_count", "static int f", "kedge_count"),
    "a retyped parameter": ("int place", "long place", "kedge_count"),
    "an added parameter": ("int place", "int place, int b", "kedge_count"),
    "a retyped result": ("int kedge_count", "long kedge_count", "kedge_count"),
    "swapped fields": ("first, second", "second, first", "second"),
    "a retyped field": ("int first,", "float first; int", "first"),
    "a removed field": ("first, second", "first, :32", "second"),
    "a widened last field": ("char last", "int last", "last"),
    "a field in tail padding": ("last;", "last, late;", "kedge_desc.late"),
    "a field in a hole": ("size;\n", "size, hole;\n", "kedge_desc.hole"),
    "a changed callback": ("(kedge_task *)", "(kedge_task *, int)", "call"),
    "growth of a member": ("x, y;", "x, y, z;", "kedge_dim"),
    "growth with no struct_size": ("*user;", "*user, *b;", "kedge_task"),
    "a macro's type": ("t size;", "t size, b;", "kedge_parameter_"),
    "an inserted enumerator": ("KEDGE_BAD", "KEDGE_B, KEDGE_BAD", "KEDGE_BAD"),
    "a removed enumerator": (", KEDGE_LAST", "", "KEDGE_LAST"),
    "a changed constant": ("= -1", "= -2", "KEDGE_HOST"),
    "a new meaning of size 0": ("desc 40", "desc 56", "RELEASED_SIZE"),
}


# In DWARF 5, Clang numbers the main source file 0 unless it lies near the
# working folder. abidw takes 0 for no file, and so for a public type.
def install(prefix, changes=(), debug="-gdwarf-4"):
    files = FILES
    for old, new in changes:
        assert "".join(files.values()).count(old) == 1, old
        files = {name: text.replace(old, new) for name, text in files.items()}
    for name, text in files.items():
        write(prefix / name, text)
    (prefix / "lib").mkdir(exist_ok=True)
    run(CC, debug, "-shared", "-fPIC", f"-I{prefix}/include",
        prefix / "source/kedge.c", "-o", prefix / "lib/libkedge.so")
    return prefix


class Abi(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.released = install(cls.folder / "released")

    def check(self, changes, status, **options):
        today = install(self.folder / "today", changes, **options)
        return run(sys.executable, ROOT / ".ci/abi.py", self.released, today,
                   today / "source/released.h", status=status,
                   env={"MPICC": CC})

    def test_additions_pass(self):
        self.assertIn("of which 2 may grow", self.check(HARMLESS, 0).stdout)

    def test_breaks_fail_even_beside_an_appended_field(self):
        for name, (old, new, culprit) in BREAKING.items():
            with self.subTest(name):
                failed = self.check([(old, new), APPENDED], 1)
                self.assertIn("The ABI check failed", failed.stderr)
                self.assertIn(culprit, failed.stderr)

    def test_a_library_with_no_debug_information_fails(self):
        self.assertIn("no debug information",
                      self.check([], 1, debug="-g0").stderr)


class Stage(InFolder):
    def test_it_names_a_release_that_the_history_lacks(self):
        run("git", "init", self.folder)
        script = ('source "$0/runtime/package/setup.sh";'
                  'source "$0/.ci/compatibility.sh"; stage_compatibility')
        failed = run("bash", "-c", script, ROOT, cwd=self.folder, status=1)
        self.assertRegex(failed.stderr, r"released commit \w+ is not in")
