"""Counts the instructions that massline adds to a malloc and free pair on aarch64.

qemu translates one instruction at a time, and logs each that it runs. The difference between two
lengths of the same loop leaves out the start and the end.
"""
import os
import subprocess
import tempfile
from pathlib import Path

import harness
from harness import emulator

# The recorder counts a thread as busy, and settles, after 50,000 pairs.
SHORT, LONG = 60000, 100000

# qemu 8.1 renamed the setting.
TRACING = {"QEMU_SINGLESTEP": 1, "QEMU_ONE_INSN_PER_TB": 1, "QEMU_LOG": "exec,nochain"}


def count_instructions(command, env):
    with harness.started(emulator.command_line(command, env), env=TRACING,
                         stderr=subprocess.PIPE) as process:
        count = int(harness.run(["grep", "-c", "^Trace"], stdin=process.stderr).stdout)
        assert process.wait() == 0
    return count


def per_pair(loop, env=None):
    short, long = (count_instructions([loop, 1, pairs], env) for pairs in (SHORT, LONG))
    return (long - short) / (LONG - SHORT)


def compile_beside(name, *flags):
    return harness.compile_program(Path(__file__).with_name(name), "-O2", *flags,
                                   compiler="aarch64-linux-gnu-gcc")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        harness.use_program_cache(Path(folder))
        loop = compile_beside("loop.c")
        env = emulator.preload_environment()
        env["LD_PRELOAD"] = f"{emulator.LIBRARY}:{compile_beside('slow_clock.c', '-shared')}"
        native = per_pair(loop)
        print(f"loop1 on aarch64 takes {native:.0f} instructions for a malloc and free pair")
        print(f"massline adds {per_pair(loop, env) - native:.0f}")


if __name__ == "__main__":
    main()
