"""Throwaway PostgreSQL servers on loopback, which never outlive the process that made them."""

import errno
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from postgres import Installation

SUPERUSER = "postgres"
TIMEOUT = 60
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "32MB",
    # The default kind lives in /dev/shm, and stays there when the server is stopped abruptly.
    "dynamic_shared_memory_type": "mmap",
    "timezone": "UTC",
}
# Cluster.sql() gets in by this rule whatever the other rules say.
ADMINISTRATION_RULE = f"local all {SUPERUSER} trust\n"


def free_port() -> int:
    """A port below those that Linux hands out, which a parallel test could be given meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return port


def format_conninfo(options: Mapping[str, object]) -> str:
    """A keyword string of the options whose value is not None."""

    def quoted(value: object) -> str:
        return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"

    return " ".join(f"{key}={quoted(value)}" for key, value in options.items() if value is not None)


def server_account() -> pwd.struct_passwd:
    """Who the server runs as: PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


def as_server(*command: str | Path) -> list[str | Path]:
    """Wraps a command to run as the server's account, and to get SIGQUIT if this thread dies."""
    account = server_account()
    drop = [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
    return ["setpriv", *(drop if os.geteuid() == 0 else []), "--pdeathsig=QUIT", *command]


def give_to_server(path: Path) -> None:
    """Makes the server's account the owner of a file or a tree."""
    if os.geteuid() == 0:
        account = server_account()
        subprocess.run(["chown", "-R", f"{account.pw_uid}:{account.pw_gid}", path], check=True)


def initdb(installation: Installation, data: Path) -> None:
    data.mkdir(mode=0o700)
    give_to_server(data)
    options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "-U", SUPERUSER]
    command = as_server(installation.tool("initdb"), *options, data)
    subprocess.run(command, cwd="/", env=_environment(), stdout=subprocess.DEVNULL, check=True)


class Cluster:
    """A server that runs for the length of a `with` block.

    `template` is a data directory to copy in place of running initdb. `hba` replaces the rules
    that trust everybody. `files` go into the data directory, readable by the server alone.
    `env` is added to the server's environment, and `under` is a command to start it with.
    """

    def __init__(
        self,
        installation: Installation,
        *,
        template: Path | None = None,
        settings: Mapping[str, object] | None = None,
        hba: str | None = None,
        files: Mapping[str, str | bytes] | None = None,
        env: Mapping[str, str] | None = None,
        under: Sequence[str] = (),
    ) -> None:
        self.installation = installation
        self.port = free_port()
        self._template = template
        self._settings = {**SETTINGS, **(settings or {})}
        self._files = dict(files or {})
        if hba is not None:
            self._files["pg_hba.conf"] = ADMINISTRATION_RULE + hba
        self._env = {**_environment(), **(env or {})}
        self._under = under
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.socket_directory = Path(tempfile.mkdtemp(prefix="oxipq-"))
        self.data = self.socket_directory / "data"
        self.log = self.socket_directory / "log"
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.socket_directory)

    def conninfo(self, **overrides: object) -> str:
        """Reaches the server over TCP as the superuser. An override of None drops that option."""
        options = {"host": "127.0.0.1", "port": self.port, "user": SUPERUSER, "dbname": "postgres"}
        return format_conninfo({**options, **overrides})

    @property
    def pid(self) -> int:
        """The postmaster's."""
        return int((self.data / "postmaster.pid").read_text().split()[0])

    def sql(self, *commands: str, dbname: str = "postgres") -> str:
        """Runs commands through the installation's own psql, and returns their bare output."""
        conninfo = self.conninfo(host=self.socket_directory, dbname=dbname)
        psql = [str(self.installation.tool("psql")), "-XAtq", "-vON_ERROR_STOP=1", conninfo]
        psql += [f"--command={command}" for command in commands]
        done = subprocess.run(
            psql, env=_environment(), capture_output=True, text=True, timeout=TIMEOUT
        )
        if done.returncode != 0:
            raise RuntimeError(f"{commands} failed: {done.stderr}")
        return done.stdout.strip()

    def fresh_database(self, name: str = "fresh", **overrides: object) -> str:
        """Replaces the database `name` by an empty one, and returns its conninfo."""
        self.sql(f"DROP DATABASE IF EXISTS {name} (FORCE)", f"CREATE DATABASE {name}")
        return self.conninfo(dbname=name, **overrides)

    def write_file(self, name: str, contents: str | bytes) -> None:
        """Writes into the data directory. A running server reads it at its next restart()."""
        path = self.data / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        path.chmod(0o600)
        give_to_server(path)

    def start(self) -> None:
        place = {"port": self.port, "unix_socket_directories": self.socket_directory}
        options = [f"--{name}={value}" for name, value in {**place, **self._settings}.items()]
        command = as_server(self.installation.tool("postgres"), "-D", self.data, *options)
        with self.log.open("ab") as log:
            self._process = _spawn_apart([*self._under, *command], self._env, log.fileno())
        deadline = time.monotonic() + TIMEOUT
        while not self._accepts_connections(self._process.pid):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{self.log.read_text()}")
            time.sleep(0.01)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """SIGINT is PostgreSQL's fast shutdown, and SIGQUIT its immediate one."""
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait(TIMEOUT)
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def _create(self) -> None:
        self.socket_directory.chmod(0o755)
        give_to_server(self.socket_directory)
        if self._template is None:
            initdb(self.installation, self.data)
        else:
            subprocess.run(["cp", "-a", self._template, self.data], check=True)
            give_to_server(self.data)
        for name, contents in self._files.items():
            self.write_file(name, contents)

    def _accepts_connections(self, pid: int) -> bool:
        try:
            words = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return words[:1] == [str(pid)] and words[-1] in ("ready", "standby")


def _spawn_apart(
    command: Sequence[str | Path], env: Mapping[str, str], log: int
) -> subprocess.Popen[bytes]:
    """Starts a process that the terminal's Ctrl-C does not reach, so that we stop it in order."""
    return subprocess.Popen(
        command,
        cwd="/",
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )


def _environment() -> dict[str, str]:
    """Nothing of the user's PG* variables, settings file, locale or home directory."""
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "OXIPQ_CONFIG": "off"}
