"""Rows past those that a slot of the block table can name."""
import pytest

import harness

pytestmark = pytest.mark.recorder


def test_far_rows_are_counted_exactly():
    result = harness.profile([harness.compile_program("far_rows.c"), 100_000])
    found = {name: [harness.function_named(result.json, name)["self"][key]
                    for key in ("allocations", "frees", "live_bytes")]
             for name in ("descend", "renew", "lengthen")}
    assert found == {"descend": [2**20, 2**20, 0], "renew": [100_000, 99_930, 70 * 40],
                     "lengthen": [20, 0, 20 * 70]}
    assert result.json["complete"]
