"""Says what was measured on what, and puts the figures into the docs."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from bench.chart import chart
from bench.results import Result
from bench.tables import tables
from bench.turns import Plan
from postgres import Installation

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
        f"system calls counted by {plan.counter.name if plan.counter else 'nothing'}",
    ]
    return f"`{command}` on {', '.join(facts)}."


def publish(results: Sequence[Result], docs: Path) -> None:
    """Replaces what lies between each section's markers, and the chart."""
    page = docs / "performance.md"
    text = page.read_text()
    for name, table in tables(results).items():
        opening, closing = f"<!-- bench {name} -->", f"<!-- end {name} -->"
        if opening not in text or closing not in text:
            raise SystemExit(f"{page} lacks {opening} or {closing}")
        before, after = text.partition(opening)[0], text.partition(closing)[2]
        text = f"{before}{opening}\n\n{table}\n\n{closing}{after}"
    page.write_text(text)
    if drawing := chart(results):
        (docs / "performance.svg").write_text(drawing)
