"""`pytest --valgrind`: the C programs run under Memcheck whenever they run on our library."""

from collections.abc import Iterable
from pathlib import Path

import pytest

from support.project import require_command

SLOWDOWN = 5
"""Time limits are this many times longer."""

OPTIONS = [
    "--quiet",
    "--leak-check=full",
    "--show-leak-kinds=definite,indirect",
    "--num-callers=30",
    # These two shorten the start of each process.
    "--read-inline-info=no",
    "--vgdb=no",
]


BULK = pytest.mark.no_valgrind("too much work")
REPEAT = pytest.mark.no_valgrind("another test takes the same paths")


def marking_bulk(scenarios: Iterable[str], *bulky: str) -> list[object]:
    """The scenarios, for pytest.mark.parametrize, with some marked as BULK."""
    return [pytest.param(name, marks=BULK) if name in bulky else name for name in scenarios]


def covers(item: pytest.Item) -> bool:
    runs_c = "program" in getattr(item, "fixturenames", [])
    return runs_c and not item.get_closest_marker("no_valgrind")


class Memcheck:
    """Checks one process and its forks. Their reports go to files, so that stderr stays theirs."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @property
    def command(self) -> list[str | Path]:
        return [require_command("valgrind"), *OPTIONS, f"--log-file={self._directory}/memcheck.%p"]

    def assert_clean(self) -> None:
        logs = self._directory.glob("memcheck.*")
        if report := "".join(log.read_text(errors="replace") for log in logs):
            pytest.fail(f"Valgrind reports:\n{report[:8000]}", pytrace=False)
