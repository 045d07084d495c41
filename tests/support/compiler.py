"""Builds the C programs in capi-tests/ on first use."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from support import toolchain
from support.library import Library
from support.project import CAPI_TESTS, output_of

CC, CXX = toolchain.CC, toolchain.CXX
FLAGS = ["-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-g", "-O1", "-pthread"]
# Lazy binding is how support/calls.py sees which functions a program calls.
LINK_FLAGS = ["-rdynamic", "-Wl,-z,lazy"]


def source_of(name: str) -> Path:
    """A name is a path from capi-tests/. Without a suffix, it ends in .c."""
    return CAPI_TESTS / (name if Path(name).suffix else f"{name}.c")


def scenarios(name: str, but: Collection[str] = ()) -> list[str]:
    """The names in a program's scenario table, for pytest.mark.parametrize."""
    names = re.findall(r"\bSCENARIO\((\w+)\)", source_of(name).read_text())
    assert names, f"{name} has no scenarios"
    return [scenario for scenario in names if scenario not in but]


class Compiler:
    def __init__(self, library: Library, directory: Path) -> None:
        self._library = library
        self._directory = directory
        self._toolchain = library.toolchain
        self._flags = [*FLAGS, f"-I{library.includedir}", f"-I{CAPI_TESTS}", *self._toolchain.flags]
        if self._toolchain.is_musl:
            self._flags += ["-include", f"{CAPI_TESTS}/support/musl/glibc.h"]
        self._built: dict[tuple[str, ...], Path] = {}

    def build(self, names: Sequence[str], flags: Sequence[str]) -> Path:
        key = (*names, *flags)
        if key not in self._built:
            sources = [source_of(name) for name in names]
            executable = self._directory / str(len(self._built)) / sources[0].stem
            executable.parent.mkdir(exist_ok=True)
            compiler = self._toolchain.cxx if sources[0].suffix == ".cpp" else self._toolchain.cc
            inputs = [*sources, self._support, *self._toolchain.linking(self._library.libdir)]
            output_of(*compiler, *self._flags, *LINK_FLAGS, "-o", executable, *inputs, *flags)
            self._built[key] = executable
        return self._built[key]

    @cached_property
    def _support(self) -> Path:
        """An archive, so that a program gets only the parts that it calls."""
        sources = sorted((CAPI_TESTS / "support").glob("*.c"))
        if self._toolchain.is_musl:
            sources.append(CAPI_TESTS / "support/musl/glibc.c")
        output_of(*self._toolchain.cc, *self._flags, "-c", *sources, cwd=self._directory)
        objects = [f"{source.stem}.o" for source in sources]
        output_of("ar", "rcs", "support.a", *objects, cwd=self._directory)
        return self._directory / "support.a"
