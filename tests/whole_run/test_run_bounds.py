"""The whole run misses no process and no moment: its ranges hold the truth, and decide."""
import json
import re
from pathlib import Path

import pytest

import harness
from harness import massline
from harness.prefork import MB, SLACK, huge_page_bytes, processes_at, running, started, whole_run


def status_of(server, limit):
    return massline("check", "--whole-run", limit, server.json_path, status=None).returncode


def perl(script, *options):
    return started([harness.MASSLINE, "run", *options, "perl", "-e",
                    f'$| = 1; print "$$\\n"; {script}'])


def test_small_workers_count_together():
    with running(40, 0) as server:
        server.do("-1 h 900000")
        server.wait_to_be_read()
        server.finish()
    assert list(Path().glob("massline.*.json")) == [server.json_path]
    assert whole_run()["peak_bytes"] == pytest.approx(36 * MB, abs=SLACK)
    assert status_of(server, "--max-peak=34MB") == 1
    assert status_of(server, "--max-peak=38MB") == 0


def test_small_workers_that_no_reading_saw_do_not_pass():
    with running(40, 0) as server:
        with server.between_readings():
            server.do("-1 h 900000", "-1 k 0")
        server.finish()
    assert status_of(server, "--max-peak=35MB") in (1, 2)
    assert status_of(server, "--max-rss=35MB") in (1, 2)
    assert status_of(server, "--max-peak=50MB") == 0


def test_workers_that_peak_together_between_readings_do_not_pass():
    huge = huge_page_bytes()
    with running(3, MB) as server:
        with server.between_readings():
            server.do("-1 h 40000000", "-1 h 0")
        server.finish()
    assert status_of(server, "--max-peak=120MB") in (1, 2)
    assert status_of(server, "--max-rss=120MB") in (1, 2)
    assert status_of(server, "--max-rss=30MB") == 1
    assert status_of(server, f"--max-rss={200 * MB + huge_page_bytes() - huge}") == 0


@pytest.mark.parametrize("children", ["DEFAULT", "IGNORE"])
def test_a_child_that_is_born_and_killed_between_readings_does_not_pass(children):
    script = (f'$SIG{{CHLD}} = "{children}"; <STDIN>;'
              'fork or do { $x = "x"; $x x= 80e6; kill 9, $$ }; wait; print "dead\\n"; <STDIN>')
    huge = huge_page_bytes()
    with perl(script) as server:
        with server.between_readings():
            print(file=server.process.stdin, flush=True)
            assert server.process.stdout.readline() == "dead\n"
        server.finish()
    assert status_of(server, "--max-rss=79MB") in (1, 2)
    assert status_of(server, "--max-peak=79MB") == 1
    assert status_of(server, f"--max-rss={300 * MB + huge_page_bytes() - huge}") == 0


def test_children_that_follow_each_other_are_not_added_up():
    script = ('<STDIN>; for (1 .. 4) { fork or do { $x = "x"; $x x= 10e6; exit }; wait }'
              'print "done\\n"; <STDIN>')
    with perl(script) as server:
        with server.between_readings():
            print(file=server.process.stdin, flush=True)
            assert server.process.stdout.readline() == "done\n"
        server.finish()
    assert status_of(server, "--max-peak=13MB") == 0


def test_a_child_that_outlives_the_first_process_leaves_it_to_the_launcher():
    """The child ends, and writes its own files, before the monitor has heard of any ending."""
    script = ('$first = $$; $x = "x"; $x x= 5e6; fork or do { $y = "y"; $y x= 3e6; print "$$\\n";'
              'select undef, undef, undef, 0.01 while kill 0, $first; exit }; <STDIN>')
    with perl(script) as server:
        child = int(server.process.stdout.readline())
        with server.monitor_stopped():
            print(file=server.process.stdin, flush=True)
            harness.wait_until(lambda: not Path(f"/proc/{child}/exe").exists(), "the child")
            massline("report", "--whole-run", status=None)
            assert not server.json_path.exists()
        server.finish()
    run = whole_run(server.json_path)
    assert (run["process_count"], run["resident_measure"]) == (2, "pss")
    assert 8 * MB <= run["peak_bytes"] < 9 * MB


