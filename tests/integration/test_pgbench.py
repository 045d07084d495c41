"""Stock pgbench, unmodified, on our library."""

import pytest

SCRIPT = r"""
\set account random(1, 100000)
\startpipeline
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :account;
\syncpipeline
INSERT INTO pgbench_history (aid, delta) VALUES (:account, 1);
SELECT abalance FROM pgbench_accounts WHERE aid = :account;
\endpipeline
"""
CLIENTS = ["--client=4", "--jobs=2", "--transactions=50", "--no-vacuum"]


@pytest.mark.usefixtures("pg18")
def test_initialises_and_runs_pipelines(tool, server, home):
    pgbench = tool("pgbench")
    conninfo = server.fresh_database()

    def run(*options):
        report = pgbench.on_ours(*CLIENTS, *options, conninfo).stdout
        assert "number of transactions actually processed: 200/200" in report
        assert "number of failed transactions: 0 " in report

    def select(query):
        return server.sql(f"SELECT {query}", dbname="fresh")

    pgbench.on_ours("--initialize", conninfo)
    assert select("count(*), sum(aid) FROM pgbench_accounts") == "100000|5000050000"

    (home / "script").write_text(SCRIPT)
    run("--protocol=extended", "--file=script")
    run("--protocol=prepared", "--file=script")
    assert select("sum(abalance) FROM pgbench_accounts") == "400"
    assert select("count(*) FROM pgbench_history") == "400"

    run("--protocol=simple", "--connect")
    assert select("count(*) FROM pgbench_history") == "600"
