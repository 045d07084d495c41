"""The drivers' own suites, at once on stock, on ours, and with every setting on, test by test."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import SUPERUSER
from junit import Report
from support.library import Library
from support.project import require_command
from support.tls import PASSWORD, server_files
from tuning import assert_everything_applied, everything

SETTINGS = {
    "ssl": "on",
    "max_prepared_transactions": 10,
    "wal_level": "logical",
    "default_text_search_config": "english",
}
LOGIN = {"PGHOST": "127.0.0.1", "PGDATABASE": "test", "PGUSER": SUPERUSER, "PGPASSWORD": PASSWORD}
PYTEST = ["-m", "pytest", "-p", "no:cacheprovider", "--junitxml={report}"]


@pytest.fixture
def compare(built, libraries, driver, new_cluster, pki, home, capsys):
    """Runs a suite, with `{report}` and `{port}` filled in in its arguments."""

    @contextlib.contextmanager
    def server(setup, hba):
        with new_cluster(settings=SETTINGS, hba=hba, files=server_files(pki.server)) as cluster:
            cluster.sql(f"ALTER USER {SUPERUSER} PASSWORD '{PASSWORD}'", "CREATE DATABASE test")
            cluster.sql("CREATE EXTENSION hstore", *setup, dbname="test")
            yield cluster

    def through_wheel(settings):
        """Nothing but the wheel leads this Python to oxipq."""
        (package,) = built.glob("wheel/lib/*/site-packages/oxipq")
        library = Library("wheel", package, libraries.ours.includedir)
        # Under a crypto policy, psycopg2-binary's suite would get another libpq.so.5 from ctypes.
        env = {"LD_LIBRARY_PATH": None, "OPENSSL_CONF": os.devnull, **settings}
        return built / "wheel/bin/python", library, env

    def compare(
        executable, *arguments, at_least, secure=False, setup=(), env=None, tuned=True, wheel=None
    ):
        """`secure` is TLS with SCRAM. `at_least` that many tests must pass on stock.

        Given its variables in `wheel`, the untuned run goes through the wheel if WHEEL is set.
        """
        hba = "hostssl all all 127.0.0.1/32 scram-sha-256\n" if secure else None
        env = {**LOGIN, "PGSSLMODE": "require" if secure else "disable", **(env or {})}

        runs = {"stock": (executable, libraries.stock, {})}
        if os.environ.get("WHEEL") and wheel is not None:
            runs["wheel"] = through_wheel(wheel)
        else:
            runs["ours"] = executable, libraries.ours, {}
        if tuned:
            runs["tuned"] = executable, libraries.ours, everything(home)

        def run(name, cluster):
            program, library, settings = runs[name]
            report = home / f"{name}.xml"
            words = [str(word).format(report=report, port=cluster.port) for word in arguments]
            variables = {**env, **settings, "PGPORT": cluster.port}
            done = driver(program, library).run(
                library, *words, env=variables, check=False, timeout=1200
            )
            assert report.exists(), f"no report on {name}:\n{done.stdout}{done.stderr}"
            return Report.read(report), done.status

        with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
            clusters = [stack.enter_context(server(setup, hba)) for _ in runs]
            outcomes = dict(zip(runs, pool.map(run, runs, clusters), strict=True))

        with capsys.disabled():
            print("".join(f"\n    {name:5}: {report}" for name, (report, _) in outcomes.items()))
        stock, stock_status = outcomes.pop("stock")
        assert len(stock.passed) >= at_least, f"too few pass on stock: {stock.failed}"
        for name, (ours, status) in outcomes.items():
            if regressions := ours.regressions_from(stock):
                details = "\n\n".join(f"{test}\n{why}" for test, why in regressions.items())
                pytest.fail(f"{len(regressions)} fail on {name} only:\n\n{details}", pytrace=False)
            # A crash at exit comes after the report.
            assert status in {0, stock_status}, f"{name}: exit status {status}, not {stock_status}"
        if tuned:
            assert_everything_applied(home)

    return compare


@pytest.mark.parametrize(("green", "at_least"), [("", 700), ("1", 640)], ids=["plain", "green"])
def test_psycopg2(compare, built, green, at_least):
    source = built / "sources/psycopg2"
    # Each module's test_suite() is unittest's way to list tests, and not one itself.
    arguments = [*PYTEST, "-c", os.devnull, "--rootdir", source, "-o", "python_functions=none"]
    env = {"PSYCOPG2_TESTDB": "test", "PSYCOPG2_TEST_GREEN": green, "PSYCOPG2_TEST_REPL_DSN": ""}
    # Between them, the two modes try both builds of the driver through the wheel.
    wheel = {"PYTHONPATH": built / "binary"} if green else {}
    python = built / "venv/bin/python"
    compare(python, *arguments, source / "tests", env=env, at_least=at_least, wheel=wheel)


# With psycopg2, SQLAlchemy recognises a lost connection by libpq's wording.
@pytest.mark.parametrize(
    ("tests", "at_least", "tuned"),
    [
        # This is by far the longest suite, and psycopg2's own covers the same calls.
        pytest.param("dialect/postgresql", 9500, "TUNE_ALL" in os.environ, id="dialect"),
        pytest.param("engine/test_reconnect.py", 50, True, id="reconnect"),
    ],
)
def test_sqlalchemy(compare, built, tests, at_least, tuned):
    source = built / "sources/sqlalchemy"
    url = f"postgresql+psycopg2://{SUPERUSER}:{PASSWORD}@127.0.0.1:{{port}}/test"
    compare(
        built / "venv/bin/python",
        *[*PYTEST, f"--dburi={url}", source / "test" / tests],
        setup=["CREATE SCHEMA test_schema", "CREATE SCHEMA test_schema_2"],
        env={"PYTHONPATH": source / "lib"},
        at_least=at_least,
        tuned=tuned,
        wheel={},
    )


# Node.js exports an OpenSSL of its own, which then serves libpq too.
@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_npm_libpq(compare, built, secure):
    modules = built / "node/node_modules"
    mocha = [modules / "mocha/bin/mocha.js", "--timeout=60000", "--exit"]
    mocha += ["--reporter=xunit", "--reporter-option=output={report}"]
    compare(require_command("node"), *mocha, modules / "libpq/test", secure=secure, at_least=80)
