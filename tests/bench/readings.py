"""Times programs whose pages are slow to read, and says how much of that the readings took."""
import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench import describe_machine

TARGET = 0.01


def seconds(command, env):
    start = time.perf_counter()
    subprocess.run(command, env={**os.environ, **env}, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(build, program, output):
    """Yields each way's name, its time, and its profile's `residency`."""
    options = ["--massif-out-file=none", f"--json-out-file={output}"]
    ways = {"launcher": ([build / "bin" / "massline", "run", *options, *program], {}),
            "preload": (program, {"LD_PRELOAD": str(build / "lib" / "libmassline.so"),
                                  "MASSLINE_OPTIONS": " ".join(options)})}
    for name, (command, env) in ways.items():
        taken = seconds(command, env)
        profile = json.loads(output.read_bytes())
        residency = profile["residency"]
        yield name, (taken, residency["cost_ns"] / 1e9 / taken,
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
    print("| Program | Way | Time over native | Readings' share | Of the highest RSS | Under 1% |")
    print("|---|---|--:|--:|--:|---|")
    for title, shape, size in ((f"{most} MiB resident", "resident", most),
                               ("a terabyte reserved", "reserved", most // 16),
                               ("50,000 mappings", "mappings", most // 16)):
        program = [build / "bench" / "resident_shapes", shape, str(size)]
        native = min(seconds(program, {}) for _ in range(arguments.repeats))
        with tempfile.TemporaryDirectory() as folder:
            runs = [dict(measure(build, program, Path(folder, "out.json")))
                    for _ in range(arguments.repeats)]
        for way in runs[0]:
            taken, share, nearness = min(run[way] for run in runs)
            print(f"| {title} | {way} | {taken / native:.2f} | {share:.2%} | {nearness:.1%} | "
                  f"{'met' if share < TARGET else 'missed'} |", flush=True)


if __name__ == "__main__":
    main()
