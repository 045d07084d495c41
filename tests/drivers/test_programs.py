"""A short program in each language prints programs/NAME.out, on stock and on ours, tuned or not."""

from pathlib import Path

import pytest

from pooler import pgbouncer
from support.project import require_command
from tuning import PASSWORD_SOURCES, TUNED, assert_everything_applied, everything

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(params=["stock", "ours", "tuned", *PASSWORD_SOURCES])
def variant(request):
    """The last have every setting on."""
    return request.param


@pytest.fixture
def check(driver, variant, libraries, prefix, home):
    """On ours it follows the recipes, and starts the program with oxipq-run."""
    library = libraries.stock if variant == "stock" else libraries.ours

    def check(name, executable, *arguments, env=None, **options):
        options["env"] = (env or {}) | (TUNED if variant == "tuned" else {})
        if variant in PASSWORD_SOURCES:
            options["env"] |= everything(home, variant)
        if library is libraries.ours:
            options["under"] = [prefix / "bin/oxipq-run"]
            options["env"] |= {"LD_LIBRARY_PATH": None}
        run = driver(executable, library).run(library, *arguments, **options)
        assert (run.stdout, run.stderr) == ((PROGRAMS / f"{name}.out").read_text(), "")
        if variant in PASSWORD_SOURCES:
            assert_everything_applied(home)

    return check


@pytest.mark.parametrize("implementation", ["python", "c"])
def test_psycopg3(check, built, conninfo, implementation):
    command = built / "venv/bin/python", PROGRAMS / "psycopg3.py"
    check("psycopg3", *command, conninfo=conninfo, env={"PSYCOPG_IMPL": implementation})


def test_psycopg3_through_pgbouncer(check, built, server):
    with pgbouncer(require_command("pgbouncer"), server) as conninfo:
        check("psycopg3", built / "venv/bin/python", PROGRAMS / "psycopg3.py", conninfo=conninfo)


@pytest.mark.parametrize(
    ("interpreter", "script"),
    [
        ("ruby", "pg.rb"),
        ("ruby", "active_record.rb"),
        ("perl", "dbd_pg.pl"),
        ("php", "pgsql.php"),
        ("php", "pdo.php"),
    ],
)
def test_debian_package(check, conninfo, interpreter, script):
    # Another interpreter on the PATH would not see Debian's packages.
    executable = require_command(f"/usr/bin/{interpreter}")
    check(Path(script).stem, executable, PROGRAMS / script, conninfo=conninfo)


def test_libpqxx(check, built, conninfo):
    check("pqxx", built / "pqxx", conninfo=conninfo)


def test_diesel(check, built, conninfo):
    check("diesel", built / "diesel/debug/diesel-program", conninfo=conninfo)
