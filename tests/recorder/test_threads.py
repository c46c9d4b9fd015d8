"""Totals are exact in any number of threads, and the peak is within its stated bound."""
import subprocess

import pytest

import harness
from harness import massif_file

pytestmark = pytest.mark.recorder

THREAD_OVERHEAD_BYTES = 400  # glibc's vector of thread-local storage, for each thread


def assert_exact_totals(profile_json, stdout):
    allocations, allocated, live, _, _ = map(int, stdout.split())
    own = harness.function_named(profile_json, "make_block")["self"]
    assert (own["allocations"], own["allocated_bytes"], own["live_bytes"]) == (
        allocations,
        allocated,
        live,
    )
    assert own["allocations"] - own["frees"] == own["live_blocks"] == 512
    assert profile_json["complete"] and profile_json["warnings"] == []


def assert_trees_sum(massif):
    for snapshot in massif.snapshots:
        if snapshot.tree:
            assert snapshot.tree.bytes == snapshot.heap
            assert all(
                not node.children or node.bytes == sum(child.bytes for child in node.children)
                for node in snapshot.tree.walk()
            )


@pytest.mark.parametrize(
    "threads, rounds, percent",
    [(64, 5000, 1), (64, 5000, 0), (3, 400000, 1), (3, 100000, 0), (8, 20000, 10)],
)
def test_threads_that_free_each_others_blocks(threads, rounds, percent):
    result = harness.profile(
        [harness.compile_program("exchange.c"), threads, rounds], f"--peak-inaccuracy={percent}"
    )
    assert_exact_totals(result.json, result.stdout)
    assert_trees_sum(result.massif)
    lowest, highest = map(int, result.stdout.split()[3:])
    summary = result.json["summary"]
    peak, shortfall = summary["peak_bytes"], summary["peak_shortfall_bytes"]
    assert lowest - shortfall <= peak <= highest + threads * THREAD_OVERHEAD_BYTES
    busy_threads = threads if percent and 2 * rounds >= 100000 else 0
    assert shortfall <= max(peak * percent / 100, 16384 * busy_threads)
    assert peak == max(snapshot["heap_bytes"] for snapshot in result.json["snapshots"])
    assert (
        sorted(thread["allocations"] for thread in result.json["threads"])[1:] == [rounds] * threads
    )


def test_thread_for_each_request_does_not_grow_the_recorder():
    program = harness.compile_program("requests.c")
    few, many = (harness.profile([program, count]) for count in (2000, 20000))
    own = many.function("serve")["self"]
    assert (own["allocations"], own["live_bytes"]) == (40000, 200000)
    assert 1000 < len(few.json["threads"]) and len(many.json["threads"]) < 1100
    grown = many.json["snapshots"][-1]["own_rss_bytes"] - few.json["snapshots"][-1]["own_rss_bytes"]
    assert grown < 3 << 20


@pytest.mark.parametrize("preload", [False, True])
def test_hundred_snapshots_of_a_busy_target(preload):
    program = [harness.compile_program("exchange.c"), 3, 0]
    options = ["-q", "--json-out-file=final.json", "--massif-out-file=none"]
    command = program if preload else [harness.MASSLINE, "run", *options, *program]
    with harness.started(
        command,
        env=harness.preload_environment(*options) if preload else None,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        pid = int(process.stdout.readline())
        allocations = []
        for number in range(20 if preload else 100):
            harness.massline(
                "snapshot", process.pid, "--massif-out-file=now", "--json-out-file=now.json"
            )
            taken, massif = harness.load_json("now.json"), massif_file.parse("now")
            summary, last = taken["summary"], taken["snapshots"][-1]
            assert (taken["pid"], taken["ended"]["how"], taken["complete"]) == (
                pid,
                "running",
                True,
            )
            assert last["heap_bytes"] == summary["live_bytes"] == massif.snapshots[-1].tree.bytes
            assert last["blocks"] <= 512 + 2 * 3 + 3, f"snapshot {number} is of no one instant"
            assert (
                massif.peak.heap == summary["peak_bytes"] >= max(s.heap for s in massif.snapshots)
            )
            assert_trees_sum(massif)
            unfreed = summary["allocations"] - summary["frees"]
            assert unfreed == last["blocks"] == summary["live_blocks"]
            assert sum(bucket["allocations"] for bucket in taken["sizes"]) == summary["allocations"]
            for entry in taken["functions"]:
                own = entry["self"]
                assert own["allocations"] - own["frees"] == own["live_blocks"] >= 0
            allocations.append(summary["allocations"])
        stdout, _ = process.communicate("")
    assert allocations == sorted(allocations) and allocations[0] < allocations[-1]
    assert_exact_totals(harness.load_json("final.json"), stdout)


def test_snapshots_get_numbered_names_and_can_be_compared():
    command = [harness.MASSLINE, "run", "-q", harness.compile_program("exchange.c"), 1, 0]
    with harness.started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        for number in (1, 2):
            assert f"massline.{pid}.{number}.json" in harness.massline("snapshot", pid).stderr
        process.communicate(b"")
    compared = harness.massline("diff", f"massline.{pid}.1.json", f"massline.{pid}.2.json")
    assert "make_block" in compared.stdout


def test_snapshot_of_what_is_not_profiled_names_the_cause():
    with harness.started(["sleep", "60"]) as process:
        assert "is not being profiled" in harness.massline("snapshot", process.pid, status=1).stderr
    assert "no such process" in harness.massline("snapshot", process.pid, status=1).stderr
    assert "not a process id" in harness.massline("snapshot", "12x", status=2).stderr
