"""--pages-as-heap and --stacks against the kernel's own figures."""
import re

import pytest

import harness
from harness import valgrind_massif

MEBIBYTE = 1 << 20

# Each ends by printing its own /proc/self/status.
REAL_PROGRAMS = {
    "perl": ["perl", "-e", "my %h; $h{$_} = 'x' x 100 for 1..30000; undef %h; print <>",
             "/proc/self/status"],
    "python": ["/usr/bin/python3", "-S", "-c", "import _json; len(bytes(20 << 20)); "
               "list(map(str, range(50000))); print(open('/proc/self/status').read())"],
    "awk": ["awk", "BEGIN { for (i = 0; i < 50000; i++) a[i] = i } 1", "/proc/self/status"],
}


@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_the_peak_is_the_kernels_and_near_massifs(name):
    command = REAL_PROGRAMS[name]
    native = int(re.search(r"VmPeak:\s*(\d+) kB", harness.run(command).stdout)[1]) * 1024
    peak = harness.profile(command, "--pages-as-heap=yes").massif.peak.heap
    assert peak == pytest.approx(native, rel=0.02)
    theirs = valgrind_massif.profile(command, "--pages-as-heap=yes", "--peak-inaccuracy=0",
                                     "--read-inline-info=no")
    tallest = max(snapshot.heap for snapshot in theirs.snapshots)
    assert peak == pytest.approx(tallest, abs=tallest / 20 + 5e6)


def test_mappings_are_blamed_on_their_stacks(profile_both_ways):
    program = harness.compile_program("massif_mappings.c")
    run = profile_both_ways(program, "--pages-as-heap=yes")
    live = {entry["name"]: entry["total"]["live_bytes"] for entry in run.json["functions"]}
    assert run.json["summary"]["live_bytes"] \
        == pytest.approx(int(harness.run([program]).stdout), rel=0.002)
    assert live["remap_and_punch"] == 76 * MEBIBYTE
    assert live["grow_a_mapped_block"] == pytest.approx(30 * MEBIBYTE, rel=0.01)
    assert live.get("bystander", 0) == 0
    assert sum(name.startswith("(other mappings") for name in live) == 1


def test_stacks_of_threads_that_have_ended_still_show(profile_both_ways):
    run = profile_both_ways(harness.compile_program("massif_mappings.c"), "--stacks=yes")
    figures = [snapshot.stacks for snapshot in run.massif.snapshots]
    assert figures == sorted(figures) and figures[-1] == pytest.approx(4 * MEBIBYTE, rel=0.05)


def test_measuring_stacks_is_not_taken_for_a_signal_handler():
    program = harness.compile_program("massif_mappings.c")
    profile = harness.profile(program, "--stacks=yes", "--allocator=jemalloc").json
    assert [warning["code"] for warning in profile["warnings"]] == ["stacks_high_water"]
