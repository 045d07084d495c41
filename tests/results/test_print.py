import shlex

import pytest

from support.project import require_command

MARKING_PAGER = "sed s/^/paged:/"


def terminal(rows, columns):
    """A command that runs its arguments on a pseudo-terminal of this size."""
    require_command("script")
    inner = f"stty rows {rows} cols {columns}; exec "
    return [
        require_command("bash"),
        "-c",
        f'exec script -qec {shlex.quote(inner)}"${{*@Q}}" /dev/null',
        "-",
    ]


@pytest.mark.parametrize("scenario", ["examples", "every_option", "older_functions"])
def test_print(program, scenario):
    program("results/print").compare(scenario, env={"PAGER": MARKING_PAGER})


def test_cve_2025_12818_the_length_of_a_line_cannot_overflow(program):
    """Not on stock, which would hold the whole line in memory."""
    program("results/print").on_ours("huge_lines")


@pytest.mark.parametrize(("rows", "columns", "most_rows"), [(9, 12, 10), (0, 0, 24)])
def test_long_output_goes_to_the_pager(program, rows, columns, most_rows):
    run = program("results/print").compare(
        "paging", most_rows, under=terminal(rows, columns), env={"PAGER": MARKING_PAGER}
    )
    assert "paged:" in run.stdout


@pytest.mark.parametrize("pager", [None, " \t"])
def test_no_pager_is_assumed(program, pager):
    run = program("results/print").compare("paging", 5, under=terminal(3, 80), env={"PAGER": pager})
    assert "13|ab" in run.stdout


def test_a_pager_that_quits_early_does_not_kill_the_program(program):
    run = program("results/print").compare(
        "pager_quits_early", under=terminal(24, 80), env={"PAGER": "true"}
    )
    assert run.stdout.split() == ["survived"]
