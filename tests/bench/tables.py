"""The tables of a run, in Markdown that also reads well in a terminal."""
import re
from typing import Optional

from rows import Row
from targets import comparisons, limits

# A row goes into the first section whose expression matches its case.
SECTIONS = {
    "Empty tasks, µs a task": r"(chains?|stencil|fft|all)-\d+",
    "Tasks of a given length, µs a task": r".*-\d+us",
    "METG(50%) in µs, and the peak of tasks at once": r"metg-.*",
    "Mixed chains, µs a step": r"mixed-.*",
    "Cholesky, µs": r"cholesky-.*",
    "Round trips between two ranks, µs and GB/s": r"round-trip-.*",
    "Planning, µs and bytes a node": r"plan-.*",
    "Under load, µs of CPU time a call": r"load-.*",
    "Others: µs a task for host-only, and µs for pageable-in": r".*",
}
BESIDE = "peak_tasks_at_once", "bytes", "gb_per_s"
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


def cell(row: Row) -> str:
    if row.us is None:
        return "FAILED" if "error" in row.further else "absent"
    beside = [row.further.get(key) for key in BESIDE]
    return number(row.us) + "".join(f" ({number(value)})" for value in beside
                                    if isinstance(value, (int, float)))


def section_of(row: Row) -> str:
    return next(title for title, cases in SECTIONS.items()
                if re.fullmatch(cases, row.case, re.S))


def section_table(title: str, rows: list[Row]) -> str:
    cells = {(row.case, row.system): cell(row) for row in rows
             if row.case != "*" and section_of(row) == title}
    cases = dict.fromkeys(case for case, _ in cells)
    systems = dict.fromkeys(system for _, system in cells)
    return table(title, ["Case", *systems], [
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
             *(section_table(title, rows) for title in SECTIONS),
             gap_table(rows)]
    return "\n".join(filter(None, parts))
