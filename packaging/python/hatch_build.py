"""Adds the library and its notices to the wheel.

`make dist-wheel` names a portable build in OXIPQ_WHEEL_BUILT, and its architecture in
OXIPQ_WHEEL_ARCH. Otherwise cargo builds one for this machine alone.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]


class LibraryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("oxipq has no editable form: install it without -e")
        if portable := os.environ.get("OXIPQ_WHEEL_BUILT"):
            built, tag = Path(portable), f"manylinux_2_28_{os.environ['OXIPQ_WHEEL_ARCH']}"
        else:
            built, tag = compile_library(), f"linux_{platform.machine()}"
            notices = [ROOT / "packaging/notices", "--features=portable", built / "notices"]
            subprocess.run([sys.executable, *map(str, notices)], check=True)
        build_data["tag"] = f"py3-none-{tag}"
        build_data["pure_python"] = False

        files = build_data["force_include"]
        files[str(with_private_soname(built / "liboxipq.so"))] = "oxipq/libpq.so.5"
        for file in (built / "notices").iterdir():
            folder = "sboms" if file.name.endswith(".cdx.json") else "licenses"
            files[str(file)] = f"oxipq-{self.metadata.version}.dist-info/{folder}/{file.name}"


def with_private_soname(library: Path) -> Path:
    """A copy whose loading does not take the name libpq.so.5: see oxipq/_switch.py."""
    copy = library.with_name("liboxipq.5")
    copy.write_bytes(library.read_bytes().replace(b"\0libpq.so.5\0", b"\0liboxipq.5\0"))
    return copy


def compile_library() -> Path:
    """Returns the directory that holds liboxipq.so."""
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        sys.exit("oxipq's wheel needs Linux with glibc")
    cargo = shutil.which(os.environ.get("CARGO", "cargo"))
    if not cargo:
        sys.exit("Building oxipq from source needs Rust's cargo on the PATH")
    # Apart from `make`'s build, whose library has the same file name and other features.
    directory = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "wheel"
    command = [cargo, "build", "--release", "--locked", "--features=portable"]
    command += [f"--target-dir={directory}", "--message-format=json-render-diagnostics"]
    env = {**os.environ, "OPENSSL_SRC_PERL": str(ROOT / "packaging/portable/configure-openssl")}
    messages = subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, check=True).stdout
    files = (
        file for line in messages.splitlines() for file in json.loads(line).get("filenames", [])
    )
    return next(Path(file).parent for file in files if file.endswith("/liboxipq.so"))
