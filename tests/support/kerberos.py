"""A Kerberos realm on loopback, and a server that belongs to it. conftest.py loads the fixtures."""

import contextlib
import socket
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from cluster import Cluster, free_port
from postgres import Installation
from support.library import Libraries
from support.listener import wait_until_listening
from support.program import Program
from support.project import output_of, require_command
from support.scripted import Client, ScriptedServer
from support.tls import PASSWORD, Attempts, Pki, server_files, write_files

REALM = "OXIPQ.TEST"
USER = "by_gss"
SERVICES = ["postgres/127.0.0.1", "postgres/db.test", "other/127.0.0.1"]
FOREIGN_SERVICE = "foreign/127.0.0.1"
"""Known to the realm, but the server does not have its key."""

# One file serves the clients and the KDC. Names are taken as they are, so nothing asks the DNS.
CONFIGURATION = """
[libdefaults]
default_realm = {realm}
dns_canonicalize_hostname = false
dns_lookup_kdc = false
dns_lookup_realm = false
qualify_shortname = ""
rdns = false

[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {directory}/database
    key_stash_file = {directory}/stash
}}

[logging]
default = FILE:{directory}/log
"""

# Each user stands for a policy of the server's.
RULES = f"""
hostgssenc   all only_gss   127.0.0.1/32 trust
hostssl      all only_tls   127.0.0.1/32 trust
hostssl      all only_plain 127.0.0.1/32 reject
hostnogssenc all only_plain 127.0.0.1/32 trust
host         all {USER}     127.0.0.1/32 gss include_realm=0
host         all stranger   127.0.0.1/32 gss include_realm=0
host         all by_scram   127.0.0.1/32 scram-sha-256
host         all postgres   127.0.0.1/32 trust
"""
ROLES = [
    *(f"CREATE USER {name}" for name in ["only_gss", "only_tls", "only_plain", "stranger", USER]),
    f"CREATE USER by_scram PASSWORD '{PASSWORD}'",
]


class Realm:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = free_port()
        self.configuration = directory / "krb5.conf"
        text = CONFIGURATION.format(realm=REALM, port=self.port, directory=directory)
        self.configuration.write_text(text)
        self.env = dict.fromkeys(["KRB5_CONFIG", "KRB5_KDC_PROFILE"], str(self.configuration))
        self._run("kdb5_util", "create", "-s", "-P", PASSWORD)
        for principal in [USER, FOREIGN_SERVICE, *SERVICES]:
            self._administer("add_principal", "-randkey", principal)
        self._administer("ktadd", "-k", directory / "user.keytab", USER)
        self._administer("ktadd", "-k", directory / "server.keytab", *SERVICES)

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        command = ["setpriv", "--pdeathsig=KILL", str(require_command("krb5kdc")), "-n"]
        with subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until_listening(process, self.port)
                yield
            finally:
                process.kill()

    def log_in(self, cache: Path, *options: str) -> dict[str, str]:
        """Runs kinit, and returns the environment of a program that is to use the ticket."""
        keytab = self.directory / "user.keytab"
        self._run("kinit", *options, "-k", "-t", keytab, "-c", f"FILE:{cache}", USER)
        return {"KRB5_CONFIG": str(self.configuration), "KRB5CCNAME": f"FILE:{cache}"}

    def _administer(self, *request: str | Path) -> None:
        self._run("kadmin.local", "-p", "administrator", *request)

    def _run(self, name: str, *arguments: str | Path) -> None:
        output_of(require_command(name), *arguments, cwd=self.directory, **self.env)


def packet_relay(
    port: int,
    *,
    reply: bytes = b"G",
    meddle: Callable[[bytes, bytes], bytes] = lambda _, packet: packet,
) -> ScriptedServer:
    """Passes on the handshake, the login and one query of an encrypted connection.

    `reply` stands in for the server's consent. `meddle` is given the packets that answer the login
    and the query, and returns what stands in for the second.
    """

    def read_packet(source: Client) -> bytes:
        header = source.read(4)
        return header + source.read(int.from_bytes(header))

    def script(client: Client) -> None:
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            server = Client(upstream)

            def ask() -> bytes:
                server.send(read_packet(client))
                return read_packet(server)

            server.send(client.read(8))
            assert server.read(1) == b"G"
            client.send(reply)
            client.send(ask())
            client.send(greeting := ask())
            client.send(meddle(greeting, ask()))

    return ScriptedServer(script)


@pytest.fixture(scope="session")
def realm(shared_directory: Path) -> Iterator[Realm]:
    directory = shared_directory / "kerberos"
    directory.mkdir()
    realm = Realm(directory)
    with realm.serving():
        yield realm


@pytest.fixture(scope="session")
def gss_server(
    new_cluster: Callable[..., Cluster], pg18: Installation, realm: Realm, pki: Pki
) -> Iterator[Cluster]:
    """Offers GSSAPI encryption and TLS, and accepts delegation. RULES names its users."""
    keytab = (realm.directory / "server.keytab").read_bytes()
    files = {**server_files(pki.server), "keytab": keytab}
    settings = {"ssl": "on", "krb_server_keyfile": "keytab", "gss_accept_delegation": "on"}
    env = {"KRB5_CONFIG": str(realm.configuration), "KRB5RCACHETYPE": "none"}
    with new_cluster(pg18, hba=RULES, files=files, settings=settings, env=env) as cluster:
        cluster.sql(*ROLES)
        yield cluster


@pytest.fixture(scope="session")
def same_gssapi(libraries: Libraries) -> dict[str, str]:
    """The environment that puts both libraries on stock's GSSAPI: builds differ in wording."""
    needed = output_of("ldd", libraries.stock.file).split()
    return {"LD_PRELOAD": next(word for word in needed if "/libgssapi_krb5" in word)}


@pytest.fixture
def ticket(realm: Realm, home: Path) -> dict[str, str]:
    """The environment of a user who has a ticket that may be forwarded."""
    return realm.log_in(home / "credentials", "-f")


@pytest.fixture
def gss_attempts(
    program: Callable[..., Program], ticket: dict[str, str], home: Path, pki: Pki
) -> Attempts:
    """Its user has a ticket, and its working directory has root.crt and stranger.crt."""
    write_files(home, {"root.crt": pki.root.pem, "stranger.crt": pki.stranger.pem})
    return Attempts(program("authentication/gss"), ticket)
