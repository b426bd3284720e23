"""Builds the README's program in each way that a user can get kedge."""
import json
import re
import shlex
import shutil
import unittest
from pathlib import Path

from support import (BUILD, CC, CMAKE, CXX, LAUNCH, MPICC, NVCC, ROOT,
                     InFolder, make_repository, run, write)

CPACK = Path(CMAKE).with_name("cpack")
PROJECT = """cmake_minimum_required(VERSION 3.22)
project(user C CXX)
enable_testing()
%s
foreach(language c cpp)
  foreach(library kedge static)
    set(program ${language}_${library})
    add_executable(${program} first.${language})
    target_link_libraries(${program} PRIVATE kedge::${library})
    set_target_properties(${program} PROPERTIES CXX_STANDARD 20)
  endforeach()
endforeach()
"""
FETCH = """include(FetchContent)
FetchContent_Declare(kedge GIT_REPOSITORY "%s" GIT_TAG main)
FetchContent_MakeAvailable(kedge)
"""
MPI_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(user C CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(kedge REQUIRED COMPONENTS mpi)
foreach(language c cpp)
  add_executable(${language} ring.${language})
  target_link_libraries(${language} PRIVATE kedge::mpi)
endforeach()
"""
COMPILERS = [(CC, "-std=c11"), (CXX, "-xc++", "-std=c++20")]


def readme_program(language="c"):
    readme = (ROOT / "README.md").read_text()
    block = rf"^```{language}\n(.*?)^```"
    return re.search(block, readme, flags=re.S | re.M)[1]


def without_opening_comment(program):
    return re.sub(r'\A(/\*.*?\*/|""".*?""")\n+', "", program, flags=re.S)


class Readme(unittest.TestCase):
    def test_its_programs_are_the_first_samples(self):
        for language, suffix in ("c", "c"), ("cpp", "cpp"), ("python", "py"):
            first = (ROOT / "samples" / f"first.{suffix}").read_text()
            self.assertEqual(readme_program(language),
                             without_opening_comment(first))


class User(InFolder):
    def setUp(self):
        super().setUp()
        self.source = write(self.folder / "first.c", readme_program())
        write(self.folder / "first.cpp", readme_program())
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
        for language in "c", "cpp":
            self.check_program(self.build / f"{language}_kedge", shared=True)
            self.check_program(self.build / f"{language}_static", shared=False)


class Installation:
    """What must work wherever `install` has put kedge."""

    def setUp(self):
        super().setUp()
        self.install(self.folder / "prefix")
        moved = (self.folder / "prefix").rename(self.folder / "moved")
        self.prefix = next(moved.rglob("kedge.h")).parents[1]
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

    def test_pkg_config_shared_and_static(self):
        for compiler in COMPILERS:
            self.check_pkg_config(*compiler, "-Wall", "-Wpedantic", "-Werror")
        (self.libdir / "libkedge.so").unlink()
        for compiler in COMPILERS:
            self.check_pkg_config(*compiler, options=["--static"],
                                  shared=False)


class Installed(Installation, User):
    def install(self, prefix):
        run(CMAKE, "--install", BUILD, "--prefix", prefix)

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_nvcc_on_the_default_backend(self):
        self.check_pkg_config(NVCC, "-x", "cu", "-std=c++20", KEDGE_BACKEND="")

    def test_the_cpp_sample_builds_as_cpp17(self):
        self.source = ROOT / "samples" / "first.cpp"
        self.check_pkg_config(CXX, "-std=c++17", "-Wall", "-Wpedantic",
                              "-Werror")

    def build_page(self, component, compiler):
        """Builds the program of a component's page with CMake, as C and C++,
        and with pkg-config. Returns the three, and the output on the page."""
        page = (ROOT / "docs" / f"{component}.md").read_text()
        example = rf"^```c {component}\n(.*?)^```.*?^```text\n(.*?)^```"
        code, output = re.search(example, page, flags=re.S | re.M).groups()
        source = write(self.folder / "ring.c", code)
        write(self.folder / "ring.cpp", code)
        write(self.folder / "CMakeLists.txt",
              MPI_PROJECT.replace("mpi", component))
        run(CMAKE, "-GNinja", "-S", self.folder, "-B", self.build,
            f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", self.build)
        flags = run("pkg-config", "--cflags", "--libs", f"kedge-{component}",
                    env={"PKG_CONFIG_PATH": str(self.libdir / "pkgconfig")})
        run(compiler, "-Wall", "-Werror", source, "-o", self.build / "by_hand",
            *shlex.split(flags.stdout), f"-Wl,-rpath,{self.libdir}")
        return [self.build / name for name in ("c", "cpp", "by_hand")], output

    @unittest.skipUnless(MPICC, "needs MPI")
    def test_the_mpi_page_builds_its_program_in_both_ways(self):
        programs, output = self.build_page("mpi", MPICC)
        for program in programs:
            printed = run(LAUNCH, 3, program,
                          env={"KEDGE_BACKEND": "cpu"}).stdout
            self.assertCountEqual(printed.splitlines(), output.splitlines())

    @unittest.skipUnless((BUILD / "runtime/nccl/libkedge-nccl.so").exists(),
                         "needs NCCL")
    def test_the_nccl_page_builds_its_program_in_both_ways(self):
        programs, output = self.build_page("nccl", CC)
        doubles = f"{BUILD}/tests/nccl/library:{BUILD}/tests/double/driver"
        for program in programs:
            done = run(program, env={
                "KEDGE_BACKEND": "cuda", "LD_LIBRARY_PATH": doubles,
                "TMPDIR": str(self.folder)})
            self.assertEqual(done.stdout, output)


def package(generator, pattern, folder):
    run(CPACK, "-G", generator, "--config", BUILD / "CPackConfig.cmake",
        "-B", folder)
    return next(folder.glob(pattern))


class Tarball(Installation, User):
    def install(self, prefix):
        prefix.mkdir()
        tarball = package("TGZ", "*.tar.gz", self.folder)
        run("tar", "-xf", tarball, "-C", prefix)

    def test_it_leaves_out_mpi_and_cmake_says_so(self):
        self.assertEqual(list(self.prefix.rglob("*mpi*")), [])
        self.assertEqual(list(self.prefix.rglob("*nccl*")), [])
        write(self.folder / "CMakeLists.txt", MPI_PROJECT)
        refused = run(CMAKE, "-S", self.folder, "-B", self.build,
                      f"-DCMAKE_PREFIX_PATH={self.prefix}", status=1)
        self.assertIn("kedge has no component mpi", refused.stderr)


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs dpkg-dev")
class Deb(Installation, User):
    def install(self, prefix):
        deb = package("DEB", "*.deb", self.folder)
        depends = run("dpkg-deb", "--field", deb, "Depends").stdout
        self.assertIn("libuv1-dev", depends)
        self.assertIn("libc6", depends)
        run("dpkg-deb", "--extract", deb, prefix)


class Subproject(User):
    def test_fetched_kedge_adds_no_flags_tests_samples_or_packages(self):
        repository = self.folder / "repository"
        make_repository(repository, "include", "runtime", "samples", "tests")
        self.check_cmake_project(FETCH % repository.as_uri(),
                                 "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                                 "-DCMAKE_C_FLAGS=", "-DCMAKE_CXX_FLAGS=",
                                 "-DCMAKE_BUILD_TYPE=")
        listed = (self.build / "compile_commands.json").read_text()
        others = [entry for entry in json.loads(listed)
                  if "/kedge-src/runtime/" not in entry["file"]]
        self.assertCountEqual([Path(entry["file"]).name for entry in others],
                              ["first.c", "first.cpp"] * 2)
        for entry in others:
            self.assertNotRegex(entry["command"],
                                r" -(W|D|O|f|std(?!=gnu\+\+2))")
        tests = run(CPACK.with_name("ctest"), "-N", cwd=self.build).stdout
        self.assertIn("Total Tests: 0", tests)
        self.assertEqual(list(self.build.rglob("CPack*")), [])
