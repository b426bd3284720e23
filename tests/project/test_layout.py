"""Each folder of the library includes only those below it."""
import re
import unittest

from support import ROOT

RUNTIME = ROOT / "runtime"
# What each folder may include besides itself and package/.
# docs/architecture.md has the same table.
MODEL = {"base", "model"}
BELOW_EXEC = {
    "base": set(),
    "model": {"base"},
    "graph": MODEL,
    "plan": MODEL,
    "verify": MODEL,
    "ptx": {"base"},
    "threads": {"base"},
    "backend": MODEL | {"ptx"},
    "check": MODEL | {"backend", "ptx"},
    "inspect": MODEL,
    "observe": MODEL | {"inspect", "threads"},
}
MAY_INCLUDE = {
    **BELOW_EXEC,
    "exec": set(BELOW_EXEC),
    "live": {*BELOW_EXEC, "exec"},
    "mpi": {"base"},
    "nccl": {"base"},
    "python": set(),
    "package": {"base"},
}
# The folders of plan/, each after those that it may include.
PASS_FOLDERS = ["lower", "order", "place", "memory", "issue", "replay",
                "scopes", "device_loop"]


def sources(folder=""):
    """Each file's path from runtime/, and its text without comments."""
    paths = sorted((RUNTIME / folder).rglob("*.[ch]"))
    assert paths, f"no sources in runtime/{folder}"
    for path in paths:
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
        yield path.relative_to(RUNTIME), code


def includes(code):
    return re.findall(r'^\s*#\s*include\s*["<](.+)[">]', code, flags=re.M)


class Layout(unittest.TestCase):
    def test_includes_follow_the_layers(self):
        for path, code in sources():
            allowed = MAY_INCLUDE[path.parts[0]] | {path.parts[0], "package"}
            for name in includes(code):
                folder = name.split("/")[0]
                with self.subTest(file=str(path), includes=name):
                    self.assertNotEqual(folder, "..")
                    if folder in MAY_INCLUDE:
                        self.assertIn(folder, allowed)

    def test_the_manual_has_the_same_table(self):
        page = (ROOT / "docs" / "architecture.md").read_text()
        rows = re.findall(r"^\| `(\w+)/` \|.*\| (.*) \|$", page, flags=re.M)
        phrases = {"Nothing": set(), "All the above": set(BELOW_EXEC),
                   "exec, and all above that": {*BELOW_EXEC, "exec"}}
        self.assertEqual({folder: phrases.get(text, set(text.split(", ")))
                          for folder, text in rows}, MAY_INCLUDE)

    def test_the_passes_include_only_earlier_passes(self):
        for path, code in sources("plan"):
            if len(path.parts) > 2:
                allowed = PASS_FOLDERS[:PASS_FOLDERS.index(path.parts[1]) + 1]
            else:  # The passes share the files at the top, except their table.
                allowed = PASS_FOLDERS if path.name == "passes.c" else []
            for name in includes(code):
                parts = name.split("/")
                if parts[0] == "plan" and len(parts) > 2:
                    with self.subTest(file=str(path), includes=name):
                        self.assertIn(parts[1], allowed)

    def test_the_planner_has_no_thread_or_clock(self):
        impure = {"uv.h", "pthread.h", "threads.h", "time.h", "sys/time.h"}
        for path, code in sources("plan"):
            with self.subTest(file=str(path)):
                self.assertFalse(impure.intersection(includes(code)))

    def test_no_condition_variable_is_signalled(self):
        """base/wait_set.h says why."""
        for path, code in sources():
            with self.subTest(file=str(path)):
                self.assertNotIn("cond_signal", code)

    def test_only_the_cuda_backend_and_nccl_name_cuda(self):
        cuda = r"<cuda\w*\.h>|\bCU[a-z]\w+|\bcu(?:da)?[A-Z]\w+"
        for path, code in sources():
            if not str(path).startswith(("backend/cuda/", "nccl/device.")):
                with self.subTest(file=str(path)):
                    unquoted = re.sub(r'"(?:\\.|[^"\\\n])*"', "", code)
                    self.assertEqual(re.findall(cuda, unquoted), [])
