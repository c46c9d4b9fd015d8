"""All the processes of a run at once: `report` and `check` with --whole-run."""
import json
import os
import re
import shlex
import signal
from pathlib import Path

import jsonschema
import pytest

import harness
from harness.checkout import OUTSIDE_MAKE
from harness.prefork import (MB, PHASES_PEAK, SLACK, huge_page_bytes, processes_at, run_phases,
                             running, started, whole_run)
from harness import massline


def test_the_total_is_of_one_moment_and_counts_what_is_shared_once():
    server = run_phases()
    run = whole_run(server.json_path)
    assert run["peak_bytes"] == pytest.approx(PHASES_PEAK, abs=SLACK)
    assert run["peak_floor_bytes"] <= run["peak_bytes"] <= run["peak_ceiling_bytes"]
    assert (run["process_count"], run["resident_measure"]) == (6, "pss")
    assert run["peak_resident_bytes"] <= run["peak_resident_ceiling_bytes"]
    assert PHASES_PEAK <= run["peak_resident_bytes"] < PHASES_PEAK + 15 * MB
    assert [(group["name"], len(group["processes"])) for group in run["at_peak"]["groups"]] == [
        ("worker N", 5), ("prefork_server", 1)]
    held = processes_at(run["at_peak"])
    assert [held[f"worker {n}"]["heap_bytes"] for n in range(1, 6)] == [
        0, 20 * MB, 30 * MB, 25 * MB, None]
    assert held["worker 5"]["resident_bytes"] > 4 * MB  # It has no file, but a sixth of the table.

    assert whole_run(f"massline.{held['worker 2']['pid']}.json") == run
    assert whole_run(f"massif.out.{server.pid}") == whole_run() == run
    assert "6 processes held at once up to 100.1 MiB of heap" in server.closing_lines
    command = re.search(r"^  (.* --whole-run .*)$", server.closing_lines, re.MULTILINE)[1]
    assert re.search(r"In worker 3 .*\n.*\n +28.6 MiB +hold_requests",
                     harness.run(shlex.split(command)).stdout)
    jsonschema.validate(harness.load_json(server.json_path),
                        harness.load_json(harness.ROOT / "docs" / "profile.schema.json"))


def test_the_jobs_of_a_parallel_make():
    """Three jobs hold 60 MB together, and the link that follows holds 45 MB alone."""
    program = harness.compile_program("prefork_server.c")
    Path("Makefile").write_text(f"link: 10 20 30\n\t{program} 0 45000000 </dev/null\n"
                                f"10 20 30:\n\t{program} 0 $@000000 <gate\n")
    os.mkfifo("gate")
    with open("gate", "r+b", buffering=0) as gate, \
            started([harness.MASSLINE, "run", "make", "-s", "-j3"], OUTSIDE_MAKE) as jobs:
        pids = {jobs.pid, *(int(jobs.process.stdout.readline()) for _ in range(2))}
        jobs.wait_to_be_read()
        gate.close()
        assert "--whole-run" in jobs.finish()
    run = whole_run()
    held = {process["pid"]: process["heap_bytes"] for group in run["at_peak"]["groups"]
            for process in group["processes"]}
    assert sorted(held[pid] for pid in pids) == pytest.approx([10 * MB, 20 * MB, 30 * MB],
                                                              abs=SLACK)
    assert 60 * MB <= run["peak_bytes"] < 61 * MB


def test_a_bare_preload_says_what_it_cannot_know():
    server = run_phases(preload=True)
    run = whole_run(server.json_path)
    assert run["peak_floor_bytes"] - SLACK <= PHASES_PEAK <= run["peak_ceiling_bytes"] + SLACK
    assert run["peak_floor_bytes"] <= run["peak_bytes"] <= run["peak_ceiling_bytes"] < 146 * MB
    assert (run["process_count"], run["resident_measure"]) == (5, "rss")
    text = " ".join(massline("report", "--whole-run").stdout.split())
    assert "without a file are missing" in text and "shared pages count once for each" in text

    assert "no launcher" in massline("check", "--whole-run", "--max-peak=1GiB",
                                     server.json_path).stdout
    for path in Path().glob("massline.*.json"):
        if path != server.json_path:
            path.unlink()
    assert "missing" in massline("check", "--whole-run", "--max-peak=1GiB", server.json_path,
                                 status=2).stderr


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("lines, peak", [
    (["0 f 0", "1 h 10000000", "2 h 10000000"], 50 * MB),  # The workers still share the table.
    (["1 h 2000000", "1 f 0", "1 h 20000000"], 50 * MB),  # One frees it, and the parent has it.
    (["1 h 2000000", "2 h 2000000", "-1 f 0", "0 f 0", "1 h 40000000"], 42 * MB),
])
def test_an_inherited_block_counts_while_any_process_has_it(lines, peak, preload):
    with running(2, 30 * MB, preload=preload) as server:
        server.do(*lines)
        if not preload:
            server.wait_to_be_read()
        server.finish()
    assert whole_run()["peak_bytes"] == pytest.approx(peak, abs=SLACK)


