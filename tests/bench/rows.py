"""The benchmark's rows: one for each case and system, kept as JSON lines."""
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Optional

SWEPT = "stencil-16", "stencil-128"


@dataclass
class Row:
    """`us` is None where `further` says "absent" or "error", and why."""
    case: str
    system: str
    us: Optional[float]
    further: dict[str, object] = field(default_factory=dict)

    @staticmethod
    def parse(line: str) -> "Row":
        """Raises ValueError for anything but a row."""
        fields = json.loads(line)
        try:
            case, system = fields.pop("case"), fields.pop("system")
            us = fields.pop("us")
            return Row(str(case), str(system),
                       None if us is None else float(us), fields)
        except (AttributeError, KeyError, TypeError):
            raise ValueError('a row needs "case", "system" and "us"') from None

    def line(self) -> str:
        return json.dumps({"case": self.case, "system": self.system,
                           "us": self.us, **self.further})


def load(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            rows += [Row.parse(line)] if line.strip() else []
        except ValueError as why:
            raise ValueError(f"{path}, line {number}: {why}") from None
    return rows


def median_rows(rows: Iterable[Row]) -> list[Row]:
    """For each case and system, its middle round, or one that went wrong."""
    rounds: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        rounds.setdefault((row.case, row.system), []).append(row)
    made = []
    for taken in rounds.values():
        gaps = [row for row in taken if row.us is None]
        if gaps:
            made.append(max(gaps, key=lambda row: "error" in row.further))
            continue
        middle = sorted(taken, key=lambda row: row.us or 0)[len(taken) // 2]
        middle.further["rounds"] = [row.us for row in taken]
        made.append(middle)
    return made


def sweep(rows: Iterable[Row], case: str, system: str) -> dict[int, float]:
    """The time for each task, by the length of the tasks."""
    points = {}
    for row in rows:
        found = re.fullmatch(rf"{case}(?:-(\d+)us)?", row.case)
        if found and row.system == system and row.us:
            points[int(found[1] or 0)] = row.us
    return dict(sorted(points.items()))


def metg(points: dict[int, float]) -> tuple[float, float]:
    """The shortest task that keeps half the peak throughput, and that peak.

    Throughput is how many tasks run at once: a task's length over the time
    for each task. That time is taken as linear between two lengths.
    """
    peak = max(length / us for length, us in points.items())
    surplus = [(length, length - us * peak / 2)
               for length, us in points.items()]
    for (short, below), (long, above) in zip(surplus, surplus[1:]):
        if below < 0 <= above:
            return short + (long - short) * below / (below - above), peak
    raise ValueError("a sweep starts with empty tasks")


def metg_rows(rows: list[Row]) -> list[Row]:
    """A sweep that stops at 10 us has not found the peak, and gives none."""
    derived = []
    for case in SWEPT:
        for system in dict.fromkeys(row.system for row in rows):
            points = sweep(rows, case, system)
            if 0 in points and max(points) >= 1000:
                us, peak = metg(points)
                derived.append(Row(f"metg-{case}", system, round(us, 3),
                                   {"peak_tasks_at_once": round(peak, 1)}))
    return derived
