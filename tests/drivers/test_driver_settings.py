"""Connection strings through drivers, which parse them with libpq and write them out again."""

import re
from pathlib import Path

import pytest

from support.project import ROOT, require_command
from tuning import PASSWORD_SOURCES, everything

PROGRAMS = Path(__file__).parent / "programs"
REFUSED = "ProgramLimitExceeded 54000"
TWO_LIMITS = f"1kB, {REFUSED}, {REFUSED}\n1 MB, 5000, 5000\n"


@pytest.fixture
def python(driver, libraries, built):
    return driver(built / "venv/bin/python", libraries.ours)


def test_the_drivers_run_with_every_setting_that_there_is(home):
    table = (ROOT / "src/conninfo/settings.rs").read_text()
    covered = {name for source in PASSWORD_SOURCES for name in everything(home, source)}
    # That one turns oxipq off.
    assert covered | {"OXIPQ_DISABLE"} == set(re.findall(r'c"(OXIPQ_\w+)"', table))


@pytest.mark.parametrize("module", ["psycopg2", "psycopg3"])
def test_two_psycopg_pools_have_different_result_limits(python, server, module):
    assert python.on_ours(PROGRAMS / "settings.py", module, server.conninfo()).stdout == TWO_LIMITS


def test_two_ruby_connections_have_different_result_limits(driver, libraries, server):
    ruby = driver(require_command("/usr/bin/ruby"), libraries.ours)
    assert ruby.on_ours(PROGRAMS / "settings.rb", server.conninfo()).stdout == TWO_LIMITS


@pytest.mark.parametrize("module", ["psycopg2", "psycopg"])
def test_psycopg_raises_no_part_of_a_password(python, module):
    code = f"import sys, {module} as driver; driver.connect(sys.argv[1])"
    run = python.on_ours("-c", code, "postgresql://app:plum@Tart7@db/x", check=False)
    assert '"@" is %40' in run.stderr
    assert "Tart7" not in run.stderr


def test_node_logs_to_standard_error(driver, libraries, built, server):
    """Node marks its standard streams close-on-exec."""
    code = "new (require('libpq'))().connectSync(process.argv[1])"
    env = {"OXIPQ_LOG": "stderr", "NODE_PATH": built / "node/node_modules"}
    node = driver(require_command("node"), libraries.ours)
    assert '"event":"connect"' in node.on_ours("-e", code, server.conninfo(), env=env).stderr
