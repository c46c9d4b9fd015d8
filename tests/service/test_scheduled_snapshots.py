"""Snapshots by time and by threshold, and `report` on several of them."""
import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import massline, prefork, recorded, service, wait_until
from harness.service import MIB, MadeUpCgroup, snapshots, wait_for_snapshot


def load(pid, number):
    return harness.load_json(f"massline.{pid}.{number}.json")


def label(profile):
    return profile["snapshots"][-1]["label"]


@contextlib.contextmanager
def beside(*words, wrapper=()):
    """Another massline command, once it has said that it is at work."""
    with harness.started([*wrapper, harness.MASSLINE, *words], stderr=subprocess.PIPE,
                         text=True) as process:
        line = process.stderr.readline()
        assert re.search("watching|attached", line), line
        yield process


@contextlib.contextmanager
def scheduled(way, *options):
    """Yields the target. On leaving, it has ended, and so has the command."""
    with contextlib.ExitStack() as stack:
        if way == "attach":
            target = stack.enter_context(prefork.started([service.program()]))
        else:
            target = stack.enter_context(
                service.running(*options) if way == "run" else service.running(preload=True))
        command = way != "run" and stack.enter_context(beside(way, target.pid, *options))
        yield target
        target.finish()
        if command:
            command.communicate(timeout=harness.TIMEOUT_SECONDS)
            assert command.returncode == 0


@pytest.mark.parametrize("way", ["run", "attach", "snapshot"])
def test_the_newest_timed_snapshots_are_kept_and_a_thresholds_stays(way):
    with scheduled(way, "--snapshot-every=50ms", "--snapshot-keep=2",
                   "--snapshot-at=20MiB") as target:
        target.do("cache 30000")

        def crossed():
            for number in snapshots(target.pid):
                with contextlib.suppress(FileNotFoundError):
                    if label(load(target.pid, number)).startswith("--snapshot-at=20MiB: "):
                        return number

        first = wait_until(crossed)
        wait_for_snapshot(target.pid, first + 4)
    kept = snapshots(target.pid)
    assert kept == [first, kept[-1] - 1, kept[-1]]
    assert sorted(path.name for path in Path().glob(f"massif.out.{target.pid}.*")) == sorted(
        f"massif.out.{target.pid}.{number}" for number in kept)
    assert label(load(target.pid, kept[1])) == "every 50.0 ms"
    assert recorded.figure(load(target.pid, kept[1]), "fill_cache") == 30000 << 10
    assert Path(f"massline.{target.pid}.{first}.json").stat().st_mode & 0o777 == 0o600
    assert not list(Path().glob(".*"))


def test_only_its_own_files_are_removed():
    with service.running(preload=True) as target:
        massline("snapshot", target.pid)
        with beside("snapshot", target.pid, "--snapshot-every=50ms", "--snapshot-keep=1",
                    "--massif-out-file=none") as watcher:
            wait_for_snapshot(target.pid, 4)
            watcher.terminate()
            assert watcher.wait() == 0
        target.finish()
    assert snapshots(target.pid)[0] == 1 and len(snapshots(target.pid)) == 2
    assert [path.name for path in Path().glob(f"massif.out.{target.pid}.*")] == [
        f"massif.out.{target.pid}.1"]


def wait_for_a_look(target):
    """Of the next three timed snapshots, the last was chosen after RSS had been read afresh."""
    wait_for_snapshot(target.pid, max(snapshots(target.pid), default=0) + 3)


def crossing(target):
    """Waits for the next threshold's snapshot, and returns its number."""
    return int(re.search(r"(\d+)\.json \(--snapshot-at=", target.process.stderr.readline())[1])


CLOCK = ["--snapshot-every=20ms", "--snapshot-keep=2", "--massif-out-file=none"]


def test_a_threshold_does_not_fire_again_after_a_small_fall():
    with service.running("--snapshot-at=100MiB", *CLOCK) as target:
        target.do("cache 90000", "queue 40000")
        crossing(target)
        for line in "drop", "queue 40000":
            target.do(line)
            wait_for_a_look(target)
        assert "--snapshot-at" not in target.finish()


def test_a_threshold_keeps_its_five_newest_and_spares_one_that_was_changed():
    with service.running("--snapshot-at=30MiB", *CLOCK) as target:
        numbers = []
        for _ in range(7):
            target.do("queue 40000")
            numbers.append(crossing(target))
            Path(f"massline.{target.pid}.{numbers[0]}.json").write_text("notes")
            target.do("drop")
            wait_for_a_look(target)
        target.finish()
    assert snapshots(target.pid)[:-2] == [numbers[0], *numbers[2:]]


