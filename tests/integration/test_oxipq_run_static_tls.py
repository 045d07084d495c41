"""oxipq-run on programs whose thread-local storage (TLS) an audited process has no room for."""

import os
import sys
from pathlib import Path

import pytest

from support.compiler import CC
from support.launcher import (
    OURS,
    PRINT_VERSION,
    build,
    build_with_rpath,
    facts,
    script,
)
from support.project import missing, output_of, require_command
from support.tree import Observed, observe

THEIRS = "1\n"
KEEP = "-Wl,--no-as-needed"
RESTARTED = "OXIPQ_RUN_RESTARTED=1"
# Like jemalloc built with --disable-initial-exec-tls.
MALLOC_WITH_DYNAMIC_TLS = """
static __thread volatile int calls;
void *__libc_malloc(unsigned long);
void *malloc(unsigned long size) { calls++; return __libc_malloc(size); }
"""
PRINT_STATIC_TLS_SIZE = """
#include <stdio.h>
void _dl_get_tls_static_info(size_t *size, size_t *alignment);
int main(void) { size_t size, other; _dl_get_tls_static_info(&size, &other); printf("%zu", size); }
"""
PRINT_IDENTITY = """
#include <elf.h>
#include <stdio.h>
#include <sys/prctl.h>
int main(int argc, char **argv, char **environment) {
    char name[16];
    prctl(PR_GET_NAME, name);
    puts(name);
    for (int i = 0; i < argc; i++) printf("[%s]", argv[i]);
    while (*environment++);
    for (Elf64_auxv_t *entry = (void *) environment; entry->a_type; entry++)
        if (entry->a_type == AT_EXECFN) puts((char *) entry->a_un.a_val);
}
"""


def tls_library(file, size, alignment=16):
    source = f"""
    static __thread _Alignas({alignment}) volatile char block[{size}] = {{7}};
    __attribute__((constructor)) static void use(void) {{
        if (block[0] != 7 || block[{size} - 1]++) __builtin_trap();
    }}"""
    return build(file, source, "-shared", "-ftls-model=initial-exec")


def system_library(name):
    file = Path(output_of(CC, f"-print-file-name={name}").strip())
    return file if file.is_absolute() else missing(name)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return tls_library(tmp_path_factory.mktemp("large") / "large.so", 50_000)


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    return tls_library(tmp_path_factory.mktemp("aligned") / "aligned.so", 16, alignment=4096)


@pytest.fixture
def client(other, tmp_path):
    """`client(*flags)` builds a program whose RPATH leads to another libpq."""
    return lambda *flags: build_with_rpath(tmp_path / "client", PRINT_VERSION, other, KEEP, *flags)


@pytest.fixture
def both(tree, environment):
    """Runs a command without the launcher and with it. Gives the outputs of two quiet successes."""

    def both(*command, **env):
        env = environment | {name: str(value) for name, value in env.items()}
        runs = observe(*command, env=env), observe(tree.launcher, *command, env=env)
        assert [(run.status, run.stderr) for run in runs] == [(0, "")] * 2
        return tuple(run.stdout for run in runs)

    return both


@pytest.fixture
def assert_switches(both, tree, environment):
    """The program runs on oxipq, as a child too, and --check says so."""

    def assert_switches(program, **env):
        assert both(program, **env) == (THEIRS, OURS)
        settings = [f"{name}={value}" for name, value in env.items()]
        assert both("sh", "-c", 'env "$@"; exit', "sh", *settings, program) == (THEIRS, OURS)
        checked = observe("env", *settings, tree.launcher, "--check", program, env=environment)
        assert (checked.status, checked.stderr) == (0, "")
        assert facts(checked.stdout)["with oxipq"] == [str(tree.library)]

    return assert_switches


def test_jemalloc_linked(assert_switches, client):
    assert_switches(client(system_library("libjemalloc.so.2")))


@pytest.mark.parametrize("name", ["libjemalloc.so.2", "libasan.so", "libtsan.so", "liblsan.so"])
def test_a_preloaded_runtime(assert_switches, client, name):
    assert_switches(client(), LD_PRELOAD=system_library(name))


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak", "undefined"])
def test_a_sanitizer_build(assert_switches, client, sanitizer):
    assert_switches(client(f"-fsanitize={sanitizer}"))


