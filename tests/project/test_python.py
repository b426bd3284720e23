"""The Python samples, and the package's copy of kedge.h. tests/python has the
tests of what the package does."""
import ctypes
import re
import sys
import unittest
from importlib import import_module
from pathlib import Path

from support import BUILD, CC, NVCC, ROOT, InFolder, backends, run, write

FOLDER = ROOT / "samples" / "python"
PACKAGE = BUILD / "runtime" / "python"
sys.path.insert(0, str(PACKAGE))
kedge, abi = import_module("kedge"), import_module("kedge._abi")


def script(path, backend):
    return run(sys.executable, "-B", path, env={
        "PYTHONPATH": str(PACKAGE), "KEDGE_BACKEND": backend}).stdout


def layout_checks(name, struct):
    c_name = "kedge" + re.sub("([A-Z])", r"_\1", name).lower()
    yield f"sizeof({c_name}) == {ctypes.sizeof(struct)}"
    for field, _ in struct._fields_:
        if field == "(padding)":
            continue
        place, member = getattr(struct, field), field.rstrip("_")
        yield f"offsetof({c_name}, {member}) == {place.offset}"
        yield f"KEDGE_MEMBER_SIZE_({c_name}, {member}) == {place.size}"


def constant_checks():
    for status in kedge.Status:
        prefix = "KEDGE_ERROR_" if status else "KEDGE_"
        yield f"{prefix}{status.name} == {status.value}"
    for value, name in enumerate(abi.OUTCOMES):
        yield f"KEDGE_NODE_{name.upper().replace(' ', '_')} == {value}"
    for prefix, values in ("BACKEND", abi.BACKENDS), ("REDUCE",
                                                      abi.REDUCTIONS):
        for name, value in values.items():
            yield f"KEDGE_{prefix}_{(name or 'auto').upper()} == {value}"
    for name in kedge._elements.KEDGE_TYPES:
        short = re.sub(r"(b?f|u|i)\D*", r"\1", name).upper()
        yield f"KEDGE_{short} == {kedge._elements.element_of(name).kedge_type}"
    for name in "PINNED", "PENDING", "SKIP":
        yield f"KEDGE_{name} == {getattr(abi, name)}"
    yield f"KEDGE_DEVICE(0) == {abi.FIRST_DEVICE}"
    yield f"sizeof(kedge_stream) == {kedge._streams.STREAM.size}"
    yield f"sizeof(kedge_span) == {kedge._spans.SPAN.size}"


class Samples(InFolder):
    def test_the_first_needs_no_gpu(self):
        self.assertEqual(script(ROOT / "samples" / "first.py", "cpu"),
                         "z[999] = 2997\n")

    def test_a_failed_callback_costs_only_its_own_run(self):
        for backend in backends():
            self.assertRegex(
                script(FOLDER / "main.py", backend),
                r"-> \[2.0, 3.0, 4.0, 1.0\]\n.*ValueError.*take_roots.*\n"
                r".*-> \[6.0, 7.0, 8.0, 5.0\]\ncallbacks ran on: MainThread\n")

    @unittest.skipUnless(NVCC, "needs ptxas")
    def test_the_kernel_assembles(self):
        run(Path(NVCC).with_name("ptxas"), "-arch=sm_90", FOLDER / "axpy.ptx",
            "-o", self.folder / "axpy.cubin")


class Binding(InFolder):
    def test_the_structs_and_constants_match_the_header(self):
        checks = [check for name, struct in vars(abi).items()
                  if isinstance(struct, type) and hasattr(struct, "_fields_")
                  for check in layout_checks(name, struct)]
        self.assertGreater(len(checks), 300)
        source = write(self.folder / "layout.c", "".join(
            f'_Static_assert({check}, "{check}");\n'
            for check in (*checks, *constant_checks())))
        run(CC, "-fsyntax-only", "-include", ROOT / "include/kedge.h", source)

    def test_the_package_has_the_librarys_version(self):
        project = (ROOT / "runtime/python/pyproject.toml").read_text()
        self.assertIn(f'\nversion = "{kedge.__version__}"\n', project)
