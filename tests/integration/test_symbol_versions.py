"""Programs that were built on Red Hat, whose libpq has symbol versions."""

import sys

import pytest

from support.launcher import OURS, PRINT_VERSION, build, build_with_rpath
from support.project import output_of
from support.tree import Observed, observe

# A function of each release that added any. The others get one of the first release's.
FUNCTIONS = {
    "9.6": "PQlibVersion",
    "10": "PQencryptPasswordConn",
    "11": "PQexec",
    "12": "PQresultMemorySize",
    "13": "PQsetSSLKeyPassHook_OpenSSL",
    "14": "PQenterPipelineMode",
    "15": "PQstatus",
    "16": "PQconnectionUsedGSSAPI",
    "17": "PQsendPipelineSync",
    "18": "PQfullProtocolVersion",
}
LATER = [name for name in FUNCTIONS.values() if name != "PQlibVersion"]
IMPORT_ALL = "".join(f"void {name}(void), (*use_{name})(void) = {name};" for name in LATER)


def red_hat_libpq(file):
    versions = file.with_name("versions.map")
    versions.write_text("".join(f"RHPG_{n} {{ {name}; }};" for n, name in FUNCTIONS.items()))
    source = "".join(f"int {name}(void) {{ return 1; }}" for name in FUNCTIONS.values())
    return build(file, source, "-shared", f"-Wl,-soname,{file.name},--version-script={versions}")


@pytest.fixture
def libpq(tmp_path):
    return red_hat_libpq(tmp_path / "libpq.so.5")


@pytest.fixture
def quietly_ours(tree):
    return Observed(0, OURS, "", {tree.library})


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("how", ["LD_LIBRARY_PATH", "LD_PRELOAD", "oxipq-run"])
def test_a_red_hat_program_runs_quietly(tree, libpq, environment, quietly_ours, how, binding):
    flags = [libpq, f"-Wl,-z,{binding},--enable-new-dtags,-rpath,{libpq.parent}"]
    client = build(libpq.with_name("client"), IMPORT_ALL + PRINT_VERSION, *flags)
    assert output_of("readelf", "--version-info", client).count("Name: RHPG_") == len(FUNCTIONS)
    command, env = {
        "LD_LIBRARY_PATH": ([client], {how: str(tree.library.parent)}),
        "LD_PRELOAD": ([client], {how: str(tree.library)}),
        "oxipq-run": ([tree.launcher, client], {}),
    }[how]
    assert observe(*command, env=environment | env) == quietly_ours


def test_a_second_name_at_start_up(tree, libpq, environment, quietly_ours):
    renamed = red_hat_libpq(libpq.with_name("libpq-0123abcd.so.5.15"))
    client = build_with_rpath(libpq.with_name("client"), PRINT_VERSION, renamed)
    command = [tree.launcher, "env", f"LD_PRELOAD={libpq}", client]
    assert observe(*command, env=environment) == quietly_ours


def test_more_names_in_modules_that_are_opened_later(tree, environment, quietly_ours, tmp_path):
    source = "int PQlibVersion(void); int version(void) { return PQlibVersion(); }"
    copies = [red_hat_libpq(tmp_path / f"libpq-{i}.so.5") for i in range(3)]
    modules = [build_with_rpath(tmp_path / f"m{c.name}", source, c, "-shared") for c in copies]
    code = "import ctypes, sys; print(*{ctypes.CDLL(m).version() for m in sys.argv[1:]})"
    done = observe(tree.launcher, sys.executable, "-c", code, *modules, env=environment)
    assert done == quietly_ours


def test_a_program_built_on_oxipq_runs_quietly_on_stock(tree, libraries, environment, tmp_path):
    client = build(tmp_path / "client", IMPORT_ALL + PRINT_VERSION, tree.library)
    assert "RHPG" not in output_of("readelf", "--version-info", client)
    done = observe(client, env=environment | {"LD_LIBRARY_PATH": str(libraries.stock.libdir)})
    assert (done.status, done.stdout[:2], done.stderr) == (0, "18", "")
