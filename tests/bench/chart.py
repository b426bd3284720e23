"""Draws each target's ratio as a bar on a logarithmic axis, in SVG."""
import math
from html import escape

from rows import Row
from tables import number
from targets import Comparison, comparisons

WIDTH, LEFT, RIGHT, TOP, LINE = 900, 390, 830, 76, 20
INK, GRID = "#24292f", "#d0d7de"
COLOURS = {True: "#2b6cb0", False: "#dd6b20", None: "#8c959f"}
KEY = {True: "target holds", False: "target missed", None: "a peer is absent"}


class Axis:
    """Whole powers of two, around 1 and all the given ratios."""

    def __init__(self, ratios: list[float]) -> None:
        self.powers = range(math.floor(math.log2(min(0.5, *ratios))),
                            math.ceil(math.log2(max(2, *ratios))) + 1)

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.powers[0]) / (len(self.powers) - 1)
        return LEFT + share * (RIGHT - LEFT)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" '
            f'fill="{INK}">{escape(words)}</text>')


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" '
            f'height="{height:.1f}" fill="{fill}"/>')


def heading(drawn: list[Comparison]) -> list[str]:
    parts = [text(12, 22, "How many times as fast as the peer kedge is"),
             box(12, 33, 2, 14, INK), text(20, 44, "target")]
    shown = [holds for holds in KEY if any(e.holds is holds for e in drawn)]
    for i, holds in enumerate(shown):
        parts += [box(90 + 130 * i, 34, 12, 12, COLOURS[holds]),
                  text(108 + 130 * i, 44, KEY[holds])]
    return parts


def grid(axis: Axis, height: float) -> list[str]:
    parts = []
    for ratio in (2.0 ** power for power in axis.powers):
        parts += [box(axis.x(ratio) - 0.5, TOP, 1, height, GRID),
                  text(axis.x(ratio), TOP - 6, f"{ratio:g}×", "middle")]
    return parts


def bar(axis: Axis, y: float, each: Comparison, ratio: float) -> list[str]:
    start, end = sorted([axis.x(1), axis.x(ratio)])
    return [text(12, y + 14, each.target.case),
            text(160, y + 14, f"{each.target.system} against {each.peer}"),
            box(start, y + 4, max(end - start, 1), 12, COLOURS[each.holds]),
            box(axis.x(each.target.factor) - 1, y + 2, 2, 16, INK),
            text(WIDTH - 12, y + 14, number(ratio) + "×", "end")]


def svg(rows: list[Row]) -> str:
    bars = [(each, each.ratio) for each in comparisons(rows) if each.ratio]
    if not bars:
        raise ValueError("no target has both sides measured: nothing to draw")
    axis = Axis([value for each, ratio in bars
                 for value in (ratio, each.target.factor)])
    height = TOP + LINE * len(bars) + 12
    parts = [box(0, 0, WIDTH, height, "#fff"),
             *heading([each for each, _ in bars]),
             *grid(axis, LINE * len(bars))]
    for i, (each, ratio) in enumerate(bars):
        parts += bar(axis, TOP + LINE * i, each, ratio)
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
            f'height="{height}" viewBox="0 0 {WIDTH} {height}" '
            'font-family="sans-serif" font-size="12">\n'
            + "\n".join(parts) + "\n</svg>\n")
