"""--ignore-fn decides while the program runs, as in Massif."""
import shutil
from pathlib import Path

import pytest

import harness
from harness import leak_tools, recorded, valgrind_massif, views
from harness.recorded import MIB

pytestmark = pytest.mark.recorder


def program():
    return harness.compile_program("ignored.c")


def codes(result):
    return [warning["code"] for warning in result.json["warnings"]]


def test_ignored_blocks_do_not_hide_the_peak(profile_both_ways):
    result = profile_both_ways([program(), "hidden"], "--ignore-fn=noise")
    assert result.json["summary"]["peak_bytes"] == 8 * MIB
    assert result.json["summary"]["allocations"] == 2000
    recorded.assert_whole(result.json)


def test_a_resize_leaves_a_block_counted_or_ignored_as_it_was():
    options = ("--ignore-fn=noise", "--time-unit=B", "--peak-inaccuracy=0")
    result = harness.profile(program(), *options)
    theirs = valgrind_massif.profile(program(), *options)
    # Massif's own peak takes the resized block from its tree, though its totals ignore that.
    ours, usual = ({(each.time, each.heap, each.extra) for each in profile.snapshots
                    if each.kind != "peak"} for profile in (result.massif, theirs))
    assert {figures for figures in ours if figures[1]} <= usual
    assert (result.massif.peak.heap, max(heap for _, heap, _ in usual)) == (1020, 1020)
    assert result.json["summary"]["live_bytes"] == 0
    recorded.assert_whole(result.json)


def test_a_name_that_matches_nothing_is_said_to_and_changes_nothing():
    result = harness.profile(program(), "--ignore-fn=nosie")
    assert codes(result) == ["ignore_fn_unmatched"] and "nosie matches no" in result.stderr
    plain = harness.profile(program())
    for key in ("peak_bytes", "allocations", "allocated_bytes", "frees"):
        assert result.json["summary"][key] == plain.json["summary"][key]
    both = harness.profile(program(), "--ignore-fn=noi*", "--ignore-fn=main", "--ignore-fn=noise")
    assert codes(both) == ["ignore_fn_unmatched"] and "=main matches no" in both.stderr


def test_ignored_pages():
    result = harness.profile([program(), "mapping"], "--pages-as-heap=yes",
                             "--ignore-fn=noisy_mapping")
    assert MIB < result.json["summary"]["peak_bytes"] < 64 * MIB


def test_without_an_answer_the_profile_is_incomplete():
    result = harness.profile([program(), "sandbox"], "--ignore-fn=noise")
    assert codes(result) == ["ignore_fn_unapplied"] and not result.json["complete"]


def test_a_library_without_its_command_lets_the_program_run():
    library = shutil.copy(harness.LIBRARY, Path.cwd())
    result = harness.profile(program(), "--ignore-fn=noise", preload=True,
                             env={"LD_PRELOAD": library})
    harness.massline("recover", *recorded.recordings(result.folder))
    assert codes(result) == ["ignore_fn_unapplied"] and not result.json["complete"]


def test_with_sampling():
    result = harness.profile([program(), "churn"], "--ignore-fn=noise", "--sample=4KiB",
                             env={"MASSLINE_SAMPLE_SEED": "1"})
    assert recorded.figure(result.json, "noise") == 0
    for key in ("peak_bytes", "allocated_bytes"):
        assert result.json["summary"][key] == pytest.approx(20_000_000, rel=0.1)
    assert "are exact" not in views.report(result.json_path)


@pytest.mark.parametrize("allocator", leak_tools.ALLOCATORS[:2])
def test_ignored_blocks_are_roots_of_the_leak_check(allocator):
    result = leak_tools.inspect([program(), "leaks"], "--ignore-fn=noise", allocator=allocator)
    assert leak_tools.totals(result.json) == [(77, 1), (0, 0), (0, 0)]
    assert recorded.figure(result.json, "work") == 5 * 100 + 16 + 77


def test_with_pools():
    result = harness.profile([program(), "pools"], "--ignore-fn=nois*")
    assert [recorded.figure(result.json, name)
            for name in ("work", "counted_piece", "noise", "noisy_piece")] == [9800, 230, 0, 0]
    assert result.json["summary"]["live_bytes"] == 10030
    recorded.assert_whole(result.json)
