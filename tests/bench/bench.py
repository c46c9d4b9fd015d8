"""Runs each workload natively and under each profiler, interleaved, and keeps the best figures."""
import argparse
import json
import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import chart
import targets
import workloads
from measure import Meter, Stopped

INPUTS = Path(__file__).resolve().parent / "inputs"
TOOLS = ["massline", "heaptrack", "massif"]


def names_from(known, groups):
    def parse(text):
        names = [name for word in text.split(",") for name in groups.get(word, [word])]
        if not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {', '.join([*groups, *known])}")
        return list(dict.fromkeys(names))
    return parse


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--build", type=Path, default="build", help="the build folder")
    add("--workloads", type=names_from(workloads.GROUPS["all"], workloads.GROUPS), default="all",
        help="names or groups (real, loops, scaling), with commas")
    add("--tools", type=names_from(TOOLS, {}), default="massline,heaptrack",
        help="the columns beside native; massif is slow, and runs once")
    add("--repeats", type=int, default=5, help="runs of each")
    add("--massline-options", type=shlex.split, default="", help="added to `massline run`")
    add("--cap-seconds", type=float, default=120, help="stop a command that takes longer")
    add("--cap-gb", type=float, default=6, help="stop a command whose processes hold more")
    add("--json", type=Path, help="where to save the figures, if not BUILD/bench/results.json")
    add("--chart", type=Path, help="where to draw the chart, if not BUILD/bench/slowdown.svg")
    add("--load", type=Path, help="start from saved figures, and measure only what they lack")
    return parser.parse_args()


class Benchmark:
    def __init__(self, arguments, scratch):
        build = arguments.build.resolve()
        self.arguments = arguments
        self.scratch = scratch
        self.massline = build / "bin" / "massline"
        self.workloads = workloads.define(build / "bench")
        self.meter = Meter(build / "bench" / "stopwatch.so", arguments.cap_seconds,
                           arguments.cap_gb * 1e9)

    def tools_for(self, name):
        tools = self.arguments.tools
        if name in workloads.SCALING:
            return [tool for tool in tools if tool == "massline"]
        return TOOLS if name == "true" and "heaptrack" in tools else tools

    def run_once(self, workload, tool):
        folder = self.scratch / tool
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        prefix = {
            "native": [],
            "massline": [self.massline, "run", f"--massif-out-file={folder}/out",
                         *self.arguments.massline_options],
            "heaptrack": ["heaptrack", "-o", folder / "out"],
            "massif": ["valgrind", "--tool=massif", "--time-unit=B",
                       f"--massif-out-file={folder}/out"],
        }[tool]
        figures, output = self.meter.run(prefix + workload.command, workload.command[0],
                                         workload.env, INPUTS)
        figures["output_bytes"] = sum(path.stat().st_size for path in folder.iterdir())
        return figures, output

    def best_of(self, tools, run, once=()):
        """Each tool's lowest figures. One that was stopped is not tried again."""
        best = {}
        for repeat in range(self.arguments.repeats):
            for tool in tools:
                if "stopped" in best.get(tool, {}) or (repeat and tool in once):
                    continue
                try:
                    best[tool] = {name: min(value, best.get(tool, {}).get(name, value))
                                  for name, value in run(tool).items()}
                except Stopped as reason:
                    best[tool] = {"stopped": str(reason)}
        return best

    def measure(self, name):
        workload = self.workloads[name]
        outputs = {}

        def run(tool):
            figures, outputs[tool] = self.run_once(workload, tool)
            if tool == "massline" and workload.same_output and outputs[tool] != outputs["native"]:
                raise Stopped("changed the program's output")
            return figures

        best = self.best_of(["native", *self.tools_for(name)], run,
                            once=[] if name == "true" else ["massif"])
        if "seconds" in best.get("massline", {}):
            best["massline"] = self.with_counts(best["massline"], workload)
        return best

    def with_counts(self, figures, workload):
        """Speed counts only if the profile is whole."""
        profile = json.loads((self.scratch / "massline" / "massline.out.json").read_bytes())
        if not profile["complete"]:
            return {"stopped": "left an incomplete profile"}
        counts = {"allocations": profile["summary"]["allocations"]}
        if workload.allocations:
            name, expected = workload.allocations
            counts["miscounted"] = abs(expected - sum(
                entry["self"]["allocations"] for entry in profile["functions"]
                if entry["name"] == name))
        return {**figures, **counts}

    def measure_reports(self, recorded):
        """Times the readers on the profiles that the last workload left."""
        def run(tool):
            if tool == "massline":
                command = [self.massline, "report", self.scratch / tool / "massline.out.json"]
            else:
                command = [shutil.which("heaptrack_print"), *(self.scratch / tool).glob("out.*")]
            return self.meter.run(command, command[0], {}, self.scratch)[0]

        return self.best_of([tool for tool in ("massline", "heaptrack")
                             if "seconds" in recorded.get(tool, {})], run)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}")


