"""docs/runs.md describes the code as it is, and exec/ is no tangle."""
import re
import unittest

from support import ROOT
from test_layout import sources

PAGE = re.sub(r"```.*?```", "", (ROOT / "docs" / "runs.md").read_text(),
              flags=re.S)
CODE = "\n".join(code for _, code in sources())
DEFINITION = r"^(?!static\b)\w[^\n;(=]*?(\w+)\([^;{]*\) \{"
STRING = r'"(?:\\.|[^"\\\n])*"'  # A message may name a function.


class Page(unittest.TestCase):
    def test_each_function_that_it_names_is_defined(self):
        named = set(re.findall(r"`(\w+)\(\)`", PAGE))
        defined = re.findall(DEFINITION, CODE.replace("static ", ""), re.M)
        self.assertIn("kedge_plan_submit", named)
        self.assertEqual(named.difference(defined), set())

    def test_each_other_name_is_in_the_code(self):
        named = set(re.findall(r"`(\w+)`", PAGE))
        self.assertIn("RUN_QUEUED", named)
        self.assertEqual(named.difference(re.findall(r"\w+", CODE)), set())

    def test_it_lists_every_mutex(self):
        section = PAGE.split("\n## Locks\n")[1].split("\n## ")[0]
        mutexes = re.findall(r"mutex_t (\w+)(?:;| =)", CODE)
        mutexes.remove("raw")  # the one inside mutex_t
        self.assertIn("sleep_lock", mutexes)
        self.assertEqual(set(mutexes) - set(re.findall(r"`(\w+)`", section)),
                         set())
        self.assertEqual(section.count("`lock` in"), mutexes.count("lock"))


class Calls(unittest.TestCase):
    def test_only_the_files_that_continue_a_run_call_in_a_circle(self):
        """A run starts steps, and the end of a step, a task or an
        iteration takes it on."""
        files = {path.name: re.sub(STRING, "", code)
                 for path, code in sources("exec") if path.suffix == ".c"}
        home = {function: name for name, code in files.items()
                for function in re.findall(DEFINITION, code, re.M)}
        reaches = {name: {home[word] for word in re.findall(r"\w+", code)
                          if word in home} - {name}
                   for name, code in files.items()}
        for middle in files:
            for reached in reaches.values():
                if middle in reached:
                    reached |= reaches[middle]
        self.assertEqual({name for name in files if name in reaches[name]},
                         {"constant_loads.c", "control.c", "lifecycle.c",
                          "steps.c", "pending.c"})
