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
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]


class LibraryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("oxipq has no editable form: install it without -e")
        if built := os.environ.get("OXIPQ_WHEEL_BUILT"):
            library, architecture = f"{built}/liboxipq.so", os.environ["OXIPQ_WHEEL_ARCH"]
            tag = f"manylinux_2_28_{architecture}"
            target = ["--target", f"{architecture}-unknown-linux-gnu"]
        else:
            library, tag, target = compile_library(), f"linux_{platform.machine()}", []
        build_data["tag"] = f"py3-none-{tag}"
        build_data["pure_python"] = False
        build_data["force_include"][library] = "oxipq/libpq.so.5"

        self.notices = tempfile.TemporaryDirectory()
        command = [ROOT / "packaging/notices", *target, "--features", "portable", self.notices.name]
        subprocess.run(list(map(str, command)), check=True)
        for file in Path(self.notices.name).iterdir():
            folder = "sboms" if file.name.endswith(".cdx.json") else "licenses"
            dist_info = f"oxipq-{self.metadata.version}.dist-info"
            build_data["force_include"][str(file)] = f"{dist_info}/{folder}/{file.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.notices.cleanup()


def compile_library() -> str:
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
    return next(str(file) for file in files if file.endswith("/liboxipq.so"))
