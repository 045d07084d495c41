"""How the C programs are built and started. `make test-ports` names other ways than the usual."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

CC = os.environ.get("CC", "cc")
CXX = os.environ.get("CXX", "c++")


@dataclass(frozen=True)
class Toolchain:
    cc: tuple[str, ...] = (CC,)
    cxx: tuple[str, ...] = (CXX,)
    runner: tuple[str, ...] = ()
    """A command that starts the programs, such as an emulator."""
    openssl: Path | None = None
    """The prefix of an OpenSSL to use in place of the system's."""
    is_static: bool = False
    is_musl: bool = False

    @property
    def flags(self) -> list[str]:
        if not self.openssl:
            return []
        # Unlike a RUNPATH, an RPATH also serves the libraries that the program loads.
        rpath = f"-Wl,--disable-new-dtags,-rpath,{self.openssl}/lib"
        return [f"-I{self.openssl}/include", f"-L{self.openssl}/lib", rpath]

    def linking(self, libdir: Path) -> list[str | Path]:
        if self.is_static:
            return ["-static", libdir / "libpq.a", "-lssl", "-lcrypto", "-lgcc_s"]
        return [libdir / "libpq.so"]

    @property
    def has_loader_log(self) -> bool:
        """Only glibc's loader keeps one. The other programs could not load stock libpq anyway."""
        return not self.is_musl and not self.is_static


NATIVE = Toolchain()


def add_options(parser: pytest.Parser) -> None:
    option = parser.getgroup("ports", "another build of the library").addoption
    option("--prefix", type=Path, help="an installed tree to test, in place of building one")
    option("--cc", type=shlex.split, default=[CC], help="the C compiler for that tree")
    option("--cxx", type=shlex.split, default=[CXX], help="the C++ compiler for that tree")
    option("--runner", type=shlex.split, default=[], help="a command that starts its programs")
    option("--openssl", type=Path, help="the prefix of the OpenSSL that it was built with")
    option("--musl", action="store_true", help="its libc is musl")
    option("--static", action="store_true", help="link its programs fully statically")


def chosen(config: pytest.Config) -> Toolchain:
    given = config.option
    commands = tuple(given.cc), tuple(given.cxx), tuple(given.runner)
    return Toolchain(*commands, given.openssl, is_static=given.static, is_musl=given.musl)


def covers(item: pytest.Item) -> bool:
    """A port runs the C programs, and has only its own OpenSSL."""
    return "program" in getattr(item, "fixturenames", []) and "system OpenSSL" not in item.name
