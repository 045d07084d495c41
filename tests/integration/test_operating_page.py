"""Runs the commands of docs/operating.md on a real log."""

import json
import re

from support.project import CAPI_TESTS, output_of, require_command

PAGE = CAPI_TESTS.parent / "docs/operating.md"


def test_the_commands_find_the_slow_query_and_the_failing_host(tool, server, closed_port, home):
    conninfo = server.conninfo(host="127.0.0.1,127.0.0.1", port=f"{closed_port},{server.port}")
    env = {"OXIPQ_LOG": "oxipq.log", "OXIPQ_LOG_SLOW": 0}
    for seconds in 1, 0.01:
        tool("psql").on_ours(conninfo, "-Xc", "SELECT 1", f"-cSELECT pg_sleep({seconds})", env=env)

    slowest, shapes, hosts = (
        json.loads(output_of(require_command("jq"), "-sc", program, home / file).splitlines()[0])
        for program, file in re.findall(r"^    jq -sc '([^']*)' (\S+)", PAGE.read_text(), re.M)
    )
    assert slowest["query"] == shapes["query"] == "SELECT pg_sleep(?)"
    assert slowest["total_ms"] >= 1000
    assert shapes["calls"] == 2
    assert (hosts["port"], hosts["error"], hosts["count"]) == (closed_port, "Connection refused", 2)
