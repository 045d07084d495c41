"""Suites that run more than once: in the clear, and again over each kind of encryption."""

import pytest

from support.compiler import scenarios

pipeline_suite = pytest.mark.parametrize(
    ("source", "scenario"),
    [
        pytest.param(f"queries/{name}", scenario, id=scenario)
        for name in ["pipeline", "pipeline_streaming", "pipeline_connection"]
        for scenario in scenarios(f"queries/{name}")
    ],
)
"""Marks a test whose body is `program(source).compare(scenario, conninfo=...)`."""
