"""Runs clang-tidy on each source that a build compiles: tidy.py BUILD.

clang-tidy cannot read nvcc's commands, so those are rewritten for clang.
"""
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def toolkit_of(build: Path) -> Path:
    """Asks CMake, since the nvcc on the PATH may be a script elsewhere."""
    cache = (build / "CMakeCache.txt").read_text()
    (programs,) = re.findall(r"^CUDAToolkit_BIN_DIR:\w+=(.*)$", cache, re.M)
    return Path(programs).parent


def for_clang(nvcc: list[str], toolkit: Path, stubs: Path) -> list[str]:
    """Reads CUDA for the host, without the textures that CUDA 12 dropped."""
    (stubs / "texture_fetch_functions.h").touch()
    kept = []
    for before, word in zip(nvcc, nvcc[1:]):
        if word.startswith(("-I", "-D", "-std=")):
            kept.append(word)
        elif before == "-isystem":
            kept += [before, word]
        elif word.startswith("-isystem="):
            kept += word.split("=", 1)
    return ["clang++", "-xcuda", "--cuda-host-only", "-nocudalib",
            f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version",
            f"-isystem{toolkit}/include/cccl",  # nvcc adds this by itself
            "-Xclang", "-fcuda-allow-variadic-functions",  # for those headers
            f"-isystem{stubs}", "-D__CLANG_CUDA_TEXTURE_INTRINSICS_H__", *kept]


def write_database(build: Path, folder: Path) -> list[Path]:
    """Writes one command for each of the project's files, and lists them."""
    folder.mkdir(exist_ok=True)
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry.pop("command"))
        if Path(words[0]).name == "nvcc":
            words = [*for_clang(words, toolkit_of(build), folder), str(source)]
        if build not in source.parents:
            entries[source] = {**entry, "arguments": words}
    listed = json.dumps(list(entries.values()))
    (folder / "compile_commands.json").write_text(listed)
    return sorted(entries, key=os.path.getsize, reverse=True)


def passes(source: Path, database: Path) -> bool:
    # This one check can spend half a minute on the toolkit's own templates.
    slow = "-performance-unnecessary-value-param"
    checks = slow if source.suffix == ".cu" else ""
    done = subprocess.run(
        ["clang-tidy-14", "--quiet", f"--checks={checks}",
         "-p", str(database), str(source)],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(done.stdout, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    database = build / "for-clang"
    sources = write_database(build, database)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda file: passes(file, database), sources))
    print(f"clang-tidy: {passed} of {len(sources)} files pass")
    return 0 if sources and passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
