"""Suites that run more than once: in the clear, and again over each kind of encryption."""

import pytest

from support.compiler import scenarios

pipeline_suite = pytest.mark.parametrize(
    ("source", "scenario"),
    [
        pytest.param(source, scenario, id=scenario)
        for source in ["pipeline", "pipeline_streaming", "pipeline_connection"]
        for scenario in scenarios(source)
    ],
)
"""Marks a test whose body is `program(source).compare(scenario, conninfo=...)`."""
