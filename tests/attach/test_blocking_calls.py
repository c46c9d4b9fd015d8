"""A system call that a stop interrupts ends as it would have."""
import contextlib
import subprocess
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.attaching import attach_briefly, finish, unprofiled

pytestmark = pytest.mark.recorder


def blocked(*words):
    return [harness.compile_program("blocked.c"), *words]


def status_field(thread, name):
    return Path(f"/proc/{thread}/status").read_text().split(f"\n{name}:")[1].split()[0]


def await_transfer(thread):
    harness.wait_until(lambda: recorded.process_state(thread) == "S")


def check_leaks(pid, status=0):
    return harness.massline("snapshot", "--leak-check=yes", "--json-out-file=now.json", pid,
                            status=status)


@contextlib.contextmanager
def stopped_in_transfer(stopper, *words, scenario="transfers"):
    start = unprofiled if stopper == "attach" else recorded.running
    with start(blocked(scenario, *words)) as process:
        process.thread = int(process.stdout.readline())
        await_transfer(process.thread)
        if stopper == "attach":
            attach_briefly(process.target)
        else:
            check_leaks(process.target)
            assert harness.load_json("now.json")["summary"]["leaks"] is not None
        yield process


@pytest.mark.parametrize("stopper", ["attach", "snapshot"])
@pytest.mark.parametrize("channel, call", [
    ("pipe", "write"), ("pipe", "writev"), ("tty", "write"), ("unix", "send"), ("tcp", "sendmsg"),
    ("tcp", "sendfile"), ("tcp", "recv"), ("unix", "recvmsg"), ("pipe", "pwritev2")])
def test_a_half_done_transfer_is_finished(stopper, channel, call):
    with stopped_in_transfer(stopper, channel, call, "serves") as process:
        finish(process)


@pytest.mark.parametrize("stopper", ["attach", "snapshot"])
@pytest.mark.parametrize("call", ["sendmmsg", "recvmmsg"])
def test_a_batch_of_datagrams_is_finished(stopper, call):
    with stopped_in_transfer(stopper, call, scenario="batches") as process:
        finish(process)


@pytest.mark.parametrize("ending", ["handler", "cancelled"])
def test_it_can_still_be_interrupted(ending):
    with stopped_in_transfer("attach", "pipe", "write", ending) as process:
        finish(process)


def test_the_only_thread_is_borrowed_in_its_write():
    script = ("import os; print(os.getpid()); "
              "os.write(2, b'%d' % os.write(1, b'x' * 1000000)); input()")
    with harness.started(["/usr/bin/python3", "-uc", script], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        await_transfer(pid)
        attach_briefly(pid)
        tracer = status_field(pid, "TracerPid")
        assert "finishing a read or write" in attach_briefly(pid, status=1).stderr
        assert process.stdout.read(1000000) == b"x" * 1000000
        assert process.stderr.read(7) == b"1000000"
        harness.wait_until(lambda: not Path(f"/proc/{tracer}/exe").exists(), "the tracer's end")
        attach_briefly(pid)


@pytest.mark.parametrize("calls", ["select ppoll epoll_pwait2 sigtimedwait semtimedop", "socket"])
def test_time_outs_do_not_begin_again(calls):
    with unprofiled(blocked("timeouts", *calls.split())) as process:
        harness.wait_until(lambda: (attach_briefly(process.target, status=None),
                                    process.poll())[1] is not None, "the waits' end")
        assert process.returncode == 0