def test_rustc(both):
    sysroot = Path(output_of(require_command("rustc"), "--print=sysroot").strip())
    without, under = both(sysroot / "bin/rustc", "--version")
    assert under == without != ""


@pytest.mark.parametrize(
    "sizes", [[2000], [20_000_000], [700] * 5, [100_000, 3000, 200_000]], ids=str
)
def test_any_amount(assert_switches, client, tmp_path, sizes):
    libraries = [tls_library(tmp_path / f"{i}.so", size) for i, size in enumerate(sizes)]
    assert_switches(client(*libraries))


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_a_librarys_variable_that_the_executable_uses(
    assert_switches, client, tmp_path, hash_style
):
    flags = ["-shared", f"-Wl,--hash-style={hash_style}"]
    library = build(tmp_path / "library.so", "__thread char block[9000];", *flags)
    source = "extern __thread char block[]; char first(void) { return block[0]; }"
    user = build(tmp_path / "user.o", source, "-c", "-ftls-model=initial-exec")
    assert_switches(client(user, library))


def test_stock_opened_later_by_its_path(tree, environment, libraries):
    code = f"from ctypes import CDLL; print(CDLL('{libraries.stock.file}').PQlibVersion())"
    env = environment | {"LD_PRELOAD": str(system_library("libjemalloc.so.2"))}
    done = observe(tree.launcher, sys.executable, "-c", code, env=env)
    assert done == Observed(0, OURS, "", {tree.library})


def test_the_reserve_for_dlopen_stays_and_dlopen_never_restarts(both, tmp_path):
    early, late = (tls_library(tmp_path / name, 1500) for name in ["early.so", "late.so"])
    source = f"""
    #include <dlfcn.h>
    #include <unistd.h>
    __attribute__((constructor)) static void load(void) {{
        if (write(1, "once", 4) != 4 || !dlopen("{late}", RTLD_NOW)) _exit(1);
    }}
    int main(void) {{}}"""
    assert both(build(tmp_path / "program", source, KEEP, early)) == ("once", "once")


@pytest.mark.parametrize("reserve", [None, "30000", "0x7A30", "072460"])
def test_static_tls_grows_only_by_what_is_needed(both, large, tmp_path, reserve):
    """It comes out of every thread's stack."""
    tunables = f"glibc.malloc.perturb=0:glibc.rtld.optional_static_tls={reserve}"
    env = {"GLIBC_TUNABLES": tunables} if reserve else {}
    program = build(tmp_path / "program", PRINT_STATIC_TLS_SIZE)
    without, under = map(int, both(program, LD_PRELOAD=large, **env))
    assert 0 <= under - without < 512
    # A child of a restarted process starts afresh.
    child = ["env", "--unset=LD_PRELOAD", program]
    without, under = map(int, both(*child, LD_PRELOAD=large, **env))
    assert 0 <= under - without < 512


def test_the_users_settings_stay_and_take_effect(both, tree, large, tmp_path):
    source = "unsigned la_version(unsigned offered) { return offered; }"
    auditor = build(tmp_path / "auditor.so", source, "-shared")
    env = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}
    env |= {"LD_PRELOAD": large}
    source = "int printf(const char *, ...); void *malloc(unsigned long);"
    source += 'int main(void) { printf("%d", *(char *) malloc(100)); }'
    assert both(build(tmp_path / "program", source), **env) == (str(255 - 165),) * 2

    # The user's auditor takes the same toll, so only the launcher can start this.
    settings = [f"{name}={value}" for name, value in env.items()]
    shown = output_of(tree.launcher, "env", "env", *settings, "env", "env", LD_AUDIT=str(auditor))
    names = ("GLIBC_TUNABLES=", "LD_PRELOAD=", "LD_AUDIT=", "OXIPQ_RUN_PRELOAD=", RESTARTED)
    auditors = f"LD_AUDIT={auditor}:{tree.library.parent}/oxipq/redirect.so"
    found = [line for line in shown.splitlines() if line.startswith(names)]
    assert sorted(found) == sorted([*settings, auditors, RESTARTED])


