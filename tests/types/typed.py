"""What the tests of types and savings ask of a profile."""
import pytest

import harness
from harness import views

# From containers.cc. The sizes of nodes are each library's own affair.
CXX_BYTES = {"Widget": 200_000, "std::vector<shop::Order>": 40_000, "std::vector<short>": 100_000,
             "std::vector<Hidden>": 12 * 1024, "std::vector<std::vector<short>>": 24 * 1024,
             "Owner": 8}
CXX_OTHERS = {"std::string", "std::vector<bool>", "std::deque<double>", "std::list<float>",
              "std::forward_list<unsigned long>", "std::map<int, std::string>", "std::set<long>",
              "std::multimap<int, Widget*>", "std::unordered_map<std::string, int>",
              "std::unordered_set<unsigned int>", "std::shared_ptr<shop::Order>"}


def rows(profiled, *options):
    return views.as_json("report", profiled.json_path, "--by=type", *options)["rows"]


def types(profiled, metric="live"):
    """The metric by type, without what is not known."""
    return {row["name"]: row["self"] for row in rows(profiled, f"--metric={metric}")
            if row["name"] != "(unknown)"}


def unknown(profiled, metric="live"):
    """What is not known, by function."""
    return {row["where"]: row["self"] for row in rows(profiled, f"--metric={metric}")
            if row["name"] == "(unknown)"}


def check_cxx_containers(profiled):
    found = types(profiled)
    assert found.keys() == CXX_BYTES.keys() | CXX_OTHERS
    assert {name: found[name] for name in CXX_BYTES} == CXX_BYTES
    assert unknown(profiled)["Owner::Owner"] == 777


def savings(profiled):
    return views.as_json("report", profiled.json_path, "--view=savings")["savings"]


def follow_advice(program, way, kind, measure, *options, env=None):
    """Runs wasteful.cc as it is and as advised, and holds the saving to what was promised."""
    before = harness.profile([program, way], *options, env=env)
    lines = harness.source("wasteful.cc").read_text().splitlines()
    [saving] = [each for each in savings(before) if each["kind"] == kind]
    assert saving["file"].endswith("wasteful.cc") and saving["function"] == way
    assert lines[saving["line"] - 1].endswith(f"// {way}")
    after = harness.profile([program, way, str(saving["target_bytes"] or 0)], *options, env=env)
    assert measure(before) - measure(after) == pytest.approx(saving["bytes"], rel=0.2)
    return before


def total(key):
    return lambda profiled: profiled.json["summary"][key]


def check_python_objects(interpreter):
    script = ("import os\n"
              "class Order: pass\n"
              "class Point: __slots__ = ('x', 'y')\n"
              "kept = [(Order(), Point(), i + 0.5, b'%9d' % i * 100) for i in range(5000)]\n"
              "os._exit(0)")
    profiled = harness.profile([interpreter, "-S", "-c", script], "--python=yes", "--inspect=yes")
    calls = types(profiled, "calls")
    assert (calls["Order"], calls["Point"]) == (5000, 5000)
    assert min(calls["tuple"], calls["float"], calls["bytes"]) > 4800
