"""`massline html`: the figures in the page. heavy_test_html_page.py opens it in a browser."""
import collections
import itertools
import json
import os
import pty
import re
from pathlib import Path

import pytest

import harness
from harness import massline

METRIC_FIELDS = {"peak": "bytes_at_peak", "live": "live_bytes", "allocated": "allocated_bytes",
                 "calls": "allocations"}


def page_data(path, *options):
    page = massline("html", path, *options).stdout
    return json.loads(re.search(r'<script type="application/json" id="profile">(.*?)</script>',
                                page, re.DOTALL)[1])


def phases(*arguments):
    return harness.profile([harness.compile_program("page_phases.c", "-O0"), *arguments])


def figures(data, ledger, series):
    """By cell. The series of a snapshot holds only what changed."""
    sums = collections.Counter()
    for pairs in ledger[0 if series < len(data["snapshots"]) else series:series + 1]:
        for cell, value in zip(pairs[::2], pairs[1::2]):
            sums[cell] += value
    return sums


def by_name(data, key, series):
    return {data["funcs"][func]["name"]: value
            for func, value in figures(data, data[key], series).items() if value}


def report(path, *options):
    return json.loads(massline("report", "--json", "--top=0", path, *options).stdout)


@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_every_figure_equals_the_jsons(shape):
    run = phases(shape)
    data = page_data(run.json_path, "--fold=no", "--short-names=no")
    heaps = [snapshot["heap_bytes"] for snapshot in run.json["snapshots"]]
    assert [snapshot["heap"] for snapshot in data["snapshots"]] == heaps
    assert [sum(column) for column in zip(*(layer["bytes"] for layer in data["layers"]))] == heaps

    for metric in data["metrics"]:
        field = METRIC_FIELDS.get(metric["key"])
        for key in ("self", "total") if field else ():
            assert by_name(data, key, metric["series"]) == {
                function["name"]: function[key][field] for function in run.json["functions"]
                if function[key][field]}

    for tree in (data["topDown"], data["bottomUp"], data["byLine"]):
        sums = [sum(pairs[1::2]) for pairs in tree["figures"]]
        assert list(itertools.accumulate(sums[:len(heaps)])) == heaps
        assert sums[len(heaps):] == [metric["total"] for metric in data["metrics"]]
        assert (-1 in tree["funcs"][1:]) == (shape == "wide")
        assert len(tree["parents"]) < 25000
    assert any(note.startswith("Pruned") for note in data["notes"]) == (shape == "wide")


def test_callers_and_callees_at_a_snapshot_equal_the_reports_in_spite_of_pruning():
    run = phases("wide")
    data = page_data(run.json_path)
    snapshot = len(data["snapshots"]) - 4
    calls, names = data["calls"], [function["name"] for function in data["funcs"]]
    values = figures(data, calls["figures"], snapshot)
    for name in ("branch", "go_left", "main"):
        [expected] = report(run.json_path, "--view=callers", f"--function={name}",
                            f"--snapshot={snapshot}")["functions"]
        assert by_name(data, "total", snapshot)[name] == expected["total"] > 0
        for here, there in (("callees", "callers"), ("callers", "callees")):
            assert {names[calls[there][call]]: value for call, value in values.items()
                    if names[calls[here][call]] == name and value} == {
                other["name"]: other["value"] for other in expected[there]}


def test_a_baseline_gives_the_figures_of_diff():
    old, new = (harness.profile(["jq", "-n", program]).json_path
                for program in ("[range(2000) | [.]] | length", "[range(3000) | {a: .}] | length"))
    data = page_data(new, f"--baseline={old}")
    expected = json.loads(massline("diff", "--json", old, new).stdout)["metrics"]
    assert len(expected) == 3
    for metric in data["metrics"]:
        before, after = (by_name(data, "self", metric[side]) for side in ("baseline", "series"))
        changed = {name: (before.get(name, 0), after.get(name, 0)) for name in {*before, *after}
                   if before.get(name) != after.get(name)}
        if metric["key"] in expected:
            assert changed == {function["name"]: (function["old"], function["new"])
                               for function in expected[metric["key"]]["functions"]}
    assert "overwrite" in massline("html", new, f"--baseline={old}", "-o", old, status=2).stderr


def test_the_chart_breaks_a_dominant_wrapper_down_as_report_does():
    run = harness.profile(["jq", "-n", "[range(20000) | {a: .}] | length"])
    data = page_data(run.json_path)
    layer = data["layers"][0]
    assert [data["funcs"][func]["name"] for func in layer["via"]][-1:] == ["jv_mem_alloc"]
    size = f"{layer['bytes'][data['peak']] / 2 ** 20:.1f} MiB"
    name = data["funcs"][layer["func"]]["name"]
    assert any(size in line and name in line
               for line in massline("report", run.json_path).stdout.splitlines())


def test_a_wrappers_small_callers_do_not_crowd_the_banner():
    Path("killed.c").write_text("""
        #include <signal.h>
        #include <stdlib.h>
        void *wrapper(size_t size) { return malloc(size); }
        void *large(void) { return wrapper(9000000); }
        void *small(void) { return wrapper(900000); }
        void *tiny(void) { return wrapper(800000); }
        void *direct(void) { return malloc(3000000); }
        int main(void) { return large() && small() && tiny() && direct() && raise(SIGKILL); }""")
    harness.run(["gcc", "-g", "killed.c", "-o", "killed"])
    data = page_data(harness.profile(["./killed"], status=None).json_path)
    assert [data["funcs"][link["func"]]["name"] for link in data["banners"][0]["links"]] == [
        "large", "direct", "small"]


def test_selectors_apply():
    run = phases()
    data = page_data(run.json_path, "--focus=parse_input", "--alloc-fn=read_buffer",
                     "--metric=allocated")
    assert data["firstMetric"] == "allocated"
    assert {metric["key"]: metric["total"] for metric in data["metrics"]}["allocated"] == 1000000
    assert [data["funcs"][layer["func"]]["name"] for layer in data["layers"]] == ["parse_input"]
    assert any("--focus" in banner["text"] for banner in data["banners"])


def test_a_massif_file_offers_only_what_it_has():
    run = phases()
    data = page_data(run.massif_path)
    assert "calls" not in [metric["key"] for metric in data["metrics"]]
    assert data["metrics"][0]["total"] == 1300000
    assert "'calls'" in massline("html", run.massif_path, "--metric=calls", status=1).stderr


def test_a_program_that_never_allocates():
    data = page_data(harness.profile(["true"]).json_path)
    assert (data["funcs"], data["layers"], data["topDown"]["parents"]) == ([], [], [0])


def test_refusals_leave_files_alone():
    run = phases()
    before = run.json_path.read_bytes()
    assert "overwrite" in massline("html", run.json_path, "-o", run.json_path, status=2).stderr
    assert run.json_path.read_bytes() == before
    assert "no/page.html" in massline("html", run.json_path, "-o", "no/page.html", status=1).stderr
    assert "absent" in massline("html", "absent", "-o", "page.html", status=1).stderr
    assert not Path("page.html").exists()

    master, terminal = pty.openpty()
    assert "-o profile.html" in massline("html", run.json_path, stdout=terminal, status=2).stderr
    os.close(master)
    os.close(terminal)
