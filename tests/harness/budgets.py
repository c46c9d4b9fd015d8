"""Helpers for the tests of regions and of the test frameworks' adapters."""
import shutil
import sys

import harness

PYTEST = [sys.executable, "-m", "pytest", "-p", "pytest_massline", "-p", "no:cacheprovider",
          "--strict-markers", "-rA", "budgeted_suite.py"]
PLUGIN = {"PYTHONPATH": harness.ROOT / "adapters", "PYTHONDONTWRITEBYTECODE": 1,
          "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_ADDOPTS": None}


def line_of(name, mark):
    lines = harness.source(name).read_text().splitlines()
    return f"{name}:{1 + next(i for i, line in enumerate(lines) if line.endswith(mark))}"


def copy_suite():
    shutil.copy(harness.source("budgeted_suite.py"), ".")
