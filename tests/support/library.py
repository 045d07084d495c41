"""The two libraries under comparison, and the proof of which one a process loaded."""

import re
from dataclasses import dataclass
from pathlib import Path

from postgres import HOW_TO_GET_18
from support.project import missing
from support.toolchain import NATIVE, Toolchain


@dataclass(frozen=True)
class Library:
    """An installed libpq with its headers."""

    name: str
    libdir: Path
    includedir: Path
    toolchain: Toolchain = NATIVE

    @property
    def file(self) -> Path:
        return self.libdir / "libpq.so.5"


class Libraries:
    """Both libraries. Only asking for stock skips a test, so that its run on ours still counts."""

    def __init__(self, ours: Library, stock: Library | None) -> None:
        self.ours = ours
        self._stock = stock

    @property
    def stock(self) -> Library:
        return self._stock or missing(f"stock libpq 18 to compare with: {HOW_TO_GET_18}")


class LoaderLog:
    """Has the dynamic loader record what a process and its children map."""

    def __init__(self, directory: Path, *, bindings: bool = False) -> None:
        self._directory = directory
        topics = "libs,bindings" if bindings else "libs"
        self.env = {"LD_DEBUG": topics, "LD_DEBUG_OUTPUT": str(directory / "loader")}

    def libpqs(self) -> set[Path]:
        logs = "".join(self._logs())
        paths = re.findall(r"calling init: (.*/libpq(?:-\w+)?\.so[.\d]*)$", logs, re.MULTILINE)
        return {Path(path).resolve() for path in paths}

    def assert_loaded_only(self, library: Library) -> None:
        loaded = self.libpqs()
        assert loaded == {library.file.resolve()}, f"wanted {library.file}, but loaded {loaded}"

    def calls_from(self, executable: Path) -> set[str]:
        """What was bound once the program had started: lazy binding does that at the first call."""
        program = re.escape(str(executable))
        binding = re.compile(rf"binding file {program} .*/libpq\.so\.5 .* symbol `(\w+)'")
        running = (log.partition(f"transferring control: {executable}")[2] for log in self._logs())
        return {name for log in running for name in binding.findall(log)}

    def _logs(self) -> list[str]:
        return [log.read_text(errors="replace") for log in self._directory.glob("loader.*")]
