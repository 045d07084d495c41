"""The check that a full run has called every function, on a suite of three small files."""

import subprocess
import sys

import pytest

from support.project import ROOT

CONFTEST = """
import os
import pytest

pytest_plugins = ["support.full_run"]

@pytest.fixture(scope="session")
def not_yet_called(pytestconfig):
    from support import full_run

    names = set(os.environ["FUNCTIONS"].split())
    full_run.watch(pytestconfig, names)
    return names
"""
FILES = {
    "conftest.py": CONFTEST,
    "test_a.py": "def test_a(not_yet_called): not_yet_called.remove('PQa')",
    "test_b.py": "def test_b(not_yet_called): not_yet_called.remove('PQb')",
    "test_c.py": "import pytest\n@pytest.mark.slow\ndef test_c(): pass",
}
PARALLEL = ["--numprocesses=2", "--dist=loadfile"]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = tests\nmarkers = slow")
    (tmp_path / "tests").mkdir()
    for name, text in FILES.items():
        (tmp_path / "tests" / name).write_text(text)

    def run(functions, *options):
        env = {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/scripts", "FUNCTIONS": functions}
        command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/temporary", *options]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("options", [[], [*PARALLEL, "-m", "not slow"]], ids=["serial", "parallel"])
def test_a_function_that_nobody_called_fails_a_full_run(run, options):
    done = run("PQa PQb PQc", *options)
    assert done.returncode == 1
    assert "no C test calls PQc\n" in done.stdout


def test_the_workers_calls_add_up(run):
    done = run("PQa PQb", *PARALLEL)
    assert done.returncode == 0
    assert "called every function" in done.stdout


@pytest.mark.parametrize("selection", [["-k", "not test_b"], ["tests/test_a.py"], ["-m", "slow"]])
def test_a_partial_run_is_not_checked(run, selection):
    done = run("PQa PQb PQc", *selection)
    assert done.returncode == 0
    assert "function" not in done.stdout
