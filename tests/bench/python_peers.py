"""Times --python beside tracemalloc and memray, all with whole stacks, on memray's interpreter."""
import argparse
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import tools
from bench import INPUTS, describe_machine
from measure import Meter, Stopped

SCRIPTS = ["parse.py", "records.py", "search.py"]
OURS = {"massline": [], "sampled": ["--sample=yes"]}
PEERS = ["tracemalloc", "memray"]
MOST_FRAMES = 1024


def command(tool, build, python, folder):
    if tool in OURS:
        return [build / "bin" / "massline", "run", "--python=yes", *OURS[tool],
                f"--massif-out-file={folder}/out", f"--json-out-file={folder}/out.json", python]
    return {"native": [python],
            "tracemalloc": [python, "-X", f"tracemalloc={MOST_FRAMES}"],
            "memray": [python, "-m", "memray", "run", "--quiet", "--native",
                       "--trace-python-allocators", "--output", folder / "out"]}[tool]


def measure(script, arguments, python, folder):
    """Each tool's lowest figures, from interleaved runs."""
    build = arguments.build.resolve()
    meter = Meter(build / "bench" / "stopwatch.so", cap_seconds=300, cap_bytes=6e9)
    best, outputs = {}, set()
    for repeat in range(arguments.repeats):
        for tool in ["native", *OURS, *(PEERS if repeat < arguments.peer_repeats else [])]:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            figures, output = meter.run([*command(tool, build, python, folder), script], python,
                                        {"PYTHONHASHSEED": "0"}, INPUTS)
            if tool in OURS:
                figures["allocations"] = tools.whole_profile(folder)["summary"]["allocations"]
            outputs.add(output)
            best[tool] = {name: min(value, best.get(tool, figures)[name])
                          for name, value in figures.items()}
    if len(outputs) > 1:
        raise Stopped(f"a tool changed the output of {script}")
    return best


def print_tables(results):
    def ratio(best, tool, figure="seconds"):
        return best[tool][figure] / best["native"][figure]

    def mean(tool, figure="seconds"):
        return math.prod(ratio(best, tool, figure) for best in results.values()) \
            ** (1 / len(results))

    columns = [(tool, "seconds") for tool in (*OURS, *PEERS)]
    columns[1:1] = [("massline", "target_seconds")]
    print("| Script | Native | Allocations | massline | without finishing | sampled | tracemalloc "
          "| memray |\n|---|---|---|---|---|---|---|---|")
    for script, best in results.items():
        print(f"| {script} | {best['native']['seconds']:.2f} s "
              f"| {best['massline']['allocations']:,} |",
              *(f"{ratio(best, *column):.2f}× |" for column in columns))
    print("| geometric mean | | |", *(f"{mean(*column):.2f}× |" for column in columns))

    print("\n| Target | Measured | |\n|---|---|---|")
    for target, found, limit in [
            ("at most 1.8× native", mean("massline"), 1.8),
            ("under half of memray's added time",
             (mean("massline") - 1) / (mean("memray") - 1), 0.5),
            ("sampled, at most 1.05× native", mean("sampled"), 1.05)]:
        print(f"| {target} | {found:.2f} | {'met' if found <= limit else 'missed'} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", type=Path, default="build", help="the build folder")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each")
    parser.add_argument("--peer-repeats", type=int, choices=range(1, 100), metavar="N", default=1,
                        help="runs of the peers, which are slow")
    arguments = parser.parse_args()
    python = Path(os.environ.get("CONDA_ENVS", ""), "memray", "bin", "python")
    if not python.exists():
        sys.exit("The benchmark needs memray: run 'make bench-deps', and then 'make bench-python'")
    with tempfile.TemporaryDirectory(dir=arguments.build / "bench") as scratch:
        results = {script: measure(script, arguments, python, Path(scratch, "run").resolve())
                   for script in SCRIPTS}
    print(f"{describe_machine()}; best of {arguments.repeats}\n")
    print_tables(results)


if __name__ == "__main__":
    main()
