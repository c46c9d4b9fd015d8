"""Runs each cmocka program, so that one command runs and counts all tests."""
import pytest

import harness

NAMES = sorted(path.stem for path in (harness.ROOT / "tests" / "unit").glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_program(name, record_property):
    result = harness.run([harness.BUILD / "tests" / name], status=None, cwd=harness.ROOT,
                         env={"CMOCKA_MESSAGE_OUTPUT": "stdout"})
    passed = result.stdout.count("[       OK ]")
    assert result.returncode == 0 and passed > 0, result.stdout + result.stderr
    record_property("cases", passed)