def test_workers_get_snapshots_and_only_the_last_ten_to_end_keep_them():
    with service.running("--snapshot-at=8MiB", "--massif-out-file=none") as target:
        workers = []
        for _ in range(12):
            workers.append(service.fork(target, 10000))
            wait_for_snapshot(workers[-1], 1)
            os.kill(workers[-1], signal.SIGKILL)
        wait_until(lambda: sum(bool(snapshots(pid)) for pid in workers) == 10)
        assert recorded.figure(load(workers[-1], 1), "serve_client") == 10000 << 10
        target.finish()
        assert prefork.whole_run(target.json_path)["process_count"] <= 13, "writers count too"


def test_the_watcher_follows_exec():
    with scheduled("snapshot", "--snapshot-at=20MiB") as target:
        assert service.ask(target, "exec") == target.pid
        target.do("cache 30000")
        wait_for_snapshot(target.pid, 1)
    assert load(target.pid, 1)["command"] == ["reborn"]


def test_a_full_disk_stops_neither_the_program_nor_later_snapshots():
    Path("disk").mkdir()
    wrapper = recorded.as_root("sh", "-c", """mount -t tmpfs -o size=200k none disk && cd disk &&
                               head -c 200k /dev/zero >hog && exec "$@" """, "sh")
    with service.running("--max-snapshots=10", preload=True) as target:
        with beside("snapshot", target.pid, "--snapshot-every=50ms", "--snapshot-keep=1000",
                    wrapper=wrapper) as watcher:
            assert "No space left on device" in watcher.stderr.readline()
            target.do("cache 1000")
            disk = Path(f"/proc/{watcher.pid}/cwd")
            (disk / "hog").unlink()
            wait_until(lambda: snapshots(target.pid, disk)[:1] > [3], "the oldest to make room")
            wait_for_snapshot(target.pid, snapshots(target.pid, disk)[-1] + 1, disk)
        target.finish()


def test_snapshots_stop_closing_epochs_once_there_have_been_many():
    def cuts(*words):
        command = [harness.compile_program("spend_cuts.c"), *recorded.recordings(), *words]
        return int(harness.run(command).stdout)

    with service.running("--snapshot-every=20ms", "--snapshot-keep=1000") as target:
        target.do("cache 1000", "churn 2")
        cuts("spend")
        wait_for_a_look(target)
        before, first = cuts(), snapshots(target.pid)[-1]
        wait_for_snapshot(target.pid, first + 5)
        assert cuts() == before
        target.finish()
    paths = [f"massline.{target.pid}.{number}.json" for number in range(first + 1, first + 6)]
    assert "5 snapshots of one process" in massline("report", *paths).stdout
    for profile in map(harness.load_json, paths):
        assert recorded.figure(profile, "fill_cache") == 1000 << 10
        assert set(recorded.warnings(profile)) <= {"not_one_instant"}


def test_a_percentage_needs_a_limit():
    wrapper = MadeUpCgroup("max").wrapper
    result = harness.run([*wrapper, harness.MASSLINE, "run", "--snapshot-at=90%", "touch", "ran"],
                         status=125)
    assert "no cgroup above the process has one" in result.stderr and not Path("ran").exists()


def test_a_snapshot_waits_until_the_cgroup_has_room_for_it():
    cgroup = MadeUpCgroup(8192 * MIB)
    with service.running("--snapshot-at=75%", wrapper=cgroup.wrapper) as target:
        target.do("cache 1000")
        cgroup.hold(8191 * MIB)
        assert "the cgroup has only 1.0 MiB left" in target.process.stderr.readline()
        assert not snapshots(target.pid)
        cgroup.hold(7168 * MIB)
        wait_for_snapshot(target.pid, 1)
        target.finish()
    # A try may read the level just before it falls, and the room just after.
    assert re.fullmatch(r"--snapshot-at=75%: [78]\.0 GiB resident in the cgroup, of 8\.0 GiB",
                        label(load(target.pid, 1)))


@pytest.mark.parametrize("words, cause", [
    (["--snapshot-every=0"], "1ms or more"), (["--snapshot-every=5x"], "0.5s, 5m or 1h"),
    (["--snapshot-at=101%"], "'101%'"), (["--snapshot-at=0"], "'0'"),
    (["--snapshot-keep=3"], "--snapshot-every, which is not given"),
    (["--snapshot-at=1G", "--massif-out-file=none", "--json-out-file=none"], "both are turned")])
def test_bad_schedules(words, cause):
    assert cause in massline("run", *words, "true", status=125).stderr
    assert cause in massline("snapshot", *words, os.getpid(), status=2).stderr


