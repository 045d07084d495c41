"""examples/service.c gives every request exactly one outcome, and a true one."""

import contextlib
import os
import select
import signal
import socket
import subprocess

import pytest

from support.proxy import Faults, Proxy
from support.waiting import wait_for_row

PATIENT, HASTY = 60_000, 2000
BACKEND = "pg_stat_activity WHERE application_name = 'service'"
BLOCKED = f"{BACKEND} AND wait_event_type = 'Lock'"


class Dialogue:
    def __init__(self, process):
        self.process = process

    def send(self, *requests):
        self.process.stdin.write("".join(f"{request}\n" for request in requests).encode())
        self.process.stdin.flush()

    def outcomes(self, count):
        return [read_line(self.process.stdout) for _ in range(count)]

    def ask(self, *requests):
        self.send(*requests)
        return self.outcomes(len(requests))

    def wait_for_disconnection(self):
        while "disconnected" not in read_line(self.process.stderr):
            pass


def read_line(pipe):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], 30)[0], "no output"
        byte = os.read(pipe.fileno(), 1)
        assert byte, "the output ended"
        line += byte
    return line.decode().strip()


@pytest.fixture(scope="module")
def own_server(new_cluster):
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture
def bank(own_server):
    own_server.sql(
        "DROP TABLE IF EXISTS accounts",
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int CHECK (balance >= 0))",
        "INSERT INTO accounts SELECT generate_series(1, 1000), 0",
    )
    return own_server


@pytest.fixture
def service(program):
    return program("../examples/service.c")


@pytest.fixture
def talk(service, libraries, bank):
    """On leaving the block, the program must end well, with no outcome to spare."""

    @contextlib.contextmanager
    def talk(timeout):
        env = {"DSN": bank.conninfo(application_name="service")}
        with service.start(libraries.ours, timeout, env=env) as process:
            yield Dialogue(process)
            assert process.communicate(timeout=30)[0] == b""
            assert process.returncode == 0

    return talk


