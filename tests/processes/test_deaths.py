"""Any death leaves a whole profile, and `recover` finishes what nobody lived to finish."""
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, ending, figure, recordings, running

pytestmark = pytest.mark.recorder

both_ways = pytest.mark.parametrize("preload", [False, True], ids=["launcher", "preload"])


@pytest.fixture
def deaths():
    return harness.compile_program("deaths.c")


def assert_lived(profile):
    recorded.assert_whole(profile)
    assert figure(profile, "spike", "bytes_at_peak") == 8 * MIB
    assert profile["summary"]["peak_bytes"] == 11 * MIB
    assert (figure(profile, "hold"), figure(profile, "spike")) == (3 * MIB, 0)


@pytest.mark.parametrize("how, last_words", [
    ("exit", 77), ("_exit", 0), ("_Exit", 0), ("quick_exit", 77), ("thread", 77), ("handler", 0)])
def test_every_exit_writes_the_files(profile_both_ways, deaths, how, last_words):
    result = profile_both_ways([deaths, "die", how], status=7)
    assert_lived(result.json)
    assert ending(result.json) == ("exit", 7)
    assert figure(result.json, "last_words") == last_words
    assert result.massif.peak.heap == 11 * MIB
    assert not recordings(result.folder)
    assert "peak heap 11.0 MiB" in result.stderr


@both_ways
@pytest.mark.parametrize("how, status", [
    ("exit_group", 7), ("abort", -6), ("double_free", -6), ("fault", -11), ("overflow", -11),
    ("15", -15), ("9", -9), ("13", -13), ("40", -40)])
def test_a_sudden_death_leaves_a_whole_profile(deaths, preload, how, status):
    result = recorded.profile_to_the_end([deaths, "die", how], preload=preload, status=status)
    assert_lived(result.json)
    known = ("exit", status) if status > 0 else ("signal", -status)
    assert ending(result.json) == (("unknown", None) if preload else known)
    assert result.massif.snapshots[-1].heap == result.json["summary"]["live_bytes"]
    assert not recordings(result.folder)


def test_an_exit_while_other_threads_allocate(profile_both_ways, deaths):
    result = profile_both_ways([deaths, "leave_threads_running"])
    assert 3 * MIB < recorded.assert_trees_add_up(result.massif_path).peak.heap <= 4 * MIB
    assert ending(result.json) == ("exit", 0)
    recorded.assert_whole(result.json)


def test_a_parent_tells_how_its_child_died(profile_both_ways, deaths):
    result = profile_both_ways(["sh", "-c", '"$0" die 9; true', deaths])
    child, = result.others
    assert_lived(child)
    assert ending(child) == ("signal", 9)
    assert "ended by SIGKILL" in result.stderr


def test_only_the_target_dumps_core(deaths):
    def allow_cores():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))

    with harness.started([harness.MASSLINE, "run", "-q", deaths, "die", "abort"],
                         preexec_fn=allow_cores) as launcher:
        ended = os.waitid(os.P_PID, launcher.pid, os.WEXITED | os.WNOWAIT)
    assert (ended.si_code, ended.si_status) == (os.CLD_KILLED, signal.SIGABRT)
    assert all(core.stat().st_size < 200 * MIB for core in Path().glob("core*"))


def test_the_target_finishes_for_a_launcher_that_was_killed(deaths):
    with running([deaths, "linger"]) as launcher:
        launcher.kill()
        harness.wait_until(lambda: recorded.process_state(launcher.pid) == "Z")
        _, stderr = launcher.communicate("")
    assert_lived(harness.load_json("profile.json"))
    assert "peak heap 11.0 MiB" in stderr and not recordings()


def abandoned_recording(deaths, preload=False):
    with running([deaths, "linger"], preload=preload) as process:
        os.killpg(process.pid, signal.SIGKILL)
        harness.wait_until(lambda: recorded.process_state(process.target) == "Z")
    recording, = recordings()
    return recording


@both_ways
def test_recover_is_safe_twice(deaths, preload):
    recording = abandoned_recording(deaths, preload)
    assert "peak heap 11.0 MiB" in harness.massline("recover", recording).stderr
    first = Path("profile.json").read_bytes()
    assert "is gone" in harness.massline("recover", recording).stderr
    assert Path("profile.json").read_bytes() == first
    assert_lived(harness.load_json("profile.json"))


