"""Every warning can fire. Those that no other test needs are here."""
import json
import re
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure, warnings


@pytest.fixture
def rare_warnings():
    return harness.compile_program("rare_warnings.c", "-fomit-frame-pointer")


def test_some_test_names_each_code():
    source = "".join(path.read_text() for path in harness.ROOT.glob("analyzer/**/*.c"))
    codes = set(re.findall(r'profile_warn\(\s*[^,]+,\s*"(\w+)"', source))
    codes |= set(re.findall(r'\{REC_\w+,\s*"(\w+)",\s*"', source))
    tests = "".join(path.read_text() for pattern in ("*/*test_*.py", "unit/test_*.c")
                    for path in harness.TESTS.glob(pattern))
    assert len(codes) > 20 and {code for code in codes if f'"{code}"' not in tests} == set()


@pytest.mark.recorder
def test_the_unwinders_disagree_only_on_a_table_that_changes(rare_warnings):
    command = [rare_warnings, "changes_its_unwind_table"]
    recorded.assert_whole(harness.profile(command, "--unwinder=check").json)
    profile = harness.profile([*command, "really"], "--unwinder=check").json
    assert 0 < warnings(profile)["unwinder_mismatch"] <= 1024


@pytest.mark.recorder
def test_labels_past_the_limit_are_counted(rare_warnings):
    profile = harness.profile([rare_warnings, "labels", 10007]).json
    assert warnings(profile) == {"too_many_labels": 7}
    assert sum(snapshot["label"] == "again" for snapshot in profile["snapshots"]) == 10000


@pytest.mark.recorder
def test_a_full_timeline_leaves_the_peak_exact(rare_warnings):
    command = ["prlimit", f"--fsize={2 * MIB}", rare_warnings, "labels", 10000]
    profile = harness.profile(command).json
    assert warnings(profile) == {"timeline_full": 1} and profile["complete"]
    assert profile["summary"]["peak_bytes"] == figure(profile, "after_labels", "bytes_at_peak") \
        == 3 * MIB


@pytest.mark.parametrize("code, second_time, child_bytes, ending", [
    ("time_goes_back", 4, 100, ""), ("tree_exceeds_heap", 6, 150, ""),
    ("file_cut_short", 6, 100, "#-----------\nsnapshot=2\n")])
def test_a_massif_file_that_contradicts_itself(code, second_time, child_bytes, ending):
    def snapshot(number, time, tree):
        return (f"#-----------\nsnapshot={number}\n#-----------\ntime={time}\nmem_heap_B=100\n"
                f"mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={tree}\n")

    tree = ("peak\nn1: 100 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n"
            f" n0: {child_bytes} 0x1000: main (a.c:1)")
    Path("massif.out").write_text("desc: (none)\ncmd: a\ntime_unit: i\n"
                                  + snapshot(0, 5, "empty") + snapshot(1, second_time, tree)
                                  + ending)
    profile = json.loads(harness.massline("report", "--json", "massif.out").stdout)
    assert warnings(profile) == {code: 1}
