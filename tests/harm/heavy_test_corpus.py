"""Each program of the corpus gives the same output, status and files under every way of profiling.

The outputs keep their default names, so the programs work in the folder that those go to.
"""
import contextlib
import fcntl
import os
import re
import shutil
import signal
import struct
import subprocess
import termios
from pathlib import Path

import pytest

import harness
from corpus import JOBS
from harness import recorded

WORK = Path("work")
PROFILE_NAME = re.compile(r"massif\.out\.\d+|massline\.\d+\.json")
ENVIRONMENT = {"MAKEFLAGS": None, "MAKELEVEL": None, "GIT_CONFIG_GLOBAL": os.devnull,
               "LC_ALL": "C.UTF-8",
               **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER")
                  for what in ("NAME", "EMAIL")}}

# These come of what the program is, and of no fault.
EXPECTED_WARNINGS = {"cut_stacks", "replaced_by_exec", "too_small_to_sample"}


def feed(process, text):
    """Returns once the program has read all of the text, and so waits for more."""
    def is_drained():
        assert process.poll() is None, "it ended before its input did"
        return not struct.unpack("i", fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)))[0]

    process.stdin.write(text.encode())
    process.stdin.flush()
    harness.wait_until(is_drained, "the program to read its input")


@contextlib.contextmanager
def attached(pid, folder):
    with harness.started([harness.MASSLINE, "attach", pid], cwd=folder, stderr=subprocess.PIPE,
                         text=True) as command:
        line = command.stderr.readline()
        assert "attached to process" in line, line + command.stderr.read()
        yield command
        said = command.communicate()[1]
        assert command.returncode == 0, said


def feed_with_attaches(process, text):
    """One attach leaves in mid-run, and another stays to the end."""
    third = len(text) // 3
    feed(process, text[:third])
    with attached(process.pid, ".") as command:
        feed(process, text[third:2 * third])
        command.send_signal(signal.SIGINT)
    with attached(process.pid, WORK):
        process.communicate(text[2 * third:].encode())


def runs_in_session(pid, session):
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(pid) == session and recorded.process_state(pid) != "Z"


def wait_for_descendants(process):
    """Some outlive the program by a moment, and then write profiles of their own."""
    harness.wait_until(lambda: not any(runs_in_session(int(name), process.pid)
                                       for name in os.listdir("/proc") if name.isdigit()))


def outcome(job, prefix=(), env=None, attach=False):
    """All that the program's user can see of a run in a fresh folder."""
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    for name, text in job.files.items():
        (WORK / name).parent.mkdir(exist_ok=True)
        (WORK / name).write_text(text)
    with open("stdout", "wb") as stdout, open("stderr", "wb") as stderr, \
            harness.started([*prefix, *job.command], {**ENVIRONMENT, **(env or {})}, cwd=WORK,
                            stdin=subprocess.PIPE, stdout=stdout, stderr=stderr) as process:
        if attach:
            feed_with_attaches(process, job.input)
        else:
            process.communicate(job.input.encode())
        wait_for_descendants(process)
    files = {str(path): path.is_file() and path.read_bytes() for path in WORK.rglob("*")
             if not PROFILE_NAME.fullmatch(path.name)}
    said = [line for line in Path("stderr").read_bytes().splitlines()
            if not line.startswith(b"massline: ")]
    return {"status": process.returncode, "stdout": Path("stdout").read_bytes(), "stderr": said,
            "files": files}


def assert_profiled(way):
    if recorded.recordings(WORK):  # A sandbox, or a child that was killed, leaves one.
        harness.massline("recover", cwd=WORK, status=None)
    profiles = [harness.load_json(path) for path in WORK.glob("massline.*.json")]
    assert profiles, way
    for profile in profiles:
        assert profile["complete"], (way, profile["warnings"])
        if way in ("run", "preload", "sample"):
            assert set(recorded.warnings(profile)) <= EXPECTED_WARNINGS, (way, profile["warnings"])


RUN = [harness.MASSLINE, "run", "-q", "--log-file=../log"]
WAYS = {
    "run": {"prefix": RUN},
    "preload": {"env": harness.preload_environment("-q", "--log-file=../log")},
    "sample": {"prefix": [*RUN, "--sample=yes"]},
    "leak-check": {"prefix": [*RUN, "--leak-check=yes"]},
    "attach": {"attach": True},
}


@pytest.mark.parametrize("name", JOBS)
def test_same_output_status_and_files(name):
    job = JOBS[name]
    native = outcome(job)
    assert native["status"] == job.status, native["stderr"]
    assert native["stdout"] or len(native["files"]) > len(job.files)
    for way, how in WAYS.items():
        assert outcome(job, **how) == native, way
        assert_profiled(way)
