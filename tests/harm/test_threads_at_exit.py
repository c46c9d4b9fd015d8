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


@pytest.mark.recorder
@pytest.mark.parametrize("options", [[], ["--leak-check=yes"]])
@pytest.mark.parametrize("words", ["full_stack thread", "full_stack coroutine",
                                   "late_signal fatal", "late_signal handled"])
def test_a_prolonged_exit_keeps_its_status(options, words):
    harness.run([harness.compile_program("prolonged_exit.c"), *words.split()], status=0,
                env=harness.preload_environment("--json-out-file=out.json", *options))
    assert recorded.warnings(harness.load_json("out.json")) == {}
