"""Service files: stock's meaning wherever stock finds one, and a lenient reading elsewhere."""

import pytest

from support.options import SETTLED, save, shown, with_byte_order_mark

PLAIN = "[prod]\nhost=db\nuser=zoë\n"


@pytest.fixture
def options(program):
    return program("connection/options")


@pytest.fixture
def personal(home):
    return home / ".pg_service.conf"


@pytest.fixture
def system(home):
    return home / "pg_service.conf"


@pytest.mark.parametrize(
    ("contents", "host"),
    [
        ("[prod]\r\nhost=db\r\n", "db"),
        ("\n\n[prod]\n\n \t\nhost=db\n\n", "db"),
        ("[prod]\nhost=db", "db"),
        ("# note\n  [prod] note\n  # note\n  host=db  \n", "db"),
        ("[prod]\nhost='db'\n", "'db'"),
        ("[prod]\nhost=db # note\n", "db # note"),
        ("[prod]\nhost= db\n", " db"),
        ("[prod]\nhost=db\nhost=second\n", "db"),
        ("[prod]\nhost=db\n[prod]\nhost=again\nnonsense\n", "db"),
        ("nonsense\n[production]\nnonsense\n[prod]\nhost=db\n", "db"),
        (f"[prod]\nhost={'x' * 1016}\n", "x" * 1016),
        (b"[prod]\nhost=caf\xe9\n", r"caf\xe9"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_what_stock_reads_means_the_same(options, personal, contents, host):
    save(personal, contents)
    got = shown(options.compare("string", "service=prod"))
    assert (got["error"], got["host"]) == (SETTLED, host)


@pytest.mark.parametrize(
    ("contents", "stock_error"),
    [
        (with_byte_order_mark(PLAIN, "utf-8"), "not found"),
        (with_byte_order_mark(PLAIN, "utf-16-le"), "not found"),
        (with_byte_order_mark(PLAIN, "utf-16-be"), "not found"),
        (PLAIN.replace("=", " = "), "syntax error"),
        (PLAIN.replace("host", "Host"), "syntax error"),
        (PLAIN.replace("host", "; note\nhost"), "syntax error"),
        (f"{PLAIN}options={'x' * 2000}\n", "too long"),
        (f"{PLAIN}options={'x' * 1014}\n", "too long"),
        (f"[other]\noptions={'x' * 2000}\n{PLAIN}", "too long"),
    ],
    ids=lambda value: ascii(value)[:40],
)
@pytest.mark.parametrize("name", [".pg_service.conf", "pg_service.conf"])
def test_files_as_people_save_them(options, home, name, contents, stock_error):
    save(home / name, contents)
    got = shown(options.on_ours("string", "service=prod"))
    assert (got["error"], got["host"], got["user"]) == (SETTLED, "db", r"zo\xc3\xab")
    assert stock_error in shown(options.on_stock("string", "service=prod"))["error"]


def test_stocks_whole_lookup_comes_before_a_lenient_one(options, personal, system):
    save(personal, with_byte_order_mark(PLAIN, "utf-8"))
    save(system, "[prod]\nhost=system\n")
    assert shown(options.compare("string", "service=prod"))["host"] == "system"


def test_the_first_file_with_the_service_is_the_only_one_read(options, personal, system):
    save(personal, PLAIN)
    save(system, "[prod]\nhost=system\ndbname=system\n[other]\nhost=other\n")
    assert shown(options.compare("string", "service=prod"))["PQdb"] != "system"
    assert shown(options.compare("string", "service=other"))["host"] == "other"


def test_variables_name_the_service_and_the_file(options, home, personal):
    save(personal, PLAIN)
    env = {"PGSERVICE": "prod", "PGSERVICEFILE": save(home / "named", "[prod]\nhost=named\n")}
    assert shown(options.compare("string", "", env=env))["host"] == "named"


@pytest.mark.parametrize("other_sections", [0, 10_000])
def test_a_pipe_is_read_once(options, other_sections):
    contents = "[other]\nport=1\n" * other_sections + "[prod]\nhost = db\n"
    env = {"PGSERVICEFILE": "/dev/stdin"}
    run = options.on_ours("string", "service=prod", env=env, stdin=contents)
    assert shown(run)["host"] == "db"


def test_a_thread_that_waits_for_a_pipe_can_be_cancelled(program):
    program("connection/service_file_cancel").compare("cancelled_while_reading")


@pytest.mark.parametrize(
    ("contents", "env", "error"),
    [
        ("[other]\n", {}, r"definition of service \"prod\" not found"),
        ("[prod]\nhost\n", {}, "syntax error"),
        ("[prod]\n\ncolour=red\n", {}, "line 3"),
        ("[prod]\nrequiressl=1\n", {}, "syntax error"),
        ("[prod]\nservice=other\n", {}, "nested service"),
        (PLAIN, {"PGSERVICEFILE": "absent"}, r"service file \"absent\" not found"),
        (PLAIN, {"PGSERVICEFILE": ""}, r"service file \"\" not found"),
        (PLAIN, {"PGSERVICEFILE": "."}, "definition of service"),
    ],
)
def test_errors(options, personal, contents, env, error):
    save(personal, contents)
    assert error in shown(options.compare("string", "service=prod", env=env))["error"]


@pytest.mark.parametrize(
    ("contents", "hint"),
    [
        ("[Prod]\nhost=db\n", r"Did you mean \"Prod\", in service file \"{}\"?"),
        ("[ prod ]\nhost=db\n", r"Did you mean \" prod \", in service file \"{}\"?"),
        (
            "[prod]\nhost = db\ncolour = red\n",
            r"Reading past that: syntax error in service file \"{}\", line 3",
        ),
    ],
)
def test_a_hint_follows_stocks_message(options, personal, contents, hint):
    save(personal, contents)
    ours = shown(options.on_ours("string", "service=prod"))["error"]
    stock = shown(options.on_stock("string", "service=prod"))["error"]
    assert ours == rf"{stock}\x09{hint.format(personal)}\n"


def test_defaults_overlook_a_broken_service(program, personal):
    save(personal, "[prod]\nhost=db\nnonsense\ndbname=unread\n")
    got = shown(program("connection/conninfo").compare("defaults", env={"PGSERVICE": "prod"}))
    assert (got["host"], got.get("dbname")) == ("db", None)


def test_a_thread_may_be_cancelled_while_it_reads(program, personal):
    save(personal, PLAIN)
    program("connection/conninfo").compare("cancelled_thread", env={"PGSERVICE": "prod"})


def test_a_leniently_read_service_connects(options, personal, server):
    lines = "\n".join([*server.conninfo().replace("'", "").split(), "Application_Name=saved"])
    save(personal, with_byte_order_mark(f"[prod]\n{lines}".replace("=", " = "), "utf-16-le"))
    assert shown(options.on_ours("log_in", "service=prod"))["application"] == "saved"


@pytest.mark.parametrize("start", ["", "# note\n", "[other]\nhost=no\n"])
def test_lines_that_end_in_cr_alone(options, personal, start):
    save(personal, f"{start}{PLAIN}[last]\nport=1\n".replace("\n", "\r"))
    got = shown(options.on_ours("string", "service=prod"))
    assert (got["error"], got["host"], got["user"]) == (SETTLED, "db", r"zo\xc3\xab")


def test_mixed_line_ends_do_not_leave_a_service_empty(options, personal):
    save(personal, "[prod]\rhost=db\r\n")
    error = shown(options.on_ours("string", "service=prod"))["error"]
    assert error.endswith(r"line 1\n\x09That line runs on past a CR. End all lines alike.\n")
