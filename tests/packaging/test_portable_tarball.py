"""What `make dist` adds to the native packages: the portable tarball, and checksums."""

import os
import subprocess
from pathlib import Path

import pytest

import conda_forge
from support.compiler import CC
from support.project import ROOT, make, missing, output_of
from support.tls import PASSWORD, write_files
from support.tree import Tree, observe

BUILDER = "DEBEMAIL=A Builder <builder@example.org>"


@pytest.fixture(scope="module")
def dist(pytestconfig, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    settings = [f"PROFILE={pytestconfig.option.profile}", "ARCHITECTURES=x86_64", f"DIST={dist}"]
    make("dist", *settings, BUILDER)
    return dist


@pytest.fixture(scope="module")
def tree(dist, tmp_path_factory):
    (tarball,) = dist.glob("oxipq-*-portable-x86_64.tgz")
    directory = tmp_path_factory.mktemp("unpacked")
    output_of("tar", "--extract", "--file", tarball, cwd=directory)
    return Tree(directory / tarball.stem)


@pytest.fixture(scope="module")
def old_gcc():
    """The compiler that packaging/portable/build uses, whose C library is a whole glibc 2.28."""
    prefix = conda_forge.fetch("gcc_impl_linux-64=14.3.0", "sysroot_linux-64=2.28")
    return (prefix or missing("micromamba, mamba or conda")) / "bin/x86_64-conda-linux-gnu-gcc"


@pytest.fixture
def run_pipeline(tls_server, pki, environment, home):
    def run_pipeline(*command):
        write_files(home, {"root.crt": pki.root.pem})
        dsn = tls_server.conninfo(user="by_scram", password=PASSWORD, sslrootcert="system")
        run = observe(*command, "300", env={**environment, "DSN": dsn, "SSL_CERT_FILE": "root.crt"})
        assert (run.status, run.stderr) == (0, "")
        assert [line.split()[-1] for line in run.stdout.splitlines()[-3:]] == ["300", "300", "3"]
        return run.libpqs

    return run_pipeline


def checked_packages(dist):
    """The packages in the directory, each of which must have the right checksum."""
    packages = sorted(path for path in dist.iterdir() if path.name != "SHA256SUMS")
    checked = output_of("sha256sum", "--check", "SHA256SUMS", cwd=dist, LC_ALL="C")
    assert sorted(checked.splitlines()) == [f"{path.name}: OK" for path in packages]
    return packages


def test_every_package_has_a_checksum(dist):
    assert {".deb", ".gz", ".tgz"} <= {path.suffix for path in checked_packages(dist)}


def test_the_native_tarball_is_the_only_tar_gz(dist):
    (tarball,) = dist.glob("oxipq-*.tar.gz")
    assert tarball.name.endswith("-linux-x86_64.tar.gz")


def test_without_conda_the_native_packages_are_built(pytestconfig, tmp_path):
    commands, dist = tmp_path / "bin", tmp_path / "dist"
    commands.mkdir()
    paths = [path for each in os.get_exec_path() for path in Path(each).glob("*")]
    for name, path in {path.name: path for path in reversed(paths)}.items():
        if name not in {"micromamba", "mamba", "conda"}:
            (commands / name).symlink_to(path)
    done = subprocess.run(
        ["make", "dist", f"PROFILE={pytestconfig.option.profile}", f"DIST={dist}", BUILDER],
        cwd=ROOT,
        env={**os.environ, "PATH": str(commands), "MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "The portable packages need micromamba, mamba or conda." in done.stderr
    assert "Only the native packages were built, without: dist-portable" in done.stderr
    assert {path.suffix for path in checked_packages(dist)} == {".deb", ".gz"}


def test_a_pipeline_on_glibc_2_28(tree, old_gcc, run_pipeline, home):
    libraries = Path(output_of(old_gcc, "-print-sysroot").strip()).resolve() / "lib64"
    assert (libraries / "libc.so.6").resolve().name == "libc-2.28.so"
    output_of(old_gcc, "-o", home / "pipeline", ROOT / "examples/pipeline.c", *tree.shared_flags())
    search = f"{libraries}:{old_gcc.parents[1]}/lib"
    loader = [libraries / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", search]
    assert run_pipeline(*loader, "./pipeline") == {tree.library}


def test_the_archive_has_its_openssl_inside(tree, run_pipeline, home):
    flags = tree.pkg_config("--static", "--cflags", "--libs")
    assert "-lssl" not in flags
    flags[flags.index("-lpq")] = "-l:libpq.a"
    output_of(CC, "-o", home / "pipeline", ROOT / "examples/pipeline.c", *flags)
    assert run_pipeline("./pipeline") == set()
