"""Times what types cost: the same program with debug information, and stripped of it."""
import argparse
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from bench import describe_machine

TARGET = 1.5


def run(massline, program, arguments, *options):
    """Gives the least seconds from the program's end to the files, and the share with a type."""
    output = program.with_suffix(".json")
    times = []
    for _ in range(arguments.repeats):
        start = time.perf_counter()
        subprocess.run([massline, "run", *options, "--massif-out-file=none",
                        f"--json-out-file={output}", program, str(arguments.records)],
                       check=True, capture_output=True)
        taken = time.perf_counter() - start
        times.append(taken - json.loads(output.read_bytes())["summary"]["duration_ns"] / 1e9)
    view = json.loads(subprocess.run(
        [massline, "report", output, "--by=type", "--metric=live", "--json"],
        check=True, capture_output=True).stdout)
    return min(times), 1 - view["unknown"] / view["total"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build")
    parser.add_argument("--program", type=Path, help="[BUILD/bench/typed_heap]")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--records", type=int, default=1_000_000, help="five blocks each")
    arguments = parser.parse_args()
    massline = arguments.build / "bin" / "massline"
    original = arguments.program or arguments.build / "bench" / "typed_heap"
    print(f"{describe_machine()}; best of {arguments.repeats}\n")
    print(f"| Step | Stripped | With types | Ratio | Live bytes with a type | Under {TARGET} |")
    print("|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        typed, bare = (Path(shutil.copy(original, Path(folder, name))) for name in ("a", "b"))
        subprocess.run(["strip", "-g", bare], check=True)
        for step, options in (("finishing", []), ("inspecting", ["--inspect=yes"])):
            without, _ = run(massline, bare, arguments, *options)
            taken, share = run(massline, typed, arguments, *options)
            verdict = "" if not options else "met" if taken < TARGET * without else "missed"
            print(f"| {step} | {without:.3f} s | {taken:.3f} s | {taken / without:.2f} | "
                  f"{share:.0%} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
