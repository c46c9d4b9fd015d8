"""The recipes of docs/python.md run as written, and print what it says."""
import os
import re
from pathlib import Path

import harness
from test_recipes import steady
from harness.views import UTF8


def test_recipes():
    page = (harness.ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    Path("build").symlink_to(harness.BUILD)
    Path("samples").symlink_to(harness.SAMPLES)
    env = {**UTF8, "PATH": f"{harness.MASSLINE.parent}:{os.environ['PATH']}"}
    recipes = re.findall(r"^```sh\n(.*?)^```\n```text\n(.*?)^```", page, re.M | re.S)
    assert len(recipes) == 3
    for script, shown in recipes:
        output = harness.run(["sh", "-ec", script], env=env).stdout
        assert set(steady(shown)) <= set(steady(output)), output
    for name in ("node.json", "java.json"):
        Path(f"/tmp/perf-{harness.load_json(name)['pid']}.map").unlink()
