"""`massline html`: the figures in the page. tests/full/test_html_page.py opens it in a browser."""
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


@pytest.mark.parametrize("shape", ["narrow", "wide"])
def test_every_figure_equals_the_jsons(shape):
    run = phases(shape)
    data = page_data(run.json_path, "--fold=no")
    heaps = [snapshot["heap_bytes"] for snapshot in run.json["snapshots"]]
    assert [snapshot["heap"] for snapshot in data["snapshots"]] == heaps
    assert [sum(column) for column in zip(*(layer["bytes"] for layer in data["layers"]))] == heaps

    for index, metric in enumerate(data["metrics"]):
        field = METRIC_FIELDS.get(metric["key"])
        for tree in (data["topDown"], data["bottomUp"]):
            assert sum(tree["metrics"][index][1::2]) == metric["total"]
        for function in data["funcs"] if field else []:
            expected = run.function(function["fullName"])
            assert function["self"][index] == expected["self"][field]
            assert function["total"][index] == expected["total"][field]

    for tree in (data["topDown"], data["bottomUp"], data["byLine"]):
        steps = [sum(pairs[1::2]) for pairs in tree["changes"]]
        assert [sum(steps[:end + 1]) for end in range(len(steps))] == heaps
        assert (-1 in tree["funcs"][1:]) == (shape == "wide")
        assert len(tree["parents"]) < 25000
    assert any(note.startswith("Pruned") for note in data["notes"]) == (shape == "wide")


def test_the_chart_breaks_a_dominant_wrapper_down_as_report_does():
    run = harness.profile(["jq", "-n", "[range(20000) | {a: .}] | length"])
    data = page_data(run.json_path)
    layer = data["layers"][0]
    assert [data["funcs"][func]["name"] for func in layer["via"]][-1:] == ["jv_mem_alloc"]
    size = f"{layer['bytes'][data['peak']] / 2 ** 20:.1f} MiB"
    name = data["funcs"][layer["func"]]["name"]
    assert any(size in line and name in line
               for line in massline("report", run.json_path).stdout.splitlines())


def test_selectors_apply():
    run = phases()
    data = page_data(run.json_path, "--focus=parse_input", "--alloc-fn=read_buffer",
                     "--metric=allocated")
    assert data["metrics"][data["firstMetric"]] == {
        "key": "allocated", "title": "Bytes allocated", "unit": "bytes", "total": 1000000}
    assert [data["funcs"][layer["func"]]["name"] for layer in data["layers"]] == ["parse_input"]
    assert any("--focus" in warning for warning in data["warnings"])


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