def test_report_takes_nothing_from_a_running_job():
    with running(2, 10 * MB) as server:
        server.do("-1 h 5000000")
        server.wait_to_be_read()
        server.do("1 k 0")
        shown = json.loads(massline("report", "--whole-run", "--json").stdout)
        assert (shown["resident_measure"], shown["peak_bytes"] // MB) == ("pss", 15)
        assert shown["running"] and not list(Path().glob("massline.*.json"))
        server.finish()
    assert whole_run()["peak_bytes"] == pytest.approx(20 * MB, abs=SLACK)
    assert len(harness.load_json(server.json_path)["other_processes"]) == 2


def test_the_leak_checks_own_processes_and_copies_are_not_the_jobs():
    with running(3, 40 * MB, "--leak-check=yes") as server:
        server.do("-1 h 2000000")
        server.wait_to_be_read()
        server.finish()
    run = whole_run(server.json_path)
    assert run["process_count"] == 4
    assert 46 * MB <= run["peak_resident_bytes"] < 70 * MB


def test_each_process_is_explained_by_a_snapshot_of_the_peak_itself():
    """Worker 1's part of the peak is brief and not its own highest, so thinning would drop it."""
    with running(2, MB, "--max-snapshots=10") as server:
        server.do("1 h 40000000", "1 h 0", "2 h 30000000", "1 h 20000000")
        server.wait_to_be_read()
        server.do("2 h 0", *["1 h 2000000", "1 h 0"] * 5)
        for _ in range(3):
            server.wait_to_be_read()
        server.finish()
    held = processes_at(whole_run()["at_peak"])
    for name, expected in (("worker 1", 21 * MB), ("worker 2", 31 * MB)):
        snapshots = harness.load_json(f"massline.{held[name]['pid']}.json")["snapshots"]
        assert any(abs(one["heap_bytes"] - expected) < SLACK for one in snapshots)
    assert re.search(r"In worker 2 .*\n.*\n +28.6 MiB +hold_requests",
                     massline("report", "--whole-run").stdout)


def test_a_process_has_the_title_that_it_had_at_the_peak():
    script = ('fork or do { $0 = "loading rows"; $x = "x"; $x x= 9e6; print "full\\n"; <STDIN>;'
              'undef $x; $0 = "idle now"; print "idle\\n"; <STDIN>; exit }; wait')
    with perl(script) as server:
        assert server.process.stdout.readline() == "full\n"
        server.wait_to_be_read()
        print(file=server.process.stdin, flush=True)
        assert server.process.stdout.readline() == "idle\n"
        server.wait_to_be_read()
        server.finish()
    assert whole_run()["at_peak"]["groups"][0]["name"] == "loading rows"


def test_top_shows_the_present_and_no_peak_from_before_it_started():
    with running(2, MB) as server:
        server.do("1 h 50000000", "1 h 3000000", "2 h 900000")
        shown = massline("top", "--whole-run", "--once", server.pid).stdout
        server.finish()
    assert "Heap 4.7 MiB" in shown and "Highest since top started: heap 4.7 MiB" in shown


def test_small_workers_do_not_pass_under_a_bare_preload():
    with running(40, 0, preload=True) as server:
        server.do("-1 h 900000", "1 k 0")
        server.finish()
    assert status_of(server, "--max-peak=30MB") == 1
    assert status_of(server, "--max-peak=35.9MB") == 2
    assert status_of(server, "--max-rss=35MB") == 2
    assert status_of(server, "--max-peak=40MB") == 0


def test_small_workers_that_never_met_do_not_fail_under_a_bare_preload():
    """Each is killed, so that it leaves its slot full."""
    script = "for (1..12) { fork or do { $x = 'x' x ($_ + 400000); kill 9, $$ }; wait }"
    path = harness.profile(["perl", "-e", script], preload=True).json_path
    assert 300000 < harness.load_json(path)["summary"]["small_processes_low_bytes"] < 1 << 20


def test_a_small_worker_with_threads_counts_under_a_bare_preload():
    path = harness.profile([harness.compile_program("latecomer.c"), "threaded-child"],
                           preload=True).json_path
    massline("check", "--whole-run", "--max-peak=700000", path, status=1)
    massline("check", "--whole-run", "--max-peak=1000000", path)


def test_small_workers_count_where_runs_are_joined():
    with running(20, 0) as first, running(20, 0) as second:
        for server in first, second:
            server.do("-1 h 900000")
            server.wait_to_be_read()
        first.finish()
        second.finish()
    massline("check", "--whole-run", "--max-peak=35MB", first.json_path, second.json_path, status=2)


def test_mappings_that_may_be_a_heap_leave_the_verdict_open():
    script = ("import mmap, os\n"
              "if os.fork() == 0:\n"
              "    arena = mmap.mmap(-1, 60 << 20, mmap.MAP_PRIVATE)\n"
              "    arena[::4096] = bytes(len(arena) // 4096)\n"
              "    os._exit(0)\n"
              "os.wait()")
    path = harness.profile(["/usr/bin/python3", "-c", script]).json_path
    said = massline("check", "--whole-run", "--max-peak=30MiB", path, status=2).stdout
    assert "own mappings" in said and "--hide" not in said
    massline("check", "--whole-run", "--max-peak=200MiB", path)
