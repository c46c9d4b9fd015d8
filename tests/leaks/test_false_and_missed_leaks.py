"""Pointers that a leak check could overlook, and stale ones that it could take for roots."""
import re
from pathlib import Path

import pytest

import harness
from harness import recorded, views
from harness.leak_tools import ALLOCATORS, inspect, totals
from harness.recorded import MIB, warnings

NOTHING = [(0, 0)] * 3
# Without these, root too cannot open the file behind anonymous shared memory.
WITHOUT_POWERS = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]


def scenario(*words):
    return [harness.compile_program("edge_cases.c"), *words]


def definitely(size, blocks):
    return [(size, blocks), (0, 0), (0, 0)]


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("words, expected", [
    ("usable_size", NOTHING), ("large_grants", NOTHING), ("shrunk", definitely(777, 1)),
    ("reused 72 malloc", definitely(777, 1)), ("reused 20000 realloc", definitely(777, 1)),
    ("reused 1000000 malloc", definitely(777, 1))])
def test_a_block_holds_what_was_written_to_its_usable_size(words, expected, allocator):
    assert totals(inspect(scenario(*words.split()), allocator=allocator).json) == expected


@pytest.mark.parametrize("words, expected", [
    ("guard_region", NOTHING),
    ("evicted file 4096", definitely(777, 1)), ("evicted anonymous 4", definitely(777, 1)),
    ("tokenized", [(0, 0), (0, 0), (24, 1)]), ("before_free_chunk", definitely(5000, 1)),
    ("joined", definitely(16400, 12)), ("joined without_guards", definitely(16400, 12)),
    ("detached", definitely(3000, 1)), ("beside_vfork", definitely(777, 1))])
def test_roots(words, expected):
    assert totals(inspect(scenario(*words.split())).json) == expected


def test_a_thread_that_a_fork_left_behind_keeps_its_blocks():
    result = inspect(scenario("forked_beside_thread"))
    child, = set(result.folder.glob("profile.*")) - {result.json_path}
    assert totals(harness.load_json(child)) == definitely(777, 1)


def inspect_without_powers(*words):
    harness.run([*WITHOUT_POWERS, harness.MASSLINE, "run", "--leak-check=yes",
                 "--json-out-file=out.json", *scenario("evicted", "anonymous", *words)])
    return harness.load_json("out.json")


def test_shared_memory_that_cannot_be_read_makes_no_false_leak():
    assert totals(inspect_without_powers(4)) == definitely(777, 1)
    assert totals(inspect_without_powers(256, "empty")) == NOTHING
    profile = inspect_without_powers(256)
    assert profile["summary"]["leaks"] is None and "no_leak_verdict" in warnings(profile)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_clearing_makes_nothing_resident(allocator):
    profile = inspect(scenario("unwritten"), allocator=allocator).json
    assert profile["summary"]["live_bytes"] > 200 * MIB
    assert sum(profile["inspection"].values()) - profile["inspection"]["pause_ns"] < 100 * MIB


def test_empty_arrays():
    program = harness.compile_program("empty_arrays.cc", "-std=c++17")
    assert totals(inspect([program]).json) == definitely(8 + 16 + 64, 3)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_an_empty_array_that_ends_where_the_next_block_starts(allocator):
    program = harness.compile_program("empty_arrays.cc", "-std=c++17")
    assert totals(inspect([program, "keep"], allocator=allocator).json) == NOTHING
    assert totals(inspect(scenario("neighbours"), allocator=allocator).json) == definitely(800, 100)


@pytest.mark.parametrize("flags", ["-DJEMALLOC -ljemalloc", "-DMIMALLOC -lmimalloc"])
@pytest.mark.parametrize("how", ["new", "resized"])
def test_an_allocators_own_calls_give_cleared_blocks(flags, how):
    program = harness.compile_program("destroyed_heaps.c", *flags.split())
    assert totals(inspect([program, "reused", how]).json) == definitely(777, 1)


@pytest.mark.parametrize("flags, action", [
    ("-DMIMALLOC -lmimalloc", "destroy"), ("-DMIMALLOC -lc -lmimalloc", "destroy"),
    ("-DJEMALLOC -ljemalloc", "destroy"), ("-DJEMALLOC -ljemalloc", "reset"),
    ("-DJEMALLOC -l:libjemalloc_pic.a -lm", "destroy"),
    ("-DJEMALLOC -l:libjemalloc_pic.a -lm", "reset")])
def test_blocks_go_with_their_heap(flags, action):
    program = harness.compile_program("destroyed_heaps.c", *flags.split())
    profile = inspect([program, action]).json
    assert totals(profile) == NOTHING
    assert totals(profile, "reachable")[0][0] == profile["summary"]["live_bytes"]
    assert 777 <= profile["summary"]["live_bytes"] < 100000


LEAK_REFERENCES = """
import ctypes
def job():
    rows = [(i, bytes(2000), i) for i in range(1000)]
    for row in rows:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(row[1]))
job()
"""


@pytest.mark.parametrize("python", ["yes", "no"])
def test_free_slots_of_pythons_pools_are_no_roots(python):
    """A few may stay reachable, by stale pointers in frames and in Python's own free lists."""
    result = inspect(["/usr/bin/python3", "-c", LEAK_REFERENCES], f"--python={python}")
    (size, blocks), = totals(result.json, "definite")
    assert blocks >= 950 and 950 * 2033 <= size < 1100 * 2033, views.report(result.json_path)


def snapshot(process):
    harness.massline("snapshot", "--leak-check=yes", "--json-out-file=now.json",
                     "--massif-out-file=none", process.target)
    return harness.load_json("now.json")


@pytest.mark.parametrize("flags, expected", [((), definitely(777, 1)), (("-DUSES_REST",), NOTHING)])
def test_the_rest_of_a_mapped_block_in_a_run_that_clears_nothing(flags, expected):
    with recorded.running([harness.compile_program("shrunk_block.c", *flags)]) as process:
        assert totals(snapshot(process)) == expected


def test_reserved_address_space_is_not_read():
    """Reading it would make page tables in the target: 4 KiB at each place."""
    def page_table_kib():
        return int(re.search(r"VmPTE:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    with recorded.running(scenario("sparse")) as process:
        pid = process.target
        before = page_table_kib()
        assert totals(snapshot(process)) == NOTHING
        assert page_table_kib() < before + 1000


def test_busy_threads_at_exit():
    assert totals(inspect(scenario("busy_threads")).json, "definite") == [(0, 0)]


def test_busy_threads_in_a_snapshot():
    with recorded.running(scenario("busy_threads", "wait")) as process:
        for _ in range(3):
            assert totals(snapshot(process), "definite") == [(0, 0)]
        process.stdin.close()
        assert process.wait(60) == 0
