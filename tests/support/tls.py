"""What the TLS tests share. conftest.py loads the fixtures."""

import os
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from cluster import Cluster
from support import wire
from support.certificates import Identity
from support.library import Libraries
from support.program import Program, Run, assert_same_text
from support.project import output_of
from support.scripted import Client

# Both halves, or the linker pairs the system's libcrypto with the libssl beside stock libpq.
WITH_OPENSSL = ["-Wl,--no-as-needed", "-lssl", "-lcrypto"]
PASSWORD = "secret"
# Each user stands for a policy of the server's.
RULES = """
hostssl   all only_tls     127.0.0.1/32 trust
hostnossl all only_plain   127.0.0.1/32 trust
hostssl   all by_cert      127.0.0.1/32 cert
host      all by_scram     127.0.0.1/32 scram-sha-256
host      all by_md5       127.0.0.1/32 md5
host      all by_password  127.0.0.1/32 password
host      all postgres     127.0.0.1/32 trust
"""
ROLES = [
    *(f"CREATE USER {name}" for name in ["only_tls", "only_plain", "by_cert"]),
    *(f"CREATE USER {name} PASSWORD '{PASSWORD}'" for name in ["by_scram", "by_password"]),
    "SET password_encryption = md5",
    f"CREATE USER by_md5 PASSWORD '{PASSWORD}'",
]

Case = tuple[str, str]
"""A conninfo, and a part of what capi-tests/encryption/tls_attempts.c must print for it."""


@dataclass(frozen=True)
class Pki:
    root: Identity
    server: Identity
    stranger: Identity
    """A root that has signed nothing of the server's."""


def server_files(identity: Identity, *chain: Identity) -> dict[str, bytes]:
    certificates = b"".join(each.pem for each in [identity, *chain])
    return {"server.crt": certificates, "server.key": identity.key_file()}


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, contents in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        path.chmod(0o600)


def hashed_name(issuer: Identity, directory: Path) -> str:
    """The stem under which OpenSSL looks for an issuer's files in a directory."""
    write_files(directory, {"hashed.crt": issuer.pem})
    return output_of("openssl", "x509", "-noout", "-hash", "-in", directory / "hashed.crt").strip()


def server_context(identity: Identity, directory: Path) -> ssl.SSLContext:
    """For a scripted server."""
    write_files(directory, {"scripted.pem": identity.pem + identity.key_file()})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "scripted.pem")
    return context


def accept_request(client: Client, reply: bytes = b"S") -> None:
    assert client.read_packet() == (wire.SSL_REQUEST, b"")
    client.send(reply)


@dataclass(frozen=True)
class Attempts:
    """Makes connections one after the other in one process, on ours and on stock."""

    program: Program
    env: Mapping[str, str]

    def compare(self, lines: Sequence[str], **env: object) -> Run:
        stdin, env = "\n".join(lines), {**self.env, **env}
        ours = self.program.on_ours("attempt", "tidily", stdin=stdin, env=env)
        stock = self.program.on_stock("attempt", stdin=stdin, env=env)
        assert_same_text(stock.stdout + stock.stderr, ours.stdout + ours.stderr)
        return ours

    def expect(self, *cases: Case, **env: object) -> Run:
        run = self.compare([conninfo for conninfo, _ in cases], **env)
        for (conninfo, expected), line in zip(cases, run.stdout.splitlines(), strict=True):
            assert expected in line, conninfo
        return run


@pytest.fixture(scope="session")
def pki() -> Pki:
    root = Identity.root("root")
    return Pki(root, root.issue("server", ["db.test", "127.0.0.1"]), Identity.root("stranger"))


@pytest.fixture(scope="session")
def tls_server(new_cluster: Callable[..., Cluster], pki: Pki) -> Iterator[Cluster]:
    """Offers TLS and asks for a client certificate. RULES names its users."""
    files = {**server_files(pki.server), "root.crt": pki.root.pem}
    settings = {"ssl": "on", "ssl_ca_file": "root.crt"}
    with new_cluster(hba=RULES, files=files, settings=settings) as cluster:
        cluster.sql(*ROLES)
        yield cluster


@pytest.fixture(scope="session", params=["system OpenSSL", "stock's OpenSSL"])
def openssl(request: pytest.FixtureRequest, libraries: Libraries) -> dict[str, str]:
    """The environment that puts both libraries on one OpenSSL, whose releases differ in wording."""
    if libraries.ours.toolchain.openssl:
        return {}
    directory = libraries.stock.libdir
    if request.param == "system OpenSSL" or not (directory / "libssl.so").exists():
        directory = Path(output_of("pkg-config", "--variable=libdir", "openssl").strip())
    return {"LD_PRELOAD": f"{directory}/libcrypto.so {directory}/libssl.so"}


@pytest.fixture(scope="session")
def has_engines(libraries: Libraries) -> bool:
    """Whether the OpenSSL that our library was built with has them."""
    tools = libraries.ours.toolchain
    macros = ["-E", "-dM", "-xc", "-include", "openssl/opensslconf.h", os.devnull]
    return "OPENSSL_NO_ENGINE" not in output_of(*tools.cc, *tools.flags, *macros).split()


@pytest.fixture
def attempts(
    program: Callable[..., Program], openssl: dict[str, str], home: Path, pki: Pki
) -> Attempts:
    """Its working directory has root.crt and stranger.crt."""
    write_files(home, {"root.crt": pki.root.pem, "stranger.crt": pki.stranger.pem})
    return Attempts(program("encryption/tls_attempts", flags=WITH_OPENSSL), openssl)
