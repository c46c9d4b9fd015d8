"""Runs each workload natively and under each profiler, in pairs, and gives their ratios."""
import argparse
import dataclasses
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
import pairs
import steady
import tables
import targets
import tools
import workloads
from measure import Meter, Stopped

INPUTS = Path(__file__).resolve().parent / "inputs"
TRUE_REPEATS = 10  # It is so short that it can be run this much more often.
PARTS = ["time", "shares", "instructions", "check"]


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
    add("--earlier", type=Path, help="another build folder, to run beside that one")
    add("--workloads", type=names_from(workloads.GROUPS["all"], workloads.GROUPS), default="all",
        help="names or groups (heavy, real, servers, loops, scaling), with commas")
    add("--tools", type=names_from(tools.ALL, tools.GROUPS), default="massline,sampled,heaptrack",
        help="the columns beside native; also massif, and samplers for jemalloc's and gperftools'")
    add("--parts", type=names_from(PARTS, {}), default="time,shares,instructions",
        help="time and memory; shares of perf's samples; instructions for a pair; and check, "
             "which fails if the two unwinders differ")
    add("--repeats", type=int, default=5, help="runs of each; an interval takes 5")
    add("--once", type=names_from(tools.ALL, tools.GROUPS), default="massif",
        help="tools too slow to repeat")
    add("--massline-options", type=shlex.split, default="", help="added to `massline run`")
    add("--cap-seconds", type=float, default=300, help="stop a command that takes longer")
    add("--cap-gb", type=float, default=6, help="stop a command whose processes hold more")
    add("--json", type=Path, help="where to save the figures, if not BUILD/bench/results.json")
    add("--chart", type=Path, help="where to draw the chart, if not BUILD/bench/slowdown.svg")
    add("--load", type=Path, help="start from saved figures, and replace those measured now")
    arguments = parser.parse_args()
    if arguments.earlier and not set(arguments.tools) & set(tools.EARLIER):
        arguments.tools += [old for old, new in tools.EARLIER.items() if new in arguments.tools]
    if not arguments.earlier and set(arguments.tools) & set(tools.EARLIER):
        parser.error("name the earlier build with --earlier")
    return arguments


def attempt(measure, *arguments):
    try:
        return measure(*arguments)
    except Stopped as reason:
        return {"stopped": str(reason)}


