"""The check behind `make lint` refuses what a table of layers forbids."""
from pathlib import Path

import pytest

import harness

DOCUMENT = """
## Layers

| Folder | Job |
|---|---|
| `include` | |
| `common` | |
| `preload/system` | |
| `preload/hooks` | |
| `analyzer/base` | |
| `analyzer/model` | |
| `analyzer/render` | |
| `analyzer/report`, `analyzer/html` | |
| `analyzer/commands` | |
"""


def check(includer, included, line='#include "{}"', status=0):
    for path, text in ((included, ""), (includer, line.format(included))):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text + "\n")
    Path("layers.md").write_text(DOCUMENT)
    return harness.run([harness.ROOT / "scripts/check-layers.py", "layers.md", includer],
                       status=status).stderr


@pytest.mark.parametrize("includer, included", [
    ("analyzer/render/a.c", "analyzer/model/b.h"),
    ("analyzer/render/a.c", "analyzer/render/b.h"),
    ("analyzer/base/a.c", "common/b.h"),
    ("preload/hooks/a.c", "preload/system/b.h"),
    ("common/a.c", "include/b.h"),
])
def test_a_lower_layer_may_be_included(includer, included):
    assert check(includer, included) == ""


@pytest.mark.parametrize("includer, included", [
    ("analyzer/model/a.c", "analyzer/render/b.h"),
    ("analyzer/report/a.c", "analyzer/commands/b.h"),
    ("analyzer/html/a.c", "analyzer/report/b.h"),
    ("analyzer/base/a.c", "preload/system/b.h"),
    ("preload/system/a.c", "preload/hooks/b.h"),
    ("preload/hooks/a.c", "analyzer/base/b.h"),
    ("common/a.c", "analyzer/base/b.h"),
    ("include/a.h", "common/b.h"),
    ("analyzer/commands/a.c", "tests/b.h"),
])
def test_any_other_may_not(includer, included):
    assert f"{includer}:1: " in check(includer, included, status=1)


@pytest.mark.parametrize("line", ["#include <{}>", '#  include "../../{}"'])
def test_however_the_include_is_spelled(line):
    assert "may not include" in check("analyzer/base/a.c", "analyzer/model/b.h", line, status=1)


def test_a_new_folder_needs_a_row():
    assert "not in the table" in check("analyzer/new/a.c", "analyzer/base/b.h", status=1)
