"""systemd's `SystemCallFilter=@system-service`, under which the C programs run on our library."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.project import CAPI_TESTS, missing, output_of
from support.symbols import imports
from support.toolchain import CC


@dataclass(frozen=True)
class SyscallFilter:
    wrapper: Path
    """A command that runs its arguments, and has any call outside the group kill them."""
    forbidden: frozenset[str]

    def suits(self, executable: Path) -> bool:
        """A test's own program may need a forbidden call, such as mount or mincore."""
        return self.forbidden.isdisjoint(name.partition("@")[0] for name in imports(executable))


def calls_in(group: str) -> set[str]:
    listing = output_of("systemd-analyze", "syscall-filter", group, SYSTEMD_COLORS="0")
    members = [line.strip() for line in listing.splitlines()[1:]]
    calls = {name for name in members if name.isidentifier()}
    return calls.union(*(calls_in(name) for name in members if name.startswith("@")))


@pytest.fixture(scope="session")
def syscall_filter_if_any(tmp_path_factory: pytest.TempPathFactory) -> SyscallFilter | None:
    if not shutil.which("systemd-analyze"):
        return None
    directory, allowed = tmp_path_factory.mktemp("filter"), calls_in("@system-service")
    rules = (f"#ifdef SYS_{name}\nALLOW(SYS_{name})\n#endif\n" for name in sorted(allowed))
    (directory / "allowed.h").write_text("".join(rules))
    wrapper, source = directory / "syscall_filter", CAPI_TESTS / "integration/syscall_filter.c"
    # It is static, so that the loader's variables reach only the program.
    output_of(CC, "-static", f"-I{directory}", "-o", wrapper, source)
    # "syscall" is a call on MIPS, but here it is libc's way to make any.
    return SyscallFilter(wrapper, frozenset(calls_in("@known") - allowed - {"syscall"}))


@pytest.fixture(scope="session")
def syscall_filter(syscall_filter_if_any: SyscallFilter | None) -> SyscallFilter:
    return syscall_filter_if_any or missing("systemd-analyze, for its list of system calls")
