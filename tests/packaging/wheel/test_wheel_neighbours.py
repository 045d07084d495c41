"""With another libpq in the process, each user of one is wholly on one library."""

import sysconfig

import pytest
from environments import ASK

from support.launcher import build
from support.tree import Observed

with_binary = pytest.mark.parametrize("driver", ["binary"], indirect=True)

# Stands for GDAL or PyGreSQL. Its last call is first made after the driver has been imported.
NEIGHBOUR = """
#include <libpq-fe.h>
static PGconn *conn;
void start(const char *conninfo) { conn = PQconnectdb(conninfo); }
const char *finish(void)
{
    if (PQresultStatus(PQexec(conn, "SELECT 1")) != PGRES_TUPLES_OK)
        return "failed";
    return PQparameterStatus(conn, "oxipq_version") ? "oxipq" : "stock";
}
"""
# ctypes would bind all of its calls at once.
OPEN_LAZILY = """
import ctypes, os
dlopen = ctypes.CDLL(None).dlopen
dlopen.restype = ctypes.c_void_p
neighbour = ctypes.CDLL("neighbour", handle=dlopen(b"./neighbour.so", os.RTLD_LAZY))
neighbour.finish.restype = ctypes.c_char_p
neighbour.start(os.environb[b"TEST_CONNINFO"])
"""
FINISH = "print(neighbour.finish().decode())"


@pytest.fixture
def link_neighbour(home, prefix):
    def link_neighbour(libpq):
        flags = ["-shared", f"-I{prefix}/include", "-Wl,-z,lazy", f"-Wl,-rpath,{libpq.parent}"]
        build(home / "neighbour.so", NEIGHBOUR, *flags, libpq)

    return link_neighbour


def test_a_neighbour_that_came_first(python, driver, link_neighbour, system_libpq, version):
    link_neighbour(system_libpq)
    run = python(f"{OPEN_LAZILY}\n{ASK}\n{FINISH}")
    if driver.bundles_libpq:
        assert (run.status, run.stdout, run.stderr) == (0, f"{version}\nstock\n", "")
    else:
        warning = (
            f"oxipq: {driver.label} keeps its own libpq: another libpq.so.5 was loaded first\n"
        )
        assert run == Observed(0, "None\nstock\n", warning, {system_libpq})


def test_a_neighbour_that_comes_later(python, driver, link_neighbour, system_libpq, venv, version):
    link_neighbour(system_libpq)
    run = python(f"{ASK}\n{OPEN_LAZILY}\n{FINISH}")
    if driver.label == "psycopg (binary)":
        # Its library has another gssencmode than the neighbour's.
        assert run == Observed(0, f"{version}\nstock\n", "", {venv.library, system_libpq})
    else:
        assert run == Observed(0, f"{version}\noxipq\n", "", {venv.library})


@with_binary
@pytest.mark.parametrize("steps", [(OPEN_LAZILY, ASK), (ASK, OPEN_LAZILY)], ids=["first", "later"])
def test_a_neighbour_with_a_bundled_copy(python, link_neighbour, venv, version, steps):
    (bundled,) = venv.site.glob("psycopg2_binary.libs/libpq-*")
    link_neighbour(bundled)
    run = python("\n".join([*steps, FINISH]))
    assert run == Observed(0, f"{version}\nstock\n", "", {venv.library, bundled})


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_stock_opened_later_by_its_path(python, system_libpq, venv, version, scope):
    code = f"""
import ctypes, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import ask
stock = ctypes.CDLL("{system_libpq}", os.{scope})
stock.PQconnectdb.restype = ctypes.c_void_p
conn = ctypes.c_void_p(stock.PQconnectdb(os.environb[b"TEST_CONNINFO"]))
print(stock.PQstatus(conn), stock.PQparameterStatus(conn, b"oxipq_version"), ask.version())
"""
    assert python(code) == Observed(0, f"0 0 {version}\n", "", {venv.library, system_libpq})


