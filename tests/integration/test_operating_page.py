"""Runs the commands of docs/operating.md on a real log."""

import http.client
import json
import re
import shutil
import subprocess

import pytest

from cluster import free_port
from support.events import parse_events
from support.listener import wait_until_listening
from support.project import ROOT, output_of, require_command
from support.waiting import wait_until

PAGE = ROOT / "docs/operating.md"


@pytest.fixture
def two_hosts(server, closed_port):
    return server.conninfo(host="127.0.0.1,127.0.0.1", port=f"{closed_port},{server.port}")


def test_the_commands_find_the_slow_query_and_the_failing_host(tool, two_hosts, closed_port, home):
    env = {"OXIPQ_LOG": "oxipq.log", "OXIPQ_LOG_SLOW": 0}
    for seconds in 1, 0.01:
        tool("psql").on_ours(two_hosts, "-Xc", "SELECT 1", f"-cSELECT pg_sleep({seconds})", env=env)

    hosts, slowest = (
        json.loads(output_of(require_command("jq"), "-sc", program, home / file).splitlines()[0])
        for program, file in re.findall(r"^    jq -sc '([^']*)' (\S+)", PAGE.read_text(), re.M)
    )
    assert slowest["query"] == "SELECT pg_sleep(?)"
    assert slowest["total_ms"] >= 1000
    assert (hosts["port"], hosts["error"], hosts["count"]) == (closed_port, "Connection refused", 2)


def scrape(port):
    """Gives `{(name, sorted labels): value}`."""
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    client.request("GET", "/metrics")
    text = client.getresponse().read().decode()
    client.close()
    return {
        (name, tuple(re.findall(r'(\w+)="([^"]*)"', labels))): float(value)
        for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", text, re.M)
    }


def test_mtail_turns_the_log_into_metrics(tool, server, two_hosts, closed_port, home):
    def metric(name, **labels):
        wanted = {(label, str(value)) for label, value in labels.items()}
        found = scrape(port).items()
        return sum(value for (each, has), value in found if each == name and wanted <= set(has))

    def is_followed():
        with (home / "oxipq.log").open("a") as log:
            log.write('{"event":"test"}\n')
        return metric("mtail_lines_total")

    require_command("mtail")
    port = free_port()
    [command] = re.findall(r"^    (mtail .*)", PAGE.read_text(), re.M)
    shutil.copy(ROOT / "examples/oxipq.mtail", home)
    (home / "oxipq.log").touch()
    words = [*command.replace("3903", str(port)).split(), "--logtostderr"]
    with subprocess.Popen(words, cwd=home) as mtail:
        try:
            wait_until_listening(mtail, port)
            wait_until(is_followed, "mtail to follow the log")
            script = "SELECT 1 / 0;" * 150 + "SELECT pg_sleep(0.06) FROM generate_series(1, 2);"
            env = {"OXIPQ_LOG": "oxipq.log", "OXIPQ_LOG_STATS": "60s"}
            # This name must not pass for fields.
            env["PGAPPNAME"] = ',"event":"error","count":7,"calls":7'
            env["OXIPQ_POOL"] = 2
            tool("psql").on_ours(two_hosts, "-X", stdin="\\connect\n" * 4 + script, env=env)

            duration = "db_client_operation_duration_seconds"
            to = {"db_system_name": "postgresql", "db_namespace": "postgres"}
            to |= {"server_address": "127.0.0.1", "server_port": server.port}
            wait_until(lambda: metric(f"{duration}_bucket", le=10, **to) == 151, "the statistics")
            wait_until(lambda: metric("oxipq_errors_total", error_type=22012) == 150, "the errors")
            assert metric("oxipq_errors_total") == 150
            stats = parse_events((home / "oxipq.log").read_text(), "stats")
            seconds = sum(line["total_ms"] for line in stats) / 1000
            assert metric(f"{duration}_sum", **to) == pytest.approx(seconds)
            assert metric(f"{duration}_count", **to) == 151
            assert metric(f"{duration}_bucket", le="+Inf") == 151
            fast = sum(line["buckets"][4] for line in stats)
            assert metric(f"{duration}_bucket", le=0.1) == fast < 151
            assert metric("db_client_response_returned_rows_sum", **to) == 2
            pool = {"db_client_connection_pool_name": f"127.0.0.1:{server.port}/postgres"}
            connects = parse_events((home / "oxipq.log").read_text(), "connect")
            new = sum(line["outcome"] == "ok" and not line["reused"] for line in connects)
            assert metric("db_client_connection_create_time_seconds_count", **pool) == new < 5
            failed = sum(line["outcome"] == "failed" for line in connects)
            assert metric("oxipq_connect_failures_total", server_port=closed_port) == failed > 0
            assert metric("mtail_prog_runtime_errors_total") == 0
        finally:
            mtail.kill()
