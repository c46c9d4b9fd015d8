"""A Rust #[global_allocator] is seen, or the profile says that it was not."""
import pytest

import harness
from harness import recorded
from harness.attaching import attached, do_a_round, finish, unprofiled

TABLE_BYTES = 3_000_000


def build(*flags):
    harness.run(["/usr/bin/rustc", *flags, harness.source("global_allocator.rs"), "-o", "app"])
    return "./app"


def assert_table_is_seen(profile):
    recorded.assert_whole(profile)
    assert recorded.figure(profile, "global_allocator::build_table") == TABLE_BYTES


@pytest.mark.parametrize("flags", [["-g"], ["-O", "--cfg=system"],
                                   ["-O", "-Clto", "--cfg=system"]])
def test_run_and_attach_agree(flags):
    program = build(*flags)
    assert_table_is_seen(harness.profile(program).json)
    with unprofiled([program, "wait"]) as process:
        with attached(process.target) as attach:
            do_a_round(process)
        finish(process)
    assert_table_is_seen(attach.json)


@pytest.mark.parametrize("flags", [["-O"], ["-g", "-O"]])
def test_optimised(flags):
    """Whether the entry points are inlined depends on the compiler's version."""
    result = harness.profile(build(*flags))
    if "inlined" in result.stderr:
        assert not result.json["complete"]
    else:
        assert_table_is_seen(result.json)


def test_link_time_optimisation_gives_a_warning():
    result = harness.profile(build("-O", "-Clto"))
    assert not result.json["complete"] and "no LTO" in result.stderr
