"""Helpers for the tests of report, diff, check and export."""
import functools
import json
import re
from pathlib import Path

import harness

UTF8 = {"LC_ALL": "C.UTF-8", "COLUMNS": None}

# From the table in ledger.c.
LEDGER_PEAK, LEDGER_LIVE, LEDGER_CALLS = 12406, 406, 112

ODD_NAMES = {"build_tree": 'say "hi" \\N &amp; <b>', "load_table": "a;b\nfn=c\x1b[2J 12",
             "grow_buffer": "(1) größe"}


@functools.lru_cache(maxsize=None)
def ledger(*arguments):
    """A profile of ledger.c, shared between tests: do not change its files."""
    return harness.profile([harness.compile_program("ledger.c", "-O0"), *arguments])


def edited(profiled, edit, name="edited.json"):
    """A copy of the JSON profile, changed by edit(document)."""
    document = harness.load_json(profiled.json_path)
    edit(document)
    Path(name).write_text(json.dumps(document))
    return Path(name).resolve()


def with_odd_names():
    def rename(document):
        document["names"] = [ODD_NAMES.get(name, name) for name in document["names"]]
        document["command"] = ['odd "one"\n\x1b]0;x\x07']
    return edited(ledger(), rename)


def report(*arguments, env=None, **options):
    return harness.massline("report", *arguments, env={**UTF8, **(env or {})}, **options).stdout


def as_json(command, *arguments, **options):
    return json.loads(harness.massline(command, "--json", *arguments, **options).stdout)


def section(text, title):
    """The lines of a part of the output, after its heading."""
    found = [part for part in text.split("\n\n") if part.startswith(title)]
    assert len(found) == 1, text
    return found[0].splitlines()[1:]


def first_function(text, title):
    """The name on the first line of a section of the report."""
    return re.match(r".*?%  (\S+)", section(text, title)[0])[1]


def export(format_name, *arguments, **options):
    return harness.massline("export", f"--format={format_name}", *arguments, **options).stdout
