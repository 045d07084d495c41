"""Virtual environments outside the checkout, and the drivers in them."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from support.project import output_of, require_command

PROGRAMS = Path(__file__).parent / "programs"
ASK = "import ask; print(ask.version())"


@dataclass(frozen=True)
class Venv:
    root: Path

    @classmethod
    def create(cls, root: Path, *requirements: str | Path, **env: str) -> Self:
        output_of(sys.executable, "-m", "venv", "--without-pip", root)
        venv = cls(root)
        venv.pip("install", *requirements, **env)
        return venv

    @property
    def python(self) -> Path:
        return self.root / "bin/python"

    @property
    def site(self) -> Path:
        (site,) = self.root.glob("lib/python*/site-packages")
        return site

    @property
    def library(self) -> Path:
        return self.site / "oxipq/libpq.so.5"

    def pip(self, *arguments: str | Path, **env: str) -> None:
        command = [sys.executable, "-m", "pip", f"--python={self.python}", "--quiet", *arguments]
        output_of(*command, cwd=self.root, **env)


@dataclass(frozen=True)
class Driver:
    module: str
    label: str
    """What warnings and `python -m oxipq` call it."""
    env: dict[str, str] = field(default_factory=dict)
    is_compiled_here: bool = False
    bundles_libpq: bool = False


# psycopg's C module is slow to compile, so tests/drivers, which has it already, tests that.
DRIVERS = {
    "ctypes": Driver("psycopg", "psycopg (ctypes)", {"PSYCOPG_IMPL": "python"}),
    "binary": Driver("psycopg", "psycopg (binary)", {"PSYCOPG_IMPL": "binary"}, bundles_libpq=True),
    "psycopg2": Driver("psycopg2", "psycopg2", is_compiled_here=True),
    "psycopg2-binary": Driver("psycopg2", "psycopg2", bundles_libpq=True),
}


def borrow_drivers(venv: Venv, parent: Path) -> Path:
    """A directory for PYTHONPATH with all that the environment has, except oxipq."""
    directory = parent / "borrowed"
    directory.mkdir()
    for entry in venv.site.iterdir():
        if not entry.name.startswith("oxipq"):
            (directory / entry.name).symlink_to(entry)
    return directory


def in_mount_namespace(script: str) -> list[str | Path]:
    """A command that runs the script's mounts, and then its arguments with the PATH that it got."""
    script = f'(PATH=/usr/bin:/bin:/sbin; {script}); exec "$@"'
    return [require_command("unshare"), "--map-root-user", "--mount", "/bin/sh", "-ec", script, "-"]


def assert_manylinux_2_28(wheel: Path, version: str, machine: str) -> None:
    assert wheel.name == f"oxipq-{version}-py3-none-manylinux_2_28_{machine}.whl"
    audit = json.loads(output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    kind, major, minor, audited = audit["overall_tag"].split("_", 3)
    assert (kind, audited) == ("manylinux", machine)
    assert (int(major), int(minor)) <= (2, 28)
