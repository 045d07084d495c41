"""Building against a moved tree with pg_config and pkg-config, shared and static."""

import re
import subprocess
from pathlib import Path

import pytest

from support.compiler import CC
from support.project import ROOT, output_of
from support.tree import CLIENT, Tree, assert_client_works, observe

OWN_PQSIGNAL = "void pqsignal(void) {}"
CALLS_WHAT_IS_MISSING = """
extern "C" { fn not_anywhere(); }
#[no_mangle] pub unsafe extern "C" fn entry() { not_anywhere() }
"""


@pytest.fixture(scope="module")
def tree(prefix, tmp_path_factory):
    return Tree(prefix).copy_to(tmp_path_factory.mktemp("linking") / "moved")


@pytest.fixture
def build_and_run(tls_server, environment, tmp_path):
    def build_and_run(*flags, loads):
        client = tmp_path / "client"
        output_of(CC, "-Wall", "-Wextra", "-Werror", "-o", client, CLIENT, *flags)
        assert_client_works(client, env=environment, conninfo=tls_server.conninfo(), loads=loads)
        return client

    return build_and_run


def defined_symbols(*arguments):
    lines = output_of("nm", "--defined-only", "--extern-only", *arguments).splitlines()
    return {line.split()[2] for line in lines if len(line.split()) == 3}


def test_pg_config_answers_in_the_order_asked(tree):
    answers = {
        "--version": "PostgreSQL 19.0",
        "--libdir": f"{tree.prefix}/lib",
        "--bindir": f"{tree.prefix}/bin",
        "--includedir": f"{tree.prefix}/include",
        "--includedir-server": f"{tree.prefix}/include",
        "--cflags": "",
        "--cppflags": f"-I{tree.prefix}/include",
        "--ldflags": f"-L{tree.prefix}/lib",
    }
    assert tree.pg_config(*answers) == list(answers.values())


def test_pg_config_lists_what_stock_would_and_explains_each(tree, pg18):
    listed = dict(line.split(" = ") for line in tree.pg_config())
    stock = [line.split(" = ")[0] for line in output_of(pg18.tool("pg_config")).splitlines()]
    assert list(listed) == [name for name in stock if name in listed]

    options = [f"--{name.lower()}" for name in listed]
    assert tree.pg_config(*options) == list(listed.values())
    usage = "\n".join(tree.pg_config("--libdir", "--help"))
    assert [option for option in options if option not in usage] == []


def test_pg_config_through_a_link_and_with_spaces(tree, tmp_path):
    spaced = tree.copy_to(tmp_path / "with space")
    (tmp_path / "pg_config").symlink_to("with space/bin/pg_config")
    assert output_of("./pg_config", "--libdir", cwd=tmp_path) == f"{spaced.prefix}/lib\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [("--bogus", "invalid argument: --bogus"), ("--pgxs", "only a client library")],
)
def test_pg_config_refuses(tree, option, message):
    done = subprocess.run([tree.prefix / "bin/pg_config", option], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_shared_by_pkg_config_with_spaces(tree, build_and_run, tmp_path):
    spaced = tree.copy_to(tmp_path / "with space")
    build_and_run(*spaced.shared_flags(), loads={spaced.library})


def test_shared_with_a_run_path_of_the_builders_own(tree, build_and_run, tmp_path):
    beside = tree.copy_to(tmp_path / "beside")
    search = str(tree.prefix / "lib/pkgconfig")
    flags = output_of("pkg-config", "--cflags", "--libs", "libpq", PKG_CONFIG_PATH=search).split()
    build_and_run(*flags, "-Wl,-rpath,$ORIGIN/beside/lib", loads={beside.library})


def test_static_by_pg_config_beside_a_function_of_the_same_name(tree, build_and_run, tmp_path):
    (tmp_path / "own.c").write_text(OWN_PQSIGNAL)
    cppflags, libdir, libs = tree.pg_config("--cppflags", "--libdir", "--libs")
    build_and_run(tmp_path / "own.c", cppflags, f"{libdir}/libpq.a", *libs.split(), loads=set())


def test_fully_static(tree, build_and_run, tls_server, environment):
    flags = tree.pkg_config("openssl", "--static", "--cflags", "--libs")
    client = build_and_run("-static", *flags, loads=set())
    assert "no dynamic section" in output_of("readelf", "--dynamic", client)

    conninfo = tls_server.conninfo(gssencmode="require")
    refused = observe(client, env={**environment, "TEST_CONNINFO": conninfo})
    assert refused.status == 1
    assert '"libgssapi_krb5.so.2": the program is statically linked' in refused.stderr


def test_the_archive_defines_just_what_the_shared_library_exports(tree):
    exported = defined_symbols("--dynamic", tree.library)
    assert {"PQexec", "appendPQExpBuffer", "pqsignal"} <= exported
    assert defined_symbols(tree.prefix / "lib/libpq.a") == exported


def test_an_undefined_symbol_is_a_link_error(pytestconfig, tmp_path):
    """Links a library of one function with the arguments that build.rs gives for ours."""
    build = ["build", "--release"] if pytestconfig.option.profile == "release" else ["build"]
    headers = Path(output_of(ROOT / "scripts/generated-headers", *build).strip())
    directives = (headers.parents[1] / "output").read_text()
    arguments = re.findall(r"^cargo::rustc-cdylib-link-arg=(.*)", directives, re.MULTILINE)
    (tmp_path / "lib.rs").write_text(CALLS_WHAT_IS_MISSING)
    rustc = ["rustc", "--crate-type=cdylib", f"--out-dir={tmp_path}", tmp_path / "lib.rs"]

    output_of(*rustc)
    options = [f"-Clink-arg={argument}" for argument in arguments]
    refused = subprocess.run([*rustc, *options], capture_output=True, text=True)
    assert refused.returncode == 1
    assert re.search("undefined (symbol|reference).*not_anywhere", refused.stderr)
