"""--sample: the estimates are unbiased, their margin is honest, and every view labels them."""
import gzip
import statistics

import pytest

import harness
from harness import recorded, views
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder

MIXED_CALLS = 2 * 131072 + 1024 + 64 + 1
MIXED_PEAK = 20 * MIB


def sampled(*arguments, seed=1, interval="64KiB", options=(), **more):
    return harness.profile([harness.compile_program("sampled.c"), *arguments],
                           f"--sample={interval}", *options,
                           env={"MASSLINE_SAMPLE_SEED": seed}, **more)


def peak_range(profile):
    return profile["sampling"]["peak_low_bytes"], profile["sampling"]["peak_high_bytes"]


def assert_unbiased(estimates, truth):
    error = statistics.stdev(estimates) / len(estimates) ** 0.5
    assert abs(statistics.mean(estimates) - truth) <= 3.5 * error < truth / 20


@pytest.mark.parametrize("scenario, peak, truths", [
    ("mixed", MIXED_PEAK, {"tiny": 4 * MIB, "middling": 4 * MIB, "large": 4 * MIB}),
    ("periodic", 8 * MIB, {"even": 4 * MIB, "odd": 4 * MIB}),
    ("level", 8 * MIB, {"passing": 8 * MIB})])
def test_estimates_are_unbiased_and_the_margin_covers(scenario, peak, truths):
    profiles = [sampled(scenario, seed=seed, options=["--massif-out-file=none"]).json
                for seed in range(100)]
    for function, truth in truths.items():
        assert_unbiased([figure(profile, function) for profile in profiles], truth)
    ranges = [peak_range(profile) for profile in profiles]
    assert sum(low <= peak <= high for low, high in ranges) >= 91
    assert statistics.mean(high - low for low, high in ranges) < 4 * (peak * 65536) ** 0.5, \
        "the range is wider than that of a single plain estimate"
    peaks = [profile["summary"]["peak_bytes"] for profile in profiles]
    assert abs(statistics.mean(peaks) - peak) < peak / 50
    assert all(low <= value <= high for value, (low, high) in zip(peaks, ranges))


@pytest.mark.parametrize("options", [[], ["--allocator=jemalloc"], ["--python=yes"]], ids=str)
def test_the_peak_is_found_when_the_mix_of_sizes_changes(options):
    result = sampled("shifting", interval="yes", options=options)
    assert figure(result.json, "huge", "bytes_at_peak") == 80000000
    for path in (result.json_path, result.massif_path):
        harness.massline("check", "--max-peak=79MB", path, status=1)
        harness.massline("check", "--max-peak=90MB", path)


def test_a_level_python_heap_is_within_its_range():
    script = "held = [None] * 20000\nfor i in range(200000): held[i % 20000] = bytes(300)"
    command = ["/usr/bin/python3", "-S", "-c", script]
    truth = harness.profile(command, "--python=yes").json["summary"]["peak_bytes"]
    ranges = [peak_range(harness.profile(command, "--python=yes", "--sample=16KiB",
                                         env={"MASSLINE_SAMPLE_SEED": seed}).json)
              for seed in range(6)]
    assert sum(low <= truth <= high for low, high in ranges) >= 3
    assert all(truth * 0.7 < low < high < truth * 1.5 for low, high in ranges)


@pytest.mark.parametrize("allocator", [None, "jemalloc", "tcmalloc", "mimalloc"])
def test_totals_and_large_blocks_are_exact(allocator):
    options = [f"--allocator={allocator}"] if allocator else []
    exact = harness.profile([harness.compile_program("sampled.c"), "mixed"], *options).json
    profile = sampled("mixed", options=options).json
    assert exact["sampling"] is None and exact["summary"]["peak_bytes_margin"] is None
    assert profile["sampling"]["interval_bytes"] == 65536 and profile["sampling"]["samples"] > 200
    # tcmalloc makes an object of 8 bytes for itself when it is first asked for a block's size.
    unseen = allocator == "tcmalloc"
    assert 0 <= exact["summary"]["allocations"] - profile["summary"]["allocations"] <= unseen
    assert (0 <= exact["summary"]["allocated_bytes"] - profile["summary"]["allocated_bytes"]
            <= 8 * unseen)
    assert figure(profile, "huge") == 8 * MIB
    recorded.assert_whole(profile)


