"""The report's other views, and the selectors, on figures worked out by hand in ledger.c."""
import re

import pytest

import harness
from harness.views import (LEDGER_CALLS, LEDGER_LIVE, LEDGER_PEAK, as_json, edited, ledger, report,
                           section)


def rows(*options, files=None):
    table = as_json("report", *(files or [ledger().json_path]), "--view=flat", *options)
    return {row["name"]: (row["self"], row["total"]) for row in table["rows"]}


def test_flat_by_function():
    assert rows() == {"build_tree": (7000, 7000), "load_table": (5000, 5000),
                      "grow_buffer": (400, 400), "copy_name": (6, 6), "main": (0, LEDGER_PEAK)}
    line = section(report(ledger().json_path, "--view=flat"), "At the peak")[1]
    assert line.split() == "6.8 KiB 56.4% 6.8 KiB 56.4% 7 build_tree ledger.c".split()


@pytest.mark.parametrize("by, name", [("file", "ledger.c"), ("library", "ledger"),
                                      ("thread", "ledger")])
def test_flat_by_something_coarser(by, name):
    [(path, figures)] = rows(f"--by={by}").items()
    assert path.split("/")[-1] == name and figures == (LEDGER_PEAK, LEDGER_PEAK)


def test_flat_by_line():
    source = harness.source("ledger.c").read_text().splitlines()
    table = as_json("report", ledger().json_path, "--by=line")["rows"]
    totals = {source[int(row["where"].split(":")[1]) - 1].strip(): row["total"] for row in table}
    assert totals["node->left = build_tree(depth - 1);"] == 4000
    assert totals["return malloc(size);"] == 5000


@pytest.mark.parametrize("metric, total, first", [
    ("peak", LEDGER_PEAK, "build_tree"), ("live", LEDGER_LIVE, "grow_buffer"),
    ("allocated", 15906, "build_tree"), ("calls", LEDGER_CALLS, "scribble")])
def test_every_view_sums_to_the_metric(metric, total, first):
    table = rows(f"--metric={metric}")
    assert sum(own for own, _ in table.values()) == total and next(iter(table)) == first
    for view in ("top-down", "bottom-up"):
        nodes = as_json("report", ledger().json_path, f"--view={view}", f"--metric={metric}")
        assert sum(node["self"] for node in nodes["nodes"]) == nodes["total"] == total


def tree(*options):
    lines = section(report(ledger().json_path, *options, env={"LC_ALL": "C"}), "At the peak")
    return [re.sub(r"  ledger\.c.*", "", line[22:]) for line in lines]


def test_trees():
    assert tree("--view=top-down") == [
        "main", "+ build_tree", "| ` build_tree", "|   ` build_tree", "+ load_table",
        "+ grow_buffer", "` copy_name"]
    assert tree("--view=bottom-up", "--threshold=30") == [
        "build_tree", "+ build_tree", "| + build_tree", "| | ` main", "| ` 1 smaller",
        "` 1 smaller", "load_table", "` main", "2 smaller"]
    assert tree("--view=top-down", "--top=1")[-1] == "` 3 smaller"


def test_callers_and_callees():
    [main] = as_json("report", ledger().json_path, "--function=main")["functions"]
    assert [(entry["name"], entry["value"]) for entry in main["callees"]] == [
        ("build_tree", 7000), ("load_table", 5000), ("grow_buffer", 400), ("copy_name", 6)]
    text = report(ledger().json_path, "--function=strdup")
    assert re.search(r"Callers\n +6 B  100.0%  copy_name  ledger.c:\d+", text)


def test_sizes():
    buckets = as_json("report", ledger().json_path, "--view=sizes")["sizes"]
    assert {bucket["min_bytes"]: bucket["allocations"] for bucket in buckets} == {
        4: 1, 32: 100, 64: 1, 128: 1, 256: 1, 512: 7, 4096: 1}
    assert re.search(r"32 B +64 B +100 +89.3% .*█", report(ledger().json_path, "--view=sizes"))


def test_every_snapshot_can_be_selected():
    snapshots = as_json("report", ledger().json_path, "--view=snapshots")["snapshots"]
    for snapshot in snapshots[::len(snapshots) // 5 + 1] + snapshots[-1:]:
        table = rows(f"--snapshot={snapshot['snapshot']}")
        assert sum(own for own, _ in table.values()) == snapshot["heap_bytes"]


@pytest.mark.parametrize("options, total", [
    (["--focus=build_tree"], 7000), (["--focus=*_t*"], 12000), (["--focus=table"], 5000),
    (["--focus=load_table", "--focus=strdup"], 5006), (["--focus=ledger.c"], LEDGER_PEAK),
    (["--hide=build_tree"], 5406), (["--focus=main", "--hide=*_t*"], 406)])
def test_focus_and_hide(options, total):
    assert rows(*options)["main"] == (0, total)


def test_folding_can_be_widened_or_turned_off():
    assert rows("--alloc-fn=load_table")["main"] == (5000, LEDGER_PEAK)
    assert rows("--fold=no")["copy_name"] == (0, 6)


def test_a_compilers_parts_of_one_function_are_one_row():
    def rename(document):
        document["names"][document["names"].index("grow_buffer")] = "load_table.part.0"
        del document["definitions"]  # They would show that these are two functions.
    files = [edited(ledger(), rename)]
    assert rows(files=files)["load_table"] == (5400, 5400)
    assert rows("--short-names=no", files=files)["load_table.part.0"] == (400, 400)


def test_several_files_merge():
    files = [ledger().json_path, ledger("3").json_path]
    assert rows(files=files)["load_table"] == (20000, 20000)
    text = report(*files, env={"COLUMNS": 300})
    larger, _, smaller, _ = section(text, "2 processes")[1:]
    assert str(ledger("3").json["pid"]) in larger and str(ledger().json["pid"]) in smaller
    assert "load_table" in section(text, "At the peak")[1]


@pytest.mark.parametrize("option, cause", [
    ("--metric=calls", "'calls'"), ("--metric=allocated", "'allocated'"),
    ("--metric=temporary", "'temporary'"), ("--view=sizes", "sizes"), ("--by=thread", "thread")])
def test_what_a_massif_file_lacks_is_refused_by_name(option, cause):
    result = harness.massline("report", ledger().massif_path, option, status=1)
    assert cause in result.stderr and result.stdout == ""


@pytest.mark.parametrize("options, status, cause", [
    (["--snapshot=5000"], 1, "no snapshot 5000"), (["--focus=nonesuch"], 1, "nonesuch"),
    (["--function=nonesuch"], 1, "nonesuch"), (["--view=callers"], 2, "--function"),
    (["--snapshot=1", "--metric=calls"], 2, "--snapshot"), (["--threshold=1"], 2, "--threshold"),
    (["--view=sizes", "--by=file"], 2, "--by"), (["missing.json"], 1, "missing.json")])
def test_bad_requests_name_their_cause(options, status, cause):
    assert cause in harness.massline("report", ledger().json_path, *options, status=status).stderr
