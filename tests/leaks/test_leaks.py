"""--leak-check: which blocks are lost, what keeps it alive, and what fills RSS."""
import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import recorded, views
from harness.leak_tools import ALLOCATORS, inspect, leak_sanitizer, memcheck, totals
from harness.recorded import MIB, warnings

LEAK_KINDS = [(1003100 + 48, 6), (6400 + 48, 201), (256, 2)]
LOST = LEAK_KINDS[0][0] + LEAK_KINDS[1][0]
NOTHING = [(0, 0)] * 3


def scenario(*words):
    return [harness.compile_program("leaks.c"), *words]


@functools.cache
def inspected(name):
    return inspect(scenario(name))


def ranked(path, metric, *options):
    section = views.as_json("report", path, f"--metric={metric}", *options)["metrics"][metric]
    return {entry["name"].split(".")[0]: entry["value"] for entry in section["functions"]}


def snapshot(process, *options):
    result = harness.massline("snapshot", "--leak-check=yes", "--json-out-file=now.json",
                              "--massif-out-file=none", *options, process.target)
    return harness.load_json("now.json"), result.stderr


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("name, expected", [
    ("leak_kinds", LEAK_KINDS), ("roots", NOTHING), ("look_alikes", NOTHING),
    ("ended_threads", [(4500, 9), (0, 0), (0, 0)]), ("unscrubbed", [(40, 1), (0, 0), (0, 0)])])
def test_each_kind_of_leak_and_root(name, expected, allocator):
    profile = inspect(scenario(name), allocator=allocator).json
    assert totals(profile) == expected
    assert totals(profile, "reachable")[0][0] == (
        profile["summary"]["live_bytes"] - sum(size for size, _ in expected))
    assert name != "roots" or recorded.figure(profile, "reachable") >= 15000


@pytest.mark.parametrize("name", ["leak_kinds", "ended_threads", "unscrubbed", "server"])
def test_memcheck_agrees(name):
    assert memcheck(scenario(name)) == totals(inspected(name).json)


def test_leak_sanitizer_agrees():
    """It gives a request for nothing one byte, and takes any pointer into a block for good."""
    assert leak_sanitizer(scenario("leak_kinds")) == LOST + 1


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_interior_pointers_of_cxx(allocator):
    program = [harness.compile_program("leaks.cc")]
    result = inspect(program, allocator=allocator)
    assert totals(result.json) == [(32, 1), (32, 1), (0, 0)]
    assert allocator or memcheck(program) == totals(result.json)
    root = views.as_json("report", result.json_path, "--view=retainers")["roots"][0]
    assert root["name"].startswith("app::names") and root["file"].endswith("/leaks.cc")


def test_a_bare_preload_and_a_forked_child(profile_both_ways):
    result = profile_both_ways(scenario("forks"), "--leak-check=full")
    child, = set(result.folder.glob("profile.*")) - {result.json_path}
    assert totals(result.json) == NOTHING
    assert totals(harness.load_json(child))[1:] == LEAK_KINDS[1:]
    assert ranked(child, "lost")["reachable"] == 77, "it has overwritten the inherited pointer"
    assert not os.listdir(recorded.private_folder())


def test_a_wrapper_does_not_hide_a_leak():
    result = inspect(["timeout", "60", *scenario("unscrubbed")], "--error-exitcode=9", status=9)
    assert "40 B in 1 block definitely lost" in result.stderr
    assert "unscrubbed" in harness.massline("check", "--max-lost=0", result.json_path,
                                            status=1).stdout


def test_the_report_and_the_closing_lines_lead_with_it():
    result = inspected("leak_kinds")
    assert result.stderr.startswith("massline: leak check: 979.6 KiB in 6 blocks definitely lost")
    text = views.report(result.json_path)
    assert text.index("Leak check") < text.index("Lost: ") < text.index("Peak heap")
    assert ranked(result.json_path, "lost") == {"definite": 1003100, "indirect": 6400, "cycle": 96}


def test_every_view_takes_the_metric():
    path = inspected("leak_kinds").json_path
    for view in ("--view=flat", "--view=top-down", "--view=bottom-up", "--function=lose"):
        assert "Lost" in views.report(path, "--metric=lost", view)
    folded = views.export("folded", path, "--metric=lost")
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == LOST
    for name in ("callgrind", "dot", "pprof", "massif"):
        harness.massline("export", path, f"--format={name}", "--metric=lost", "-o", name)
    assert "definite" in harness.massline("diff", inspected("server").json_path, path,
                                          "--metric=lost").stdout
    harness.massline("html", path, "-o", "page.html")
    assert '"firstMetric":"lost"' in Path("page.html").read_text()


