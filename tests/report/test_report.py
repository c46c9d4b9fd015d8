"""The default report: does it answer each question on the right line?"""
import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness.views import (LEDGER_CALLS, LEDGER_LIVE, LEDGER_PEAK, UTF8, as_json, edited,
                           first_function, ledger, report, section, with_odd_names)


def sample_report(name):
    return report(harness.profile(harness.BUILD / "samples" / name).json_path)


def test_spike_sample():
    text = sample_report("spike")
    assert re.search(r"45.8 MiB .* decode_picture  spike.c:\d+", section(text, "At the peak")[0])
    assert re.search(r"← make_thumbnail spike.c:\d+ ← main", section(text, "At the peak")[1])
    assert first_function(text, "Growth") == "shrink"


def test_leak_sample():
    text = sample_report("leak")
    assert first_function(text, "Growth") == "handle_request"
    assert first_function(text, "Live at exit") == "handle_request"
    assert "20,000 allocated, 18,000 freed" in section(text, "Live at exit")[0]


def test_container_sample():
    text = sample_report("container")
    assert first_function(text, "At the peak").endswith("remember")
    assert first_function(text, "Growth").endswith("remember")
    assert "remember" not in "".join(section(text, "Live at exit"))


def test_pool_sample():
    text = sample_report("pool")
    assert first_function(text, "Allocation calls") == "format_cell"
    assert first_function(text, "Temporary blocks") == "format_cell"
    assert set(re.findall(r"worker-\d", "".join(section(text, "Threads")))) == {
        "worker-1", "worker-2", "worker-3", "worker-4"}


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_cxx_library_folds_into_the_planted_function(optimisation):
    path = harness.profile(harness.compile_program("planted.cc", optimisation)).json_path
    text = report(path)
    assert first_function(text, "At the peak") == "shop::Catalogue<>::index_words"
    assert first_function(text, "Live at exit") == "forget_widget"
    unfolded = report(path, "--fold=no", "--short-names=no", "--view=bottom-up")
    assert "%  std::" in section(unfolded, "At the peak")[0]
    assert "shop::Catalogue<std::__cxx11::basic_string<char, std::char_traits<char>" in unfolded


@pytest.mark.parametrize("wrapped", [[], ["-DWRAPPED"]])
@pytest.mark.parametrize("ending", ["exit", "term"])
def test_server_shows_both_cache_and_leak(wrapped, ending):
    status = -signal.SIGTERM if ending == "term" else 0
    leaky, fixed = (
        harness.profile([harness.compile_program("cache_server.cc", *wrapped, *flags), ending],
                        status=status).json_path for flags in ([], ["-DFIXED"]))
    text = report(leaky)
    growth = "\n".join(section(text, "Growth"))
    assert "cache_response" in growth.splitlines()[0]
    assert "log_request" in growth and "read_configuration" not in growth
    assert "read_configuration" in section(text, "At the peak")[0]
    assert "log_request" in "".join(section(text, "Live at exit"))
    assert ("destructors did not run" in text) == (ending == "term")
    assert ("killed by SIGTERM" in text) == (ending == "term")
    assert (text.index("\nGrowth") < text.index("\nAt the peak")) == (ending == "term")

    lines = harness.massline("diff", leaky, fixed).stdout.splitlines()
    entries = [line for line in lines if re.match(r" +[-+]\d", line)]
    assert lines[0].startswith("Live at exit") and len(entries) == 1
    assert re.search(r"-58.6 KiB .* -600 blocks .*log_request", entries[0])


def test_figures_equal_dhats():
    for program in (harness.compile_program("ledger.c", "-O0"),
                    harness.compile_program("planted.cc", "-O2")):
        log = harness.run(["valgrind", "--tool=dhat", "--run-libc-freeres=no",
                           "--run-cxx-freeres=no", program]).stderr.replace(",", "")
        dhat = {name: (int(size), int(blocks)) for name, size, blocks in
                re.findall(r"(Total|t-gmax|t-end): +(\d+) bytes in (\d+) blocks", log)}
        summary = as_json("report", harness.profile(program).json_path)["summary"]
        assert (summary["allocated_bytes"], summary["allocations"]) == dhat["Total"]
        assert summary["peak_bytes"] == dhat["t-gmax"][0]
        assert (summary["live_bytes"], summary["live_blocks"]) == dhat["t-end"]