def test_a_spike_between_two_readings_is_seen():
    with running(2, 10 * MB) as server:
        server.do("1 h 5000000", "2 h 5000000")
        server.wait_to_be_read()
        server.do("2 s 70000000")
        server.wait_to_be_read()
        server.finish()
    assert whole_run()["peak_bytes"] == pytest.approx(90 * MB, abs=SLACK)


def test_a_title_set_by_overwriting_the_arguments():
    script = ('$| = 1; for $n (1, 2) { pipe $r, $w; if (!fork) { $0 = "pool: a job of queue $n";'
              '$x = "x" x (9e6 + $n); close $w; <STDIN>; exit } close $w; <$r> }'
              'print "$$\\n"; 1 while wait > 0')
    with started([harness.MASSLINE, "run", "perl", "-e", script]) as server:
        server.wait_to_be_read()
        server.finish()
    assert whole_run()["at_peak"]["groups"][0]["name"] == "pool: a job of queue N"


def test_the_legend_names_every_band_on_a_narrow_terminal():
    with running(3, 10 * MB) as server:
        server.do("-1 h 5000000")
        server.wait_to_be_read()
        server.finish()
    text = massline("report", "--whole-run", env={"COLUMNS": 60}).stdout
    legend = text.partition("time 0")[2].partition("At the highest")[0]
    assert all(name in legend for name in ("prefork_server", "worker 1", "worker 2", "worker 3"))


def test_one_process_is_a_whole_run_too():
    run = harness.profile([harness.compile_program("page_phases.c")])
    assert run.json["run"] is None and "--whole-run" not in run.stderr
    shown = whole_run(run.json_path)
    assert (shown["process_count"], shown["peak_bytes"]) == (1, 1300000)
    assert shown["peak_resident_bytes"] == run.json["summary"]["peak_rss_bytes"]


def test_budgets():
    huge = huge_page_bytes()
    path = run_phases().json_path
    most = 200 * MB + huge_page_bytes() - huge

    def check(*options, status=0, path=path):
        return massline("check", path, *options, status=status)

    check("--max-peak=90MB")
    assert "5 x worker N" in check("--whole-run", "--max-peak=90MB",
                                   status=1).stdout.replace("×", "x")
    check("--whole-run", "--max-peak=150MB", f"--max-rss={most}")
    verdict = json.loads(check("--whole-run", "--max-rss=90MB", "--json", status=1).stdout)
    assert verdict["checks"][0]["value"] == whole_run(path)["peak_resident_bytes"]

    rss = harness.load_json(path)["summary"]["peak_rss_bytes"]
    check(f"--max-rss={rss}")
    check(f"--max-rss={rss - 1}", status=1)
    small = harness.profile([harness.compile_program("page_phases.c")])
    check(f"--baseline={small.json_path}", "--max-rss-growth=50%", status=1)
    check(f"--baseline={path}", f"--max-rss-growth={most // MB}%", "--whole-run")
    assert "RSS" in check("--max-rss=1GiB", path=small.massif_path, status=2).stderr
    assert "--max-peak" in check("--whole-run", "--max-live=1", status=2).stderr
    assert "--focus" in check("--max-rss=1GiB", "--focus=main", status=2).stderr


def test_runs_with_a_launcher_each_are_checked_together():
    with running(0, 20 * MB) as first, running(1, 30 * MB) as second:
        second.do("1 h 5000000")
        second.wait_to_be_read()
        first.finish()
        second.finish()
    paths = [first.json_path, second.json_path]

    def check(*arguments, status=0):
        result = massline("check", "--max-peak=50MB", *arguments, status=status)
        return " ".join((result.stdout + result.stderr).split())

    assert "give the files of all" in check("--whole-run", first.json_path)
    assert "52.5 MiB" in check("--whole-run", *paths, status=1)
    assert "--whole-run" in check(*paths, status=2)
    [worker] = set(Path().glob("massline.*.json")) - set(paths)
    worker.unlink()
    assert "missing" in check("--whole-run", *paths, status=2)


