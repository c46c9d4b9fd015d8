"""The rules that memcheck generates, whole and cut short, hide the same blocks here as there."""
import re
from pathlib import Path

import pytest

import harness
from harness import views
from harness.leak_tools import generated_rules, inspect, rules_text

ENV = {"PERL_HASH_SEED": 1}
PROGRAMS = {
    "git": ["git", "--no-pager", "diff", "--no-index", "--stat", "in.o", "in.o"],
    # Valgrind adds variables, of which perl would keep copies.
    "perl": ["perl", "-e", "%ENV = (); my %h; $h{$_} = [$_] for 1..99"],
    "gold": ["ld.gold", "-shared", "-o", "out.so", "in.o"],
    "cmake": ["cmake", "-E", "sha1sum", "in.o"],  # It allocates in libraries' constructors.
    "ls": ["ls", "-l", "in.o"],
}
ALL_KINDS = ["--show-leak-kinds=all", "--run-libc-freeres=no", "--run-cxx-freeres=no"]


def blocks_by_rule_there(command):
    """Counts blocks and not bytes, since Valgrind lengthens the environment."""
    log = harness.run(["valgrind", "-s", "--leak-check=full", "--undef-value-errors=no",
                       "--num-callers=100", "--default-suppressions=no", "--suppressions=rules",
                       *ALL_KINDS, *command], env=ENV).stderr
    used = re.findall(r"used_suppression: +\d+ (\d+) .* bytes in ([\d,]+) blocks", log)
    return {name: int(blocks.replace(",", "")) for name, blocks in used}


def without_overlaps(rules):
    """memcheck reorders its rules as it goes, so no two may fit one stack."""
    rules = sorted(set(map(tuple, rules)))
    return [rule for rule in rules if not any(
        other != rule and all(a == b or "obj:" in (a[:4], b[:4]) and a[:4] != b[:4]
                              for a, b in zip(rule, other)) for other in rules)]


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_rule_hides_the_same_blocks(name):
    harness.run(["gcc", "-c", "-fPIC", "-o", "in.o", harness.source("greeter.c")])
    command = PROGRAMS[name]
    whole = generated_rules(command, *ALL_KINDS, env=ENV)
    path = inspect(command, env=ENV).json_path
    for depth in 100, 4, 2:
        rules = without_overlaps(rule[:depth] for rule in whole)
        Path("rules").write_text(rules_text(rules))
        there = blocks_by_rule_there(command)
        here = {rule["name"]: rule["blocks"] for rule in
                views.as_json("report", path, "--suppressions=rules")["suppressions"]}
        assert there or depth < 100
        assert [(rules[int(name)], here[name], there.get(name, 0)) for name in here
                if here[name] != there.get(name, 0)] == []
