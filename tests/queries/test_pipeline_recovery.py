"""What a cancel hits in a pipeline, and what a lost connection leaves behind."""

import pytest

from support.compiler import scenarios


@pytest.mark.parametrize("scenario", scenarios("queries/pipeline_recovery"))
def test_pipeline_recovery(program, server, scenario):
    program("queries/pipeline_recovery").compare(scenario, conninfo=server.fresh_database)