def test_the_module_named_twice(both, client, large):
    command = 'LD_AUDIT=${LD_AUDIT:+$LD_AUDIT:$LD_AUDIT} exec "$0"'
    assert both("sh", "-c", command, client(large)) == (THEIRS, OURS)


def test_an_ordinary_program_is_not_restarted(both, tmp_path):
    source = "static __thread char block[9000]; char *f(void) { return block; }"
    dynamic_tls = build(tmp_path / "library.so", source, "-shared")
    _, shown = both("env", LD_PRELOAD=f"{dynamic_tls}:libstdc++.so.6")
    assert "LD_AUDIT=" in shown
    assert RESTARTED not in shown


@pytest.mark.parametrize("how", ["link", "script", "loader", "descriptor"])
def test_a_restart_keeps_the_name_and_arguments(both, large, tmp_path, how):
    program = build(tmp_path / "program", PRINT_IDENTITY, KEEP, large)
    (tmp_path / "link").symlink_to(program)
    loader = output_of("ldd", program).splitlines()[-1].split()[0]
    fexecve = f"import os, sys; os.execve(os.open('{program}', 0), sys.argv, os.environ)"
    command = {
        "link": ["bash", "-c", 'exec -a zero ./link "$@"', "bash"],
        "script": [script(tmp_path / "script", f"#!{program} an option\n")],
        "loader": [loader, "--argv0", "zero", program],
        "descriptor": [sys.executable, "-c", fexecve],
    }[how]
    without, under = both(*command, "", "two words")
    assert "[][two words]" in without
    if how in {"loader", "descriptor"}:
        without, under = (text[text.index("[") : text.rindex("]")] for text in (without, under))
    assert under == without


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=["plain", "asan"])
def test_an_alignment_that_no_reserve_has(assert_switches, client, aligned, flags):
    assert_switches(client(aligned, *flags))


def test_a_malloc_with_dynamic_tls(assert_switches, client, tmp_path):
    allocator = build(tmp_path / "allocator.so", MALLOC_WITH_DYNAMIC_TLS, "-shared")
    assert_switches(client(), LD_PRELOAD=allocator)


def test_the_children_of_a_process_that_cannot_be_audited(both, client, aligned):
    command = ["sh", "-c", 'echo "$ASAN_OPTIONS"; "$0"', client()]
    outputs = both(*command, LD_PRELOAD=aligned, ASAN_OPTIONS="exitcode=9")
    assert outputs == (f"exitcode=9\n{THEIRS}", f"verify_asan_link_order=0:exitcode=9\n{OURS}")


def test_such_a_process_takes_no_other_libpq(both, other, aligned):
    code = f"from ctypes import CDLL; print(CDLL('{other}').PQlibVersion())"
    assert both(sys.executable, "-c", code, LD_PRELOAD=f"{other} {aligned}") == (THEIRS, OURS)


def test_valgrind_is_not_left_behind(tree, environment, client, tmp_path):
    program = client(tls_library(tmp_path / "library.so", 1000))
    valgrind = [require_command("valgrind"), "--tool=none"]
    done = observe(tree.launcher, *valgrind, "--trace-syscalls=yes", program, env=environment)
    assert (done.status, done.stdout) == (0, OURS)
    assert "exit_group" in done.stderr


def test_check_says_why_a_program_would_not_start(tree, environment, client, aligned, tmp_path):
    launcher, program = tree.copy_to(tmp_path / "with space").launcher, client(aligned)
    done = observe(launcher, program, env=environment)
    assert done.status == 125
    assert "cannot take a path with a space" in done.stderr
    checked = observe(launcher, "--check", program, env=environment)
    assert checked.status == 1
    assert facts(checked.stdout)["with oxipq"] == ["does not start:", done.stderr.strip()]


def test_check_says_why_a_program_does_not_start_anyway(tree, environment, client, tmp_path):
    library = tls_library(tmp_path / "library.so", 16)
    program = client(library)
    os.truncate(library, 10)
    checked = observe(tree.launcher, "--check", program, env=environment)
    verdict, reason = facts(checked.stdout)["without oxipq"]
    assert (checked.status, verdict) == (1, "does not start:")
    assert reason.endswith(f"{library}: file too short")
