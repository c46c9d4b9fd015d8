"""The massline_pool_* calls: a pool's blocks have their own stacks, and nothing counts twice."""
import pytest

import harness
from harness import leak_tools, recorded, views
from harness.recorded import MIB, figure, warnings


def profile(*words, options=()):
    return harness.profile([harness.compile_program("pools.c"), *words], *options)


def pools(result, *keys):
    return [tuple(pool[key] for key in keys) for pool in result.json["pools"]]


def test_unprofiled_the_calls_do_nothing():
    harness.run([harness.compile_program("pools.c"), "misuses"])


@pytest.mark.parametrize("allocator", [[], ["--allocator=jemalloc"]])
def test_the_peak_is_the_fullest_moment(allocator):
    result = profile("carves", options=allocator)
    assert figure(result.json, "node", "bytes_at_peak") == 100000
    assert figure(result.json, "backing", "bytes_at_peak") == MIB - 100000
    assert figure(result.json, "backing", "allocated_bytes") == MIB
    assert figure(result.json, "carves") == 0
    assert {figure(result.json, "node", name) for name in ("frees", "allocations")} == {1111}
    assert pools(result, "most_used_bytes", "unused_bytes_then", "used_bytes", "unused_bytes") == [
        (100000, MIB - 100000, 0, 0)]
    assert views.first_function(views.report(result.json_path, "--hide=backing"),
                                "At the peak") == "node"
    assert "97.7 KiB   926.3 KiB" in views.report(result.json_path)
    recorded.assert_whole(result.json)
    recorded.assert_trees_add_up(result.massif_path)


def test_pools_in_pools_and_outside_the_heap():
    result = profile("nests", options=["--leak-check=yes"])
    assert [figure(result.json, name) for name in ("backing", "node", "inner", "text")] == [
        3000, 700, 300, 5000]
    assert pools(result, "used_bytes", "unused_bytes") == [(1000, 3000), (300, 700), (5000, 0)]
    assert leak_tools.totals(result.json) == [(0, 0)] * 3
    assert leak_tools.totals(result.json, "reachable") == [(9000, 4)]


def test_a_child_inherits_whole_blocks():
    result = profile("nests", "fork", options=["--trace-children=yes"])
    child, = set(result.folder.glob("profile.*")) - {result.json_path}
    child = harness.load_json(child)
    assert (figure(child, "backing"), figure(child, "node"), warnings(child)) == (3950, 50, {})


def test_misuse_is_a_warning():
    result = profile("misuses").json
    assert warnings(result) == {"pool_misuse": 5}
    assert (figure(result, "text"), figure(result, "misuses")) == (100, 1000)


def test_threads_and_short_lived_pools():
    result = profile("threads")
    assert figure(result.json, "churn") == 0 and figure(result.json, "node", "frees") > 100000
    assert len(result.json["pools"]) == 1001
    assert set(pools(result, "pieces", "used_bytes", "unused_bytes")) == {(0, 0, 0)}
    recorded.assert_whole(result.json)


def test_sampling_says_that_it_ignores_them():
    assert "pools_ignored" in warnings(profile("carves", options=["--sample=yes"]).json)


def test_an_own_operator_new_that_carves_a_block():
    result = harness.profile(harness.compile_program("own_new.cc", "-DFROM_MALLOC")).json
    assert figure(result, "make_tiles") == 31 * MIB and figure(result, "main") == 64 * MIB


@pytest.mark.parametrize("how", ["park", "jump"])
def test_a_signal_inside_a_call_holds_up_no_other(how):
    profile = harness.profile([harness.compile_program("interrupted_pools.c"), how]).json
    assert recorded.figure(profile, "carve") == 16000
    assert ("skipped_calls" in recorded.warnings(profile)) == (how == "jump")
