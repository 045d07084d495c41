"""The headline ratios as an SVG bar chart."""

import math
from collections.abc import Iterator, Sequence

from bench.results import Metric, Result

HEADLINES = {
    "round-trip": "One query per round trip",
    "pipeline-20": "Pipeline, 20 deep",
    "pipeline-1000": "Pipeline, 1,000 deep",
    "rows-narrow": "Many narrow rows",
    "rows-wide": "Many wide rows",
    "rows-huge-value": "One huge value",
    "single-row": "Single-row mode",
    "copy-out-100B": "COPY out, 100 B rows",
    "copy-out-1M": "COPY out, 1 MB rows",
    "copy-in-100B": "COPY in, 100 B rows",
    "copy-in-1M": "COPY in, 1 MB rows",
}
SERVERS = {"replay": ("replay server", "#1f6fb2"), "real": ("real PostgreSQL", "#e69f00")}
PANELS: dict[Metric, str] = {"cpu": "Client CPU", "elapsed": "Elapsed time"}
MARGIN, LABELS, PANEL, GAP, TOP, LINE, BAR = 20, 190, 270, 50, 108, 34, 12
WIDTH = LABELS + len(PANELS) * (PANEL + GAP)
INK, MUTED, GRID = "#1f2328", "#59636e", "#e1e4e8"
# One outlier must not flatten the other bars. A longer one is cut, and keeps its figure.
LONGEST = 6


def chart(results: Sequence[Result]) -> str | None:
    """None if no headline row is among the results."""
    shown = [r for r in results if r.row.section in SERVERS and r.row.title in HEADLINES]
    titles = [title for title in HEADLINES if any(r.row.title == title for r in shown)]
    if not shown:
        return None
    bottom = TOP + LINE * len(titles)
    largest = max(result.ratio(metric).median for result in shown for metric in PANELS)
    limit = min(LONGEST, max(2, math.ceil(largest)))
    parts = [f'<rect width="{WIDTH}" height="{bottom + 36}" fill="white"/>', *_heading()]
    for line, title in enumerate(titles):
        parts.append(_text(LABELS - 12, TOP + LINE * line + 21, HEADLINES[title], anchor="end"))
    for panel, (metric, name) in enumerate(PANELS.items()):
        left = LABELS + panel * (PANEL + GAP)
        parts += _axes(name, left, bottom, limit)
        for result in shown:
            parts += _bar(result, metric, left, TOP + LINE * titles.index(result.row.title), limit)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 36}"'
            f' viewBox="0 0 {WIDTH} {bottom + 36}" font-family="Helvetica, Arial, sans-serif">',
            *parts,
            "</svg>\n",
        ]
    )


def _heading() -> Iterator[str]:
    yield _text(MARGIN, 32, "oxipq against stock libpq 18", size=17, weight="bold")
    yield _text(MARGIN, 54, "Stock's time divided by ours. Longer is better; 1× ties.", fill=MUTED)
    for place, (name, colour) in enumerate(SERVERS.values()):
        x = WIDTH - 270 + 120 * place
        yield f'<rect x="{x}" y="43" width="{BAR}" height="{BAR}" fill="{colour}"/>'
        yield _text(x + 18, 54, name)


def _axes(name: str, left: float, bottom: float, limit: int) -> Iterator[str]:
    yield _text(left, TOP - 14, name, weight="bold")
    for tick in range(limit + 1):
        x = left + PANEL * tick / limit
        stroke = MUTED if tick == 1 else GRID
        yield f'<path d="M{x:.1f} {TOP - 2}V{bottom + 2}" stroke="{stroke}"/>'
        yield _text(x, bottom + 18, f"{tick}×", size=11, fill=MUTED, anchor="middle")


def _bar(result: Result, metric: Metric, left: float, top: float, limit: int) -> Iterator[str]:
    ratio = result.ratio(metric).median
    y = top + 4 + (BAR + 1) * list(SERVERS).index(result.row.section)
    length = PANEL * min(ratio, limit) / limit
    _, colour = SERVERS[result.row.section]
    yield f'<rect x="{left}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'
    if ratio > limit:
        cut = f"M{left + length - 14} {y + BAR}l5 -{BAR}"
        yield f'<path d="{cut}" stroke="white" stroke-width="3"/>'
    # Clear of the line that marks a tie.
    yield _text(left + max(length, PANEL / limit) + 5, y + 10, f"{ratio:.2f}", size=11)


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
