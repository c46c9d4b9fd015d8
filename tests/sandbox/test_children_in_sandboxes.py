"""Every way of making a process, in every sandbox, beside every kind of thread."""
import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder

# way: whether the child has its own heap, and whether that starts as a copy
WAYS = {"fork": (True, True), "vfork": (False, False), "posix_spawn": (True, False),
        "clone": (True, True), "handler": (True, True)}

# sandbox: whether a child can have a profile, and whether that is complete
SANDBOXES = {"none": (True, True), "no-new-privs": (True, True), "loose": (True, True),
             "tight": (False, None), "strict": (True, False)}


@pytest.mark.parametrize("preload", [False, True], ids=["launcher", "preload"])
@pytest.mark.parametrize("threads", ["none", "busy", "churning"])
@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("way", WAYS)
def test_parent_and_child_each_have_their_own_figures(way, sandbox, threads, preload):
    (has_own_heap, inherits), (is_profiled, is_complete) = WAYS[way], SANDBOXES[sandbox]
    program = harness.compile_program("ways_to_fork.c", "-Wl,-z,now")
    result = recorded.profile_to_the_end([program, way, sandbox, threads], preload=preload)
    thread_calls, interrupted_calls = map(int, result.stdout.split())

    parent = result.json
    assert parent["complete"] and parent["ended"]["destructors_ran"]
    assert recorded.ending(parent) == ("exit", 0)
    assert warnings(parent) == ({"lost_children": 1} if has_own_heap and not is_profiled else {})
    names = ("before_child", "freed_by_child", "in_child", "after_child")
    assert [figure(parent, name) for name in names] == (
        [5 * MIB, 2 * MIB, 0, 1234] if has_own_heap else [5 * MIB, 0, 3 * MIB, 1234])
    for name, calls in (("in_thread", thread_calls), ("interrupted", interrupted_calls)):
        assert [figure(parent, name, measure) for measure in ("allocations", "frees", "live_bytes")
                ] == [calls, calls, 0]
    assert 0 <= parent["summary"]["peak_bytes"] - (7 if has_own_heap else 10) * MIB < 16 << 10

    assert len(result.others) == (has_own_heap and is_profiled)
    for child in result.others:
        assert [figure(child, name) for name in names] == [inherits * 5 * MIB, 0, 3 * MIB, 0]
        assert figure(child, "freed_by_child", "bytes_at_peak") == inherits * 2 * MIB
        assert figure(child, "in_child", "allocations") == 1
        assert figure(child, "in_thread", "allocations") == 0
        assert (child["parent_pid"], child["complete"]) == (parent["pid"], is_complete)
        if is_complete:
            assert recorded.ending(child) == ("exit", 7) and warnings(child) == {}
    assert not recorded.recordings(result.folder)
