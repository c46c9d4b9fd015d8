"""Each of the recorder's own system calls fails in turn, and the program never notices."""
import collections
import os
import platform
import shutil
from pathlib import Path

import pytest

import harness
from harness import recorded

SHARES = 2

# rt_sigprocmask, getpid and getppid cannot fail, so only the program must come through.
INFALLIBLE = ("14@", "39@", "110@")


def run_failing(site, first, last):
    program = harness.compile_program("control_flow.c", "-Wl,-z,now")
    for recording in recorded.recordings("out"):
        recording.unlink()
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    options = {"MASSLINE_OPTIONS": "-q --massif-out-file=none --json-out-file=out/profile.json"}
    tracer = harness.compile_program("fail_calls.c", "-lunwind-ptrace", "-lunwind-generic")
    result = harness.run([tracer, harness.LIBRARY.resolve(), site, first, last, program,
                          "assorted"], env=options)
    assert result.stdout == "done\n", site
    return result.stderr


def allocations():
    """None unless there is a profile that claims to be complete."""
    profile = os.path.exists("out/profile.json") and harness.load_json("out/profile.json")
    return profile["summary"]["allocations"] if profile and profile["complete"] else None


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the tracer is written for x86-64")
@pytest.mark.parametrize("share", range(SHARES))
def test_each_call_fails_in_turn(share):
    run_failing("none", 0, 0)
    sites = collections.Counter(Path("sites").read_text().split())
    exact = allocations()
    assert len(sites) > 30 and exact > 30000
    for site in sorted(sites):
        if int(site.split("@")[1], 16) % SHARES != share:
            continue
        for first, last in [(1, 1), (2, 1 << 60)][:sites[site]]:
            said = run_failing(site, first, last)
            admits = "unprofiled" in said or "stopped early" in said or recorded.recordings("out")
            assert allocations() == exact or admits or site.startswith(INFALLIBLE), site
