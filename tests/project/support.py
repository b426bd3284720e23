"""What the project's tests share. CTest sets the environment."""
import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KEDGE_BUILD", ROOT / "build"))
SAMPLES = BUILD / "samples"
CMAKE = os.environ.get("CMAKE", "cmake")
CC = os.environ.get("CC", "cc")
CXX = os.environ.get("CXX", "c++")
NVCC = os.environ.get("NVCC")
MPICC = os.environ.get("MPICC")
LAUNCH = ROOT / "samples" / "launch"


def run(*command, status=0, env=None, **options):
    """Runs a command, which must end with `status` unless that is None."""
    variables = {**os.environ, **(env or {})}
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True,
        errors="surrogateescape", timeout=300, env=variables, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(
            f"{done.args} ended with {done.returncode}, not {status}:\n"
            f"{done.stdout}{done.stderr}")
    return done


def sample(name, *arguments, backend="cpu", env=None, **options):
    env = {"KEDGE_BACKEND": backend, **(env or {})}
    return run(SAMPLES / name, *arguments, env=env, **options)


def build_for(name, backend):
    """The program and the environment that run a sample's plain kernels on
    "cpu", on the driver's test "double", or on "cuda"."""
    if backend == "double":
        driver = BUILD / "tests" / "double" / "driver"
        return (BUILD / "tests" / "project" / f"{name}_on_double",
                {"KEDGE_BACKEND": "cuda", "LD_LIBRARY_PATH": str(driver)})
    suffix = "_on_cpu" if backend == "cpu" and NVCC else ""
    return SAMPLES / (name + suffix), {"KEDGE_BACKEND": backend}


def plain_sample(name, *arguments, backend="cpu", env=None, **options):
    program, chosen = build_for(name, backend)
    return run(program, *arguments, env={**chosen, **(env or {})}, **options)


@functools.cache
def backends():
    """The CPU, and CUDA where it opens or where KEDGE_BACKEND demands it."""
    demanded = os.environ.get("KEDGE_BACKEND") == "cuda"
    opens = sample("devices", backend="cuda", status=None).stdout != ""
    return ("cpu", "cuda") if demanded or opens else ("cpu",)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def make_repository(copy, *folders):
    """Commits these folders and CMakeLists.txt, as they are now, to a new
    repository. Returns the commit."""
    for folder in folders:
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(ROOT / "CMakeLists.txt", copy)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in "init -b main", "add .", "commit -m kedge", "rev-parse @":
        done = run(*git, *command.split(), cwd=copy,
                   env={"GIT_CONFIG_GLOBAL": "/dev/null"})
    return done.stdout.strip()


class InFolder(unittest.TestCase):
    """Gives each test an empty folder."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
