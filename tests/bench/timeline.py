#!/usr/bin/env python3
"""Draws a window of a KEDGE_TRACE file as an SVG."""
import argparse
import json
import math
import sys
from collections import defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Iterator

WIDTH, LEFT, RIGHT, TOP, ROW, LINE = 960, 150, 24, 44, 18, 20
THINNEST = 1.5  # so that a short kernel still shows
CHARACTER = 6.5
COLOURS = ["#4e79a7", "#59a14f", "#e15759", "#f28e2b", "#b07aa1", "#76b7b2",
           "#edc948", "#9c755f", "#ff9da7"]
OTHER, OTHER_COLOUR = "other", "#a0a0a0"
MOVES = {"upload", "download", "copy"}


@dataclass(frozen=True)
class Span:
    track: tuple[int, int]
    kind: str
    start: float  # in milliseconds from the first span
    end: float


@dataclass(frozen=True)
class Window:
    start: float
    end: float

    def x(self, time: float) -> float:
        share = (time - self.start) / (self.end - self.start)
        return LEFT + min(max(share, 0), 1) * (WIDTH - LEFT - RIGHT)


def kind_of(category: str, name: str) -> str:
    if category in MOVES:
        return category
    shown = "".join(c if c.isprintable() else " " for c in name[:24])
    return f"{shown} ({category})"


def read(path: Path) -> tuple[list[Span], dict[tuple[int, int], str]]:
    """The spans, and the name of each track."""
    events = json.loads(path.read_bytes())
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events
             if e["ph"] == "M" and e["name"] == "thread_name"}
    slices = [e for e in events if e["ph"] == "X"]
    origin = min((e["ts"] for e in slices), default=0)
    return [Span((e["pid"], e["tid"]), kind_of(e["cat"], e["name"]),
                 (e["ts"] - origin) / 1e3, (e["ts"] - origin + e["dur"]) / 1e3)
            for e in slices], names


def choose_colours(spans: list[Span]) -> dict[str, str]:
    """The kinds that take the most time get one each."""
    busy: dict[str, float] = defaultdict(float)
    for span in spans:
        busy[span.kind] += span.end - span.start
    return dict(zip(sorted(busy, key=lambda kind: -busy[kind]), COLOURS))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" '
            f'height="{height:.1f}" fill="{fill}"/>')


def axis(window: Window, bottom: float) -> Iterator[str]:
    rough = (window.end - window.start) / 10
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= rough)
    for tick in range(math.ceil(window.start / step),
                      math.floor(window.end / step) + 1):
        x = window.x(tick * step)
        yield box(x - 0.5, TOP - 4, 1, bottom - TOP + 8, "#dddddd")
        yield text(x, bottom + 18, f"{tick * step:g} ms",
                   'text-anchor="middle"')


def legend(colours: dict[str, str], top: float) -> tuple[list[str], float]:
    """Its shapes, and where it ends."""
    shapes, x, y = [], float(LEFT), top
    for kind, colour in colours.items():
        width = 34 + CHARACTER * len(kind)
        if x + width > WIDTH:
            x, y = LEFT, y + LINE
        shapes += [box(x, y, 12, 12, colour), text(x + 17, y + 10, kind)]
        x += width
    return shapes, y + LINE


def draw(spans: list[Span], names: dict[tuple[int, int], str], window: Window,
         title: str) -> str:
    tracks = sorted({span.track for span in spans})
    tops = {track: TOP + ROW * row for row, track in enumerate(tracks)}
    bottom = TOP + ROW * len(tracks)
    colours = choose_colours(spans)
    shapes = [text(LEFT, 24, title, 'font-size="15" font-weight="bold"'),
              *axis(window, bottom)]
    shapes += [text(LEFT - 8, top + ROW - 6, names[track], 'text-anchor="end"')
               for track, top in tops.items()]
    # The longest go first, and so hide no short one.
    for span in sorted(spans, key=lambda span: span.start - span.end):
        x = window.x(span.start)
        width = max(window.x(span.end) - x - 0.5, THINNEST)
        shapes.append(box(x, tops[span.track] + 1, width, ROW - 3,
                          colours.get(span.kind, OTHER_COLOUR)))
    if any(span.kind not in colours for span in spans):
        colours[OTHER] = OTHER_COLOUR
    keys, height = legend(colours, bottom + 32)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
        f'height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}" '
        'font-family="sans-serif" font-size="12" fill="#222222">',
        box(0, 0, WIDTH, height, "#ffffff"), *shapes, *keys, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--start", type=float, default=0, metavar="MS",
                        help="from the first span")
    parser.add_argument("--length", type=float, default=math.inf, metavar="MS",
                        help="default: to the end")
    parser.add_argument("--title", default="")
    options = parser.parse_args()
    try:
        spans, names = read(options.trace)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot read a trace from {options.trace}: {error}")
    last = max((span.end for span in spans), default=0)
    window = Window(options.start, min(options.start + options.length, last))
    shown = [span for span in spans
             if span.end >= window.start and span.start <= window.end]
    if not shown or window.end <= window.start:
        sys.exit(f"nothing runs in that window: the trace lasts {last:g} ms")
    options.svg.write_text(draw(shown, names, window, options.title), "utf-8")


if __name__ == "__main__":
    main()
