"""The checkout, and what the tests need from the machine."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[2]
CAPI_TESTS = ROOT / "capi-tests"
PROGRAMS = ROOT / "tests/integration/programs"


def missing(what: str) -> NoReturn:
    """Skips the test for want of a prerequisite. In CI, conftest.py makes any skip a failure."""
    pytest.skip(f"needs {what}")


def require_command(name: str) -> Path:
    """The path of a command that the test cannot do without."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    return Path(shutil.which(name, path=search) or missing(f"the command {name}"))


def output_of(*command: str | Path, cwd: Path = ROOT, **env: str) -> str:
    """Runs a build tool, which must succeed, in the user's own environment plus `env`."""
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True, timeout=900
    )
    if done.returncode != 0:
        words = " ".join(map(str, command))
        pytest.fail(f"{words} failed:\n{done.stdout}{done.stderr}", pytrace=False)
    return done.stdout


def make(*arguments: str) -> str:
    """Runs make, unaffected by the variables and flags of a make that started the tests."""
    return output_of("make", "--silent", *arguments, MAKEFLAGS="", DESTDIR="")
