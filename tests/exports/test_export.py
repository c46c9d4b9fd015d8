"""Exports whose readers come with Valgrind. The others are in heavy_test_export_readers.py."""
import re
import shutil
from pathlib import Path

import pytest

import harness
from harness import massif_file
from harness.views import LEDGER_CALLS, LEDGER_PEAK, export, ledger, with_odd_names


def test_folded_stacks():
    assert export("folded", ledger().json_path).splitlines() == [
        "main;build_tree 1000", "main;build_tree;build_tree 2000",
        "main;build_tree;build_tree;build_tree 4000", "main;load_table 5000",
        "main;grow_buffer 400", "main;copy_name 6"]
    assert export("folded", ledger().json_path, "--metric=calls", "--top=1") == (
        "main;scribble 100\n")


def annotate(path, *options, selectors=()):
    export("callgrind", path, "-o", "callgrind.out", *selectors)
    result = harness.run(["callgrind_annotate", "--threshold=100", "--auto=no", *options,
                          "callgrind.out"])
    assert result.stderr == ""
    return {name: int(value.replace(",", "")) for value, name in re.findall(
        r"^ *([\d,]+) \(.*?%\)  (?:\S*ledger\.c:)?(.*?)(?: \[/.*\])?$", result.stdout, re.M)}


def test_callgrind_annotate_reads_it():
    own = annotate(ledger().json_path)
    assert own.pop("PROGRAM TOTALS") == sum(own.values()) == LEDGER_PEAK
    inclusive = annotate(ledger().json_path, "--inclusive=yes")
    assert (inclusive["main"], inclusive["build_tree"]) == (LEDGER_PEAK, 7000)
    calls = annotate(ledger().json_path, selectors=["--metric=calls"])
    assert (calls["PROGRAM TOTALS"], calls["scribble"]) == (LEDGER_CALLS, 100)


def test_odd_names_stay_text_in_callgrind():
    assert annotate(with_odd_names()) == {
        "PROGRAM TOTALS": LEDGER_PEAK, 'say "hi" \\N &amp; <b>': 7000,
        "a;b?fn=c?[2J 12": 5000, "(1) größe": 400, "copy_name": 6}


def test_massif_export_is_the_runs_own_file():
    assert export("massif", ledger().json_path) == ledger().massif_path.read_text()


@pytest.mark.parametrize("options, total", [
    ([], LEDGER_PEAK), (["--hide=say*"], 5406), (["--metric=allocated"], 15906)])
def test_ms_print_reads_a_selection(options, total):
    export("massif", with_odd_names(), "-o", "massif.out", *options)
    assert massif_file.parse("massif.out").peak.tree.bytes == total
    assert f"({total:,}B) (heap allocation" in harness.run(["ms_print", "massif.out"]).stdout


def test_a_refused_export_destroys_nothing():
    shutil.copy(ledger().massif_path, "input")
    Path("out").write_text("precious")
    for words, status in ((["--format=dot", "-o", "./input"], 2), (["-o", "out"], 2),
                          (["--format=dot", "--metric=calls", "-o", "out"], 1),
                          (["--format=dot", "-o", "/dev/full"], 1)):
        harness.massline("export", "input", *words, status=status)
    assert Path("out").read_text() == "precious"
    assert Path("input").read_text() == ledger().massif_path.read_text()
