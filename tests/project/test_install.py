"""Builds the README's program in each way that a user can get kedge."""
import json
import re
import shlex
import unittest

from support import BUILD, CC, CMAKE, NVCC, ROOT, InFolder, run, write

PROJECT = """cmake_minimum_required(VERSION 3.22)
project(user C)
%s
foreach(library kedge static)
  add_executable(with_${library} first.c)
  target_link_libraries(with_${library} PRIVATE kedge::${library})
endforeach()
"""


def readme_program():
    readme = (ROOT / "README.md").read_text()
    return re.search(r"^```c\n(.*?)^```", readme, flags=re.S | re.M)[1]


def without_opening_comment(program):
    return re.sub(r"\A/\*.*?\*/\n+", "", program, flags=re.S)


class Readme(unittest.TestCase):
    def test_its_program_is_the_first_sample(self):
        first = (ROOT / "samples" / "first.c").read_text()
        self.assertEqual(without_opening_comment(readme_program()),
                         without_opening_comment(first))


class User(InFolder):
    def setUp(self):
        super().setUp()
        self.source = write(self.folder / "first.c", readme_program())
        self.build = self.folder / "build"

    def check_program(self, program, shared, **env):
        printed = run(program, env={"KEDGE_BACKEND": "cpu", **env}).stdout
        self.assertEqual(printed, "z[999] = 2997\n")
        needs = run("readelf", "-d", program).stdout
        self.assertEqual("[libkedge.so" in needs, shared)

    def check_cmake_project(self, get_kedge, *options):
        write(self.folder / "CMakeLists.txt", PROJECT % get_kedge)
        run(CMAKE, "-GNinja", "-S", self.folder, "-B", self.build, *options)
        run(CMAKE, "--build", self.build)
        self.check_program(self.build / "with_kedge", shared=True)
        self.check_program(self.build / "with_static", shared=False)


class Installed(User):
    def setUp(self):
        super().setUp()
        run(CMAKE, "--install", BUILD, "--prefix", self.folder / "prefix")
        self.prefix = (self.folder / "prefix").rename(self.folder / "moved")
        self.libdir = next(self.prefix.rglob("libkedge.so")).parent

    def check_pkg_config(self, *compiler, options=(), shared=True, **env):
        search = {"PKG_CONFIG_PATH": str(self.libdir / "pkgconfig")}
        flags = run("pkg-config", "--cflags", "--libs", *options, "kedge",
                    env=search).stdout
        program = self.folder / "first"
        run(*compiler, self.source, "-o", program, *shlex.split(flags))
        self.check_program(program, shared, LD_LIBRARY_PATH=str(self.libdir),
                           **env)

    def test_find_package(self):
        self.check_cmake_project("find_package(kedge 0.1 REQUIRED)",
                                 f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_pkg_config(self):
        self.check_pkg_config(CC, "-std=c11", "-Wall", "-Wpedantic", "-Werror")

    def test_pkg_config_static(self):
        (self.libdir / "libkedge.so").unlink()
        self.check_pkg_config(CC, options=["--static"], shared=False)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_nvcc_on_the_default_backend(self):
        self.check_pkg_config(NVCC, "-x", "cu", "-std=c++20", KEDGE_BACKEND="")


class Subproject(User):
    def test_kedge_adds_no_flags_tests_or_samples(self):
        self.check_cmake_project(f'add_subdirectory("{ROOT}" kedge)',
                                 "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                                 "-DCMAKE_C_FLAGS=", "-DCMAKE_BUILD_TYPE=")
        listed = (self.build / "compile_commands.json").read_text()
        others = [entry for entry in json.loads(listed)
                  if not entry["file"].startswith(str(ROOT / "runtime"))]
        self.assertEqual([entry["file"] for entry in others],
                         [str(self.source)] * 2)
        for entry in others:
            self.assertNotRegex(entry["command"], r" -(W|D|O|f|std)")
