"""Installs the Python package from a git URL and from a wheel, and runs a
pipeline with each, outside the checkout."""
import os
import shutil
import sys
from importlib.machinery import PathFinder

from support import BUILD, ROOT, InFolder, make_repository, run

TOOLS = os.environ.get("KEDGE_PYTHON_TOOLS") or str(BUILD / "python-tools")
# This build only runs on the CPU, and optimizing would take twice as long.
QUICK_BUILD = {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CFLAGS": "-pipe",
               "CMAKE_ARGS": "-DKEDGE_CUDA=OFF"}


class Wheel(InFolder):
    def install(self, target, source):
        """Without the tools from tests/run, pip fetches its own."""
        has_tools = PathFinder.find_spec("scikit_build_core",
                                         [TOOLS, *sys.path])
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target",
            self.folder / target, "--cache-dir", self.folder / "cache", source,
            *(["--no-build-isolation", "--no-index"] if has_tools else []),
            env={"PYTHONPATH": TOOLS, "PIP_NO_CACHE_DIR": "", **QUICK_BUILD})
        return self.folder / target

    def test_from_a_git_url_and_from_the_wheel(self):
        """pip keeps the wheel of a URL that names a commit, so one build
        serves both."""
        repository = self.folder / "repository"
        commit = make_repository(repository, "include", "runtime")
        url = f"git+{repository.as_uri()}@{commit}#subdirectory=runtime/python"
        from_git = self.install("from_git", url)
        shutil.rmtree(repository)
        (wheel,) = (self.folder / "cache").rglob("*.whl")
        self.assertRegex(wheel.name, r"^kedge-[\d.]+-cp311-abi3-linux_")
        program = shutil.copy(ROOT / "samples" / "first.py", self.folder)
        for site in from_git, self.install("from_wheel", wheel):
            done = run(sys.executable, program, cwd=self.folder, env={
                "PYTHONPATH": str(site), "KEDGE_BACKEND": "cpu"})
            self.assertEqual(done.stdout, "z[999] = 2997\n")
            for name in "py.typed", "_native.pyi":
                self.assertTrue((site / "kedge" / name).exists(), name)
            needs = run("ldd", site / "kedge" / "_native.abi3.so").stdout
            self.assertIn(f"libuv.so.1 => {site}/kedge/libs/", needs)
            self.assertNotIn("libkedge", needs)
