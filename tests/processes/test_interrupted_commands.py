"""Commands that are interrupted, or run together, leave whole files and name any others."""
import contextlib
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness.recorded import MIB, recordings, running

STORED = harness.ROOT / "tests" / "stored" / "version-1.json"
WRITERS = [["export", "--format=massif"], ["export", "--format=pprof"], ["html"], ["symbolize"]]


def interrupted(number):
    return {"LD_PRELOAD": harness.compile_program("interrupt_writing.c", "-shared", "-fPIC"),
            "INTERRUPT_WITH": int(number)}


def lingering():
    return [harness.compile_program("deaths.c"), "linger"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize("command", WRITERS, ids=" ".join)
def test_a_signal_leaves_only_the_old_file(command, number):
    Path("out").write_text("old")
    harness.massline(*command, STORED, "-o", "out", env=interrupted(number), status=-number,
                     preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert os.listdir() == ["out"] and Path("out").read_text() == "old"


def test_a_signal_that_is_ignored_stays_so():
    harness.massline("html", STORED, "-o", "out", env=interrupted(signal.SIGHUP),
                     preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert os.listdir() == ["out"]


@pytest.mark.recorder  # Not under ASan, whose realloc no library can replace.
def test_running_out_of_memory_or_room_leaves_nothing():
    command = ["export", "--format=massif", STORED, "-o", "out"]
    assert "out of memory" in harness.massline(*command, env=interrupted(0), status=1).stderr
    assert "too large" in harness.massline(
        *command, status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))).stderr
    assert os.listdir() == []


@pytest.mark.recorder
def test_an_interrupted_snapshot_leaves_nothing():
    with running(lingering()) as process:
        harness.massline("snapshot", process.target, env=interrupted(signal.SIGTERM),
                         status=-signal.SIGTERM)
        assert not os.listdir()


@pytest.mark.recorder
def test_a_run_whose_writer_is_killed_leaves_only_its_recording():
    result = harness.massline("run", "true", env=interrupted(signal.SIGKILL))
    assert "massline recover" in result.stderr
    assert not os.listdir() and recordings()


@pytest.mark.recorder
def test_eight_snapshots_at_once_give_eight_profiles():
    with running(lingering()) as process, contextlib.ExitStack() as stack:
        pid = process.target
        commands = [stack.enter_context(harness.started(
            ["sh", "-c", 'read -r go; exec "$@"', "-", harness.MASSLINE, "snapshot", "-q", pid],
            stdin=subprocess.PIPE)) for _ in range(8)]
        for command in commands:
            command.stdin.close()
        assert [command.wait() for command in commands] == [0] * 8
        assert len(os.listdir()) == 8 + 8
        for number in range(1, 9):
            profile = harness.load_json(f"massline.{pid}.{number}.json")
            assert profile["summary"]["live_bytes"] == 3 * MIB


@pytest.mark.recorder
def test_every_recording_that_stays_is_named():
    os.mkdir("out")
    options = ["--massif-out-file=out/m", "--json-out-file=out/j", "--recording-dir=.", "-q",
               "--trace-children=yes"]
    program = lingering()[0]
    command = ["sh", "-c", '"$0" die exit; "$0" die exit; "$0" linger; true', program]
    with running(command, *options) as launcher:
        shutil.rmtree("out")
        first = recordings()[0]
        first.with_name(".".join([*first.name.split(".")[:2], "999999999.rec"])).write_text("")
        said = launcher.communicate("")[1]
    assert len(recordings()) == 5 and all(path.name in said for path in recordings())


@pytest.mark.recorder
def test_a_process_that_outlives_the_run_is_told_of():
    command = ["sh", "-c", 'exec 3<&0; "$0" linger <&3 2>&- & read -r go <go', lingering()[0]]
    os.mkfifo("go")
    with running(command) as launcher:
        Path("go").write_text("\n")
        said = launcher.stderr.read()
        assert "1 other process still running" in said and "massline recover" in said
        assert len(recordings()) == 1
