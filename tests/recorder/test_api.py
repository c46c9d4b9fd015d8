"""include/massline.h, against figures worked out by hand."""
import pytest

import harness

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def api_calls(*arguments):
    return [harness.compile_program("api_calls.c", "-std=c99", *STRICT), *arguments]


@pytest.mark.recorder
@pytest.mark.parametrize(
    "compiler, flags",
    [("gcc", ["-std=c99"]), ("gcc", ["-std=c99", "-no-pie", "-fno-pie"]), ("g++", ["-std=c++11"])],
)
def test_same_binary_runs_with_and_without_massline(compiler, flags):
    program = "./api_calls"
    harness.run(
        [
            compiler,
            *flags,
            *STRICT,
            "-pthread",
            f"-I{harness.ROOT / 'include'}",
            harness.source("api_calls.c"),
            "-o",
            program,
        ]
    )
    assert harness.run([program, "pausing"]).stdout == "0 0\n0 0\n0 0\npresent 0\n"
    for scenario in ("labels", "regions", "misuse"):
        assert harness.run([program, scenario]).stdout == "present 0\n"
    result = harness.profile([program, "pausing"], "--start-paused")
    assert result.stdout == "1200 1200\n0 1200\n30 1200\npresent 1\n"


def test_only_blocks_between_start_and_stop_count(profile_both_ways):
    result = profile_both_ways(api_calls("pausing"), "--start-paused")
    summary = result.json["summary"]
    assert [summary[key] for key in ("allocations", "frees", "peak_bytes", "live_bytes")] == [
        3,
        2,
        1200,
        30,
    ]
    assert result.json["warnings"] == [] and result.json["complete"]


def test_recording_starts_at_once_unless_paused():
    assert harness.profile(api_calls("pausing")).stdout.startswith("1200 1201\n")


def test_recording_does_not_grow_while_stopped():
    idle, busy = (
        harness.profile(api_calls("pausing", calls), "--start-paused", "--time-unit=B").json
        for calls in (0, 2_000_000)
    )

    def states(profile):
        """The clock may close an epoch during a slow exit, which the last snapshot then repeats."""
        found = [(each["heap_bytes"], each["time_bytes"]) for each in profile["snapshots"]]
        return found[:-1] if found[-1] == found[-2] else found

    assert states(idle) == states(busy)
    assert idle["snapshots"][-1]["own_rss_bytes"] == busy["snapshots"][-1]["own_rss_bytes"]


def test_labelled_snapshots_survive_thinning(profile_both_ways):
    result = profile_both_ways(api_calls("labels"), "--max-snapshots=10")
    labelled = [
        (index, found["label"], found["heap_bytes"])
        for index, found in enumerate(result.json["snapshots"])
        if found["label"]
    ]
    assert [found[1:] for found in labelled] == [('after "warm-up"', 123), ("done", 1123)]
    assert all(result.massif.snapshots[index].tree for index, _, _ in labelled)
    assert len(result.massif.snapshots) < 10


def test_regions_nest_in_each_thread_at_the_root_of_stacks():
    result = harness.profile(api_calls("regions"))
    assert result.function("load")["total"]["live_bytes"] == 3210
    assert result.function("parse")["total"]["live_bytes"] == 50200
    folded = harness.massline("export", "--format=folded", result.json_path).stdout.splitlines()
    roots = {
        int(line.split()[-1]): [name for name in line.split(";")[:2] if name in ("load", "parse")]
        for line in folded
    }
    assert (roots[200], roots[50000], roots[3010]) == (["load", "parse"], ["parse"], ["load"])
    report = harness.massline("report", result.json_path).stdout
    assert "load" in report.partition("Regions")[2]


def test_misuse_is_a_warning():
    result = harness.profile(api_calls("misuse"))
    assert {found["code"]: found["count"] for found in result.json["warnings"]} == {
        "unbalanced_region": 2,
        "null_name": 2,
        "deep_regions": 37,
    }
    assert result.function("deep")["total"]["live_bytes"] == 5
    assert result.json["complete"] and result.json["summary"]["live_bytes"] == 75


def test_other_languages_reach_the_same_functions():
    script = """
import ctypes
process = ctypes.CDLL(None)
process.massline_api_current_bytes.restype = ctypes.c_size_t
process.massline_api_enter_region(b"from python")
before = process.massline_api_current_bytes()
block = bytearray(50_000_000)
print((process.massline_api_current_bytes() - before) // 1_000_000)
"""
    result = harness.profile(["/usr/bin/python3", "-c", script])
    assert result.stdout == "50\n"
    assert result.function("from python")["total"]["bytes_at_peak"] > 50_000_000
