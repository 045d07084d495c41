"""A driver keeps the defaults of the libpq that the wheel displaces."""

import socket

import pytest
from environments import ASK, in_mount_namespace

from support.kerberos import CONFIGURATION, REALM
from support.tls import write_files

binaries = pytest.mark.parametrize("driver", ["binary", "psycopg2-binary"], indirect=True)
others = pytest.mark.parametrize("driver", ["ctypes", "psycopg2"], indirect=True)
with_binary = pytest.mark.parametrize("driver", ["binary"], indirect=True)

PLACES = ["etc", "etc/postgresql", "etc/postgresql-common", "usr/local/pgsql/etc"]


@pytest.fixture
def distribution(home, env):
    """`under=distribution(marker)` gives a program an /etc with that file, and service files."""
    del env["PGSYSCONFDIR"]

    def distribution(marker):
        services = {f"{at}/pg_service.conf": f"[listed]\nuser={at}\n".encode() for at in PLACES}
        write_files(home / "root", {f"etc/{marker}": b"", **services})
        return in_mount_namespace(
            "cp /etc/ld.so.cache root/etc; mount -n --bind root/etc /etc;"
            "mount -n --bind root/usr/local /usr/local"
        )

    return distribution


@pytest.fixture
def directories(python, driver, distribution):
    code = f"import defaults; print(*defaults.directories('{driver.module}'))"
    return lambda marker, **env: python(code, under=distribution(marker), **env)


@binaries
@pytest.mark.parametrize("marker", ["unknown-release", "redhat-release", "arch-release"])
def test_a_binary_driver_has_debians_directories_everywhere(directories, venv, marker):
    run = directories(marker)
    assert (run.stdout, run.stderr) == ("/var/run/postgresql etc/postgresql-common\n", "")
    assert run.libpqs == {venv.library}
    assert directories(marker, OXIPQ_DISABLE="1").stdout == run.stdout


@others
def test_another_driver_has_the_platforms(directories, venv):
    run = directories("NIXOS")
    assert (run.stdout, run.stderr) == ("/run/postgresql etc/postgresql\n", "")
    assert run.libpqs == {venv.library}


@others
def test_on_an_unknown_distribution_it_keeps_its_own_libpq(directories, driver):
    run = directories("unknown-release")
    assert run.stdout == directories("unknown-release", OXIPQ_DISABLE="1").stdout != ""
    reason = "this distribution's default directories are not known"
    assert run.stderr == f"oxipq: {driver.label} keeps its own libpq: {reason}\n"


@others
def test_on_an_unknown_distribution_with_no_libpq(python, distribution, system_libpq, on_oxipq):
    hidden = in_mount_namespace(f"mount --bind /dev/null {system_libpq}")
    assert python(ASK, under=[*hidden, *distribution("unknown-release")]) == on_oxipq


def test_gssencmode(python, driver, venv):
    code = f"import defaults; print(*defaults.gssencmode('{driver.module}'))"
    default = "disable" if driver.label == "psycopg (binary)" else "prefer"
    run = python(code)
    assert (run.stdout, run.stderr, run.libpqs) == (f"{default} {default}\n", "", {venv.library})
    assert python(code, OXIPQ_DISABLE="1").stdout == run.stdout
    assert python(code, PGGSSENCMODE="require").stdout == f"{default} require\n"


@with_binary
@pytest.mark.parametrize("order", ["psycopg, psycopg2", "psycopg2, psycopg"])
@pytest.mark.parametrize("psycopg2", ["binary", "compiled"])
def test_two_drivers_each_keep_theirs(python, env, request, version, order, psycopg2):
    if psycopg2 == "compiled":
        env["PYTHONPATH"] += f":{request.getfixturevalue('compiled')}"
    code = f"""
import defaults, os, {order}
for driver in psycopg, psycopg2:
    conn = driver.connect(os.environ["TEST_CONNINFO"])
    print(defaults.gssencmode(driver.__name__)[1], conn.info.parameter_status("oxipq_version"))
"""
    run = python(code)
    assert (run.stdout, run.stderr) == (f"disable {version}\nprefer {version}\n", "")


@with_binary
def test_an_unused_ticket_costs_no_request_to_the_kdc(python, ticket, gss_server, home, on_oxipq):
    with socket.socket(type=socket.SOCK_DGRAM) as kdc:
        kdc.bind(("127.0.0.1", 0))
        text = CONFIGURATION.format(realm=REALM, port=kdc.getsockname()[1], directory=home)
        (home / "silent.conf").write_text(text)
        env = {**ticket, "KRB5_CONFIG": str(home / "silent.conf")}
        run = python(ASK, TEST_CONNINFO=gss_server.conninfo(), **env)
        with pytest.raises(BlockingIOError):
            kdc.recv(1, socket.MSG_DONTWAIT)
    assert run == on_oxipq


def test_the_environment_is_unchanged(python, driver):
    code = f"""
import subprocess
before = subprocess.check_output("/usr/bin/env")
import {driver.module}
print(subprocess.check_output("/usr/bin/env") == before)
"""
    assert python(code).stdout == "True\n"
