"""Times programs whose pages are slow to read, and says how much the readings delay them.

A program is delayed by the readings that it takes itself, and while it is blocked, as its mmap is
during a reading from outside. The rest of the monitor's work runs beside it.
"""
import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from bench import describe_machine

TARGET = 0.01


def run(command, env):
    """Returns the program's processor time, and the time for which it was blocked."""
    done = subprocess.run(command, env={**os.environ, **env}, check=True, capture_output=True)
    return [int(word) for word in done.stdout.split()]


def measure(build, program, output):
    """Yields each way's name, and the readings' costs as shares of the program's processor time."""
    options = ["--massif-out-file=none", f"--json-out-file={output}"]
    ways = {"launcher": ([build / "bin" / "massline", "run", *options, *program], {}),
            "preload": (program, {"LD_PRELOAD": str(build / "lib" / "libmassline.so"),
                                  "MASSLINE_OPTIONS": " ".join(options)})}
    for name, (command, env) in ways.items():
        busy, blocked = run(command, env)
        profile = json.loads(output.read_bytes())
        residency = profile["residency"]
        own = residency["own_cost_ns"]
        yield name, (own / busy, max(blocked, 0) / busy, (residency["cost_ns"] - own) / busy,
                     residency["rss_bytes"] / profile["summary"]["peak_rss_bytes"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--resident-mib", type=int, default=16384,
                        help="for the first program; the others hold a sixteenth of it")
    arguments = parser.parse_args()
    build, most = arguments.build.resolve(), arguments.resident_mib
    print(f"{describe_machine()}; best of {arguments.repeats}\n")
    print("| Program | Way | Own readings | Blocked | Beside it | Of the highest RSS "
          "| Delay under 1% |")
    print("|---|---|--:|--:|--:|--:|---|")
    for title, shape, size in ((f"{most} MiB resident", "resident", most),
                               ("a terabyte reserved", "reserved", most // 16),
                               ("50,000 mappings", "mappings", most // 16)):
        program = [build / "bench" / "resident_shapes", shape, str(size)]
        with tempfile.TemporaryDirectory() as folder:
            runs = [dict(measure(build, program, Path(folder, "out.json")))
                    for _ in range(arguments.repeats)]
        for way in runs[0]:
            own, blocked, beside, nearness = min((figures[way] for figures in runs),
                                                 key=lambda shares: shares[0] + shares[1])
            print(f"| {title} | {way} | {own:.2%} | {blocked:.2%} | {beside:.2%} | {nearness:.1%} "
                  f"| {'met' if own + blocked < TARGET else 'missed'} |", flush=True)


if __name__ == "__main__":
    main()
