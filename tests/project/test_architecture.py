"""The dumps in docs/architecture.md are what its program really gives."""
import re

from support import BUILD, CC, ROOT, InFolder, run

PAGE = (ROOT / "docs" / "architecture.md").read_text()
LIBRARY = BUILD / "runtime"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.S | re.M)


def pattern_of(excerpt):
    """A line of three dots stands for one or more lines that are left out."""
    return "".join(
        r"(?:.*\n)+?" if line.strip() == "..." else re.escape(line + "\n")
        for line in excerpt.splitlines())


class Dumps(InFolder):
    def test_the_page_shows_the_real_dump_of_each_main_pass(self):
        (code,) = blocks("c")
        program, dump = self.folder / "program", self.folder / "dump.txt"
        run(CC, "-I", ROOT / "include", "-xc", "-", "-o", program,
            "-L", LIBRARY, f"-Wl,-rpath,{LIBRARY}", "-lkedge", input=code)
        run(program, env={"KEDGE_BACKEND": "cpu", "KEDGE_DEVICES": "0",
                          "KEDGE_CHECK": "0", "KEDGE_DUMP": str(dump)})
        passes = re.split(r"^(?=== )", dump.read_text(), flags=re.M)[1:]
        excerpts = blocks("dump")
        self.assertEqual(len(excerpts), len(passes))
        for excerpt, real in zip(excerpts, passes):
            with self.subTest(excerpt.splitlines()[0]):
                self.assertTrue(re.fullmatch(pattern_of(excerpt), real), real)
