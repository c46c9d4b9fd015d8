"""Types that only an inspection of the heap can tell."""
import functools
import subprocess
import types
from pathlib import Path

import pytest

import harness
import typed
from harness import pythons, views

STRUCT_BYTES = {"table": 16, "session*[]": 800, "session": 32_000, "char[]": 100_000,
                "point[]": 6000, "packet": 1009, "cat": 30 * 56, "dog": 20 * 56,
                "token": 101 * 24}


@functools.lru_cache(maxsize=None)
def structs(compiler="gcc"):
    return harness.profile(harness.compile_program("structs.c", "-O0", compiler=compiler),
                           "--inspect=yes")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_typed_pointers_lead_from_globals(compiler):
    assert typed.types(structs(compiler)) == STRUCT_BYTES


def test_what_is_in_doubt_stays_unknown():
    assert typed.unknown(structs()) == {"open_session": (48 + 80) * 1000, "make_disputed": 56 + 33,
                                        "make_derived": 64, "new_note": 99 * 24}


def test_blocks_that_were_freed_take_no_type_from_those_that_live():
    allocated = typed.types(structs(), "allocated")
    assert (allocated["cat"], allocated["dog"]) == (30 * 56, 20 * 56)
    assert typed.unknown(structs(), "allocated")["make_pets"] == 1000 * 56
    assert typed.types(structs(), "peak")["session"] == 32_000


def test_a_budget_is_undecided_where_blocks_of_unknown_type_could_break_it():
    for limit, status in ((1679, 1), (2000, 2), (100_000, 0)):
        harness.massline("check", structs().json_path, "--focus=type:cat", f"--max-peak={limit}",
                         status=status)


def test_dividing_sites_changes_no_other_figure():
    plain = harness.profile(harness.compile_program("structs.c", "-O0", compiler="gcc"))
    for function in ("make_pets", "open_session"):
        own, other = (dict(each.function(function)["self"], growth_bytes_per_second=0)
                      for each in (structs(), plain))
        assert own == other


def test_ways_from_roots_name_fields():
    def ways(*options):
        found = views.as_json("report", structs().json_path, "--view=retainers", *options)
        return [each["fields"] for each in found["retainers"]]
    assert ways("--focus=type:char[]") == ["sessions -> table.slots -> session.reply"]
    assert "sessions -> table.slots -> session.anything | session.either" in ways()
    assert "through sessions → table.slots" in views.report(structs().json_path, "--view=retainers")


def test_vtables_and_containers_name_objects():
    profiled = harness.profile(harness.compile_program("shapes.cc", "-O0"), "--inspect=yes")
    found = typed.types(profiled)
    right = {"geometry::Shape": 800, "geometry::Circle": 3200, "geometry::Square<long>": 3200,
             "Label": 4000, "Label[]": 120, "Plain[]": 56}
    assert {name: found.get(name) for name in right} == right
    assert typed.unknown(profiled)["make_framed"] == 112
    assert typed.unknown(profiled)["make_extended"] == 40


def test_python_objects_go_by_their_type():
    typed.check_python_objects(pythons.DEBIAN)


def test_a_running_process_is_inspected():
    program = harness.compile_program("structs.c", "-O0", compiler="gcc")
    with harness.started([program, "wait"], env=harness.preload_environment(), text=True,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        harness.massline("snapshot", "--inspect=yes", "--json-out-file=now.json", process.pid)
    assert typed.types(types.SimpleNamespace(json_path=Path("now.json")))["session"] == 32_000


def test_inspecting_changes_neither_the_status_nor_which_children_are_kept():
    profiled = harness.profile(["sh", "-c", "/bin/true; /bin/true; exit 3"], "--inspect=yes",
                               "--error-exitcode=9", status=3)
    assert profiled.json["inspection"] and not profiled.others


def test_inspecting_needs_every_block():
    refused = harness.massline("run", "--inspect=yes", "--sample=yes", "true", status=None)
    assert "--inspect cannot go with --sample" in refused.stderr
