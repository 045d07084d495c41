"""One wheel and one virtual environment serve most of these tests."""

import os
import platform
import tomllib
from pathlib import Path

import pytest
from environments import DRIVERS, PROGRAMS, Venv

from support.project import ROOT, make, output_of
from support.tree import Observed, observe


@pytest.fixture(scope="session")
def version():
    return tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    make("dist-wheel", f"DIST={dist}", f"ARCHITECTURES={platform.machine()}")
    (wheel,) = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="session")
def venv(wheel, tmp_path_factory):
    requirements = Path(__file__).with_name("requirements.txt")
    return Venv.create(tmp_path_factory.mktemp("venv"), wheel, "--requirement", requirements)


@pytest.fixture(scope="session")
def compiled(venv, tmp_path_factory):
    """A directory with a psycopg2 that was compiled against the system's libpq.so.5."""
    directory = tmp_path_factory.mktemp("compiled")
    # Unoptimised, it compiles several times faster.
    env = {"CFLAGS": "-O0 -g0", "PATH": "/usr/bin:/bin"}
    venv.pip("install", f"--target={directory}", "psycopg2==2.9.13", **env)
    return directory


@pytest.fixture(params=DRIVERS)
def driver(request):
    return DRIVERS[request.param]


@pytest.fixture
def env(environment, driver, server, request):
    """Chooses the driver and the server for programs/ask.py, and has no cargo on its PATH."""
    path = [PROGRAMS, *([request.getfixturevalue("compiled")] if driver.is_compiled_here else [])]
    return {
        **environment,
        **driver.env,
        # This machine may have a policy of its own.
        "OPENSSL_CONF": os.devnull,
        "PATH": "/nonexistent",
        "PYTHONPATH": ":".join(map(str, path)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TEST_DRIVER": driver.module,
        "TEST_CONNINFO": server.conninfo(),
    }


@pytest.fixture
def python(venv, env):
    """`python(code)` runs it in the shared environment. `under` is a command to start it with."""

    def python(code, *, under=(), **variables):
        return observe(*under, venv.python, "-c", code, env={**env, **variables})

    return python


@pytest.fixture
def on_oxipq(venv, version):
    """What a run of ASK gives on the wheel's library."""
    return Observed(0, f"{version}\n", "", {venv.library})


@pytest.fixture(scope="session")
def system_libpq():
    """The file that the name libpq.so.5 leads to without the wheel."""
    return Path(output_of("cc", "-print-file-name=libpq.so.5").strip()).resolve(strict=True)
