"""The recipes of docs/installing.md, with the portable tarball, in a Debian 11 file system."""

import os
import re
import shutil
import subprocess

import pytest

from support.project import ROOT, make, missing, output_of, require_command
from support.tls import PASSWORD, write_files

PACKAGES = "ca-certificates,gcc,libc6-dev,libjemalloc2,postgresql-client"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def recipe(language):
    page = (ROOT / "docs/installing.md").read_text()
    (text,) = re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return text


def inside(root, command, server=None, **env):
    """Runs a shell command. The server's socket appears where Debian's own would be."""
    mount = f"mount -n --bind {server.socket_directory} {root}/run/postgresql" if server else ":"
    enter = ["unshare", "--mount", "sh", "-ec", f'{mount}; exec chroot "$@"', "sh", root]
    env = {"PATH": PATH, **env}
    return subprocess.check_output([*enter, "sh", "-ec", command], env=env, text=True, timeout=120)


@pytest.fixture(scope="module")
def root(tmp_path_factory, pki):
    """Debian 11, which trusts the tests' root, after the steps of the container recipe."""
    if os.geteuid() != 0:
        missing("root, for debootstrap")
    root, dist = tmp_path_factory.mktemp("bullseye"), tmp_path_factory.mktemp("dist")
    options = ["--variant=minbase", f"--include={PACKAGES}", "bullseye", root]
    # What debootstrap mounts goes away with the namespace.
    output_of("unshare", "--mount", require_command("debootstrap"), *options)
    assert inside(root, "getconf GNU_LIBC_VERSION") == "glibc 2.31\n"
    (root / "run/postgresql").mkdir(exist_ok=True)
    write_files(root, {"usr/local/share/ca-certificates/tests.crt": pki.root.pem})
    inside(root, "update-ca-certificates")

    make("dist-portable", "ARCHITECTURES=x86_64", f"DIST={dist}")
    steps = dict(line.split(" ", 1) for line in recipe("dockerfile").splitlines())
    pattern, directory = steps["ADD"].split()
    (tarball,) = dist.glob(pattern)
    output_of("tar", "--extract", "--file", tarball, cwd=f"{root}{directory}")
    inside(root, steps["RUN"])
    assert steps["ENTRYPOINT"] == '["/opt/oxipq/bin/oxipq-run"]'
    return root


@pytest.fixture
def verified(tls_server):
    options = {"sslrootcert": "system", "channel_binding": "require"}
    return tls_server.conninfo(user="by_scram", password=PASSWORD, **options)


def test_psql_over_verified_tls(root, verified):
    """The psql of Debian 11 has a libpq that does not know sslrootcert=system."""
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    psql = f'/opt/oxipq/bin/oxipq-run psql -XAtc "{query}" "$DSN"'
    assert inside(root, psql, DSN=verified) == "t\n"


def test_psql_over_the_default_socket(root, tls_server):
    psql = rf"/opt/oxipq/bin/oxipq-run psql -X -U postgres -p {tls_server.port} -c '\echo :HOST'"
    assert inside(root, psql, server=tls_server) == "/var/run/postgresql\n"


def test_psql_with_jemalloc(root, verified):
    """Audited, it deadlocks. Only oxipq knows the connection string's sslrootcert=system."""
    psql = 'LD_PRELOAD=libjemalloc.so.2 /opt/oxipq/bin/oxipq-run psql -XAtc "SELECT 42" "$DSN"'
    assert inside(root, f"timeout 30 env {psql}", DSN=verified) == "42\n"


@pytest.mark.parametrize("link", ["-lpq -Wl,-rpath,/opt/oxipq/lib", "-l:libpq.a -pthread -ldl -lm"])
def test_a_pipeline_built_there(root, verified, link):
    shutil.copy(ROOT / "examples/pipeline.c", root)
    inside(root, f"cc -o pipeline pipeline.c -I/opt/oxipq/include -L/opt/oxipq/lib {link}")
    lines = inside(root, "./pipeline 300", DSN=verified).splitlines()
    assert [line.split()[-1] for line in lines[-3:]] == ["300", "300", "3"]


def test_systemd_accepts_the_unit(root):
    unit = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/usr/bin/app\n"
    units = {"app.service": unit.encode(), "app.service.d/oxipq.conf": recipe("ini").encode()}
    write_files(root / "etc/systemd/system", units)
    verify = [require_command("systemd-analyze"), "verify", f"--root={root}", "app.service"]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
