"""diff and check."""
import pytest

import harness
from harness.views import LEDGER_CALLS, LEDGER_LIVE, LEDGER_PEAK, as_json, edited, ledger, section


def changes(metric):
    return [(entry["name"], entry["change"]) for entry in metric["functions"]]


def test_identical_runs_have_an_empty_diff():
    for flags in ([], ["-s"]):
        program = harness.compile_program("planted.cc", "-O2", *flags)
        result = harness.massline("diff", *(harness.profile(program).json_path for _ in range(2)))
        assert result.stdout == "" and "no differences" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-s"]])
def test_a_rebuild_that_moves_everything_changes_nothing(flags, tmp_path):
    moved = tmp_path / "moved.c"
    moved.write_text("int pad(int x) { return x * 3; }\n\n\n"
                     + harness.source("ledger.c").read_text())
    old, new = (harness.profile(harness.compile_program(source, "-O0", *flags, name="ledger"))
                for source in ("ledger.c", moved))
    assert harness.massline("diff", old.json_path, new.json_path).stdout == ""


def test_inlining_a_method_changes_nothing():
    old, new = (harness.profile(harness.compile_program(harness.SAMPLES / "container.cc", level))
                for level in ("-O0", "-O2"))
    assert harness.massline("diff", old.json_path, new.json_path, "--metric=peak").stdout == ""


def test_diff_names_what_grew_and_shrank():
    old, new = ledger().json_path, ledger("3").json_path
    metrics = as_json("diff", old, new)["metrics"]
    assert changes(metrics["peak"]) == [("load_table", 10000)]
    assert changes(metrics["live"]) == changes(metrics["calls"]) == []
    [line] = section(harness.massline("diff", new, old).stdout, "At the peak")
    assert line.split()[:6] == ["-9.8", "KiB", "to", "4.9", "KiB", "load_table"]


def test_diff_of_two_snapshots():
    peak = ledger().json["summary"]["peak_snapshot"]
    [metric] = as_json("diff", ledger().json_path, f"--from={peak}")["metrics"].values()
    assert changes(metric) == [("build_tree", -7000), ("load_table", -5000)]
    assert "--from" in harness.massline("diff", ledger().json_path, status=2).stderr


def test_diff_of_massif_files_says_what_it_skips():
    result = harness.massline("diff", ledger().massif_path, ledger("3").massif_path)
    assert "load_table" in result.stdout and "'calls'" in result.stderr
    harness.massline("diff", ledger().massif_path, ledger().json_path, "--metric=calls", status=1)


@pytest.mark.parametrize("option, figure, function", [
    ("--max-peak", LEDGER_PEAK, "build_tree"), ("--max-live", LEDGER_LIVE, "grow_buffer"),
    ("--max-allocations", LEDGER_CALLS, "scribble")])
def test_equal_passes_and_one_more_fails(option, figure, function):
    path = ledger().json_path
    assert harness.massline("check", path, f"{option}={figure}").stdout.startswith("ok")
    lines = harness.massline("check", path, f"{option}={figure - 1}", status=1).stdout.splitlines()
    assert lines[0].startswith("FAIL") and function in lines[1]


def test_check_takes_units_and_massif_files():
    harness.massline("check", ledger().massif_path, "--max-peak=13KiB")
    harness.massline("check", ledger().massif_path, "--max-peak=12KiB", status=1)
    result = harness.massline("check", ledger().massif_path, "--max-allocations=500", status=2)
    assert "'calls'" in result.stderr


def test_growth_against_a_baseline():
    words = ["check", ledger("3").json_path, f"--baseline={ledger().json_path}"]
    harness.massline(*words, "--max-peak-growth=81%", "--max-live-growth=0%",
                     "--max-allocations-growth=0")
    text = harness.massline(*words, "--max-peak-growth=80%", status=1).stdout
    assert "load_table" in text and "build_tree" not in text
    harness.massline(*words, "--focus=load_table", "--max-peak-growth=200%")
    verdict = as_json(*words, "--focus=load_table", "--max-peak-growth=199.9%", status=1)
    assert not verdict["passed"] and verdict["checks"][0]["limit"] == 14995


def test_an_incomplete_profile_never_passes():
    whole = ledger().json_path
    partial = edited(ledger(), lambda document: document.update(complete=False))
    for words in ([partial, "--max-peak=1GiB"],
                  [whole, f"--baseline={partial}", "--max-peak-growth=5%"]):
        assert "incomplete" in harness.massline("check", *words, status=2).stderr


@pytest.mark.parametrize("options, cause", [
    ([], "needs a limit"), (["--max-peak-growth=5%"], "--baseline"),
    (["--baseline=x", "--max-peak=1"], "growth"), (["--max-peak=lots"], "lots"),
    (["--baseline=missing", "--max-live-growth=1"], "missing"),
    (["--max-peak=1", "--focus=nonesuch"], "nonesuch")])
def test_any_error_of_check_is_status_2(options, cause):
    assert cause in harness.massline("check", ledger().json_path, *options, status=2).stderr
