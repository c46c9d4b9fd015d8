"""Measures how soon `massline attach` records, how long threads stand still for it, and what an
allocator inside the executable costs over the same one in a library."""
import argparse
import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ATTACH_TARGET_SECONDS, LINKED_TARGET_RATIO = 0.1, 1.1
SETTLING_SECONDS, PAIRS = 1, 40_000_000
PROGRAMS = {
    "redis-server": ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""],
    "python3": ["/usr/bin/python3", "-c", "input()"],
    "node": ["node", "-e", "process.stdin.resume()"],
    "java": ["java", HERE.parent / "programs" / "Served.java"],
}
LINKINGS = {"jemalloc": (["-l:libjemalloc_pic.a", "-lm"], ["-ljemalloc"]),
            "tcmalloc": (["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"], ["-ltcmalloc_minimal"])}


@contextlib.contextmanager
def running(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) \
            as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def attached(massline, pid):
    """Gives the time from starting the command until it says that it records."""
    start = time.perf_counter()
    with subprocess.Popen([massline, "attach", str(pid)], stderr=subprocess.PIPE, text=True) \
            as command:
        line = command.stderr.readline()
        if "attached to process" not in line:
            raise SystemExit(line)
        yield time.perf_counter() - start
        command.send_signal(signal.SIGINT)
        said = command.communicate()[1]
    if command.returncode:
        raise SystemExit(said)


def longest_wait(ticking):
    ticking.stdin.write(b"x")
    return float(ticking.stdout.readline())


def time_attach(massline, command):
    """The first attach, which is the slowest: it loads the library."""
    with running(command) as process:
        time.sleep(SETTLING_SECONDS)
        with attached(massline, process.pid) as seconds:
            return [seconds]


def time_stops(massline, command):
    with running(command) as process:
        longest_wait(process)
        time.sleep(0.1)
        undisturbed = longest_wait(process)
        with attached(massline, process.pid) as seconds:
            attaching = longest_wait(process)
        return [seconds, attaching, longest_wait(process), undisturbed]


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def medians(repeats, measure, *arguments):
    return list(map(statistics.median, zip(*(measure(*arguments) for _ in range(repeats)))))


def verdict(figure, target):
    return "met" if figure <= target else "MISSED"


def report_attach(build, massline, repeats):
    print_head("Program", "100 ms", "Until it records", "Longest stop: attach", "detach",
               "with neither")
    rows = [(f"{idle + 1} thread{'s' * bool(idle)}", time_stops,
             [build / "bench" / "ticking", str(idle)]) for idle in (0, 15, 255)]
    rows += [(name, time_attach, command) for name, command in PROGRAMS.items()]
    for name, measure, command in rows:
        if not shutil.which(command[0]):
            print_row(name, "not installed")
            continue
        figures = medians(repeats, measure, massline, command)
        print_row(name, verdict(figures[0], ATTACH_TARGET_SECONDS),
                  *(f"{seconds * 1000:.1f} ms" for seconds in figures))


def time_commands(commands):
    times = []
    for command in commands:
        start = time.perf_counter()
        subprocess.run(command, check=True)
        times.append(time.perf_counter() - start)
    return times


def report_linked(massline, repeats):
    print_head(f"{PAIRS:,} pairs", "A tenth", "Static over shared", "Profiled: static", "shared",
               "Unprofiled: static", "shared")
    for name, linkings in LINKINGS.items():
        bare = []
        for program, flags in zip(("./static", "./shared"), linkings):
            subprocess.run(["gcc", "-O2", "-g", "-pthread", HERE / "loop.c", *flags, "-o", program],
                           check=True)
            bare.append([program, "1", str(PAIRS)])
        profiled = [[massline, "run", "-q", *command] for command in bare]
        times = medians(repeats, time_commands, profiled + bare)
        ratio = times[0] / times[1]
        print_row(name, verdict(ratio, LINKED_TARGET_RATIO), f"{ratio:.2f}",
                  *(f"{seconds:.2f} s" for seconds in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--repeats", type=int, default=5, help="each figure is their median")
    parser.add_argument("--parts", default="attach,linked")
    options = parser.parse_args()
    build = options.build.resolve()
    massline = build / "bin" / "massline"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if "attach" in options.parts:
            report_attach(build, massline, options.repeats)
        if "linked" in options.parts:
            report_linked(massline, options.repeats)


if __name__ == "__main__":
    main()