def test_recover_is_safe_at_once(deaths):
    recording = abandoned_recording(deaths)
    rivals = [subprocess.Popen([harness.MASSLINE, "recover", recording], stderr=subprocess.PIPE,
                               text=True) for _ in range(6)]
    said = [rival.communicate()[1] for rival in rivals]
    assert [rival.returncode for rival in rivals] == [0] * 6, said
    assert sum("wrote" in text for text in said) == 1
    assert sorted(os.listdir()) == ["massif.out", "profile.json"]
    assert_lived(harness.load_json("profile.json"))


def test_a_bare_report_recovers(deaths):
    with harness.started([harness.MASSLINE, "run", deaths, "linger"], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE) as launcher:
        target = int(launcher.stdout.readline())
        os.killpg(launcher.pid, signal.SIGKILL)
        harness.wait_until(lambda: recorded.process_state(target) == "Z")
    assert "spike" in harness.massline("report").stdout
    assert sorted(os.listdir()) == [f"massif.out.{target}", f"massline.{target}.json"]


def test_recover_leaves_a_running_process_alone(deaths):
    with running([deaths, "linger"]) as launcher:
        assert "still writing" in harness.massline("recover", *recordings(), status=1).stderr
        launcher.communicate("")
    assert_lived(harness.load_json("profile.json"))


def test_a_recording_outlives_its_output_folder(deaths):
    os.mkdir("out")
    options = ["--massif-out-file=out/m", "--json-out-file=out/j", "--recording-dir=."]
    with running([deaths, "linger"], *options) as launcher:
        shutil.rmtree("out")
        assert "the recording is kept" in launcher.communicate("")[1]
    assert launcher.returncode == 0
    harness.massline("recover", *recorded.OUTPUTS, *recordings())
    assert_lived(harness.load_json("profile.json"))


def monitor_of(launcher):
    """The launcher's third child, after the target and the witness of signals."""
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
    return int(harness.wait_until(lambda: children.read_text().split()[2:])[0])


def test_the_run_survives_the_process_that_writes_its_files(deaths):
    with running([deaths, "linger"]) as launcher:
        os.kill(monitor_of(launcher), signal.SIGKILL)
        launcher.terminate()
        assert launcher.wait() == -signal.SIGTERM
    assert_lived(harness.load_json("profile.json"))
    assert ending(harness.load_json("profile.json")) == ("signal", signal.SIGTERM)


def test_the_launcher_does_without_a_recording_that_was_deleted(deaths):
    with running([deaths, "linger"]) as launcher:
        recording, = recordings()
        maps = Path(f"/proc/{monitor_of(launcher)}/maps")
        # The monitor maps a header sooner, for the whole run; only to follow it does it map more.
        harness.wait_until(lambda: any(" r--s " in line and " 00000000 " not in line
                                       and recording.name in line
                                       for line in maps.read_text().splitlines()))
        recording.unlink()
        launcher.communicate("")
    assert_lived(harness.load_json("profile.json"))


@pytest.mark.parametrize("content, cause", [
    (b"", "not a massline"), (b"x" * 9999, "not a massline"), (None, "damaged")], ids=range(3))
def test_recover_keeps_what_it_cannot_read(deaths, content, cause):
    recording = abandoned_recording(deaths)
    if content is None:
        os.truncate(recording, 20000)
    else:
        recording.write_bytes(content)
    assert cause in harness.massline("recover", recording, status=1).stderr
    assert recording.exists()


@pytest.mark.parametrize("batch", range(4))
def test_threads_killed_at_a_random_instant(deaths, batch):
    chance = random.Random(batch)
    for seed in range(batch * 50, batch * 50 + 50):
        preload = seed % 2 == 1
        with running([deaths, "churn_in_threads", seed], preload=preload) as process:
            time.sleep(chance.random() ** 2 / 50)
            os.kill(process.target, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL
        if preload:
            harness.massline("recover", *recordings())
        profile = harness.load_json("profile.json")
        parsed = recorded.assert_trees_add_up("massif.out")
        summary = profile["summary"]
        assert profile["complete"] and figure(profile, "hold") == 3 * MIB, seed
        assert parsed.snapshots[-1].heap == summary["live_bytes"]
        assert 3 * MIB <= parsed.peak.heap == summary["peak_bytes"] <= 4 * MIB, seed
        assert max(snapshot.heap for snapshot in parsed.snapshots) <= 4 * MIB, seed
        os.remove("profile.json")
