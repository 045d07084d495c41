"""One run of one contender, with the proof of which library it loaded."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.builds import BENCH, Builds
from bench.counters import Counter
from bench.model import Client, Contender, FailedRunError, Row, Side, words
from bench.results import Sample
from bench.servers import Servers
from bench.shop import APPLICATIONS
from bench.tools import Tools
from postgres import Installation
from support.library import LoaderLog

TIMEOUT = 120
PHP_SHOPS = {Client.LARAVEL, Client.DOCTRINE, Client.PG_QUERY_PARAMS}
SHOPS = {Client.DJANGO, Client.ODBC, *PHP_SHOPS}
WITH_A_DRIVER = {Client.PSYCOPG, Client.PHP, *SHOPS}
SELF_REPORTING = {Client.WORKLOADS, Client.LOAD, Client.PEER, *WITH_A_DRIVER}


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    work: str
    """The same for runs that did the same work."""


@dataclass(frozen=True)
class Launch:
    conninfo: str
    words: list[str]
    library: Path | None
    under: Sequence[str | Path]
    env: Mapping[str, str]


class Runner:
    def __init__(self, stock: Installation, ours: Path, cache: Path, stack: ExitStack) -> None:
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oxipq-")))
        self._builds = Builds(stock, self._scratch, cache)
        self._servers = Servers(stock, self._builds, self._scratch, stack)
        self._tools = Tools(stock, self._builds, self._servers, self._scratch)
        self._libdirs: dict[Side, Path] = {"stock": Path(stock.config("libdir")), "ours": ours}
        self._cpus = sorted(os.sched_getaffinity(0))

    def prepare(self, rows: Sequence[Row]) -> None:
        """Builds on every CPU, then moves to the first, so that the servers start there."""
        clients = {contender.client for row in rows for contender in row.contenders}
        for client in clients & SELF_REPORTING:
            self._program(client, "")
        os.sched_setaffinity(0, self._cpus[:1])

    def run(self, row: Row, contender: Contender, scale: float, *, verify: bool = False) -> Outcome:
        launch = self._launch(row, contender, scale, env={"VERIFY": "1"} if verify else {})
        if contender.client in SELF_REPORTING:
            return self._run_self_reporting(contender.client, launch)
        with tempfile.TemporaryDirectory(dir=self._scratch) as directory:
            loader = LoaderLog(Path(directory))
            outcome = self._run_tool(contender.client, launch, loader.env)
            _require_library(launch.library, loader.libpqs())
        return outcome

    def count(self, row: Row, contender: Contender, scale: float, counter: Counter) -> int:
        report = self._scratch / "calls"
        launch = self._launch(row, contender, scale, under=counter.command(report))
        if contender.client in SELF_REPORTING:
            self._run_self_reporting(contender.client, launch)
        else:
            # The loader's log would add calls of its own.
            self._run_tool(contender.client, launch, {})
        return counter.read(report)

    def _launch(
        self,
        row: Row,
        contender: Contender,
        scale: float,
        *,
        under: Sequence[str] = (),
        env: Mapping[str, str] = {},
    ) -> Launch:
        address = self._servers.address(row, contender.route or row.route)
        variables = {"HOME": str(self._scratch), "PGGSSENCMODE": "disable", **contender.env, **env}
        if contender.client in SHOPS:
            variables |= address.variables
        library = None
        if contender.library:
            libdir = self._libdirs[contender.library]
            library = libdir / "libpq.so.5"
            # Both libraries get stock's OpenSSL.
            variables["LD_LIBRARY_PATH"] = f"{libdir}:{self._libdirs['stock']}"
        server_cpus, client_cpus = self._cpus[:1], self._cpus[-1:]
        if row.shares_cpus:
            server_cpus = client_cpus = server_cpus + client_cpus
        if row.real:
            self._servers.move_real_server(server_cpus)
        wrappers = ["taskset", "-c", ",".join(map(str, client_cpus)), *under, *address.enter]
        return Launch(address.conninfo, words(contender.work, scale), library, wrappers, variables)

    def _program(self, client: Client, conninfo: str) -> list[str | Path]:
        if client is Client.PSYCOPG:
            return [*self._python(), BENCH / "psycopg_workloads.py", conninfo]
        if client is Client.DJANGO:
            return [*self._python(), APPLICATIONS / "django_shop.py"]
        if client is Client.PHP:
            return [*_php(), BENCH / "lookups.php", conninfo]
        if client in PHP_SHOPS:
            return [*_php(), APPLICATIONS / f"{client.name.lower()}.php"]
        if client is Client.ODBC:
            return [self._builds.odbc]
        if client is Client.LOAD:
            return [self._builds.load]
        return [self._builds.peer if client is Client.PEER else self._builds.workloads, conninfo]

    def _python(self) -> list[str]:
        path = f"PYTHONPATH={self._builds.python_packages}:{BENCH.parent}"
        return [path, "PSYCOPG_IMPL=c", sys.executable, "-P"]

    def _run_self_reporting(self, client: Client, launch: Launch) -> Outcome:
        # An extension module's RPATH would beat LD_LIBRARY_PATH.
        env = {"LD_PRELOAD": str(launch.library)} if client in WITH_A_DRIVER else {}
        command = [*self._program(client, launch.conninfo), *launch.words]
        self._execute(launch.under, {**launch.env, **env}, command)
        *answers, report = self._tools.output.read_text().splitlines()
        elapsed, cpu, peak, kept, checksum, *loaded = report.split()
        work = "\n".join([*answers, checksum])
        _require_library(launch.library, {Path(path).resolve() for path in loaded})
        return Outcome(Sample(float(elapsed), float(cpu), int(peak), int(kept)), work)

    def _run_tool(self, client: Client, launch: Launch, env: Mapping[str, str]) -> Outcome:
        call = self._tools.call(client, launch.conninfo, launch.words)
        preload = {"LD_PRELOAD": ":".join(map(str, [*call.preload, launch.library]))}
        usage = self._scratch / "usage"
        under = [*launch.under, self._builds.meter, usage]
        self._execute(under, {**launch.env, **preload, **env}, call.command)
        elapsed, cpu, peak = usage.read_text().split()
        return Outcome(Sample(float(elapsed), float(cpu), int(peak), 0), call.evidence())

    def _execute(
        self, under: Sequence[str | Path], env: Mapping[str, str], command: Sequence[str | Path]
    ) -> None:
        """Only the client gets `env`, and nothing else: not the commands that it runs under."""
        variables = [f"{name}={value}" for name, value in env.items()]
        with (
            self._tools.output.open("wb") as output,
            subprocess.Popen(
                [*under, "env", "-i", *variables, *command],
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            ) as process,
        ):
            try:
                _, errors = process.communicate(timeout=TIMEOUT)
            except subprocess.TimeoutExpired:
                raise FailedRunError(f"still ran after {TIMEOUT} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise FailedRunError(f"exited with {process.returncode}: {errors.strip()[-300:]}")


def _php() -> list[str]:
    if not (php := shutil.which("php")):
        raise SystemExit("The PHP rows need the packages that scripts/setup installs.")
    return [php, "-ddisplay_errors=stderr"]


def _require_library(wanted: Path | None, loaded: set[Path]) -> None:
    if loaded != ({wanted.resolve()} if wanted else set()):
        raise FailedRunError(f"wanted {wanted}, but loaded {sorted(map(str, loaded))}")
