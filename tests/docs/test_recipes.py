"""The recipes run as written, and print what their page says."""
import os
import re
from pathlib import Path

import harness
from harness.views import UTF8


def steady(text):
    """Rates depend on the machine, and so does the size of stdout's buffer."""
    return [re.sub(r"[\d,.]+( [KM]?i?B\S*|%)|[\d,]+ bytes", "N", " ".join(line.split()))
            for line in text.splitlines()]


def test_recipes():
    page = (harness.ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
    Path("build").symlink_to(harness.BUILD)
    Path("samples").symlink_to(harness.SAMPLES)
    env = {**UTF8, "PATH": f"{harness.MASSLINE.parent}:{os.environ['PATH']}"}
    recipes = re.findall(r"^```sh\n(.*?)^```\n(?:```text\n(.*?)^```)?", page, re.M | re.S)
    assert sum(bool(shown) for _, shown in recipes) >= 7
    for script, shown in recipes:
        output = harness.run(["sh", "-ec", script], env=env).stdout
        assert set(steady(shown)) <= set(steady(output)), output
