"""A driver obeys the OpenSSL configuration that its own libpq would have, or keeps that libpq."""

import pytest
from environments import in_mount_namespace

from support.tls import write_files

binaries = pytest.mark.parametrize("driver", ["binary", "psycopg2-binary"], indirect=True)
others = pytest.mark.parametrize("driver", ["ctypes", "psycopg2"], indirect=True)

PROTOCOL = """
import ask, os
conn = ask.driver.connect(os.environ["TEST_CONNINFO"])
cursor = conn.cursor()
cursor.execute("SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
print(*cursor.fetchone(), conn.info.parameter_status("oxipq_version"))
"""
MAIN = "openssl_conf = main\n[main]\n"
TLS = f"{MAIN}ssl_conf = ssl\n[ssl]\nsystem_default = policy\n[policy]\n"
OLD_TLS = f"{TLS}MaxProtocol = TLSv1.2\n"
FIPS_FLAG = (
    "mount -t tmpfs none /proc/sys; mkdir /proc/sys/crypto; echo 1 >/proc/sys/crypto/fips_enabled"
)


@pytest.fixture(autouse=True)
def over_tls(env, tls_server):
    env["TEST_CONNINFO"] = tls_server.conninfo(sslmode="require")


@pytest.fixture
def system(home, env):
    """`under=system(text)` gives a program a system whose OpenSSL has that configuration."""
    del env["OPENSSL_CONF"]

    def system(text):
        write_files(home, {"ssl/openssl.cnf": text.encode()})
        return in_mount_namespace("mount --bind ssl /usr/lib/ssl")

    return system


def test_the_systems_policy(python, driver, system, home, version):
    """It includes another file, as under Red Hat's crypto policies."""
    (home / "policy.config").write_text("TLS.MaxProtocol = TLSv1.2\n")
    under = system(f"{TLS}.include = {home}/policy.config\n")
    protocol = "TLSv1.3" if driver.bundles_libpq else "TLSv1.2"
    assert python(PROTOCOL, under=under, OXIPQ_DISABLE="1").stdout == f"{protocol} None\n"
    run = python(PROTOCOL, under=under)
    assert (run.stdout, run.stderr) == (f"{protocol} {version}\n", "")


def test_the_file_that_openssl_conf_names(python, home, version):
    (home / "old.cnf").write_text(OLD_TLS)
    assert python(PROTOCOL, OPENSSL_CONF="old.cnf", OXIPQ_DISABLE="1").stdout == "TLSv1.2 None\n"
    run = python(PROTOCOL, OPENSSL_CONF="old.cnf")
    assert (run.stdout, run.stderr) == (f"TLSv1.2 {version}\n", "")


@others
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{MAIN}alg_section = a\n[a]\ndefault_properties = fips=yes\n", "it turns FIPS mode on"),
        (f"{MAIN}providers = a\n[a]\nfips = b\n[b]\n", 'it names the provider "fips"'),
        (f"{MAIN}alg_section = a\n[a]\nrh-allow-sha1-signatures = no\n", "unknown option"),
        (f"{TLS}FromAPatch = on\n", "unknown cmd name"),
    ],
    ids=["fips=yes", "a provider", "a patched module", "a patched setting"],
)
def test_a_policy_that_cannot_be_obeyed(python, driver, system, system_libpq, text, reason):
    code = f"import defaults; print(defaults.libpq_of('{driver.module}').PQlibVersion() // 10000)"
    run = python(code, under=system(text))
    assert run.stdout == python(code, OXIPQ_DISABLE="1").stdout
    assert system_libpq in run.libpqs
    reason = f'cannot obey "/usr/lib/ssl/openssl.cnf": {reason}'
    assert run.stderr.startswith(f"oxipq: {driver.label} keeps its own libpq: {reason}\n")


@others
def test_oxipq_openssl_conf_takes_the_policys_place(python, system, home, version):
    (home / "old.cnf").write_text(OLD_TLS)
    run = python(PROTOCOL, under=system(f"{TLS}FromAPatch = on\n"), OXIPQ_OPENSSL_CONF="old.cnf")
    assert (run.stdout, run.stderr) == (f"TLSv1.2 {version}\n", "")


@pytest.mark.parametrize("sign", ["kernel", "variable"])
def test_fips_mode(python, driver, version, sign):
    if sign == "kernel":
        run = python(PROTOCOL, under=in_mount_namespace(FIPS_FLAG))
    else:
        run = python(PROTOCOL, OPENSSL_FORCE_FIPS_MODE="1")
    warning = f"oxipq: {driver.label} keeps its own libpq: the system is in FIPS mode\n"
    expected = (version, "") if driver.bundles_libpq else (None, warning)
    assert (run.stdout, run.stderr) == (f"TLSv1.3 {expected[0]}\n", expected[1])


@pytest.mark.parametrize("driver", ["ctypes"], indirect=True)
def test_a_binary_driver_that_came_first_lifts_neither(python, system, version):
    code = f"import psycopg2; {PROTOCOL}"
    assert python(code, under=system(OLD_TLS)).stdout == f"TLSv1.2 {version}\n"
    assert python(code, under=in_mount_namespace(FIPS_FLAG)).stdout == "TLSv1.3 None\n"


@binaries
def test_a_later_neighbour_of_a_binary_driver_keeps_the_policy(python, system, system_libpq):
    code = "import ask, ctypes; ctypes.CDLL('libpq.so.5')"
    assert system_libpq in python(code, under=system(OLD_TLS)).libpqs
