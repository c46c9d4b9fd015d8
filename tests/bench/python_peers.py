"""Times --python beside tracemalloc and memray, all with whole stacks, on memray's interpreter."""
import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pairs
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
    build = arguments.build.resolve()
    meter = Meter(build / "bench" / "stopwatch.so", cap_seconds=300, cap_bytes=6e9)
    outputs = set()

    def run(tool):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        figures, output = meter.run([*command(tool, build, python, folder), script], python,
                                    {"PYTHONHASHSEED": "0"}, INPUTS)
        if tool in OURS:
            figures["allocations"] = tools.whole_profile(folder)["summary"]["allocations"]
        outputs.add(output)
        return figures

    chosen = [*OURS, *([] if arguments.no_peers else PEERS)]
    found = pairs.interleave(dict.fromkeys(chosen, "native"), run, arguments.repeats, once=PEERS)
    for tool, figures in found.items():
        if "stopped" in figures:
            raise Stopped(f"{script}, {tool}: {figures['stopped']}")
    if len(outputs) > 1:
        raise Stopped(f"a tool changed the output of {script}")
    return found


def print_tables(results, peers):
    def mean(tool, figure="seconds"):
        return pairs.mean_of_medians(pairs.ratios(each[tool], figure) for each in results.values())

    columns = {"massline": ("massline", "seconds"),
               "without finishing": ("massline", "target_seconds"),
               **{tool: (tool, "seconds") for tool in ("sampled", *peers)}}
    print("| Script | Native | Allocations |", *(f"{heading} |" for heading in columns))
    print("|---" * (3 + len(columns)) + "|")
    for script, found in results.items():
        print(f"| {script} | {found['native']['seconds']:.2f} s "
              f"| {found['massline']['allocations']:,.0f} |",
              *(f"{pairs.median(pairs.ratios(found[tool], figure)):.2f} |"
                for tool, figure in columns.values()))
    print("| geometric mean | | |", *(f"{mean(*column):.2f} |" for column in columns.values()))

    targets = [("at most 1.6× native", mean("massline").value, 1.6),
               ("sampled, at most 1.08× native", mean("sampled").value, 1.08)]
    if peers:
        targets.append(("under half of memray's added time",
                        (mean("massline").value - 1) / (mean("memray").value - 1), 0.5))
    print("\n| Target | Measured | |\n|---|---|---|")
    for target, found, limit in targets:
        print(f"| {target} | {found:.2f} | {'met' if found <= limit else 'missed'} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", type=Path, default="build", help="the build folder")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each")
    parser.add_argument("--no-peers", action="store_true", help="they run once, but are slow")
    arguments = parser.parse_args()
    python = Path(os.environ.get("CONDA_ENVS", ""), "memray", "bin", "python")
    if not python.exists():
        sys.exit("The benchmark needs memray: run 'make bench-deps', and then 'make bench-python'")
    with tempfile.TemporaryDirectory(dir=arguments.build / "bench") as scratch:
        results = {script: measure(script, arguments, python, Path(scratch, "run").resolve())
                   for script in SCRIPTS}
    print(f"{describe_machine()}; medians of {arguments.repeats} pairs, with intervals\n")
    print_tables(results, [] if arguments.no_peers else PEERS)


if __name__ == "__main__":
    main()
