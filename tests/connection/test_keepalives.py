"""An idle connection is probed after a minute, unless the user or the system has chosen."""

import pytest

from support.project import require_command

LINUX = {"time": 7200, "intvl": 75, "probes": 9}


@pytest.fixture
def keepalives(program):
    """Gives the socket's idle time, interval and count, on a system with these sysctls."""

    def keepalives(on, options="", **sysctls):
        run = getattr(program("connection/keepalives"), on)(
            "show",
            *(f"tcp_keepalive_{name}={value}" for name, value in (LINUX | sysctls).items()),
            conninfo=f"hostaddr=127.0.0.1 port=5432 user=app gssencmode=disable {options}",
            under=[require_command("unshare"), "--map-root-user", "--net"],
        )
        return tuple(map(int, run.stdout.split()))

    return keepalives


@pytest.mark.parametrize("options", ["", "keepalives=1", "tcp_user_timeout=0"])
def test_probes_begin_early_and_sit_out_as_long_an_outage(keepalives, options):
    idle, interval, count = keepalives("on_ours", options)
    stock_idle, stock_interval, stock_count = keepalives("on_stock", options)
    assert (idle, interval) == (60, 75)
    # At worst, our first probe comes as the outage begins, and stock's a whole idle time later.
    assert (count - 1) * interval == stock_idle + (stock_count - 1) * stock_interval


@pytest.mark.parametrize(
    "option",
    [
        "keepalives=0",
        "keepalives_idle=7200",
        "keepalives_interval=10",
        "keepalives_count=9",
        "tcp_user_timeout=30000",
    ],
)
def test_the_users_choice_stands(keepalives, option):
    keepalives("compare", option)


@pytest.mark.parametrize("sysctl", [{"time": 600}, {"time": 9000}, {"intvl": 10}, {"probes": 3}])
def test_the_systems_choice_stands(keepalives, sysctl):
    assert keepalives("compare", **sysctl) == tuple((LINUX | sysctl).values())
