"""packaging/notices by itself. Each package's own test checks the files that it carries."""

import json
import subprocess

from support.notices import assert_notices_in
from support.project import ROOT, output_of

NOTICES = ROOT / "packaging/notices"


def test_only_what_is_linked_is_named(tmp_path):
    target = "aarch64-unknown-linux-gnu"
    output_of(NOTICES, f"--target={target}", "new directory", cwd=tmp_path)
    assert_notices_in(tmp_path / "new directory", target=target)
    bill = json.loads((tmp_path / "new directory/sbom.cdx.json").read_text())
    names = {component["name"] for component in bill["components"]}
    assert names >= {"openssl", "sha2", "unicode-bidi"}
    assert names.isdisjoint({"OpenSSL", "cbindgen", "proptest", "syn", "thiserror-impl"})


def test_a_toolchain_without_its_notices_is_warned_of(tmp_path):
    rustc = tmp_path / "rustc"
    rustc.write_text('#!/bin/sh\n[ "$*" != --print=sysroot ] || exec echo /none\nexec rustc "$@"\n')
    rustc.chmod(0o755)
    command = [NOTICES, f"--rustc={rustc}", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "warning: no RUST-NOTICES.html" in done.stderr
    notices = (tmp_path / "THIRD-PARTY-NOTICES.txt").read_text()
    assert "The Rust standard library" in notices
    assert "RUST-NOTICES.html" not in notices


def test_an_unknown_feature_writes_nothing(tmp_path):
    done = subprocess.run([NOTICES, "--features=bogus", tmp_path], capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "bogus" in done.stderr
