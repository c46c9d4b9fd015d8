"""--ignore-fn decides while the program runs, as in Massif."""
import shutil
from pathlib import Path

import pytest

import harness
from harness import recorded, valgrind_massif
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


def test_sampling_is_refused():
    result = harness.profile(program(), "--ignore-fn=noise", "--sample=yes", status=125)
    assert "--ignore-fn" in result.stderr
