"""The password file: stock's meaning wherever stock finds one, and a lenient reading elsewhere."""

import os
import random

import pytest

from support.options import save, shown, with_byte_order_mark

WANTED = "host=db port=7 dbname=shop user=ann"
PLAIN = "db:7:shop:ann:sécret\n"


@pytest.fixture
def options(program):
    return program("connection/options")


@pytest.fixture
def passfile(home):
    return home / ".pgpass"


@pytest.mark.parametrize(
    ("contents", "conninfo", "password"),
    [
        ("db:7:shop:ann:pw\r\n", "", "pw"),
        ("\n\r\n#db:7:shop:ann:no\ndb:7:shop:ann:pw", "", "pw"),
        ("db:8:*:*:no\n*:*:*:bob:no\n*:*:*:*:pw\ndb:7:shop:ann:no\n", "", "pw"),
        ("db:7:shop:ann:pw \n", "", "pw "),
        ("db:7:shop:ann:pw:rest\n", "", "pw"),
        ("db:7:shop:ann:a\\:b\\\\c\\\n", "", r"a:b\\c\\"),
        ("db:7:shop:ann:\n*:*:*:*:no\n", "", ""),
        ("db:7:shop:ann\n", "", ""),
        ("db:7:SHOP:ann:no\ndb:7:shop:ANN:no\n", "", ""),
        ("\\*:7:shop:ann:no\n", "", ""),
        (f"db:7:shop:ann:{'x' * 5000}\n", "", "x" * 5000),
        ("::1:7:shop:ann:pw\n", "host=::1", "pw"),
        ("\\:\\:1:7:shop:ann:pw\n", "host='' hostaddr=::1", "pw"),
        ("127.0.0.1:7:shop:ann:no\ndb:7:shop:ann:pw\n", "hostaddr=127.0.0.1", "pw"),
        ("localhost:5432:shop:ann:pw\n", "host='' port=''", "pw"),
        ("localhost:7:shop:ann:no\n/run/x:7:shop:ann:pw\n", "host=/run/x", "pw"),
        ("/RUN/x:7:shop:ann:no\n", "host=/run/x", ""),
        ("@X:7:shop:ann:no\n", "host=@x", ""),
        ("*:*:*:*:no\n", "password=given", "given"),
        ("*:*:*:*:pw\n", "password=''", "pw"),
        ("*:*:*:*:no\n", "passfile=absent", ""),
        (" db:7:shop:ann:no\nDB:7:shop:ann:no\n*:*:*:*:pw\n", "", "pw"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_what_stock_reads_means_the_same(options, passfile, contents, conninfo, password):
    save(passfile, contents)
    assert shown(options.compare("string", f"{WANTED} {conninfo}"))["PQpass"] == password


def test_random_files_give_stocks_password(options, home):
    rng = random.Random(1)
    fields = ["*", "*", "*", "a", "a", "\\a", "a:a", "a\\:a", "\\\\", "", "\\*", "\\"]
    pieces = ["p", "q", ":", "\\", " ", "#", "\r", "é"]

    def line():
        password = "".join(rng.choices(pieces, k=rng.randrange(5)))
        return ":".join([*rng.choices(fields, k=4), password]) + "\n"

    def conninfo(number):
        save(home / str(number), "".join(line() for _ in range(12)))
        values = rng.choices(["a", "a", "a:a", "\\\\", "*"], k=4)
        return "passfile={} host={} port={} dbname={} user={}".format(number, *values)

    output = options.compare("string", *map(conninfo, range(1000))).stdout
    assert 100 < output.count('PQpass: ""') < 900


@pytest.mark.parametrize(
    "contents",
    [
        with_byte_order_mark(PLAIN, "utf-8"),
        with_byte_order_mark(PLAIN, "utf-16-le"),
        with_byte_order_mark(PLAIN, "utf-16-be"),
        f" \t{PLAIN}",
        PLAIN.replace("db", "DB"),
        f"# note\n{PLAIN}".replace("\n", "\r"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_files_as_people_save_them(options, passfile, contents):
    save(passfile, contents)
    assert shown(options.on_ours("string", WANTED))["PQpass"] == r"s\xc3\xa9cret"
    assert shown(options.on_stock("string", WANTED))["PQpass"] == ""


def test_the_option_beats_the_variable_beats_the_home_directory(options, home, passfile):
    for path in passfile, home / "variable", home / "option":
        save(path, f"*:*:*:*:{path.name}")
    env = {"PGPASSFILE": "variable"}
    assert shown(options.compare("string", "passfile=option", env=env))["PQpass"] == "option"
    assert shown(options.compare("string", "", env=env))["PQpass"] == "variable"


@pytest.mark.parametrize("mode", [0o660, 0o650, 0o644, 0o602, 0o610])
def test_a_file_that_others_can_reach_is_not_used(options, passfile, mode):
    save(passfile, "*:*:*:*:pw").chmod(mode)
    run = options.compare("string", "host=a,b")
    assert shown(run)["PQpass"] == ""
    assert "has group or world access" in run.stderr


@pytest.mark.parametrize("mode", [0o440, 0o640])
def test_a_group_may_read_a_file_that_root_owns(options, passfile, mode):
    save(passfile, "*:*:*:*:pw").chmod(mode)
    # In a user namespace, anybody's own files are root's.
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    run = options.on_ours("string", "", under=as_root)
    assert (shown(run)["PQpass"], run.stderr) == ("pw", "")

    if os.geteuid() == 0:
        os.chown(passfile, 1, -1)
    assert "has group or world access" in options.compare("string", "").stderr


def test_a_directory_is_not_used(options, passfile):
    passfile.mkdir()
    assert "is not a plain file" in options.compare("string", "").stderr


@pytest.fixture(scope="module")
def guarded(new_cluster):
    with new_cluster(hba="host all all 127.0.0.1/32 password\n") as cluster:
        cluster.sql("CREATE ROLE ann LOGIN PASSWORD 'a:b'")
        yield cluster


@pytest.fixture
def ann(guarded):
    return guarded.conninfo(user="ann", host="db", hostaddr="127.0.0.1")


def test_each_host_gets_its_own_password(options, passfile, guarded, closed_port):
    save(passfile, f"*:{closed_port}:*:*:wrong\n*:{guarded.port}:*:*:a\\:b\n")
    ports = f"{closed_port},{guarded.port}"
    conninfo = guarded.conninfo(user="ann", host="127.0.0.1,127.0.0.1", port=ports)
    assert shown(options.compare("log_in", conninfo))["status"] == "ok"


def test_a_leniently_read_password_logs_in(options, passfile, ann):
    save(passfile, with_byte_order_mark("  DB:*:*:ann:a\\:b\n", "utf-16-le"))
    assert shown(options.on_ours("log_in", ann))["status"] == "ok"


def test_a_refused_guess_lets_the_program_prompt(options, passfile, ann):
    save(passfile, "DB:*:*:ann:stale\n")
    got = shown(options.on_ours("log_in", ann))
    assert "password retrieved from file" in got["error"]
    assert got["needs password"] == "yes"
    assert shown(options.on_stock("log_in", ann))["needs password"] == "yes"


def test_a_refused_password_is_traced_to_the_file(options, passfile, ann):
    save(passfile, "db:*:*:ann:stale\n")
    got = shown(options.compare("log_in", ann))
    assert "password retrieved from file" in got["error"]
    assert got["needs password"] == "no"


@pytest.mark.parametrize(
    ("contents", "hint"),
    [
        ("# note\ndb:*:*:ann:a:b\n", r"line 2 stops at a \":\". Write \"\\:\" to include one."),
        ("db:*:*:ann:a\\:b \n", "line 1 ends in a blank, which counts as part of it."),
        ("db:*:*:ann:a\\:b\rother:*", "line 1 runs on past a CR. End lines with LF or CRLF."),
        (
            " db:*:*:ann:a\\:b\n*:*:*:*:other\n",
            "line 2 was used. Line 1 was passed over for a byte-order mark, a leading blank "
            "or the case of its host name.",
        ),
    ],
    ids=["colon", "blank", "CR", "passed over"],
)
def test_a_hint_follows_stocks_message(options, passfile, ann, contents, hint):
    save(passfile, contents)
    ours, stock = shown(options.on_ours("log_in", ann)), shown(options.on_stock("log_in", ann))
    assert ours == stock | {"error": rf"{stock['error']}\x09The password on {hint}\n"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_line_may_lie_across_two_reads(options, home, encoding):
    width = len("#".encode(encoding))
    names = [str(length) for length in range(16384 // width - 24, 16384 // width + 2)]
    for name in names:
        text = f"{'#' * int(name)}\n*:*:*:*:\U0001f511\u0a0a\n{'#' * 40_000}"
        save(home / name, with_byte_order_mark(text, encoding))
    output = options.on_ours("string", *(f"passfile={name}" for name in names)).stdout
    assert output.count(r'PQpass: "\xf0\x9f\x94\x91\xe0\xa8\x8a"') == len(names)


@pytest.mark.parametrize("rest", ["*:*:*:*:no\r", "\r# note\r", "other:1:a:b:no"])
def test_the_first_password_ends_at_a_cr_that_another_line_follows(options, passfile, rest):
    save(passfile, f"db:7:shop:ann:pw\r{rest}")
    assert shown(options.on_ours("string", WANTED))["PQpass"] == "pw"
