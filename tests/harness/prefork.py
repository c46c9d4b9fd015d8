"""Runs prefork_server.c, whose total heap is known at every step."""
import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import harness

MB = 1000000
SLACK = 20000  # For stdio's buffers.

# The heaps peak at 30 + 20 + 30 + 25 MB. The processes' own peaks add up to 145 MB.
PHASES = ["1 h 40000000", "2 h 20000000", "1 h 0", "3 h 30000000", "4 h 25000000", "-1 h 0"]
PHASES_PEAK = 105 * MB


def whole_run(*paths):
    return json.loads(harness.massline("report", "--whole-run", "--json", *paths).stdout)


def huge_page_bytes():
    """All that the machine has faulted in so far. The top of a range of PSS may include those of
    other programs, since the kernel does not count them by process."""
    count = re.search(r"^thp_fault_alloc (\d+)", Path("/proc/vmstat").read_text(), re.M)
    page = os.sysconf("SC_PAGE_SIZE")
    return int(count[1]) * page * page // 8 if count else 0


def processes_at(moment):
    return {process["name"]: process for group in moment["groups"]
            for process in group["processes"]}


class Server:
    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())
        self.json_path = Path(f"massline.{self.pid}.json")

    def do(self, *lines):
        for line in lines:
            self.process.stdin.write(line + "\n")
            self.process.stdin.flush()
            assert self.process.stdout.readline() == line + "\n"

    def monitor(self):
        return int(harness.run(["pgrep", "-x", "-P", self.process.pid, "massline"]).stdout)

    def wait_to_be_read(self):
        """Waits until the monitor has sampled every process, PSS included. It sleeps between
        samples, and the kernel counts each sleep as a voluntary context switch."""
        status = Path(f"/proc/{self.monitor()}/status")

        def sleeps():
            return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status.read_text(), re.M)[1])

        goal = sleeps() + 60
        harness.wait_until(lambda: sleeps() >= goal, "the monitor")

    @contextlib.contextmanager
    def monitor_stopped(self):
        """Lets the monitor take a reading, and then stops it."""
        self.wait_to_be_read()
        monitor = self.monitor()
        os.kill(monitor, signal.SIGSTOP)
        try:
            stat = Path(f"/proc/{monitor}/stat")
            harness.wait_until(lambda: ") T " in stat.read_text(), "the stop")
            yield
        finally:
            os.kill(monitor, signal.SIGCONT)

    @contextlib.contextmanager
    def between_readings(self):
        with self.monitor_stopped():
            yield
        self.wait_to_be_read()

    def finish(self, status=0):
        """Returns the closing lines."""
        _, stderr = self.process.communicate(timeout=harness.TIMEOUT_SECONDS)
        assert self.process.returncode == status, stderr
        return stderr


@contextlib.contextmanager
def started(command, env=None):
    """Any command that prints its id, and ends when its input does."""
    with harness.started(command, env=env, text=True, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        yield Server(process)


def running(workers, shared_bytes, *options, preload=False, wrapper=()):
    command = [harness.compile_program("prefork_server.c"), workers, shared_bytes]
    if preload:
        return started(command, harness.preload_environment(*options))
    return started([*wrapper, harness.MASSLINE, "run", *options, *command])


def run_phases(preload=False):
    with running(5, 30 * MB, preload=preload) as server:
        server.do(*PHASES[:-1])
        if not preload:
            server.wait_to_be_read()
        server.do(PHASES[-1])
        server.closing_lines = server.finish()
    return server