def test_recursion_counts_once_in_the_json():
    assert ledger().function("build_tree")["total"]["bytes_at_peak"] == 7000
    assert ledger().function("build_tree")["total"]["allocations"] == 7
    assert ledger().function("main")["total"]["bytes_at_peak"] == LEDGER_PEAK
    assert ledger().function("copy_name")["self"]["allocations"] == 0


def test_summary_as_json():
    metrics = as_json("report", ledger().json_path)["metrics"]
    assert [metrics[name]["total"] for name in ("peak", "live", "calls")] == [
        LEDGER_PEAK, LEDGER_LIVE, LEDGER_CALLS]
    assert [(entry["name"], entry["value"]) for entry in metrics["peak"]["functions"]] == [
        ("build_tree", 7000), ("load_table", 5000), ("grow_buffer", 400), ("copy_name", 6)]
    assert "strdup" in metrics["peak"]["functions"][3]["via"]
    assert metrics["temporary"]["functions"][0]["name"] == "scribble"


def test_suggested_commands_show_what_was_hidden():
    shutil.copy(ledger().json_path, "it's mine.json")
    text = report("it's mine.json", "--top=1", "--hide=load_table")
    assert "copy_name" not in text and "2 more functions" in text
    for line in section(text, "Not shown"):
        words = shlex.split(line)
        shown = harness.massline(*words[1:]).stdout
        assert words[0] == "massline" and "copy_name" in shown and "load_table  " not in shown


@pytest.mark.parametrize("columns", [60, 80, 160])
def test_a_real_program_fits_the_screen(columns):
    program = ["/usr/bin/python3", "-c", "import json; [json.dumps([i]) for i in range(20000)]"]
    profiled = harness.profile(program, env={"PYTHONMALLOC": "malloc"})
    lines = report("profile.json", env={"COLUMNS": columns}, cwd=profiled.folder).splitlines()
    assert 40 < len(lines) < 120
    assert max(len(line) for line in lines if not line.startswith("  massline")) <= columns


def on_terminal(*arguments, env):
    reader, writer = pty.openpty()
    output = b""
    with harness.started([harness.MASSLINE, *arguments], stdout=writer,
                         env={"TERM": "xterm", "NO_COLOR": None, **UTF8, **env}), \
            open(reader, "rb", buffering=0) as stream:
        os.close(writer)
        with pytest.raises(OSError):  # That is how a terminal says that its other end has closed.
            while True:
                output += stream.read(4096)
    return output.decode()


def test_colour_only_on_a_terminal():
    path = ledger().json_path
    assert "\x1b[1m" in on_terminal("report", path, env={})
    plain = on_terminal("report", path, env={"NO_COLOR": "1"})
    assert "build_tree" in plain and "\x1b" not in plain + report(path)


@pytest.mark.parametrize("view", ["summary", "flat", "top-down", "bottom-up"])
def test_names_are_made_safe(view):
    path = with_odd_names()
    text = report(path, f"--view={view}")
    assert "a;b?fn=c?[2J 12" in text and "größe" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f]", text)
    assert report(path, f"--view={view}", env={"LC_ALL": "C"}).isascii()


def test_warnings_come_first_in_every_command():
    def spoil(document):
        document["complete"] = False
        document["warnings"] = [{"code": "disk_full", "message": "the disk was full", "count": 1}]
    path = edited(ledger(), spoil)
    for view in ("summary", "flat", "top-down", "bottom-up", "sizes", "snapshots"):
        first, second = report(path, f"--view={view}").splitlines()[:2]
        assert "incomplete" in first and "the disk was full" in second
    for command in (["report", path, "--function=main"], ["report", path, ledger().json_path],
                    ["report", "--json", path], ["diff", ledger().json_path, path],
                    ["export", "--format=folded", path], ["check", path, "--max-peak=1GB"]):
        output = harness.massline(*command, status=None, stderr=subprocess.STDOUT).stdout
        assert re.match(r"warning: .* incomplete, .* the disk was full", " ".join(output.split()))


def footprint_report(mode, *options):
    return report(harness.profile([harness.compile_program("footprint.c", "-O0"), mode],
                                  *options).json_path)


