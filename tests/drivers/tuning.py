"""oxipq's settings, turned on."""

from pathlib import Path

from bench.shop import SETTINGS
from support.events import parse_events
from support.tls import PASSWORD

TUNED = {**SETTINGS, "OXIPQ_BUSY_POLL": "100us"}
"""Those of docs/tuning.md."""
# These exclude each other.
PASSWORD_SOURCES = ["OXIPQ_PASSWORD_FILE", "OXIPQ_PASSWORD_COMMAND"]
LOG = "everything.log"


def everything(home: Path, password_source: str = "OXIPQ_PASSWORD_COMMAND") -> dict[str, str]:
    """Every setting, with limits that no working program reaches."""
    (secret := home / "secret").write_text(f"{PASSWORD}\n")
    return TUNED | {
        password_source: str(secret) if "FILE" in password_source else f"cat '{secret}'",
        "OXIPQ_ASYNC_CONNECT": "1",
        "OXIPQ_CACHES": "1",
        "OXIPQ_CONNECT_RETRY": "300ms",
        "OXIPQ_DIRECT_SEND": "1",
        "OXIPQ_FAILOVER": "1",
        "OXIPQ_LOG": str(home / LOG),
        "OXIPQ_LOG_SLOW": "100ms",
        "OXIPQ_LOG_STATS": "1s",
        "OXIPQ_MAX_RESULT_BYTES": "1GB",
        "OXIPQ_POOL_IDLE": "3s",
        "OXIPQ_QUERY_TIMEOUT": "15min",
        "OXIPQ_REPLY_TIMEOUT": "20min",
        "OXIPQ_SEND_BUFFER": "32kB",
    }


def assert_everything_applied(home: Path) -> None:
    """A program that clears its environment would pass with no setting at all."""
    assert parse_events((home / LOG).read_bytes(), "connect")
