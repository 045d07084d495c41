"""packaging/bin/oxipq-run."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.launcher import (
    OURS,
    PRINT_VERSION,
    build,
    build_libpq,
    build_with_rpath,
    facts,
    script,
)
from support.project import ROOT, output_of, require_command
from support.tree import Observed, observe


@pytest.fixture(scope="module")
def client(other):
    client = build_with_rpath(other.with_name("a client"), PRINT_VERSION, other)
    assert output_of(client) == "1\n"
    return client


@pytest.fixture
def run(tree, environment):
    def run(*arguments, launcher=tree.launcher, stdin="", **env):
        return observe(launcher, *arguments, env=environment | env, stdin=stdin)

    return run


@pytest.fixture
def setuid(client, tmp_path):
    """A program that would run as somebody else. It is never started."""
    if os.geteuid() != 0:
        return require_command("su")
    program = Path(shutil.copy(client, tmp_path))
    shutil.chown(program, "nobody")
    program.chmod(0o4755)
    return program


def test_a_program_with_an_rpath(run, tree, client):
    assert run(client) == Observed(0, OURS, "", {tree.library})


def test_psql(run, tree, installation, server):
    done = run(installation.tool("psql"), "-XAt", server.conninfo(), stdin="SELECT 6 * 7")
    assert done == Observed(0, "42\n", "", {tree.library})


def test_a_script_and_its_children(run, client, tmp_path):
    script(tmp_path / "wrapper", f"#!/bin/sh\n'{client}'; '{client}'\n")
    assert run("wrapper", PATH=f"{tmp_path}:{os.defpath}").stdout == OURS * 2


@pytest.mark.parametrize("name", ["'libpq.so.5'", "'libpq.so'", "util.find_library('pq')"])
def test_an_interpreter_that_opens_libpq_by_name(run, tree, other, name):
    code = f"from ctypes import CDLL, util; print(CDLL({name}).PQlibVersion())"
    done = run(sys.executable, "-c", code, LD_LIBRARY_PATH=str(other.parent))
    assert done == Observed(0, OURS, "", {tree.library})


def test_an_interpreter_that_opens_stock_by_its_path(run, tree, libraries):
    code = f"from ctypes import CDLL; print(CDLL('{libraries.stock.file}').PQping(b''))"
    no_response = "2\n"
    assert run(sys.executable, "-c", code) == Observed(0, no_response, "", {tree.library})


@pytest.mark.parametrize(
    ("name", "is_libpq"),
    [
        ("libpq-0123abcd.so.5.18", True),
        ("libpq.so.5.15", True),
        ("libpq.so.private15-5", True),
        ("libpq.so.4", False),
        ("libpq-oauth-18.so", False),
        ("libpqxx-6.4.so", False),
        ("libpqwalreceiver.so", False),
    ],
)
def test_a_renamed_copy_is_replaced_but_not_a_namesake(run, tree, tmp_path, name, is_libpq):
    library = build_libpq(tmp_path / name)
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, library)
    assert run(client).stdout == (OURS if is_libpq else "1\n")
    report = facts(run("--check", client).stdout)
    both = [str(library), str(tree.library)] if is_libpq else ["no libpq at start-up"] * 2
    assert report["without oxipq"] + report["with oxipq"] == both


def test_a_program_without_libpq_loads_none(run):
    assert run("true") == Observed(0, "", "", set())


def test_a_machine_without_libpq(run, tmp_path):
    gone = build_libpq(tmp_path / "libpq-gone.so.5")
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, gone)
    gone.unlink()
    assert run(client).stdout == OURS
    report = facts(run("--check", client).stdout)
    assert report["without oxipq"] == ["libpq-gone.so.5 (not found)"]
    assert report["imports"] == ["all resolve"]


def test_a_moved_tree_with_spaces_through_a_link(run, tree, client, tmp_path):
    moved = tree.copy_to(tmp_path / "with space")
    link = tmp_path / "link"
    link.symlink_to(moved.launcher)
    assert run(client, launcher=link) == Observed(0, OURS, "", {moved.library})
    assert facts(run("--check", client, launcher=link).stdout)["with oxipq"] == [str(moved.library)]


def test_a_tree_that_the_loader_cannot_name(run, tree, client, tmp_path):
    launcher = tree.copy_to(tmp_path / "a:b").launcher
    for done in run(client, launcher=launcher), run("--check", client, launcher=launcher):
        assert done.status == 125
        assert 'cannot take a path with ":"' in done.stderr


def test_preloads_stay_but_a_preloaded_libpq_becomes_ours(run, client, other, tmp_path):
    assert run(client, LD_PRELOAD=str(other)).stdout == OURS
    wrapper = build(tmp_path / "wrapper.so", "int PQlibVersion(void) { return 2; }", "-shared")
    assert run(client, LD_PRELOAD=str(wrapper)).stdout == "2\n"


def test_another_auditor_stays_and_ours_is_added_once(run, tree, tmp_path):
    source = "unsigned la_version(unsigned offered) { return offered; }"
    theirs = build(tmp_path / "theirs.so", source, "-shared")
    done = run(tree.launcher, "printenv", "LD_AUDIT", LD_AUDIT=str(theirs))
    assert done.stdout == f"{theirs}:{tree.library.parent}/oxipq/redirect.so\n"


def test_arguments_and_environment_pass_unchanged(run):
    arguments = ["", "two words", "--check", "*", "$HOME", "line\nbreak"]
    assert run("--", "printf", "[%s]", *arguments).stdout == "".join(f"[{a}]" for a in arguments)
    env = {name: f"my {name}" for name in ["a.b", "directory", "file", "self"]}
    assert run("printenv", *env, **env).stdout.splitlines() == list(env.values())


@pytest.mark.parametrize("path", ["{}", "{}:", "/bin:/usr/bin:{}"])
def test_any_path_serves_and_passes_unchanged(run, client, tmp_path, path):
    (tmp_path / "show").symlink_to(require_command("env"))
    path = path.format(tmp_path)
    shown = run("show", PATH=path).stdout.splitlines()
    assert [line for line in shown if line.startswith(("PATH", "OXIPQ_RUN_P"))] == [f"PATH={path}"]
    assert facts(run("--check", client, PATH=path).stdout)["imports"] == ["all resolve"]


def test_only_the_callers_path_finds_the_program(run, tmp_path):
    done = run("true", PATH=str(tmp_path))
    assert (done.status, done.stderr) == (127, "oxipq-run: true: command not found\n")


def test_an_absent_path_stays_absent(run, tree):
    done = run("--unset=PATH", tree.launcher, "printenv", "PATH", launcher="env")
    assert (done.status, done.stdout, done.stderr) == (1, "", "")


def test_exit_status_and_death_by_signal(run):
    assert run("sh", "-c", "exit 42").status == 42
    assert run("sh", "-c", "kill -USR1 $$").status == -signal.SIGUSR1


def test_a_signal_reaches_the_program(tree, environment):
    command = [tree.launcher, "sh", "-c", "trap 'exit 7' TERM; echo $$; read -r line"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        process.stdin.close()
        assert process.wait(60) == 7


def test_ignored_signals_are_the_callers(run, tree):
    show = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    direct = run("--ignore-signal=HUP", *show, launcher="env").stdout
    assert run("--ignore-signal=HUP", tree.launcher, *show, launcher="env").stdout == direct


def test_a_setuid_program_is_refused(run, setuid):
    done = run(setuid, "--version")
    assert (done.status, done.stdout) == (125, "")
    assert "is set-user-ID" in done.stderr
    checked = run("--check", setuid)
    assert checked.status == 1
    assert "no change: it is set-user-ID" in checked.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 125, "no program given"),
        (["--bogus"], 125, "unknown option: --bogus"),
        (["--check"], 125, "--check takes one program"),
        (["absent-program"], 127, "absent-program: command not found"),
        (["--check", "./absent"], 127, "./absent: no such file"),
        (["./"], 126, "./: not a program"),
        (["./text"], 126, "./text: permission denied"),
    ],
)
def test_mistakes(run, home, arguments, status, message):
    (home / "text").touch()
    done = run(*arguments)
    assert (done.status, done.stdout) == (status, "")
    assert done.stderr.splitlines()[0] == f"oxipq-run: {message}"


def test_a_launcher_that_is_not_installed(run):
    done = run("true", launcher=ROOT / "packaging/bin/oxipq-run")
    assert done.status == 125
    assert 'use the oxipq-run that "make install" gives' in done.stderr


def test_help(run):
    done = run("--help")
    assert (done.status, done.stderr) == (0, "")
    assert done.stdout.startswith("Usage: oxipq-run PROGRAM")


def test_check_names_both_libraries_and_runs_nothing(run, tree, client, other):
    done = run("--check", client)
    assert (done.status, done.stderr, done.libpqs) == (0, "", set())
    assert facts(done.stdout) == {
        "program": [str(client)],
        "without oxipq": [str(other)],
        "with oxipq": [str(tree.library)],
        "imports": ["all resolve"],
    }


def test_check_lists_what_we_lack_but_not_what_a_host_supplies(run, other, tmp_path):
    source = "void PQfromTheFuture(void), host(void); void f(void) { PQfromTheFuture(); host(); }"
    done = run("--check", build_with_rpath(tmp_path / "module.so", source, other, "-shared"))
    assert done.status == 1
    assert facts(done.stdout)["imports"] == ["unresolved:", "PQfromTheFuture"]


def test_check_lists_a_library_that_is_absent(run, tmp_path):
    gone = build_libpq(tmp_path / "libgone.so")
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, gone)
    gone.unlink()
    done = run("--check", client)
    assert done.status == 1
    assert facts(done.stdout)["imports"] == ["unresolved:", "libgone.so", "PQlibVersion"]


def test_check_follows_a_script_to_its_interpreter(run, tmp_path):
    done = run("--check", script(tmp_path / "script", "#!/usr/bin/env -S sh -e\ntouch ran\n"))
    report = facts(done.stdout)
    assert done.status == 0
    assert report["interpreter"] == [shutil.which("sh")]
    assert report["without oxipq"] == ["no libpq at start-up"]
    assert not (tmp_path / "ran").exists()


def test_check_on_a_module_that_imports_no_libpq(run, tmp_path):
    source = "int getpid(void); int f(void) { return getpid(); }"
    done = run("--check", build(tmp_path / "module.so", source, "-shared"))
    assert (done.status, facts(done.stdout)["imports"]) == (0, ["no libpq import to redirect"])


def test_check_on_a_module_with_libpq_built_in(run, tree, tmp_path):
    source = "void *PQconndefaults(void); void *f(void) { return PQconndefaults(); }"
    hidden = tree.library.with_name("libpq.a"), "-Wl,--exclude-libs,ALL,--gc-sections", "-s"
    module = build(tmp_path / "module.so", source, "-shared", *hidden, "-lssl", "-lcrypto")
    done = run("--check", module)
    report = facts(done.stdout)
    assert (done.status, report["imports"]) == (1, ["no libpq import to redirect"])
    assert report["note"] == ["it has a libpq built in, which oxipq cannot replace"]


def test_check_on_a_static_program(run, tmp_path):
    done = run("--check", build(tmp_path / "static", "int main(void) {}", "-static"))
    assert done.status == 1
    assert "not dynamically linked" in done.stdout
