"""Other threads do not run on while massline prolongs an exit."""
import pytest

import harness
from harness import leak_tools, recorded


@pytest.mark.parametrize("options, preload", [([], True), (["--leak-check=yes"], False),
                                              (["--leak-check=yes"], True)],
                         ids=["bare", "leak-check", "both"])
def test_they_stand_still(options, preload):
    result = harness.profile(harness.compile_program("busy_at_exit.cc"), *options, preload=preload)
    assert result.stdout == "done\n" and recorded.warnings(result.json) == {}
    if options:
        assert sum(size for size, _ in leak_tools.totals(result.json, "definite")) < 12345
