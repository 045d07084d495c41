"""The wheel as a file: building, installing and removing it."""

import json
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from environments import (
    ASK,
    PROGRAMS,
    Venv,
    assert_manylinux_2_28,
    borrow_drivers,
    in_mount_namespace,
)

from support.notices import assert_notices
from support.project import ROOT, output_of
from support.tls import PASSWORD
from support.tree import Observed, observe

MACHINE = platform.machine()
README = (ROOT / "README.md").read_text()
with_binary = pytest.mark.parametrize("driver", ["binary"], indirect=True)


def test_auditwheel_accepts_the_tag(wheel, version):
    assert_manylinux_2_28(wheel, version, MACHINE)


def test_its_library_is_the_portable_one(venv):
    """So ../test_portable.py speaks for its directories, roots and OpenSSL."""
    built = Path(output_of("packaging/portable/build", MACHINE).strip())
    renamed = (built / "liboxipq.so").read_bytes().replace(b"\0libpq.so.5\0", b"\0liboxipq.5\0")
    assert venv.library.read_bytes() == renamed
    assert "soname: [liboxipq.5]" in output_of("readelf", "--dynamic", venv.library)


def test_it_has_notices_and_a_bill_but_claims_no_licence(wheel, version):
    info = zipfile.Path(wheel, f"oxipq-{version}.dist-info/")
    notices = (info / "licenses/THIRD-PARTY-NOTICES.txt").read_text()
    bill = (info / "sboms/sbom.cdx.json").read_text()
    assert_notices(notices, bill, target=f"{MACHINE}-unknown-linux-gnu", features="portable")
    assert (info / "licenses/RUST-NOTICES.html").exists()
    metadata = message_from_bytes((info / "METADATA").read_bytes())
    assert not {"License", "License-Expression", "Requires-Dist"} & set(metadata)


@with_binary
@pytest.mark.parametrize("roots", ["root.crt", "system"])
def test_pipeline_over_verified_tls(venv, env, tls_server, pki, home, version, roots):
    (home / "root.crt").write_bytes(pki.root.pem)
    (home / "stranger.crt").write_bytes(pki.stranger.pem)
    program = shutil.copy(PROGRAMS / "pipeline_over_tls.py", home)
    del env["PYTHONPATH"]

    def run(trusted):
        security = {"sslmode": "verify-full", "channel_binding": "require", "sslrootcert": trusted}
        launcher = []
        if roots == "system":
            security["sslrootcert"] = "system"
            # The platform's own bundle is replaced, in a mount namespace.
            script = f"mount --bind {trusted} /etc/ssl/certs/ca-certificates.crt"
            launcher = in_mount_namespace(script)
        conninfo = tls_server.conninfo(user="by_scram", password=PASSWORD, **security)
        return observe(*launcher, venv.python, program, str(tls_server.port), conninfo, env=env)

    output = f"ssl: TLSv1.3\nssl: TLSv1.3\nbinary 328350 TLSv1.3 {version}\nssl: TLSv1.3\n"
    assert run("root.crt") == Observed(0, output, "", {venv.library})
    assert "certificate verify failed" in run("stranger.crt").stderr


def test_the_readmes_commands_need_no_cargo(wheel, version, tmp_path):
    (script,) = re.findall(r"^(pip install .*?)^```", README, re.MULTILINE | re.DOTALL)
    (tmp_path / "target").mkdir()
    (tmp_path / "target/dist").symlink_to(wheel.parent)
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    commands = tmp_path / "venv/bin"
    output = output_of("/bin/sh", "-ec", script, cwd=tmp_path, PATH=str(commands))
    assert f"psycopg (binary): oxipq {version}, {tmp_path}/venv/" in output


@with_binary
def test_uninstalling_undoes_it(wheel, venv, env, version, tmp_path):
    own = Venv.create(tmp_path / "venv", wheel)
    env["PYTHONPATH"] += f":{borrow_drivers(venv, tmp_path)}"
    assert observe(own.python, "-c", ASK, env=env).stdout == f"{version}\n"
    own.pip("uninstall", "--yes", "oxipq")
    assert observe(own.python, "-c", ASK, env=env).stdout == "None\n"
    assert not list(own.root.rglob("oxipq*"))


@with_binary
def test_pip_packs_what_cargo_builds(wheel, venv, env, version, tmp_path):
    """Here cargo only pretends to compile. slow/ has the real build."""
    message = json.dumps(
        {"filenames": [shutil.copy(venv.library, tmp_path / "liboxipq.so")]}, default=str
    )
    cargo = tmp_path / "cargo"
    cargo.write_text(f"#!/bin/sh\n[ $1 = build ] || exec cargo \"$@\"\necho '{message}'\n")
    cargo.chmod(0o755)

    own = Venv.create(tmp_path / "venv", ROOT, CARGO=str(cargo))
    env["PYTHONPATH"] += f":{borrow_drivers(venv, tmp_path)}"
    assert observe(own.python, "-c", ASK, env=env) == Observed(0, f"{version}\n", "", {own.library})
    info = own.site / f"oxipq-{version}.dist-info"
    assert f"Tag: py3-none-linux_{MACHINE}\n" in (info / "WHEEL").read_text()


def test_building_without_cargo_says_so(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path]
    run = subprocess.run(command, cwd=ROOT, env={"PATH": ""}, capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stderr == "Building oxipq from source needs Rust's cargo on the PATH\n"
