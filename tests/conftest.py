"""Options and fixtures. capi-tests/README.md is the introduction."""

import functools
import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest

import postgres
from cluster import Cluster, initdb
from support import memcheck, toolchain
from support.compiler import Compiler
from support.library import Libraries, Library
from support.logins import Logins
from support.program import Program
from support.project import make, missing

# One that another imports comes first, or pytest could not rewrite its assertions.
# A plugin comes before those that import it.
pytest_plugins = [
    "support.tls",
    "support.full_run",
    "support.slow",
    "support.kerberos",
    "support.libpq19",
    "support.locales",
    "support.releases",
    "support.stack",
    "support.syscall_filter",
]

POSTGRES_18 = pytest.StashKey[postgres.Installation | None]()


def pytest_addoption(parser):
    toolchain.add_options(parser)
    parser.addoption(
        "--profile",
        choices=["release", "debug"],
        default=os.environ.get("PROFILE", "release"),
        help="the build of the library to test (default: $PROFILE, or release)",
    )
    parser.addoption(
        "--stock-headers",
        action="store_true",
        help="build the C programs against stock libpq, as an existing binary was",
    )
    parser.addoption(
        "--valgrind",
        action="store_true",
        help="run only the C programs' tests, and fail on any memory error or leak",
    )
    parser.addoption(
        "--stock-only",
        action="store_true",
        help="put stock libpq in place of ours, to check a test's own expectations",
    )


def pytest_collection_modifyitems(config, items):
    if toolchain.chosen(config) != toolchain.NATIVE:
        config.hook.pytest_deselected(items=[item for item in items if not toolchain.covers(item)])
        items[:] = filter(toolchain.covers, items)
    if config.option.valgrind:
        config.hook.pytest_deselected(items=[item for item in items if not memcheck.covers(item)])
        items[:] = filter(memcheck.covers, items)


def pytest_sessionstart(session):
    # Here output is not captured yet, so a first download can say what it is doing.
    session.config.stash[POSTGRES_18] = postgres.postgres_18()
    # This machine may have an /etc/oxipq.conf of its own.
    os.environ["OXIPQ_CONFIG"] = "off"
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"in CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_directory():
    """A temporary directory that, unlike pytest's own, the server's account can read."""
    with tempfile.TemporaryDirectory(prefix="oxipq-") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.fixture(scope="session")
def pg18(pytestconfig):
    """The PostgreSQL 18 installation."""
    return pytestconfig.stash[POSTGRES_18] or missing(f"PostgreSQL 18: {postgres.HOW_TO_GET_18}")


@pytest.fixture(scope="session")
def debian():
    """Debian's PostgreSQL installation: an older server, and programs linked to an older libpq."""
    return postgres.debian_postgres() or missing("Debian's package postgresql")


@pytest.fixture(scope="session")
def installation(pytestconfig, request):
    """PostgreSQL 18, or else Debian's."""
    return pytestconfig.stash[POSTGRES_18] or request.getfixturevalue("debian")


@pytest.fixture(scope="session")
def prefix(pytestconfig, shared_directory):
    """Where `make install` has put our library."""
    if pytestconfig.option.prefix:
        return pytestconfig.option.prefix
    prefix = shared_directory / "prefix"
    make("install", f"PREFIX={prefix}", f"PROFILE={pytestconfig.option.profile}")
    return prefix


@pytest.fixture(scope="session")
def libraries(pytestconfig, request):
    stock = None
    if pg18 := pytestconfig.stash[POSTGRES_18]:
        stock = Library("stock", Path(pg18.config("libdir")), Path(pg18.config("includedir")))
    if pytestconfig.option.stock_only:
        return Libraries(stock or missing("PostgreSQL 18"), stock)
    prefix = request.getfixturevalue("prefix")
    ours = Library("ours", prefix / "lib", prefix / "include", toolchain.chosen(pytestconfig))
    return Libraries(ours, stock)


@pytest.fixture(scope="session")
def compiler(pytestconfig, libraries, tmp_path_factory):
    library = libraries.stock if pytestconfig.option.stock_headers else libraries.ours
    return Compiler(library, tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def compiler_for_stock(libraries, tmp_path_factory):
    """Where our library is a port, stock still runs natively."""
    library = Library("stock", libraries.stock.libdir, libraries.ours.includedir)
    return Compiler(library, tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def new_cluster(installation, shared_directory):
    """`with new_cluster(hba=..., settings=..., files=...) as cluster`: see Cluster."""

    @functools.cache
    def template_of(installation):
        template = shared_directory / f"template-{installation.major}"
        if not template.exists():
            initdb(installation, template)
        return template

    def new_cluster(installation=installation, *, template=None, **options):
        return Cluster(installation, template=template or template_of(installation), **options)

    return new_cluster


@pytest.fixture(scope="session")
def server(new_cluster):
    """The server that tests share. It trusts everybody, over TCP and over its Unix socket."""
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that is ours for the whole run, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def home(tmp_path):
    """HOME, PGSYSCONFDIR and the working directory of the programs that a test runs."""
    return tmp_path


@pytest.fixture
def environment(home, closed_port):
    """All that a program inherits. With these defaults it cannot reach anybody's real server."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "PGSYSCONFDIR": str(home),
        "PGHOST": "/nonexistent",
        "PGPORT": str(closed_port),
        "OXIPQ_CONFIG": "off",
        "KRB5_CONFIG": os.devnull,
        "KRB5CCNAME": f"FILE:{home}/no-credentials",
    }


@pytest.fixture
def program(pytestconfig, request, compiler, libraries, environment, calls, syscall_filter_if_any):
    """`program("topic/name")` is capi-tests/topic/name.c, compiled. More names add sources."""

    def program(*names, flags=()):
        executable = compiler.build(names, flags)
        options = {"calls": calls, "under_valgrind": pytestconfig.option.valgrind}
        if libraries.ours.toolchain != toolchain.NATIVE:
            native = request.getfixturevalue("compiler_for_stock")
            options |= {"calls": None, "build_for_stock": lambda: native.build(names, flags)}
        elif syscall_filter_if_any and syscall_filter_if_any.suits(executable):
            options |= {"syscall_filter": syscall_filter_if_any.wrapper}
        return Program(executable, libraries, environment, preload=False, **options)

    return program


@pytest.fixture
def tool(installation, libraries, environment):
    """`tool("psql")` is an unmodified PostgreSQL program. A full path names any other."""

    def tool(name, installation=installation):
        return Program(installation.tool(name), libraries, environment, preload=True)

    return tool


@pytest.fixture
def logins(program):
    """`logins.compare(conninfo, ...)` connects with each, and says how it went."""
    return Logins(program("connection/login", "support/intercept/resolver"))
