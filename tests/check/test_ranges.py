"""A figure passes only if all of its range does."""
import signal
from pathlib import Path

import pytest

import harness
from harness import massline
from harness.leak_tools import inspect
from harness.recorded import MIB
from harness.views import as_json, edited, ledger


def judged(path, *options, status):
    [entry] = as_json("check", path, *options, status=status)["checks"]
    return entry["low"], entry["high"]


@pytest.fixture(scope="module")
def two_tests(tmp_path_factory):
    path = tmp_path_factory.mktemp("two_tests") / "profile.json"
    massline("run", "--massif-out-file=none", f"--json-out-file={path}",
             harness.compile_program("two_tests.c"))
    return path


def test_a_selection_is_judged_by_its_own_peak(two_tests):
    limit = "--max-peak=10MiB"
    assert judged(two_tests, "--focus=second_test", limit, status=1) == (80 * MIB, 80 * MIB)
    assert "second_test" in massline("check", two_tests, "--hide=first_test", limit,
                                     status=1).stdout
    assert judged(two_tests, "--focus=in_a_loop", limit, status=0)[0] == MIB
    low, high = judged(two_tests, "--focus=in_batches", "--max-peak=4000", status=2)
    assert 1000 <= low <= 4000 < high <= 4000 * 1000
    assert "between two snapshots" in " ".join(
        massline("check", two_tests, "--focus=in_batches", "--max-peak=4000",
                 status=2).stdout.split())


@pytest.mark.parametrize("name, live", [
    ("region:first_test", 2000), ("function:first_test", 0), ("function:in_a_*", 5000),
    ("file:two_tests.c", None), ("library:two_tests", None), ("thread:two_tests", None)])
def test_a_prefix_says_what_a_name_is(two_tests, name, live):
    result = massline("check", two_tests, f"--focus={name}", "--max-live=1GiB")
    assert "matched" not in result.stderr
    low, _ = judged(two_tests, f"--focus={name}", "--max-live=1GiB", status=0)
    assert low >= 5000 if live is None else low == live


def test_a_bare_name_says_what_it_matched(two_tests):
    for name, words in [("first_test", "the function first_test and the region first_test"),
                        ("two_tests", "two_tests and the thread two_tests"),
                        ("in_a_", "3 functions, such as in_a_")]:
        for command in (["report"], ["check", "--max-live=1GiB"]):
            said = massline(*command, two_tests, f"--focus={name}").stderr
            assert f"--focus={name} matched " in said and words in said
    for name, lack in [("region:two_tests", "no region"), ("thread::two_tests", "no function")]:
        assert lack in massline("check", two_tests, f"--focus={name}", "--max-live=1",
                                status=2).stderr


def with_warning(code):
    return edited(ledger(), lambda document: document["warnings"].append(
        {"code": code, "message": "something was missed", "count": 1}))


def test_what_went_unseen_leaves_one_side_open():
    peak = ledger().json["summary"]["peak_bytes"]
    incomplete = edited(ledger(), lambda document: document.update(complete=False))
    assert judged(incomplete, f"--max-peak={peak - 1}", status=1) == (peak, None)
    assert judged(incomplete, "--max-live=1", status=2) == (0, None)
    assert not as_json("diff", ledger().json_path, incomplete)["metrics"]["peak"]["decided"]
    assert "but the profile is incomplete" in massline("diff", ledger().json_path,
                                                       incomplete).stderr
    assert "may have risen or fallen" in massline(
        "html", "-o", "-", f"--baseline={ledger().json_path}", incomplete).stdout
    assert judged(with_warning("unknown_frees"), "--max-peak=1GiB", status=2) == (peak, None)
    assert judged(with_warning("unseen_frees"), "--max-peak=1", status=2) == (0, peak)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_rss_of_a_killed_process_never_passes_without_its_reapers_word(number):
    killed = edited(ledger(), lambda document: document["ended"].update(
        how="signal", status=None, signal=int(number), destructors_ran=False))
    assert judged(killed, "--max-rss=1GiB", status=2)[1] is None
    massline("check", killed, "--max-peak=1GiB")


@pytest.fixture
def latecomer():
    return harness.compile_program("latecomer.c")


