"""Says what was measured on what, and puts the figures into the docs."""

import ctypes
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.catalog import ROWS
from bench.chart import chart
from bench.headlines import headlines
from bench.model import Row
from bench.results import Result
from bench.tables import tables
from bench.turns import Plan
from postgres import Installation

PAGE = "performance.md"
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def describe_setup(command: str, stock: Installation, plan: Plan) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    huge_pages = re.findall(r"\[(\w+)\]", HUGE_PAGES.read_text()) if HUGE_PAGES.exists() else []
    facts = [
        f"{len(os.sched_getaffinity(0))} CPUs ({models[0] if models else platform.machine()})",
        f"{memory:.0f} GB",
        f"Linux {platform.release().partition('-')[0]}",
        f"transparent huge pages `{huge_pages[0] if huge_pages else 'never'}`",
        stock.config("version"),
        _openssl_version(stock),
        f"system calls counted by {plan.counter.name if plan.counter else 'nothing'}",
    ]
    return f"`{command}` on {', '.join(facts)}."


def _openssl_version(stock: Installation) -> str:
    """Of the one that both libraries run on."""
    beside = Path(stock.config("libdir"), "libcrypto.so.3")
    version = ctypes.CDLL(str(beside) if beside.exists() else beside.name).OpenSSL_version
    version.restype = ctypes.c_char_p
    return " ".join(version(0).decode().split()[:2])


def objection_to_publishing(results: Sequence[Result], rows: Sequence[Row]) -> str | None:
    if absent := [row.name for row in rows if row not in [result.row for result in results]]:
        return f"{len(absent)} rows have no result, such as {absent[0]}"
    if len({result.build for result in results}) > 1:
        return "the results are of different builds"
    if any(result.scale != 1 for result in results):
        return "some results are of a smaller scale"
    return None


def _marked_blocks(page: str) -> dict[str, str]:
    """What lies between each pair of markers, by section."""
    return dict(re.findall(r"<!-- bench (\S+) -->(.*?)<!-- end \1 -->", page, re.DOTALL))


def _grid(block: str) -> list[list[str]]:
    lines = (line for line in block.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def documented_rows(docs: Path) -> list[Row]:
    """The rows that the page's tables name. To publish another, add a line with its name."""
    page = docs / PAGE
    names = {
        f"{section}/{title}"
        for section, block in _marked_blocks(page.read_text()).items()
        for title, *_ in _grid(block)[2:]
    }
    if unknown := names - {row.name for row in ROWS}:
        raise SystemExit(f"{page} names rows that do not exist: {' '.join(sorted(unknown))}")
    return [row for row in ROWS if row.name in names]


def publish(results: Sequence[Result], docs: Path) -> None:
    """Refills the chart, the README's table, and the page's, which keep their rows and columns."""
    rows = documented_rows(docs)
    shown = [result for result in results if result.row in rows]
    page = docs / PAGE
    blocks = _marked_blocks(page.read_text())
    columns = {name: grid[0][1:] for name, block in blocks.items() if (grid := _grid(block))}
    _refill(page, tables(shown, columns))
    _refill(docs.parent / "README.md", {"headlines": headlines(shown)})
    if drawing := chart(shown):
        (docs / "performance.svg").write_text(drawing)


def _refill(page: Path, contents: Mapping[str, str]) -> None:
    text = page.read_text()
    blocks = _marked_blocks(text)
    for name, table in contents.items():
        opening = f"<!-- bench {name} -->"
        if name not in blocks:
            raise SystemExit(f"{page} lacks {opening} or <!-- end {name} -->")
        text = text.replace(opening + blocks[name], f"{opening}\n\n{table}\n\n")
    page.write_text(text)
