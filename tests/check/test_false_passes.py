"""`check` judges the right process by its true peak, and only a whole profile of it."""
import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness import massline
from harness.recorded import MIB
from harness.views import as_json, first_function, ledger, report

PEAK = 11 * MIB  # Of deaths.c.


@pytest.fixture
def deaths():
    return harness.compile_program("deaths.c")


def words(text):
    return " ".join(text.split())


def wrapped(deaths, *options, how="exit", status=7, **run_options):
    return harness.profile(["timeout", "600", deaths, "die", how], *options, status=status,
                           **run_options)


def both_files(run):
    return run.json_path, run.massif_path


def real_file(path):
    real, = path.parent.glob(path.name + ".*")
    return real


@pytest.mark.parametrize("preload", [False, True], ids=["launcher", "preload"])
def test_behind_a_wrapper_the_largest_process_is_judged(deaths, preload):
    run = wrapped(deaths, preload=preload)
    assert [(other["program"], other["added_bytes"], other["json_file"])
            for other in run.json["other_processes"]] \
        == [("deaths", PEAK, real_file(run.json_path).name)]
    assert run.others[0]["other_processes"] is None
    for path in both_files(run):
        text = massline("check", path, f"--max-peak={PEAK - 1}", status=1).stdout
        assert "spike" in text and f"judged {real_file(path)}," in words(text)
        verdict = as_json("check", path, f"--max-peak={PEAK}")
        assert (verdict["file"], verdict["checks"][0]["value"]) == (str(real_file(path)), PEAK)


def test_so_is_the_baselines_and_the_files_may_be_moved_together(deaths):
    shutil.move(wrapped(deaths).folder, "kept")
    new = harness.profile([deaths, "die", "exit"], status=7).json_path
    result = massline("check", new, "--baseline=kept/profile.json", "--max-peak-growth=0")
    assert "baseline: judged kept/profile.json." in words(result.stdout)


def test_a_wrapper_whose_program_has_no_file_never_passes(deaths):
    run, later = wrapped(deaths), wrapped(deaths)
    for path, of_later in zip(both_files(run), both_files(later)):
        real = real_file(path)
        shutil.copy(real_file(of_later), real)
        assert "another run's" in massline("check", path, "--max-peak=1GiB", status=2).stderr
        real.unlink()
        assert f"is missing: {real}" in massline("check", path, "--max-peak=1GiB", status=2).stderr
        massline("check", of_later, f"--baseline={path}", "--max-peak-growth=5", status=2)


def test_a_wrapper_that_leaves_its_program_running_passes_only_later(deaths):
    os.mkfifo("go")
    command = ["sh", "-c", 'exec 3<&0; "$0" linger <&3 2>&- & read -r go <go', deaths]
    with recorded.running(command) as launcher:
        Path("go").write_text("\n")
        launcher.wait()
        assert "missing" in massline("check", "profile.json", "--max-peak=1GiB", status=2).stderr
        launcher.stdin.close()
        harness.wait_until(lambda: not recorded.recordings())
    massline("check", "profile.json", "--max-peak=1MiB", status=1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_wrapper_that_is_recovered_knows_its_program(deaths, order):
    with recorded.running(["sh", "-c", '"$0" linger; true', deaths], preload=True) as shell:
        os.killpg(shell.pid, signal.SIGKILL)
        harness.wait_until(lambda: recorded.process_state(shell.target) == "Z")
    massline("recover", *recorded.recordings()[::order])
    massline("check", "profile.json", "--max-peak=1MiB", status=1)


def test_a_wrapper_is_known_among_pages_too(deaths):
    run = wrapped(deaths, "--pages-as-heap=yes", env={"LC_ALL": "C"})
    massline("check", run.json_path, f"--max-peak={PEAK}", status=1)


def test_a_large_process_is_judged_itself_with_a_word_of_a_larger(deaths):
    script = "import subprocess, sys; block = bytearray(2 << 20); subprocess.run(sys.argv[1:])"
    run = harness.profile(["/usr/bin/python3", "-S", "-c", script, deaths, "die", "exit"])
    text = massline("check", run.json_path, f"--max-peak={PEAK - 1}").stdout
    assert str(real_file(run.json_path)) in text and "note  judged" not in text


def test_the_views_point_to_the_real_file_in_their_first_lines(deaths):
    for path in both_files(wrapped(deaths)):
        for command in (["report"], ["report", "--view=flat"], ["diff", ledger().json_path]):
            assert str(real_file(path)) in massline(*command, path).stdout.split("\n\n")[0]
        assert str(real_file(path)) in massline("html", path).stderr
        assert as_json("report", path)["larger_process"]["added_bytes"] == PEAK


def massif_file(*snapshots):
    """Each is the heap's bytes, the kind of tree, and the function that holds them all."""
    text = "desc: (none)\ncmd: ./program\ntime_unit: i\n"
    for number, (heap, kind, name) in enumerate(snapshots):
        text += (f"#-----------\nsnapshot={number}\n#-----------\ntime={number}\n"
                 f"mem_heap_B={heap}\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={kind}\n")
        if name:
            text += f"n1: {heap} (heap)\n n0: {heap} 0x{number + 1}: {name} (a.c:1)\n"
    Path(f"{len(os.listdir())}.massif").write_text(text)
    return f"{len(os.listdir()) - 1}.massif"


@pytest.mark.parametrize("mark", ["peak", "detailed"])
def test_the_peak_of_a_massif_file_is_its_highest_snapshot(mark):
    early = [(0, "empty", None), (500, mark, "early"), (700, "detailed", "near")]
    flat, rising = massif_file(*early), massif_file(*early, (1000, "empty", None))
    assert first_function(report(flat), "At the peak") == "near"
    assert as_json("report", flat)["warnings"] == []
    massline("check", rising, "--max-peak=1000")
    massline("check", rising, "--max-peak=999", status=1)
    massline("check", rising, f"--baseline={flat}", "--max-peak-growth=40", status=1)
    massline("check", rising, "--max-peak=999", "--focus=near", status=2)
    assert "highest snapshot, 3, has no tree" in words(report(rising))
    peak = as_json("report", rising)["metrics"]["peak"]
    assert [(entry["name"], entry["value"]) for entry in peak["functions"]] \
        == [("near", 700), ("(in no tree)", 300)]
    assert as_json("diff", flat, rising)["metrics"]["peak"]["change"] == 300
    assert "has no tree; the functions" in massline("html", rising).stdout
    printed = massline("print", rising)
    assert (printed.stdout, printed.stderr) == (harness.run(["ms_print", rising]).stdout, "")


def test_the_massif_file_of_an_incomplete_run_is_refused(deaths):
    run = harness.profile([deaths, "die", "exit"], status=7, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (64 << 10, 64 << 10)))
    assert not run.json["complete"]
    assert "ulimit -f" in massline("check", run.massif_path, "--max-peak=1GiB", status=2).stderr
    printed = harness.run(["ms_print", run.massif_path]).stdout
    assert "(INCOMPLETE)" in printed and massline("print", run.massif_path).stdout == printed