def test_check():
    path, clean = inspected("leak_kinds").json_path, inspected("server").json_path
    harness.massline("check", f"--max-lost={LOST}", path)
    assert "definite" in harness.massline("check", f"--max-lost={LOST - 1}", path, status=1).stdout
    harness.massline("check", "--max-lost=0", clean)
    harness.massline("check", "--max-lost=0", f"--baseline={path}", path)
    harness.massline("check", "--max-lost=1000", f"--baseline={clean}", path, status=1)
    harness.massline("check", "--max-lost-growth=5%", f"--baseline={clean}", path, status=1)
    harness.massline("check", "--max-lost=1GiB", inspected("leak_kinds").massif_path, status=2)


def test_error_exitcode():
    inspect(scenario("leak_kinds"), "--error-exitcode=7", status=7)
    inspect(scenario("server"), "--error-exitcode=7")
    in_sandbox = inspect([harness.compile_program("ignored.c"), "sandbox"], "--error-exitcode=7",
                         status=7)
    assert "no_leak_verdict" in warnings(in_sandbox.json)
    harness.profile(scenario("leak_kinds"), "--error-exitcode=7", "--suppressions=missing")


@pytest.mark.parametrize("option", ["--sample=yes", "--start-paused", "--pages-as-heap=yes"])
def test_an_option_that_hides_blocks_is_refused_before_the_program_starts(option):
    result = harness.massline("run", "--leak-check=yes", option, "touch", "ran", status=125)
    assert f"--leak-check cannot go with {option.partition('=')[0]}" in result.stderr
    assert not Path("ran").exists()


def test_a_snapshot_of_a_sampled_run_has_no_verdict():
    with recorded.running(scenario("fragments", "thread", 1000, 1), "--sample=yes") as process:
        result = harness.massline("snapshot", "--leak-check=yes", process.target, status=None)
    assert "sampled" in result.stderr


def test_no_verdict_after_a_signal():
    cause = "signal"
    result = inspect(scenario("killed"), status=None)
    assert result.json["summary"]["leaks"] is None and "no_leak_verdict" in warnings(result.json)
    assert cause in result.stderr
    assert cause in harness.massline("check", "--max-lost=1GiB", result.json_path, status=2).stderr


def test_no_verdict_without_the_right_to_trace():
    with recorded.running(scenario("busy"), before=["strace", "-fo/dev/null", "-e", "trace=none"]) \
            as process:
        profile, said = snapshot(process)
        assert profile["summary"]["leaks"] is None and "already being traced" in said


MEMCHECK_RULE = """{
   of another kind
   Memcheck:Param
   write(buf)
   fun:write
}
{
   known
   Memcheck:Leak
   match-leak-kinds: %s
   %s
}
"""


@pytest.mark.parametrize("text, hidden", [
    ("# A comment\nleak:^cyc\nleak:nothing\n", 96),
    ("\ufeffleak:definite$\r\n\r\n", 1003100 + 6400),
    ("leak:leaks.c\n", LOST + 256),
    (MEMCHECK_RULE % ("definite,indirect", "fun:calloc\nfun:cycle*"), 96),
    (MEMCHECK_RULE % ("possible", "...\nobj:*leaks*\n...\nfun:main"), 256),
    (MEMCHECK_RULE % ("all", "fun:calloc\nfun:lose"), 0)])
def test_suppressions(text, hidden):
    Path("rules").write_text(text, encoding="utf-8", newline="")
    result = inspect(scenario("leak_kinds"), "--suppressions=rules")
    assert result.json["summary"]["leaks"]["suppressed_bytes"] == hidden
    assert sum(rule["bytes"] for rule in result.json["suppressions"]) == hidden
    assert ("unused: " in result.stderr) == ("nothing" in text or not hidden)
    later = views.as_json("report", inspected("leak_kinds").json_path, "--suppressions=rules")
    assert later["summary"]["leaks"] == result.json["summary"]["leaks"]


def test_the_rules_that_memcheck_generates_apply():
    program = [harness.compile_program("leaks.cc")]
    log = harness.run(["valgrind", "--leak-check=full", "--gen-suppressions=all",
                       "--num-callers=3", *program]).stderr
    Path("rules").write_text("".join(line + "\n" for line in log.splitlines()
                                     if not line.startswith("==")))
    inspect(program, "--suppressions=rules", "--error-exitcode=1")


@pytest.mark.parametrize("text, cause", [("race:x\n", "rules:1: this is neither"),
                                         ("# Known\rleak:x\r", "CR alone"),
                                         ("{\nname\nMemcheck:Leak\nfun:f\n", "closing brace")])
def test_bad_rules_are_refused_before_the_run(text, cause):
    Path("rules").write_text(text)
    assert cause in inspect(scenario("leak_kinds"), "--suppressions=rules", status=125).stderr


