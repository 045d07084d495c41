"""PostgreSQL's own programs as clients: how to call each, and the evidence of its work."""

import hashlib
import re
import subprocess
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.builds import Builds
from bench.model import Client, FailedRunError
from bench.servers import Servers
from postgres import Installation

QUERIES_PER_PIPELINE = 20
RANDOM_ACCOUNT = "\\set aid random(1, 100000)\n"
LOOKUP = f"{RANDOM_ACCOUNT}SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
SCRIPTS = {
    "round-trip": "SELECT 1;\n",
    # \gset fails unless exactly one row comes back.
    "join": f"""{RANDOM_ACCOUNT}
        SELECT abalance, tbalance, bbalance
        FROM pgbench_accounts JOIN pgbench_branches USING (bid) JOIN pgbench_tellers USING (bid)
        WHERE aid = :aid AND tid = 1 \\gset
    """,
    "pipeline": f"\\startpipeline\n{LOOKUP * QUERIES_PER_PIPELINE}\\endpipeline\n",
}
CONTENTS = "SELECT count(*), sum(id + hashtext(body)::int8) FROM items"


@dataclass(frozen=True)
class Call:
    command: Sequence[str | Path]
    evidence: Callable[[], str]
    """Called afterwards. The program's standard output is in Tools.output by then."""
    preload: Sequence[Path] = field(default_factory=list)


class Tools:
    def __init__(self, stock: Installation, builds: Builds, servers: Servers, scratch: Path):
        self._stock = stock
        self._builds = builds
        self._servers = servers
        self._script = scratch / "script.sql"
        self._archive = scratch / "items.dump"
        self._table_rows: str | None = None
        self.output = scratch / "output"

    def call(self, client: Client, conninfo: str, words: list[str]) -> Call:
        if client is Client.PGBENCH:
            return self._pgbench(conninfo, transactions=words[1], flushing=words[2] == "1")
        if client is Client.PGBENCH_EXTENDED:
            return self._pgbench_extended(conninfo, *words)
        self._fill_table(*words)
        if client is Client.PG_DUMP:
            dump = self._stock.tool("pg_dump"), "--restrict-key=fixed", conninfo
            return Call(dump, lambda: _digest(self.output.read_bytes()))
        if client is Client.PG_RESTORE:
            self._servers.cluster.fresh_database("restored")
            target = f"--dbname={conninfo} dbname=restored"
            return Call([self._stock.tool("pg_restore"), target, self._archive], self._restored)
        options = ["-D-", "-Ft", "-Xnone", "-cfast", "--no-manifest", f"--dbname={conninfo}"]
        return Call([self._stock.tool("pg_basebackup"), *options], self._table_in_backup)

    def _pgbench(self, conninfo: str, *, transactions: str, flushing: bool) -> Call:
        queries = "\\syncpipeline\n".join(["SELECT 1;\n"] * QUERIES_PER_PIPELINE)
        self._script.write_text(f"\\startpipeline\n{queries}\\endpipeline\n")
        options = ["-n", "-Mprepared", f"-t{transactions}", f"-f{self._script}", conninfo]
        preload = [self._builds.flushing_sync] if flushing else []
        return Call([self._stock.tool("pgbench"), *options], self._transactions, preload)

    def _pgbench_extended(self, conninfo: str, name: str, transactions: str, clients: str) -> Call:
        options = ["-n", "-Mextended", f"-t{transactions}", f"-c{clients}", f"-j{clients}"]
        if name == "select-only":
            options.append("--select-only")
        else:
            self._script.write_text(SCRIPTS[name])
            options.append(f"-f{self._script}")
        return Call([self._stock.tool("pgbench"), *options, conninfo], self._transactions)

    def _transactions(self) -> str:
        if not (done := re.search(r"processed: (\d+)/\1$", self.output.read_text(), re.MULTILINE)):
            raise FailedRunError("pgbench left transactions undone")
        return done[1]

    def _fill_table(self, rows: str) -> None:
        if rows == self._table_rows:
            return
        cluster = self._servers.cluster
        columns = "i AS id, repeat(md5(i::text), 3) AS body"
        cluster.sql(
            "DROP TABLE IF EXISTS items",
            f"CREATE TABLE items AS SELECT {columns} FROM generate_series(1, {rows}) i",
            # Or reading the table would change its file.
            "VACUUM FREEZE items",
        )
        dump = [str(self._stock.tool("pg_dump")), "-Fc", "-Z0", f"--file={self._archive}"]
        subprocess.run([*dump, cluster.conninfo()], env={"HOME": "/nonexistent"}, check=True)
        self._table_rows = rows

    def _restored(self) -> str:
        contents = self._servers.cluster.sql(CONTENTS, dbname="restored")
        self._servers.cluster.sql("DROP DATABASE restored")
        return contents

    def _table_in_backup(self) -> str:
        path = self._servers.cluster.sql("SELECT pg_relation_filepath('items')")
        with tarfile.open(self.output) as backup:
            if not (table := backup.extractfile(path)):
                raise FailedRunError(f"{path} is not a file in the backup")
            return _digest(table.read())


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
