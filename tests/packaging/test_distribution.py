"""Each form in which oxipq travels gives a tree on which the pipeline example builds and runs."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import notices
from support.compiler import CC
from support.project import ROOT, make, output_of, require_command
from support.tree import Tree, observe

BUILDER = {"DEBFULLNAME": "A Builder", "DEBEMAIL": "builder@example.org"}
DOCUMENTS = {f"share/doc/oxipq/{name}" for name in [*notices.FILES, "rollout.md"]}
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@pytest.fixture(scope="module")
def profile(pytestconfig):
    return pytestconfig.option.profile


@pytest.fixture(scope="module")
def dist(profile, tmp_path_factory):
    require_command("dpkg-shlibdeps")
    dist = tmp_path_factory.mktemp("dist")
    settings = [f"PROFILE={profile}", f"DIST={dist}", *map("=".join, BUILDER.items())]
    make("dist-tarball", "dist-deb", *settings)
    return dist


@pytest.fixture
def deb(dist):
    (deb,) = dist.glob("oxipq_*.deb")
    return deb


@pytest.fixture
def run_example(server, environment, tmp_path):
    def run_example(tree, source=ROOT, launcher=None):
        example = shutil.copy(source / "examples/pipeline.c", tmp_path)
        flags = [flag for flag in tree.shared_flags() if not (launcher and "-rpath" in flag)]
        output_of(CC, "-o", "pipeline", example, *flags, cwd=tmp_path)
        command = [*filter(None, [launcher]), "./pipeline", "300"]
        run = observe(*command, env={**environment, "DSN": server.conninfo()})
        assert (run.status, run.stderr, run.libpqs) == (0, "", {tree.library})
        writes = [line.split()[-1] for line in run.stdout.splitlines()[-3:]]
        assert writes == ["300", "300", "3"]

    return run_example


@pytest.fixture
def install_from(profile, prefix, tmp_path):
    """Runs `make install` in another copy of the source, which must compile all of our own code."""

    def install_from(source):
        # The dependencies, which the `prefix` fixture has had built, are not worth compiling again.
        ours = shutil.ignore_patterns(
            "*oxipq*", "incremental", "compiled*", "libpq.a", "preload.so", "redirect.so"
        )
        shutil.copytree(TARGET / profile, source / "target" / profile, ignore=ours)
        tree = Tree(tmp_path / "prefix")
        settings = [f"PREFIX={tree.prefix}", f"PROFILE={profile}", "CARGO_TARGET_DIR=target"]
        make("--directory", str(source), "install", *settings)
        shutil.rmtree(source / "target")
        return tree

    return install_from


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def test_debian_package(deb, prefix, run_example, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    # This root is empty, so the dependencies are not in it.
    force = "--force-depends,not-root,bad-path"
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path}/dpkg.log", force]

    def installed():
        return {name for name in files_under(root) if not name.startswith("var/lib/dpkg/")}

    output_of(*dpkg, "--install", deb)
    expected = files_under(prefix) - {"share/oxipq/manifest"} | DOCUMENTS
    assert installed() == {*(f"opt/oxipq/{name}" for name in expected), "usr/bin/oxipq-run"}
    notices.assert_notices_in(root / "opt/oxipq/share/doc/oxipq")
    assert output_of(*dpkg, "--verify", "oxipq") == ""

    tree = Tree(root / "opt/oxipq")
    run_example(tree)
    run_example(tree, launcher=root / "usr/bin/oxipq-run")

    output_of(*dpkg, "--remove", "oxipq")
    assert installed() == set()


def test_debian_package_makes_no_claim_on_libpq(deb, tmp_path):
    output_of("dpkg-deb", "--control", deb, tmp_path)
    assert files_under(tmp_path) == {"control", "md5sums"}
    assert output_of("dpkg-deb", "--field", deb, "Provides", "Replaces", "Conflicts").strip() == ""
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    assert "libssl" in depends
    assert "libpq" not in depends


@pytest.mark.parametrize(
    ("env", "git", "maintainer"),
    [
        (BUILDER, "name = Git\nemail = git@example.org", "A Builder <builder@example.org>"),
        ({"DEBEMAIL": "Both Parts <both@example.org>"}, "", "Both Parts <both@example.org>"),
        ({}, "name = Git\nemail = git@example.org", "Git <git@example.org>"),
        ({}, "", None),
    ],
)
def test_the_builder_is_the_maintainer(dist, profile, environment, home, env, git, maintainer):
    (home / ".gitconfig").write_text(f"[user]\n{git}\n")
    no_other_git_settings = {"GIT_DIR": str(home / "none"), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["packaging/dist", "deb", TARGET / profile, home],
        cwd=ROOT,
        env={**environment, **no_other_git_settings, **env},
        capture_output=True,
        text=True,
    )
    built = [output_of("dpkg-deb", "--field", deb, "Maintainer") for deb in home.glob("*.deb")]
    if maintainer:
        assert built == [f"{maintainer}\n"], done.stderr
    else:
        assert (done.returncode, built) == (1, [])
        assert "set DEBFULLNAME and DEBEMAIL" in done.stderr


def test_tarball(dist, prefix, run_example, tmp_path):
    (tarball,) = dist.glob("oxipq-*.tar.gz")
    top = tarball.name.removesuffix(".tar.gz")
    with tarfile.open(tarball) as archive:
        assert {(Path(member.name).parts[0], member.uid) for member in archive} == {(top, 0)}
    output_of("tar", "--extract", "--file", tarball, cwd=tmp_path)

    tree = Tree(tmp_path / top)
    assert files_under(tree.prefix) == files_under(prefix) | DOCUMENTS
    notices.assert_notices_in(tree.prefix / "share/doc/oxipq")
    run_example(tree)
    run_example(tree, launcher=tree.launcher)


def test_clone(install_from, run_example, tmp_path):
    """Tests what is committed."""
    clone = tmp_path / "clone"
    output_of(require_command("git"), "clone", "--quiet", ROOT.as_uri(), clone)
    run_example(install_from(clone), source=clone)


def test_crate(install_from, run_example, tmp_path):
    options = ["--locked", "--allow-dirty", "--no-verify", f"--target-dir={tmp_path}"]
    output_of("cargo", "package", *options)
    (crate,) = tmp_path.glob("package/oxipq-*.crate")
    output_of("tar", "--extract", "--file", crate, cwd=tmp_path)
    source = tmp_path / crate.stem
    run_example(install_from(source), source=source)
