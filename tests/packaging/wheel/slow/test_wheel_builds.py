"""The builds that compile OpenSSL again. `make test-wheel-builds` runs these."""

import sys

import pytest
from environments import ASK, Venv, assert_manylinux_2_28, borrow_drivers

import conda_forge
from support.project import ROOT, make, missing, output_of, require_command
from support.tree import Observed, observe


@pytest.fixture(scope="module")
def arm_wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    make("dist-wheel", f"DIST={dist}", "ARCHITECTURES=aarch64")
    (wheel,) = dist.glob("*.whl")
    return wheel


@pytest.mark.parametrize("driver", ["binary"], indirect=True)
def test_pip_builds_it_from_a_git_url(venv, env, version, tmp_path):
    """Tests what is committed."""
    own = Venv.create(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    env["PYTHONPATH"] += f":{borrow_drivers(venv, tmp_path)}"
    assert observe(own.python, "-c", ASK, env=env) == Observed(0, f"{version}\n", "", {own.library})
    assert "libssl" not in output_of("readelf", "--dynamic", own.library)


def test_auditwheel_accepts_the_aarch64_wheel(arm_wheel, version):
    assert_manylinux_2_28(arm_wheel, version, "aarch64")


@pytest.mark.parametrize("driver", ["ctypes", "binary", "psycopg2-binary"], indirect=True)
def test_aarch64_under_qemu(arm_wheel, env, version, tmp_path):
    python = conda_forge.fetch("python=3.14", platform="linux-aarch64") or missing("micromamba")
    site = tmp_path / "site"
    options = ["--python-version=3.14", "--only-binary=:all:", f"--target={site}"]
    options += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 28)]
    drivers = ["psycopg[binary]==3.3.11", "psycopg2-binary==2.9.13"]
    output_of(sys.executable, "-m", "pip", "install", *options, arm_wheel, *drivers)

    qemu = [require_command("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
    code = f"import site; site.addsitedir('{site}'); {ASK}"
    run = observe(*qemu, python / "bin/python", "-c", code, env=env)
    assert run == Observed(0, f"{version}\n", "", {site / "oxipq/libpq.so.5"})
