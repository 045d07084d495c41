"""gVisor, whose own kernel answers a program's system calls."""

from pathlib import Path

from support.project import require_command


def under_gvisor(state: Path, network: str = "host") -> list[str | Path]:
    # Unless it is rootless, `runsc do` changes the machine's network.
    options = ["--rootless", "--ignore-cgroups", f"--network={network}", f"--root={state}"]
    return [require_command("runsc"), *options, "do", "--force-overlay=false"]
