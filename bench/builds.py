"""The benchmark's own programs, each built when a row first needs it."""

import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from postgres import Installation
from support.compiler import CC
from support.project import ROOT

BENCH = ROOT / "bench"
FLAGS = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]


class Builds:
    """C programs go into `scratch`. What is slow to build is kept in `cache`."""

    def __init__(self, stock: Installation, scratch: Path, cache: Path) -> None:
        self._stock = stock
        self._scratch = scratch
        self._cache = cache

    @cached_property
    def workloads(self) -> Path:
        sources = sorted(BENCH.glob("workloads/*.c"))
        return self._compile("workloads", *sources, BENCH / "report.c", *self._stock_flags)

    @cached_property
    def replay(self) -> Path:
        return self._compile(
            "replay", *sorted(BENCH.glob("replay/*.c")), "-flto", "-lssl", "-lcrypto"
        )

    @cached_property
    def delay(self) -> Path:
        return self._compile("delay", BENCH / "delay.c")

    @cached_property
    def load(self) -> Path:
        return self._compile("load", BENCH / "load.c", BENCH / "report.c")

    @cached_property
    def odbc(self) -> Path:
        return self._compile("odbc", BENCH / "applications/odbc.c", BENCH / "report.c", "-lodbc")

    @cached_property
    def meter(self) -> Path:
        return self._compile("meter", BENCH / "meter.c")

    @cached_property
    def flushing_sync(self) -> Path:
        flags = ["-shared", "-fPIC", f"-I{self._stock.config('includedir')}"]
        return self._compile("flushing_sync.so", BENCH / "flushing_sync.c", *flags)

    @cached_property
    def peer(self) -> Path:
        build = [os.environ.get("CARGO", "cargo"), "build", "--release", "--locked"]
        subprocess.run(
            [*build, f"--target-dir={self._cache / 'peer'}"], cwd=BENCH / "peer", check=True
        )
        return self._cache / "peer/release/peer"

    @cached_property
    def python_packages(self) -> Path:
        directory, wanted = self._cache / "python", BENCH / "requirements.txt"
        installed = directory / wanted.name
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(
                f"Installing Django, and compiling psycopg and psycopg2, into {directory}",
                file=sys.stderr,
            )
            # A wheel in pip's cache may have been compiled without optimisation.
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--upgrade"]
            env = {"PATH": f"{self._stock.bindir}:{os.environ['PATH']}", "CFLAGS": "-O2 -g0"}
            command = [*pip, f"--target={directory}", f"--requirement={wanted}"]
            subprocess.run(command, env=os.environ | env, stdout=sys.stderr, check=True)
            installed.write_text(wanted.read_text())
        return directory

    @cached_property
    def _stock_flags(self) -> list[str]:
        """Built against stock and without an RPATH, as an existing program was."""
        headers, libraries = map(self._stock.config, ["includedir", "libdir"])
        return [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath-link,{libraries}", "-lpq"]

    def _compile(self, name: str, *inputs: str | Path) -> Path:
        subprocess.run([CC, *FLAGS, "-o", self._scratch / name, *inputs], check=True)
        return self._scratch / name
