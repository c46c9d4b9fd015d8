"""Regions count what their own thread does, and `check` holds them to it."""
import functools
import re
import signal
from pathlib import Path

import pytest

import harness
from harness import massline
from harness.budgets import line_of
from harness.views import UTF8, as_json, edited, report, section

SOURCE = "visits.cc"
WAYS = [(), ("--sample=yes",), ("--unwinder=libunwind",), ("--allocator=jemalloc",),
        ("--python=yes",), ("--sample=4096", "--allocator=jemalloc")]
CLEAN = ("--max-allocations=0", "--max-frees=0", "--max-mappings=0", "--max-peak=0")


def program():
    return harness.compile_program(SOURCE)


@functools.lru_cache(maxsize=None)
def profile(*arguments, options=()):
    return harness.profile([program(), *arguments], *options).json_path


def figures(path, *regions):
    """The ranges of the peak, the allocations, the frees and the mappings."""
    focus = [f"--focus=region:{name}" for name in regions]
    checks = as_json("check", path, *focus, *CLEAN, status=None)["checks"]
    return [(check["low"], check["high"]) for check in checks]


def exactly(*values):
    return [(value, value) for value in values]


def check(path, *options, status):
    return massline("check", path, *options, status=status, env=UTF8).stdout


@pytest.mark.parametrize("options", WAYS, ids=" ".join)
def test_calls_are_counted_exactly(options):
    path = profile("known", options=options)
    (low, high), *calls = figures(path, "every_way")
    assert calls == exactly(16000, 16000, 2000)
    assert low <= 100000 <= high and (low == high or "--sample" in options[0])
    check(path, "--focus=region:clean", *CLEAN, status=0)
    said = check(path, "--focus=region:one_delete", *CLEAN, status=1)
    assert said.count("FAIL") == 1 and f"drop_plan  {line_of(SOURCE, 'DROP')}" in said
    said = check(path, "--focus=region:inner", "--max-allocations=0", status=1)
    assert line_of(SOURCE, "STEP") in said
    assert figures(path, "outer") == exactly(6000, 20, 0, 0)


@pytest.mark.parametrize("regions, expected", [
    (["inner"], (5000, 10, 0, 0)), (["inner", "outer"], (6000, 20, 0, 0)),
    (["recursive"], (300, 3, 3, 0)), (["name0"], (0, 0, 0, 0)), (["name1"], (8, 3, 3, 0)),
    (["name?"], (8, 3, 3, 0))])
def test_nested_and_renamed_regions(regions, expected):
    assert figures(profile("known"), *regions) == exactly(*expected)


@pytest.mark.parametrize("options", WAYS[:2] + WAYS[-1:], ids=" ".join)
def test_late_calls_count_as_early_ones_do(options):
    (low, high), *calls = figures(profile("interrupted", options=options), "step")
    assert calls == exactly(12000, 18000, 0)
    assert low <= 700 - 24 <= high and (low == high or options)


def test_the_report_lists_visits():
    assert section(report(profile("known")), "Visits")[1].split() == [
        "97.7", "KiB", "2,000", "16,000", "16,000", "every_way"]
    visits = {row["region"]: row["visits"] for row in as_json("report", profile("known"))["visits"]}
    assert (visits["clean"], visits["recursive"], visits["name0"]) == (2000, 3, 3)


def test_the_guard_leaves_by_an_exception():
    (_, peak), allocations, *_ = figures(profile("known"), "thrown")
    assert allocations == (1, 1) and peak < 1000


def test_hide_takes_out_known_frees():
    check(profile("known"), "--focus=region:one_delete", "--hide=drop_plan", "--max-frees=0",
          status=0)
    sampled = profile("known", options=("--sample=yes",))
    assert "no stack" in check(sampled, "--focus=region:every_way", "--max-frees=0",
                               "--hide=function:every_way", status=2)


def test_ignored_functions_do_not_count():
    path = profile("known", options=("--ignore-fn=churn",))
    assert figures(path, "name1") == exactly(0, 0, 0, 0)
    assert figures(path, "recursive") == exactly(300, 3, 3, 0)


def test_each_thread_has_its_own_visits():
    path = profile("threads")
    assert figures(path, "request") == exactly(4000, 4000, 4000, 0)
    assert figures(path, "waiting") == exactly(0, 0, 0, 0)


