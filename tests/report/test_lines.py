"""A figure beside a line is that line's, and diff follows lines through an edit."""
import re
from pathlib import Path

import pytest

import harness
from harness.views import as_json, report, section

MIB = 1 << 20


def profile_of(statements, padding=0, options=(), before=""):
    """The statements are those of main, from line 3 + padding on."""
    source = Path("lines.c").resolve()
    source.write_text("#include <stdlib.h>\n" + "\n" * padding + f"{before} int main(void) {{\n"
                      + "\n".join(statements) + "\n}\n")
    name = f"build{len(list(Path().glob('build*')))}"
    Path(name).mkdir()
    harness.run(["gcc", "-g", "-O0", "-w", source, "-o", f"{name}/lines"])
    return harness.profile([Path(name, "lines").resolve()], *options)


def mallocs(*sizes):
    return [f"malloc({size} << 20);" if size else "" for size in sizes]


def moved_lines(old, new):
    [function] = as_json("diff", old, new, "--metric=peak")["metrics"]["peak"]["functions"]
    return {(line["where"], line["where_is_old"]): line["change"] // MIB
            for line in function["lines"]}


def test_each_line_has_its_own_figure():
    path = profile_of(mallocs(11, 10, 9)).json_path
    rows = [line.split() for line in section(report(path), "At the peak")]
    assert [(row[0], row[-1]) for row in rows] == [
        ("30.0", "lines.c"), ("11.0", "lines.c:3"), ("10.0", "lines.c:4"), ("9.0", "lines.c:5")]
    [main] = as_json("report", path)["metrics"]["peak"]["functions"]
    assert main["line"] is None and main["value"] == 30 * MIB
    assert [(line["line"], line["value"]) for line in main["lines"]] == [
        (3, 11 * MIB), (4, 10 * MIB), (5, 9 * MIB)]


def test_no_view_puts_a_sum_beside_a_line():
    path = profile_of(["both();", "both();", "both(); both();"],
                      before="void both(void) { malloc(1 << 20);\n malloc(2 << 20); }").json_path
    true = {("4.0", "2"), ("8.0", "3"), ("3.0", "4"), ("3.0", "5"), ("6.0", "6")}
    for view in ("--metric=peak", "--view=top-down", "--view=bottom-up", "--function=both",
                 "--function=main", "--by=line"):
        text = report(path, view)
        shown = set(re.findall(r"([\d.]+) MiB(?:(?!MiB|←).)*lines\.c:(\d+)", text))
        assert "12.0 MiB" in text and shown <= true, text
    assert "← main lines.c:6 (50.0%)" in report(path, "--metric=peak")
    assert len(re.findall(r"main  lines\.c:\d", report(path, "--function=both"))) == 3


def test_the_closing_line_gives_the_share_of_the_line_that_it_names():
    result = profile_of(mallocs(2, 3) + ["free(malloc(1));"], options=["--leak-check=yes"])
    assert "3.0 MiB of what is lost came from main lines.c:4" in result.stderr


@pytest.mark.parametrize("sizes, padding, expected", [
    ((11, 11, 12, 7), 0, {("lines.c:4", False): 1, ("lines.c:5", False): 2}),
    ((11, 11, 12, 7), 1, {("lines.c:5", False): 1, ("lines.c:6", False): 2}),
    ((11, 0, 0, 10, 15, 0, 7), 20, {("lines.c:27", False): 5}),
    ((11, 3, 10, 10, 7), 0, {("lines.c:4", False): 3}),
    ((10, 10, 7), 0, {("lines.c:3", True): -11}),
])
def test_diff_names_the_lines_that_moved(sizes, padding, expected):
    old = profile_of(mallocs(11, 10, 10, 7))
    new = profile_of(mallocs(*sizes), padding)
    assert moved_lines(old.json_path, new.json_path) == expected
    assert moved_lines(old.massif_path, new.massif_path) == expected


def test_two_branches_are_not_taken_for_one_shifted_line():
    old, new = (profile_of(mallocs(*sizes)).json_path for sizes in ((1, 2, 0, 4), (1, 0, 5, 4)))
    assert moved_lines(old, new) == {("lines.c:4", True): -2, ("lines.c:5", False): 5}


def test_diff_and_check_take_by():
    old, new = profile_of(mallocs(11, 10)), profile_of(mallocs(12, 9, 3), 2)
    lines = harness.massline("check", new.json_path, f"--baseline={old.json_path}", "--by=line",
                             "--max-peak-growth=1%", status=1).stdout
    assert re.findall(r"lines\.c:(\d+)", lines) == ["7", "5"]
    verdict = as_json("check", new.json_path, "--max-peak=1", "--by=line", status=1)["checks"][0]
    assert [row["self"] // MIB for row in verdict["rows"]] == [12, 9, 3]
    for by, name in (("file", "lines.c"), ("library", "lines"), ("thread", "lines"),
                     ("region", "(no region)")):
        peak = as_json("diff", old.json_path, new.json_path, f"--by={by}")["metrics"]["peak"]
        assert [(Path(row["name"]).name, row["change"]) for row in peak["functions"]] == [
            (name, 3 * MIB)]
    harness.massline("diff", old.massif_path, new.massif_path, "--by=thread", status=1)
    harness.massline("check", new.massif_path, "--max-peak=1", "--by=thread", status=2)


def test_the_rows_of_a_sampled_diff_add_up(monkeypatch):
    def sampled(seed, size):
        monkeypatch.setenv("MASSLINE_SAMPLE_SEED", seed)
        return profile_of(["small();"] + mallocs(size), options=["--sample=yes"], before="""
            void small(void) { for (int i = 0; i < 20000; i++) malloc(1000); }""").json_path

    paths = sampled("1", 100), sampled("2", 200)
    live = as_json("diff", *paths, "--metric=live")["metrics"]["live"]
    assert [row["name"] for row in live["functions"]] == ["main"]
    assert live["rest"] == live["change"] - 100 * MIB != 0
    assert "the rest" in harness.massline("diff", *paths, "--metric=live").stdout.splitlines()[-1]
