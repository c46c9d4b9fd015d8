"""Programs that are started with no massline, and attached to."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import harness
from harness import recorded

WAITING_SOURCE = r"""#include <stdio.h>
#include <unistd.h>
int main(void) { char text[16];
    return write(1, text, sprintf(text, "%d\n", getpid())) < 0 || read(0, text, 1); }"""


def scenario(*words, flags=()):
    return [harness.compile_program("attached.c", *flags), *words]


@contextlib.contextmanager
def unprofiled(command, env=None):
    """Starts a program that prints its id."""
    with harness.started(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                         text=True) as process:
        process.target = int(process.stdout.readline())
        yield process


def do_a_round(process):
    process.stdin.write("x")
    process.stdin.flush()
    assert process.stdout.readline()


def finish(process):
    output = process.communicate("", 60)[0]
    assert process.returncode == 0
    return output


@contextlib.contextmanager
def attached(pid, *options):
    """Records during the block. Afterwards the result has `json`, unless it was killed."""
    with harness.started([harness.MASSLINE, "attach", *recorded.OUTPUTS, *options, pid],
                         stderr=subprocess.PIPE, text=True) as command:
        line = command.stderr.readline()
        assert "attached to process" in line, line + command.stderr.read()
        yield command
        command.send_signal(signal.SIGINT)
        command.said = command.communicate(timeout=60)[1]
        if command.returncode != -signal.SIGKILL:
            assert command.returncode == 0, command.said
            command.json = harness.load_json("profile.json")


def attach_briefly(pid, *options, **more):
    return harness.massline("attach", "-q", "--duration=0.002", "--massif-out-file=none",
                            "--json-out-file=none", *options, pid, **more)


def assert_refused(process, cause):
    before = Path(f"/proc/{process.target}/maps").read_text()
    said = attach_briefly(process.target, status=1).stderr
    assert cause in said and "hint: " in said
    assert Path(f"/proc/{process.target}/maps").read_text() == before


def children(process):
    try:
        return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    except OSError:
        return []


def traces(pid):
    """What an attach must leave as it was: descriptors, threads, signals, and libc's code."""
    folder = Path(f"/proc/{pid}")
    code = []
    with open(folder / "mem", "rb", buffering=0) as memory:
        for line in (folder / "maps").read_text().splitlines():
            if " r-xp " in line and "libc.so" in line:
                start, end = (int(number, 16) for number in line.split()[0].split("-"))
                code.append(hash(os.pread(memory.fileno(), end - start, start)))
    status = [line for line in (folder / "status").read_text().splitlines()
              if line.startswith(("SigB", "SigI", "SigC", "SigP", "Threads", "TracerPid"))]
    return sorted(os.listdir(folder / "fd")), status, code
