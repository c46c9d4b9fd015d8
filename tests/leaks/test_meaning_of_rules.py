"""Suppressions mean what they mean in their own tools."""
import functools
import json
from pathlib import Path

import pytest

import harness
from harness import views
from harness.leak_tools import generated_rules, inspect, rules_text


@functools.cache
def inspected():
    return inspect([harness.compile_program("every_way_to_allocate.cc")])


def leaks_with(text, path=None):
    Path("rules").write_text(text)
    report = views.as_json("report", path or inspected().json_path, "--suppressions=rules")
    return report["summary"]["leaks"]


@pytest.mark.parametrize("frames, hidden", [
    ("... fun:posix_memalign", 105), ("fun:memalign fun:posix_memalign", 105),
    ("fun:calloc", 104 + 114), ("fun:_Zna*", 102 + 110 + 10030),
    ("fun:malloc fun:_Z13everyFunctionv", 108), ("... fun:_ZN4Pool*", 101 + 102),
    ("... fun:*4Pool3get*", 102), ("fun:* fun:_ZN4PoolC?E*", 101), ("... fun:_ZNSt6thread*", 114),
    ("... fun:Pool::get*", 0), ("... fun:clone", 114), ("obj:*vgpreload* fun:inlined", 104),
    ("fun:calloc ... obj:*/libstdc++.so.6.*", 114)])
def test_rules_of_memcheck(frames, hidden):
    text = rules_text([["match-leak-kinds: definite", *frames.split()]])
    assert leaks_with(text)["suppressed_bytes"] == hidden


@pytest.mark.parametrize("pattern, hidden", [
    ("calloc", 104 + 114), ("operator new[]", 102 + 110 + 10030), ("^realloc$", 107 + 108),
    ("^Pool::", 101 + 102), ("Pool::g?t", 0), ("<unknown module>", 0), ("???", 0)])
def test_rules_of_leak_sanitizer(pattern, hidden):
    assert leaks_with(f"leak:{pattern}\n")["suppressed_bytes"] == hidden


def test_the_views_name_the_allocation_function():
    text = views.report(inspected().json_path, "--metric=lost", "--focus=Pool::get")
    assert "via operator new[]" in text
    view = views.as_json("report", inspected().json_path, "--focus=Pool::get")
    assert '"allocation_function": "operator new[]"' in json.dumps(view)


def test_code_in_no_module():
    def orphan_all(document):
        document["frames"]["module"] = ",".join(["-1"] * document["frames"]["count"])
        document["locations"]["file"] = ",".join(["-1"] * document["locations"]["count"])
    path = views.edited(inspected(), orphan_all)
    assert leaks_with("leak:<unknown module>\n", path)["definite_bytes"] == 0


def test_all_that_memcheck_generates_is_used():
    rules = generated_rules([harness.compile_program("every_way_to_allocate.cc")])
    assert leaks_with("")["definite_bytes"] > 40000
    assert leaks_with(rules_text(rules))["definite_bytes"] == 0


def test_a_profile_of_the_first_release_still_takes_rules():
    def age(document):
        del document["symbols"], document["allocation_functions"]
    text = rules_text([["fun:_Znam", "fun:_ZN4Pool3getEv"]])
    assert leaks_with(text, views.edited(inspected(), age))["suppressed_bytes"] == 102


def test_huge_rules():
    """Quadratic time would take hours."""
    size = 8 << 20
    text = rules_text([["...", "fun:_Z" + "1a*" * (size // 3)],
                       ["...", "fun:" + "*" * size + "4Pool3get*"]]) + "leak:" + "a" * size + "\n"
    assert leaks_with(text)["suppressed_bytes"] == 102
