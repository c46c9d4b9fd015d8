"""The instructions that massline adds in a program with regions. Usage: region_costs.py BUILD"""
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROUNDS = 100000
CASES = {"visits": "entering and leaving a region", "inside": "`malloc` and `free` inside one",
         "outside": "`malloc` and `free` after leaving it"}


def per_round(program, case, variables):
    """The difference between two runs leaves out their start and their end."""
    def count(rounds):
        said = subprocess.run(
            ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null",
             program, case, str(rounds)], env={**os.environ, **variables}, cwd=program.parent,
            capture_output=True, text=True, check=True).stderr
        return int(re.findall(r"I\s+refs:\s+([\d,]+)", said)[-1].replace(",", ""))
    return (count(2 * ROUNDS) - count(ROUNDS)) / ROUNDS


def main(build):
    library = str(Path(build).resolve() / "lib" / "libmassline.so")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "region_loop"
        subprocess.run(["gcc", "-O2", f"-I{HERE.parents[1] / 'include'}", HERE / "region_loop.c",
                        "-o", program], check=True)
        print("| Instructions added to | exact | sampled |\n|---|--:|--:|")
        for case, title in CASES.items():
            plain = per_round(program, case, {})
            added = [per_round(program, case, {"LD_PRELOAD": library, "MASSLINE_OPTIONS": options})
                     - plain for options in ("-q", "-q --sample=yes")]
            print(f"| {title} | {added[0]:.0f} | {added[1]:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
