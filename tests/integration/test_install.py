"""What `make install` lays out."""

import shutil
from pathlib import Path

import pytest

from support.library import LoaderLog
from support.project import ROOT, make, output_of


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def pkg_config(prefix, *options):
    search = str(prefix / "lib/pkgconfig")
    return output_of("pkg-config", *options, "libpq", PKG_CONFIG_LIBDIR=search).split()


def test_layout(prefix):
    assert files_under(prefix) >= {
        "include/libpq-fe.h",
        "include/postgres_ext.h",
        "lib/libpq.so",
        "lib/libpq.so.5",
        "lib/pkgconfig/libpq.pc",
        "share/pkgconfig/libpq.pc",
    }
    assert (prefix / "lib/libpq.so").readlink() == Path("libpq.so.5")


def test_soname(prefix):
    assert "Library soname: [libpq.so.5]" in output_of("readelf", "-d", prefix / "lib/libpq.so.5")


def test_destdir_and_a_default_prefix_of_our_own(pytestconfig, prefix, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFIX", raising=False)
    make("install", f"DESTDIR={tmp_path}", f"PROFILE={pytestconfig.option.profile}")
    assert files_under(tmp_path) == {f"opt/oxipq/{name}" for name in files_under(prefix)}


def test_pkg_config_finds_a_moved_tree(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    include, library, link = pkg_config(moved, "--cflags", "--libs")
    assert Path(include.removeprefix("-I")).resolve() == moved / "include"
    assert Path(library.removeprefix("-L")).resolve() == moved / "lib"
    assert link == "-lpq"
    assert pkg_config(moved, "--modversion") == ["19.0"]


def test_committed_headers_are_fresh(pytestconfig):
    build = ["build", "--release"] if pytestconfig.option.profile == "release" else ["build"]
    generated = Path(output_of(ROOT / "scripts/generated-headers", *build).strip())
    assert "libpq-fe.h" in files_under(generated)
    for name in files_under(generated):
        committed = ROOT / "include" / name
        assert committed.read_text() == (generated / name).read_text(), "run `make headers`"


def test_a_run_on_the_wrong_library_is_noticed(pg18, libraries, tmp_path):
    loader = LoaderLog(tmp_path)
    output_of(pg18.tool("psql"), "--version", LD_PRELOAD=str(libraries.stock.file), **loader.env)
    loader.assert_loaded_only(libraries.stock)
    with pytest.raises(AssertionError, match="but loaded"):
        loader.assert_loaded_only(libraries.ours)
