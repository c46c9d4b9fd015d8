"""Hooks run on their caller's stack, which may be a fiber's."""
import pytest

import harness

pytestmark = pytest.mark.recorder

MOST_ADDED_BYTES = 2048


def depths(output):
    return {name: int(depth) for name, depth in map(str.split, output.splitlines())}


@pytest.mark.parametrize("option", ["--sample=no", "--sample=4KiB", "--pages-as-heap=yes",
                                    "--stacks=yes", "--trace-children=no"])
def test_no_hook_takes_much_stack(profile_both_ways, option):
    program = harness.compile_program("stack_depths.c", "-Wl,-z,now")
    native, profiled = depths(harness.run([program]).stdout), depths(
        profile_both_ways(program, option).stdout)
    assert len(native) == 12
    added = {name: profiled[name] - depth for name, depth in native.items()}
    assert max(added.values()) <= MOST_ADDED_BYTES, added
