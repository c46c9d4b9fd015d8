"""The adapters for pytest and GoogleTest, with the real frameworks."""
import re

import harness
from harness import massline
from harness.budgets import PLUGIN, PYTEST, copy_suite, line_of


def test_pytest_says_once_what_it_could_not_check():
    copy_suite()
    said = harness.run(PYTEST, env=PLUGIN).stdout
    assert "9 passed" in said and said.count("did not run under massline") == 1
    assert "massline:" not in harness.run([*PYTEST, "-k", "no_budget"], env=PLUGIN).stdout
    said = harness.profile([*PYTEST, "-k", "garbage or own_marker"], env=PLUGIN).stdout
    assert said.count("add --python=yes") == 1


def test_googletest():
    program = harness.compile_program("budgeted_suite.cc", "-O0", "-lgtest_main", "-lgtest")
    assert harness.run([program]).stderr.count("not checked") == 1
    profiled = harness.profile(program, status=1)
    failed = set(re.findall(r"FAILED  \] Heap\.(\w+)", profiled.stdout))
    assert failed == {"FailsByGrowing", "FailsByFreeing", "FailsByThrowing",
                      "FailsThoughARegionStaysOpen"}
    assert "allocations: 0, frees: 1" in profiled.stdout and "a remark" in profiled.stdout
    assert "not checked" not in profiled.stderr
    advice = re.search(r"massline check PROFILE (.*)", profiled.stdout)[1]
    said = harness.run(["sh", "-c", f'"$0" check "$1" {advice}', harness.MASSLINE,
                        profiled.json_path], status=1).stdout
    assert line_of("budgeted_suite.cc", "GROWS") in said
    for limit, status in [("1MiB", 1), ("1100KiB", 0)]:
        massline("check", profiled.json_path, "--focus=region:Heap.PassesWithAPeak",
                 f"--max-peak={limit}", status=status)
