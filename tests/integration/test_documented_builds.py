"""Runs the README's and docs/installing.md's own commands, with our prefix for /opt/oxipq."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster import SUPERUSER
from support.project import ROOT
from support.tree import CLIENT, Tree, assert_client_works, observe

README = (ROOT / "README.md").read_text()
INSTALLING = (ROOT / "docs/installing.md").read_text()


def commands(text, pattern):
    """The lines that start with the pattern, after any prompt and variables of their own."""
    start = rf"^ *(?:\$ )?((?:\w+=\S+ +)*(?:{pattern}).*)"
    found = re.findall(start, text.replace("\\\n", ""), re.MULTILINE)
    assert found, f"no command starts with {pattern}"
    return found


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)^#", INSTALLING, re.MULTILINE | re.DOTALL)[1]


@pytest.fixture
def shell(prefix, environment, home):
    def shell(*lines, **env):
        script = "\n".join(lines).replace("/opt/oxipq", str(prefix))
        command, env = ["sh", "-euc", script], environment | env
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shell


def test_the_readme_starts_with_the_demo_and_the_tests():
    first = re.search(r"```sh\n(.*?)```", README, re.DOTALL)[1]
    lines = [line.partition("#")[0].strip() for line in first.splitlines()]
    assert lines == ["scripts/setup", "make demo", "make test"]


def test_the_readme_installs_only_the_packages_for_building():
    (line,) = commands(README, "sudo apt install ")
    packages = (ROOT / "scripts/debian-packages.txt").read_text()
    assert line.split()[3:] == re.search(r"# Building\n([^#]*)", packages)[1].split()


def test_the_readme_builds_a_program_that_runs_on_oxipq(shell, prefix, server, environment, home):
    lines = commands(README, r"export PKG_CONFIG_PATH=|cc .*pkg-config")
    for source in re.findall(r"[\w/-]+\.c\b", " ".join(lines)):
        (home / source).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "examples/pipeline.c", home / source)
    shell(*lines)
    (built,) = (file for file in home.iterdir() if file.is_file() and file.suffix != ".c")
    run = observe(built, "300", env={**environment, "DSN": server.conninfo()})
    assert (run.status, run.stderr, run.libpqs) == (0, "", {Tree(prefix).library})
    assert "PQsendPipelineSync" in run.stdout


def test_the_readme_runs_psql_on_oxipq(shell, prefix, installation, server, home):
    path = f"{installation.bindir}:{prefix}/bin:{os.environ['PATH']}"
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": SUPERUSER}
    env |= {"PGDATABASE": "postgres", "PATH": path}
    shell(*commands(README, r"(?:/\S+/)?oxipq-run psql -c"), **env, OXIPQ_LOG="oxipq.log")
    assert '"connect"' in (home / "oxipq.log").read_text()


@pytest.mark.parametrize(
    ("title", "line"),
    [
        (title, line)
        for title in ["pkg-config", "pg_config", "Static linking"]
        for line in commands(section(title), "cc ")
    ],
)
def test_each_cc_line_gives_a_program_on_oxipq(
    shell, prefix, tls_server, environment, home, title, line
):
    shutil.copy(CLIENT, home / "app.c")
    shell(*commands(section(title), "export "), line)
    loads = set() if "--static" in line else {Tree(prefix).library}
    assert_client_works(home / "app", env=environment, conninfo=tls_server.conninfo(), loads=loads)


def test_the_advice_leaves_the_servers_programs_to_be_found(shell, prefix, installation):
    """pytest-postgresql looks for pg_ctl in the --bindir of the first pg_config on the PATH."""
    advice = commands(README + INSTALLING, r"export \w+=\S*/opt/oxipq")
    path = f"{installation.bindir}:/usr/bin:/bin"
    output = shell(*advice, "pg_config --bindir", "command -v oxipq-run", PATH=path)
    bindir, launcher = map(Path, output.splitlines())
    assert os.access(bindir / "pg_ctl", os.X_OK)
    assert launcher == Tree(prefix).launcher
