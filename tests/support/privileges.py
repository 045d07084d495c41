"""Programs that gain privileges as they start."""

import os
import shutil
from pathlib import Path

from support.project import missing


def make_privileged(executable: Path) -> None:
    """Makes it set-user-ID, or failing that set-group-ID."""
    if os.geteuid() == 0:
        shutil.chown(executable, "nobody")
        executable.chmod(0o4755)
    else:
        others = set(os.getgroups()) - {os.getegid()} or missing("root, or a second group")
        os.chown(executable, -1, others.pop())
        executable.chmod(0o2755)