@pytest.mark.parametrize("mode, number", [("spike", 15), ("spike", 9), ("spike", 0), ("reap", 15)])
def test_a_last_spike_of_rss_lies_in_the_range(latecomer, mode, number):
    """With the signal 0, it ends by a system call of its own."""
    run = harness.profile([latecomer, mode, number], status=0 if mode == "reap" else -number)
    assert judged(run.json_path, "--max-rss=1GiB", status=0)[1] > 50 * MIB
    assert massline("check", run.json_path, "--max-rss=50MiB", status=None).returncode in (1, 2)


def test_the_whole_run_counts_what_was_held_before_an_exec(latecomer, profile_both_ways):
    path = profile_both_ways([latecomer, "exec"]).json_path
    assert judged(path, "--whole-run", "--max-peak=79MiB", status=1)[0] == 80 * MIB
    massline("check", path, "--whole-run", "--max-peak=82MiB")
    assert "held 80.0 MiB before" in massline("check", path, "--max-peak=1MiB").stdout


def test_an_exec_is_not_taken_for_a_death(latecomer):
    path = harness.profile([latecomer, "fork-exec"]).json_path
    notes = " ".join(as_json("check", path, "--max-peak=1MiB", status=1)["notes"])
    assert "run another program" in notes and "killed" not in notes


@pytest.mark.parametrize("limit", ["--max-rss=50MiB", "--max-allocations=1000"])
def test_a_wrapper_does_not_pass_while_another_of_its_programs_is_over(latecomer, limit):
    path = harness.profile(["sh", "-c", '"$0" reserve; "$0" churn; true', latecomer]).json_path
    assert "of the same run, reached" in massline("check", path, limit, status=2).stdout
    massline("check", path, "--max-rss=1GiB", "--max-allocations=10000", "--max-peak=200MiB")


def test_a_wrapper_of_an_unprofiled_program_never_passes():
    Path("empty.c").write_text("int main(void) { return 0; }\n")
    static = harness.compile_program(Path("empty.c").resolve(), "-static")
    run = inspect(["sh", "-c", '"$0"; true', static], "--error-exitcode=9", status=9)
    assert judged(run.json_path, "--max-peak=1GiB", status=2)[1] is None
    assert judged(run.json_path, "--max-lost=1GiB", status=2)[1] is None


@pytest.fixture
def loser():
    return harness.compile_program("loser.c")


def test_losses_are_those_of_the_whole_run(loser, profile_both_ways):
    run = profile_both_ways([loser, 10, loser, 5000000, loser, 300], "--leak-check=yes")
    assert judged(run.json_path, "--max-lost=5000309", status=1) == (5000310, 5000310)
    massline("check", run.json_path, "--max-lost=5000310")
    assert "4.8 MiB" in massline("check", run.json_path, "--max-lost=1KiB",
                                 status=1).stdout.splitlines()[1]
    Path("rules").write_text("leak:lose\n")
    massline("check", run.json_path, "--max-lost=0", "--suppressions=rules")


def test_the_first_profile_stands_in_for_missing_ones(loser):
    run = inspect([loser, 10, loser, 500])
    next(run.folder.glob("profile.json.*")).unlink()
    assert judged(run.json_path, "--max-lost=100", status=1) == (510, 510)
    assert judged(run.json_path, "--max-lost=100", "--focus=lose", status=2) == (10, 510)


def test_a_block_lost_before_a_fork_counts_once(loser):
    assert judged(inspect([loser, 700, "forks"]).json_path, "--max-lost=700", status=0)[0] == 700


def test_a_child_with_no_verdict_never_passes(loser):
    run = inspect([loser, 777, "kill"], "--error-exitcode=9", status=9)
    assert "no verdict" in run.stderr
    assert judged(run.json_path, "--max-lost=1GiB", status=2) == (0, None)
    run = inspect([loser, 10, loser, 777, "kill"])
    assert judged(run.json_path, "--max-lost=0", status=1) == (10, None)


def test_a_child_too_small_to_be_inspected_never_passes(loser):
    run = inspect([loser, 10, loser, 5000], "--trace-children=auto")
    assert "too small" in run.stderr
    assert judged(run.json_path, "--max-lost=1000", status=2) == (10, None)