def test_failed_requests_lead():
    opening = footprint_report("fail").split("\n\n")[0]
    assert opening.startswith("3 allocations failed. The first: 1.0 EiB")
    assert "The largest: 2.0 EiB" in opening and "ask_too_much  footprint.c:" in opening


@pytest.mark.parametrize("mode, options, cause", [
    ("fragment", [], r"(5\d|6\d)\.\d MiB  free space in glibc's arenas"),
    ("fragment", ["--allocator=jemalloc"], r"\d\d\.\d MiB  .*jemalloc"),
    ("map", [], r"6\d\.\d MiB  other anonymous memory: direct mmap"),
    ("untouched", [], "never touched"),
])
def test_gap_between_rss_and_heap_is_explained(mode, options, cause):
    assert re.search(cause, footprint_report(mode, *options).split("RSS is not the heap")[1])


def test_a_program_that_never_allocates_gets_only_totals():
    lines = report(harness.profile("/bin/true").json_path).splitlines()
    assert lines[-1].split() == "Live at end 0 B in 0 blocks".split()


def test_no_gap_needs_no_explanation():
    assert "RSS is not the heap" not in footprint_report("quiet")


def test_regions_and_labels_have_tables():
    path = harness.profile(harness.compile_program("phases.c", "-O0")).json_path
    text = report(path)
    assert [line.split() for line in section(text, "Regions")[1:]] == [
        "900 B 0 B 900 B 1 solve".split(), "120 B 120 B 120 B 2 load".split(),
        "20 B 20 B 20 B 1 parse".split()]
    assert re.search(r" 120 B +2 .* loaded$", section(text, "Labelled snapshots")[1])
    assert "[solve]" in section(text, "At the peak")[0]
    assert harness.massline("export", "--format=folded", "--focus=parse", path).stdout == (
        "load;parse;main 20\n")


def test_stripped_program_is_named_with_a_remedy():
    program = harness.compile_program("ledger.c", "-O0", "-s", name="bare")
    path = harness.profile(program).json_path
    text = report(path)
    assert first_function(text, "At the peak").startswith("bare+0x")
    assert "no debug information for bare." in text and f"massline symbolize {path}" in text
    assert "missing" not in report(ledger().json_path)


def test_without_a_file_it_takes_the_largest_process_of_the_newest_run():
    program = harness.compile_program("ledger.c", "-O0")
    assert "no profile" in harness.massline("report", status=1).stderr
    harness.massline("run", program, "9000")
    for older in Path().iterdir():
        os.utime(older, (0, 0))
    harness.massline("run", "--massif-out-file=any name", "sh", "-c",
                     f"{program} 1000; {program} 2000; {program} 500; true")
    assert as_json("report")["command"] == [str(program), "2000"]


@pytest.mark.parametrize("saved", [
    # Where the summary of a large profile stands.
    lambda data: json.dumps({"format": "massline", "padding": "x" * (5 << 20), **data}),
    lambda data: "\ufeff" + json.dumps(data, sort_keys=True, indent=2, separators=(",", " : ")),
], ids=["late", "reformatted"])
def test_without_a_file_it_finds_the_summary_wherever_that_stands(saved):
    program = harness.compile_program("ledger.c", "-O0")
    harness.massline("run", "sh", "-c", f"{program} 2000; {program} 1000; true")
    for path in sorted(Path().glob("*.json"), key=os.path.getmtime):
        path.write_text(saved(harness.load_json(path)), encoding="utf-8")
    assert as_json("report")["command"] == [str(program), "2000"]


def test_without_a_file_it_takes_valgrinds_too():
    harness.run(["valgrind", "--tool=massif", harness.compile_program("planted.cc", "-O2")])
    text = report()
    assert first_function(text, "At the peak") == "shop::Catalogue<>::index_words"
    assert "Allocation calls" not in text and "calls, temporary" in text


def test_an_rss_says_that_it_leaves_out_massline():
    run = ledger()
    assert re.search(r"peak RSS [\d.]+ .iB \(without massline's own [\d.]+ .iB\)", run.stderr)
    for words in ([], ["--view=snapshots"], [run.json_path]):
        assert "without massline's own" in report(run.json_path, *words)
