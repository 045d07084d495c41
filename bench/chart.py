"""The headline ratios as an SVG bar chart."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.published import APPLICATIONS, CONTENDERS, ON_THE_REAL_SERVER, Ratio, Results, times
from bench.results import Metric, Result

MARGIN, LABELS, BARS, GAP, TOP, BOTTOM, BAR = 20, 150, 270, 50, 134, 514, 11
PANEL = LABELS + BARS + GAP
INK, MUTED, GRID = "#1f2328", "#59636e", "#e1e4e8"
# One outlier must not flatten the other bars. A longer one is cut, and keeps its figure.
LONGEST = 6


@dataclass(frozen=True)
class Panel:
    title: str
    colours: Mapping[str, str]
    """By the name of a bar in each group."""
    groups: Mapping[str, Sequence[Ratio]]


RIVALS = {
    "oxipq, settings on": "#1f6fb2",
    "Persistent mode": "#e69f00",
    "Local PgBouncer": "#6e7781",
    "Far PgBouncer": "#c3c9d0",
}
METRICS: tuple[Metric, ...] = ("elapsed", "cpu")
PANELS = [
    Panel(
        "One request, 1 ms from the server: elapsed time",
        RIVALS,
        {
            label: [Ratio(row, "elapsed", CONTENDERS[rival]) for rival in RIVALS]
            for label, row in APPLICATIONS.items()
        },
    ),
    Panel(
        "oxipq with no setting, on a local server",
        {"Elapsed time": "#1f6fb2", "Client CPU": "#8fc3ea"},
        {
            label: [Ratio(row, metric) for metric in METRICS]
            for label, row in ON_THE_REAL_SERVER.items()
        },
    ),
]


def chart(results: Sequence[Result]) -> str | None:
    """None if no headline row is among the results."""
    by_name = {result.row.name: result for result in results}
    bars = (bar for panel in PANELS for group in panel.groups.values() for bar in group)
    if not (ratios := [ratio for bar in bars if (ratio := bar.value(by_name))]):
        return None
    limit = min(LONGEST, max(2, math.ceil(max(ratios))))
    width, height = MARGIN + PANEL * len(PANELS), BOTTOM + 36
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(MARGIN, 32, "oxipq against stock libpq 18", size=17, weight="bold"),
        _text(MARGIN, 54, "Stock's time divided by each. Longer is better; 1× ties.", fill=MUTED),
    ]
    for place, panel in enumerate(PANELS):
        left = MARGIN + PANEL * place
        parts += [*_legend(panel, left), *_axes(left + LABELS, limit)]
        parts += _groups(panel, by_name, left + LABELS, limit)
    return "\n".join([*parts, "</svg>\n"])


def _legend(panel: Panel, left: float) -> Iterator[str]:
    yield _text(left, TOP - 48, panel.title, weight="bold")
    for place, (name, colour) in enumerate(panel.colours.items()):
        x, y = left + LABELS * (place % 2), TOP - 38 + 16 * (place // 2)
        yield f'<rect x="{x}" y="{y}" width="{BAR}" height="{BAR}" fill="{colour}"/>'
        yield _text(x + 17, y + 10, name, size=12)


def _axes(left: float, limit: int) -> Iterator[str]:
    for tick in range(limit + 1):
        x = left + BARS * tick / limit
        yield f'<path d="M{x:.1f} {TOP}V{BOTTOM}" stroke="{MUTED if tick == 1 else GRID}"/>'
        yield _text(x, BOTTOM + 16, f"{tick}×", size=11, fill=MUTED, anchor="middle")


def _groups(panel: Panel, results: Results, left: float, limit: int) -> Iterator[str]:
    spacing = (BOTTOM - TOP) / len(panel.groups)
    for line, (label, bars) in enumerate(panel.groups.items()):
        middle = TOP + spacing * (line + 0.5)
        yield _text(left - 10, middle + 4, label, anchor="end")
        for place, (bar, colour) in enumerate(zip(bars, panel.colours.values(), strict=True)):
            if ratio := bar.value(results):
                yield from _bar(
                    ratio, colour, left, middle + (BAR + 1) * (place - len(bars) / 2), limit
                )


def _bar(ratio: float, colour: str, left: float, y: float, limit: int) -> Iterator[str]:
    length = BARS * min(ratio, limit) / limit
    yield f'<rect x="{left}" y="{y:.1f}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'
    if ratio > limit:
        cut = f"M{left + length - 14} {y + BAR:.1f}l5 -{BAR}"
        yield f'<path d="{cut}" stroke="white" stroke-width="3"/>'
    # Clear of the line that marks a tie.
    yield _text(left + max(length, BARS / limit) + 5, y + 10, times(ratio), size=11)


def _text(
    x: float,
    y: float,
    text: str,
    *,
    size: int = 13,
    fill: str = INK,
    anchor: str = "start",
    weight: str = "normal",
) -> str:
    style = f'font-size="{size}" font-weight="{weight}" fill="{fill}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{text}</text>'
