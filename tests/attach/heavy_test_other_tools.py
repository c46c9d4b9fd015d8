"""Debuggers and profilers work on a process during an attach and afterwards."""
import contextlib
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.attaching import attached, children, do_a_round, finish, scenario, unprofiled

GDB = ["timeout", "-sKILL", "60", "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


@contextlib.contextmanager
def program(is_in_container):
    """In a container it has its own pids and mounts, and sees none of massline's files."""
    command = scenario("marks")
    if is_in_container:
        Path("app").write_bytes(Path(command[0]).read_bytes())
        Path("app").chmod(0o755)
        script = f"mount -t tmpfs none {harness.BUILD}/lib && exec ./app marks"
        command = recorded.as_root("--pid", "--fork", "--mount-proc", "sh", "-c", script)
    with unprofiled(command) as process:
        yield process, children(process)[0] if is_in_container else process.target


def look_with_each_tool(process, pid, is_in_container):
    inside = ["nsenter", "--target", pid, "--pid", "--mount", "--"]
    assert " marks " in harness.run([*GDB, "-p", pid, "-ex", "bt"]).stdout
    if is_in_container:
        assert " marks " in harness.run([*inside, *GDB, "-p", 1, "-ex", "bt"]).stdout
    assert "marks" in harness.run(["eu-stack", "-p", pid]).stdout
    harness.run(["timeout", "-sKILL", "60", "gcore", pid])
    core = Path(f"core.{pid}")
    assert core.stat().st_size < 1 << 30
    binary = "app" if is_in_container else scenario()[0]
    assert " marks " in harness.run([*GDB, "-ex", "bt", binary, core]).stdout
    core.unlink()
    harness.run(["perf", "record", "-qNBg", "--no-bpf-event", "-operf.data", "-ecpu-clock",
                 "-p", pid, "--", "true"])
    assert "libc.so" in harness.run(["perf", "script", "-iperf.data", "--show-mmap-events"]).stdout
    do_a_round(process)


@pytest.mark.parametrize("is_in_container", [False, True])
def test_debuggers(is_in_container):
    with program(is_in_container) as (process, pid):
        with attached(pid):
            do_a_round(process)
            look_with_each_tool(process, pid, is_in_container)
        look_with_each_tool(process, pid, is_in_container)
        finish(process)
