"""Each stack says which allocation function it called."""
import collections
import re

import pytest

import harness
from harness import views

EXPECTED = {
    "malloc": {101, 116, 117, 20, 10000}, "calloc": {104, 114}, "realloc": {107, 108},
    "reallocarray": {109}, "posix_memalign": {105}, "memalign": {106}, "aligned_alloc": {128},
    "valloc": {10010}, "_Znwm": {103, 32, 201, 10020}, "_Znam": {102, 10030},
    "_ZnamRKSt9nothrow_t": {110}, "_ZnwmSt11align_val_t": {192}}


def column(table, name):
    return [int(number) for number in table[name].split(",")]


def live_bytes_by_function(profile):
    """For each allocation function, what each of its stacks holds at the end."""
    table, sites = profile["allocation_functions"], profile["sites"]
    called = dict(zip(column(table, "frame"), column(table, "symbol")))
    frames, stack = column(profile["stacks"], "frame"), 0
    found = collections.defaultdict(set)
    for step, size in zip(column(sites, "stack_step"), column(sites, "live_bytes")):
        stack += step
        if size:
            found[profile["names"][called[frames[stack]]]].add(size)
    return found


@pytest.mark.recorder
@pytest.mark.parametrize("option", ["--unwinder=fast", "--unwinder=check", "--unwinder=libunwind",
                                    "--python=yes", "--allocator=jemalloc"])
def test_each_function_is_told_apart(option):
    result = harness.profile(harness.compile_program("every_way_to_allocate.cc"), option)
    found = live_bytes_by_function(result.json)
    for function, sizes in EXPECTED.items():
        assert sizes <= found[function], function
    assert "unwinder_mismatch" not in [warning["code"] for warning in result.json["warnings"]]


@pytest.mark.recorder
def test_samples_have_their_function():
    result = harness.profile(harness.compile_program("every_way_to_allocate.cc"), "--sample=64")
    assert {"malloc", "valloc", "_Znwm", "_Znam"} <= set(live_bytes_by_function(result.json))


def test_one_call_is_one_line_of_the_massif_file():
    result = harness.profile(harness.compile_program("every_way_to_allocate.cc"))
    assert re.search(r"n1: 40060 0x\w+: throughPointer", result.massif_path.read_text())


def test_a_frame_that_does_not_exist_is_refused():
    def damage(document):
        document["allocation_functions"] = {"count": 1, "frame": "99999", "symbol": "0"}
    path = views.edited(harness.profile(harness.compile_program("every_way_to_allocate.cc")),
                        damage)
    assert "does not exist" in harness.massline("report", path, status=1).stderr
