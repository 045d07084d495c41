"""oxipq-run before glibc 2.35, where it preloads. tests/ports has a real Debian 11."""

import sys

import pytest

from support.launcher import (
    OURS,
    PRINT_VERSION,
    build,
    build_libpq,
    build_with_rpath,
    facts,
)
from support.tree import Observed, observe


@pytest.fixture
def run(tree, environment):
    def run(*arguments, glibc="2.34", launcher=tree.launcher, **env):
        """Bash takes the function from the environment, in place of the command."""
        env["BASH_FUNC_getconf%%"] = f"() {{ echo glibc {glibc}; }}"
        env = {name: str(value) for name, value in env.items()}
        return observe(launcher, *arguments, env=environment | env)

    return run


@pytest.fixture
def client(other, tmp_path):
    return build_with_rpath(tmp_path / "client", PRINT_VERSION, other)


@pytest.mark.parametrize("glibc", ["2.28", "2.34", "2.35", "2.41.9000"])
def test_auditing_starts_with_glibc_2_35(run, tree, client, glibc):
    assert run("sh", "-c", '"$0"; exit', client, glibc=glibc) == Observed(
        0, OURS, "", {tree.library}
    )
    shown = run("env", glibc=glibc).stdout
    assert ("LD_AUDIT=" in shown, "LD_PRELOAD=" in shown) == (glibc >= "2.35", glibc < "2.35")


def test_stock_opened_by_its_path(run, tree, libraries):
    code = f"from ctypes import CDLL; print(CDLL('{libraries.stock.file}').PQlibVersion())"
    assert run(sys.executable, "-c", code) == Observed(0, OURS, "", {tree.library})


def test_dlopen_still_searches_its_callers_run_path(run, tmp_path):
    (tmp_path / "plugins").mkdir()
    build(tmp_path / "plugins/plugin.so", "", "-shared")
    source = '#include <dlfcn.h>\nint main(void) { return !dlopen("plugin.so", RTLD_NOW); }'
    host = build(tmp_path / "host", source, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")
    assert run(host).status == 0


def test_a_renamed_copy(run, tree, tmp_path):
    copy = build_libpq(tmp_path / "libpq-0123abcd.so.5.18")
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, copy)
    assert run(client).stdout == OURS
    report = facts(run("--check", client).stdout)
    assert report["without oxipq"] + report["with oxipq"] == [str(copy), str(tree.library)]


def test_preloads_stay_but_a_preloaded_libpq_becomes_ours(run, tree, other, tmp_path):
    wrapper = build(tmp_path / "wrapper.so", "", "-shared")
    done = run(tree.launcher, "printenv", "LD_PRELOAD", LD_PRELOAD=f"{other} {wrapper}")
    assert done.stdout == f"{wrapper}:{tree.library}:{tree.library.parent}/oxipq/preload.so\n"


def test_an_address_sanitizer_build(run, other, tmp_path):
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, other, "-fsanitize=address")
    assert run(client).stdout == OURS


def test_a_prefix_with_a_space_is_refused(run, tree, client, tmp_path):
    done = run(client, launcher=tree.copy_to(tmp_path / "with space").launcher)
    assert (done.status, done.stdout) == (125, "")
    assert "cannot take a path with a space" in done.stderr


def test_check_does_not_take_the_preload_for_an_import(run, tmp_path):
    source = '#include <stdio.h>\nint main(void) { puts("Database-Password-File"); }'
    done = run("--check", build(tmp_path / "built-in", source))
    assert done.status == 1
    assert facts(done.stdout)["note"] == ["it has a libpq built in, which oxipq cannot replace"]
