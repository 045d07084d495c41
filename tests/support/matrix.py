"""The matrix of encryption options, which the TLS and GSSAPI tests share."""

import itertools
from collections.abc import Mapping, Sequence

SSLMODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


def cells(**dimensions: Sequence[object]) -> list[dict[str, object]]:
    combinations = itertools.product(*dimensions.values())
    return [dict(zip(dimensions, values, strict=True)) for values in combinations]


def is_as_on_stock(cell: Mapping[str, object]) -> bool:
    """Stock goes in the clear if the named root fails. test_tls_fallback.py has that cell."""
    return (cell["sslmode"], cell["sslrootcert"]) != ("prefer", "stranger.crt")


def expected_outcome(cell: Mapping[str, str], policy: str) -> str:
    """What the manual promises of a cell, as far as TLS goes."""
    mode, roots = cell["sslmode"], cell["sslrootcert"]
    is_strict = SSLMODES.index(mode) >= SSLMODES.index("require")
    if cell["sslnegotiation"] == "direct" and not is_strict:
        return "refused"
    is_trusted = roots == "root.crt" or (roots == "absent.crt" and not mode.startswith("verify"))
    usable = {
        "encrypted": mode != "disable" and is_trusted and policy in ("either", "only_tls"),
        "in the clear": not is_strict and policy != "only_tls",
    }
    preference = reversed(usable) if mode == "allow" else usable
    return next((outcome for outcome in preference if usable[outcome]), "refused")
