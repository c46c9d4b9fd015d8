"""Times one command, under a cap on memory and time."""
import concurrent.futures
import contextlib
import dataclasses
import os
import re
import select
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

CAP_CHECK_SECONDS = 0.2


class Stopped(Exception):
    """The command failed or hit a cap."""


@dataclasses.dataclass
class Meter:
    stopwatch: Path
    cap_seconds: float
    cap_bytes: int

    def run(self, command, program, env, cwd):
        """Returns the figures and the standard output. `program` is the target's argv[0].

        seconds: from the start until the command has returned.
        target_seconds: from the same start until the target's process is gone.
        finish_seconds: the time between the two.
        rss_bytes, target_rss_bytes: the peak of the command's largest process, and of the target.
        """
        with tempfile.TemporaryDirectory() as scratch:
            pipe, usage, out, err = (Path(scratch, name) for name in ("pipe", "rss", "out", "err"))
            os.mkfifo(pipe)
            env = {**os.environ, **env, "LD_PRELOAD": str(self.stopwatch),
                   "STOPWATCH_PROGRAM": str(program), "STOPWATCH_PIPE": str(pipe)}
            # A child of Python would count Python's own memory in its peak.
            words = ["/usr/bin/time", "-f", "%M", "-o", usage, *map(str, command)]
            with open(out, "wb") as stdout, open(err, "wb") as stderr, \
                    open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reader:
                start = time.perf_counter()
                process = subprocess.Popen(words, env=env, cwd=cwd, stdin=subprocess.DEVNULL,
                                           stdout=stdout, stderr=stderr, start_new_session=True)
                try:
                    end, target_end, status = self._watch(process.pid, reader, start)
                finally:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            peak = re.search(rb"VmHWM:\s*(\d+) kB", status)
            if process.returncode or not peak:
                last_words = err.read_text(errors="replace").strip().rpartition("\n")[2]
                raise Stopped(f"failed with status {process.returncode}: {last_words}")
            return {"seconds": end - start, "target_seconds": target_end - start,
                    "finish_seconds": end - target_end, "rss_bytes": int(usage.read_text()) * 1024,
                    "target_rss_bytes": int(peak[1]) * 1024}, out.read_bytes()

    def serve(self, drive, *arguments):
        """The same for a server, with the figures of its client, `drive`."""
        has_ended = threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            client = pool.submit(drive, has_ended)
            try:
                figures, output = self.run(*arguments)
            finally:
                has_ended.set()
            return {**figures, **client.result()}, output

    def _watch(self, pid, reader, start):
        """Returns when the command ended, when the target did, and what the stopwatch wrote."""
        status, target_end = b"", None
        with open(os.pidfd_open(pid), "rb", 0) as command:
            while True:
                watched = [command] if target_end else [command, reader]
                ready, _, _ = select.select(watched, [], [], CAP_CHECK_SECONDS)
                now = time.perf_counter()
                if reader in ready:
                    part = reader.read()
                    status += part or b""
                    target_end = now if part == b"" else None
                elif ready:
                    return now, target_end or now, status
                elif now - start > self.cap_seconds:
                    raise Stopped(f"stopped at the cap of {self.cap_seconds:g} s")
                elif _family_rss(pid) > self.cap_bytes:
                    raise Stopped(f"stopped at the cap of {self.cap_bytes / 1e9:g} GB")


def _family_rss(pid):
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGESIZE") + sum(map(_family_rss, children))
