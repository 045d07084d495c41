"""Runs a program on our library, on stock, or on both to compare."""

import contextlib
import difflib
import itertools
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack

import pytest

from support.calls import Calls
from support.hints import without_hints
from support.library import Libraries, Library, LoaderLog
from support.memcheck import SLOWDOWN, Memcheck


class Surroundings(TypedDict, total=False):
    conninfo: str | Callable[[], str]
    """Becomes TEST_CONNINFO. A function, such as server.fresh_database, is called for each run."""
    env: Mapping[str, object]
    """Added to the hermetic environment. None removes a variable."""
    under: Sequence[str | Path]
    """A command that starts the program, such as strace."""


class Options(Surroundings, total=False):
    stdin: str | bytes
    timeout: float
    check: bool
    """Whether the exit status must be 0, which is the default."""


@dataclass(frozen=True)
class Run:
    """A finished process. Bytes that are not UTF-8 appear as \\xNN."""

    status: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Program:
    executable: Path
    libraries: Libraries
    environment: Mapping[str, str]
    preload: bool
    """For programs that we did not link: their RPATH would beat LD_LIBRARY_PATH."""
    calls: Calls | None = None
    """Where to record the functions that it calls."""
    under_valgrind: bool = False
    """Applies to the runs on our library."""
    build_for_stock: Callable[[], Path] | None = None
    """Where our library is a port, stock needs an executable of its own."""
    syscall_filter: Path | None = None
    """Starts the runs on our library, but for those that another command starts."""

    def on_ours(self, *arguments: object, **options: Unpack[Options]) -> Run:
        return self.run(self.libraries.ours, *arguments, **options)

    def on_stock(self, *arguments: object, **options: Unpack[Options]) -> Run:
        return self.run(self.libraries.stock, *arguments, **options)

    def compare(self, *arguments: object, **options: Unpack[Options]) -> Run:
        """Runs on both, requires the same status, stdout and stderr, and returns our run."""
        ours = self.on_ours(*arguments, **options)
        stock = self.on_stock(*arguments, **options)
        assert_same_text(stock.stdout, ours.stdout)
        assert_same_text(stock.stderr, ours.stderr)
        assert ours.status == stock.status, f"exit status {ours.status}, stock's {stock.status}"
        return ours

    def run(self, library: Library, *arguments: object, **options: Unpack[Options]) -> Run:
        stdin = options.pop("stdin", b"")
        timeout = options.pop("timeout", 60) * (SLOWDOWN if self.under_valgrind else 1)
        check = options.pop("check", True)
        surroundings: Surroundings = options
        with self.start(library, *arguments, **surroundings) as process:
            try:
                output = process.communicate(_as_bytes(stdin), timeout)
                problem = f"exited with {process.returncode}" if process.returncode else None
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = process.communicate()
                problem, check = f"still ran after {timeout} s", True
            stdout, stderr = (stream.decode(errors="backslashreplace") for stream in output)
            if check and problem:
                what = " ".join(map(str, [self.executable.name, *arguments]))
                report = f"{what} {problem} on {library.name}\n{stdout[-3000:]}\n{stderr[-6000:]}"
                pytest.fail(report, pytrace=False)
        return Run(process.returncode, stdout, stderr)

    @contextlib.contextmanager
    def start(
        self, library: Library, *arguments: object, **surroundings: Unpack[Surroundings]
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Starts the program with three pipes. Leaving the block kills it and its children."""
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        recording = bool(self.calls and self.calls.could_learn_from(self.executable, library))
        # A password command has its own session. It may outlive the kill, and add a loader log.
        with tempfile.TemporaryDirectory(prefix="oxipq-", ignore_cleanup_errors=True) as directory:
            loader = LoaderLog(Path(directory), bindings=recording)
            memcheck = Memcheck(Path(directory))
            is_checked = self.under_valgrind and library is self.libraries.ours
            under = [*surroundings.get("under", []), *(memcheck.command if is_checked else [])]
            is_filtered = False
            if self.syscall_filter and library is self.libraries.ours and not under:
                under, is_filtered = [self.syscall_filter], True
            executable = self.executable
            if self.build_for_stock and library is not self.libraries.ours:
                executable = self.build_for_stock()
            with subprocess.Popen(
                [*under, *library.toolchain.runner, executable, *words],
                cwd=self.environment["HOME"],
                env=self._environment(library, surroundings) | loader.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as process:
                try:
                    yield process
                finally:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    memcheck.assert_clean()
                    if is_filtered and process.poll() == -signal.SIGSYS:
                        pytest.fail(f"{executable.name} made a system call outside @system-service")
            if library.toolchain.has_loader_log:
                loader.assert_loaded_only(library)
            if self.calls and recording:
                self.calls.not_yet_called -= loader.calls_from(self.executable)

    def _environment(self, library: Library, surroundings: Surroundings) -> dict[str, str]:
        conninfo = surroundings.get("conninfo")
        variables = {
            **self.environment,
            "LD_PRELOAD": library.file if self.preload else None,
            "LD_LIBRARY_PATH": None if self.preload else library.libdir,
            "TEST_CONNINFO": conninfo() if callable(conninfo) else conninfo,
            **surroundings.get("env", {}),
        }
        return {name: str(value) for name, value in variables.items() if value is not None}


def assert_same_text(stock: str, ours: str, what: str = "the outputs") -> None:
    """Fails with the lines around the first difference. Only our hints may differ."""
    ours = without_hints(ours) if stock != ours else ours
    if stock == ours:
        return
    sides = stock.splitlines(keepends=True), ours.splitlines(keepends=True)
    first = next(n for n, (a, b) in enumerate(itertools.zip_longest(*sides)) if a != b)
    before, after = (side[max(first - 40, 0) : first + 30] for side in sides)
    lines = difflib.unified_diff(before, after, "stock", "ours", n=40)
    shown = "\n".join(line.rstrip("\n")[:400] for line in lines)
    pytest.fail(f"{what} differ from line {first + 1}:\n{shown}", pytrace=False)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