def test_stock_in_the_global_scope(python, driver, libraries, venv):
    """As in a server that has loaded dblink before PL/Python."""
    run = python(ASK, LD_PRELOAD=str(libraries.stock.file))
    assert (run.status, run.stdout) == (0, "None\n")
    assert run.stderr.startswith(f"oxipq: {driver.label} keeps its own libpq: another libpq")
    assert venv.library not in run.libpqs


def test_oxipq_in_the_global_scope(python, libraries, version):
    run = python(ASK, LD_PRELOAD=str(libraries.ours.file))
    assert (run.status, run.stdout, run.stderr) == (0, f"{version}\n", "")


@with_binary
def test_two_drivers_and_adbc_in_one_process(python, server, venv, version):
    code = f"""
import os, psycopg2, ask, adbc_driver_manager, adbc_driver_postgresql
database = adbc_driver_postgresql.connect("postgresql://postgres@127.0.0.1:{server.port}")
with database, adbc_driver_manager.AdbcConnection(database) as conn:
    print(conn.get_option("adbc.connection.db_schema"))
print(psycopg2.connect(os.environ["TEST_CONNINFO"]).get_parameter_status("oxipq_version"))
print(ask.version())
"""
    assert python(code) == Observed(0, f"public\n{version}\n{version}\n", "", {venv.library})


def test_a_drivers_connection_can_be_given_to_ctypes(python, driver, on_oxipq):
    name, pointer = "'libpq.so.5'", "conn.pgconn_ptr"
    if driver.module == "psycopg":
        name, pointer = "ask.driver.pq.misc.find_libpq_full_path()", "conn.pgconn.pgconn_ptr"
    code = f"""
import ask, ctypes, os
conn = ask.driver.connect(os.environ["TEST_CONNINFO"])
status = ctypes.CDLL({name}).PQparameterStatus
status.restype = ctypes.c_char_p
print(status(ctypes.c_void_p({pointer}), b"oxipq_version").decode())
"""
    assert python(code) == on_oxipq


def test_the_librarys_symbols_stay_out_of_the_global_scope(python, on_oxipq):
    code = f"{ASK}; import ctypes; assert not hasattr(ctypes.CDLL(None), 'PQexec')"
    assert python(code) == on_oxipq


# psycopg's first module has all that it needs, and only its second does not.
EXTENSION = """
#include <Python.h>
int PQlibVersion(void);
int FUNCTION(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "module"};
PyObject *INIT(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "version", PQlibVersion());
    PyModule_AddIntConstant(module, "answer", FUNCTION());
    return module;
}
"""


@with_binary
@pytest.mark.parametrize("soname", ["libpq.so.5", "libpq-0123abcd.so.5.20"])
@pytest.mark.parametrize("function", ["PQfromTheFuture", "SSL_from_its_own_openssl"])
def test_a_driver_that_needs_more_than_oxipq_has(python, home, soname, function):
    package = home / "psycopg_c"
    package.mkdir()
    (package / "__init__.py").touch()
    source = f"int PQlibVersion(void) {{ return 1; }} int {function}(void) {{ return 2; }}"
    libpq = build(home / soname, source, "-shared", f"-Wl,-soname,{soname}")
    flags = ["-shared", f"-I{sysconfig.get_path('include')}", f"-Wl,-rpath,{home}", libpq]
    for name, needs in {"pq": "PQlibVersion", "_psycopg": function}.items():
        macros = f"-DINIT=PyInit_{name}", f"-DFUNCTION={needs}"
        build(package / f"{name}.so", EXTENSION, *flags, *macros)

    run = python("from psycopg_c import pq, _psycopg as m; print(pq.version, m.version, m.answer)")
    assert (run.status, run.stdout) == (0, "1 1 2\n")
    (warning,) = run.stderr.splitlines()
    assert warning.endswith(f"undefined symbol: {function}")
