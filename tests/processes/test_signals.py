"""The launcher passes each signal on exactly once, and stops and ends as the target does."""
import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest

import harness
from harness import recorded
from harness.recorded import running

pytestmark = pytest.mark.recorder


@pytest.fixture
def deaths():
    return harness.compile_program("deaths.c")


def signals_received(process, launcher_pid, expected):
    """Waits for the expected ones. The last signal goes through the launcher after any repeat."""
    lines = [process.stdout.readline() for _ in range(expected)]
    os.kill(launcher_pid, signal.SIGRTMAX)
    lines += process.stdout.readlines()
    return sorted(int(line.split()[0]) for line in lines if line != f"{signal.SIGRTMAX:d} 0\n")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("own_group", [[], ["in its own group"]])
def test_each_signal_arrives_once(deaths, send, own_group):
    numbers = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM,
               signal.SIGWINCH, signal.SIGRTMIN, signal.SIGRTMIN]
    with running([deaths, "count_signals", *own_group]) as launcher:
        for number in numbers:
            send(launcher.pid, number)
        assert signals_received(launcher, launcher.pid, len(numbers)) == numbers
        assert launcher.wait() == 0


def test_a_queued_signal_keeps_its_value(deaths):
    with running([deaths, "count_signals"]) as launcher:
        harness.run(["kill", "--queue", 42, "-s", "USR1", launcher.pid])
        assert launcher.stdout.readline() == f"{signal.SIGUSR1:d} 42\n"


def test_timeout_sends_one_signal(deaths):
    with running([deaths, "count_signals"], before=["timeout", "1000"]) as timeout:
        with open(f"/proc/{timeout.pid}/task/{timeout.pid}/children") as children:
            launcher_pid = int(children.read())
        timeout.send_signal(signal.SIGALRM)
        assert signals_received(timeout, launcher_pid, 1) == [signal.SIGTERM]
        assert timeout.wait() == 124


@pytest.fixture
def terminal():
    """The keyboard, and the options of a process that has the terminal."""
    keyboard, device = pty.openpty()
    yield keyboard, {"stdin": device, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    os.close(keyboard)
    os.close(device)


def test_ctrl_c_arrives_once(deaths, terminal):
    keyboard, options = terminal
    with running([deaths, "count_signals"], **options) as launcher:
        os.write(keyboard, b"\x03")
        assert signals_received(launcher, launcher.pid, 1) == [signal.SIGINT]


@pytest.mark.parametrize("preload", [False, True])
def test_ctrl_c_leaves_a_profile(deaths, terminal, preload):
    keyboard, options = terminal
    with running([deaths, "linger"], preload=preload, **options) as process:
        os.write(keyboard, b"\x03")
        assert process.wait() == -signal.SIGINT
    if preload:
        harness.massline("recover", *recorded.recordings())
    profile = harness.load_json("profile.json")
    assert profile["summary"]["peak_bytes"] == 11 * recorded.MIB
    assert recorded.ending(profile) == (("unknown", None) if preload else ("signal", 2))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_job_stops_and_goes_on_as_one(deaths, send):
    # The kernel stops no group that has a session to itself.
    with subprocess.Popen([harness.MASSLINE, "run", "-q", deaths, "linger"], process_group=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        try:
            target = int(launcher.stdout.readline())
            send(launcher.pid, signal.SIGTSTP)
            harness.wait_until(lambda: recorded.process_state(launcher.pid) == "T")
            assert recorded.process_state(target) == "T"
            send(launcher.pid, signal.SIGCONT)
            launcher.communicate(b"", harness.TIMEOUT_SECONDS)
        except BaseException:
            os.killpg(launcher.pid, signal.SIGKILL)
            raise
    assert launcher.returncode == 0


def test_a_target_that_is_stopped_alone_goes_on_alone(deaths):
    with running([deaths, "linger"]) as launcher:
        os.kill(launcher.target, signal.SIGSTOP)
        harness.wait_until(lambda: recorded.process_state(launcher.target) == "T")
        os.kill(launcher.target, signal.SIGCONT)
        launcher.communicate("", harness.TIMEOUT_SECONDS)
    assert launcher.returncode == 0