def test_rules_that_vanish_are_missed():
    inspect(["true"], "--suppressions=rules", status=125)
    Path("rules").write_text("leak:x\n")
    result = inspect(["rm", "rules"], "--suppressions=rules")
    assert "suppressions_unread" in warnings(result.json), result.stderr


def test_retainers():
    path = inspected("server").json_path
    view = views.as_json("report", path, "--view=retainers")
    ways = [(way["root"]["name"], *(name.split(".")[0] for name in way["chain"]), way["bytes"])
            for way in view["retainers"]]
    assert ways[:2] == [("clients", "table_grow", "client_new", "read_body", 10000000),
                        ("clients", "table_grow", "client_new", 1600000)]
    sole = {root["name"]: root["sole_bytes"] for root in view["roots"]}
    assert sole.pop("clients") == 11600080 and set(sole.values()) == {0}
    source = harness.source("leaks.c").read_text().splitlines()
    assert "clients;" in source[view["roots"][0]["line"] - 1]
    assert "kept by clients (leaks.c:" in views.report(path)
    harness.massline("html", path, "-o", "page.html")
    assert "table_grow" in Path("page.html").read_text().split('"retainers":')[1][:200]


def test_sizes_of_live_blocks():
    view = views.as_json("report", inspected("leak_kinds").json_path, "--view=sizes",
                         "--focus=indirect")
    assert view["sizes"] == [{"min_bytes": 32, "max_bytes": 63, "blocks": 200, "bytes": 6400}]


@pytest.mark.parametrize("table, column", [("findings", "site"), ("findings", "link"),
                                           ("hops", "parent"), ("pins", "site")])
def test_damaged_tables_are_refused(table, column):
    def damage(document):
        document[table][column] = ",".join(["9999"] * document[table]["count"])
    path = views.edited(inspected("leak_kinds"), damage)
    assert "do not fit" in harness.massline("report", path, status=1).stderr


@pytest.mark.parametrize("preload", [False, True])
def test_a_busy_program_runs_on(preload):
    with recorded.running(scenario("busy"), preload=preload) as process:
        for _ in range(10):
            profile, said = snapshot(process)
            assert totals(profile) == [*LEAK_KINDS[:2], (0, 0)] and "paused for" in said
            assert totals(profile, "reachable")[0][0] == profile["summary"]["live_bytes"] - LOST
        process.stdin.close()
        assert process.wait(60) == 0


def test_killing_the_inspection_does_no_harm():
    with recorded.running(scenario("busy", "large")) as process:
        for _ in range(5):
            with harness.started([harness.MASSLINE, "snapshot", "--leak-check=yes", process.target],
                                 stderr=subprocess.DEVNULL) as command:
                while command.poll() is None and "\nTracerPid:\t0" in Path(
                        f"/proc/{process.target}/status").read_text():
                    pass
                while command.poll() is None and "t" != recorded.process_state(process.target):
                    pass
                command.send_signal(signal.SIGKILL)
            harness.wait_until(lambda: "\nTracerPid:\t0" in Path(
                f"/proc/{process.target}/status").read_text())
        process.stdin.close()
        assert process.wait(60) == 0


@pytest.mark.parametrize("where", ["main", "thread"])
@pytest.mark.parametrize("layout", [(1000, 1), (1000, 16), (100, 0), (100, 0, "backwards")])
def test_rss_falls_by_what_was_said(where, layout):
    with recorded.running(scenario("fragments", where, *layout)) as process:
        profile, _ = snapshot(process)
        trimmed, unpinned = map(int, process.communicate("", 60)[0].split())
    parts = profile["inspection"]
    assert sum(parts.values()) - parts["pause_ns"] == pytest.approx(
        profile["snapshots"][-1]["rss_bytes"], abs=2 * MIB)
    assert trimmed == pytest.approx(parts["free_page_bytes"], abs=MIB)
    assert parts["pinned_bytes"] + parts["free_page_bytes"] + parts["arena_top_bytes"] > 18 * MIB
    if layout[1]:
        pinned = ranked("now.json", "pinned")["keep_key"]
        assert pinned == pytest.approx(parts["pinned_bytes"], rel=0.01)
        # In a thread's arena, what the last keys pinned joins the top.
        assert where == "thread" or unpinned == pytest.approx(pinned, rel=0.1)


@pytest.mark.parametrize("options", [(), ("--sample=4096",)])
def test_a_threads_arena_is_seen_without_an_inspection(options):
    with recorded.running(scenario("fragments", "thread", 1000, 1), *options) as process:
        harness.massline("snapshot", "--json-out-file=now.json", process.target)
    kept = harness.load_json("now.json")["snapshots"][-1]["allocator_kept_bytes"]
    assert kept == pytest.approx(20000000, rel=0.1)
