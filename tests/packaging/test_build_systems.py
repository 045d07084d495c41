"""The recipes in docs/installing.md, on a moved tree."""

import os
import shutil
from pathlib import Path

import pytest

from support.compiler import CC
from support.project import output_of, require_command
from support.tree import CLIENT, Tree, assert_client_works

CLIENTS = Path(__file__).with_name("clients")


@pytest.fixture(scope="module")
def tree(prefix, tmp_path_factory):
    return Tree(prefix).copy_to(tmp_path_factory.mktemp("build-systems") / "moved")


@pytest.fixture
def project(tmp_path):
    project = shutil.copytree(CLIENTS, tmp_path / "project")
    shutil.copy(CLIENT, project)
    return project


@pytest.fixture
def check(tls_server, environment):
    def check(*command, loads):
        assert_client_works(*command, env=environment, conninfo=tls_server.conninfo(), loads=loads)

    return check


@pytest.fixture(scope="module")
def cargo_build(tmp_path_factory):
    """Builds the client of pq-sys. Only pq-sys itself is compiled anew each time."""
    project = shutil.copytree(CLIENTS / "pq-sys", tmp_path_factory.mktemp("cargo") / "client")

    def cargo_build(*link_arguments, **env):
        env["CARGO_TARGET_DIR"] = str(project / "target")
        output_of("cargo", "clean", "--locked", "--package=pq-sys", cwd=project, **env)
        output_of("cargo", "rustc", "--locked", "--", *link_arguments, cwd=project, **env)
        return project / "target/debug/client"

    return cargo_build


def test_cmake(tree, project, check):
    cmake = require_command("cmake")
    output = output_of(cmake, "-B", "build", f"-DCMAKE_PREFIX_PATH={tree.prefix}", cwd=project)
    assert f"Found PostgreSQL: {tree.prefix}/lib/libpq.so" in output
    assert '"19.0"' in output
    output_of(cmake, "--build", "build", cwd=project)
    check(project / "build/client", loads={tree.library})


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_meson(tree, project, check, static):
    meson = require_command("meson")
    options = [f"--pkg-config-path={tree.pkg_config_path}", *["--prefer-static"] * static]
    output_of(meson, "setup", "build", f"--prefix={project}/installed", *options, cwd=project)
    output_of(meson, "compile", "-C", "build", cwd=project)
    output_of(meson, "install", "-C", "build", cwd=project)
    for client in "build/client", "installed/bin/client":
        check(project / client, loads=set() if static else {tree.library})


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("lto", ["off", "fat"])
def test_static_beside_another_rust_library(tree, project, check, lto, ours_first):
    options = ["--edition=2024", "--crate-type=staticlib", "-O", f"-Clto={lto}"]
    output_of("rustc", *options, "second.rs", cwd=project)
    flags = tree.pkg_config("--static", "--cflags", "--libs")
    ours = ["-l:libpq.a" if flag == "-lpq" else flag for flag in flags]
    libraries = [*ours, "libsecond.a"] if ours_first else ["libsecond.a", *ours]
    output_of(CC, "-o", "client", "installed.c", "second.c", *libraries, cwd=project)
    check(project / "client", loads=set())


@pytest.mark.parametrize("finder", ["pkg-config", "pg_config", "PQ_LIB_DIR"])
def test_pq_sys(tree, cargo_build, check, finder):
    libdir = tree.prefix / "lib"
    env = {
        "pkg-config": {"PKG_CONFIG_PATH": tree.pkg_config_path},
        "pg_config": {
            "LIBPQ_NO_PKG_CONFIG": "1",
            "PATH": f"{tree.prefix}/bin:{os.environ['PATH']}",
        },
        "PQ_LIB_DIR": {"PQ_LIB_DIR": str(libdir)},
    }[finder]
    client = cargo_build(f"-Clink-arg=-Wl,-rpath,{libdir}", **env)
    check(client, loads={tree.library})

    # The run path would hide a link against the system's libpq.
    (log,) = client.parent.glob("build/pq-sys-*/output")
    lines = log.read_text().splitlines()
    searched = [line.partition("link-search=native=")[2] for line in lines if "link-search" in line]
    assert Path(searched[0]).resolve() == libdir


def test_pq_sys_static(tree, cargo_build, check):
    client = cargo_build("-lssl", "-lcrypto", PQ_LIB_DIR=f"{tree.prefix}/lib", PQ_LIB_STATIC="1")
    check(client, loads=set())
