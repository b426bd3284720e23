"""The tables of a run, in Markdown that also reads well in a terminal."""
import re
from typing import NamedTuple, Optional

from rows import Row
from targets import comparisons, limits


class Section(NamedTuple):
    """A row goes into the first section whose `cases` match its case."""
    title: str
    cases: str
    beside: str = ""  # a further figure, shown in brackets if the row has it


SECTIONS = [
    Section("Empty tasks, µs a task (launches in a run)",
            r"(chains?|stencil|fft|all)-\d+", "launches"),
    Section("Applications, µs a unit (launches in a run)",
            r"(cg|decoder|patches|changing|wavefront|elimination)-\d+",
            "launches"),
    Section("Sizes and loops, µs a token, request, level or iteration",
            r"decode|requests.*|bfs-road|cg-until"),
    Section("Kernels that never repeat, µs a kernel", r"irregular"),
    Section("Tasks of a given length, µs a task", r".*-\d+us"),
    Section("METG(50%) in µs (the peak of tasks at once)", r"metg-.*",
            "peak_tasks_at_once"),
    Section("Mixed chains, µs a step", r"mixed-.*"),
    Section("Cholesky, µs", r"cholesky-.*"),
    Section("Round trips between two ranks, µs (GB/s)", r"round-trip-.*",
            "gb_per_s"),
    Section("Planning, µs (bytes) a node", r"plan-.*", "bytes"),
    Section("Planning and verifying, µs (bytes) a node", r"verify-.*",
            "bytes"),
    Section("Planning overlapping views, µs (bytes) a node", r"growth-.*",
            "bytes"),
    Section("Calls under load, µs of CPU time a call", r"load-.*"),
    Section("Adding a node from C++, µs of CPU time", r"declare-.*"),
    Section("Others: µs a task for host-only, and otherwise µs", r".*"),
]
VERDICTS = {True: "yes", False: "NO", None: "unknown"}


def number(value: Optional[float]) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table(title: str, head: list[str], body: list[list[str]]) -> str:
    if not body:
        return ""
    lines = [[cell.replace("|", r"\|") for cell in line]
             for line in [head, *body]]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return f"### {title}\n\n" + "".join(
        "| " + " | ".join(map(str.ljust, line, widths)) + " |\n"
        for line in lines)


def target_table(rows: list[Row]) -> str:
    head = ["Case", "System", "µs", "Against", "µs", "Times as fast",
            "In each round", "Target", "Holds"]
    return table("Targets", head, [
        [each.target.case, each.target.system, number(each.us),
         each.peer + " (best)" * (len(each.target.peers) > 1),
         number(each.peer_us), number(each.ratio),
         ", ".join(map(number, each.round_ratios)), f"{each.target.factor:g}",
         VERDICTS[each.holds]] for each in comparisons(rows)])


def limit_table(rows: list[Row]) -> str:
    head = ["Case", "Figure", "Measured", "At most", "Holds"]
    return table("Targets for planning and load", head, [
        [each.case, each.what, number(each.value), f"{each.most:g}",
         VERDICTS[each.value <= each.most]] for each in limits(rows)])


def cell(row: Row, section: Section) -> str:
    if row.us is None:
        return "FAILED" if "error" in row.further else "absent"
    beside = row.further.get(section.beside)
    if not isinstance(beside, (int, float)):
        return number(row.us)
    shown = f"{beside:,.0f}" if beside == int(beside) else number(beside)
    return f"{number(row.us)} ({shown})"


def section_of(row: Row) -> Section:
    return next(section for section in SECTIONS
                if re.fullmatch(section.cases, row.case, re.S))


def section_table(section: Section, rows: list[Row]) -> str:
    cells = {(row.case, row.system): cell(row, section) for row in rows
             if row.case != "*" and section_of(row) == section}
    cases = dict.fromkeys(case for case, _ in cells)
    systems = dict.fromkeys(system for _, system in cells)
    return table(section.title, ["Case", *systems], [
        [case, *(cells.get((case, system), "") for system in systems)]
        for case in cases])


def gap_table(rows: list[Row]) -> str:
    gaps: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for kind in {"absent", "error"}.intersection(row.further):
            why = f"{kind}: {row.further[kind]}"
            gaps.setdefault((row.system, why), []).append(row.case)
    return table("Not measured", ["System", "Cases", "Why"], [
        [system, cases[0] + f" and {len(cases) - 1} more" * (len(cases) > 1),
         why] for (system, why), cases in gaps.items()])


def markdown(rows: list[Row]) -> str:
    machines = [f"Measured on {row.further['machine']}.\n" for row in rows
                if "machine" in row.further]
    parts = [*machines, target_table(rows), limit_table(rows),
             *(section_table(section, rows) for section in SECTIONS),
             gap_table(rows)]
    return "\n".join(filter(None, parts))
