"""The lines that we add after stock's text of an error. The tests of each hint check its words."""

import re

OPENINGS = [
    r"Password file ",
    r"Service file ",
    r"The password (ends in a newline|is wrapped in quotes|is a token|seems to have a comment)",
    r"The server's certificate was checked against ",
    r"The server's last message was: ",
    r"SCRAM's channel binding does not work ",
    r"PG[A-Z_]+ is set, but empty\.",
    r"In a service file, ",
]
# As a program prints it, or as print_quoted does.
HINT = re.compile(r"\t({0}).*\n|\\x09({0})(\\[^n]|[^\\\n])*\\n".format("|".join(OPENINGS)))


def without_hints(output: str) -> str:
    return HINT.sub("", output)


def hints_after(stock: str, ours: str) -> list[str]:
    """Our message must be stock's, followed by lines that begin with a tab."""
    assert ours.startswith(stock)
    lines = ours.removeprefix(stock).splitlines(keepends=True)
    assert all(line.startswith("\t") and line.endswith("\n") for line in lines)
    return [line[1:-1] for line in lines]
