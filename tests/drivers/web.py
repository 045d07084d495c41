"""PHP-FPM and gunicorn, as real servers on loopback."""

import contextlib
import http.client
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from cluster import free_port
from support.library import Library
from support.listener import wait_until_listening
from support.program import Program, Surroundings
from support.project import ROOT, missing, require_command

TIMEOUT = 60
Driver = Callable[[Path, Library], Program]
"""The fixture `driver`."""


@dataclass(frozen=True)
class WebServer:
    process: subprocess.Popen[bytes]
    port: int
    log: Path
    """The server's own messages, and what its workers print."""

    def workers(self) -> list[int]:
        pid = self.process.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class PhpFpm(WebServer):
    def get(self, script: Path, query: str = "") -> str:
        """The body of the response, which must be a success."""
        command = [str(require_command("cgi-fcgi")), "-bind", "-connect", f"127.0.0.1:{self.port}"]
        env = {"REQUEST_METHOD": "GET", "SCRIPT_FILENAME": str(script), "QUERY_STRING": query}
        done = subprocess.run(
            command, env=env, input="", capture_output=True, text=True, timeout=TIMEOUT
        )
        headers, _, body = done.stdout.partition("\n\n")
        assert not done.returncode, f"{done}\n{self.log.read_text()}"
        assert "Status:" not in headers, f"{done}\n{self.log.read_text()}"
        return body


class Gunicorn(WebServer):
    def get(self, path: str) -> str:
        """The body of the response, which must be a success."""
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with contextlib.closing(client):
            client.request("GET", path)
            response = client.getresponse()
            assert response.status == 200, self.log.read_text()
            return response.read().decode()


def php_fpm_executable() -> Path:
    """Debian puts PHP's version in the name."""
    return max(Path("/usr/sbin").glob("php-fpm*"), default=None) or missing("Debian's php-fpm")


@contextlib.contextmanager
def php_fpm(
    driver: Driver,
    library: Library,
    *,
    worker_env: Mapping[str, object] = {},
    pool: Mapping[str, object] = {},
    **surroundings: Unpack[Surroundings],
) -> Iterator[PhpFpm]:
    """Has two workers, unless `pool` overrides that directive.

    PHP-FPM clears its workers' environment, so `env` reaches only the master.
    """
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="oxipq-") as name:
        log, settings = Path(name, "log"), Path(name, "php-fpm.conf")
        directives = {
            "listen": f"127.0.0.1:{port}",
            "pm": "static",
            "pm.max_children": 2,
            "catch_workers_output": "yes",
            **({"user": "root"} if os.geteuid() == 0 else {}),
            **{f"env[{variable}]": value for variable, value in worker_env.items()},
            **pool,
        }
        lines = ["[global]", f"error_log = {log}", "[www]"]
        lines += [f'{key} = "{value}"' for key, value in directives.items()]
        settings.write_text("\n".join(lines) + "\n")
        options = "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", settings
        program = driver(php_fpm_executable(), library)
        with program.start(library, *options, **surroundings) as process:
            wait_until_listening(process, port)
            yield PhpFpm(process, port, log)


@contextlib.contextmanager
def gunicorn(
    driver: Driver,
    library: Library,
    *,
    application: str = "bench.applications.django_shop:application",
    options: Sequence[str] = ("--workers=2",),
    **surroundings: Unpack[Surroundings],
) -> Iterator[Gunicorn]:
    """Make a request before leaving the block, since only a worker loads libpq."""
    port = free_port()
    with tempfile.NamedTemporaryFile(prefix="oxipq-") as log:
        usual = [f"--bind=127.0.0.1:{port}", f"--pythonpath={ROOT}", f"--timeout={TIMEOUT}"]
        usual += [f"--error-logfile={log.name}", "--capture-output"]
        program = driver(Path(os.environ["DRIVERS"], "venv/bin/gunicorn"), library)
        with program.start(library, *usual, *options, application, **surroundings) as process:
            wait_until_listening(process, port)
            yield Gunicorn(process, port, Path(log.name))
