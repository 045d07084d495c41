"""Neither the demo nor the tests leave a server behind, however they end."""

import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.project import ROOT

SLOW_TEST = """
import time

def test_slowly(server):
    print("running", flush=True)
    time.sleep(60)
"""


def demo(directory):
    return ["scripts/with_server.py", "sh", "-c", "echo running; exec sleep 60"]


def suite(directory):
    test = directory / "test_slow.py"
    test.write_text(SLOW_TEST)
    return ["-m", "pytest", "-s", "-c", "pyproject.toml", "-p", "conftest", test]


@pytest.fixture
def scratch(shared_directory):
    """A TMPDIR in which the server's account can work."""
    with tempfile.TemporaryDirectory(dir=shared_directory) as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.mark.usefixtures("installation")
@pytest.mark.parametrize(
    ("command", "how"),
    [(demo, "SIGINT"), (demo, "SIGKILL"), (suite, "SIGINT"), (suite, "SIGTERM")],
)
def test_the_server_ends_with_its_owner(tmp_path, scratch, command, how):
    with subprocess.Popen(
        [sys.executable, *command(tmp_path)],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(scratch), "DSN": ""},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell leaves SIGINT ignored in what it runs in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        assert any("running" in line for line in owner.stdout)
        (pid_file,) = scratch.glob("*/data/postmaster.pid")
        server = os.pidfd_open(int(pid_file.read_text().split()[0]))
        os.killpg(owner.pid, signal.Signals[how])
        owner.communicate(timeout=30)

    ended, _, _ = select.select([server], [], [], 30)
    os.close(server)
    assert ended
    if how != "SIGKILL":
        assert list(scratch.iterdir()) == []
