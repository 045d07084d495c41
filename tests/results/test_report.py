import random

import pytest

from support import wire
from support.memcheck import BULK
from support.scripted import ScriptedServer

ENCODINGS = ["UTF8", "UTF8", "SQL_ASCII", "EUC_JP", "EUC_TW", "SJIS", "GB18030", "MULE_INTERNAL"]
PLAIN_FIELDS = "SVCMDHWstcdnFLR?"


@pytest.mark.parametrize("scenario", ["examples", "positions"])
def test_reports_of_a_real_server(program, server, scenario):
    program("results/report").compare(scenario, conninfo=server.conninfo())


def random_report(chance, kind, query):
    def position():
        if chance.random() < 0.1:
            return chance.choice(["", "0", "-1", "x", " 2x", "99999"])
        return str(chance.randint(1, len(query)))

    fields = {
        code: chance.choice([f"<{code}>", f"{code}\n\t", b"\xff%s", ""]) for code in PLAIN_FIELDS
    }
    fields |= {"P": position(), "p": position(), "q": query[::-1] + b"end"}
    share = chance.choice([0.1, 0.5, 0.9])
    kept = [
        code.encode() + wire.string(text)
        for code, text in fields.items()
        if chance.random() < share
    ]
    chance.shuffle(kept)
    return wire.message(kind, *kept, b"\0")


@BULK
def test_reports_with_any_fields(program):
    def script(client):
        chance = random.Random(1)
        client.let_in()
        while (request := client.read_message())[0] == "Q":
            query = request[1].removesuffix(b"\0")
            encoding = wire.parameter_status("client_encoding", chance.choice(ENCODINGS))
            reports = [random_report(chance, kind, query) for kind in "NE"]
            client.send(encoding, *reports, wire.ready())

    with ScriptedServer(script) as peer:
        run = program("results/report").compare("any_fields", conninfo=peer.conninfo())
    assert run.stdout.count("LINE ") > 1000
