"""Stock libpq 19, the oracle for what has changed since 18. The crate pq-src brings it, without
GSSAPI, LDAP or the OAuth device flow."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import pytest

from support.calls import Calls
from support.compiler import CC, Compiler
from support.library import Libraries, Library
from support.program import Program
from support.project import ROOT, output_of
from support.symbols import exports

MANIFEST = Path(__file__).with_name("libpq-19") / "Cargo.toml"


def fetch_bundle() -> tuple[Path, Path]:
    """The directories of the crate's static library and of its sources."""
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "libpq-19"
    options = ["--locked", f"--manifest-path={MANIFEST}", f"--target-dir={target}"]
    lines = output_of("cargo", "check", *options, "--message-format=json").splitlines()
    messages = [m for m in map(json.loads, lines) if "pq-src" in m.get("package_id", "")]
    built = next(m["out_dir"] for m in messages if "out_dir" in m)
    manifest = next(m["manifest_path"] for m in messages if "manifest_path" in m)
    return Path(built), Path(manifest).parent / "source/src"


@pytest.fixture(scope="session")
def libpq19(libraries: Libraries, shared_directory: Path) -> Library:
    """It exports its internal names too, since the crate has no list of the public ones."""
    built, sources = fetch_bundle()
    prefix = shared_directory / "libpq-19"
    library = Library("stock 19", prefix / "lib", prefix / "include")
    shutil.copytree(built / "include", library.includedir)
    (library.includedir / "postgres/internal").rename(library.includedir / "internal")
    (library.includedir / "libpq").mkdir()
    shutil.copy(sources / "include/libpq/libpq-fs.h", library.includedir / "libpq")

    library.libdir.mkdir()
    wanted = [f"-Wl,--undefined={name}" for name in exports(libraries.stock.file)]
    flags = ["-shared", "-Wl,-soname,libpq.so.5,-Bsymbolic,-z,defs", *wanted]
    output_of(CC, *flags, "-o", library.file, built / "libpq.a", "-lssl", "-lcrypto", "-lm")
    (library.libdir / "libpq.so").symlink_to(library.file.name)
    return library


@pytest.fixture(scope="session")
def compiler19(libpq19: Library, tmp_path_factory: pytest.TempPathFactory) -> Compiler:
    return Compiler(libpq19, tmp_path_factory.mktemp("programs-19"))


@pytest.fixture
def program19(
    pytestconfig: pytest.Config,
    compiler19: Compiler,
    libpq19: Library,
    libraries: Libraries,
    environment: Mapping[str, str],
    calls: Calls,
) -> Callable[..., Program]:
    """Like `program`, but built against libpq 19 and compared with it."""
    pair = Libraries(libpq19 if pytestconfig.option.stock_only else libraries.ours, libpq19)

    def program19(*names: str) -> Program:
        executable, valgrind = compiler19.build(names, ()), pytestconfig.option.valgrind
        return Program(
            executable, pair, environment, preload=False, calls=calls, under_valgrind=valgrind
        )

    return program19