def test_yes_is_half_a_mebibyte(profile_both_ways):
    result = profile_both_ways([harness.compile_program("sampled.c"), "mixed"], "--sample=yes")
    assert result.json["sampling"]["interval_bytes"] == 512 * 1024
    assert "(an estimate)" in result.stderr and f"{MIXED_CALLS:,} allocations" in result.stderr


def test_every_view_says_that_it_shows_estimates():
    result = sampled("mixed")
    for path in (result.json_path, result.massif_path):
        for view in ("summary", "flat", "top-down", "snapshots"):
            words = views.report(path, f"--view={view}").split()
            assert "estimates: the peak is" in " ".join(words)
        shown = views.as_json("report", path)
        assert shown["summary"]["peak_bytes"] == result.json["summary"]["peak_bytes"]
        assert shown["metrics"]["peak"]["margin"] >= result.json["summary"]["peak_bytes_margin"]
    assert "ESTIMATES" in harness.run(["ms_print", result.massif_path]).stdout
    for name in ("callgrind", "dot", "massif"):
        assert "estimate" in views.export(name, result.json_path).lower()
    assert b"estimates" in gzip.decompress(views.export("pprof", result.json_path, text=False))
    assert "estimates" in harness.massline("export", "--format=folded", result.json_path).stderr
    assert "estimates" in harness.massline("html", "-o", "-", result.json_path).stdout


def test_a_killed_program_a_fork_and_a_running_one():
    def is_near(profile, truth):
        summary = profile["summary"]
        return abs(summary["peak_bytes"] - truth) <= 2 * summary["peak_bytes_margin"] < truth / 3

    killed = sampled("killed", status=-9).json
    assert killed["summary"]["allocations"] == MIXED_CALLS and is_near(killed, MIXED_PEAK)
    child, = sampled("forks").others
    assert child["summary"]["inherited_bytes"] == 8 * MIB and is_near(child, MIXED_PEAK + 8 * MIB)
    with recorded.running([harness.compile_program("sampled.c"), "waits"], "--sample=64KiB") as run:
        harness.massline("snapshot", run.target, "--json-out-file=now.json")
        assert "Estimates" in harness.massline("top", run.target, "--once").stdout
    assert is_near(harness.load_json("now.json"), MIXED_PEAK)


def test_diff_tells_noise_from_change():
    exact = harness.profile([harness.compile_program("sampled.c"), "mixed"])
    for seed in range(2, 12):
        for old in (exact, sampled("mixed", seed=seed + 20)):
            result = harness.massline("diff", old.json_path, sampled("mixed", seed=seed).json_path)
            assert "no differences beyond the noise" in result.stderr, result.stdout
    changed = views.as_json("diff", sampled("mixed").json_path,
                            sampled("mixed", 4, seed=2).json_path)["metrics"]["peak"]
    assert [entry["name"] for entry in changed["functions"]] == ["extra"] and changed["margin"] > 0


def test_check_decides_only_outside_the_margin():
    result = sampled("mixed")
    for path in (result.json_path, result.massif_path):
        harness.massline("check", "--max-peak=30MiB", path)
        harness.massline("check", "--max-peak=14MiB", path, status=1)
        limit = sum(peak_range(result.json)) // 2
        undecided = harness.massline("check", f"--max-peak={limit}", path, status=2)
        assert "--sample=" in undecided.stdout
    harness.massline("check", f"--max-allocations={MIXED_CALLS}", result.json_path)
    harness.massline("check", f"--max-allocations={MIXED_CALLS - 1}", result.json_path, status=1)
    for extra, percent, status in [(0, 1, 2), (0, 40, 0), (12, 10, 1)]:
        harness.massline("check", f"--baseline={result.json_path}", f"--max-peak-growth={percent}",
                         sampled("mixed", extra, seed=3).json_path, status=status)


def test_the_advised_interval_decides():
    coarse = sampled("mixed", interval="yes").json_path
    verdict = harness.massline("check", "--max-peak=18MiB", coarse, status=2).stdout
    advice = verdict.split("--sample=")[1].split()[0]
    harness.massline("check", "--max-peak=18MiB", sampled("mixed", interval=advice).json_path,
                     status=1)


def test_a_small_program_is_told_so():
    result = sampled("small", interval="yes")
    assert warnings(result.json) == {"too_small_to_sample": 1} and "--sample=no" in result.stderr
    harness.massline("check", "--max-peak=100KiB", result.json_path)


def test_a_paused_run_warns_that_its_peak_is_estimated():
    profile = sampled("pauses").json
    assert "peak_of_estimates" in warnings(profile)
