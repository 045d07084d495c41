"""`make install` and `make uninstall` touch what is ours, and nothing else."""

import os
import shutil
import subprocess

import pytest

from support.project import ROOT, make


@pytest.fixture
def profile(pytestconfig, prefix):
    """The setting that names the build, which `prefix` has brought up to date."""
    return f"PROFILE={pytestconfig.option.profile}"


def contents(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


def try_make(*arguments, **options):
    env = {**os.environ, "MAKEFLAGS": "", "DESTDIR": ""}
    command = ["make", "--silent", *arguments]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, **options)


def test_a_prefix_that_we_made_goes_too(profile, tmp_path):
    prefix = tmp_path / "with space"
    make("install", profile, f"PREFIX={prefix}")
    assert (prefix / "lib/libpq.a").is_file()
    assert make("uninstall", f"PREFIX={prefix}") == f"Removed oxipq from {prefix}\n"
    assert contents(tmp_path) == {}
    assert "is not installed" in make("uninstall", f"PREFIX={prefix}")


def test_a_shared_prefix_is_left_as_it_was(profile, tmp_path):
    local = tmp_path / "usr/local"
    (local / "bin").mkdir(parents=True)
    (local / "lib").mkdir()
    (local / "lib/libother.so").write_text("was here first")
    before = contents(local)
    place = [f"DESTDIR={tmp_path}", "PREFIX=/usr/local"]

    make("install", profile, *place)
    make("install", profile, *place)
    (local / "include/later.h").write_text("came later")
    make("uninstall", *place)
    assert contents(local) == {**before, "include": None, "include/later.h": b"came later"}


def test_a_moved_tree_is_uninstalled_where_it_is(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    make("uninstall", f"PREFIX={moved}")
    assert not moved.exists()
    assert (prefix / "lib/libpq.so.5").exists()


@pytest.mark.parametrize("name", ["lib/libpq.so.5", "bin/pg_config", "include/libpq-fe.h"])
def test_another_libpq_is_neither_replaced_nor_removed(profile, tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("stock")
    before = contents(tmp_path)

    refused = try_make("install", profile, f"PREFIX={tmp_path}")
    assert refused.returncode != 0
    assert f"{tmp_path / name} is not oxipq's" in refused.stderr
    make("uninstall", f"PREFIX={tmp_path}")
    assert contents(tmp_path) == before


def test_a_package_is_left_to_its_manager(profile, prefix, tmp_path):
    packaged = shutil.copytree(prefix, tmp_path / "packaged", symlinks=True)
    shutil.rmtree(packaged / "share")
    before = contents(packaged)

    refused = try_make("install", profile, f"PREFIX={packaged}")
    assert refused.returncode != 0
    assert "belongs to a package of oxipq" in refused.stderr
    make("uninstall", f"PREFIX={packaged}")
    assert contents(packaged) == before


def test_installing_what_is_built_needs_no_cargo(profile, tmp_path):
    done = try_make("install", profile, f"PREFIX={tmp_path}/new", "CARGO=false", umask=0o077)
    assert done.returncode == 0, done.stderr
    modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes == {0o644, 0o755}


@pytest.mark.parametrize(
    "arguments",
    [["all"], ["install", "--what-if=src/lib.rs"], ["install", "OXIPQ_SOCKET_DIR=/elsewhere"]],
)
def test_cargo_is_asked_when_the_build_may_be_stale(profile, tmp_path, arguments):
    assert "cargo build" in make("--dry-run", profile, f"PREFIX={tmp_path}", *arguments)
