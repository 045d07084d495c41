"""Counts the system calls of any program, over all its threads."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

EVENT = "raw_syscalls:sys_enter"


@dataclass(frozen=True)
class Counter:
    name: str
    options: tuple[str, ...]
    total: str
    """A pattern that finds the count in the tool's report."""

    def command(self, report: Path) -> list[str]:
        return [shutil.which(self.name) or self.name, *self.options, "-o", str(report)]

    def read(self, report: Path) -> int:
        return int(re.findall(self.total, report.read_text(), re.MULTILINE)[0])


PERF = Counter("perf", ("stat", "-x,", "-e", EVENT), rf"^(\d+),.*{EVENT}")
STRACE = Counter("strace", ("-fc", "-Ucalls,name"), r"^\s*(\d+) total$")


def best_counter() -> Counter | None:
    """perf needs privileges. strace slows the client, which then finds more to read at once."""
    for counter in PERF, STRACE:
        if shutil.which(counter.name):
            trial = [*counter.command(Path(os.devnull)), "true"]
            if subprocess.run(trial, capture_output=True).returncode == 0:
                return counter
    return None
