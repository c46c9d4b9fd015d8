"""Figures that a noisy machine does not move: shares of one run, and instruction counts."""
import collections
import re
import subprocess

from measure import Stopped
from tools import is_massline, whole_profile

PAIRS = 200_000


def sample_shares(benchmark, workload, tool):
    """User-time samples in the library, and in massline's other processes, over the program's."""
    data = benchmark.scratch / "perf.data"
    benchmark.run_once(workload, tool, before=["perf", "record", "-q", "-N", "-B", "-F", 5000,
                                               "-e", "cpu-clock:u", "-o", data, "--"])
    target = whole_profile(benchmark.scratch / tool)["pid"]
    script = subprocess.run(["perf", "script", "-i", data, "-F", "pid,ip,dso"], check=True,
                            capture_output=True, text=True, timeout=120).stdout
    samples = collections.Counter(
        "others" if int(line.split()[0]) != target else
        "library" if re.search(r"/lib(massline|unwind)", line) else "program"
        for line in script.splitlines())
    if not samples["program"]:
        raise Stopped("perf took no samples")
    return {"library_share": samples["library"] / samples["program"],
            "finishing_share": samples["others"] / samples["program"]}


def _instructions_by_function(benchmark, tool, pairs):
    folder = benchmark.fresh_folder(tool)
    build = benchmark.tools.build
    if is_massline(tool):
        settings = ["env", f"LD_PRELOAD={benchmark.tools.build_of(tool)}/lib/libmassline.so",
                    "MASSLINE_OPTIONS=" + " ".join(benchmark.tools.options(tool, folder))]
    else:
        settings = benchmark.tools.prefix(tool, folder)
    command = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes",
               "--trace-children-skip=*/massline", f"--cachegrind-out-file={folder}/counts.%p",
               *settings, build / "bench" / "loop", 1, pairs]
    with subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            if process.wait(benchmark.meter.cap_seconds):
                raise Stopped(f"failed under Valgrind with status {process.returncode}")
        except subprocess.TimeoutExpired:
            process.kill()
            raise Stopped("stopped at the cap on time") from None
    if is_massline(tool):
        summary = whole_profile(folder)["summary"]
        if summary["allocations"] < pairs or summary["fallback_stacks"] > pairs / 1000:
            raise Stopped("left the fast path under Valgrind")
    counts, function = collections.Counter(), None
    for line in (folder / f"counts.{process.pid}").read_text().splitlines():
        if line.startswith("fn="):
            function = line[3:]
        elif line[:1].isdigit():
            counts[function] += int(line.split()[1])
    return counts


def instructions_per_pair(benchmark, tool):
    """loop1's instructions for a pair. The difference of two lengths leaves out start and end."""
    short, long = (_instructions_by_function(benchmark, tool, pairs)
                   for pairs in (PAIRS, 2 * PAIRS))
    each = {name: (long[name] - short[name]) / PAIRS for name in long}
    return {"instructions": sum(each.values()),
            "by_function": {name: count for name, count in each.items() if count >= 1}}
