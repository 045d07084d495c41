"""The replay servers and the real one, each started when a row first needs it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.builds import Builds
from bench.catalog import BANK, KB
from bench.model import FailedRunError, Route, Row
from bench.shop import SHOP, create_shop
from cluster import SUPERUSER, Cluster, as_server, format_conninfo, free_port, give_to_server
from postgres import Installation
from support.certificates import Identity, rsa_key
from support.listener import wait_until_listening

SYSTEM_ROOTS = Path("/etc/ssl/certs/ca-certificates.crt")
HBA = """
local all all trust
local replication all trust
host replication all 127.0.0.1/32 trust
host all scram 127.0.0.1/32 scram-sha-256
host all all 127.0.0.1/32 trust
"""
DELAY_MICROSECONDS = {Route.ONE_MS: 1000, Route.DELAYED: 2000}
# The largest send buffer of a TCP socket, on the routes that have a server of their own for it.
LARGEST_WMEM = {Route.WMEM_64K: 64 * KB, Route.WMEM_256K: 256 * KB}
POOLER_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_file = users.txt
"""
POOLERS = {
    Route.POOLER_16K: ["auth_type = trust", "tcp_socket_buffer = 16384"],
    Route.FAR_POOLER: [
        "auth_type = scram-sha-256",
        "client_tls_sslmode = require",
        "client_tls_cert_file = server.crt",
        "client_tls_key_file = server.key",
    ],
    Route.LOCAL_POOLER: ["auth_type = scram-sha-256", "server_tls_sslmode = require"],
}
# With a stored secret in place of a password, PgBouncer derives no key at a login.
POOLER_USERS = (
    """SELECT format('"%s" "%s"', rolname, rolpassword) FROM pg_authid WHERE rolcanlogin"""
)
VARIABLES = {"dbname": "PGDATABASE"}


def _in_new_namespace(setup: str) -> list[str]:
    """A command that runs `setup` in a new network namespace, and then its own arguments."""
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = f'PATH=$PATH:/sbin; ip link set lo up; {setup}; exec "$@"'
    return ["unshare", "--net", *as_user, "sh", "-ec", script, "-"]


def _in_namespace_of(pid: int) -> list[str]:
    as_user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
    return ["nsenter", f"--target={pid}", "--net", *as_user]


@dataclass(frozen=True)
class Address:
    options: Mapping[str, object]
    enter: Sequence[str]
    """A command that puts a client in the server's network namespace."""

    @property
    def conninfo(self) -> str:
        return format_conninfo(self.options)

    @property
    def variables(self) -> dict[str, str]:
        return {
            VARIABLES.get(key, f"PG{key.upper()}"): str(value)
            for key, value in self.options.items()
        }