class Benchmark:
    def __init__(self, arguments, scratch):
        build = arguments.build.resolve()
        self.arguments = arguments
        self.scratch = scratch
        self.tools = tools.Tools(build, arguments.massline_options,
                                 arguments.earlier and arguments.earlier.resolve())
        self.workloads = workloads.define(build / "bench")
        self.meter = Meter(build / "bench" / "stopwatch.so", arguments.cap_seconds,
                           arguments.cap_gb * 1e9)

    def chosen(self, among):
        return [tool for tool in self.arguments.tools if tool in among]

    def fresh_folder(self, tool):
        folder = self.scratch / tool
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def run_once(self, workload, tool, before=(), options=(), meter=None):
        folder = self.fresh_folder(tool)
        command = [*before, *self.tools.prefix(tool, folder), *options, *workload.command]
        meter, rest = meter or self.meter, (workload.command[0], workload.env, INPUTS)
        if workload.server:
            server = workload.server(self.scratch)
            figures, output = meter.serve(server.drive, [*command, *server.arguments], *rest)
        else:
            figures, output = meter.run(command, *rest)
        figures["output_bytes"] = sum(path.stat().st_size for path in folder.iterdir())
        return figures, output

    def time(self, name):
        workload = self.workloads[name]
        outputs = {}

        def run(tool):
            figures, outputs[tool] = self.run_once(workload, tool)
            if (tools.is_massline(tool) and workload.same_output
                    and outputs[tool] != outputs.get("native")):
                raise Stopped("changed the program's output")
            return figures

        among = ["massline", "earlier"] if name in workloads.SCALING else tools.ALL
        repeats = self.arguments.repeats * (TRUE_REPEATS if name == "true" else 1)
        found = pairs.interleave({tool: tools.baseline(tool) for tool in self.chosen(among)}, run,
                                 repeats, self.arguments.once)
        for tool in tools.OURS:
            if "seconds" in found.get(tool, {}):
                found[tool] = attempt(self.with_counts, found[tool], workload, tool)
        return found

    def with_counts(self, figures, workload, tool):
        profile = tools.whole_profile(self.scratch / tool)
        counts = {key: profile["summary"][key] for key in ("allocations", "peak_bytes")}
        if workload.allocations and tool == "massline":
            name, expected = workload.allocations
            counts["miscounted"] = abs(expected - sum(
                entry["self"]["allocations"] for entry in profile["functions"]
                if entry["name"] == name))
        return {**figures, **counts}

    def time_reports(self, recorded):
        """Times the readers on the profiles that the last workload left."""
        def run(tool):
            if tools.is_massline(tool):
                command = [self.tools.massline(tool), "report", self.scratch / tool / "out.json"]
            else:
                command = [shutil.which("heaptrack_print"), *(self.scratch / tool).glob("out.*")]
            return self.meter.run(command, command[0], {}, self.scratch)[0]

        ran = [tool for tool in ("massline", "earlier", "heaptrack")
               if "seconds" in recorded.get(tool, {})]
        return pairs.interleave({tool: ran[0] for tool in ran[1:] or ran}, run,
                                self.arguments.repeats, self.arguments.once)

    def check_unwinder(self, workload):
        # libunwind takes microseconds for each of millions of stacks.
        patient = dataclasses.replace(self.meter, cap_seconds=10 * self.meter.cap_seconds)
        self.run_once(workload, "massline", options=["--unwinder=check"], meter=patient)
        profile = tools.whole_profile(self.scratch / "massline")
        return {"allocations": profile["summary"]["allocations"],
                "mismatches": sum(warning["count"] for warning in profile["warnings"]
                                  if warning["code"] == "unwinder_mismatch")}

    def measure(self, results):
        """Adds the chosen parts to the results, and yields each name as it is done."""
        parts = self.arguments.parts
        for name in self.arguments.workloads:
            if "time" in parts:  # Replaces every tool's figures: ratios hold only within one run.
                results[name] = self.time(name)
                if name == "python":
                    results["report"] = self.time_reports(results[name])
            workload, found = self.workloads[name], results.setdefault(name, {})
            if "shares" in parts and name in workloads.REAL + workloads.LOOPS:
                for tool in self.chosen(tools.OURS):
                    found.setdefault(tool, {}).update(
                        attempt(steady.sample_shares, self, workload, tool))
            if "check" in parts and name not in workloads.SCALING:
                found["check"] = attempt(self.check_unwinder, workload)
            yield name
        if "instructions" in parts:
            chosen = self.chosen([*tools.OURS, *tools.EARLIER, *tools.SAMPLERS])
            counted = dict.fromkeys([*map(tools.baseline, chosen), *chosen])
            results["pair"] = {tool: attempt(steady.instructions_per_pair, self, tool)
                               for tool in counted}
            yield "pair"

    def programs_needed(self):
        users = {"heaptrack": "heaptrack", "massif": "valgrind", "instructions": "valgrind",
                 "shares": "perf", "redis": "redis-benchmark"}
        asked = self.arguments.tools + self.arguments.parts + self.arguments.workloads
        return ["/usr/bin/time", *(users[user] for user in asked if user in users),
                *(self.workloads[name].command[0] for name in self.arguments.workloads)]


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}")


def faults(results):
    """What makes a run of the benchmark fail. A missed target, or a peer at its cap, does not."""
    return [f"{name}, {tool}: {kind}: {found[tool][kind]}" for name, found in results.items()
            for tool in ("native", "check", *tools.OURS)
            for kind in ("stopped", "miscounted", "mismatches") if found.get(tool, {}).get(kind)]


def main():
    arguments = parse_arguments()
    folder = arguments.build.resolve() / "bench"
    json_path = arguments.json or folder / "results.json"
    chart_path = arguments.chart or folder / "slowdown.svg"
    results = json.loads(arguments.load.read_text())["results"] if arguments.load else {}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        for program in benchmark.programs_needed():
            if not shutil.which(program):
                sys.exit(f"The benchmark needs {program}: run 'make bench-deps'")
        for name in benchmark.measure(results):
            print(f"measured {name}", file=sys.stderr)
            json_path.write_text(json.dumps({"machine": describe_machine(), "results": results,
                                             "repeats": arguments.repeats}, indent=1) + "\n")

    print(f"{describe_machine()}; medians of {arguments.repeats} pairs, with intervals\n")
    print(tables.render(results, targets.judge(results)), flush=True)
    chart_path.write_text(chart.draw(results), encoding="utf-8")
    print(f"Saved {json_path} and {chart_path}", *faults(results), sep="\n", file=sys.stderr)
    return bool(faults(results))


if __name__ == "__main__":
    sys.exit(main())