def test_a_fall_and_a_rise_between_two_snapshots_are_not_joined():
    """One process frees 20 MB at some time in a long gap, and another then takes as much."""
    paths = []
    for times_ms in ([0, 1, 100], [0, 50, 51]):
        with running(0, 20 * MB) as server:
            server.do("0 f 0")
            server.finish()
        profile = harness.load_json(server.json_path)
        peak = profile["summary"]["peak_snapshot"]
        for index, snapshot in enumerate(profile["snapshots"]):
            snapshot["time_ns"] = times_ms[(index > 0) + (snapshot["heap_bytes"] < MB
                                                          and index > peak)] * 1000000
        profile["started_at_us"] = 1000000
        server.json_path.write_text(json.dumps(profile))
        paths.append(server.json_path)
    run = whole_run(*paths)
    assert run["peak_bytes"] == pytest.approx(20 * MB, abs=SLACK)
    assert run["peak_ceiling_bytes"] >= 40 * MB


def test_a_burst_of_workers_that_ended_unseen():
    """More than the monitor watches at once, and all of them zombies when it first looks."""
    script = ('$| = 1; print "$$\\n"; <STDIN>; for (1 .. 300) { $pid = fork or do {'
              '$x = "x" x (2e6 + $_); exit }; push @pids, $pid }'
              'for (@pids) { do { open F, "/proc/$_/stat" } until <F> =~ /\\) Z/ }'
              'print "dead\\n"; <STDIN>')
    with started([harness.MASSLINE, "run", "perl", "-e", script]) as server:
        server.wait_to_be_read()
        os.kill(server.monitor(), signal.SIGSTOP)
        print(file=server.process.stdin, flush=True)
        assert server.process.stdout.readline() == "dead\n"
        os.kill(server.monitor(), signal.SIGCONT)
        server.wait_to_be_read()
        server.finish()
    assert whole_run()["process_count"] == 301


def test_only_the_ten_largest_of_many_that_end_together_get_files():
    with running(600, MB) as server:
        server.do("-1 h 1100000")
        os.kill(server.monitor(), signal.SIGSTOP)
        server.process.stdin.close()
        server.process.stdin = None
        harness.wait_until(lambda: not Path(f"/proc/{server.pid}/fd/1").exists(), "the end")
        os.kill(server.monitor(), signal.SIGCONT)
        assert "590 other processes left out" in server.finish()


def test_refusals():
    old = harness.ROOT / "tests" / "stored" / "version-1.json"
    path = run_phases().json_path
    assert whole_run(old)["process_count"] == 1
    assert "one clock" in massline("html", old, path, status=1).stderr
    assert "JSON" in massline("report", "--whole-run", old.with_suffix(".massif"), status=1).stderr
    massline("report", "--whole-run", "--metric=calls", path, status=2)
    profile = harness.load_json(path)
    del profile["run_processes"][1:]
    path.write_text(json.dumps(profile))
    assert "do not fit" in massline("report", "--whole-run", path, status=1).stderr


CGROUP_FILES = {1: ("memory/memory.limit_in_bytes", "memory/memory.oom_control"),
                2: ("memory.max", "memory.events")}


def with_a_made_up_cgroup():
    """A mount namespace in which the kernel's cgroup files are ones that the test writes."""
    version = 1 if ":memory:" in Path("/proc/self/cgroup").read_text() else 2
    limit, events = (Path("cgroup") / name for name in CGROUP_FILES[version])
    limit.parent.mkdir(parents=True)
    limit.write_text(f"{64 << 20}\n")
    events.write_text("oom_kill_disable 0\noom_kill 3\n")
    return events, ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []),
                    "sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && exec "$@"', "sh"]


def test_the_cgroups_limit_and_the_oom_killer():
    events, wrapper = with_a_made_up_cgroup()
    with running(2, 10 * MB, wrapper=wrapper) as server:
        server.do("-1 h 20000000", "1 k 0")
        server.wait_to_be_read()
        events.write_text("oom_kill 4\n")
        server.do("2 k 0")
        closing_lines = server.finish()
    run = whole_run(server.json_path)
    assert run["memory_limit_bytes"] == 64 << 20
    [victim] = run["oom_killed"]
    assert f"The OOM killer probably ended worker 2 (pid {victim['pid']})" in closing_lines
    assert "OOM killer" in massline("report", f"massline.{victim['pid']}.json").stdout
    assert "cgroup limit of 64.0 MiB" in massline("report", "--whole-run").stdout
    massline("check", "--whole-run", "--max-peak=1GiB", "--require-clean-exit", server.json_path,
             status=2)


@pytest.mark.parametrize("counted", [False, True])
def test_sigkill_is_blamed_on_the_oom_killer_only_if_that_counted_one(counted):
    events, wrapper = with_a_made_up_cgroup()
    with running(0, 10 * MB, wrapper=wrapper) as server:
        server.wait_to_be_read()
        events.write_text(f"oom_kill {3 + counted}\n")
        os.kill(server.pid, signal.SIGKILL)
        assert ("OOM killer" in server.finish(-signal.SIGKILL)) == counted
