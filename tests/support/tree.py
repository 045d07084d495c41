"""An installed tree, and programs built against it the way that a user would."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from support.library import LoaderLog
from support.project import CAPI_TESTS, output_of

CLIENT = CAPI_TESTS / "integration/installed.c"


@dataclass(frozen=True)
class Tree:
    prefix: Path

    @property
    def library(self) -> Path:
        return (self.prefix / "lib/libpq.so.5").resolve()

    @property
    def launcher(self) -> Path:
        return self.prefix / "bin/oxipq-run"

    @property
    def pkg_config_path(self) -> str:
        return str(self.prefix / "share/pkgconfig")

    def copy_to(self, prefix: Path) -> Self:
        return type(self)(shutil.copytree(self.prefix, prefix, symlinks=True))

    def pkg_config(self, *arguments: str) -> list[str]:
        path = self.pkg_config_path
        return shlex.split(output_of("pkg-config", "libpq", *arguments, PKG_CONFIG_PATH=path))

    def pg_config(self, *options: str) -> list[str]:
        return output_of(self.prefix / "bin/pg_config", *options).splitlines()

    def shared_flags(self) -> list[str]:
        return self.pkg_config("--cflags", "--libs")


@dataclass(frozen=True)
class Observed:
    """A finished process, and the libpqs that it and its children loaded."""

    status: int
    stdout: str
    stderr: str
    libpqs: set[Path]


def observe(*command: str | Path, env: Mapping[str, str], stdin: str = "") -> Observed:
    """Runs a command that, unlike a Program, is left to find its library by itself."""
    with tempfile.TemporaryDirectory(prefix="oxipq-") as directory:
        loader = LoaderLog(Path(directory))
        done = subprocess.run(
            command,
            cwd=env["HOME"],
            env={**env, **loader.env},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return Observed(done.returncode, done.stdout, done.stderr, loader.libpqs())


def assert_client_works(
    *command: str | Path, env: Mapping[str, str], conninfo: str, loads: set[Path]
) -> None:
    """Runs a build of CLIENT against a server that offers TLS."""
    run = observe(*command, env={**env, "TEST_CONNINFO": conninfo})
    assert run == Observed(0, "libpq 19.0, encrypted\n", "", loads), run
