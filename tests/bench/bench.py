"""Measures kedge beside CUDA Graphs, CUDASTF and Taskflow, in one run.

Without --built or --load it first builds what it can: KEDGE_BUILD names the
build folder, and KEDGE_BENCH_PEERS a prefix that holds the peers. It fails if
a result is wrong or a program is lost, but not for a target that is missed.
"""
import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Iterator

import chart
import programs
import tables
from rows import Row, load, median_rows, metg_rows


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run",
                                     description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], metavar="CASE",
        help="globs such as 'mixed-*'; default: all")
    add("--system", action="append", metavar="GLOB",
        help="only these systems; may be repeated")
    add("--json", action="store_true", help="print JSON lines, not tables")
    add("--save", type=Path, metavar="FILE", help="write the JSON lines here")
    add("--markdown", type=Path, metavar="FILE", help="write the tables here")
    add("--chart", type=Path, metavar="FILE", help="draw the targets in SVG")
    add("--rounds", type=int, default=3, metavar="N",
        help="how often the programs take turns; default: 3")
    add("--timeout", type=float, default=120, metavar="SECONDS",
        help="for each program; default: 120")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--build-only", action="store_true",
           help="build, and print the folder of the programs")
    source("--built", type=Path, metavar="FOLDER",
           help="run the programs in this folder, and build nothing")
    source("--load", type=Path, metavar="FILE",
           help="take the rows from saved JSON lines, and run nothing")
    return parser.parse_args()


def chosen_rows(options: argparse.Namespace) -> Iterator[Row]:
    """Of those that are measured now, the first also names the machine."""
    is_case = programs.chooser(options.cases)
    is_system = programs.chooser(options.system or ["*"])
    if options.load:
        yield from (row for row in load(options.load) if is_system(row.system)
                    and (row.case == "*" or is_case(row.case)))
        return
    if not options.built:
        raise ValueError("give --built or --load, or use tests/bench/run")
    if options.rounds < 1:
        raise ValueError(f"--rounds is {options.rounds}: give 1 or more")
    # One process can be tens of percent slower than the next, whatever it
    # runs, so each system gets several, and they take turns.
    taken: list[Row] = []
    try:
        for _ in range(options.rounds):
            for row in programs.run_all(options.built.resolve(), is_case,
                                        is_system, options.timeout):
                taken.append(row)
    finally:  # so that an interruption keeps what was measured
        rows = median_rows(taken)
        if rows:
            rows[0].further["machine"] = programs.describe_machine()
        yield from rows + metg_rows(rows)


def collect(options: argparse.Namespace) -> list[Row]:
    if options.save and options.load:
        raise ValueError("--save is for rows that are measured, not loaded")
    rows = []
    with ExitStack() as files:
        sinks = [sys.stdout] if options.json else []
        if options.save:
            sinks.append(files.enter_context(options.save.open("w")))
        for row in chosen_rows(options):
            rows.append(row)
            for sink in sinks:
                print(row.line(), file=sink, flush=True)
    return rows


def main() -> int:
    options = parse_options()
    if options.build_only:
        return 0  # `run` does the building
    rows = collect(options)
    report = tables.markdown(rows)
    if not options.json:
        print(report, end="")
    if all(row.case == "*" for row in rows):
        raise ValueError("no program has a row of those cases and systems")
    if options.markdown:
        options.markdown.write_text(report, encoding="utf-8")
    if options.chart:
        options.chart.write_text(chart.svg(rows), encoding="utf-8")
    return int(any("error" in row.further for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as why:
        print(why, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
