"""Command lines written for Valgrind, with only their first word changed."""
import os
import re
from pathlib import Path

import pytest

import harness
from harness import massif_file


def massif_files(folder):
    return [path.name for path in sorted(Path(folder).iterdir()) if path.suffix != ".json"]


def run_both(*words, **options):
    """Runs each tool in a folder of its own. Returns what is in the folders, and the results."""
    results = []
    for folder, tool in (("ours", harness.MASSLINE), ("theirs", "valgrind")):
        os.mkdir(folder)
        results.append(harness.run([tool, "--tool=massif", *words], cwd=folder, **options))
    return [massif_files(folder) for folder in ("ours", "theirs")], results


def test_the_output_name_expands_alike():
    listings, results = run_both("--massif-out-file=a%%.%q{RANK}.%n.%p", "/bin/true",
                                 env={"RANK": "7"})
    for names, result in zip(listings, results):
        name, = names
        assert name.startswith("a%.7.1.") and name.split(".")[-1].isdigit()
        assert result.stdout == ""


def test_the_log_file_takes_all_messages():
    program = harness.compile_program("massif_tree.c")
    listings, results = run_both("-v", "--log-file=log.%q{RANK}", "--massif-out-file=out", program,
                                 env={"RANK": "7"})
    assert listings == [["log.7", "out"]] * 2 and [result.stderr for result in results] == ["", ""]
    assert "peak heap" in Path("ours/log.7").read_text()


def test_options_that_mean_nothing_here_are_accepted_quietly():
    _, results = run_both("-q", "--num-callers=50", "--run-libc-freeres=no", "--vgdb=no",
                          "--max-stackframe=8000000", "--fair-sched=yes", "/bin/true")
    assert [result.stderr for result in results] == ["", ""]


@pytest.mark.parametrize("options, profiled", [
    ((), False), (("--trace-children=yes",), True),
    (("--trace-children=yes", "--trace-children-skip=*/massif_t*,*/other"), False),
    (("--trace-children=yes", "--trace-children-skip-by-arg=sk?p"), False),
])
def test_children_are_followed_alike(options, profiled):
    program = harness.compile_program("massif_tree.c")
    listings, _ = run_both("-q", "--read-inline-info=no", *options, "/bin/sh", "-c",
                           '"$0" skip; exit 0', program)
    for folder, names in zip(("ours", "theirs"), listings):
        commands = [massif_file.parse(Path(folder) / name).cmd for name in names]
        assert (f"{program} skip" in commands) == profiled
        assert len(commands) == 1 + profiled


def test_instructions_fall_back_to_bytes_with_a_notice():
    run = harness.profile(harness.compile_program("massif_tree.c"), "-q", "--time-unit=i")
    assert run.massif.time_unit == "B" and "--time-unit=i" in run.stderr
    assert [warning["code"] for warning in run.json["warnings"]] == ["time_unit"]


@pytest.mark.parametrize("option", [
    "--depth=0", "--depth=201", "--threshold=101", "--heap-admin=1025", "--alignment=24",
    "--alignment=8192", "--detailed-freq=0", "--max-snapshots=9", "--max-snapshots=1001",
    "--time-unit=s", "--heap=maybe",
])
def test_both_refuse_a_value_out_of_range(option):
    listings, results = run_both(option, "/bin/echo", "ran", status=None)
    assert listings[0] == []
    for result in results:
        assert result.returncode != 0 and result.stdout == ""


def test_every_core_option_of_valgrinds_is_accepted():
    manual = harness.run(["valgrind", "--tool=massif", "--help-debug"]).stdout
    names = set(re.findall(r"^ +(--[a-z][a-z0-9-]*)=", manual, re.MULTILINE))
    known = set(re.findall(r"--[a-z0-9-]+", harness.massline("run", "--help").stdout))
    assert len(names) > 90 and names - known == {"--log-socket"}
    assert harness.massline("run", "-q", "--stats=yes", "--xml=no", "true").stderr == ""


def test_the_log_descriptor_takes_the_messages():
    result = harness.run(["sh", "-c", '"$0" run --log-fd=7 sh -c "echo own >&2" 7>log',
                          harness.MASSLINE])
    assert result.stderr == "own\n" and "peak heap" in Path("log").read_text()
    assert "peak heap" in harness.massline("run", "--log-fd=1", "true").stdout
    assert harness.massline("run", "--log-fd=-1", "true").stderr == ""
    for number in (3, 4, 77):
        assert "not open" in harness.massline("run", f"--log-fd={number}", "true").stderr
    assert "--log-file" in harness.profile("true", "--log-fd=1", preload=True).stderr


def test_without_the_heap_there_is_one_snapshot():
    run_both("--heap=no", "--massif-out-file=out", harness.compile_program("massif_tree.c"))
    ours, theirs = (massif_file.parse(f"{folder}/out").snapshots for folder in ("ours", "theirs"))
    assert ours == theirs and len(ours) == 1
