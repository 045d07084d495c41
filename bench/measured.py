"""Measures a function, and prints the line that report.h describes."""

import re
import time
from collections.abc import Callable
from pathlib import Path


def _usage() -> list[float]:
    status = Path("/proc/self/status").read_text()
    memory = map(int, re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))
    return [time.monotonic(), time.process_time(), *memory]


def mapped_libpqs() -> set[str]:
    return set(re.findall(r"/\S*/libpq[-.]\S*", Path("/proc/self/maps").read_text()))


def measure(work: Callable[[], int]) -> None:
    """`work` returns a checksum."""
    before = _usage()
    checksum = work()
    used = [now - then for now, then in zip(_usage(), before, strict=True)]
    print(*used, checksum, *mapped_libpqs())
