"""`massline top`: as plain text, and in a real terminal."""
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import prefork, recorded
from harness import massline, wait_until


class Target:
    """steered_heap.c while it is being profiled."""

    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())

    def do(self, letters):
        self.process.stdin.write(letters.encode())
        self.process.stdin.flush()
        assert self.process.stdout.read(len(letters)).decode() == letters.replace("x", "")


@contextlib.contextmanager
def running(*arguments, preload=False):
    command = [harness.compile_program("steered_heap.c"), *arguments]
    with harness.started(command if preload else [harness.MASSLINE, "run", "-q", *command],
                         env=harness.preload_environment("-q") if preload else None,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Target(process)


class Terminal:
    """A shell in a tmux server of its own."""

    def tmux(self, *arguments):
        return harness.run(["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *arguments],
                           env={"LC_ALL": "C.UTF-8", "TMUX": None, "PS1": "ready> ", "ENV": None,
                                "COLUMNS": None, "LINES": None}).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, pattern):
        """Waits until the screen matches, and returns its lines."""
        def screen():
            text = self.tmux("capture-pane", "-p")
            return re.search(pattern, text, re.MULTILINE) and text.splitlines()
        return wait_until(screen, f"{pattern!r} on the screen")

    def start_top(self, pid):
        Path("top.sh").write_text(
            "stty -g >before; trap : INT\n"
            f"sh -c 'echo $$ >pid; exec \"$@\"' - {shlex.quote(str(harness.MASSLINE))} top {pid}\n"
            "status=$?; stty -g >after; echo status $status\n")
        self.press("sh top.sh", "Enter")
        return self.shows("q quit")

    def assert_restored(self, status):
        self.shows(f"status {status}$")
        assert Path("after").read_text() == Path("before").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def terminal():
    session = Terminal()
    session.tmux("new-session", "-d", "-x", "100", "-y", "30", "sh")
    yield session
    session.tmux("kill-server")


@pytest.mark.parametrize("preload", [False, True])
def test_once_prints_the_present_of_an_idle_target(preload):
    with running(preload=preload) as target:
        target.do("cssscd")
        frame = massline("top", "--once", target.pid).stdout
    assert f"PID {target.pid}  still running" in frame
    assert re.search(r"Heap 11\.0 MiB +Peak 19\.0 MiB +RSS [\d.]+ [KM]iB +Blocks 4\n", frame)
    assert "Rate 0 allocations/s, 0 B/s   So far 5\n" in frame
    assert re.search(r"8\.0 MiB +72\.7% +1 +2 +fill_cache +steered_heap\.c:\d+\n"
                     r" +3\.0 MiB +27\.3% +3 +3 +open_session", frame)
    assert "\033" not in frame


def test_the_launchers_pid_and_a_pipe_give_a_plain_frame():
    with running("\033[2J") as target:
        target.do("s")
        frame = massline("top", target.process.pid, "--sort=growth").stdout
    assert f"PID {target.pid} " in frame
    assert re.search(r"B/s +1\.0 MiB +1 +1 +open_session", frame)
    assert "\033" not in frame


def test_without_a_pid_several_targets_are_listed():
    with running() as first, running() as second:
        listing = massline("top", "--once", status=1).stderr
    assert {str(first.pid), str(second.pid)} <= set(listing.split())


def test_refusals():
    assert "12x" in massline("top", "12x", status=2).stderr
    assert str(os.getpid()) in massline("top", "--once", os.getpid(), status=1).stderr


def test_keys_and_refresh(terminal):
    with running() as target:
        target.do("c")
        terminal.start_top(target.pid)
        terminal.shows(r"Heap 8\.0 MiB")
        target.do("ss")
        terminal.shows(r"Heap 10\.0 MiB(.|\n)*█(.|\n)*fill_cache.*\n.*open_session")
        terminal.press("g")
        terminal.shows(r"Growth +Live(.|\n)*B/s .*open_session")
        terminal.press("l")
        terminal.shows("Live +Share")
        terminal.press("w")
        terminal.shows("chart: whole run")
        terminal.press("p")
        terminal.shows("PAUSED")
        target.do("d")
        terminal.press("w")
        terminal.shows(r"Heap 10\.0 MiB(.|\n)*chart: last 60 s")
        terminal.press("p")
        terminal.shows(r"Heap 9\.0 MiB +Peak 10\.0 MiB")
        terminal.press("q")
        terminal.assert_restored(0)
        target.do("s")


def test_exec_is_followed(terminal):
    with running() as target:
        target.do("c")
        terminal.start_top(target.pid)
        target.process.stdin.write(b"es")
        target.process.stdin.flush()
        terminal.shows(r"still running .* reborn\nHeap 1\.0 MiB +Peak 1\.0 MiB(.|\n)*q quit")


def test_resizing(terminal):
    with running() as target:
        target.do("c")
        terminal.start_top(target.pid)
        for width, height, heading in [(50, 10, "Share +Function"), (3, 2, "^q"),
                                       (140, 45, "Calls +Function")]:
            terminal.tmux("resize-window", "-x", str(width), "-y", str(height))
            terminal.shows(heading)
            lines = terminal.shows(r"^q.*\n\Z")
            assert len(lines) == height


@pytest.mark.parametrize("ending", ["exited with status 3", "killed by SIGKILL"])
def test_the_last_frame_stays_when_the_target_ends(terminal, ending):
    with running() as target:
        target.do("c")
        terminal.start_top(target.pid)
        if "exited" in ending:
            target.do("sx")
        else:
            target.do("s")
            os.kill(target.pid, signal.SIGKILL)
        terminal.assert_restored(0)
        terminal.shows(rf"PID {target.pid}  {ending}.*\nHeap 9\.0 MiB")


@pytest.mark.parametrize("how", ["C-c", "SIGTERM"])
def test_the_terminal_is_restored_after_a_signal(terminal, how):
    with running() as target:
        terminal.start_top(target.pid)
        if how == "C-c":
            terminal.press(how)
        else:
            os.kill(int(Path("pid").read_text()), signal.SIGTERM)
        terminal.assert_restored(r"\d+")
        target.do("s")


@pytest.mark.parametrize("preload", [False, True], ids=["launcher", "preload"])
def test_a_process_whose_main_thread_has_left_is_still_seen(preload):
    with recorded.running([harness.compile_program("main_leaves.c")], preload=preload) as process:
        wait_until(lambda: recorded.process_state(process.target) == "Z")
        for pid in {process.pid, process.target}:
            assert re.search(r"Heap 64\.0 MiB .* RSS 6[4-9]\.", massline("top", pid).stdout)
            massline("snapshot", pid, "--json-out-file=now.json")
            assert harness.load_json("now.json")["summary"]["peak_rss_bytes"] >= 64 << 20


def test_the_launcher_reads_rss_after_the_main_thread_has_left():
    def has_read_it():
        shutil.copy(recording, "copy.rec")
        massline("recover", "copy.rec", "--json-out-file=copy.json", "--massif-out-file=none")
        return (harness.load_json("copy.json")["summary"]["peak_rss_bytes"] or 0) >= 64 << 20

    with recorded.running([harness.compile_program("main_leaves.c")]):
        recording, = recorded.recordings()
        wait_until(has_read_it)


def test_a_diff_of_two_snapshots_leads_with_what_grew():
    with running() as target:
        for letters in ("ccc", "sdsdsdsds"):
            target.do(letters)
            massline("snapshot", target.pid)
    text = massline("diff", *(f"massline.{target.pid}.{n}.json" for n in (1, 2))).stdout
    assert re.match(r"Live bytes: 24\.0 MiB .* 25\.0 MiB.*\n +\+1\.0 MiB .*open_session", text)
    assert "exit" not in text


def test_callers_with_a_speck_get_no_line():
    with running() as target:
        target.do("w")
        frame = massline("top", "--once", target.pid).stdout
        assert "from large_client" in frame and "from tiny_client" not in frame
        assert "from tiny_client" in massline("top", "--once", "--top=0", target.pid).stdout
    assert re.search(r"RSS is without massline's own [\d.]+ [KM]iB", frame)


@pytest.fixture
def server():
    with prefork.running(2, 10 * prefork.MB, "-q") as started:
        started.do("1 h 20000000", "2 h 5000000")
        yield started


def test_a_parent_lists_its_children(server):
    frame = massline("top", "--once", server.pid).stdout
    assert re.search(r"Children \(2\)\n +19.1 MiB .* worker 1\n +4.8 MiB .* worker 2\n", frame)
    worker = re.search(r"(\d+) +worker 2", frame)[1]
    for pid in (server.pid, worker):
        whole = massline("top", "--once", "--whole-run", pid).stdout
        assert f"The whole run of PID {server.pid}  3 processes\nHeap 33.4 MiB" in whole


def test_stepping_into_a_child_and_out_again(terminal, server):
    terminal.start_top(server.pid)
    terminal.press("c")
    terminal.shows("The whole run of PID")
    terminal.press("Down", "Down", "Enter")
    terminal.shows(r"^ +4.8 MiB .* hold_requests")
    terminal.press("Left", "Up", "Up", "Enter")
    terminal.shows(r"^ +19.1 MiB .* hold_requests")
    server.do("1 k 0")
    terminal.shows("The whole run of PID .* 2 processes")
    terminal.press("q")
    terminal.assert_restored(0)
