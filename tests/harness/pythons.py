"""Interpreters to profile, and what the tests of --python ask of their profiles."""
import collections
import dataclasses
import functools
import json
import os
import re
import textwrap
from pathlib import Path

import harness
from harness import views

DEBIAN = "/usr/bin/python3"


def from_conda(name):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("CONDA_ENVS") or cache / "massline") / name / "bin" / "python"
    assert path.exists(), f"{path} is missing: run 'make test-full-deps'"
    return str(path)


@dataclasses.dataclass(frozen=True)
class Interpreter:
    path: str

    @functools.cached_property
    def facts(self):
        ask = ("import json, sys, sysconfig as s; print(json.dumps([s.get_path('include'), "
               "s.get_config_var('LIBDIR'), sys.version_info[1], sys.prefix, "
               "sys.abiflags]))")
        return json.loads(harness.run([self.path, "-c", ask]).stdout)

    @property
    def minor(self):
        return self.facts[2]

    @property
    def is_free_threaded(self):
        return "t" in self.facts[4]

    @property
    def home(self):
        return self.facts[3]

    @property
    def library(self):
        return Path(self.facts[1], f"libpython3.{self.minor}{self.facts[4]}.so.1.0")

    def compile(self, source, *flags, **options):
        return harness.compile_program(source, f"-I{self.facts[0]}", f"-I{harness.ROOT}", *flags,
                                       **options)

    def environment(self):
        """One in which `import native` gives python_extension.cc."""
        module = self.compile("python_extension.cc", "-shared", "-fPIC", "-O0", name="native.so")
        return {"PYTHONPATH": module.parent, "PYTHONHASHSEED": "0", "PYTHONMALLOC": None}

    def profile(self, text, *options, flags=(), env=None, **run_options):
        return harness.profile([self.path, *flags, script(text)], "--python=yes", *options,
                               env={**self.environment(), **(env or {})}, **run_options)


def script(text, name="script.py"):
    Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return name


def place(mark, name="script.py"):
    """ "script.py:N", for the line that ends with this comment."""
    lines = Path(name).read_text(encoding="utf-8").splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return f"{name}:{number}"


def by_line(path, *options, metric="live"):
    """What the report blames on each "FILE:LINE"."""
    figures = collections.Counter()
    for row in views.as_json("report", path, "--by=line", "--top=0", f"--metric={metric}",
                             *options)["rows"]:
        figures[row["where"]] += row["self"]
    return figures


def stacks(path, *options, metric="live"):
    """Each stack as a tuple of names, from the outermost, and its figure."""
    figures = collections.Counter()
    for line in views.export("folded", path, f"--metric={metric}", *options).splitlines():
        stack, _, figure = line.rpartition(" ")
        figures[tuple(re.sub(r" \[.*\]$", "", name) for name in stack.split(";"))] += int(figure)
    return figures


def stack_of(path, size, *options, **metric):
    """The one stack that holds a block of about this size."""
    found = [stack for stack, figure in stacks(path, *options, **metric).items()
             if size <= figure < size + 200]
    assert len(found) == 1, found
    return found[0]
