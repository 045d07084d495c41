"""Reads the JUnit reports that pytest and mocha write."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree


@dataclass(frozen=True)
class Report:
    passed: set[str]
    skipped: set[str]
    failed: dict[str, str]
    """What went wrong in each."""

    @classmethod
    def read(cls, path: Path) -> Self:
        report = cls(set(), set(), {})
        seen: Counter[str] = Counter()
        for case in ElementTree.parse(path).iter("testcase"):
            name = f"{case.get('classname')}::{case.get('name')}"
            # Mocha allows two tests of one name.
            seen[name] += 1
            if seen[name] > 1:
                name += f" ({seen[name]})"
            if problems := case.findall("failure") + case.findall("error"):
                report.failed[name] = "\n".join(problem.text or "" for problem in problems)
            elif case.find("skipped") is not None:
                report.skipped.add(name)
            else:
                report.passed.add(name)
        return report

    def regressions_from(self, other: Self) -> dict[str, str]:
        """The tests that passed in the other report and not in this one, with the reason."""
        lost = sorted(other.passed - self.passed)
        return {name: self.failed.get(name, "skipped, or never reached") for name in lost}

    def __str__(self) -> str:
        return f"{len(self.passed)} passed, {len(self.failed)} failed, {len(self.skipped)} skipped"
