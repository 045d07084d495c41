"""Says what was measured on what, and puts the figures into the docs."""

import ctypes
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from bench.chart import chart
from bench.model import Row
from bench.published import TABLES
from bench.results import Result
from bench.tables import runs, setups
from bench.turns import Plan
from postgres import Installation

PAGE = "performance.md"
BLOCK = re.compile(r"(<!-- bench (\S+) -->).*?(<!-- end \2 -->)", re.DOTALL)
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
        *([f"system calls counted by {plan.counter.name}"] if plan.counter else []),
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


def publish(results: Sequence[Result], docs: Path) -> None:
    """Refills the chart, and the tables of the page and the README."""
    by_name = {result.row.name: result for result in results}
    contents = {name: table.markdown(by_name) for name, table in TABLES.items()}
    contents["setup"] = f"{setups(results)}\n- Turns of each row: {runs(results)}."
    for page in docs / PAGE, docs.parent / "README.md":
        text = BLOCK.sub(lambda b: f"{b[1]}\n\n{contents[b[2]]}\n\n{b[3]}", page.read_text())
        page.write_text(text)
    if drawing := chart(results):
        (docs / "performance.svg").write_text(drawing)