@pytest.mark.parametrize("option", ["--inspect", "--leak-check"])
@pytest.mark.parametrize("schedule", ["--snapshot-every=1h", "--snapshot-at=1GiB"])
def test_a_schedule_never_stops_the_program(option, schedule):
    result = massline("snapshot", f"{option}=yes", schedule, os.getpid(), status=2)
    assert f"{option} stops the program" in result.stderr


@pytest.mark.parametrize("words", [["snapshot"], ["snapshot", "--leak-check=yes"],
                                   ["top", "--once"]])
def test_a_sidecar_finds_names_in_the_programs_own_files(words):
    Path("private").mkdir()
    script = f"""mount -t tmpfs none private && cp {service.program()} private/app &&
                 cd private && TMPDIR=$PWD LD_PRELOAD={harness.LIBRARY} exec ./app"""
    with prefork.started(recorded.as_root("sh", "-c", script)) as target:
        target.do("cache 3000")
        result = massline(*words, target.pid)
    assert "private/app" not in result.stderr
    if words[0] == "top":
        assert "fill_cache" in result.stdout
    else:
        assert recorded.figure(load(target.pid, 1), "fill_cache") == 3000 << 10


def test_a_bare_preload_points_to_the_snapshot_command():
    result = harness.profile(service.program(), "--snapshot-every=1m", preload=True)
    assert "massline snapshot PID" in result.stderr and result.json["complete"]


def three_snapshots():
    with service.running("-q") as target:
        for lines in (["cache 1000", "queue 9000"], ["cache 2000"], ["drop", "cache 3000"]):
            target.do(*lines)
            massline("snapshot", target.pid)
        target.finish()
    return target.pid


@pytest.mark.parametrize("pattern", ["massline.{}.{}.json", "massif.out.{}.{}"])
def test_report_on_snapshots_of_one_process_shows_what_grew(pattern):
    pid = three_snapshots()
    paths = [pattern.format(pid, number) for number in (3, 1, 2)]
    report = json.loads(massline("report", "--json", *paths).stdout)
    assert [(row["file"], row["rose_most"], row["rise"]) for row in report["series"]] == [
        (paths[1], None, 0), (paths[2], "fill_cache", 2000 << 10),
        (paths[0], "fill_cache", 3000 << 10)]
    assert {row["name"]: row["change"] for row in report["change"]["functions"]} == {
        "fill_queue": -9000 << 10, "fill_cache": 5000 << 10}
    text = massline("report", *paths).stdout
    assert "3 snapshots of one process" in text and re.search(r"\+4\.9 MiB .* fill_cache", text)


def sampled_snapshots(*steps):
    with service.running("-q", "--sample=1MiB",
                         wrapper=["env", "MASSLINE_SAMPLE_SEED=1"]) as target:
        for lines in steps:
            target.do(*lines)
            massline("snapshot", target.pid)
        target.finish()
    return target.pid


def names_of_changed(*words):
    result = json.loads(massline(*words, "--json").stdout)
    change = result["change"] if words[0] == "report" else result["metrics"]["live"]
    return [row["name"] for row in change["functions"]]


def test_growth_is_not_hidden_by_the_noise_of_samples_that_both_snapshots_have():
    pid = sampled_snapshots(["sessions 10000"], ["sessions 1000"])
    for pattern in "massline.{}.{}.json", "massif.out.{}.{}":
        paths = [pattern.format(pid, number) for number in (1, 2)]
        assert names_of_changed("report", *paths) == ["open_sessions"]
        assert names_of_changed("diff", *paths) == ["open_sessions"]
    assert "noise is at most" in massline("diff", *paths).stdout
    assert names_of_changed("diff", paths[0], f"massif.out.{pid}") == ["open_sessions"]


def test_a_function_that_made_no_call_between_sampled_snapshots_has_not_changed():
    """Each snapshot is scaled to the peak of its time, so the function's estimates do differ."""
    pid = sampled_snapshots(["sessions 10000"], ["cache 256"] * 300)
    assert len({recorded.figure(load(pid, number), "open_sessions") for number in (1, 2)}) == 2
    for command in "report", "diff":
        assert names_of_changed(command, *Path().glob("massline.*.?.json")) == ["fill_cache"]


def test_a_sum_of_processes_counts_each_once():
    for _ in range(2):
        three_snapshots()
    result = massline("report", "--json", "--metric=live", *Path().glob("*.json"))
    report = json.loads(result.stdout)
    assert len(report["processes"]) == 2 and 12000 << 10 <= report["total"] < 12100 << 10
    assert "only the latest" in result.stderr
    assert massline("report").stderr == ""