@contextlib.contextmanager
def locked_account(server, account):
    command = [server.installation.tool("psql"), "-XAtq", server.conninfo()]
    with subprocess.Popen(command, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql:
        lock = f"BEGIN; SELECT id FROM accounts WHERE id = {account} FOR UPDATE;"
        assert Dialogue(psql).ask(lock) == [str(account)]
        yield


def test_a_failing_request_affects_no_other(service, libraries, bank):
    distinct = "EXCLUDE (balance WITH =) WHERE (balance > 0) INITIALLY DEFERRED"
    bank.sql(f"ALTER TABLE accounts ADD {distinct}")
    requests = "deposit 1\n\nwithdraw 1 5\ndeposit 1 5\r\ndeposit 1 -6\nbalance x\ndeposit 2 5\n"
    for library in libraries.ours, libraries.stock:
        bank.sql("UPDATE accounts SET balance = 0")
        stdin = requests + "balance 2\nbalance 0"
        run = service.run(library, PATIENT, stdin=stdin, env={"DSN": bank.conninfo()})
        assert run.stdout.splitlines() == [
            *(f'{n} failed: expected "balance ID" or "deposit ID AMOUNT"' for n in (1, 2, 3)),
            "4 ok: 5",
            '5 failed: new row for relation "accounts" violates check constraint'
            ' "accounts_balance_check"',
            '6 failed: invalid input syntax for type integer: "x"',
            # This one had returned its row before the commit failed.
            '7 failed: conflicting key value violates exclusion constraint "accounts_balance_excl"',
            "8 ok: 0",
            "9 ok: no row",
        ]


def test_an_error_of_the_library_is_not_a_refusal(service, bank):
    env = {"DSN": bank.conninfo(), "OXIPQ_MAX_RESULT_BYTES": 1}
    run = service.on_ours(PATIENT, stdin="deposit 1 5", env=env)
    assert run.stdout.startswith("1 unknown: ")
    assert bank.sql("SELECT sum(balance) FROM accounts") == "5"


def test_after_a_killed_backend_only_reads_are_sent_again(talk, bank):
    with talk(PATIENT) as service, locked_account(bank, 2):
        service.send("deposit 1 5", "deposit 2 5", "balance 1", "deposit 3 5", "balance 3")
        wait_for_row(bank, BLOCKED)
        bank.sql(f"SELECT pg_terminate_backend(pid) FROM {BLOCKED}")
        assert service.outcomes(5) == [
            "1 ok: 5",
            "2 unknown: the connection was lost",
            "4 unknown: the connection was lost",
            "3 ok: 5",
            "5 ok: 0",
        ]


def test_requests_wait_for_a_restarted_server(talk, bank):
    with talk(PATIENT) as service:
        assert service.ask("deposit 1 5") == ["1 ok: 5"]
        bank.stop()
        service.wait_for_disconnection()
        service.send("deposit 1 5", "balance 1")
        service.wait_for_disconnection()
        bank.start()
        assert service.outcomes(2) == ["2 ok: 10", "3 ok: 10"]


def test_requests_expire_while_there_is_no_server(service, closed_port):
    env = {"DSN": f"host=127.0.0.1 port={closed_port}"}
    run = service.on_ours(100, stdin="deposit 1 5\n" * 600, env=env)
    assert run.stdout.splitlines() == [f"{n} expired: no connection in time" for n in range(1, 601)]
    assert "Connection refused" in run.stderr


def test_a_silent_host_is_passed_over_with_async_connect(service, bank):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = f"{silent.getsockname()[1]},{bank.port}"
        dsn = bank.conninfo(host="127.0.0.1,127.0.0.1", port=ports, connect_timeout=1)
        env = {"DSN": dsn, "OXIPQ_ASYNC_CONNECT": 1}
        assert service.on_ours(PATIENT, stdin="deposit 1 5", env=env).stdout == "1 ok: 5\n"


def test_a_statement_that_cannot_be_prepared_is_reported(talk, bank):
    bank.sql("ALTER TABLE accounts RENAME TO hidden")
    with talk(PATIENT) as service:
        service.send("deposit 1 5")
        assert 'relation "accounts" does not exist' in read_line(service.process.stderr)
        bank.sql("ALTER TABLE hidden RENAME TO accounts")
        assert service.outcomes(1) == ["1 ok: 5"]


def test_a_late_result_is_not_taken_for_the_next(talk, bank):
    with talk(HASTY) as service, locked_account(bank, 2):
        assert service.ask("deposit 1 5") == ["1 ok: 5"]
        backend = bank.sql(f"SELECT max(pid) FROM {BACKEND}")
        # The server gives each of the first two half of the time.
        first, _, *late = service.ask("deposit 2 5", "deposit 2 5", "deposit 1 5", "balance 3")
        assert first == "2 failed: canceling statement due to statement timeout"
        assert late == ["4 unknown: no reply in time", "5 expired: no reply in time"]
        assert service.ask("balance 1") == ["6 ok: 10"]
        assert bank.sql(f"SELECT max(pid) FROM {BACKEND}") == backend


def test_a_frozen_backend_is_replaced(talk, bank):
    with talk(HASTY) as service:
        assert service.ask("deposit 1 5") == ["1 ok: 5"]
        backend = int(bank.sql(f"SELECT pid FROM {BACKEND} ORDER BY backend_start DESC LIMIT 1"))
        os.kill(backend, signal.SIGSTOP)
        try:
            assert service.ask("deposit 2 5", "balance 1") == [
                "2 unknown: no reply in time",
                "3 expired: no reply in time",
            ]
            assert read_line(service.process.stderr).endswith("the server does not answer")
            assert service.ask("balance 1") == ["4 ok: 5"]
        finally:
            os.kill(backend, signal.SIGCONT)
    # This is why the outcome was not "failed".
    wait_for_row(bank, "accounts WHERE id = 2 AND balance = 5")


@pytest.mark.parametrize("reset", [False, True])
def test_outcomes_are_true_on_a_network_that_keeps_failing(service, bank, reset):
    stdin = "".join(f"deposit {n} 1\nbalance {n}\n" for n in range(1, 1001))
    with Proxy(bank.port, to_client=Faults(cut_after=9000, reset=reset)) as proxy:
        run = service.on_ours(PATIENT, stdin=stdin, env={"DSN": proxy.conninfo()})
    lines = [line.partition(":")[0].split() for line in run.stdout.splitlines()]
    outcomes = {int(number): outcome for number, outcome in lines}
    assert sorted(int(number) for number, _ in lines) == list(range(1, 2001))
    assert {outcomes[2 * n] for n in range(1, 1001)} == {"ok"}
    balances = bank.sql("SELECT balance FROM accounts ORDER BY id").split()
    seen = {(outcomes[2 * n + 1], balance) for n, balance in enumerate(balances)}
    assert {("ok", "1"), ("unknown", "1")} <= seen
    assert seen <= {("ok", "1"), ("unknown", "1"), ("unknown", "0")}
