"""Runs the programs of a built folder. harness.h has their command line."""
import os
import subprocess
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Callable, Iterator

from rows import Row

# Each program, and the systems that are reported if it cannot start.
PROGRAMS = {"bench-kedge": ["kedge", "kedge-prepared", "kedge-batched",
                            "kedge-first", "kedge-live", "kedge-unlimited"],
            "bench-cuda": ["cuda-graph", "cuda-graph-while", "stream",
                           "cuda-memcpy", "cusolver"],
            "bench-cudastf": ["cudastf"],
            "bench-taskflow": ["taskflow"],
            "bench-planning": ["kedge"],
            "bench-load": ["kedge"],
            "bench-declaring": ["kedge-cpp"],
            "bench-mpi": ["kedge", "mpi"],
            "bench-mpi-load": ["kedge"]}
TWO_RANKS = [str(Path(__file__).parents[2] / "samples/launch"), "2"]
LAUNCHERS = {"bench-mpi": TWO_RANKS, "bench-mpi-load": TWO_RANKS}
# Each of these systems gets a process of its own. After launches on several
# streams, the driver replays some graphs more slowly, so in a shared process
# the rows that come first would slow the later ones.
RUN_APART = "kedge-prepared", "kedge-live"

Chooser = Callable[[str], bool]


def chooser(globs: list[str]) -> Chooser:
    return lambda name: any(fnmatchcase(name, glob) for glob in globs)


def describe_machine() -> str:
    query = ["nvidia-smi", "--id=0", "--format=csv,noheader",
             "--query-gpu=name,driver_version"]
    try:
        name, driver = subprocess.check_output(query, text=True).split(", ")
        device = f"{name}, driver {driver.strip()}"
    except (OSError, ValueError, subprocess.CalledProcessError):
        device = "a machine with no GPU"
    if os.environ.get("KEDGE_BACKEND", "").lower() == "cpu":
        device += ", with kedge on its CPU backend"
    return f"{device}, {len(os.sched_getaffinity(0))} cores"


def listed(program: Path) -> list[tuple[str, str]]:
    """Raises FileNotFoundError if the program or a library is missing."""
    if not program.exists():
        raise FileNotFoundError(f"{program.name} is not built")
    done = subprocess.run([program, "--list"], capture_output=True, text=True)
    if done.returncode:
        why = done.stderr.strip().removeprefix(f"{program}: ")
        fault = FileNotFoundError if done.returncode == 127 else OSError
        raise fault(f"{program.name} cannot start: {why or done.returncode}")
    pairs = (line.partition("/") for line in done.stdout.split())
    return [(case, system) for case, _, system in pairs]


def output_of(command: list[str], seconds: float) -> tuple[str, str]:
    """What the program printed before it ended, and how it ended."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            output = child.communicate(timeout=seconds)[0]
            return output, f"ended with status {child.returncode}"
        except subprocess.TimeoutExpired:
            child.terminate()  # so that a launcher ends its ranks
            return child.communicate()[0], f"ran past {seconds:g} s"


def measure(program: Path, wanted: list[tuple[str, str]],
            seconds: float) -> Iterator[Row]:
    """Gives a row for each that is wanted, also if the program crashes."""
    started = time.monotonic()
    command = [*LAUNCHERS.get(program.name, []), str(program)]
    output, ending = output_of([*command, *map("/".join, wanted)], seconds)
    print(f"{program.name} {ending} after {time.monotonic() - started:.1f} s",
          file=sys.stderr)
    measured = {}
    for line in output.splitlines():
        try:
            row = Row.parse(line)
            measured[row.case, row.system] = row
        except ValueError:
            print(line, file=sys.stderr)
    for case, system in wanted:
        lost = Row(case, system, None, {"error": f"{program.name} {ending}"})
        yield measured.get((case, system), lost)


def run_all(folder: Path, is_case: Chooser, is_system: Chooser,
            seconds: float) -> Iterator[Row]:
    for name, systems in PROGRAMS.items():
        try:
            wanted = [(case, system) for case, system in listed(folder / name)
                      if is_case(case) and is_system(system)]
        except OSError as why:
            kind = "absent" if isinstance(why, FileNotFoundError) else "error"
            yield from (Row("*", system, None, {kind: str(why)})
                        for system in systems if is_system(system))
        else:
            apart = [[pair for pair in wanted if pair[1] == system]
                     for system in RUN_APART]
            others = [pair for pair in wanted if pair[1] not in RUN_APART]
            for group in filter(None, (*apart, others)):
                yield from measure(folder / name, group, seconds)