class Servers:
    def __init__(self, stock: Installation, builds: Builds, scratch: Path, stack: ExitStack):
        self._stock = stock
        self._builds = builds
        self._scratch = scratch
        self._stack = stack
        self._has_bank = self._has_shop = False
        self._poolers: dict[Route, int] = {}
        self._proxies: dict[tuple[int, Route], int] = {}
        self._small_buffer_clusters: dict[Route, Cluster] = {}

    def address(self, row: Row, route: Route) -> Address:
        enter = []
        directory = self._scratch
        if row.login.get("dbname") == BANK:
            self._fill_bank()
        if row.login.get("dbname") == SHOP:
            self._fill_shop()
        if route in DELAY_MICROSECONDS:
            port = self._delayed(self.cluster.port, route)
        elif route is Route.FAR_POOLER:
            port = self._delayed(self._pooler(route, self.cluster.port), Route.ONE_MS)
        elif route is Route.LOCAL_POOLER:
            port = self._pooler(route, self._delayed(self.cluster.port, Route.ONE_MS))
        elif route is Route.POOLER_16K:
            port = self._pooler(route, self.cluster.port)
        elif route in LARGEST_WMEM:
            cluster = self._small_buffer_cluster(route)
            port, enter = cluster.port, _in_namespace_of(cluster.pid)
        elif row.real:
            port, directory = self.cluster.port, self.cluster.socket_directory
        elif route is Route.MTU_1500:
            pid, port = self._replay_in_namespace
            enter = _in_namespace_of(pid)
        else:
            _, port = self._replay
        options = {
            "host": directory if route is Route.UNIX else "127.0.0.1",
            "port": port,
            "user": SUPERUSER,
            "dbname": "postgres",
            "sslmode": "require" if route is Route.TLS else "disable",
        }
        return Address({**options, **row.login}, enter)

    def move_real_server(self, cpus: Iterable[int]) -> None:
        """The backends of later connections inherit the postmaster's CPUs."""
        os.sched_setaffinity(self.cluster.pid, cpus)

    @cached_property
    def cluster(self) -> Cluster:
        settings = {"ssl": "on", "shared_buffers": "128MB"}
        cluster = Cluster(self._stock, settings=settings, hba=HBA, files=self._tls_files)
        self._stack.enter_context(cluster)
        cluster.sql("CREATE ROLE scram LOGIN PASSWORD 'scram'")
        return cluster

    def _small_buffer_cluster(self, route: Route) -> Cluster:
        if route not in self._small_buffer_clusters:
            setup = f"echo 4096 16384 {LARGEST_WMEM[route]} >/proc/sys/net/ipv4/tcp_wmem"
            cluster = Cluster(self._stock, under=_in_new_namespace(setup))
            self._small_buffer_clusters[route] = self._stack.enter_context(cluster)
        return self._small_buffer_clusters[route]

    def _pooler(self, route: Route, server_port: int) -> int:
        """The port of a PgBouncer in session mode, which every program can use unchanged."""
        if route in self._poolers:
            return self._poolers[route]
        if not (pgbouncer := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
            raise SystemExit("The pooler's rows need Debian's package pgbouncer.")
        port = free_port()
        directory = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="oxipq-")))
        settings = POOLER_SETTINGS.format(server_port=server_port, port=port)
        (directory / "pgbouncer.ini").write_text(settings + "\n".join([*POOLERS[route], ""]))
        (directory / "users.txt").write_text(self.cluster.sql(POOLER_USERS) + "\n")
        for name, contents in self._tls_files.items():
            (directory / name).write_bytes(contents)
        give_to_server(directory)
        command = as_server(pgbouncer, "--quiet", "pgbouncer.ini")
        process = self._stack.enter_context(subprocess.Popen(command, cwd=directory))
        self._stack.callback(process.kill)
        wait_until_listening(process, port)
        self._poolers[route] = port
        return port

    def _fill_shop(self) -> None:
        if not self._has_shop:
            create_shop(self.cluster, "scram")
            self._has_shop = True

    def _fill_bank(self) -> None:
        if not self._has_bank:
            conninfo = self.cluster.fresh_database(BANK)
            command = [str(self._stock.tool("pgbench")), "--initialize", "-IdtGvp", conninfo]
            subprocess.run(command, env={"HOME": "/nonexistent"}, capture_output=True, check=True)
            self._has_bank = True

    def _delayed(self, port: int, distance: Route) -> int:
        """The port of a proxy that puts `port` that far away."""
        if (port, distance) not in self._proxies:
            command = [self._builds.delay, port, DELAY_MICROSECONDS[distance]]
            _, self._proxies[port, distance] = self._start([], command)
        return self._proxies[port, distance]

    @cached_property
    def _replay(self) -> tuple[int, int]:
        return self._start_replay(self._scratch)

    @cached_property
    def _replay_in_namespace(self) -> tuple[int, int]:
        under = _in_new_namespace("ip link set lo mtu 1500")
        return self._start_replay(self._scratch / "namespace", *under)

    @cached_property
    def _tls_files(self) -> dict[str, bytes]:
        """Also writes roots.pem: our authority after a full CA bundle, as cloud users have."""
        authority = Identity.root("benchmark", rsa_key())
        server = authority.issue("localhost", ["127.0.0.1"], key=rsa_key())
        (self._scratch / "roots.pem").write_bytes(SYSTEM_ROOTS.read_bytes() + authority.pem)
        return {"server.crt": server.pem, "server.key": server.key_file()}

    def _start_replay(self, directory: Path, *under: str) -> tuple[int, int]:
        directory.mkdir(exist_ok=True)
        for name, contents in self._tls_files.items():
            (directory / name).write_bytes(contents)
        return self._start(under, [self._builds.replay, directory])

    def _start(self, under: Sequence[str], server: Sequence[object]) -> tuple[int, int]:
        """Returns its process id and the port that it prints."""
        command = [*under, "setpriv", "--pdeathsig=KILL", *map(str, server)]
        process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(process.kill)
        if not (port := process.stdout and process.stdout.readline()):
            raise FailedRunError(f"{' '.join(command)} did not start")
        return process.pid, int(port)
