"""What must hold for the notices and the bill of materials that a package carries."""

import json
import re
import tempfile
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support.project import ROOT, output_of

FILES = {"THIRD-PARTY-NOTICES.txt", "RUST-NOTICES.html", "sbom.cdx.json"}


def crates(edges: str, target: str, features: str) -> set[tuple[str, str]]:
    target = target or output_of("rustc", "--print=host-tuple").strip()
    options = [f"--edges={edges}", f"--target={target}", f"--features={features}"]
    tree = output_of("cargo", "tree", "--locked", *options)
    return set(re.findall(r"([\w-]+) v(\S+)", tree.partition("\n")[2]))


def assert_notices(notices: str, bill: str, *, target: str = "", features: str = "") -> None:
    assert JsonStrictValidator(SchemaVersion.V1_5).validate_str(bill) is None
    document = json.loads(bill)
    components = {(each["name"], each["version"]): each for each in document["components"]}
    sections = re.findall(r"^={79}\n(.*) \(.*?\)\n={79}\n", notices, re.MULTILINE)

    inside = crates("normal,no-proc-macro", target, features)
    assert "openssl-sys" in dict(inside)
    if vendored := dict(crates("normal,build", target, features)).get("openssl-src"):
        inside.add(("OpenSSL", vendored.partition("+")[2]))
    rust = dict(components.keys())["rust-std"]
    assert set(components) == {*inside, ("rust-std", rust)}
    titles = [f"The Rust standard library {rust}", "PostgreSQL", *map(" ".join, inside)]
    assert sorted(sections) == sorted(titles), sections
    assert "PostgreSQL Global Development Group" in notices
    assert "THE UNIVERSITY OF CALIFORNIA SPECIFICALLY DISCLAIMS" in notices

    assert all(component["licenses"] for component in components.values())
    references = {component["bom-ref"] for component in components.values()}
    assert {ref for node in document["dependencies"] for ref in node["dependsOn"]} == references
    ours = document["metadata"]["component"]
    assert (ours["name"], ours.keys() & {"licenses", "purl"}) == ("oxipq", set())
    paths = ["file:/", *(f"{path}/" for path in [ROOT, Path.home(), tempfile.gettempdir()])]
    assert [path for path in paths if path in notices + bill] == []


def assert_notices_in(directory: Path, *, target: str = "", features: str = "") -> None:
    assert {file.name for file in directory.iterdir()} - {"rollout.md"} == FILES
    assert "Rust Standard Library" in (directory / "RUST-NOTICES.html").read_text()
    notices, bill = directory / "THIRD-PARTY-NOTICES.txt", directory / "sbom.cdx.json"
    assert_notices(notices.read_text(), bill.read_text(), target=target, features=features)
