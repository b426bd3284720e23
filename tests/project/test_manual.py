"""The manual's examples compile and run, and it leaves out no public name.

An example with a main function is a program, and the text block after it is
its output. One that starts with a declaration stands at file scope, and any
other is the body of a function; both may use what the preambles declare.
test_install.py builds those that are marked "c mpi" and "c nccl".
"""
import re
import unittest

from support import BUILD, CC, NVCC, ROOT, InFolder, run, write

PAGES = sorted((ROOT / "docs").glob("*.md"))
INCLUDE = ROOT / "include"
LIBRARY = BUILD / "runtime"
BLOCK = re.compile(r"^```([\w ]*)\n(.*?)^```\n", re.S | re.M)
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror",
          "-Wno-missing-field-initializers", "-Wno-unused-function",
          "-I", INCLUDE]
PASTED = {"kedge_add", "kedge_min", "kedge_max", "KEDGE_WITH_CPU",
          "KEDGE_WITHOUT_CPU"}  # macros make private names from these
PREAMBLE = """#include <kedge.h>
#include <kedge/kernel.h>
extern kedge_runtime *runtime;
extern kedge_graph *graph;
extern kedge_plan *plan;
extern kedge_run *run;
extern kedge_error error;
extern void *my_stream;
"""
CUDA_PREAMBLE = """enum { N = 1024 };
extern float *host_in, *host_out;
extern float *d_in, *d_soft, *d_soft_on_1, *d_sharp, *d_out;
extern cudaStream_t streams[2];
extern cudaEvent_t events[2];
extern kedge_view in, soft, out;
void retouch(float *);
"""


def examples(language):
    """Each one's code, under a #line that names its page, and its output."""
    found = []
    for page in PAGES:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            if block[1] == language:
                line = text.count("\n", 0, block.start(2)) + 1
                after = BLOCK.match(text, block.end() + 1)
                found.append((f'#line {line} "{page.name}"\n{block[2]}',
                              after and after[2]))
    assert found, f"no {language} examples"
    return found


def is_program(code):
    return "int main(" in code


def fragments(language):
    text = PREAMBLE + (CUDA_PREAMBLE if language == "cuda" else "")
    for index, (code, _) in enumerate(examples(language)):
        if is_program(code):
            continue
        declares = re.match(r".*\n(static|void|__global__) ", code)
        text += code if declares else f"void part{index}(void) {{\n{code}}}\n"
    return text


def programs():
    found = [each for each in examples("c") if is_program(each[0])]
    assert found, "no programs"
    return found


class Examples(InFolder):
    def test_fragments_of_c_compile(self):
        run(CC, *STRICT, "-fsyntax-only", "-xc", "-", input=fragments("c"))

    def test_programs_print_what_the_manual_says(self):
        program = self.folder / "program"
        for code, output in programs():
            run(CC, *STRICT, "-xc", "-", "-o", program, "-L", LIBRARY,
                f"-Wl,-rpath,{LIBRARY}", "-lkedge", input=code)
            for devices in ("0", "0,0,0"):
                with self.subTest(code.split("\n")[0], devices=devices):
                    done = run(program, cwd=self.folder, env={
                        "KEDGE_BACKEND": "cpu", "KEDGE_DEVICES": devices})
                    self.assertEqual(done.stdout, output)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_nvcc_compiles_its_fragments_and_the_programs(self):
        text = fragments("cuda")
        for index, (code, _) in enumerate(programs()):
            text += f"namespace program{index} {{\n{code}}}\n"
        source = write(self.folder / "examples.cu", text)
        run(NVCC, "-std=c++20", "-I", INCLUDE, "-c", source, cwd=self.folder)


def header_code():
    text = "".join(path.read_text() for path in sorted(INCLUDE.rglob("*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def public_names():
    """What the headers name, but for guards and the macros' own names."""
    code = re.sub(r"\w*##\w*", "", header_code())
    names = set(re.findall(r"\b(?:kedge|KEDGE)_\w*[^\W_]\b", code))
    return {name for name in names - PASTED if not name.endswith("_H")}


def public_structs():
    """Each struct's name, and its fields."""
    pattern = r"typedef struct (kedge_\w*[^\W_]) \{(.*?)\}"
    for name, body in re.findall(pattern, header_code(), flags=re.S):
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)
        yield name, set(re.findall(r"(\w+)(?:\[\d+\])?[,;]", body))


def words_in_code(markdown):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", markdown))))


class Reference(unittest.TestCase):
    text = (ROOT / "docs" / "reference.md").read_text()

    def test_it_has_each_public_name_and_no_other(self):
        listed = {word for word in words_in_code(self.text)
                  if word.lower().startswith("kedge_")}
        self.assertEqual(listed, public_names())

    def test_each_field_is_in_a_paragraph_with_its_struct(self):
        paragraphs = [words_in_code(each) for each in self.text.split("\n\n")]
        structs = dict(public_structs())
        self.assertIn("on_done", structs["kedge_run_desc"])
        for name, fields in structs.items():
            with self.subTest(name):
                beside = [words for words in paragraphs if name in words]
                self.assertEqual(fields.difference(*beside) - {"struct_size"},
                                 set())


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in titles}


class Links(unittest.TestCase):
    def test_relative_links_resolve(self):
        for page in (ROOT / "README.md", *PAGES):
            for link in re.findall(r"\]\(([^:)]+)\)", prose(page)):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                with self.subTest(page=page.name, link=link):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_lists_every_page(self):
        for page in PAGES:
            self.assertIn(f"(docs/{page.name}) |", prose(ROOT / "README.md"))
