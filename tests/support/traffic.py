"""What the tests that run capi-tests/encryption/encrypted_traffic.c share."""

from typing import Unpack

from support.program import Options, Program

# Around the sizes of a record, of the buffers, and of the reply on which stock once stalled.
EDGES = [8192, 16384, 32768, 65536, 81900, 131072, 262144]
SIZES = [0, *(edge + offset for edge in EDGES for offset in range(-90, 31, 30)), 2_000_000]


def counts(traffic: Program, scenario: str, **options: Unpack[Options]) -> list[list[int]]:
    """The numbers that the scenario prints on ours, and on stock."""
    runs = traffic.on_ours(scenario, **options), traffic.on_stock(scenario, **options)
    return [[int(word) for word in run.stdout.split()] for run in runs]
