"""Stacks through code that has no unwind tables, and its names from a perf map."""
import os
import platform
import re
import time
from pathlib import Path

import pytest

import harness
from harness import attaching, recorded, views
from harness.pythons import stacks

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it generates x86-64 code")


def program():
    return harness.compile_program("generated.c", "-O0")


def profile_with_map(write):
    """`write` gets the map's path and the addresses of `outer` and `inner`, in hex."""
    with recorded.running([program()]) as process:
        path = Path(f"/tmp/perf-{process.target}.map")
        try:
            write(path, *(word[2:] for word in process.stdout.readline().split()))
            process.stdin.close()
            assert process.wait() == 0
        finally:
            path.unlink(missing_ok=True)
    [stack] = [stack for stack, size in stacks("profile.json").items() if size == 10010]
    return stack


@pytest.mark.parametrize("unwinder", ["fast", "libunwind", "check"])
def test_callers_are_kept_only_where_frame_pointers_prove_them(unwinder):
    result = harness.profile(program(), f"--unwinder={unwinder}")
    found = {re.sub(r"0x\w+", "generated", " ".join(stack)): size
             for stack, size in stacks(result.json_path, "--hide=printf", "--hide=getchar").items()
             if size > 10000}
    assert found["main through_frames generated generated"] == 10010
    assert sorted(size for stack, size in stacks(result.json_path).items()
                  if stack[0] == "(stack cut)" and len(stack) == 2) == [20020, 240240]
    assert recorded.warnings(result.json) == {"cut_stacks": 90}
    assert "perf-PID.map" in views.report(result.json_path)


def test_a_later_line_replaces_an_earlier_one():
    stack = profile_with_map(lambda path, outer, inner: path.write_text(
        f"{outer} 80 stale\n0x{outer} 0x40 JS:*get first /a b/x.js:3:9\n{inner} 40 older\n"
        f"{inner} 40 newer\r\n{inner} 40 still being writ"))
    assert stack == ("main", "through_frames", "get first", "newer")
    assert harness.function_named(harness.load_json("profile.json"), "get first")["file"] \
        == "/a b/x.js"
    assert "has no names" not in views.report("profile.json")


def test_a_map_is_untrusted_text():
    def write(path, outer, inner):
        path.write_bytes(
            f"{outer} 40 a\x1b[2J%s%n\0\n{inner} 40 {'x' * 100000}\n\n{inner}\n{inner} 40\n"
            f"{inner} 40 \n{inner} -1 wrong\n{inner} {'f' * 16} wrong\n{'f' * 99} 1 wrong\n"
            f" {inner} 40 wrong\n{inner} 0 wrong\n".encode() + bytes(range(256)) * 100)

    stack = profile_with_map(write)
    assert re.fullmatch(r"a\?\[2J%s%n\?", stack[2]) and re.fullmatch("x{100,4096}", stack[3])
    assert "\x1b" not in Path("massif.out").read_text(errors="replace")


@pytest.mark.parametrize("ends_first", [False, True])
@pytest.mark.parametrize("in_container", [False, True])
def test_attach_reads_a_map_that_was_written_before_it(in_container, ends_first):
    """In the container, the program has its own pids and its own /tmp."""
    command = [program()]
    if in_container:
        Path("app").write_bytes(program().read_bytes())
        Path("app").chmod(0o755)
        command = recorded.as_root("--pid", "--fork", "--mount-proc", "sh", "-c",
                                   "mount -t tmpfs none /tmp && exec ./app")
    with attaching.unprofiled(command) as process:
        pid = attaching.children(process)[0] if in_container else process.target
        path = Path(f"/proc/{pid}/root" if in_container else "/", f"tmp/perf-{process.target}.map")
        outer, inner = process.stdout.readline().split()
        try:
            path.write_text(f"{outer} 40 first\n{inner} 40 second\n")
            time.sleep(0.2)  # The map must be older than the attach by more than the clocks' slack.
            with attaching.attached(pid) as attach:
                attaching.do_a_round(process)
                if ends_first:
                    attaching.finish(process)
                    attach.wait(60)
        finally:
            if not in_container:
                path.unlink()
    assert list(stacks("profile.json")) == [("main", "through_frames", "first", "second")]


def stale(path, outer, inner):
    path.write_text(f"{outer} 80 wrong\n")
    os.utime(path, (1e9, 1e9))


def link(path, outer, inner):
    Path("elsewhere").write_text(f"{outer} 80 wrong\n")
    path.symlink_to(Path("elsewhere").resolve())


def pipe(path, outer, inner):
    os.mkfifo(path)


@pytest.mark.parametrize("write", [stale, link, pipe])
def test_a_map_that_is_not_this_processes_is_ignored(write):
    assert [name[:2] for name in profile_with_map(write)[2:]] == ["0x", "0x"]