def test_a_massif_file_cut_between_any_two_snapshots_is_refused():
    head, *snapshots = ledger().massif_path.read_text().split("#-----------\nsnapshot=")
    for count in (1, len(snapshots) // 2, len(snapshots) - 1):
        Path("cut").write_text("#-----------\nsnapshot=".join([head, *snapshots[:count]]))
        assert "cut short" in massline("check", "cut", "--max-peak=1GiB", status=2).stderr


def test_exporting_does_not_make_a_cut_file_whole():
    whole = Path(massif_file((0, "empty", None), (8, "peak", "f"))).read_text()
    exported = massline("export", "--format=massif", "-", input=whole[:-30]).stdout
    massline("check", "-", "--max-peak=1GiB", input=exported, status=2)


def test_a_massif_file_without_the_heap_is_refused(deaths):
    run = harness.profile([deaths, "die", "exit"], "--heap=no", status=7)
    assert "--heap=no" in massline("check", run.massif_path, "--max-peak=1", status=2).stderr


def test_options_that_look_like_the_mark_stay_text():
    option = '--alloc-fn=f#massline {"snapshots":999}'
    run = harness.profile("true", option)
    assert option in massline("print", run.massif_path).stdout
    massline("check", run.massif_path, "--max-peak=1GiB")


@pytest.mark.parametrize("how, status, ending", [
    ("fault", -11, "was killed by SIGSEGV"), ("exit", 7, "exited with status 7")])
def test_a_bad_ending_is_told_and_may_be_refused(deaths, how, status, ending):
    for run in (harness.profile([deaths, "die", how], status=status),
                wrapped(deaths, how=how, status=None)):
        for path in both_files(run):
            text = massline("check", path, "--max-peak=1GiB").stdout
            assert text.startswith("ok") and ending in words(text)
            assert ending in massline("check", path, "--max-peak=1GiB", "--require-clean-exit",
                                      status=2).stderr


def test_a_clean_exit_is_required_of_the_program_behind_a_wrapper_too(deaths):
    run = harness.profile(["sh", "-c", '"$0" die fault; true', deaths])
    massline("check", run.json_path, "--max-peak=1GiB", "--require-clean-exit", status=2)
    for path in both_files(ledger()):
        assert "note" not in massline("check", path, "--max-peak=1GiB",
                                      "--require-clean-exit").stdout
    assert "does not say" in massline("check", massif_file((8, "peak", "f")), "--max-peak=1GiB",
                                      "--require-clean-exit", status=2).stderr


def test_a_pass_within_the_threads_margin_says_so():
    document = {**ledger().json, "summary": {**ledger().json["summary"], "peak_shortfall_bytes": 9}}
    peak = document["summary"]["peak_bytes"]
    for limit, is_told in ((peak + 8, True), (peak + 9, False)):
        text = massline("check", "-", f"--max-peak={limit}", input=json.dumps(document)).stdout
        assert ("may be up to 9 B higher" in words(text)) == is_told
