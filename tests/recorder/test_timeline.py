"""The timeline is a true picture at any pace; and what recording costs, counted."""
import collections
import re
from pathlib import Path

import pytest

import harness
from harness import recorded, views

pytestmark = pytest.mark.recorder


def paced_heap(*arguments):
    return [harness.compile_program("paced_heap.c"), *arguments]


def test_second_of_allocation_gives_forty_snapshots_spread_over_it(profile_both_ways):
    massif = profile_both_ways(paced_heap("steady")).massif
    assert massif.time_unit == "ms" and 40 <= len(massif.snapshots) < 100
    end = massif.snapshots[-1].time
    assert {snapshot.time * 4 // (end + 1) for snapshot in massif.snapshots[1:-2]} == {0, 1, 2, 3}
    heaps = [snapshot.heap for snapshot in massif.snapshots]
    assert heaps == sorted(heaps) and len(set(heaps)) >= 30


def test_brief_run_is_drawn_against_bytes(profile_both_ways):
    massif = profile_both_ways(paced_heap("brief")).massif
    snapshots = massif.snapshots
    assert massif.time_unit == "B"
    assert len(snapshots) >= 50
    for snapshot in snapshots:
        assert snapshot.heap == 1000 * (1000 - abs(snapshot.time // 1016 - 1000))


def test_idle_stretches_show_as_plateaus(profile_both_ways):
    snapshots = profile_both_ways(paced_heap("bursts")).json["snapshots"]
    for level in (2_000_000, 4_000_000, 6_000_000):
        times = [
            snapshot["time_ns"]
            for snapshot in snapshots
            if abs(snapshot["heap_bytes"] - level) < 50_000
        ]
        # The program idles for 300 ms at each level.
        assert max(times) - min(times) > 200_000_000, level


@pytest.mark.parametrize("unit", ["ms", "B"])
def test_a_sawtooth_finer_than_the_chart_has_no_holes(profile_both_ways, unit):
    result = profile_both_ways(paced_heap("saw"), f"--time-unit={unit}")
    assert max(snapshot["highest_bytes"] for snapshot in result.json["snapshots"]) == 10_000_000
    rows = [line.rstrip()[12:] for line in views.report(result.json_path).splitlines()
            if line[11:12] in ("│", "┤")]
    assert len(rows[1]) > 60 and set(rows[1]) == {"█"}


def test_the_launcher_keeps_the_time_of_an_idle_program():
    looks = 0

    def has_more_snapshots_than_looks():
        nonlocal looks
        looks += 1
        harness.massline("snapshot", process.target, "--massif-out-file=none", "--json-out-file=s")
        return sum(snapshot["heap_bytes"] == 3 * recorded.MIB
                   for snapshot in harness.load_json("s")["snapshots"]) > 2 * looks + 5

    command = [harness.compile_program("deaths.c"), "linger"]
    with recorded.running(command, "--max-snapshots=1000", "--time-unit=ms") as process:
        harness.wait_until(has_more_snapshots_than_looks)


def system_calls(calls):
    """Counts the target's own, by name. Taking the lock always masks signals, so that shows too."""
    options = ["-q", "--massif-out-file=none", "--json-out-file=none"]
    variables = [
        f"-E{name}={value}" for name, value in harness.preload_environment(*options).items()
    ]
    harness.run(["strace", "-o", "trace", *variables, *paced_heap("churn", calls)])
    return collections.Counter(re.findall(r"^(\w+)\(", Path("trace").read_text(), re.MULTILINE))


def test_hot_path_makes_no_system_call_and_takes_no_lock():
    few, many = system_calls(200_000), system_calls(20_000_000)
    assert few["rt_sigprocmask"] > 0 and many["rt_sigprocmask"] - few["rt_sigprocmask"] <= 20
    # The rest read RSS, at gaps that grow with the run; the clock is read in user space.
    for name in ("openat", "read", "close", "clock_gettime"):
        del few[name], many[name]
    assert many.total() - few.total() < 100


def own_bytes(*arguments):
    result = harness.profile(paced_heap(*arguments))
    return result.json["snapshots"][-1]["own_rss_bytes"], result.json_path.stat().st_size


@pytest.mark.parametrize("kind, count, calls, most_mb", [
    ("sharing", 64, 64 * 50000, 20), ("large", 50000, 50000, 8), ("medium", 100000, 100000, 16)])
def test_tables_stay_small_for_awkward_heaps(kind, count, calls, most_mb):
    churn = harness.compile_program(harness.ROOT / "tests" / "bench" / "churn.c")
    profile = harness.profile([churn, kind, count]).json
    assert recorded.figure(profile, "new_block", "allocations") == calls
    assert recorded.own_rss(profile) < most_mb * 10**6


def test_tables_follow_stacks_and_blocks_and_not_calls():
    (few, few_written), (many, many_written) = own_bytes("churn", 10**6), own_bytes(
        "churn", 10**7
    )
    assert many < 1.2 * few and few < 2 << 20 and many_written < 2 * few_written
    blocks = 4_000_000
    assert 4 * blocks <= own_bytes("hold", blocks)[0] <= 4 * blocks + (4 << 20)
