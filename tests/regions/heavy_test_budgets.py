"""Real pytest and Eigen, held to budgets."""
import re
import signal

import pytest

import harness
from harness import massline
from harness.budgets import PLUGIN, PYTEST, copy_suite, line_of
from harness.views import as_json


def test_pytest_under_massline():
    copy_suite()
    profiled = harness.profile(PYTEST, "--python=yes", env=PLUGIN, status=1)
    outcomes = re.findall(r"^(PASSED|FAILED) \S*test_(\w{4})", profiled.stdout, re.M)
    assert sorted(outcomes) == [("FAILED", "fail")] * 5 + [("PASSED", "pass")] * 4, profiled.stdout
    for mark in ("SMALL", "NATIVE", "CALLS"):
        assert line_of("budgeted_suite.py", mark) in profiled.stdout
    assert "max_peek='1MiB' is no budget" in profiled.stdout
    assert "massline: budgets" not in profiled.stdout
    assert not profiled.others
    [peak] = as_json("check", profiled.json_path, "--max-peak=5MiB",
                     "--focus=region:*test_passes_with_no_budget")["checks"]
    assert peak["value"] == pytest.approx(4 << 20, abs=1000)


@pytest.mark.parametrize("options", [(), ("--sample=yes",)])
def test_one_hidden_temporary_of_eigens(options):
    program = harness.compile_program("eigen_loop.cc")
    budget = ("--focus=region:control", "--max-allocations=0", "--max-frees=0")
    line = line_of("eigen_loop.cc", "TEMPORARY")
    massline("check", harness.profile(program, "--abort-in=control", *options).json_path, *budget)
    profiled = harness.profile([program, "saturate"], *options)
    said = massline("check", profiled.json_path, *budget, status=1).stdout
    assert said.count(": 1 is over") == 2 and said.count(line) == 2
    assert line in harness.profile([program, "saturate"], "--abort-in=control", *options,
                                   status=-signal.SIGABRT).stderr