ROW = "{:<13} {:<10} {:>8} {:>8} {:>9} {:>8} {:>10} {:>11} {:>11}"


def print_workload(results, name):
    for index, (tool, figures) in enumerate(results[name].items()):
        label = "" if index else name
        if "stopped" in figures:
            print(f"{label:<13} {tool:<10} {figures['stopped']}", flush=True)
            continue
        cells = []
        for key in ("seconds", "target_seconds"):
            ratio = targets.slowdown(results, name, tool, key)
            cells += [f"{figures[key]:.3f}", f"{ratio:.2f}" if ratio else "-"]
        cells += [f"{figures[key] / targets.MB:.{digits}f}" if key in figures else "-"
                  for key, digits in (("target_rss_bytes", 1), ("rss_bytes", 1),
                                      ("output_bytes", 3))]
        print(ROW.format(label, tool, *cells), flush=True)


def print_targets(rows):
    print()
    measured = [row for row in rows if row["value"] is not None]
    for row in measured:
        print(f"{row['verdict']:<5}{row['value']:>7.2f} {'<' if row['strict'] else '<=':<2} "
              f"{row['limit']:<7.2f}{row['what']}")
    if len(measured) < len(rows):
        print(f"{len(rows) - len(measured)} more targets were not measured.")


def main():
    arguments = parse_arguments()
    folder = arguments.build.resolve() / "bench"
    needed = {"heaptrack": ["heaptrack", "valgrind"], "massif": ["valgrind"], "massline": []}
    results = json.loads(arguments.load.read_text())["results"] if arguments.load else {}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        for program in ["/usr/bin/time", *(name for t in arguments.tools for name in needed[t]),
                        *(benchmark.workloads[name].command[0] for name in arguments.workloads)]:
            if not shutil.which(program):
                sys.exit(f"The benchmark needs {program}: run 'make bench-deps'")
        print(f"{describe_machine()}; best of {arguments.repeats}\n")
        print(ROW.format("workload", "tool", "whole s", "x native", "target s", "x native",
                         "target MB", "largest MB", "written MB"))
        for name in arguments.workloads:
            if name not in results:
                results[name] = benchmark.measure(name)
                if name == "python":
                    results["report"] = benchmark.measure_reports(results[name])
            print_workload(results, name)
    if "report" in results:
        print_workload(results, "report")

    rows = targets.judge(results)
    print_targets(rows)
    saved = {"machine": describe_machine(), "repeats": arguments.repeats, "results": results,
             "targets": rows}
    json_path = arguments.json or folder / "results.json"
    chart_path = arguments.chart or folder / "slowdown.svg"
    json_path.write_text(json.dumps(saved, indent=1) + "\n")
    chart_path.write_text(chart.draw(results), encoding="utf-8")
    print(f"\nSaved {json_path} and {chart_path}")
    return any("stopped" in tools.get(tool, {}) or tools.get(tool, {}).get("miscounted")
               for tools in results.values() for tool in ("native", "massline"))


if __name__ == "__main__":
    sys.exit(main())
