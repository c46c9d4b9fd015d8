"""Times the inspection of a large heap, and whole runs with --leak-check=yes beside memcheck."""
import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import workloads
from bench import INPUTS, describe_machine, names_from
from measure import Meter, Stopped

HEAPS = [(blocks, order) for order in ("ordered", "shuffled") for blocks in (10**6, 10**7)]


def lowest(runs):
    return {name: min(run[name] for run in runs) for name in runs[0]}


def snapshot(massline, pid, blocks, folder):
    start = time.perf_counter()
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", folder / "rss", massline, "snapshot",
                    "--leak-check=yes", "--massif-out-file=none",
                    f"--json-out-file={folder}/now.json", str(pid)],
                   check=True, capture_output=True)
    seconds = time.perf_counter() - start
    profile = json.loads((folder / "now.json").read_bytes())
    leaks = profile["summary"]["leaks"]
    if not leaks or leaks["reachable_blocks"] < blocks:
        raise Stopped(f"a wrong verdict: {leaks}")
    return {"seconds": seconds, "pause_seconds": profile["inspection"]["pause_ns"] / 1e9,
            "rss_bytes": int((folder / "rss").read_text()) * 1024}


def inspect_heap(blocks, order, arguments, folder):
    """`rss_bytes` is that of the larger of the command's two processes."""
    massline = arguments.build / "bin" / "massline"
    program = [arguments.build / "bench" / "graph_heap", str(blocks), *{order} - {"ordered"}]
    with subprocess.Popen([massline, "run", "-q", "--massif-out-file=none", "--json-out-file=none",
                           *program], cwd=folder, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as run:
        pid = int(run.stdout.readline())
        return lowest([snapshot(massline, pid, blocks, folder) for _ in range(arguments.repeats)])


def whole_runs(workload, arguments, folder):
    meter = Meter(arguments.build / "bench" / "stopwatch.so", cap_seconds=600, cap_bytes=6e9)
    ours = [arguments.build / "bin" / "massline", "run", "--leak-check=yes",
            f"--massif-out-file={folder}/out", f"--json-out-file={folder}/out.json"]

    def seconds(prefix):
        return meter.run([*prefix, *workload.command], workload.command[0], workload.env,
                         INPUTS)[0]["seconds"]

    best = lowest([{"native": seconds([]), "massline": seconds(ours)}
                   for _ in range(arguments.repeats)])
    if not json.loads((folder / "out.json").read_bytes())["summary"]["leaks"]:
        raise Stopped("no verdict")
    return {**best, "memcheck": seconds(["valgrind", "--leak-check=full", "--error-exitcode=0"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build",
                        help="the build folder")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each but memcheck")
    parser.add_argument("--workloads", type=names_from(workloads.REAL, workloads.GROUPS),
                        default="perl,sqlite,jq,cmake", help="to run beside memcheck")
    arguments = parser.parse_args()
    programs = workloads.define(arguments.build / "bench")
    print(f"{describe_machine()}; best of {arguments.repeats}\n")
    with tempfile.TemporaryDirectory(dir=arguments.build / "bench") as scratch:
        print("| Blocks | List | Snapshot | Pause | Memory outside |\n|--:|---|--:|--:|--:|")
        for blocks, order in HEAPS:
            best = inspect_heap(blocks, order, arguments, Path(scratch))
            print(f"| {blocks:,} | {order} | {best['seconds']:.2f} s "
                  f"| {best['pause_seconds']:.2f} s | {best['rss_bytes'] / 1e6:.0f} MB |",
                  flush=True)
        print("\n| | massline | memcheck | memcheck over massline |\n|---|--:|--:|--:|")
        for name in arguments.workloads:
            best = whole_runs(programs[name], arguments, Path(scratch))
            print(f"| {name} | {best['massline'] / best['native']:.2f} "
                  f"| {best['memcheck'] / best['native']:.1f} "
                  f"| {best['memcheck'] / best['massline']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