def test_a_child_counts_from_the_fork():
    profiled = harness.profile([program(), "forked"], "--trace-children=yes")
    [child] = profiled.folder.glob("profile.json.*")
    assert figures(child, "served") == exactly(2 << 20, 1, 1, 0)
    [visits] = profiled.json["region_visits"]
    assert (visits["visits"], visits["allocations"], visits["peak_high_bytes"]) == (1, 1, 10)


def test_a_region_that_never_ran_is_undecided():
    paused = profile("paused", options=("--start-paused",))
    check(paused, "--focus=region:step", *CLEAN, status=0)
    for path, name in [(paused, "warm_up"), (profile("known"), "claen")]:
        result = massline("check", path, f"--focus=region:{name}", *CLEAN, status=2)
        assert "never ran" in result.stderr and not result.stdout


def test_what_cannot_be_judged_is_refused():
    profiled = harness.profile([program(), "known"])
    assert "needs --focus=region" in massline("check", profiled.json_path, "--max-frees=0",
                                              status=2).stderr
    for path in (profiled.massif_path, edited(profiled, lambda d: d.pop("region_visits"))):
        massline("check", path, "--focus=region:inner", "--max-frees=0", status=2)
    check(edited(profiled, lambda d: d.update(complete=False)), "--focus=region:clean", *CLEAN,
          status=2)
    damaged = edited(profiled, lambda d: d["region_visits"][0].update(stack=99999))
    assert "does not exist" in massline("report", damaged, status=1).stderr


def test_each_region_is_held_to_its_own_baseline():
    old, new = profile("known"), profile("known", "5400")
    options = ("--by=region", f"--baseline={old}")
    assert "9 of 9 regions" in check(old, *options, status=0)
    check(new, f"--baseline={old}", "--max-peak-growth=1%", status=0)
    said = check(new, *options, "--max-peak-growth=7%", status=1)
    assert re.findall(r"FAIL .* of (\w+):", said) == ["inner"]
    assert line_of(SOURCE, "STEP") in said
    checks = as_json("check", new, *options, "--max-live-growth=0%", status=1)["checks"]
    assert {c["region"] for c in checks if not c["passed"]} == {"inner", "outer"}
    check(new, *options, "--focus=region:name*", status=0)
    assert "no region ran in both" in massline("check", profile("threads"), *options,
                                               status=2).stderr


@pytest.mark.parametrize("options", [(), ("--sample=yes",)])
@pytest.mark.parametrize("region, words, mark", [("one_delete", "freed", "DROP"),
                                                 ("inner", "allocated", "STEP")])
def test_abort_in(options, region, words, mark):
    line = line_of(SOURCE, mark)
    profiled = harness.profile([program(), "known"], f"--abort-in={region}", "--abort-in=clean",
                               "-q", *options, status=-signal.SIGABRT)
    assert words in profiled.stderr and line in profiled.stderr
    assert line in check(profiled.json_path, f"--focus=region:{region}",
                         "--max-allocations=0", "--max-frees=0", status=1)


def test_abort_in_warns_of_a_region_that_never_ran():
    profiled = harness.profile([program(), "rounds", "3"], "--abort-in=control_step",
                               "--abort-in=contorl")
    assert "--abort-in=contorl" in profiled.stderr and "control_step" not in profiled.stderr
    assert "abort_in_unmatched" in [warning["code"] for warning in profiled.json["warnings"]]


@pytest.mark.recorder
def test_a_program_reads_its_visit():
    assert harness.run([program(), "figures"]).stdout == "0 0 0 0 0 0 0\n"
    assert harness.profile([program(), "figures"]).stdout == "1 1 2 2 -70 500 0\n"
    assert harness.profile([program(), "figures"], "--sample=1GiB").stdout.startswith("1 0 2 2 ")


@pytest.mark.recorder
def test_later_visits_make_no_system_call():
    preload = [f"-E{name}={value}" for name, value in harness.preload_environment().items()]
    harness.run(["strace", "-o", "trace", *preload, program(), "rounds", "100000"])
    assert Path("trace").read_text().split("getpgrp")[1].count("\n") == 1
    [path] = Path().glob("massline.*.json")
    assert harness.load_json(path)["region_visits"][0]["visits"] == 100000
